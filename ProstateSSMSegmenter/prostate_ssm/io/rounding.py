"""Correction of the rounding errors in a header's geometry."""

import numpy as np


def estimate_rounding_step(values: np.ndarray) -> float:
    """Return the decimal step of `values`, from 0.01 to 0.0001, or 0 if they have more decimals."""
    decimal_counts = (n for n in (2, 3, 4) if np.allclose(values, np.round(values, n), rtol=2e-7, atol=1e-9))
    return 10.0 ** -next(decimal_counts, np.inf)


def orthonormalize(columns: np.ndarray) -> np.ndarray:
    """Return the orthonormal matrix nearest to `columns`. Longer columns are rotated less."""
    left, _, right = np.linalg.svd(columns)
    return left @ right
