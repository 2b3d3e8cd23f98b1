"""A gland's volume, its PI-RADS v2.1 diameters, and PSA density."""

from dataclasses import dataclass, field
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from prostate_ssm.core.numbers import parse_psa
from prostate_ssm.core.provenance import Modality, Provenance, parse_enum
from prostate_ssm.core.quality import Flag, QualityEstimate
from prostate_ssm.core.review import Review
from prostate_ssm.core.structure import ZONES
from prostate_ssm.errors import ArgumentTypeError, InputError
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.isosurface import extract_largest_component
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import compute_section, compute_sections
from prostate_ssm.io.sources import ContourSource, ImageSource, load_contour, load_image
from prostate_ssm.segmenting.points import mesh_points
from prostate_ssm.threads import limit_blas_threads

ELLIPSOID_FACTOR = 0.52
AXIAL_PLANES = 61
LINES_PER_PLANE = 201
_EQUAL_MM = 1e-3
_LEFT, _POSTERIOR, _SUPERIOR = range(3)


@dataclass(frozen=True)
class Diameter:
    """A line from `start` to `end`, two points on the gland's surface, with its `length_mm`."""

    start: np.ndarray
    end: np.ndarray

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm(self.end - self.start))


@dataclass(frozen=True)
class Measurements:
    """The figures of one gland. `table()` gives them as text, and `to_dict()` as values for JSON.

    Attributes
    ----------
    volume_ml, volume_interval_ml
        The segmented volume, and for an automatic result its 90% interval.
    diameters, ellipsoid_volume_ml
        A `Diameter` for each of "ap", "longitudinal" and "transverse", and the volume from them.
    zones_ml
        The volumes of "transition" and "peripheral", if the gland has zones.
    psa_density, psa_density_interval, transition_psa_density
        In ng/mL per mL, or None without a PSA or if the gland is cut off.
    flags, provenance, review, expected_dice
        Those of the contour, without the flags that were overruled.
    """

    volume_ml: float
    diameters: dict[str, Diameter]
    """Under "ap", "longitudinal" and "transverse". Empty on TRUS without landmarks."""
    psa_ng_ml: float | None
    flags: tuple[Flag, ...]
    """Without those that the review overrules."""
    provenance: Provenance = field(default_factory=Provenance)
    review: Review = field(default_factory=Review)
    zones_ml: dict[str, float] = field(default_factory=dict)
    quality: QualityEstimate | None = None

    @property
    def volume_interval_ml(self) -> tuple[float, float] | None:
        return self.quality.compute_interval_ml(self.volume_ml) if self.quality else None

    @property
    def expected_dice(self) -> float | None:
        return self.quality.expected_dice if self.quality else None

    @property
    def ellipsoid_volume_ml(self) -> float | None:
        lengths = [diameter.length_mm for diameter in self.diameters.values()]
        return ELLIPSOID_FACTOR * prod(lengths) / 1000 if lengths else None

    @property
    def psa_density(self) -> float | None:
        """PSA over the segmented volume, in ng/mL per mL. None without a PSA or if the gland is cut off."""
        return self._compute_density(self.volume_ml)

    @property
    def psa_density_interval(self) -> tuple[float, float] | None:
        if self.volume_interval_ml is None or self.psa_ng_ml is None or self.psa_density is None:
            return None
        low, high = self.volume_interval_ml
        return self.psa_ng_ml / high, self.psa_ng_ml / low

    @property
    def transition_psa_density(self) -> float | None:
        return self._compute_density(self.zones_ml.get("transition", 0.0))

    def _compute_density(self, volume_ml: float) -> float | None:
        if self.psa_ng_ml is None or Flag.CUT_OFF in self.flags or not volume_ml:
            return None
        return self.psa_ng_ml / volume_ml

    @property
    def origin(self) -> str:
        return self.provenance.origin if self.provenance.label else "of unknown origin"

    @property
    def notes(self) -> list[str]:
        """A sentence for each flag, standing or overruled."""
        return [*(flag.message for flag in self.flags), *self.review.overrulings]

    def table(self) -> list[tuple[str, str]]:
        """Return each measurement's name with its value as text, or with the reason why it is withheld."""
        rows = [("Segmented volume", f"{self.volume_ml:.1f} mL")]
        if self.volume_interval_ml:
            rows.append(
                ("90% interval of the volume", "{:.1f} to {:.1f} mL".format(*self.volume_interval_ml))
            )
        if self.expected_dice is not None:
            rows.append(("Expected Dice against a reader", f"{self.expected_dice:.2f}"))
        rows += [(ZONES[name].name, f"{volume:.1f} mL") for name, volume in self.zones_ml.items()]
        titles = {"ap": "AP", "longitudinal": "Longitudinal", "transverse": "Transverse"}
        rows += [
            (f"{titles[name]} diameter", f"{diameter.length_mm:.1f} mm")
            for name, diameter in self.diameters.items()
        ]
        if self.diameters:
            rows.append(("Ellipsoid volume (PI-RADS)", f"{self.ellipsoid_volume_ml:.1f} mL"))
        else:
            rows.append(("Diameters", "withheld: on TRUS they need the three landmarks"))
        if self.psa_ng_ml is not None:
            density = self.psa_density
            shown = "withheld: the gland is cut off" if density is None else f"{density:.3f} ng/mL/mL"
            rows.append(("PSA density (segmented volume)", shown))
        if self.psa_density_interval:
            rows.append(
                ("90% interval of the density", "{:.3f} to {:.3f}".format(*self.psa_density_interval))
            )
        if self.transition_psa_density is not None:
            rows.append(("PSA density (transition zone)", f"{self.transition_psa_density:.3f} ng/mL/mL"))
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "volume_ml": self.volume_ml,
            "diameters": {
                name: {
                    "length_mm": diameter.length_mm,
                    "start_lps": diameter.start.tolist(),
                    "end_lps": diameter.end.tolist(),
                }
                for name, diameter in self.diameters.items()
            },
            "ellipsoid_volume_ml": self.ellipsoid_volume_ml,
            "psa_ng_ml": self.psa_ng_ml,
            "psa_density_by_segmented_volume": self.psa_density,
            "volume_interval_ml": self.volume_interval_ml,
            "psa_density_interval": self.psa_density_interval,
            "expected_dice": self.expected_dice,
            "zones_ml": self.zones_ml,
            "psa_density_by_transition_zone": self.transition_psa_density,
            "flags": [flag.value for flag in self.flags],
            "origin": self.provenance.origin.value if self.provenance.label else None,
            "reviewed": self.review.signed and self.review.signed.to_dict(),
            "overruled": {flag.value: by.to_dict() for flag, by in self.review.overruled.items()},
        }


