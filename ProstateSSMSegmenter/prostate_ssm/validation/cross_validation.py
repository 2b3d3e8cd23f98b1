"""Splitting cases into folds, and scoring each scan with a model that never saw it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Flag, QualityEstimate
from prostate_ssm.core.structure import ZONES
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.geometry.grid import compute_mask_volume_ml
from prostate_ssm.metrics.compare import Comparison, compare
from prostate_ssm.progress import Progress, ignore_progress, scale_progress

Segmenter = Callable[[sitk.Image], Contour]


@dataclass(frozen=True)
class Fold:
    """Scans to test, and the cases that their model may learn from."""

    name: str
    training: list[LabelledCase]
    testing: list[LabelledCase]


@dataclass(frozen=True)
class Score:
    """How a method did on one scan. A scan with no result has no comparison, and `refusal` says why."""

    case: LabelledCase
    seconds: float
    comparison: Comparison | None
    flags: tuple[Flag, ...] = ()
    refusal: str = ""
    volume_ratio: float | None = None
    """The result's over the reference's."""
    quality: QualityEstimate | None = None
    zone_dice: Mapping[str, float] = field(default_factory=dict)
    """Where the reference has zones, and the result has them too or was refused."""

    @property
    def is_within_interval(self) -> bool:
        """Whether the result's volume interval holds the reference's volume."""
        if not self.quality or not self.volume_ratio:
            return False
        low, high = self.quality.volume_ratios
        return low <= 1 / self.volume_ratio <= high

    def get_dice(self, third: str | None = None) -> float:
        """Return the Dice of the whole gland, or of the `third` "base", "mid_gland" or "apex".

        A refusal scores 0.
        """
        return self._get_measure("dice", third) or 0.0

    def get_distance_mm(self, name: str, third: str | None = None) -> float | None:
        """Return the measure `name`, or None for a refusal or a case whose spacing is only assumed."""
        return self._get_measure(name, third) if self.case.spacing_known else None

    def _get_measure(self, name: str, third: str | None) -> float | None:
        if self.comparison is None:
            return None
        return getattr(getattr(self.comparison, third) if third else self.comparison, name)


def create_k_folds(cases: Sequence[LabelledCase], count: int = 5, seed: int = 0) -> list[Fold]:
    """Return `count` folds by patient, stratified by site.

    Other patients' masks without a scan train in every fold.
    """
    scans = select_one_per_patient(cases)
    if not 2 <= count <= len(scans):
        unit = "patients" if any(case.patient for case in scans) else "scans"
        raise InputError(f"The number of folds must be from 2 to the number of {unit}, {len(scans)}.")
    shuffled = [scans[index] for index in np.random.default_rng(seed).permutation(len(scans))]
    stratified = sorted(shuffled, key=lambda case: case.site)
    return [
        _create_fold(f"fold-{n + 1}", _expand_to_patients(stratified[n::count], cases), cases)
        for n in range(count)
    ]


def create_leave_one_out_folds(cases: Sequence[LabelledCase]) -> list[Fold]:
    return [
        _create_fold(case.name, _expand_to_patients([case], cases), cases)
        for case in select_one_per_patient(cases)
    ]


def create_leave_one_site_out_folds(cases: Sequence[LabelledCase]) -> list[Fold]:
    """Return a fold for each site that has scans. The site's masks without a scan are left out too."""
    scans = _select_scans(cases)
    for case in scans:
        if not case.site:
            raise InputError(f"Leaving out a site needs every scan's site, and case {case.name} has none.")
    sites = sorted({case.site for case in scans})
    if len(sites) < 2:
        raise InputError(f"Leaving out a site needs two sites or more, and every scan is from {sites[0]}.")
    return [_create_fold(site, [case for case in cases if case.site == site], cases) for site in sites]


def select_one_per_patient(cases: Sequence[LabelledCase]) -> list[LabelledCase]:
    scans = list({case.patient or case: case for case in _select_scans(cases)}.values())
    if len(scans) < 2:
        raise InputError("Cross-validation needs scans of at least two patients.")
    return scans


