"""The automatic methods' models: the bundled ones, and loading and saving others."""

from dataclasses import asdict
from functools import cache
from os import PathLike
from pathlib import Path

from prostate_ssm.core.model import DEFAULT_METHOD, Model, ModelInfo
from prostate_ssm.core.provenance import AUTOMATIC_METHODS, Method, Modality, parse_enum
from prostate_ssm.errors import ModelError
from prostate_ssm.io.model_file import read_model_file, write_model_file

ModelSource = Model | str | PathLike[str] | None
"""A model, the path of its file, or None for the bundled one."""


def resolve_model(method: str | None, model: ModelSource) -> Model:
    """Return `model`, loaded if it is a path, or the bundled model of `method` if it is None."""
    if model is None:
        return bundled_model(method or DEFAULT_METHOD)
    chosen = load_model(model) if isinstance(model, str | PathLike) else model
    if method not in (None, chosen.info.method):
        raise ModelError(f"The model was trained for the {chosen.info.method} method, not for {method}.")
    return chosen


@cache
def bundled_model(method: str = DEFAULT_METHOD) -> Model:
    """Return a model that ships with the package. It is loaded once.

    Parameters
    ----------
    method
        "boundary-ssm" or "levelset-gmm".

    Returns
    -------
    Model
        A model for axial T2-weighted MRI.

    Raises
    ------
    InputError
        If the method is unknown.
    """
    return load_model(
        Path(__file__).parent / "models" / f"{parse_enum(AUTOMATIC_METHODS, method, 'method')}.npz"
    )


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file. It holds only arrays and JSON, so loading it cannot run code.

    Parameters
    ----------
    path
        A .npz file from `save_model` or `prostate-ssm train`.

    Returns
    -------
    Model
        The model, for `segment` and `fit_points`.

    Raises
    ------
    ModelError
        If the file is damaged, or is from a newer release.
    """
    metadata, arrays = read_model_file(Path(path))
    method, modality = metadata.get("method"), metadata.get("modality")
    if method not in AUTOMATIC_METHODS or modality not in list(Modality):
        raise ModelError(f"{Path(path).name} is a model for a method or modality that this version lacks.")
    name, training = str(metadata.get("name", "")), metadata.get("training", {})
    info = ModelInfo(Method(method), Modality(modality), name, training)
    if method == Method.BOUNDARY:
        from prostate_ssm.boundary.model import BoundaryModel

        return BoundaryModel.from_stored(info, metadata.get("settings"), arrays)
    from prostate_ssm.levelset.model import LevelSetModel

    return LevelSetModel.from_stored(info, metadata.get("settings"), arrays)


def save_model(model: Model, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a model to a file. It holds no case name and no patient detail.

    Parameters
    ----------
    model
        The result of `train` or `load_model`.
    path
        A .npz file.
    overwrite
        Whether to replace an existing file.

    Raises
    ------
    InputError
        If the path cannot be written.
    """
    metadata = asdict(model.info) | {"settings": model.settings.to_json()}
    write_model_file(Path(path), metadata, model.to_arrays(), overwrite)