@limit_blas_threads()
def measure(
    contour: ContourSource,
    psa: float | str | None = None,
    *,
    landmarks: Landmarks | None = None,
    modality: str | None = None,
    image: ImageSource | None = None,
) -> Measurements:
    """Measure a gland's volume, its PI-RADS v2.1 diameters and its PSA density.

    Parameters
    ----------
    contour
        The gland. Points are first fitted by the shape model.
    psa
        The PSA in ng/mL, as a number or as typed, such as "6,5".
    landmarks
        They set the planes of the diameters, except on MRI. The default is the contour's own.
    modality
        "mri" or "trus". The default is the contour's own. On TRUS, whose headers are often not anatomical,
        the diameters need landmarks.
    image
        The scan, which shows whether the gland is cut off by the field of view.

    Returns
    -------
    Measurements
        A figure that cannot be trusted, such as the density of a cut-off gland, is None.

    Raises
    ------
    InputError
        If the contour encloses no volume, or the PSA is not a number of 0 or more.
    OtherSubjectError
        If the contour was made on another scan than `image`.
    """
    psa = parse_psa(psa) if isinstance(psa, str) else psa
    if psa is not None and not isinstance(psa, Real):
        raise ArgumentTypeError("psa", "a number of ng/mL", type(psa))
    if psa is not None and not 0 <= psa < np.inf:
        raise InputError(f"The PSA must be a number of ng/mL, 0 or more, not {psa:g}.")
    image = load_image(image, modality)
    gland = mesh_points(load_contour(contour, image=image)).rasterized
    if image is not None:
        gland = gland.with_reference_image(image).with_metadata(grid=gland.grid)
    modality = gland.modality if modality is None else parse_enum(Modality, modality, "modality")
    if not gland.is_solid:
        raise InputError("The contour's surface is not closed, so it has no volume.")
    landmarks = None if modality is Modality.MRI else landmarks or gland.landmarks
    # A stray island would otherwise stretch a diameter across the gap.
    body = extract_largest_component(gland.mesh)
    if landmarks:
        diameters = _compute_diameters(body, landmarks.compute_frame())
    else:
        diameters = (
            {} if modality is Modality.TRUS else _compute_diameters(body, Frame(body.centroid, np.eye(3)))
        )
    gland = gland.with_truncation_flag(image)
    return Measurements(
        gland.volume_ml,
        diameters,
        psa,
        gland.standing_flags,
        gland.provenance,
        gland.review,
        {name: zone.volume_ml for name, zone in gland.zones.items()},
        gland.quality,
    )


