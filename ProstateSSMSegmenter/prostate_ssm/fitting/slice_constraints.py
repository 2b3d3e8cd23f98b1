"""Constraints on whole slices: those beyond the gland's ends, and those that the operator keeps.

They take precedence over every click, so they are applied to the signed distance last.
"""

from dataclasses import dataclass

import numpy as np

from prostate_ssm.errors import PointError
from prostate_ssm.fitting.corrections import Corrections
from prostate_ssm.geometry.field import Field, find_boundary_nodes
from prostate_ssm.geometry.outline import compute_outline_distances, do_outlines_touch, find_enclosed_nodes
from prostate_ssm.geometry.slices import Slices

NOMINAL_THICKNESS_MM = 1.0
"""Of a slice where there is no grid to say."""
WALL_MM = 0.02
"""A kept outline runs straight up and down this far, so that rounding cannot let in a neighbour's shape."""
AGREEMENT_TOLERANCE_MM = 1.0


@dataclass(frozen=True)
class SliceConstraints:
    """The gland's end heights and kept outlines, in the local millimetres of the field that they apply to."""

    lowest: float
    highest: float
    """The gland lies between these heights."""
    outlines: dict[float, list[np.ndarray]]
    """By the height of their slice."""
    thickness_mm: float

    @classmethod
    def from_corrections(
        cls, corrections: Corrections, slices: Slices, local: Slices, middle: np.ndarray
    ) -> "SliceConstraints":
        """Create the constraints in `local` coordinates.

        `slices` are the scan's, and `middle` is the gland's LPS centre.
        """
        thickness = slices.thickness_mm or NOMINAL_THICKNESS_MM

        def compute_local_heights(points: np.ndarray) -> np.ndarray:
            on_slices = np.column_stack(
                [slices.to_local(points)[:, :2], slices.compute_slice_heights(points)]
            )
            return local.compute_heights(slices.to_world(on_slices))

        ends = compute_local_heights(corrections.ends.positions)
        is_above = ends > local.compute_heights(middle)
        lowest = ends[~is_above].max(initial=-np.inf) + thickness / 2
        highest = ends[is_above].min(initial=np.inf) - thickness / 2
        outlines: dict[float, list[np.ndarray]] = {}
        for outline in corrections.kept:
            name, height = (
                outline.labels[0],
                float(compute_local_heights(outline.positions.mean(axis=0)[None])[0]),
            )
            points = local.to_local(outline.positions)
            if np.abs(points[:, 2] - height).max() > thickness / 2 + 1e-3:
                raise PointError(f"The outline {name} does not lie on one of the scan's slices.")
            if not lowest < height < highest:
                end = corrections.ends.labels[np.abs(ends - np.clip(height, lowest, highest)).argmin()]
                raise PointError(f"The outline {name} lies where point {end} ends the gland: delete one.")
            shared = (level for level in outlines if abs(level - height) < max(thickness / 2, 3 * WALL_MM))
            on_slice = outlines.setdefault(next(shared, height), [])
            if any(do_outlines_touch(points, other) for other in on_slice):
                raise PointError(f"The outline {name} crosses or repeats another on its slice: delete one.")
            on_slice.append(points)
        return cls(lowest, highest, outlines, thickness)

    def compute_distance_beyond_ends(self, heights: np.ndarray) -> np.ndarray:
        """Return how far each of `heights` lies beyond the gland's ends. It is negative between them."""
        return np.maximum(self.lowest - heights, heights - self.highest)

    def is_constrained(self, points: np.ndarray) -> np.ndarray:
        """Return whether each of `points` lies on a kept slice or beyond an end."""
        on_kept = np.abs(points[:, 2:] - list(self.outlines)) < self.thickness_mm / 2 - 1e-3
        return on_kept.any(axis=1) | (self.compute_distance_beyond_ends(points[:, 2]) > 1e-3)

    def find_contradicted(self, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Return whether a constrained slice contradicts each of `points`.

        `sides` is 1 outside, -1 inside and 0 on the edge.
        """
        overruled = self.is_constrained(points) & (sides < 1)
        for height, outlines in self.outlines.items():
            for index in np.flatnonzero(np.abs(points[:, 2] - height) < self.thickness_mm / 2 - 1e-3):
                point = points[index : index + 1]
                if sides[index]:
                    overruled[index] = find_enclosed_nodes(outlines, point[:, 0], point[:, 1]).item() == (
                        sides[index] > 0
                    )
                else:
                    overruled[index] = (
                        compute_outline_distances(outlines, point[:, :2]).item() > AGREEMENT_TOLERANCE_MM
                    )
        return overruled

    def apply_to_field(self, field: Field) -> Field:
        """Return the signed distance `field` cut at the gland's ends, with the kept outlines imposed."""
        x, y, z = field.axes
        values = field.values
        if self.outlines:
            heights = np.array(list(self.outlines))
            clear = np.abs(z[:, None] - heights).min(axis=1) > 5 * WALL_MM
            z = np.sort(np.r_[z[clear], heights - WALL_MM, heights + WALL_MM])
            # The added layers are written below, and start as copies of a neighbour.
            values = values[np.abs(z[:, None] - field.axes[2]).argmin(axis=1)]
        if np.isfinite([self.lowest, self.highest]).any():
            # Steep, so that the outline on the last slice stays where it was.
            values = np.maximum(
                values, 4 * self.compute_distance_beyond_ends(z).astype(np.float32)[:, None, None]
            )
        for height, outlines in self.outlines.items():
            below = int(np.searchsorted(z, height)) - 1
            inside = find_enclosed_nodes(outlines, x, y)
            sign = np.where(inside, -1, 1)
            distances = np.maximum(sign * values[below], x[1] - x[0])
            j, i = np.nonzero(find_boundary_nodes(inside))
            distances[j, i] = np.maximum(
                compute_outline_distances(outlines, np.column_stack([x[i], y[j]])), 2e-3
            )
            values[below : below + 2] = sign * distances
        return Field((x, y, z), values)
