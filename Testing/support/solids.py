"""Shapes whose measures can be worked out by hand."""

import numpy as np
import SimpleITK as sitk
from vtkmodules.vtkFiltersSources import vtkCubeSource

from prostate_ssm.geometry.grid import create_grid_around
from prostate_ssm.geometry.isosurface import rasterize, to_mesh
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES, PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import create_icosphere


def create_ellipsoid(radii, centre=(0, 0, 0), turn=None):
    vertices = create_icosphere(4).vertices * radii
    return Mesh(
        (vertices if turn is None else vertices @ turn.T) + centre, create_icosphere(4).faces
    ).to_polydata()


def create_box(low, high):
    """Six quadrilaterals that share no vertices, as VTK makes them."""
    source = vtkCubeSource()
    source.SetBounds(*np.column_stack([low, high]).ravel().tolist())
    source.Update()
    return source.GetOutput()


def rasterize_surface(surface, spacing_mm=0.5, margin_mm=6.0):
    mesh = to_mesh(surface)
    return rasterize(mesh, create_grid_around(mesh.vertices, spacing_mm, margin_mm))


def create_block_mask(low, high, size=(40, 40, 20), spacing=(1.0, 1.0, 3.0)):
    voxels = np.zeros(size[::-1], np.uint8)
    voxels[low[2] : high[2], low[1] : high[1], low[0] : high[0]] = 1
    mask = sitk.GetImageFromArray(voxels)
    mask.SetSpacing(spacing)
    return mask


def create_sphere_points(radius, centre=(0, 0, 0)):
    """The three landmarks and 162 more points."""
    directions = np.vstack([[(0, 0, -1), (0, 0, 1), (0, 1, 0)], create_icosphere(2).vertices @ _SLIGHT_TURN])
    labels = [*LANDMARK_NAMES, *(f"P{number}" for number in range(len(directions) - 3))]
    return PointSet(directions * radius + centre, labels)


def create_rotation(axis, degrees):
    return np.reshape(sitk.VersorTransform(axis, np.radians(degrees)).GetMatrix(), (3, 3))


_SLIGHT_TURN = create_rotation((0.6, 0.0, 0.8), 7)
