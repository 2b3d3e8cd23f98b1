"""A gland's figures as text for a radiology report."""

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.core.structure import ZONES
from prostate_ssm.metrics.measurements import Measurements

_DIAMETERS = {"ap": "AP", "longitudinal": "longitudinal", "transverse": "transverse"}


def report_sentence(measured: Measurements) -> str:
    """Return a gland's figures as a sentence for a radiology report.

    Parameters
    ----------
    measured
        The result of `measure`.

    Returns
    -------
    str
        ASCII text, apart from the reviewer's name, since reporting systems garble other characters.

    Raises
    ------
    ArgumentTypeError
        If `measured` is not a `Measurements`.
    """
    lengths = [
        f"{_DIAMETERS[name]} {diameter.length_mm:.0f} mm" for name, diameter in measured.diameters.items()
    ]
    parts = [", ".join(lengths) or "diameters not measured"]
    parts.append(
        f"segmented volume {measured.volume_ml:.1f} mL{_format_interval(measured.volume_interval_ml, 1)}"
    )
    if measured.ellipsoid_volume_ml is not None:
        parts.append(f"ellipsoid volume {measured.ellipsoid_volume_ml:.1f} mL")
    parts += [f"{ZONES[name].name.lower()} {volume:.1f} mL" for name, volume in measured.zones_ml.items()]
    if measured.psa_density is not None:
        parts.append(
            f"PSA density {measured.psa_density:.3f} "
            f"ng/mL/mL{_format_interval(measured.psa_density_interval, 3)}"
            f" from PSA {measured.psa_ng_ml:g} ng/mL and the segmented volume"
        )
    elif measured.psa_ng_ml is not None:
        parts.append("PSA density withheld")
    if measured.transition_psa_density is not None:
        parts.append(f"transition zone PSA density {measured.transition_psa_density:.3f} ng/mL/mL")
    state = f"Contour {measured.origin}, {measured.review.state}."
    return " ".join([f"Prostate: {'; '.join(parts)}.", *measured.notes, state, RESEARCH_NOTICE])


def _format_interval(bounds: tuple[float, float] | None, decimals: int) -> str:
    return f" (90% interval {bounds[0]:.{decimals}f} to {bounds[1]:.{decimals}f})" if bounds else ""
