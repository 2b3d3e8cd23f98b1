"""An operator's corrections to a contour, parsed from arrays and labels into a canonical order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from prostate_ssm.core.point_labels import PointRole, parse_label
from prostate_ssm.errors import PointError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.limits import check_limit

MAX_FITTED_POINTS = 5_000
"""The fit's time grows with the cube of the count; the busiest operators place about 600."""
MIN_SEPARATION_MM = 0.5


@dataclass(frozen=True)
class Corrections:
    """Points by role, deduplicated and sorted, so that neither their order nor repeats can change a
    result.
    """

    edge: PointSet
    outside: PointSet
    inside: PointSet
    ends: PointSet
    kept: tuple[PointSet, ...]
    """Closed outlines, each with its points in order."""
    zone: PointSet
    """On the border between the zones, which says nothing of the gland."""

    @classmethod
    def from_points(
        cls,
        points: ArrayLike | PointSet = (),
        names: Sequence[str] | None = None,
        *,
        outside: ArrayLike = (),
        inside: ArrayLike = (),
        ends: ArrayLike = (),
        kept: Sequence[ArrayLike] = (),
    ) -> "Corrections":
        """Group `points` by the roles in their labels, and add the points of the keyword arguments."""
        if isinstance(points, PointSet):
            names = points.labels if names is None else names
            points = points.positions
        positions = _to_point_array(points)
        if names is not None and len(names) != len(positions):
            raise PointError(f"There are {len(positions)} points but {len(names)} names.")
        labels = [("" if names is None else names[i].strip()) or str(i + 1) for i in range(len(positions))]
        parsed = [parse_label(label) for label in labels]
        for role, given in ((PointRole.OUTSIDE, outside), (PointRole.INSIDE, inside), (PointRole.END, ends)):
            rows = _to_point_array(given)
            positions = np.vstack([positions, rows])
            labels += [f"{role} {index + 1}" for index in range(len(rows))]
            parsed += [(role, None)] * len(rows)
        outlines = [
            PointSet(rows, [f"keep {i + 1}"] * len(rows)) for i, rows in enumerate(map(_to_point_array, kept))
        ]
        count = len(positions) + sum(len(outline.positions) for outline in outlines)
        check_limit("The point set", count, MAX_FITTED_POINTS, "points to fit")

        everything = PointSet(positions, labels)
        for number in {number for role, number in parsed if role is PointRole.KEEP}:
            outlines.append(
                select_points(
                    everything,
                    np.array([role_and_number == (PointRole.KEEP, number) for role_and_number in parsed]),
                )
            )
        edge, out, within, end, zone = (
            _deduplicate_points(
                select_points(everything, np.array([role is requested_role for role, _ in parsed], bool))
            )
            for requested_role in (
                PointRole.EDGE,
                PointRole.OUTSIDE,
                PointRole.INSIDE,
                PointRole.END,
                PointRole.ZONE,
            )
        )
        _check_no_contradiction(out, within)
        return cls(edge, out, within, end, _deduplicate_outlines(outlines), zone)

    def require_no_zone_points(self) -> None:
        if self.zone.labels:
            raise PointError(
                f"Point {self.zone.labels[0]} marks the border between zones, and the contour has none."
            )

    @property
    def is_only_edge(self) -> bool:
        return not (self.outside.labels or self.inside.labels or self.ends.labels or self.kept)

    @property
    def is_empty(self) -> bool:
        return self.is_only_edge and not self.edge.labels

    @property
    def in_gland(self) -> PointSet:
        """The points that the gland has to reach."""
        return concatenate_points(self.edge, self.inside, *self.kept)


def select_points(points: PointSet, selection: np.ndarray) -> PointSet:
    """Return the subset of `points` given by `selection`, a boolean mask or an index array."""
    indices = np.arange(len(points.positions))[selection]
    return PointSet(points.positions[indices], [points.labels[index] for index in indices])


def concatenate_points(*sets: PointSet) -> PointSet:
    return PointSet(
        np.vstack([point_set.positions for point_set in sets]),
        [n for point_set in sets for n in point_set.labels],
    )


def _to_point_array(points: ArrayLike) -> np.ndarray:
    try:
        rows = np.array(points, dtype=float)
    except (TypeError, ValueError) as error:
        raise PointError("Points must be rows of three numbers.") from error
    if rows.size == 0 or rows.shape == (3,):
        rows = rows.reshape(-1, 3)
    if rows.shape[1:] != (3,):
        raise PointError(f"Points must be rows of three numbers, not an array of shape {rows.shape}.")
    return rows


def _remove_unplaced(points: PointSet) -> PointSet:
    return select_points(points, np.isfinite(points.positions).all(axis=1))


def _deduplicate_points(points: PointSet) -> PointSet:
    placed = _remove_unplaced(points)
    return select_points(placed, np.unique(placed.positions, axis=0, return_index=True)[1])


def _deduplicate_outlines(outlines: list[PointSet]) -> tuple[PointSet, ...]:
    by_points = {}
    for outline in map(_remove_unplaced, outlines):
        distinct = np.unique(outline.positions, axis=0)
        if len(distinct) >= 3:
            by_points[distinct.tobytes()] = outline
        elif len(distinct):
            raise PointError(f"The outline {outline.labels[0]} needs at least three different points.")
    return tuple(by_points[key] for key in sorted(by_points))


def _check_no_contradiction(outside: PointSet, inside: PointSet) -> None:
    if outside.labels and inside.labels:
        distances, nearest = KDTree(inside.positions).query(outside.positions)
        if distances.min() < MIN_SEPARATION_MM:
            first, second = outside.labels[distances.argmin()], inside.labels[nearest[distances.argmin()]]
            raise PointError(f"Points {first} and {second} say the opposite of one place: delete one.")
