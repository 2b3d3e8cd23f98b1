"""Accuracy of the default method on scans it never saw, and whether its flags and uncertainty are true."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Flag
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.grid import compute_mask_volume_ml, to_index
from prostate_ssm.geometry.isosurface import extract_mask_surface, to_mesh
from prostate_ssm.io.tables import write_table
from prostate_ssm.segmenting.automatic import segment as segment_scan
from prostate_ssm.validation.accuracy_table import (
    create_case_row,
    format_accuracy_report,
    format_group_table,
    format_markdown_table,
)
from prostate_ssm.validation.cross_validation import (
    Fold,
    Score,
    create_k_folds,
    create_leave_one_site_out_folds,
    score_case,
)
from protocol import OUTPUT, create_parser, load_fold_model, print_section

BANDS = {
    "Under 0.80": (0, 0.8),
    "0.80 to 0.85": (0.8, 0.85),
    "0.85 to 0.90": (0.85, 0.9),
    "0.90 or more": (0.9, 2),
}
SIZES = {"Under 35 mL": (0, 35), "35 to 70 mL": (35, 70), "70 mL or more": (70, np.inf)}


@dataclass(frozen=True)
class Outcome:
    score: Score
    within: tuple[float, float] | None
    """Share of the surface with the reference within one and two stated standard deviations."""
    reaches_end_slice: bool
    slices: tuple[bool, float, float] | None
    """Whether both end slices are right, the share of slices marked, and their share of the error."""


def score_fold(fold: Fold) -> list[Outcome]:
    model, results = load_fold_model(fold), []

    def segment(image: sitk.Image) -> Contour:
        results.append(segment_scan(image, model=model, zones=model.has_zones))
        return results[-1]

    outcomes = []
    for case in fold.testing:
        score, reference = score_case(case, segment), case.read_mask()
        within = compute_coverage(results[-1], reference) if score.comparison else None
        slices = compute_slice_errors(results[-1], reference) if score.comparison else None
        reaches = bool(sitk.GetArrayViewFromImage(reference)[[0, -1]].any())
        outcomes.append(Outcome(score, within, reaches, slices))
    return outcomes


def compute_coverage(result: Contour, reference: sitk.Image) -> tuple[float, float]:
    assert result.guidance
    mesh = to_mesh(result.surface)
    errors = (
        SurfaceDistance(extract_mask_surface(reference)).compute_unsigned(mesh.vertices)
        / result.guidance.uncertainty_mm
    )
    one, two = (float(np.average(errors <= count, weights=mesh.vertex_areas)) for count in (1, 2))
    return one, two


def compute_slice_errors(result: Contour, reference: sitk.Image) -> tuple[bool, float, float]:
    assert result.quality
    ours, theirs = (sitk.GetArrayFromImage(mask) > 0 for mask in (result.mask(reference), reference))
    ends = [np.flatnonzero(mask.any(axis=(1, 2)))[[0, -1]].tolist() for mask in (ours, theirs)]
    errors = (ours != theirs).sum(axis=(1, 2))
    marked = np.rint(to_index(reference, np.array(result.quality.uncertain_positions))[:, 2]).astype(int)
    return ends[0] == ends[1], len(marked) / np.count_nonzero(errors), errors[marked].sum() / errors.sum()


def format_flag_table(outcomes: list[Outcome]) -> str:
    def create_row(title: str, flag: Flag, chosen: list[Outcome]) -> list[str]:
        return [title, flag, str(len(chosen)), str(sum(flag in outcome.score.flags for outcome in chosen))]

    rows = [
        create_row(
            f"Dice {title.lower()}",
            Flag.DOUBTFUL,
            [outcome for outcome in outcomes if low <= outcome.score.get_dice() < high],
        )
        for title, (low, high) in BANDS.items()
    ]
    for title, reaches in (("Reference reaches an end slice", True), ("Reference does not", False)):
        rows.append(
            create_row(
                title, Flag.CUT_OFF, [outcome for outcome in outcomes if outcome.reaches_end_slice == reaches]
            )
        )
    return format_markdown_table(["Results", "Flag", "Scans", "Flagged"], rows)


def main() -> None:
    cases = read_cases(create_parser(__doc__).parse_args().data / "cases.csv")
    for scheme, folds in (
        ("five-fold", create_k_folds(cases)),
        ("leave-one-site-out", create_leave_one_site_out_folds(cases)),
    ):
        outcomes = [outcome for fold in folds for outcome in score_fold(fold)]
        rows = [create_case_row(outcome.score) for outcome in outcomes]
        write_table(OUTPUT / f"automatic-{scheme}.csv", list(rows[0]), rows, overwrite=True)
        print_section(f"Accuracy, {scheme}", format_accuracy_report([outcome.score for outcome in outcomes]))
        print_section(f"Flags, {scheme}", format_flag_table(outcomes))
        one, two = np.mean([outcome.within for outcome in outcomes if outcome.within], axis=0)
        print_section(
            f"Uncertainty, {scheme}",
            f"Within 1 SD: {one:.0%} (claimed 68%). Within 2 SD: {two:.0%} (claimed 95%).",
        )
        right, marked, found = np.mean([outcome.slices for outcome in outcomes if outcome.slices], axis=0)
        print_section(
            f"Slices, {scheme}",
            f"First and last slice both right: {right:.0%}. The slices marked for a look are {marked:.0%} of "
            f"those with gland, and hold {found:.0%} of the wrong voxels.",
        )
        sizes = {
            title: [
                outcome.score
                for outcome in outcomes
                if low <= compute_mask_volume_ml(outcome.score.case.read_mask()) < high
            ]
            for title, (low, high) in SIZES.items()
        }
        print_section(f"Size, {scheme}", format_group_table("Gland", sizes))
    print(RESEARCH_NOTICE)


if __name__ == "__main__":
    main()
