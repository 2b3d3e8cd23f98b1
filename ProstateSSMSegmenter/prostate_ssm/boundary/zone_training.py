"""Learning the zones from the cases that have them."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from prostate_ssm.boundary.slice_training import create_zone_training_set
from prostate_ssm.boundary.slices import SLICE_SETTINGS
from prostate_ssm.boundary.zones import ZONE_SETTINGS, ZoneModel
from prostate_ssm.geometry.grid import to_index
from prostate_ssm.learning.examples import Example
from prostate_ssm.learning.perceptron import train_perceptron
from prostate_ssm.progress import Progress
from prostate_ssm.shape.prior import MIRRORED
from prostate_ssm.shape.radial import RadialSurface

MODE_COUNT = 30


def sample_zone_layout(gland: RadialSurface, transition: sitk.Image) -> np.ndarray:
    """Return an array [ray, shell] that is 1 in the `transition` zone and -1 in the rest of `gland`."""
    voxels = sitk.GetArrayViewFromImage(transition)
    index = np.rint(to_index(transition, ZONE_SETTINGS.compute_layout_positions(gland))).astype(int)
    flat = np.ravel_multi_index(np.moveaxis(index, -1, 0)[::-1], voxels.shape, mode="clip")
    return np.where(voxels.take(flat), 1.0, -1.0)


def learn_zones(
    examples: Sequence[Example], layouts: Sequence[np.ndarray], rng: np.random.Generator, progress: Progress
) -> ZoneModel | None:
    """Return the zone model, or None if none of `examples` has zones.

    `layouts` may include masks without a scan.
    """
    zoned = [example for example in examples if example.has_zones]
    if not zoned or not layouts:
        return None
    rows = np.array([side.ravel() for layout in layouts for side in (layout, layout[MIRRORED])])
    _, sizes, modes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    model = ZoneModel(
        train_perceptron(create_zone_training_set(), zoned, rng, progress),
        rows.mean(axis=0),
        (modes * sizes[:, None])[:MODE_COUNT] / np.sqrt(len(rows)),
    )
    return ZoneModel.from_arrays(model.to_arrays(), ZONE_SETTINGS, SLICE_SETTINGS)
