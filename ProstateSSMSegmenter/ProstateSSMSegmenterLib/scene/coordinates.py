"""Conversion between the scene's coordinates and the engine's.

The scene is in RAS, and each node may sit under transforms. The engine sees the world in LPS, as if every
transform had been hardened. No other file converts between the two.
"""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid, create_grid_around, find_bounding_box, get_voxel_steps, to_world
from prostate_ssm.geometry.isosurface import rasterize
from prostate_ssm.geometry.mesh import Mesh
from ProstateSSMSegmenterLib.scene.nodes import Node

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])

Block = tuple[np.ndarray, np.ndarray]
"""Voxels as 0 and 1, cropped tight, and the matrix from their indices to their node's coordinates."""
_lastGrid: dict[tuple, sitk.Image] = {}


def flipRasLps(points: np.ndarray) -> np.ndarray:
    """Convert `points` from RAS to LPS, or the reverse."""
    return points * _FLIP.diagonal()[:3]


def toEngine(node: Node, points: np.ndarray) -> np.ndarray:
    """Convert `points` (n, 3) from the local RAS of `node` to world LPS."""
    return flipRasLps(_transformPoints(points, _getTransform(node, None)))


def fromEngine(node: Node, points: np.ndarray) -> np.ndarray:
    """Convert `points` from world LPS to the local RAS of `node`."""
    return _transformPoints(flipRasLps(points), _getTransform(None, node))


def localToEngine(node: Node, points: np.ndarray) -> np.ndarray:
    """Convert `points` from the local LPS of `node`, as its file would store them, to world LPS."""
    return toEngine(node, flipRasLps(points))


def engineToLocal(node: Node, points: np.ndarray) -> np.ndarray:
    """Convert `points` from world LPS to the local LPS of `node`, without its parent transforms."""
    return flipRasLps(fromEngine(node, points))


def haveRelativeTransform(first: Node, second: Node) -> bool:
    """Return whether a transform other than the identity lies between the nodes `first` and `second`."""
    matrix = _getLinearMatrix(_getTransform(first, second))
    return matrix is None or not np.allclose(matrix, np.eye(4))


def getLocalGrid(volume: Node) -> Grid:
    """Return the grid of `volume` as if it were under no transform."""
    return _createGrid(volume, _getVolumeMatrix(volume))


def getGridInNode(volume: Node, node: Node) -> Grid | None:
    """Return the grid of `volume` in the coordinates of `node`, or None if the transform between them is not
    linear.
    """
    matrix = getIjkToNodeMatrix(volume, node)
    return None if matrix is None else _createGrid(volume, matrix)


def _createGrid(volume: Node, matrix: np.ndarray) -> Grid:
    first = _createImage(np.zeros((1, 1, 1), np.uint8), matrix)
    return replace(Grid.from_image(first), size=volume.GetImageData().GetDimensions())


def toVoxels(volume: Node, points: np.ndarray) -> np.ndarray:
    """Convert the world LPS `points` to indices of `volume`, which stay valid when the volume is moved."""
    return _applyMatrix(np.linalg.inv(_getVolumeMatrix(volume)), fromEngine(volume, points))


def fromVoxels(volume: Node, indices: np.ndarray) -> np.ndarray:
    """Convert voxel `indices` of `volume` to world LPS."""
    return toEngine(volume, _applyMatrix(_getVolumeMatrix(volume), indices))


def surfaceToEngine(node: Node, surface: vtk.vtkPolyData) -> vtk.vtkPolyData:
    mesh = Mesh.from_polydata(surface)
    return Mesh(toEngine(node, mesh.vertices), mesh.faces).to_polydata()


def surfaceFromEngine(node: Node, surface: vtk.vtkPolyData) -> vtk.vtkPolyData:
    """Return the world LPS `surface` in the coordinates of `node`, with its scalars and with normals."""
    mesh = Mesh.from_polydata(surface)
    mesh = Mesh(fromEngine(node, mesh.vertices), mesh.faces).orient_outwards()
    moved = mesh.to_polydata()
    moved.GetPointData().SetScalars(surface.GetPointData().GetScalars())
    normals = numpy_to_vtk(mesh.vertex_normals.astype(np.float32), deep=True)
    normals.SetName("Normals")
    moved.GetPointData().SetNormals(normals)
    return moved


