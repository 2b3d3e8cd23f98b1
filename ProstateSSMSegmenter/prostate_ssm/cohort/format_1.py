"""Recognising what release 0.1.0 finished. Its fingerprints hashed a pickle, which names a class's module."""

import pickle
from typing import Any

from prostate_ssm.core.model import Model
from prostate_ssm.errors import MissingPackageError

try:
    from joblib.hashing import NumpyHasher
except ImportError as error:  # Slicer does not bundle it.
    raise MissingPackageError("joblib>=1.4") from error


class _ModelInfo:
    """Pickles as that release's class did."""


class _Hasher(NumpyHasher):
    def save(self, value: Any) -> None:
        if value is _ModelInfo:
            self.write(pickle.GLOBAL + b"prostate_ssm.model_info\nModelInfo\n")
            self.memoize(value)
        else:
            super().save(value)


def compute_format_1_digest(model: Model) -> str:
    """Return the text that identified the release and `model` in a format 1 fingerprint."""
    info = _ModelInfo()
    method, modality = str(model.info.method), str(model.info.modality)
    vars(info).update(method=method, modality=modality, name=model.info.name, training=model.info.training)
    return f"0.1.0 {_Hasher().hash((info, model.to_arrays()))}"
