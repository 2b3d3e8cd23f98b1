cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(ProstateSSMSegmenter)

# The project has no public address yet. To publish it, replace example.invalid here and in
# ProstateSSMSegmenter.json. The icon and the screenshot are in Resources/.
set(EXTENSION_HOMEPAGE "https://example.invalid/ProstateSSMSegmenter")
set(EXTENSION_ICONURL "https://example.invalid/ProstateSSMSegmenter/Resources/ProstateSSMSegmenter.png")
set(EXTENSION_SCREENSHOTURLS "https://example.invalid/ProstateSSMSegmenter/Resources/Screenshots/automatic.png")
set(EXTENSION_CONTRIBUTORS "The ProstateSSMSegmenter developers")
set(EXTENSION_DESCRIPTION "Automatic and semi-automatic prostate segmentation on MRI and 3D ultrasound with statistical shape models, with gland measurements and contour comparison. Research software, not a medical device.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ProstateSSMSegmenter)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