def _compute_diameters(body: Mesh, frame: Frame) -> dict[str, Diameter]:
    local = Mesh(frame.to_local(body.vertices), body.faces)
    sagittal = compute_section(local, _LEFT, 0.0)
    if not len(sagittal):
        raise InputError("The plane through the landmarks misses the gland: they belong to another contour.")
    heights = _create_interior_levels(local.vertices[:, _SUPERIOR], AXIAL_PLANES)
    chords = {
        "ap": _find_longest_chord(sagittal, _POSTERIOR, _SUPERIOR),
        "longitudinal": _find_longest_chord(sagittal, _SUPERIOR, _POSTERIOR),
        "transverse": _find_widest_chord(compute_sections(local, _SUPERIOR, heights)),
    }
    return {name: Diameter(*frame.to_world(chord)) for name, chord in chords.items()}


def _find_widest_chord(outlines: list[np.ndarray]) -> np.ndarray:
    """Return the longest left-right chord of any of `outlines`. Outlines too narrow to hold it are
    skipped.
    """
    widths = np.array([np.ptp(outline[..., _LEFT]) for outline in outlines])
    chords, lengths = {}, np.zeros(len(outlines))
    for index in np.argsort(-widths).tolist():
        if widths[index] >= lengths.max() - _EQUAL_MM:
            chords[index] = _find_longest_chord(outlines[index], _LEFT, _POSTERIOR)
            lengths[index] = np.ptp(chords[index][:, _LEFT])
    return chords[_find_central_maximum(lengths)]


def _find_longest_chord(pieces: np.ndarray, along: int, across: int) -> np.ndarray:
    """Return the ends (2, 3) of the longest chord along the axis `along` of the planar outline `pieces`."""
    starts, ends = pieces[:, 0], pieces[:, 1]
    levels = _create_interior_levels(pieces[..., across], LINES_PER_PLANE)
    line, piece = np.nonzero((starts[:, across] > levels[:, None]) != (ends[:, across] > levels[:, None]))
    steps = (ends - starts)[piece]
    crossings = starts[piece] + steps * ((levels[line] - starts[piece, across]) / steps[:, across])[:, None]
    low, high = np.full(len(levels), np.inf), np.full(len(levels), -np.inf)
    np.minimum.at(low, line, crossings[:, along])
    np.maximum.at(high, line, crossings[:, along])
    best = crossings[line == _find_central_maximum(high - low)]
    return best[[best[:, along].argmin(), best[:, along].argmax()]]


def _create_interior_levels(values: np.ndarray, count: int) -> np.ndarray:
    return values.min() + np.ptp(values) * (np.arange(count) + 0.5) / count


def _find_central_maximum(lengths: np.ndarray) -> int:
    """Return the index of the middle one of the largest `lengths`, which a mask's flat steps make equal."""
    longest = np.flatnonzero(lengths >= lengths.max() - _EQUAL_MM)
    return int(longest[len(longest) // 2])