def copyVolumeImage(volume: Node) -> sitk.Image:
    """Return a copy of `volume` in world LPS, which is safe to use in another thread."""
    voxels = volume.GetImageData()
    if voxels is None or voxels.GetPointData().GetScalars() is None:
        raise InputError(_("{name} holds no image.").format(name=volume.GetName()))
    matrix = getIjkToNodeMatrix(volume, None)
    if matrix is None:
        hardened = _createHardenedCopy(volume)
        voxels, matrix = hardened.GetImageData(), _getVolumeMatrix(hardened)
    return _createImage(getVoxelArray(voxels), matrix @ _createTranslation(voxels.GetExtent()[::2]))


def getScanGrid(volume: Node) -> sitk.Image:
    """Return a cached blank image on the grid of `volume`, in world LPS."""
    state = getVolumeState(volume)
    if state not in _lastGrid:
        image = copyVolumeImage(volume)
        _lastGrid.clear()
        _lastGrid[state] = sitk.Image(image.GetSize(), sitk.sitkUInt8)
        _lastGrid[state].CopyInformation(image)
    return _lastGrid[state]


def getVolumeState(volume: Node) -> tuple:
    """Return a value that changes when the voxels or the world position of `volume` do."""
    voxels = volume.GetImageData()
    corners = fromVoxels(volume, np.vstack([np.zeros(3), 50 * np.eye(3)]))
    return volume.GetID(), voxels and voxels.GetMTime(), corners.round(4).tobytes()


def getVoxelArray(voxels: vtk.vtkImageData) -> np.ndarray:
    """Return a [k, j, i] view of `voxels`, with a last axis if they have several components."""
    values = vtk_to_numpy(voxels.GetPointData().GetScalars())
    return values.reshape(*voxels.GetDimensions()[::-1], *values.shape[1:])


def getIjkToNodeMatrix(volume: Node, node: Node | None) -> np.ndarray | None:
    """Return the matrix from the indices of `volume` to `node` or the world, or None if it is not linear."""
    matrix = _getLinearMatrix(_getTransform(volume, node))
    return None if matrix is None else matrix @ _getVolumeMatrix(volume)


def cropLabel(labelmap: vtk.vtkImageData, label: int) -> Block | None:
    return (
        cropBlock(getVoxelArray(labelmap) == label, getLabelmapMatrix(labelmap))
        if _hasVoxels(labelmap)
        else None
    )


def hasLabel(labelmap: vtk.vtkImageData, label: int) -> bool:
    return _hasVoxels(labelmap) and bool((getVoxelArray(labelmap) == label).any())


def _hasVoxels(labelmap: vtk.vtkImageData) -> bool:
    return not labelmap.IsEmpty() and labelmap.GetPointData().GetScalars() is not None


def cropBlock(inside: np.ndarray, matrix: np.ndarray) -> Block | None:
    if not inside.any():
        return None
    box = find_bounding_box(inside)
    return inside[box].astype(np.uint8), matrix @ _createTranslation([span.start for span in box[::-1]])


def getLabelmapMatrix(labelmap: vtk.vtkImageData) -> np.ndarray:
    """Return the matrix from the array indices of `labelmap` to its segmentation's coordinates."""
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix) @ _createTranslation(labelmap.GetExtent()[::2])


def maskToEngine(node: Node, block: np.ndarray, matrix: np.ndarray) -> sitk.Image:
    """Return the voxels `block`, which `matrix` locates in the segmentation `node`, as an image in world
    LPS.
    """
    transform = _getTransform(node, None)
    if (linear := _getLinearMatrix(transform)) is not None:
        return _createImage(block, linear @ matrix)
    labelmap = createLabelmap(np.pad(block, 2), matrix @ _createTranslation([-2, -2, -2]))
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(labelmap, transform)
    return _createImage(*(cropLabel(labelmap, 1) or (block * 0, matrix)))


