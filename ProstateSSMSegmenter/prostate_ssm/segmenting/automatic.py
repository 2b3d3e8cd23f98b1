"""Segmenting with no user input, and training a model for that."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, TypeVar

from prostate_ssm.core.acquisition import check_acquisition
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.core.model import (
    DEFAULT_METHOD,
    Model,
    ZonalModel,
    compute_model_digest,
    create_no_zones_error,
)
from prostate_ssm.core.provenance import AUTOMATIC_METHODS, Method, Modality, parse_enum
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.sources import ImageSource, load_image
from prostate_ssm.methods import ModelSource, resolve_model
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.threads import limit_blas_threads

if TYPE_CHECKING:
    from prostate_ssm.boundary.model import BoundaryModel
    from prostate_ssm.datasets.case import LabelledCase
    from prostate_ssm.levelset.model import LevelSetModel

Trained = TypeVar("Trained", bound="BoundaryModel | LevelSetModel")


def segment(
    image: ImageSource,
    method: str | None = None,
    model: ModelSource = None,
    progress: Progress = ignore_progress,
    zones: bool = False,
) -> Contour:
    """Segment the prostate in a scan, with no user input.

    Parameters
    ----------
    image
        An axial T2-weighted MRI, or an ultrasound if the model was trained on those.
    method
        "boundary-ssm" or "levelset-gmm". The default is that of `model`, or else "boundary-ssm".
    model
        A model, or the path of a model file. The default is the bundled one.
    progress
        Called with the fraction done and the name of the step. It cancels the work by raising.
    zones
        Whether to divide the gland into its transition and peripheral zones.

    Returns
    -------
    Contour
        The gland, as a surface that is bound to the scan, with its flags and its volume's interval.

    Raises
    ------
    NoProstateError
        If the image is not a scan in which the model finds a prostate.
    ModelError
        If the model cannot be loaded, or has no zones and `zones` is set.
    """
    chosen = resolve_model(method, model)
    image = validate_image(load_image(image, chosen.info.modality))
    check_acquisition(image, chosen.info.modality)
    if not zones:
        result = chosen.segment(image, progress)
    elif isinstance(chosen, ZonalModel):
        result = chosen.segment_zones(image, progress)
    else:
        raise create_no_zones_error(chosen.info)
    return result.with_reference_image(image).with_edge_flag(image)


@limit_blas_threads()
def train(
    cases: Sequence["LabelledCase"] | AnyPath,
    method: str = DEFAULT_METHOD,
    modality: str = "mri",
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Model:
    """Train a model on labelled scans.

    Parameters
    ----------
    cases
        The result of `read_cases`, or the list or directory to give it.
    method
        "boundary-ssm" or "levelset-gmm".
    modality
        "mri" or "trus".
    seed
        The seed of every random step. The same cases and seed give the same model.
    progress
        Called with the fraction done and the name of the step. It cancels the work by raising.

    Returns
    -------
    Model
        It is named by a digest of its contents, so that each result can be traced to it.

    Raises
    ------
    InputError
        If there are too few cases, or one cannot be used.
    """
    from prostate_ssm.boundary.training import train_boundary_model
    from prostate_ssm.datasets.listing import read_cases
    from prostate_ssm.levelset.training import train_levelset

    cases = read_cases(cases) if isinstance(cases, str | PathLike) else cases
    is_boundary = parse_enum(AUTOMATIC_METHODS, method, "method") is Method.BOUNDARY
    trainer = train_boundary_model if is_boundary else train_levelset
    return with_default_name(trainer(cases, parse_enum(Modality, modality, "modality"), seed, progress))


def with_default_name(model: Trained) -> Trained:
    return replace(
        model, info=replace(model.info, name=f"{model.info.modality}-{compute_model_digest(model)[:10]}")
    )
