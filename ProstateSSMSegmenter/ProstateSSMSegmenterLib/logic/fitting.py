"""Fitting a case's points, with the prepared scan or starting contour kept between fits."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import vtk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.point_labels import PointRole, parse_label
from prostate_ssm.fitting.corrections import concatenate_points, select_points
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.segmenting.points import PointFitter
from prostate_ssm.segmenting.refine import Refiner, slice_outlines
from ProstateSSMSegmenterLib.logic.automatic import readScanImage
from ProstateSSMSegmenterLib.logic.models import choosePointModel
from ProstateSSMSegmenterLib.logic.start import unpackStart
from ProstateSSMSegmenterLib.scene.case import Case, getModality
from ProstateSSMSegmenterLib.scene.coordinates import getScanGrid

POSITION_TOLERANCE_MM = 0.01
_ON_OUTLINE_MM = 0.1


def appendKeptOutlines(points: PointSet, kept: list[np.ndarray]) -> PointSet:
    """Return `points` followed by the `kept` outlines, labelled as the engine expects."""
    first = 1 + max((parse_label(label)[1] or 0 for label in points.labels), default=0)
    outlines = (
        PointSet(outline, [f"{PointRole.KEEP} {n}"] * len(outline)) for n, outline in enumerate(kept, first)
    )
    return concatenate_points(points, *outlines)


def findEndPoints(points: PointSet) -> np.ndarray:
    """Return a boolean mask of the points that mark an end of the gland."""
    return findPointsWithRole(points, PointRole.END)


def findPointsWithRole(points: PointSet, role: PointRole) -> np.ndarray:
    """Return a boolean mask of the points whose label gives `role`."""
    return np.array([parse_label(label)[0] is role for label in points.labels], bool)


def computeCentre(contour: Contour, slices: Slices) -> np.ndarray:
    """Return the centre of the contour's bounding box along the axes of `slices`."""
    local = slices.to_local(contour.points)
    return slices.to_world((local.min(axis=0) + local.max(axis=0)) / 2)


@dataclass
class LandmarkFit:
    """The shape model, driven by three landmarks and any further points."""

    fitter: PointFitter

    def fit(self, points: PointSet, kept: list[np.ndarray]) -> Contour | None:
        return (
            None if points.missing_landmarks else self.fitter.fit(*appendKeptOutlines(points, kept).split())
        )

    def preview(self, points: PointSet, kept: list[np.ndarray]) -> vtk.vtkPolyData | None:
        return (
            None
            if points.missing_landmarks
            else self.fitter.preview(*appendKeptOutlines(points, kept).split())
        )


class Correction:
    """An existing contour, corrected near the points."""

    def __init__(self, start: Contour, settled: np.ndarray, grid: sitk.Image) -> None:
        self.start, self._settled = start, settled
        self._refiner = Refiner(start, grid)

    def getActivePoints(self, points: PointSet, kept: list[np.ndarray]) -> PointSet:
        """Return the points and outlines to fit, which are none if the initial contour already satisfies
        them.
        """
        distances = np.linalg.norm(points.positions[:, None] - self._settled, axis=2)
        isNew = distances.min(axis=1, initial=np.inf) > POSITION_TOLERANCE_MM
        if self.start.transition_region is None:
            isNew &= ~findPointsWithRole(points, PointRole.ZONE)
        if not isNew.any() and all(map(self._isOnStart, kept)):
            return select_points(points, isNew)
        return appendKeptOutlines(select_points(points, isNew | findEndPoints(points)), kept)

    def fit(self, points: PointSet, kept: list[np.ndarray]) -> Contour:
        return self._refiner.fit(self.getActivePoints(points, kept))

    def preview(self, points: PointSet, kept: list[np.ndarray]) -> vtk.vtkPolyData:
        return self._refiner.preview(self.getActivePoints(points, kept))

    def _isOnStart(self, outline: np.ndarray) -> bool:
        return bool(np.abs(self.start.distance.compute_signed(outline)).max() < _ON_OUTLINE_MM)


def prepareFit(case: Case, modelPath: str) -> LandmarkFit | Correction:
    """Return the fitter for the case's points: a correction if it has a start, else a landmark fit."""
    if case.fit.start:
        return Correction(*unpackStart(case.fit.start, case.volume), getScanGrid(case.volume))
    modality = getModality(case.volume)
    if case.isManual:
        # A manual contour is the observer's alone, and must mesh here as it does in the study's analysis.
        return LandmarkFit(PointFitter(None, modality, case.fit.mesh))
    return LandmarkFit(
        PointFitter(
            readScanImage(case.volume), modality, case.fit.mesh, choosePointModel(modality, modelPath)
        )
    )


def updateKeptOutlines(kept: list[np.ndarray], edited: Contour, grid: sitk.Image) -> list[np.ndarray]:
    """Return the outlines of `edited` on the slices of `kept`, so that a kept slice stays kept as painted."""
    positions = {
        float(Slices.from_image(grid).compute_slice_heights(outline[0])): outline[0] for outline in kept
    }
    return [outline for position in positions.values() for outline in slice_outlines(edited, position, grid)]


def findOverpaintedEnds(points: PointSet, edited: Contour, grid: sitk.Image) -> list[int]:
    """Return the indices of the end points on whose slice `edited` has an outline."""
    ends = np.flatnonzero(findEndPoints(points)).tolist()
    return [number for number in ends if slice_outlines(edited, points.positions[number], grid)]
