"""Small scans, glands and DICOM files whose right answers can be worked out by hand."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, RTStructureSetStorage, generate_uid
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersSources import vtkSphereSource

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Method, Provenance
from prostate_ssm.core.quality import Flag
from prostate_ssm.geometry.grid import to_world
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.geometry.mesh import Mesh

CENTRE = np.array([12.0, -31.0, 47.0])
RADII = np.array([22.0, 17.0, 20.0])
GLAND_ML = 4 / 3 * np.pi * RADII.prod() / 1000
OBLIQUE = Rotation.from_euler("xyz", [14, -6, 9], degrees=True).as_matrix()
PROVENANCE = Provenance(Method.BOUNDARY, "site model", "1.2.3")
PATIENT = {"PatientName": "Quillfeather^Zed", "PatientID": "MRN8675309", "PatientBirthDate": "19510203"}


def create_scan(axes=OBLIQUE, spacing=(1.1, 0.9, 4.0), size=(64, 72, 18)):
    """Noise on a grid that is centred on the gland."""
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(1, 900, size[::-1], np.int16))
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel().tolist())
    image.SetOrigin((CENTRE - axes @ ((np.array(size) - 1) / 2 * spacing)).tolist())
    return image


def create_image_like(grid, voxels):
    image = sitk.GetImageFromArray(voxels)
    image.CopyInformation(grid)
    return image


def get_voxel_positions(grid):
    return to_world(grid, np.indices(grid.GetSize()).T)


def create_ellipsoid(grid, centre=CENTRE, radii=RADII):
    return (((get_voxel_positions(grid) - centre) / radii) ** 2).sum(axis=-1) < 1


def create_gland_mesh(centre=CENTRE, radii=RADII, resolution=64):
    sphere = vtkSphereSource(radius=1, theta_resolution=resolution, phi_resolution=resolution)
    sphere.Update()
    unit = Mesh.from_polydata(sphere.GetOutput())
    return Mesh(unit.vertices * radii + centre, unit.faces)


def create_result(flags=(Flag.DOUBTFUL, Flag.CUT_OFF), **shape):
    return Contour(create_gland_mesh(**shape).to_polydata(), PROVENANCE, flags)


def assert_is_the_gland(shape):
    mesh = to_mesh(shape)
    np.testing.assert_allclose(mesh.centroid, CENTRE, atol=0.25)
    np.testing.assert_allclose(mesh.volume_ml, GLAND_ML, rtol=0.03)


def assert_same_image(found, expected):
    np.testing.assert_array_equal(sitk.GetArrayFromImage(found), sitk.GetArrayFromImage(expected))
    np.testing.assert_allclose(get_voxel_positions(found), get_voxel_positions(expected), atol=2e-3)


def write_segmentation(path, grid, segments):
    """A .seg.nrrd from (name, voxels) or (name, voxels, code) tuples; overlapping ones get layers."""
    layers, header = [], {}
    for number, (name, voxels, *code) in enumerate(segments):
        free = [index for index, layer in enumerate(layers) if not layer[voxels].any()]
        if not free:
            layers.append(np.zeros(voxels.shape, np.uint8))
        layer = free[0] if free else len(layers) - 1
        layers[layer][voxels] = label = layers[layer].max() + 1 if voxels.any() else 99
        kind = code[0] if code else "SCT^85756007^Tissue"
        fields = {"Name": name, "Layer": layer, "LabelValue": label}
        fields["Tags"] = f"TerminologyEntry:List~SCT^123037004^Anatomical Structure~{kind}~^^~Codes~^^~^^|"
        header |= {f"Segment{number}_{key}": str(value) for key, value in fields.items()}
    image = create_image_like(grid, np.stack(layers, axis=-1) if len(layers) > 1 else layers[0])
    for key, value in header.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path, useCompression=True)
    return path


def format_decimals(numbers):
    return [f"{number:.6f}" for number in np.ravel(numbers)]


def create_dicom_file(sop_class, **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    attributes = {"SOPClassUID": sop_class, "SOPInstanceUID": generate_uid(), **PATIENT, **attributes}
    dataset.update({keyword: value for keyword, value in attributes.items() if value != ""})
    return dataset


def create_series_attributes(image, number=4, **attributes):
    axes = np.reshape(image.GetDirection(), (3, 3))
    return {
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": f"{attributes.get('StudyInstanceUID', '1.2.3')}.{number}",
        "FrameOfReferenceUID": "1.2.4",
        "SeriesNumber": number,
        "Modality": "MR",
        "SeriesDescription": "t2_tse_tra",
        "ScanningSequence": "SE",
        "EchoTime": 104,
        "ImageOrientationPatient": format_decimals(axes.T[:2]),
        "PixelSpacing": format_decimals(image.GetSpacing()[1::-1]),
        **attributes,
    }


def write_series(directory, image, number=4, first_instance=1, **attributes):
    """One file a slice, with names and instance numbers in another order than the slices."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for k, pixels in enumerate(sitk.GetArrayFromImage(image)):
        dataset = create_dicom_file(MRImageStorage, **create_series_attributes(image, number, **attributes))
        dataset.InstanceNumber = first_instance + image.GetDepth() - 1 - k
        dataset.ImagePositionPatient = format_decimals(image.TransformIndexToPhysicalPoint((0, 0, k)))
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        paths.append(directory / f"IM{number}_{first_instance}_{k * 37 % 101}")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def create_item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def write_enhanced(path, image):
    """A multi-frame MR file, top slice first."""
    attributes = create_series_attributes(image)
    measures = create_item(PixelSpacing=attributes.pop("PixelSpacing"), SliceThickness=image.GetSpacing()[2])
    shared = create_item(
        PlaneOrientationSequence=[
            create_item(ImageOrientationPatient=attributes.pop("ImageOrientationPatient"))
        ],
        PixelMeasuresSequence=[measures],
        MREchoSequence=[create_item(EffectiveEchoTime=attributes.pop("EchoTime"))],
    )
    corners = [image.TransformIndexToPhysicalPoint((0, 0, k)) for k in reversed(range(image.GetDepth()))]
    dataset = create_dicom_file(
        pydicom.uid.EnhancedMRImageStorage, **attributes, SharedFunctionalGroupsSequence=[shared]
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        create_item(PlanePositionSequence=[create_item(ImagePositionPatient=format_decimals(corner))])
        for corner in corners
    ]
    dataset.set_pixel_data(sitk.GetArrayFromImage(image)[::-1].copy(), "MONOCHROME2", 16)
    dataset.save_as(path, enforce_file_format=True)
    return path


def create_circles(radius, heights, axes=OBLIQUE, centre=CENTRE, corners=90):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    ring = radius * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return [centre + (ring + np.array([0, 0, height])) @ axes.T for height in heights]


def write_rtstruct(path, structures, kind="CLOSED_PLANAR"):
    dataset = create_dicom_file(RTStructureSetStorage, Modality="RTSTRUCT", SeriesInstanceUID="1.2.3.99")
    numbered = list(enumerate(structures.items(), 1))
    dataset.StructureSetROISequence = [
        create_item(ROINumber=number, ROIName=name) for number, (name, _) in numbered
    ]
    dataset.ROIContourSequence = [
        create_item(
            ReferencedROINumber=number,
            ContourSequence=[
                create_item(ContourGeometricType=kind, ContourData=format_decimals(outline))
                for outline in outlines
            ],
        )
        for number, (_, outlines) in numbered
    ]
    dataset.save_as(path, enforce_file_format=True)
    return path


def edit_dataset(path, **attributes):
    dataset = pydicom.dcmread(path)
    dataset.update(attributes)
    dataset.save_as(path)


def format_rounded(numbers, positions):
    return [f"{float(number):.{positions}f}" for number in numbers]
