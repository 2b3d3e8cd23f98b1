"""Corrections of out-of-fold automatic results, by simulated operators who know the answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk
from joblib import Parallel, delayed

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.core.contour import Contour
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.errors import NoProstateError, PointError
from prostate_ssm.geometry.isosurface import extract_largest_component, extract_mask_surface
from prostate_ssm.segmenting.refine import Refiner
from prostate_ssm.simulation.operator import SimulatedOperator, SliceOperator
from prostate_ssm.validation.accuracy_table import format_markdown_table
from prostate_ssm.validation.cross_validation import Fold, create_k_folds
from protocol import create_parser, load_fold_model, print_section

COUNTS = (0, 3, 5, 10, 20)
HURTS_BY, HARMED_BY, HARMED_AFTER = 0.002, 0.05, 10
TUNED_ON = ("fold-1", "fold-2", "fold-3")
"""The kernel was chosen on these folds' scans."""
BY_SLICE, AS_MASK, WORST = "Slice by slice", "Slice by slice, start imported as a mask", "Worst-error"

Correct = Callable[[list[np.ndarray], list[np.ndarray]], Contour]
"""From edge and outside clicks."""
Corrector = Callable[[Contour, sitk.Image], Correct]


@dataclass
class Trial:
    dice: list[float] = field(default_factory=list)
    """Before any click, and after each."""
    is_harmed: bool = False
    misses_mm: list[float] = field(default_factory=list)
    named_far: int = 0
    refused: int = 0


def create_refiner(start: Contour, grid: sitk.Image) -> Correct:
    prepared = Refiner(start, grid)
    return lambda edge, outside: prepared.fit(edge, outside=outside)


def compute_dice(mask: sitk.Image, gland: np.ndarray) -> tuple[float, np.ndarray]:
    """Dice of the whole gland, and of each slice."""
    drawn = sitk.GetArrayViewFromImage(mask) != 0
    shared, ours, theirs = (np.count_nonzero(voxels, axis=(1, 2)) for voxels in (drawn & gland, drawn, gland))
    return 2 * shared.sum() / (ours + theirs).sum(), 2 * shared / np.maximum(ours + theirs, 1)


def run_trial(series: str, start: Contour, reference: sitk.Image, corrector: Corrector, seed: int) -> Trial:
    rng, gland = np.random.default_rng(seed), sitk.GetArrayFromImage(reference) != 0
    by_slice = SliceOperator(reference, rng)
    worst = SimulatedOperator(extract_largest_component(extract_mask_surface(reference)), rng)
    result, mask = start, start.mask(reference)
    correct = corrector(Contour(mask) if series == AS_MASK else start, reference)
    dice, before = compute_dice(mask, gland)
    done, unclicked = Trial([dice]), gland.any(axis=(1, 2))
    edge: list[np.ndarray] = []
    outside: list[np.ndarray] = []
    for count in range(1, COUNTS[-1] + 1):
        clicks = edge
        if series == WORST:
            edge.append(worst.click_largest_error(result.mesh))
        elif click := by_slice.click(mask):
            clicks = outside if click.is_outside else edge
            clicks.append(click.position)
            unclicked[click.slice_index] = False
        try:
            result = correct(edge, outside)
        except PointError:
            # A refused click is spent.
            clicks.pop()
            done.refused += 1
        mask = result.mask(reference)
        dice, slices = compute_dice(mask, gland)
        done.dice.append(dice)
        if count == HARMED_AFTER:
            done.is_harmed = bool(((before - slices)[unclicked] > HARMED_BY).any())
        if result.guidance:
            done.named_far = max(done.named_far, len(result.guidance.far_points))
    return replace(done, misses_mm=result.distance.compute_unsigned(np.array(edge)).tolist())


def run_trials(
    case: LabelledCase, fold: Fold, series: list[str], corrector: Corrector, seed: int
) -> list[Trial]:
    """One for each series, or none if the automatic method refuses the scan."""
    try:
        start = load_fold_model(fold).segment(case.read_image())
    except NoProstateError:
        return []
    return [run_trial(name, start, case.read_mask(), corrector, seed) for name in series]


def format_figures(done: list[Trial], series: str) -> list[str]:
    dice = np.array([outcome.dice for outcome in done])
    harmed = "" if series == WORST else f"{np.mean([outcome.is_harmed for outcome in done]):.1%}"
    hurt = f"{np.mean(np.diff(dice) < -HURTS_BY):.1%}"
    return [str(len(done)), *(f"{dice[:, count].mean():.3f}" for count in COUNTS), hurt, harmed]


def iter_rows(
    series: list[str],
    work: list[tuple[LabelledCase, Fold]],
    results: list[list[Trial]],
) -> Iterator[list[str]]:
    for index, name in enumerate(series):
        done = [(fold, result[index]) for (_, fold), result in zip(work, results, strict=True) if result]
        yield [name, *format_figures([outcome for _, outcome in done], name)]
        yield [
            "- scans not tuned on",
            *format_figures([e for fold, e in done if fold.name not in TUNED_ON], name),
        ]
        if len(done) < len(work):
            zeros = [Trial([0.0] * (COUNTS[-1] + 1))] * (len(work) - len(done))
            yield ["- a refused scan as 0", *format_figures([outcome for _, outcome in done] + zeros, name)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    series = [BY_SLICE, AS_MASK, WORST]
    work = [
        (case, fold)
        for fold in create_k_folds(read_cases(arguments.data / "cases.csv"))
        for case in fold.testing
    ]
    results = Parallel(arguments.jobs)(
        delayed(run_trials)(case, fold, series, create_refiner, seed)
        for seed, (case, fold) in enumerate(work)
    )
    headings = [
        "Operator",
        "Scans",
        *(f"{count} clicks" for count in COUNTS),
        "Clicks that hurt",
        "Scans harmed",
    ]
    print_section(
        "Mean Dice, simulated operators",
        format_markdown_table(headings, list(iter_rows(series, work, results))),
    )
    everything = [outcome for done in results for outcome in done]
    misses = np.concatenate([outcome.misses_mm for outcome in everything])
    print_section(
        "Clicks",
        f"After {COUNTS[-1]} clicks the surface is {misses.mean():.2f} mm from the edge points on average, "
        f"and {misses.max():.2f} mm at worst. Of {COUNTS[-1] * len(everything)} correct clicks, "
        f"{sum(outcome.named_far for outcome in everything)} were named as far and "
        f"{sum(outcome.refused for outcome in everything)} refused.",
    )
    print(RESEARCH_NOTICE)


if __name__ == "__main__":
    main()
