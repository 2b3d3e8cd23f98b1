"""Hyperparameters that are stored with a model's arrays, so that new defaults do not affect trained
models.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from prostate_ssm.errors import ModelError

Pattern = np.ndarray
"""Offsets (n, 3) in millimetres, at which a network reads a scan."""
LEGACY_DEFAULT = "formerly"
"""Marks a setting that older models lack. Under it, the field's metadata has the value for those."""


@dataclass(frozen=True, eq=False)
class Settings:
    """Each field is a positive number, a tuple of those, a pattern or further settings.

    Give each subclass a docstring: without one, `dataclass` prints every default pattern at import.
    """

    def to_json(self) -> dict[str, Any]:
        missing_names = vars(self).get("_lacking", ())
        values = {
            dataclass_field.name: getattr(self, dataclass_field.name)
            for dataclass_field in fields(self)
            if dataclass_field.name not in missing_names
        }
        return {
            k: v.to_json() if isinstance(v, Settings) else np.asarray(v).tolist() for k, v in values.items()
        }

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        values, missing_names = {}, []
        for dataclass_field in fields(cls):
            try:
                if LEGACY_DEFAULT in dataclass_field.metadata and dataclass_field.name not in stored:
                    values[dataclass_field.name] = dataclass_field.metadata[LEGACY_DEFAULT]
                    missing_names.append(dataclass_field.name)
                else:
                    values[dataclass_field.name] = _parse_value(
                        dataclass_field.type, stored[dataclass_field.name]
                    )
            except ModelError:
                raise
            except (KeyError, TypeError, ValueError) as error:
                raise ModelError(
                    f"The model is damaged: its setting {dataclass_field.name!r} is missing or malformed."
                ) from error
        settings = cls(**values)
        # They are stored again as they were, so that an older model keeps its fingerprint.
        vars(settings)["_lacking"] = missing_names
        return settings


def _parse_value(kind: Any, stored: Any) -> Any:
    """Convert `stored` to `kind`. Raise ValueError if it is empty or outside the plausible range."""
    if isinstance(kind, type) and issubclass(kind, Settings):
        return kind.from_json(stored)
    numbers = np.array(stored, float)
    if (
        not (np.abs(numbers) < 1e4).all()
        or not numbers.size
        or (kind is not Pattern and numbers.min() < 1e-3)
    ):
        raise ValueError(stored)
    return numbers.reshape(len(numbers), 3) if kind is Pattern else kind(stored)
