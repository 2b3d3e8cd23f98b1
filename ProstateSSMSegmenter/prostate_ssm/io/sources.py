"""Images, contours and points that a caller gives either as objects or as paths."""

from os import PathLike
from typing import TypeAlias, TypeVar

import SimpleITK as sitk

from prostate_ssm.core.contour import Contour, ContourLike, to_contour
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.points import read_points

ImageSource: TypeAlias = sitk.Image | AnyPath
ContourSource: TypeAlias = ContourLike | AnyPath

T = TypeVar("T")


def get_source_path(source: object) -> AnyPath | None:
    """Return `source` if it is a path, and None if it is an object in memory."""
    return source if isinstance(source, str | PathLike) else None


def load_image(image: ImageSource | None, modality: str | None = None) -> sitk.Image | None:
    """Return `image`, which is read if it is a path. `modality` selects the series of a DICOM study."""
    return read_image(image, modality=modality or "mri") if isinstance(image, str | PathLike) else image


def load_contour(contour: ContourSource, name: str = "contour", image: sitk.Image | None = None) -> Contour:
    """Return `contour` validated, and read on `image` if it is a path. Errors call it `name`."""
    return to_contour(
        read_contour(contour, grid=image) if isinstance(contour, str | PathLike) else contour, name
    )


def load_points(points: T | AnyPath) -> T | PointSet:
    """Return `points`, which are read if they are a path."""
    return read_points(points) if isinstance(points, str | PathLike) else points
