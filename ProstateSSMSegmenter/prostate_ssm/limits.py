"""The largest inputs accepted. Each is well above what clinics produce."""

from prostate_ssm.errors import InputError

MAX_VOXELS = 600_000_000
"""Over all the volumes, layers and colour channels of an image."""
MAX_SCAN_MM, MAX_SCAN_LITRES = 1000, 125
"""The field of view along any axis, and in all. Time and memory grow with its volume."""
MAX_CONTOUR_MM = 400
"""What is outlined, along any axis."""
MAX_POINTS = 100_000
MAX_TRIANGLES = 5_000_000
MAX_TEXT_BYTES = 100_000_000
"""For point files and lists."""
MAX_SURFACE_BYTES = 1_500_000_000
MAX_MODEL_BYTES = 1_000_000_000
"""Once unpacked."""


def check_limit(subject: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{subject} is too large: it has {count:,} {unit}, and the limit is {limit:,}.")


def check_width(subject: str, width_mm: float, limit_mm: int) -> None:
    if not width_mm <= limit_mm:
        raise InputError(
            f"{subject} is too large: it spans {width_mm:,.0f} mm, and the limit is {limit_mm:,} mm. "
            "Crop it, or correct its spacing or units if they cannot be millimetres."
        )
