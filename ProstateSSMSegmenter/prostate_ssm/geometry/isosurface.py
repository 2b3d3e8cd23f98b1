"""Conversion between masks or scalar fields and closed surfaces."""

import numpy as np
import SimpleITK as sitk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkPolyDataConnectivityFilter
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import find_bounding_box, to_index, to_world
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.topology import select_components


def extract_isosurface(field: np.ndarray) -> Mesh:
    """Return the outward-facing surface around the negative values of `field` [k, j, i], in (i, j, k)
    indices.
    """
    return extract_unoriented_isosurface(field).orient_outwards()


def extract_unoriented_isosurface(field: np.ndarray) -> Mesh:
    """Return the surface of `extract_isosurface` without checking its winding, which is faster."""
    padded = np.pad(field.astype(np.float32, copy=False), 1, constant_values=0.5)
    # A value of zero would put several vertices at one position.
    padded[np.abs(padded) < 1e-3] = 1e-3
    image = vtkImageData()
    image.SetDimensions(*padded.shape[::-1])
    image.SetOrigin(-1, -1, -1)
    image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    return Mesh.from_polydata(contour.GetOutput())


def extract_mask_surface(mask: sitk.Image) -> Mesh:
    """Return the unsmoothed 0.5 isosurface of the non-zero voxels of `mask`, in LPS millimetres."""
    inside = sitk.GetArrayViewFromImage(mask) != 0
    if not inside.any():
        raise InputError("The contour is empty: its mask has no voxel set.")
    box = find_bounding_box(inside)
    level = extract_unoriented_isosurface(np.float32(0.5) - inside[box])
    corner = [span.start for span in box[::-1]]
    return Mesh(to_world(mask, level.vertices + corner), level.faces).orient_outwards()


def to_mesh(contour: sitk.Image | vtkPolyData) -> Mesh:
    """Return the outward-facing mesh of `contour`, which is a mask or a VTK surface."""
    if isinstance(contour, sitk.Image):
        return extract_mask_surface(contour)
    return Mesh.from_polydata(contour).orient_outwards()


def extract_largest_component(mesh: Mesh) -> Mesh:
    """Return the connected component of `mesh` that has the most triangles."""
    pieces = vtkPolyDataConnectivityFilter()
    pieces.SetInputData(mesh.to_polydata())
    pieces.SetExtractionModeToLargestRegion()
    pieces.Update()
    piece = Mesh.from_polydata(pieces.GetOutput())
    return select_components(piece, np.bincount(piece.faces.ravel(), minlength=len(piece.vertices)) > 0)


# Meshes made from masks have vertices exactly on voxel rows, where a scan line could count them twice.
_JITTER_VOXELS = np.array([1.3e-4, 1.7e-4, 1.1e-4])


def rasterize(mesh: Mesh, grid: sitk.Image) -> sitk.Image:
    """Return a mask on `grid` that is 1 where the voxel centre is inside the closed `mesh`."""
    size = np.array(grid.GetSize())
    indices = to_index(grid, mesh.vertices) + _JITTER_VOXELS
    low = np.maximum(np.ceil(indices.min(axis=0)), 0).astype(int)
    high = np.minimum(np.floor(indices.max(axis=0)), size - 1).astype(int)
    voxels = np.zeros(size[::-1], np.uint8)
    if (low <= high).all():
        stencil = vtkPolyDataToImageStencil()
        # From the block's own corner, so that rounding is the same in any part of a grid.
        stencil.SetInputData(Mesh(indices - low, mesh.faces).to_polydata())
        stencil.SetOutputWholeExtent(*np.column_stack([low * 0, high - low]).ravel().tolist())
        stencil.SetTolerance(0)
        painter = vtkImageStencilToImage()
        painter.SetInputConnection(stencil.GetOutputPort())
        painter.SetOutputScalarTypeToUnsignedChar()
        painter.Update()
        block = voxels[low[2] : high[2] + 1, low[1] : high[1] + 1, low[0] : high[0] + 1]
        block[:] = vtk_to_numpy(painter.GetOutput().GetPointData().GetScalars()).reshape(block.shape)
    mask = sitk.GetImageFromArray(voxels)
    mask.CopyInformation(grid)
    return mask
