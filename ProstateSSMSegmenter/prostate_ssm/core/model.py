"""What every kind of model has in common."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Method, Modality
from prostate_ssm.core.settings import Settings
from prostate_ssm.errors import ModelError
from prostate_ssm.progress import Progress, ignore_progress

DEFAULT_METHOD = Method.BOUNDARY

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class ModelInfo:
    method: Method
    modality: Modality
    name: str
    training: dict[str, Any] = field(default_factory=dict)
    """Counts and settings of the training run. Never case names, which may identify patients."""


class Model(Protocol):
    """A trained model. Its `info` has its `method`, `modality`, `name` and `training` counts."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def settings(self) -> Settings: ...

    def segment(self, image: sitk.Image, progress: Progress = ignore_progress) -> Contour: ...

    def mode_surface(self, weights: ArrayLike) -> vtkPolyData: ...

    def to_arrays(self) -> Arrays: ...


@runtime_checkable
class ZonalModel(Protocol):
    """A model whose method can learn zones. Without trained zones, `segment_zones` raises `ModelError`."""

    @property
    def has_zones(self) -> bool: ...

    def segment_zones(self, image: sitk.Image, progress: Progress = ignore_progress) -> Contour: ...


def create_no_zones_error(info: ModelInfo) -> ModelError:
    return ModelError(
        f"The model {info.name} has no zones. They need a {DEFAULT_METHOD} model that was trained on scans "
        "with zonal labels, such as the bundled one."
    )


def compute_model_digest(model: Model) -> str:
    """Return a hash of the modality, settings and arrays of `model`. It does not depend on the model's
    name.
    """
    digest = hashlib.sha256(
        json.dumps([model.info.modality, model.settings.to_json()], sort_keys=True).encode()
    )
    for name, array in sorted(model.to_arrays().items()):
        digest.update(name.encode() + array.tobytes())
    return digest.hexdigest()


def prefix_arrays(**parts: Arrays) -> Arrays:
    """Return the arrays of all `parts` in one dictionary, each key prefixed with its part's name."""
    return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}


def select_prefixed_arrays(arrays: Arrays, part: str) -> Arrays:
    """Return the arrays that `prefix_arrays` stored for `part`, without the prefix."""
    prefix = f"{part}."
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def get_validated_array(arrays: Arrays, name: str, *shape: int | None) -> np.ndarray:
    """Return `arrays[name]`, or raise `ModelError` unless it is finite and has `shape`.

    None matches any length.
    """
    array = arrays.get(name)
    if (
        array is None
        or array.dtype.kind != "f"
        or array.ndim != len(shape)
        or any(expected not in (None, length) for expected, length in zip(shape, array.shape, strict=True))
        or not np.isfinite(array).all()
    ):
        raise ModelError(f"The model is damaged: its array {name!r} is missing or malformed.")
    return array
