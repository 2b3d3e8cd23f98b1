"""Structure sets as planning systems write them."""

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from support.errors import expect_option_required
from support.samples import CENTRE, OBLIQUE, create_circles, create_item, create_scan, write_rtstruct

HEIGHTS = np.arange(-14, 15, 4)
GLAND, HOLE = create_circles(20, HEIGHTS), create_circles(10, HEIGHTS)
ML_PER_MM2 = 32 / 1000


def measure_outlines(directory, outlines, kind="CLOSED_PLANAR", grid=None):
    return read_contour(
        write_rtstruct(directory / "rs.dcm", {"Prostate": outlines}, kind), grid=grid
    ).volume_ml


def create_shifted_circles(shift):
    return create_circles(20, HEIGHTS, centre=CENTRE + shift * OBLIQUE[:, 0])


def create_keyholes(step):
    pairs = zip(GLAND, HOLE, strict=True)
    return [np.vstack([outer, outer[:1], inner[::step], inner[::step][:1]]) for outer, inner in pairs]


@pytest.mark.parametrize(
    "outlines, area",
    [
        (GLAND + GLAND[2:5], 400),
        (GLAND + [value[::-2].round(2) for value in GLAND], 400),
        ([np.vstack([value, value]) for value in GLAND], 400),
        (GLAND + HOLE + HOLE + GLAND, 300),
        (create_circles(5, HEIGHTS) + HOLE + GLAND, 325),
        (create_keyholes(1), 300),
        (create_keyholes(-1) + create_circles(5, HEIGHTS), 325),
        ([value.round(1) for value in GLAND], 400),
        (GLAND[:2] + GLAND[5:], 400),
    ],
    ids=[
        "repeated",
        "resampled",
        "traced-twice",
        "hole",
        "island",
        "keyhole",
        "keyhole-island",
        "rounded",
        "skipped",
    ],
)
def test_only_a_nested_outline_is_a_hole(tmp_path, outlines, area):
    assert measure_outlines(tmp_path, outlines) == pytest.approx(np.pi * area * ML_PER_MM2, rel=0.01)


@settings(max_examples=12)
@given(st.floats(0, 39))
def test_outlines_that_cross_add_up(tmp_path_factory, shift):
    shared = 800 * np.arccos(shift / 40) - shift / 2 * np.sqrt(1600 - shift**2)
    found = measure_outlines(tmp_path_factory.mktemp("rs"), GLAND + create_shifted_circles(shift))
    assert found == pytest.approx((800 * np.pi - shared) * ML_PER_MM2, rel=0.015)


@pytest.mark.parametrize("grid", [None, create_scan()], ids=["alone", "on its scan"])
@pytest.mark.parametrize("radius, height", [(1.5, 22), (1.5, 34), (1.5, 47.3), (1.5, -90), (6, 34)])
def test_a_piece_apart_is_not_bridged(tmp_path, radius, height, grid):
    found = measure_outlines(tmp_path, GLAND + create_circles(radius, [height]), grid=grid)
    assert found == pytest.approx(np.pi * (400 * 32 + radius**2 * 4) / 1000, rel=0.012)


@pytest.mark.filterwarnings("ignore:The value length")
@pytest.mark.parametrize("kind", ["INTERPOLATED_PLANAR", "CLOSEDPLANAR_XOR", "CLOSED", ""])
def test_any_type_that_is_not_open_is_closed(tmp_path, kind):
    assert measure_outlines(tmp_path, GLAND + HOLE + HOLE, kind) == pytest.approx(
        np.pi * 300 * ML_PER_MM2, rel=0.01
    )


@pytest.mark.parametrize("kind", ["OPEN_PLANAR", "OPEN_NONPLANAR", "POINT"])
def test_an_open_type_encloses_nothing(tmp_path, kind):
    with pytest.raises(InputError, match="empty"):
        measure_outlines(tmp_path, GLAND, kind)


def test_a_lone_target_needs_asking_for_and_keeps_its_code_and_colour(tmp_path):
    dataset = pydicom.dcmread(path := write_rtstruct(tmp_path / "rs.dcm", {"CTV": GLAND}))
    code = create_item(CodeValue="CTV_High", CodingSchemeDesignator="99VMS", CodeMeaning="CTV High Risk")
    dataset.RTROIObservationsSequence = [
        create_item(ReferencedROINumber=1, RTROIIdentificationCodeSequence=[code])
    ]
    dataset.ROIContourSequence[0].ROIDisplayColor = [255, 0, 51]
    dataset.save_as(path)
    with expect_option_required("segment", ["1 'CTV'"]):
        read_contour(path)
    structure = read_contour(path, "CTV").structure
    assert (structure.type, structure.colour) == (("99VMS", "CTV_High", "CTV High Risk"), (1, 0, 0.2))


def test_structures_are_listed_however_large_the_body_is(tmp_path):
    path = write_rtstruct(tmp_path / "rs.dcm", {"BODY": create_circles(300, HEIGHTS), "Target": GLAND})
    with pytest.raises(InputError, match=r"not clear.*'BODY'; 2 'Target'"):
        read_contour(path)
