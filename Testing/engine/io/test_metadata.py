"""What is known of a contour goes with it into every format, for as long as it is true."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import prostate_ssm as pssm
from prostate_ssm.core.checksums import compute_mask_checksum
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import QualityEstimate
from prostate_ssm.geometry.grid import Grid, find_bounding_box
from prostate_ssm.io.formats import SUFFIX_BY_FORMAT
from support.samples import (
    CENTRE,
    OBLIQUE,
    create_ellipsoid,
    create_image_like,
    create_result,
    create_scan,
    write_segmentation,
    write_series,
)

REVIEWER = 'Ö. "Reader" | 1:2; <b>'
LANDMARKS = pssm.Landmarks(*CENTRE + np.array([(0, -17, 0), (0, 17, 0), (0, 0, -20)]))


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("series"), create_scan())[0].parent


@pytest.fixture(scope="module")
def signed(series):
    gland = replace(
        create_result(),
        quality=QualityEstimate((0.9, 1.12), 0.91),
        modality=pssm.Modality.TRUS,
        landmarks=LANDMARKS,
    )
    return (
        gland.with_reference_image(pssm.read_image(series))
        .overruling("cut-off", REVIEWER)
        .signed_by(REVIEWER)
    )


def write_contour(contour, directory, format, series):
    path = directory / f"gland{SUFFIX_BY_FORMAT[format]}"
    pssm.write_result(contour, path, pssm.read_image(series), series, format=format)
    return path


@pytest.mark.parametrize("format", [name for name in SUFFIX_BY_FORMAT if name != "stl"])
def test_every_format_gives_the_same_answer(tmp_path, series, signed, format):
    before = pssm.measure(signed, 6)
    after = pssm.measure(
        pssm.read_contour(write_contour(signed.named("CTV_1", "ctv"), tmp_path, format, series)), 6
    )
    assert after.table() == before.table()
    assert after.diameters["longitudinal"].length_mm == pytest.approx(34, abs=1.5), (
        "it runs from apex to base"
    )
    assert (after.review, after.flags, after.origin) == (signed.review, ("doubtful",), "automatic")
    assert after.psa_density == pytest.approx(6 / signed.volume_ml)


def test_stl_keeps_the_volume_and_the_state_and_withholds_what_it_cannot_know(tmp_path, series, signed):
    after = pssm.measure(pssm.read_contour(write_contour(signed, tmp_path, "stl", series)))
    assert after.volume_ml == pytest.approx(signed.volume_ml, rel=1e-5)
    assert (after.review.state, list(after.review.overruled), after.diameters) == (
        "reviewed",
        ["cut-off"],
        {},
    )


@pytest.mark.parametrize("format", ["seg.nrrd", "nrrd", "mha", "nii.gz"])
def test_one_voxel_changed_by_another_program_withdraws_what_was_said(tmp_path, series, signed, format):
    path = write_contour(signed, tmp_path, format, series)
    if format == "nii.gz":  # As by a program that keeps the header's extensions.
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:-1] + b"\1"))
    else:
        mask = sitk.ReadImage(path)
        mask[32, 36, 9] = 0
        sitk.WriteImage(mask, path)
    edited = pssm.read_contour(path)
    assert (edited.provenance.origin, bool(edited.review), edited.quality) == ("semi-automatic", False, None)
    assert edited.standing_flags == ("doubtful", "cut-off")
    assert edited.landmarks.apex == pytest.approx(LANDMARKS.apex)


def test_a_correction_withdraws_what_was_said_and_no_correction_does_not(signed):
    corrected = pssm.refine(signed, [np.add(CENTRE, [25, 0, 0])])
    assert (corrected.provenance.origin, bool(corrected.review), corrected.quality) == (
        "semi-automatic",
        False,
        None,
    )
    assert pssm.refine(signed).review == signed.review


def test_landmarks_are_forgotten_when_the_mask_is_turned_away_from_them(tmp_path, series, signed):
    mask = sitk.ReadImage(path := write_contour(signed, tmp_path, "seg.nrrd", series))
    mask.SetDirection(OBLIQUE.T.ravel().tolist())
    sitk.WriteImage(mask, path)
    assert pssm.measure(pssm.read_contour(path)).diameters == {}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.permutations(range(3)), st.lists(st.booleans(), min_size=3, max_size=3))
def test_a_seal_outlasts_cropping_and_another_order_of_axes_but_not_a_changed_voxel(seed, order, flips):
    random = np.random.default_rng(seed)
    inside = np.pad(random.random((4, 5, 6)) < 0.4, 2).astype(np.uint8)
    image = create_scan(size=inside.shape[::-1])
    mask, grid = create_image_like(image, inside), Grid.from_image(image)
    assert compute_mask_checksum(
        sitk.PermuteAxes(sitk.Flip(mask[1:, 2:, :-1], flips), order), grid
    ) == compute_mask_checksum(mask, grid)
    inside.flat[random.integers(inside.size)] ^= 1
    assert compute_mask_checksum(create_image_like(image, inside), grid) != compute_mask_checksum(mask, grid)


@pytest.mark.parametrize("change", ["shifted", "reversed", "spacing", "origin"])
def test_the_same_voxels_in_another_place_are_a_change(tmp_path, series, signed, change):
    mask = sitk.ReadImage(path := write_contour(signed, tmp_path, "seg.nrrd", series))
    voxels = sitk.GetArrayFromImage(mask)
    edited = create_image_like(
        mask, {"shifted": np.roll(voxels, 3, 2), "reversed": np.roll(voxels[::-1], 1, 0)}.get(change, voxels)
    )
    edited.SetSpacing(np.multiply(mask.GetSpacing(), 1.25 if change == "spacing" else 1).tolist())
    edited.SetOrigin(mask.TransformIndexToPhysicalPoint((5 * (change == "origin"), 0, 0)))
    for key in filter(lambda key: key.startswith("Segment"), mask.GetMetaDataKeys()):
        edited.SetMetaData(key, mask.GetMetaData(key))
    sitk.WriteImage(edited, path)
    assert not pssm.read_contour(path).review and not pssm.read_contour(path).provenance.is_automatic


def test_an_stl_that_was_changed_under_its_old_header_is_not_reviewed(tmp_path, series, signed):
    path = write_contour(signed, tmp_path, "stl", series)
    pssm.write_result(create_result(radii=(25, 20, 20)), tmp_path / "other.stl")
    path.write_bytes(path.read_bytes()[:80] + (tmp_path / "other.stl").read_bytes()[80:])
    assert not pssm.read_contour(path).review


def test_a_structure_set_that_was_rejected_since_is_not_reviewed(tmp_path, series, signed):
    dataset = pydicom.dcmread(path := write_contour(signed, tmp_path, "rtstruct", series))
    dataset.ApprovalStatus = "REJECTED"
    dataset.save_as(path)
    assert pssm.read_contour(path).review.signed is None


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nii", ".ply"])
def test_a_tightly_cropped_mask_does_not_come_back_cut_off(tmp_path, suffix):
    inside = create_ellipsoid(create_scan())
    box = find_bounding_box(inside)
    pssm.write_result(
        create_image_like(create_scan(), inside.astype(np.uint8))[box[::-1]], tmp_path / f"a{suffix}"
    )
    assert pssm.measure(pssm.read_contour(tmp_path / f"a{suffix}")).flags == ()


@pytest.mark.parametrize("name", ["", " ", "x" * 61])
def test_a_signature_needs_a_name(name):
    with pytest.raises(pssm.InputError, match="reviewer's name"):
        create_result().signed_by(name)


@pytest.mark.parametrize("kept", ["Prostate", "Segment_1"])
def test_of_the_versions_that_release_0_1_0_saved_the_current_one_is_the_gland(tmp_path, kept):
    grid = create_scan()
    old, new = create_ellipsoid(grid), create_ellipsoid(grid, radii=(19, 17, 20))
    image = sitk.ReadImage(
        write_segmentation(tmp_path / "a.seg.nrrd", grid, [(kept, old), ("Prostate 2", new)])
    )
    image.SetMetaData(
        "Segment1_Tags", image.GetMetaData("Segment1_Tags") + "ProstateSSM.Method:manual+refine|"
    )
    sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
    current = Contour(create_image_like(grid, new.astype(np.uint8)))
    assert pssm.read_contour(tmp_path / "a.seg.nrrd").volume_ml == pytest.approx(current.volume_ml)


def test_a_segment_that_was_painted_under_release_0_1_0_is_not_automatic(tmp_path):
    stored = Path(__file__).parents[2] / "releases/0.1.0/cohort/007.seg.nrrd"
    image = sitk.ReadImage(stored)
    image.SetMetaData("Segment0_Tags", image.GetMetaData("Segment0_Tags") + "Segmentation.Status:inprogress|")
    sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
    origins = [pssm.read_contour(path).provenance.origin for path in (stored, tmp_path / "a.seg.nrrd")]
    assert origins == ["automatic", "semi-automatic"]
