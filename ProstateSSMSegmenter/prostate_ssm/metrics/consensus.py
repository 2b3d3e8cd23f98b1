"""A STAPLE-like consensus of several contours: expectation maximisation over vertex positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

import numpy as np
from scipy import ndimage

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Method, Provenance
from prostate_ssm.core.quality import normalize_flags
from prostate_ssm.core.subject import ScanDigest, Subject
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import create_grid_around, to_world
from prostate_ssm.geometry.isosurface import extract_isosurface, extract_largest_component
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.io.sources import ContourSource, load_contour
from prostate_ssm.metrics.overlap import sample_solid
from prostate_ssm.metrics.placement import NoOverlapError, are_disjoint, describe_likely_cause
from prostate_ssm.segmenting.points import mesh_points
from prostate_ssm.threads import limit_blas_threads

# The starting surface has about 4,000 vertices whatever the gland's size.
CELLS_IN_GLAND = 13_000
MAX_CELLS_ACROSS = 200
# No contour is taken to be more exact than this, or two that happen to agree would silence the others.
MIN_ERROR_MM = 0.3
# Errors are smooth, so one gland barely determines a variance: a prior adds this fraction of the usual one.
POOLING = 0.5
# A stretch this many typical errors away from the other contours counts for half.
OUTLIER_SCALE = 3.0
CONVERGENCE_MM = 0.02
MAX_ITERATIONS = 8
EM_STEPS = 20

T = TypeVar("T")


@dataclass(frozen=True)
class Consensus:
    """The outcome of `consensus`.

    Attributes
    ----------
    result
        The merged gland, as a `Contour`.
    weights
        The reliability of each contour, summing to 1. One that overlaps no other has 0.
    distances_mm
        The mean distance from the result to each contour.
    notes
        Which contours were left out, and why.
    """

    result: Contour
    weights: tuple[float, ...]
    """Reliability, summing to 1. A contour that overlaps none of the others has 0."""
    distances_mm: tuple[float, ...]
    """Mean distance from the consensus to the contour."""
    notes: tuple[str, ...] = ()


@limit_blas_threads()
def consensus(contours: Sequence[ContourSource], names: Sequence[str] | None = None) -> Consensus:
    """Merge several contours of one gland, weighting each by how well it agrees with the others.

    Parameters
    ----------
    contours
        Two or more masks, closed surfaces or manual point sets.
    names
        What messages call each contour. The default is its number.

    Returns
    -------
    Consensus
        The merged contour is its `result`.

    Raises
    ------
    NoOverlapError
        If half of the contours or more overlap no other.
    OtherSubjectError
        If their DICOM headers name different patients or frames of reference.
    """
    if len(contours) < 2:
        raise InputError(f"A consensus needs at least two contours, not {len(contours)}.")
    names = [f"contour {name}" for name in names or range(1, len(contours) + 1)]
    outlines = [_load_solid(contour, name) for contour, name in zip(contours, names, strict=True)]
    for (first, name), (second, other) in combinations(zip(outlines, names, strict=True), 2):
        first.subject.require_same(second.subject, f"The {name} and {other}")
    outliers = _find_isolated_contours(outlines, names)
    kept = [index for index in range(len(outlines)) if index not in outliers]

    mesh = _compute_majority_surface([outlines[index] for index in kept])
    normals, weights = mesh.vertex_normals, np.zeros(len(outlines))
    for _ in range(MAX_ITERATIONS):
        offsets = np.array([-outlines[index].distance.compute_signed(mesh.vertices) for index in kept])
        areas = mesh.vertex_areas
        displacements, weights[kept] = _run_expectation_maximization(offsets, areas)
        mesh = Mesh(mesh.vertices + displacements[:, None] * normals, mesh.faces)
        if np.average(np.abs(displacements), weights=areas) < CONVERGENCE_MM:
            break

    distances = dict(zip(kept, np.abs(offsets - displacements), strict=True))
    distances |= {index: outlines[index].distance.compute_unsigned(mesh.vertices) for index in outliers}
    flags = normalize_flags([flag for index in kept for flag in outlines[index].flags])
    return Consensus(
        _with_common_metadata(
            Contour(mesh.to_polydata(), Provenance(Method.CONSENSUS), flags),
            [outlines[index] for index in kept],
        ),
        tuple(weights.tolist()),
        tuple(float(np.average(distances[index], weights=areas)) for index in range(len(outlines))),
        tuple(f"{message} It was left out." for message in outliers.values()),
    )


def _with_common_metadata(merged: Contour, contours: list[Contour]) -> Contour:
    """Return `merged` with the mean landmarks of `contours`, and with what none of them contradicts."""

    def get_common(values: Iterable[T | None]) -> T | None:
        known = set(filter(None, values))
        return known.pop() if len(known) == 1 else None

    positions = [contour.landmarks.positions for contour in contours if contour.landmarks]
    subject = next((contour.subject for contour in contours if contour.subject), Subject())
    return merged.with_metadata(
        landmarks=Landmarks(*np.mean(positions, axis=0)) if positions else None,
        modality=get_common(contour.modality for contour in contours),
        grid=get_common(contour.grid for contour in contours),
        subject=replace(subject, scan=get_common(c.subject.scan for c in contours) or ScanDigest()),
    )


def _load_solid(contour: ContourSource, name: str) -> Contour:
    outline = mesh_points(load_contour(contour, name), name=name)
    if not outline.is_solid:
        raise InputError(f"A consensus needs closed surfaces, and {name} is open.")
    return outline


def _find_isolated_contours(outlines: list[Contour], names: list[str]) -> dict[int, str]:
    """Return a message, by index, for each of `outlines` that overlaps no other."""
    outliers = {}
    for index, outline in enumerate(outlines):
        others = outlines[:index] + outlines[index + 1 :]
        if all(are_disjoint(outline, other) for other in others):
            outliers[index] = (
                f"The {names[index]} overlaps no other in space: {describe_likely_cause(outline, others[0])}"
            )
    if 2 * len(outliers) >= len(outlines):
        raise NoOverlapError(next(iter(outliers.values())))
    return outliers


def _compute_majority_surface(outlines: list[Contour]) -> Mesh:
    """Return a smooth surface around what half of `outlines` enclose. It need not be star-shaped."""
    corners = np.median([outline.bounds for outline in outlines], 0)
    volume_mm3 = 1000 * np.median([outline.volume_ml for outline in outlines])
    spacing = float(
        max(np.cbrt(volume_mm3 / CELLS_IN_GLAND), np.ptp(corners, axis=0).max() / MAX_CELLS_ACROSS)
    )
    grid = create_grid_around(corners, spacing, margin_mm=4 * spacing)
    votes = np.mean([sample_solid(outline, grid) for outline in outlines], 0)
    # Where the votes are tied over a wide band, the wider blur puts the surface in the band's middle.
    votes = 0.8 * ndimage.gaussian_filter(votes, 1.0) + 0.2 * ndimage.gaussian_filter(votes, 3.0)
    if votes.max() <= 0.51:
        raise NoOverlapError("The contours overlap too little: no region lies inside most of them.")
    level = extract_largest_component(extract_isosurface(0.5 - votes))
    return Mesh(to_world(grid, level.vertices), level.faces)


def _run_expectation_maximization(offsets: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's displacement and each contour's weight, from the contours' normal `offsets`
    [contour, vertex].

    Contour j is the true surface plus noise of variance v[j]. The E step gives the true position as the mean
    weighted by 1 / v; the M step takes v[j] from the contour's residuals and that mean's variance.
    """
    variances = np.average((offsets - np.median(offsets, axis=0)) ** 2, axis=1, weights=areas)
    for _ in range(EM_STEPS):
        precisions = 1 / np.maximum(variances, MIN_ERROR_MM**2)
        departures = (offsets - np.average(offsets, axis=0, weights=precisions)) ** 2
        residuals = np.average(departures, axis=1, weights=areas)
        variances = residuals + 1 / precisions.sum() + POOLING * np.median(residuals)
    # A contour that is good overall may still be wild in one position.
    local_weights = precisions[:, None] / (1 + (departures * np.median(precisions) / OUTLIER_SCALE**2) ** 2)
    return np.average(offsets, axis=0, weights=local_weights), precisions / precisions.sum()
