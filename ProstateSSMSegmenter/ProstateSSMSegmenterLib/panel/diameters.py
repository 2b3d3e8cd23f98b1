"""The gland's measurements, kept while it stays as it is, and its diameters drawn in the views."""

from slicer.i18n import tr as _

from prostate_ssm.core.provenance import Modality
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.metrics.measurements import Measurements
from ProstateSSMSegmenterLib.logic.measuring import getLandmarks, measureGland
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.case import Case, getModality
from ProstateSSMSegmenterLib.scene.coordinates import getVolumeState
from ProstateSSMSegmenterLib.scene.overlays import DiameterOverlay


class Diameters:
    def __init__(self) -> None:
        self._names = {"ap": _("AP"), "longitudinal": _("Long."), "transverse": _("Trans.")}
        self._lines = {key: DiameterOverlay(name, (0.3, 0.9, 1.0)) for key, name in self._names.items()}
        self._last: tuple[tuple, Measurements] | None = None

    def measure(self, case: Case) -> Measurements:
        """Return the case's measurements, cached until its contour, scan or landmarks change."""
        modality, segment = getModality(case.volume), case.output.segment
        landmarks = repr(getLandmarks(case.fit.points)) if modality is Modality.TRUS else ""
        key = (
            segment,
            case.output.fingerprint,
            segment and segment.tags,
            getVolumeState(case.volume),
            modality,
            landmarks,
        )
        if self._last is None or self._last[0] != key:
            self._last = key, measureGland(segment, None, case.volume, case.fit.points)
        return self._last[1]

    def formatLabels(self, measured: Measurements) -> list[str]:
        return [
            f"{self._names[key]} {diameter.length_mm:.0f}" for key, diameter in measured.diameters.items()
        ]

    def draw(self, measured: Measurements) -> None:
        for (key, diameter), label in zip(
            measured.diameters.items(), self.formatLabels(measured), strict=True
        ):
            # At the apex, because the other two often end near the base.
            self._lines[key].show(diameter, label, atStart=key == "longitudinal")

    def goTo(self, case: Case) -> None:
        """Show the mid-sagittal plane and the widest axial slice of `case`, on which the diameters lie."""
        if diameters := self.measure(case).diameters:
            across, ap = diameters["transverse"], diameters["ap"]
            left = normalize_vectors(across.end - across.start)
            views.jumpSlicesTo(across.start + left * ((ap.start - across.start) @ left))

    def hide(self) -> None:
        for line in self._lines.values():
            line.hide()

    def remove(self) -> None:
        self._last = None
        for line in self._lines.values():
            line.remove()
