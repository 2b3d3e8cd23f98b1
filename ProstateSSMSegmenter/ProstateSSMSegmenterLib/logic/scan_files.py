"""From the scene back to the coordinates of a scan's own files, wherever the user has moved the scan."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import SimpleITK as sitk
from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.transforms import transform_contour
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid, shares_lattice, to_world
from prostate_ssm.io.images import read_image
from prostate_ssm.io.nifti_geometry import copy_nifti_geometry
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.read_errors import translate_read_errors
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.dicom import getSourceFiles, setSource
from ProstateSSMSegmenterLib.scene.nodes import Node

if TYPE_CHECKING:
    from prostate_ssm.io.dicom.source import SourceSeries


class ScanFiles(NamedTuple):
    grid: sitk.Image
    series: "SourceSeries | None"
    place: Callable[[Contour], Contour]
    """From the engine's world to the files' coordinates."""


def getSourceSeries(volume: Node) -> "SourceSeries":
    from prostate_ssm.io.dicom.source import SourceSeries

    return SourceSeries.from_files(getSourceFiles(volume))


def linkToSeries(volume: Node, source: Path, image: sitk.Image) -> None:
    """Record the DICOM series `source` of a `volume` that the engine read, which Slicer's database need not
    have.
    """
    from prostate_ssm.io.dicom.files import read_header, translate_dicom_errors
    from prostate_ssm.io.dicom.image import find_source_slices

    files = list(dict.fromkeys(imageSlice.path for imageSlice in find_source_slices(source, image)))
    with translate_dicom_errors(files[0]):
        setSource(volume, files, read_header(files[0]).get)


def createImageTransform(volume: Node, image: sitk.Image) -> Callable[[Contour], Contour]:
    """Return a function that transforms a contour from world LPS onto the `image` that `volume` was made
    from.
    """
    own = coordinates.getLocalGrid(volume).create_image()
    if own.GetSize() == image.GetSize() and not _doGridsCoincide(
        own, image
    ):  # A transform has been hardened.
        return lambda contour: transform_contour(contour, partial(_mapByVoxelIndex, volume, image, 1))
    return getScanFiles(volume, asDicom=False).place


def getScanFiles(volume: Node, asDicom: bool) -> ScanFiles:
    """Return the grid and series of the scan's files, with the mapping of a contour from the scene to
    them.
    """
    own = coordinates.getLocalGrid(volume).create_image()
    series = getSourceSeries(volume) if asDicom else None
    grid = series.grid if series else own
    move = partial(coordinates.engineToLocal, volume)
    if series and not _doGridsCoincide(own, grid):
        move = partial(_mapByVoxelIndex, volume, grid, _getSliceOrder(volume, series))
    elif not volume.GetParentTransformNode():
        return ScanFiles(grid, series, lambda contour: contour)
    return ScanFiles(grid, series, lambda contour: transform_contour(contour, move))


def getNiftiGrid(volume: Node, grid: sitk.Image) -> sitk.Image:
    """Return the grid of the NIfTI file of `volume`, with its qform and sform, if `grid` lies on it."""
    storage = volume.GetStorageNode()
    if not (storage and get_suffix(path := Path(storage.GetFileName() or "")).startswith(".nii")):
        return grid
    with suppress(InputError):  # The file may have been removed since it was loaded.
        stored = read_image(path, volume=1)
        if stored.GetSize() == grid.GetSize() and _doGridsCoincide(grid, stored):
            grid = Grid.from_image(stored).create_image()
            copy_nifti_geometry(stored, grid)
    return grid


def _doGridsCoincide(first: sitk.Image, second: sitk.Image) -> bool:
    centres = [to_world(image, (np.array(image.GetSize()) - 1) / 2) for image in (first, second)]
    return (
        shares_lattice(first, second)
        and np.linalg.norm(centres[0] - centres[1]) < min(first.GetSpacing()) / 2
    )


def _getSliceOrder(volume: Node, series: "SourceSeries") -> int:
    """Return 1 if `volume` has the slices of `series` in the same order and -1 if reversed.

    Raise if it was resampled.
    """
    first, voxels = series.slices[0], coordinates.getVoxelArray(volume.GetImageData())
    with translate_read_errors(first.path, "DICOM"):
        stored = sitk.GetArrayFromImage(sitk.ReadImage(str(first.path)))[first.frame]
    if volume.GetImageData().GetDimensions() == series.grid.GetSize():
        for order in (1, -1):
            if np.ptp(stored) and np.allclose(voxels[::order][0], stored, rtol=1e-4, atol=1e-3):
                return order
    message = _(
        "{name} has been cropped or resampled since it was loaded: export against the series as it was."
    )
    raise InputError(message.format(name=volume.GetName()))


def _mapByVoxelIndex(volume: Node, grid: sitk.Image, order: int, points: np.ndarray) -> np.ndarray:
    """Map `points` to the same voxel indices in `grid`, with the slices reversed if `order` is negative."""
    indices = coordinates.toVoxels(volume, points)
    if order < 0:
        indices[:, 2] = grid.GetDepth() - 1 - indices[:, 2]
    return to_world(grid, indices)
