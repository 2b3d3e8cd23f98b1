import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.geometry.grid import create_grid_around
from prostate_ssm.geometry.isosurface import extract_mask_surface, rasterize
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.simulation.phantom import create_synthetic_pelvis
from support.glands import create_ellipsoid, create_ellipsoid_landmarks, sample_points

LABELS = ["Apex", " base", "POSTERIOR"]


def fit(directory, positions, labels, *options):
    pssm.write_points(directory / "points.mrk.json", pssm.PointSet(np.array(positions, float), labels))
    return main(
        ["fit", str(directory / "points.mrk.json"), "-o", str(directory / "out.nrrd"), *map(str, options)]
    )


def test_points_alone_give_a_mask_on_a_half_millimetre_grid(tmp_path, capsys):
    points = np.vstack([create_ellipsoid_landmarks().positions, sample_points(create_ellipsoid(), 100)])
    points[50] *= 1.6
    assert fit(tmp_path, points, [*LABELS, *(f"F-{index}" for index in range(3, 103))]) == 0
    mask = sitk.ReadImage(tmp_path / "out.nrrd")
    assert mask.GetSpacing() == (0.5, 0.5, 0.5)
    assert pssm.compare(mask, create_ellipsoid().to_polydata()).dice > 0.98
    assert "contradict them: F-50" in capsys.readouterr().out


def test_with_an_image_the_mask_is_on_its_grid(tmp_path):
    image, truth = create_synthetic_pelvis()
    sitk.WriteImage(image, tmp_path / "t2.nrrd")
    marks = SimulatedOperator(extract_mask_surface(truth), np.random.default_rng(0)).place_landmarks()
    assert fit(tmp_path, marks.positions, LABELS, "--image", tmp_path / "t2.nrrd", "--modality", "MRI") == 0
    mask = sitk.ReadImage(tmp_path / "out.nrrd")
    assert mask.GetSize() == image.GetSize()
    assert pssm.compare(mask, truth).dice > 0.9


def test_a_correction_beyond_a_cropped_mask_is_not_lost(tmp_path):
    sitk.WriteImage(
        rasterize(create_ellipsoid(), create_grid_around(create_ellipsoid().vertices, 1.0, 0)),
        tmp_path / "in.nrrd",
    )
    assert fit(tmp_path, [[30.5, 0, 0]], ["F-1"], "--refine", tmp_path / "in.nrrd") == 0
    mask = sitk.ReadImage(tmp_path / "out.nrrd")
    assert mask[mask.TransformPhysicalPointToIndex((29, 0, 0))] == 1


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["apex", "base", "F-1"], "labelled posterior"), (["apex", "apex", "base"], "posterior")],
)
def test_a_missing_landmark_gives_one_line_and_no_output(tmp_path, capsys, labels, message):
    assert fit(tmp_path, create_ellipsoid_landmarks().positions, labels) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out.nrrd").exists()


@pytest.mark.parametrize("refine", [False, True])
def test_a_files_labels_end_the_gland_and_a_slip_is_pointed_out(tmp_path, capsys, refine):
    sitk.WriteImage(
        rasterize(create_ellipsoid(), create_grid_around(create_ellipsoid().vertices, 1.0)),
        tmp_path / "in.nrrd",
    )
    points = [*create_ellipsoid_landmarks().positions, [0, 0, 15], [-20, 0, 0], [0, -35, 0], [24, 0, 0]]
    options = ["--refine", tmp_path / "in.nrrd"] if refine else []
    assert fit(tmp_path, points, [*LABELS, "End", "outside 1", "slip", "good"], *options) == 0
    result = pssm.read_contour(tmp_path / "out.nrrd")
    assert result.bounds[1, 2] < 15
    assert result.distance.compute_signed(np.array([-20.0, 0, 0])) > 0
    printed = capsys.readouterr().out
    assert "Point slip is far" in printed
    assert "contradict them: base" in printed
