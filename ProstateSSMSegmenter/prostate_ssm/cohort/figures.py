"""The figures of a result, which are those that `measure` gives for it on its scan."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from prostate_ssm.cohort.record import DIAMETER_FIELDS, Record, ResultMetrics
from prostate_ssm.cohort.scan_lookup import read_scan
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.core.subject import OtherSubjectError, Subject
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid, to_index, to_world
from prostate_ssm.io.backup import is_as_segmented
from prostate_ssm.io.contours import read_contour
from prostate_ssm.metrics.measurements import measure

_ALIGNMENT_TOLERANCE_VOXELS = 0.05


def compute_figures(contour: Contour, image: sitk.Image | None) -> ResultMetrics:
    """Return the rounded measurements, provenance and sign-off of `contour`, for the cohort table."""
    measured = measure(contour, image=image)
    provenance, signature = measured.provenance, measured.review.signed
    low, high = measured.volume_interval_ml or (None, None)
    sizes = {"volume_ml": measured.volume_ml, "volume_low_ml": low, "volume_high_ml": high}
    sizes |= {f"{name}_ml": volume for name, volume in measured.zones_ml.items()}
    sizes |= {f"{name}_mm": diameter.length_mm for name, diameter in measured.diameters.items()}
    sizes |= {"ellipsoid_volume_ml": measured.ellipsoid_volume_ml}
    rounded: dict[str, Any] = {name: value and round(value, 2) for name, value in sizes.items()}
    return ResultMetrics(
        flags=" ".join(measured.flags),
        origin=str(provenance.origin),
        method=provenance.label,
        model=provenance.model,
        version=provenance.version if provenance.method else "",
        expected_dice=measured.expected_dice and round(measured.expected_dice, 3),
        signed_by=signature.name if signature else "",
        signed_on=signature.time.isoformat() if signature and signature.time else "",
        is_measured_on_scan=image is not None,
        **rounded,
    )


def measure_edit(
    path: Path, record: Record, output_directory: Path, image: sitk.Image | None = None
) -> ResultMetrics:
    """Return the figures of the edited file `path`. Raise `OtherSubjectError` if it is another scan's."""
    with suppress(InputError):  # Without its scan, it is measured again once that is found.
        image = read_scan(record, output_directory)[0] if image is None else image
    contour = read_contour(path, grid=image)
    if image is not None:
        _require_drawn_on(contour, image)
    # A file that was only signed or saved again is still automatic, if its checksum shows that.
    return compute_figures(contour if is_as_segmented(contour) else mark_as_edited(contour, record), image)


def mark_as_edited(contour: Contour, record: Record) -> Contour:
    provenance, automatic = contour.provenance, ResultMetrics(**record.automatic)
    if not provenance.method and automatic.method:  # Many editors drop the metadata.
        provenance = Provenance.from_label(automatic.method, automatic.model, automatic.version)
    return contour.with_metadata(provenance=provenance.with_manual_edit(), quality=None)


def add_diameters(figures: ResultMetrics, path: Path) -> ResultMetrics:
    """Return the `figures` of an automatic result with the diameters of its file `path`."""
    with suppress(InputError):
        measured = compute_figures(read_contour(path), None)
        figures = replace(figures, **{name: getattr(measured, name) for name in DIAMETER_FIELDS})
    return replace(figures, is_measured_on_scan=True)


def _require_drawn_on(contour: Contour, image: sitk.Image) -> None:
    """Check the headers and scan digest of `contour` and, without a common frame of reference, its grid."""
    subject, grid = Subject.from_image(image), contour.reference_grid
    contour.subject.require_source(subject, "The contour and the scan")
    shares_frame = "" != contour.subject.scan.frame == subject.scan.frame
    if not (shares_frame or grid is None or _subdivides_voxels(grid, image)):
        raise OtherSubjectError("The contour's grid is not that of the scan.")


def _subdivides_voxels(grid: Grid, image: sitk.Image) -> bool:
    """Return whether each voxel of `image` consists of whole voxels of `grid`, as it does if oversampled."""
    corners = np.vstack([np.zeros(3), np.eye(3), np.diag(image.GetSize())]) - 0.5
    indices = to_index(grid.create_image((1, 1, 1)), to_world(image, corners)) + 0.5
    return bool(np.abs(indices - indices.round()).max() < _ALIGNMENT_TOLERANCE_VOXELS)
