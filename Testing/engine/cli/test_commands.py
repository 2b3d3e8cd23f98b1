import json
import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from matplotlib.figure import Figure
from matplotlib.image import imread
from pytest import approx
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from prostate_ssm.cli.main import main
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.io.points import write_points
from prostate_ssm.io.surfaces import write_surface
from prostate_ssm.reporting.slices import AXIAL, Slice, create_centred_frame, save_slices
from support import samples
from support.solids import create_ellipsoid, create_sphere_points, rasterize_surface


@pytest.fixture(autouse=True)
def contours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for radius in (20, 22, 24):
        write_surface(tmp_path / f"{radius}.stl", create_ellipsoid(radius))
    sitk.WriteImage(rasterize_surface(create_ellipsoid(20), 1.0, margin_mm=1), "mask.nii.gz")
    write_points("points.mrk.json", create_sphere_points(23))


def run_for_json(command, capsys):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_compare_prints_json_with_the_thirds(capsys):
    values = run_for_json("compare 22.stl 20.stl --percentile 90", capsys)
    assert [values[key] for key in ("asd_mm", "hd95_mm", "hd90_mm", "hausdorff_mm")] == approx(
        [2] * 4, abs=0.02
    )
    assert values["dice"] == approx(0.858, abs=0.002)
    assert values["mid_gland"]["dice"] > values["apex"]["dice"]


def test_compare_says_that_points_have_no_dice(capsys):
    assert run_for_json("compare points.mrk.json 20.stl", capsys)["dice"] is None
    main(["compare", "points.mrk.json", "20.stl"])
    printed = capsys.readouterr().out
    assert printed.splitlines()[1].split() == ["Dice", *["n/a"] * 4]
    assert "no meaning for points" in printed


def test_the_error_surface_and_its_picture_need_no_display_or_opengl():
    script = (
        "import sys; from prostate_ssm.cli.main import main;"
        "code = main('compare 20.stl 24.stl -o error.vtp --signed'.split());"
        "sys.exit(code or any('Rendering' in name or 'pyplot' in name for name in sys.modules))"
    )
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    reader = vtkXMLPolyDataReader()
    reader.SetFileName("error.vtp")
    reader.Update()
    assert reader.GetOutput().GetPointData().GetArray("error_mm").GetRange() == approx((-4, -4), abs=0.03)
    red, _, blue = imread("error.png")[..., :3].reshape(-1, 3).T
    assert np.mean(blue > red + 0.3) > 0.05 > 0.01 > np.mean(red > blue + 0.3)


@pytest.mark.parametrize("output", ["-o error.stl", "--picture error.txt", "-o mine.vtp"])
def test_compare_writes_nothing_if_an_output_is_refused(output, tmp_path, capsys):
    (tmp_path / "mine.png").write_text("mine")
    before = sorted(tmp_path.iterdir())
    assert main(f"compare 20.stl 22.stl {output}".split()) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert sorted(tmp_path.iterdir()) == before


def test_consensus_lies_on_the_first_masks_grid(capsys):
    values = run_for_json("consensus 20.stl mask.nii.gz 24.stl -o merged.nii.gz", capsys)
    merged, first = sitk.ReadImage("merged.nii.gz"), sitk.ReadImage("mask.nii.gz")
    assert (merged.GetSize(), merged.GetOrigin()) == (first.GetSize(), first.GetOrigin())
    assert values["contours"][2]["weight"] < 0.05


def test_a_cropped_first_mask_does_not_clip_the_consensus(capsys):
    values = run_for_json("consensus mask.nii.gz 24.stl 24.stl -o merged.nii.gz", capsys)
    voxels = sitk.GetArrayFromImage(sitk.ReadImage("merged.nii.gz"))
    assert voxels.sum() / 1000 == approx(values["volume_ml"], rel=0.005)


def test_measure_takes_a_psa_with_a_decimal_comma(capsys):
    values = run_for_json("measure 20.stl --psa 6,7", capsys)
    assert values["psa_density_by_segmented_volume"] == approx(0.2, abs=0.001)
    assert values["diameters"]["ap"]["end_lps"] == approx([0, 20, 0], abs=0.05)
    assert main(["measure", "20.stl", "--psa", "high"]) == 1


def test_a_slice_shows_the_scan_and_the_contour_in_the_same_place_whatever_the_axis_order():
    gland = create_ellipsoid(8, (12, -9, 0))
    scan = sitk.DICOMOrient(rasterize_surface(gland, 1.0, margin_mm=40), "IRA")
    view, axes = Slice(create_centred_frame(np.zeros((1, 3)), scan), AXIAL, 0.0, 32), Figure().subplots()
    view.draw_scan(axes, scan)
    bright = (np.argwhere(axes.images[0].get_array() > 0.5).mean(axis=0)[::-1] + 0.5) / 4 - 32
    assert bright == approx([12, -9], abs=0.2)
    assert view.project_to_page(view.intersect_mesh(to_mesh(gland))).mean(axis=(0, 1)) == approx(
        [12, -9], abs=0.2
    )
    assert axes.yaxis_inverted()


def test_slices_are_saved_with_or_without_contours():
    scan = rasterize_surface(create_ellipsoid(20), 1.0, margin_mm=30)
    save_slices("bare.png", scan, {}, "$not{math$")
    save_slices("drawn.png", scan, {"result": create_ellipsoid(22)})
    colourful = [np.mean(np.ptp(imread(name)[..., :3], axis=2) > 0.5) for name in ("bare.png", "drawn.png")]
    assert colourful[0] == 0 < colourful[1]


def test_unclear_segments_of_the_reference_name_the_references_own_option(capsys):
    grid = samples.create_scan()
    samples.write_segmentation(
        "two.seg.nrrd", grid, [(name, samples.create_ellipsoid(grid)) for name in "AB"]
    )
    sitk.WriteImage(
        samples.create_image_like(grid, samples.create_ellipsoid(grid).astype(np.uint8)), "one.nrrd"
    )
    assert main(["compare", "one.nrrd", "two.seg.nrrd"]) == 1
    assert "with --reference-segment" in capsys.readouterr().err
