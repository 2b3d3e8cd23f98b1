"""A gland's measurements."""

from prostate_ssm.core.contour import Contour, to_contour
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import PointError
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.metrics.measurements import Measurements, measure
from prostate_ssm.segmenting.points import mesh_points
from ProstateSSMSegmenterLib.scene.case import Case, getModality
from ProstateSSMSegmenterLib.scene.contours import Source, getSourceNode, readSourceContour
from ProstateSSMSegmenterLib.scene.coordinates import getScanGrid
from ProstateSSMSegmenterLib.scene.hierarchy import getDicomModality
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.points import getPlacedPoints
from ProstateSSMSegmenterLib.scene.subjects import requireSourceScan


def getLandmarks(points: Node | None) -> Landmarks | None:
    """Return the landmarks in the list `points`, or None unless all three exist and define a frame."""
    try:
        landmarks = getPlacedPoints(points).landmarks
        return landmarks if landmarks and landmarks.compute_frame() else None
    except PointError:
        return None


def readGlandOnScan(source: Source, volume: Node | None, points: Node | None) -> Contour:
    """Return `source` with the modality and cut-off flag from `volume`, and the landmarks from `points`."""
    contour = mesh_points(to_contour(readSourceContour(source)))
    contour = contour.with_metadata(landmarks=getLandmarks(points) or contour.landmarks)
    if volume is None:
        return contour
    requireSourceScan(getSourceNode(source), contour.subject, volume)
    contour = contour.with_metadata(
        subject=Subject()
    )  # The engine cannot know of a registration in the scene.
    # A file knows that it is of a TRUS, until the user says what its scan is.
    isSaid = getDicomModality(volume) or ((case := Case.find(volume)) and case.details.chosenModality)
    modality = getModality(volume) if isSaid else contour.modality or getModality(volume)
    return contour.with_metadata(modality=modality).with_edge_flag(getScanGrid(volume))


def measureGland(source: Source, psa: float | None, volume: Node | None, points: Node | None) -> Measurements:
    return measure(
        readGlandOnScan(source, volume, points), psa, image=getScanGrid(volume) if volume else None
    )
