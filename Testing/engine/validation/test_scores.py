import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.core.quality import Flag
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import NoProstateError
from prostate_ssm.geometry.isosurface import extract_mask_surface
from prostate_ssm.validation.accuracy_table import (
    create_case_row,
    format_accuracy_report,
    format_markdown_table,
    format_region_table,
)
from prostate_ssm.validation.cross_validation import create_leave_one_out_folds, cross_validate, score_case


def create_box_mask(x=10, top=28):
    voxels = np.zeros((40, 40, 60), np.uint8)
    voxels[10:top, 10:30, x : x + 20] = 1
    return sitk.GetImageFromArray(voxels)


def create_constant_segmenter(mask, flags=()):
    return lambda image: Contour(extract_mask_surface(mask).to_polydata(), Provenance("test"), flags)


def raise_no_prostate(image):
    raise NoProstateError("Nothing here.")


def get_row_cells(table, first):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    return next(row[1:] for row in rows if row[:1] == [first])


@pytest.fixture
def case(tmp_path):
    def make(name, **details):
        paths = tmp_path / f"{name}_mask.nrrd", tmp_path / f"{name}.nrrd"
        for path in paths:
            sitk.WriteImage(create_box_mask(), path)
        return LabelledCase(name, *paths, **details)

    return make


def test_a_refusal_scores_zero_and_is_named(case):
    scores = [
        score_case(case("same"), create_constant_segmenter(create_box_mask())),
        score_case(case("shifted"), create_constant_segmenter(create_box_mask(x=15), (Flag.DOUBTFUL,))),
        score_case(case("refused"), raise_no_prostate),
    ]
    report = format_accuracy_report(scores)
    # Dice of 1, 0.75 and 0.
    assert get_row_cells(report, "Whole gland")[:5] == ["3", "0.583", "0.750", "0.520", "0.000"]
    assert "refused scores 0 and has no distances. Nothing here." in report
    assert "scored like the rest: 1 of 3" in report
    assert report.endswith(RESEARCH_NOTICE)


def test_a_result_that_misses_the_gland_or_the_scan_scores_zero(case):
    outside = create_box_mask()
    outside.SetOrigin((500, 0, 0))
    beside, beyond = (
        score_case(case("a"), create_constant_segmenter(mask)) for mask in (create_box_mask(x=35), outside)
    )
    assert (beside.get_dice(), beyond.get_dice()) == (0, 0)
    assert beside.get_distance_mm("hd95_mm") == pytest.approx(25, abs=0.1)


def test_an_error_at_the_top_of_the_gland_shows_in_the_base_alone(case):
    table = format_region_table([score_case(case("a"), create_constant_segmenter(create_box_mask(top=25)))])
    dice = [get_row_cells(table, region)[1] for region in ("Base", "Mid-gland", "Apex")]
    assert dice == ["0.667", "1.000", "1.000"]


def test_an_assumed_spacing_counts_for_dice_but_not_for_millimetres(case):
    known = score_case(case("a", site="A"), create_constant_segmenter(create_box_mask()))
    assumed = score_case(
        case("b", site="B", spacing_known=False), create_constant_segmenter(create_box_mask(x=15))
    )
    report = format_accuracy_report([known, assumed])
    assert get_row_cells(report, "Whole gland")[1] == "0.875"
    assert get_row_cells(report, "Whole gland")[5:7] == ["0.00", "0.00"]
    assert get_row_cells(report, "B")[5:7] == ["n/a", "n/a"]
    assert (create_case_row(assumed)["dice"], create_case_row(assumed)["asd_mm"]) == (0.75, None)


def test_each_scan_is_scored_by_its_own_folds_model_with_rising_progress(case):
    def train(fold, progress):
        progress(0.5, "Learning")
        return create_constant_segmenter(create_box_mask(x=15 if fold.training[0].name == "b" else 10))

    fractions = []
    folds = create_leave_one_out_folds([case("a"), case("b")])
    scores = cross_validate(folds, train, lambda fraction, step: fractions.append(fraction))
    assert [(score.case.name, round(score.get_dice(), 6)) for score in scores] == [("a", 0.75), ("b", 1)]
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_a_sites_name_cannot_break_the_table():
    assert format_markdown_table(["Site"], [["A|B\n<i>"]]).splitlines()[2] == r"| A\|B \<i> |"