def rasterizeSurface(node: Node, surface: vtk.vtkPolyData, volume: Node | None) -> vtk.vtkImageData:
    """Return `surface`, which is in the coordinates of `node`, as a labelmap on the grid of `volume`.

    With no volume, or with a warp between the two nodes, the grid is a fine one around the surface.
    """
    mesh = Mesh.from_polydata(surface)
    matrix = getIjkToNodeMatrix(volume, node) if volume else None
    if matrix is None or volume is None:
        grid = create_grid_around(mesh.vertices)
        matrix = _getIndexMatrix(grid)
        return createLabelmap(sitk.GetArrayFromImage(rasterize(mesh, grid)), matrix)
    indices = _applyMatrix(np.linalg.inv(matrix), mesh.vertices)
    extent = np.reshape(volume.GetImageData().GetExtent(), (3, 2))
    low, high = (
        np.clip(bound, extent[:, 0], extent[:, 1]).astype(int)
        for bound in (np.floor(indices.min(axis=0)) - 1, np.ceil(indices.max(axis=0)) + 1)
    )
    block = rasterize(Mesh(indices - low, mesh.faces), sitk.Image((high - low + 1).tolist(), sitk.sitkUInt8))
    return createLabelmap(sitk.GetArrayFromImage(block), matrix, low)


def convertMaskToLabelmap(mask: sitk.Image) -> vtk.vtkImageData:
    """Return the LPS `mask` as a labelmap for a segmentation node that is under no transform."""
    return createLabelmap(sitk.GetArrayFromImage(mask).astype(np.uint8), getIjkToRasMatrix(mask))


def getIjkToRasMatrix(image: sitk.Image) -> np.ndarray:
    """Return the matrix from the indices of the LPS `image` to world RAS."""
    return _FLIP @ _getIndexMatrix(image)


def _createHardenedCopy(volume: Node) -> Node:
    """Return a copy of `volume` with its transform hardened, which Slicer does only for a node in the
    scene.
    """
    copy = type(volume)()
    copy.CopyContent(volume)
    copy.SetHideFromEditors(True)
    slicer.mrmlScene.AddNode(copy)
    copy.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    copy.HardenTransform()
    slicer.mrmlScene.RemoveNode(copy)
    return copy


def _getIndexMatrix(image: sitk.Image) -> np.ndarray:
    matrix = _createTranslation(to_world(image, np.zeros(3)))
    matrix[:3, :3] = get_voxel_steps(image)
    return matrix


def _createImage(voxels: np.ndarray, ijkToRas: np.ndarray) -> sitk.Image:
    ijkToLps = _FLIP @ ijkToRas
    spacing = np.linalg.norm(ijkToLps[:3, :3], axis=0)
    if abs(np.linalg.det(ijkToLps)) < 1e-12:
        raise InputError(_("The image has been flattened: check its spacing and its transform."))
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((ijkToLps[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(ijkToLps[:3, 3].tolist())
    return image


def createLabelmap(block: np.ndarray, matrix: np.ndarray, corner: np.ndarray | int = 0) -> vtk.vtkImageData:
    labelmap = slicer.vtkOrientedImageData()
    low = np.broadcast_to(corner, 3)
    labelmap.SetExtent(np.column_stack([low, low + block.shape[::-1] - 1]).ravel().tolist())
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(matrix))
    labelmap.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    getVoxelArray(labelmap)[:] = block
    return labelmap


def _getVolumeMatrix(volume: Node) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _getTransform(source: Node | None, target: Node | None) -> vtk.vtkGeneralTransform:
    """Return the transform from the coordinates of `source` to those of `target`. None stands for the
    world.
    """
    transform = vtk.vtkGeneralTransform()
    parents = (node.GetParentTransformNode() if node else None for node in (source, target))
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
    return transform


def _getLinearMatrix(transform: vtk.vtkGeneralTransform) -> np.ndarray | None:
    linear = vtk.vtkTransform()
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        return None
    return slicer.util.arrayFromVTKMatrix(linear.GetMatrix())


def _transformPoints(points: np.ndarray, transform: vtk.vtkGeneralTransform) -> np.ndarray:
    if (matrix := _getLinearMatrix(transform)) is not None:
        return _applyMatrix(matrix, points)
    return np.reshape([transform.TransformDoublePoint(point) for point in points.tolist()], (-1, 3))


def _applyMatrix(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _createTranslation(offset: np.ndarray | list) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix
