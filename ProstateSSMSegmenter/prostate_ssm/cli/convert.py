"""prostate-ssm convert: any contour to any format."""

import argparse
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli import options
from prostate_ssm.core.structure import KINDS
from prostate_ssm.errors import rename_error_parameter
from prostate_ssm.io.contours import read_segmentation
from prostate_ssm.io.formats import RTSTRUCT, SUFFIX_BY_FORMAT, resolve_format
from prostate_ssm.io.images import read_image
from prostate_ssm.io.results import check_result_path, place_segmentation, write_segmentation
from prostate_ssm.io.transforms import apply_registration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contour", type=Path, help="a mask, surface, DICOM SEG, RTSTRUCT or point file")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="its name picks the format"
    )
    parser.add_argument(
        "--image", type=Path, metavar="SCAN", help="gives a mask its grid, and DICOM its study"
    )
    parser.add_argument(
        "--format", metavar="FORMAT", help=f"one of {', '.join(SUFFIX_BY_FORMAT)}; .dcm alone is seg"
    )
    parser.add_argument("--name", help="of the structure (default: Prostate)")
    parser.add_argument("--type", type=str.casefold, choices=KINDS, help="of the structure (default: organ)")
    parser.add_argument(
        "--with",
        dest="others",
        action="append",
        default=[],
        metavar="NAME",
        help="another segment of the file, such as the rectum, to go with the gland; may be repeated",
    )
    parser.add_argument(
        "--no-lesions", action="store_true", help="leave out the lesions, which go by default"
    )
    parser.add_argument(
        "--transform",
        type=Path,
        metavar="FILE",
        help="registers the contour to the scan, as Slicer or ITK saved it",
    )
    options.add_segment_option(parser)
    options.add_image_options(parser)
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    inputs = (arguments.contour, arguments.transform)
    check_result_path(arguments.output, arguments.image, arguments.overwrite, inputs, arguments.format)
    image = read_image(arguments.image, arguments.series, arguments.volume) if arguments.image else None
    with rename_error_parameter("others", "with"):
        segmentation = read_segmentation(
            arguments.contour,
            None if arguments.transform else image,
            arguments.segment,
            lesions=not arguments.no_lesions,
            others=arguments.others,
        )
    if segmentation.primary.is_points:
        from prostate_ssm.segmenting.points import mesh_points

        segmentation = segmentation.with_primary(mesh_points(segmentation.primary))
    was_signed = segmentation.primary.review.signed
    if arguments.transform:
        segmentation = segmentation.map_structures(
            lambda contour: apply_registration(contour, arguments.transform, image)
        )
    segmentation = segmentation.with_primary(segmentation.primary.named(arguments.name, arguments.type))
    format = resolve_format(arguments.output, arguments.format)
    placed = place_segmentation(segmentation, image, format)
    paths = write_segmentation(
        placed,
        arguments.output,
        image,
        arguments.image,
        arguments.overwrite,
        inputs,
        format=format,
        on_backup=options.print_backup,
    )
    options.print_summary(placed.primary.with_truncation_flag(image), ", ".join(map(str, paths)))
    print(
        "Holds: "
        f"{', '.join(f'{structure.structure.name} ({structure.role})' for structure in placed.structures)}."
    )
    if placed.omitted_names:
        print(f"Left out, unless named by --with: {', '.join(placed.omitted_names)}.")
    if was_signed and not placed.primary.review.signed:
        print("The sign-off is withdrawn: it does not hold for the contour on this grid.")
    elif was_signed and format == RTSTRUCT and placed.unsigned_structures:
        names = ", ".join(contour.structure.name for contour in placed.unsigned_structures)
        print(f"The RTSTRUCT is UNAPPROVED, since nobody has signed off {names}.")
    print(RESEARCH_NOTICE)
