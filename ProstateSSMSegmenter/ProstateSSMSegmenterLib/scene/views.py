"""What the slice and 3D views look at."""

import numpy as np
import slicer

from prostate_ssm.geometry.frame import normalize_vectors
from ProstateSSMSegmenterLib.scene.coordinates import flipRasLps
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getShownScans
from ProstateSSMSegmenterLib.scene.subjects import SubjectMatch, matchSubjects

# How many times wider than the gland a view is after centring.
_SLICE_MARGIN = 2.0
_CAMERA_MARGIN = 1.7


def getFocalPoint() -> np.ndarray:
    """Return the LPS point that the first 3D view looks at."""
    cameras = getNodesByClass("vtkMRMLCameraNode")
    return flipRasLps(np.array(cameras[0].GetFocalPoint())) if cameras else np.zeros(3)


def showVolume(volume: Node, everywhere: bool = False) -> None:
    """Put a scan in the slice views. Those that the user has given to its study's series stay as they are."""
    shown = getShownScans()
    isThere = not everywhere and any(volume in scans for scans in shown.values())
    for logic in _getSliceLogics():
        present = next(iter(shown.get(logic.GetSliceNode(), [])), None)
        kind = matchSubjects(volume, present) if present and not everywhere else SubjectMatch.OTHER
        if present is not volume and (
            kind is SubjectMatch.OTHER or (kind is SubjectMatch.UNKNOWN and not isThere)
        ):
            logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
            logic.GetSliceNode().RotateToVolumePlane(volume)
            logic.FitSliceToBackground()


def centreOn(points: np.ndarray, volume: Node) -> None:
    """Centre and zoom every view on the gland with the LPS surface `points`."""
    low, high = np.sort(flipRasLps(np.array([points.min(axis=0), points.max(axis=0)])), axis=0)
    centre, size = (low + high) / 2, float((high - low).max())
    for logic in _getSliceLogics():
        view = logic.GetSliceNode()
        width, height, depth = view.GetFieldOfView()
        scale = _SLICE_MARGIN * size / min(width, height)
        with slicer.util.NodeModify(view):
            view.RotateToVolumePlane(logic.GetBackgroundLayer().GetVolumeNode() or volume)
            view.SetFieldOfView(width * scale, height * scale, depth)
            view.SetXYZOrigin(0, 0, 0)
            view.JumpSliceByCentering(*centre)
        logic.SnapSliceOffsetToIJK()
    aimCameras(points)


def aimCameras(points: np.ndarray) -> None:
    centre, size = flipRasLps(points.mean(axis=0)), float(np.ptp(points, axis=0).max())
    for camera in getNodesByClass("vtkMRMLCameraNode"):
        distance = _CAMERA_MARGIN * size / 2 / np.tan(np.radians(camera.GetViewAngle() / 2))
        backwards = normalize_vectors(np.subtract(camera.GetPosition(), camera.GetFocalPoint()))
        camera.SetParallelScale(_CAMERA_MARGIN * size / 2)
        _moveCamera(camera, centre, backwards * distance)


def jumpSlicesTo(point: np.ndarray) -> None:
    """Move every slice view to the scan's slice that contains the LPS `point`."""
    for logic in _getSliceLogics():
        logic.GetSliceNode().JumpSliceByOffsetting(*flipRasLps(point))
    snapToSlices()


def offsetSlices(step: np.ndarray) -> None:
    """Move the slice views whose normal is near the LPS vector `step` by that vector."""
    for view in getNodesByClass("vtkMRMLSliceNode"):
        point, normal = _getViewPlane(view)
        if abs(normal @ normalize_vectors(step)) > 0.7:
            view.JumpSliceByOffsetting(*flipRasLps(point + step))


def getCurrentPlane(normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a point and the normal of the view that best faces `normal`, preferring the one under the
    cursor.
    """
    crosshairs = getNodesByClass("vtkMRMLCrosshairNode")
    pointedAt = crosshairs[0].GetCursorPositionXYZ([0.0] * 3) if crosshairs else None

    def rankView(view: Node) -> tuple:
        return (
            bool(view.IsMappedInLayout()),
            round(abs(_getViewPlane(view)[1] @ normal), 3),
            view is pointedAt,
        )

    best = max(getNodesByClass("vtkMRMLSliceNode"), key=rankView, default=None)
    return _getViewPlane(best) if best else (np.zeros(3), np.zeros(3))


def followCursor(normal: np.ndarray) -> None:
    """If the cursor is in a view perpendicular to the slices with `normal`, move their views to the
    cursor.
    """
    position = [0.0] * 3
    for crosshair in getNodesByClass("vtkMRMLCrosshairNode"):
        pointedAt = crosshair.GetCursorPositionXYZ([0.0] * 3)
        if (
            pointedAt
            and crosshair.GetCursorPositionRAS(position)
            and abs(_getViewPlane(pointedAt)[1] @ normal) < 0.5
        ):
            for view in getNodesByClass("vtkMRMLSliceNode"):
                if abs(_getViewPlane(view)[1] @ normal) > 0.5:
                    view.JumpSliceByOffsetting(*position)


def _getViewPlane(view: Node) -> tuple[np.ndarray, np.ndarray]:
    matrix = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    return flipRasLps(matrix[:3, 3]), normalize_vectors(flipRasLps(matrix[:3, 2]))


def alignWith(volume: Node, normal: np.ndarray) -> None:
    """Rotate the views of `volume`, and those along `normal`, to the planes and slices of `volume`."""
    for logic in _getSliceLogics():
        if (
            abs(_getViewPlane(logic.GetSliceNode())[1] @ normal) > 0.5
            or logic.GetBackgroundLayer().GetVolumeNode() is volume
        ):
            logic.GetSliceNode().RotateToVolumePlane(volume)
    snapToSlices()


def snapToSlices() -> None:
    for logic in _getSliceLogics():
        logic.SnapSliceOffsetToIJK()


def jumpTo(point: np.ndarray) -> None:
    """Move every slice view through the LPS `point`, and turn the 3D views to face it."""
    position = flipRasLps(point)
    for view in getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByOffsetting(*position)
    for camera in getNodesByClass("vtkMRMLCameraNode"):
        centre = np.array(camera.GetFocalPoint())
        outwards = normalize_vectors(position - centre)
        if outwards.any():
            camera.SetViewUp((0, 0, 1) if abs(outwards[2]) < 0.95 else (0, 1, 0))
            _moveCamera(camera, centre, outwards * np.linalg.norm(camera.GetPosition() - centre))


def _moveCamera(camera: Node, centre: np.ndarray, offset: np.ndarray) -> None:
    with slicer.util.NodeModify(camera):
        camera.SetFocalPoint(centre.tolist())
        camera.SetPosition((centre + offset).tolist())
    camera.ResetClippingRange()


def _getSliceLogics() -> list[Node]:
    logics = (
        slicer.app.applicationLogic().GetSliceLogic(view) for view in getNodesByClass("vtkMRMLSliceNode")
    )
    return [logic for logic in logics if logic is not None]
