"""Training the level-set method."""

import math
from collections.abc import Sequence, Set

import numpy as np

from prostate_ssm.appearance.locator import Locator
from prostate_ssm.appearance.preprocessing import PREPROCESSING_SETTINGS, PreprocessedImage
from prostate_ssm.core.model import ModelInfo
from prostate_ssm.core.provenance import Method, Modality
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.fitting.calibration import Calibration, OutOfFoldScore, split_patients
from prostate_ssm.learning.locator import CENTRE_ERROR_MM, RADIUS_ERROR, train_locator
from prostate_ssm.levelset.mixture import Appearance
from prostate_ssm.levelset.model import LevelSetModel, LevelSetSettings
from prostate_ssm.levelset.shape import LevelSetShape
from prostate_ssm.levelset.shape_training import Gland, learn_shape
from prostate_ssm.levelset.texture import Region, TextureSettings
from prostate_ssm.progress import Progress, ignore_progress, scale_progress

TEXTURE = TextureSettings()
SAMPLE_COUNT = 25_000
MAX_OUT_OF_FOLD_SCORES = 100


def train_levelset(
    cases: Sequence[LabelledCase],
    modality: Modality = Modality.MRI,
    seed: int = 0,
    progress: Progress = ignore_progress,
    locator: Locator | None = None,
) -> LevelSetModel:
    """Train a level-set model on `cases`.

    Passing a `locator` that was trained on them saves most of the time.
    """
    scan_count = sum(case.image_path is not None for case in cases)
    shape_count = sum(case.spacing_known for case in cases)
    if scan_count < 1 or shape_count < 2:
        raise InputError(
            "Training needs at least one scan and two masks of known spacing, "
            f"not {scan_count} and {shape_count}."
        )
    rng = np.random.default_rng(seed)
    quotas = iter(map(len, np.array_split(range(SAMPLE_COUNT), scan_count)))
    progress_scale = 0.2 if locator is None else 1.0
    shapes, voxels, unseen = {}, {}, {}
    for done, case in enumerate(cases):
        progress(0.6 * progress_scale * done / len(cases), "Reading the cases")
        gland = Gland.from_mask(case.read_mask())
        if case.spacing_known:
            shapes[case] = gland
        if case.image_path is not None:
            region = _create_perturbed_region(_read_scan(case), gland, rng)
            inside, count = gland.contains(region.to_world(region.nodes)), next(quotas)
            chosen = rng.choice(len(inside), count, replace=count > len(inside))
            voxels[case] = region.features[chosen], inside[chosen]
            if len(voxels) % math.ceil(scan_count / MAX_OUT_OF_FOLD_SCORES) == 0:
                unseen[case] = region, inside

    def train_without(left_out: Set[LabelledCase]) -> tuple[LevelSetShape, Appearance]:
        features, inside = map(
            np.concatenate, zip(*(v for case, v in voxels.items() if case not in left_out), strict=True)
        )
        return learn_shape(
            [case_gland for case, case_gland in shapes.items() if case not in left_out]
        ), Appearance.from_samples(features, inside, seed)

    progress(0.6 * progress_scale, "Learning shape and appearance")
    shape, appearance = train_without(set())
    locator = locator or train_locator(
        cases, seed, scale_progress(progress, 0.6 * progress_scale, 0.9), modality
    )
    training = {"scans": scan_count, "shapes": shape_count, "modes": len(shape.modes), "seed": seed}
    info = ModelInfo(Method.LEVEL_SET, modality, "", training)
    settings = LevelSetSettings(PREPROCESSING_SETTINGS, locator.settings, TEXTURE, shape.reach)
    scores = []
    for half in (half for half in split_patients(cases, rng) if len(shapes.keys() - half) > 1):
        progress(0.9, "Trying the model on unseen scans")
        fold_model = LevelSetModel(info, settings, locator, *train_without(half))
        scores += [
            _score_out_of_fold(fold_model, *arguments) for case, arguments in unseen.items() if case in half
        ]
    model = LevelSetModel(
        info, settings, locator, shape, appearance, Calibration.from_scores(scores) if scores else None
    )
    progress(1, "Done")
    # Storing rounds the arrays; the in-memory model must segment as the saved one will.
    return LevelSetModel.from_stored(info, settings.to_json(), model.to_arrays())


def _read_scan(case: LabelledCase) -> PreprocessedImage:
    try:
        return PreprocessedImage(case.read_image())
    except NoProstateError as error:
        raise InputError(f"Case {case.name} cannot be trained on. {error}") from error


def _create_perturbed_region(scan: PreprocessedImage, gland: Gland, rng: np.random.Generator) -> Region:
    """Return the region of `gland` with the locator's typical error, so that the mixtures learn how reliable
    position is.
    """
    centre = gland.frame.to_world(rng.normal(0, CENTRE_ERROR_MM))
    return Region.from_scan(scan, centre, gland.radius_mm * rng.lognormal(0, RADIUS_ERROR), TEXTURE)


def _score_out_of_fold(model: LevelSetModel, region: Region, truth: np.ndarray) -> OutOfFoldScore:
    """Return the uncertainty features, Dice and volume ratio of a fit to a held-out case."""
    last = model.fit(region)[-1]
    predicted_count, intersection_count, true = (
        max(last.inside.sum(), 1),
        (last.inside & truth).sum(),
        max(truth.sum(), 1),
    )
    return OutOfFoldScore(
        model.compute_uncertainty_features(region, last),
        2 * intersection_count / (predicted_count + true),
        true / predicted_count,
    )
