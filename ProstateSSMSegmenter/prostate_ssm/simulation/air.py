"""A scan as it would look with a much wider field of view."""

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.image_validation import create_image_like


def pad_with_noisy_air(
    image: sitk.Image, margin_mm: float, noise: float, rng: np.random.Generator
) -> sitk.Image:
    """Return `image` with `margin_mm` of air around each slice.

    `noise` is its scale, as a fraction of the median signal.
    """
    margin = [int(margin_mm / image.GetSpacing()[0])] * 2 + [0]
    wide = sitk.ConstantPad(sitk.Cast(image, sitk.sitkFloat32), margin, margin, np.nan)
    voxels, plain = sitk.GetArrayFromImage(wide), sitk.GetArrayViewFromImage(image)
    air, black = np.isnan(voxels), float(plain.min())
    voxels[air] = black + rng.rayleigh(noise * (np.median(plain) - black), np.count_nonzero(air))
    return create_image_like(wide, voxels)
