import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.points import read_points, write_points
from prostate_ssm.io.results import write_result
from prostate_ssm.io.tables import read_table, write_table
from support.samples import assert_same_image, create_gland_mesh, create_result, create_scan, write_series


def generate_triples(low, high):
    return st.tuples(*[st.floats(low, high)] * 3)


rotations = generate_triples(-180, 180).map(
    lambda angles: Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
)
words = st.text(
    st.characters(categories="LNPS", exclude_characters="\ufffd", include_characters=" "), min_size=1
)
words = words.map(lambda text: unicodedata.normalize("NFC", text).strip()).filter(bool)


@given(
    rotations,
    st.sampled_from([1, -1]),
    generate_triples(1, 5),
    st.sampled_from([".seg.nrrd", ".nii.gz", ".mha"]),
)
def test_a_mask_comes_back_voxel_for_voxel_on_any_grid(axes, handedness, spacing, suffix):
    grid = create_scan(axes * [1, handedness, 1], spacing, (30, 34, 26))
    with tempfile.TemporaryDirectory() as directory:
        write_result(create_result(), Path(directory, f"a{suffix}"), grid)
        assert_same_image(read_contour(Path(directory, f"a{suffix}")).shape, create_result().mask(grid))


@settings(max_examples=10)
@given(rotations, generate_triples(2, 5))
def test_a_dicom_series_and_its_seg_come_back_in_place_at_any_angle(axes, spacing):
    image = create_scan(axes, spacing, (24, 28, 8))
    with tempfile.TemporaryDirectory() as directory:
        write_series(Path(directory), image)
        assert_same_image(grid := read_image(directory), image)
        write_result(create_result().with_reference_image(grid), Path(directory, "seg.dcm"), grid, directory)
        mask = read_contour(Path(directory, "seg.dcm")).shape
    assert_same_image(
        sitk.Resample(mask, grid, interpolator=sitk.sitkNearestNeighbor), create_result().mask(grid)
    )


@given(
    generate_triples(-900, 900), generate_triples(8, 50), st.sampled_from([".stl", ".ply", ".vtk", ".vtp"])
)
def test_a_surface_comes_back_with_its_place_and_volume(centre, radii, suffix):
    shape = {"centre": centre, "radii": radii, "resolution": 12}
    with tempfile.TemporaryDirectory() as directory:
        write_result(create_result(**shape), Path(directory, f"a{suffix}"))
        mesh = Mesh.from_polydata(read_contour(Path(directory, f"a{suffix}")).shape)
    np.testing.assert_allclose(mesh.centroid, centre, atol=1e-3)
    np.testing.assert_allclose(mesh.volume_ml, create_gland_mesh(**shape).volume_ml, rtol=1e-4)


@given(st.lists(st.tuples(generate_triples(-2000, 2000), words), min_size=1))
def test_points_come_back_exactly(points):
    positions, labels = map(list, zip(*points, strict=True))
    with tempfile.TemporaryDirectory() as directory:
        write_points(Path(directory, "a.mrk.json"), PointSet(np.array(positions), labels))
        found = read_points(Path(directory, "a.mrk.json"))
    assert (found.positions.tolist(), found.labels) == (np.array(positions).tolist(), labels)


@given(st.lists(st.tuples(words | st.sampled_from(["007", "=A1", "'=A1", "-", "'"]), words)))
def test_text_in_a_table_comes_back_as_typed(rows):
    with tempfile.TemporaryDirectory() as directory:
        write_table(Path(directory, "a.csv"), ["case", "note"], rows)
        assert [(row["case"], row["note"]) for row in read_table(Path(directory, "a.csv"), ["case"])] == rows
