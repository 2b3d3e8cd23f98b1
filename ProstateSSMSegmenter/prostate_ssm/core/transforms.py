"""Coordinate transforms of a contour, together with its landmarks, grid and zones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.geometry.grid import Grid, to_world
from prostate_ssm.geometry.landmarks import Landmarks, PointSet
from prostate_ssm.geometry.mesh import Mesh

PointTransform = Callable[[np.ndarray], np.ndarray]
"""From points (n, 3) to points."""


def transform_contour(contour: Contour, transform: PointTransform) -> Contour:
    """Return `contour` with `transform` applied. A mask becomes a surface if the transform is not affine."""
    shape = contour.shape
    if isinstance(shape, PointSet):
        return replace(contour, shape=PointSet(transform(shape.positions), shape.labels), landmarks=None)
    if isinstance(shape, sitk.Image) and (grid := transform_grid(Grid.from_image(shape), transform)):
        shape = sitk.Image(shape)
        shape.SetOrigin(grid.origin)
        shape.SetSpacing(grid.spacing)
        shape.SetDirection(grid.direction)
    else:
        shape = Mesh(transform(contour.mesh.vertices), contour.mesh.faces).orient_outwards().to_polydata()
    quality = contour.quality
    if quality and quality.uncertain_positions:
        quality = replace(
            quality,
            uncertain_positions=tuple(map(tuple, transform(np.array(quality.uncertain_positions)).tolist())),
        )
    return replace(
        contour,
        shape=shape,
        grid=contour.grid and transform_grid(contour.grid, transform),
        landmarks=contour.landmarks and Landmarks(*transform(contour.landmarks.positions)),
        quality=quality,
        guidance=None,
        transition_region=contour.transition_region
        and transform_contour(contour.transition_region, transform),
    )


def transform_grid(grid: Grid, transform: PointTransform) -> Grid | None:
    """Return `grid` with `transform` applied, or None if the transform is not affine."""
    indices = np.indices((3, 3, 3)).reshape(3, -1).T * np.array(grid.size) / 2
    points, ones = (
        transform(to_world(grid.create_image((1, 1, 1)), indices)),
        np.column_stack([indices, np.ones(27)]),
    )
    affine = np.linalg.lstsq(ones, points)[0]
    if np.abs(ones @ affine - points).max() > 1e-4:
        return None
    spacing = np.linalg.norm(affine[:3], axis=1)
    parts = (affine[3], spacing, (affine[:3].T / spacing).ravel())
    origin, spacing_mm, direction = (tuple(part.round(10).tolist()) for part in parts)
    return Grid(grid.size, origin, spacing_mm, direction)
