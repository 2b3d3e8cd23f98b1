"""A labelled case, as training and evaluation take it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import compute_mask_volume_ml, create_grid_around, to_world
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image


@dataclass(frozen=True)
class LabelledCase:
    """A mask with its scan. A case without a scan teaches shape alone."""

    name: str
    mask_path: Path
    image_path: Path | None = None
    site: str = ""
    spacing_known: bool = True
    """False keeps the case out of the shape statistics and of figures in mm or mL."""
    segment: str | None = None
    """Which segments are the gland, where the mask's file does not make it plain."""
    patient: str = ""
    """Cases of one patient stay together in folds."""
    zones: bool | None = None
    """Whether the mask holds zones that are to be used. None leaves that to the file."""
    volume: int | None = None
    """Which of a 4D scan's, counted from 1."""
    series: str | None = None
    """The number, description or UID of a series in a DICOM study."""

    def read_image(self) -> sitk.Image:
        if self.image_path is None:
            raise InputError(f"Case {self.name} has no scan.")
        return read_image(self.image_path, self.series, self.volume)

    def read_mask(self) -> sitk.Image:
        """Return the gland as 0 and 1, on the scan's grid if the case has a scan."""
        scan, contour = self._read_scan_and_contour()
        if contour.is_points:
            raise InputError(
                f"{self.mask_path} holds points, and case {self.name} needs a mask or a surface."
            )
        if scan is None:
            return (
                contour.mask(create_grid_around(contour.points)) if contour.voxels is None else contour.voxels
            )
        if contour.voxels is None:
            mask = contour.mask(scan)
        else:
            mask = sitk.Resample(contour.voxels, scan, interpolator=sitk.sitkNearestNeighbor)
        is_shifted = contour.voxels is not None and _is_shifted_copy(contour.voxels, scan)
        if is_shifted or compute_mask_volume_ml(mask) < contour.volume_ml / 2:
            raise InputError(
                f"The mask of case {self.name} does not lie on its scan: it belongs to another scan, "
                "has lost its origin or spacing, or has RAS and LPS mixed up."
            )
        return mask

    def read_transition(self) -> sitk.Image | None:
        """Return the transition zone as 0 and 1 on the grid of `read_mask`, or None if the case has no
        zones.
        """
        zones = {} if self.zones is False else self._read_scan_and_contour()[1].zones
        if not zones:
            if self.zones:
                raise InputError(
                    f"Case {self.name} is listed with zones, and {self.mask_path} has none. It needs the "
                    "labels 1 and 2, or segments named as the peripheral and the transition zone."
                )
            return None
        gland = self.read_mask()
        return gland & zones["transition"].mask(gland)

    def _read_scan_and_contour(self) -> tuple[sitk.Image | None, Contour]:
        scan = self.read_image() if self.image_path else None
        return scan, read_contour(self.mask_path, self.segment, scan)


def _is_shifted_copy(mask: sitk.Image, scan: sitk.Image) -> bool:
    """Return whether `mask` has the size of `scan`, and so was drawn on it, but another centre."""
    middle = (np.array(scan.GetSize()) - 1) / 2
    shift_mm = np.linalg.norm(to_world(mask, middle) - to_world(scan, middle))
    return mask.GetSize() == scan.GetSize() and bool(shift_mm > 2)
