"""What we write opens in the right place in Slicer's own storage nodes, and what they write in ours."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.points import read_points, write_points
from prostate_ssm.io.results import write_result
from support.samples import (
    CENTRE,
    GLAND_ML,
    OBLIQUE,
    PROVENANCE,
    assert_is_the_gland,
    create_result,
    create_scan,
    get_voxel_positions,
)

TO_RAS = np.array([-1, -1, 1])
GRIDS = {
    "oblique": create_scan(),
    "left-handed": create_scan(OBLIQUE * [1, 1, -1]),
    "straight": create_scan(np.eye(3)),
}
STORAGE = {
    "Segmentation": "Segmentation",
    "LabelMapVolume": "VolumeArchetype",
    "Model": "Model",
    "MarkupsFiducial": "MarkupsJson",
}


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


def create_storage_node(scene, path, kind):
    storage = scene.AddNode(getattr(slicer, f"vtkMRML{kind}StorageNode")())
    storage.SetFileName(str(path))
    return storage


def load_node(scene, path, kind):
    node = scene.AddNode(getattr(slicer, f"vtkMRML{kind}Node")())
    assert create_storage_node(scene, path, STORAGE[kind]).ReadData(node)
    return node


def assert_voxels_lie_as_on_grid(image_data, index_to_ras, grid):
    voxels = vtk_to_numpy(image_data.GetPointData().GetScalars()).reshape(image_data.GetDimensions()[::-1])
    indices = np.argwhere(voxels)[:, ::-1] + image_data.GetExtent()[::2]
    found = np.array([index_to_ras.MultiplyPoint([*index, 1])[:3] for index in indices.tolist()]) * TO_RAS
    expected = get_voxel_positions(grid)[sitk.GetArrayFromImage(create_result().mask(grid)) > 0]
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-3)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_a_seg_nrrd_opens_in_place_with_name_colour_terminology_and_flags(tmp_path, scene, grid):
    write_result(create_result(), tmp_path / "a.seg.nrrd", grid)
    segment = load_node(scene, tmp_path / "a.seg.nrrd", "Segmentation").GetSegmentation().GetNthSegment(0)
    labelmap, matrix = segment.GetRepresentation("Binary labelmap"), vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    assert_voxels_lie_as_on_grid(labelmap, matrix, grid)
    assert segment.GetName() == "Prostate"
    assert [round(255 * part) for part in segment.GetColor()] == [230, 158, 140]
    assert "~SCT^123037004^Anatomical Structure~SCT^41216001^Prostate~" in segment.GetTerminology()
    segment.GetTag("ProstateSSM.Flags", flags := reference(""))
    assert flags == "doubtful,cut-off"


def test_a_seg_nrrd_that_slicer_saves_again_keeps_its_marks(tmp_path, scene):
    write_result(create_result(), tmp_path / "a.seg.nrrd", create_scan())
    node = load_node(scene, tmp_path / "a.seg.nrrd", "Segmentation")
    storage = create_storage_node(scene, tmp_path / "b.seg.nrrd", "Segmentation")
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node)
    contour = read_contour(tmp_path / "b.seg.nrrd")
    assert_is_the_gland(contour.shape)
    assert (contour.flags, contour.provenance) == (create_result().flags, PROVENANCE)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_a_label_map_opens_in_place(tmp_path, scene, suffix, grid):
    write_result(create_result(), tmp_path / f"a{suffix}", grid)
    node, matrix = load_node(scene, tmp_path / f"a{suffix}", "LabelMapVolume"), vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    assert_voxels_lie_as_on_grid(node.GetImageData(), matrix, grid)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".vtk", ".vtp"])
def test_a_surface_opens_in_place_and_comes_back_from_ras(tmp_path, scene, suffix):
    write_result(create_result(), tmp_path / f"a{suffix}")
    node = load_node(scene, tmp_path / f"a{suffix}", "Model")
    mesh = Mesh.from_polydata(node.GetPolyData())
    np.testing.assert_allclose(mesh.centroid, CENTRE * TO_RAS, atol=0.01)
    assert mesh.volume_ml == pytest.approx(GLAND_ML, rel=0.01)
    storage = create_storage_node(scene, tmp_path / f"b{suffix}", "Model")
    storage.SetCoordinateSystem(storage.CoordinateSystemRAS)
    assert storage.WriteData(node)
    assert_is_the_gland(read_contour(tmp_path / f"b{suffix}").shape)


@pytest.mark.parametrize("name, kind", [("b.mrk.json", "MarkupsJson"), ("b.fcsv", "MarkupsFiducial")])
@pytest.mark.parametrize("system", ["RAS", "LPS"])
def test_points_open_in_place_and_come_back_without_the_unplaced(tmp_path, scene, name, kind, system):
    points = PointSet(np.array([CENTRE, CENTRE + 5, CENTRE + 9]), ["apex", 'a, "b"', "taken back"])
    write_points(tmp_path / "a.mrk.json", points)
    node = load_node(scene, tmp_path / "a.mrk.json", "MarkupsFiducial")
    np.testing.assert_allclose(list(node.GetNthControlPointPosition(0)), CENTRE * TO_RAS)
    node.UnsetNthControlPointPosition(2)
    storage = create_storage_node(scene, tmp_path / name, kind)
    storage.SetCoordinateSystem(getattr(storage, f"CoordinateSystem{system}"))
    assert storage.WriteData(node)
    found = read_points(tmp_path / name)
    assert (found.positions.tolist(), found.labels) == (points.positions[:2].tolist(), points.labels[:2])


def test_slicer_can_save_a_result_surface_as_text(tmp_path, scene):
    node = scene.AddNode(slicer.vtkMRMLModelNode())
    node.SetAndObservePolyData(create_result().surface)
    storage = create_storage_node(scene, tmp_path / "a.vtp", "Model")
    storage.SetCoordinateSystem(storage.CoordinateSystemRAS)
    storage.SetUseCompression(False)
    assert storage.WriteData(node)
    mesh = Mesh.from_polydata(read_contour(tmp_path / "a.vtp").shape)
    np.testing.assert_allclose(mesh.centroid, CENTRE * TO_RAS, atol=0.01)