def _expand_to_patients(chosen: Sequence[LabelledCase], cases: Sequence[LabelledCase]) -> list[LabelledCase]:
    patients = {case.patient or case for case in chosen}
    return [case for case in cases if (case.patient or case) in patients]


def _select_scans(cases: Sequence[LabelledCase]) -> list[LabelledCase]:
    """Return the `cases` that have a scan, sorted by name so that a list's order does not change its
    folds.
    """
    by_file: dict[object, LabelledCase] = {}
    for case in sorted(cases, key=lambda case: case.name):
        if case.image_path and (first := by_file.setdefault(case.image_path.resolve(), case)) is not case:
            raise InputError(
                f"Cases {first.name} and {case.name} share a scan, so a model would be tested on a scan "
                "that it learned from: keep one of them."
            )
    if len(by_file) < 2:
        raise InputError(f"Cross-validation needs at least two cases with a scan, not {len(by_file)}.")
    return list(by_file.values())


def _create_fold(name: str, left_out: Sequence[LabelledCase], cases: Sequence[LabelledCase]) -> Fold:
    """Return the fold that tests on `left_out`, and trains on the `cases` of all other patients."""
    patients = {case.patient for case in left_out} - {""}
    return Fold(
        name,
        training=[case for case in cases if case not in left_out and case.patient not in patients],
        testing=[case for case in cases if case in left_out and case.image_path],
    )


def score_case(case: LabelledCase, segment: Segmenter) -> Score:
    """Segments the case's scan and compares the result with the reference, on the reference's grid."""
    image, reference, transition = case.read_image(), case.read_mask(), case.read_transition()
    zones = dict(zip(ZONES, (transition, reference - transition), strict=True)) if transition else {}
    failed = dict.fromkeys(zones, 0.0)
    start = perf_counter()
    try:
        result = segment(image)
    except NoProstateError as error:
        return Score(case, perf_counter() - start, None, refusal=str(error), zone_dice=failed)
    seconds = perf_counter() - start
    mask = result.mask(reference)
    if not sitk.GetArrayViewFromImage(mask).any():
        return Score(case, seconds, None, result.flags, "The result lies outside the scan.", zone_dice=failed)
    return Score(
        case,
        seconds,
        compare(mask, reference, allow_apart=True),
        result.flags,
        volume_ratio=compute_mask_volume_ml(mask) / compute_mask_volume_ml(reference),
        quality=result.quality,
        zone_dice={
            name: _compute_dice(result.compute_zone_mask(name, reference), zone)
            for name, zone in zones.items()
            if result.zones
        },
    )


def _compute_dice(mask: sitk.Image, reference: sitk.Image) -> float:
    """Return the Dice of `mask` and `reference`, which is 0 if both are empty."""
    return (
        2
        * compute_mask_volume_ml(mask & reference)
        / max(compute_mask_volume_ml(mask) + compute_mask_volume_ml(reference), 1e-9)
    )


def cross_validate(
    folds: Sequence[Fold], train: Callable[[Fold, Progress], Segmenter], progress: Progress = ignore_progress
) -> list[Score]:
    """Return the score of each test scan of `folds`. `train` creates a fold's segmenter from
    `fold.training`.
    """
    scores = []
    for index, fold in enumerate(folds):
        report = _prefix_progress(
            scale_progress(progress, index / len(folds), (index + 1) / len(folds)), fold.name
        )
        segment = train(fold, scale_progress(report, 0, 0.9))
        for done, case in enumerate(fold.testing):
            report(0.9 + 0.1 * done / len(fold.testing), f"Testing {case.name}")
            scores.append(score_case(case, segment))
    progress(1, "Done")
    return scores


def _prefix_progress(progress: Progress, name: str) -> Progress:
    return lambda fraction, step: progress(fraction, f"{name}: {step}")
