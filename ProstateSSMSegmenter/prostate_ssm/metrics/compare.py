"""How a contour differs from a reference, over the whole gland and in its thirds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Modality
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.io.sources import ContourSource, load_contour
from prostate_ssm.metrics.directed import DirectedDistances, compute_directed_distances
from prostate_ssm.metrics.overlap import compute_overlap, compute_volumes_by_third
from prostate_ssm.metrics.placement import require_overlap
from prostate_ssm.metrics.regions import SECTORS, THIRDS, Thirds, assign_sectors
from prostate_ssm.segmenting.points import mesh_points
from prostate_ssm.threads import limit_blas_threads

NOT_APPLICABLE = "n/a"
DEFAULT_TOLERANCE_MM = 2.0
_UNSIGNED = {"bias_mm": None, "spread_mm": None}


@dataclass(frozen=True)
class Measures:
    """The comparison in one region. A measure that has no meaning there is None.

    Attributes
    ----------
    dice, surface_dice
        The overlap of the volumes, and the fraction of both surfaces within the tolerance of the other.
    asd_mm, hd95_mm, hd_percentile_mm, hausdorff_mm
        The mean surface distance, its 95th and its requested percentile, and its maximum.
    bias_mm, spread_mm
        The mean and standard deviation of the signed distance, which is positive outside the reference.
    volume_ml, reference_volume_ml, volume_difference_ml, volume_difference_percent
        The two volumes, and the contour's minus the reference's.
    """

    dice: float | None = None
    surface_dice: float | None = None
    """The fraction of both surfaces' area that lies within the tolerance of the other."""
    asd_mm: float | None = None
    hd95_mm: float | None = None
    hd_percentile_mm: float | None = None
    """As `hd95_mm`, at the percentile that was asked for."""
    hausdorff_mm: float | None = None
    bias_mm: float | None = None
    """Mean signed distance: positive where the contour lies outside the reference."""
    spread_mm: float | None = None
    """Standard deviation of the signed distance."""
    volume_ml: float | None = None
    reference_volume_ml: float | None = None
    volume_difference_ml: float | None = None
    volume_difference_percent: float | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison(Measures):
    """The `Measures` of the whole gland. `table()` gives them as text, and `to_dict()` for JSON.

    Attributes
    ----------
    apex, mid_gland, base
        The `Measures` of each third.
    zones
        A `Comparison` for each zone, if both contours have zones.
    bias_towards_mm
        The mean signed distance on each side of the gland.
    worst_point
        Where the Hausdorff distance lies.
    notes
        Why measures are missing.
    """

    apex: Measures
    mid_gland: Measures
    base: Measures
    percentile: float
    tolerance_mm: float
    bias_towards_mm: dict[str, float | None]
    """The mean signed distance on each side: rectum, bladder, front, left, right and apex."""
    zones: dict[str, "Comparison"]
    """Of each zone, where both contours have zones."""
    worst_point: tuple[float, ...]
    """Where the Hausdorff distance is, on either contour, in LPS millimetres."""
    notes: tuple[str, ...]
    """Why measures are missing, and anything else that is needed to read the figures."""

    def table(self) -> list[list[str]]:
        """Return the measures as rows of text, with the headings first."""
        return self._format_table(
            {"Whole gland": self, "Apex": self.apex, "Mid-gland": self.mid_gland, "Base": self.base}
        )

    def format_zone_table(self) -> list[list[str]]:
        return (
            self._format_table({name.capitalize(): zone for name, zone in self.zones.items()})
            if self.zones
            else []
        )

    def format_side_table(self) -> list[list[str]]:
        if not any(value is not None for value in self.bias_towards_mm.values()):
            return []
        values = [format_value(value, "+z.1f") for value in self.bias_towards_mm.values()]
        return [["Towards", *map(str.capitalize, self.bias_towards_mm)], ["Bias (mm)", *values]]

    def _format_table(self, regions: Mapping[str, Measures]) -> list[list[str]]:
        rows = [
            ("Dice", "dice", ".3f"),
            (f"Surface Dice, {self.tolerance_mm:g} mm", "surface_dice", ".3f"),
            ("ASD (mm)", "asd_mm", ".2f"),
            (f"HD{self.percentile:g} (mm)", "hd_percentile_mm", ".2f"),
            ("Hausdorff (mm)", "hausdorff_mm", ".2f"),
            ("Bias (mm)", "bias_mm", "+z.2f"),
            ("Volume (mL)", "volume_ml", ".1f"),
            ("Reference (mL)", "reference_volume_ml", ".1f"),
            ("Difference (mL)", "volume_difference_ml", "+z.1f"),
            ("Difference (%)", "volume_difference_percent", "+z.1f"),
        ]
        return [["", *regions]] + [
            [title, *(format_value(getattr(region, name), style) for region in regions.values())]
            for title, name, style in rows
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for JSON, with the whole gland's measures at the top and each third under its
        name.
        """
        thirds = {name: self._to_plain_values(getattr(self, name)) for name in THIRDS}
        return {
            **self._to_plain_values(self),
            **thirds,
            "percentile": self.percentile,
            "tolerance_mm": self.tolerance_mm,
            "bias_towards_mm": self.bias_towards_mm,
            "zones": {name: zone.to_dict() for name, zone in self.zones.items()},
            "notes": list(self.notes),
        }

    def _to_plain_values(self, region: Measures) -> dict[str, float | None]:
        values = {field.name: getattr(region, field.name) for field in fields(Measures)}
        return values | {f"hd{self.percentile:g}_mm": region.hd_percentile_mm}


@limit_blas_threads()
def compare(
    contour: ContourSource,
    reference: ContourSource,
    percentile: float = 95,
    landmarks: Landmarks | None = None,
    *,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    allow_apart: bool = False,
    registered: bool = False,
) -> Comparison:
    """Measure how a contour differs from a reference.

    Parameters
    ----------
    contour
        A mask, a surface or manual points.
    reference
        The same, taken as the truth.
    percentile
        The percentile of the distances that is reported beside HD95.
    landmarks
        They set the axis of the thirds. The default is those of either contour, except on MRI.
    tolerance_mm
        The tolerance of the surface Dice.
    allow_apart
        Whether to score contours that do not overlap, in place of raising an error.
    registered
        Declares that DICOM contours of different frames of reference have been registered.

    Returns
    -------
    Comparison
        Overlap, distances and volumes, for the whole gland, each third and each zone.

    Raises
    ------
    NoOverlapError
        If the contours do not overlap. The message gives the likely cause.
    OtherSubjectError
        If their DICOM headers name different patients or frames of reference.
    """
    if not 0 < percentile <= 100:
        raise InputError(f"The percentile must be above 0 and at most 100, not {percentile:g}.")
    if not 0 <= tolerance_mm < np.inf:
        raise InputError(f"The tolerance must be a number of millimetres, 0 or more, not {tolerance_mm:g}.")
    first, second = load_contour(contour), load_contour(reference, "reference")
    first.subject.require_same(second.subject, "The contour and the reference", registered)
    if not first.is_points and not second.is_points:
        first, second = first.rasterized, second.rasterized
    notes = _collect_notes(first, second)
    if not allow_apart:
        require_overlap(first, second)
    first, second = ensure_surface(first, second)
    # On MRI the patient's axes hold, as they do for the diameters.
    own = (contour.landmarks for contour in (second, first) if contour.modality is not Modality.MRI)
    landmarks = landmarks or next(filter(None, own), None)
    if landmarks:
        notes.append("Thirds run along the line from the apex landmark to the base landmark.")
    has_sides = bool(landmarks) or Modality.TRUS not in (first.modality, second.modality)
    if not has_sides:
        notes.append("On TRUS the sides need the three landmarks.")
    thirds = Thirds.from_reference(second.points, landmarks)

    # The sign turns each direction's distances so that positive means contour outside reference.
    directions = [
        (sign, compute_directed_distances(source, target, thirds))
        for sign, source, target in ((1, first, second), (-1, second, first))
        if not target.is_points
    ]
    is_signed = all(outline.is_points or outline.is_solid for outline in (first, second))
    volumes = _compute_volumes(first, second, thirds)

    def compute_region_measures(region: list[int]) -> dict[str, Any]:
        in_region = [None if part is None else float(part[region].sum()) for part in volumes]
        distances = _compute_distance_measures(directions, region, percentile, tolerance_mm)
        return distances | ({} if is_signed else _UNSIGNED) | _compute_volume_measures(*in_region)

    apex, mid_gland, base = (Measures(**compute_region_measures([index])) for index in range(len(THIRDS)))
    if any(region.asd_mm is None for region in (apex, mid_gland, base)):
        notes.append("A third that holds no point has no distances.")
    return Comparison(
        **compute_region_measures([0, 1, 2]),
        apex=apex,
        mid_gland=mid_gland,
        base=base,
        percentile=percentile,
        tolerance_mm=tolerance_mm,
        bias_towards_mm=_compute_sector_biases(
            directions if is_signed and has_sides else [], second, landmarks
        ),
        zones={
            name: compare(
                zone,
                other,
                percentile,
                landmarks,
                tolerance_mm=tolerance_mm,
                allow_apart=True,
                registered=True,
            )
            for name, zone in first.zones.items()
            if (other := second.zones.get(name)) and zone.volume_ml and other.volume_ml
        },
        worst_point=tuple(
            max(
                (directed_distances for _, directed_distances in directions),
                key=lambda directed_distances: directed_distances.largest_mm.max(),
            ).farthest.tolist()
        ),
        notes=tuple(notes),
    )


def ensure_surface(first: Contour, second: Contour) -> tuple[Contour, Contour]:
    """Return the two contours, with one meshed if both are point sets: the reference, if it has landmarks."""
    if not first.is_points or not second.is_points:
        return first, second
    if first.landmarks and not second.landmarks:
        return mesh_points(first), second
    return first, mesh_points(second, name="reference")


def _compute_distance_measures(
    directions: list[tuple[int, DirectedDistances]], region: list[int], percentile: float, tolerance_mm: float
) -> dict[str, float | None]:
    """Return the surface distance measures within the thirds that `region` indexes."""
    parts = [
        sign * distances_to.signed_mm[np.isin(distances_to.third, region)]
        for sign, distances_to in directions
    ]
    signed = np.concatenate(parts)
    if not signed.size:
        return {}
    areas = np.repeat([distances_to.weight for _, distances_to in directions], [len(part) for part in parts])
    bias = np.average(signed, weights=areas)
    hd95, chosen = np.max([np.percentile(np.abs(part), [95, percentile]) for part in parts if part.size], 0)
    # Two masks on one grid lie whole voxels apart, which rounding must not push over the tolerance.
    is_within = np.abs(signed) <= tolerance_mm + 1e-4
    hausdorff = max(distances_to.largest_mm[region].max() for _, distances_to in directions)
    return {
        "surface_dice": float(np.average(is_within, weights=areas)) if len(directions) == 2 else None,
        "asd_mm": float(np.average(np.abs(signed), weights=areas)),
        "hd95_mm": float(hd95),
        "hd_percentile_mm": float(hausdorff if percentile == 100 else chosen),
        "hausdorff_mm": float(hausdorff),
        "bias_mm": float(bias),
        "spread_mm": float(np.sqrt(np.average((signed - bias) ** 2, weights=areas))),
    }


def _compute_sector_biases(
    directions: list[tuple[int, DirectedDistances]], reference: Contour, landmarks: Landmarks | None
) -> dict[str, float | None]:
    """Return the area-weighted mean signed distance in each anatomical sector, in mm."""
    totals, areas = np.zeros((2, len(SECTORS)))
    for sign, directed_distances in directions:
        sector = assign_sectors(directed_distances.positions, reference.points, landmarks)
        totals += (
            sign * directed_distances.weight * np.bincount(sector, directed_distances.signed_mm, len(SECTORS))
        )
        areas += directed_distances.weight * np.bincount(sector, minlength=len(SECTORS))
    bias = {
        name: float(total / area) if area else None
        for name, total, area in zip(SECTORS, totals, areas, strict=True)
    }
    return {name: bias[name] for name in ("rectum", "bladder", "front", "left", "right", "apex")}


def _compute_volumes(first: Contour, second: Contour, thirds: Thirds) -> list[np.ndarray | None]:
    """Return the volumes by third of `first`, `second` and their intersection, with None for what is not a
    solid.
    """
    if first.is_solid and second.is_solid:
        return list(compute_overlap(first, second, thirds))
    return [
        *(
            compute_volumes_by_third(contour, thirds) if contour.is_solid else None
            for contour in (first, second)
        ),
        None,
    ]


def _compute_volume_measures(
    volume: float | None, reference: float | None, shared: float | None
) -> dict[str, float | None]:
    values = {"volume_ml": volume, "reference_volume_ml": reference}
    if volume is None or reference is None or shared is None:
        return values
    return values | {
        "dice": min(2 * shared / (volume + reference), 1.0) if volume + reference else None,
        "volume_difference_ml": volume - reference,
        "volume_difference_percent": 100 * (volume - reference) / reference if reference else None,
    }


def _collect_notes(first: Contour, second: Contour) -> list[str]:
    notes = []
    if first.is_points or second.is_points:
        notes.append(
            "Dice and volume have no meaning for points; distances run from the points to the surface."
        )
    if first.is_points and second.is_points:
        meshed = "reference" if second.landmarks else "contour"
        notes.append(f"Both are point sets, so the {meshed} was meshed (soft) to give that surface.")
    for name, outline in (("contour", first), ("reference", second)):
        if not outline.is_points and not outline.is_solid:
            notes.append(f"Dice, volume and sign have no meaning here: the {name}'s surface is not closed.")
        notes += [f"The {name} is flagged. {flag.message}" for flag in outline.standing_flags]
    return notes


def format_value(value: float | None, style: str = "z.2f") -> str:
    return NOT_APPLICABLE if value is None else format(value, style)
