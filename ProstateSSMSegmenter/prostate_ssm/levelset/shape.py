"""The landmark-free shape model: principal components of signed distance maps.

Its unit of length is the gland's radius, that of the sphere with the same volume.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from prostate_ssm.appearance.patterns import create_lattice
from prostate_ssm.core.model import Arrays, get_validated_array
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.isosurface import extract_isosurface, extract_largest_component
from prostate_ssm.geometry.mesh import Mesh

MODE_LIMIT_SD = 3.0


def create_node_cube(size: int, reach: float) -> np.ndarray:
    """Return the (x, y, z) of a cube of `size` nodes per side from -`reach` to `reach`, indexed [z, y, x]."""
    return create_lattice(*[np.linspace(-reach, reach, size)] * 3).reshape(size, size, size, 3)


@dataclass(frozen=True)
class LevelSetShape:
    """Signed distance maps on a cube of `nodes`, negative inside the gland."""

    mean: np.ndarray
    modes: np.ndarray
    """Each eigenvector times the root of its eigenvalue, so that weights are in standard deviations."""
    radius_mm: float
    """The radius of a typical training gland."""
    reach: float
    """From the cube's centre to its faces."""

    @property
    def nodes(self) -> np.ndarray:
        return create_node_cube(len(self.mean), self.reach)

    @property
    def step(self) -> float:
        return 2 * self.reach / (len(self.mean) - 1)

    def instance(self, weights: ArrayLike) -> np.ndarray:
        """Return the distance map for `weights` of the leading modes, each clipped to three standard
        deviations.
        """
        clipped = np.clip(np.asarray(weights, np.float32), -MODE_LIMIT_SD, MODE_LIMIT_SD)
        if clipped.ndim != 1 or len(clipped) > len(self.modes) or np.isnan(clipped).any():
            raise InputError(f"The mode weights must be a list of at most {len(self.modes)} numbers.")
        return self.mean + np.tensordot(clipped, self.modes[: len(clipped)], axes=1)

    def extract_surface(self, weights: ArrayLike, within: np.ndarray | float = -np.inf) -> Mesh:
        """Return the largest component of the shape for `weights`, clipped to where the map `within` is
        negative.
        """
        distances = np.maximum(self.instance(weights), within)
        finer = ndimage.zoom(distances, (2 * len(distances) - 1) / len(distances), order=1)
        level = extract_largest_component(extract_isosurface(finer / self.step))
        return Mesh(level.vertices * self.step / 2 - self.reach, level.faces)

    def to_arrays(self) -> Arrays:
        maps = {"mean": self.mean.astype(np.float16), "modes": self.modes.astype(np.float16)}
        return maps | {"radius_mm": np.array(self.radius_mm)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, reach: float) -> "LevelSetShape":
        size = get_validated_array(arrays, "mean", None, None, None).shape[:1] * 3
        mean, modes = (
            get_validated_array(arrays, "mean", *size),
            get_validated_array(arrays, "modes", None, *size),
        )
        return cls(
            mean.astype(np.float32),
            modes.astype(np.float32),
            float(get_validated_array(arrays, "radius_mm")),
            reach,
        )
