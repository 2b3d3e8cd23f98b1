"""Volume, flags, PI-RADS diameters and PSA density."""

from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core.numbers import parse_psa
from prostate_ssm.core.quality import Flag
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.metrics.measurements import Measurements
from ProstateSSMSegmenterLib.logic.reviewing import setOverruled
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import setEditText, showText
from ProstateSSMSegmenterLib.panel.section import Section


class MeasurementsSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Measurements")
        self._hasFailed = False
        self.connectAction(self.ui.psaEdit, "textEdited(QString)", self._setPsa)
        self.connectAction(self.ui.diametersCheck, "clicked(bool)", self._setDrawn)
        self.connectAction(self.ui.overruleButton, "clicked(bool)", self._overrule)

    def leaveCase(self) -> None:
        # Making the lines anew would take a quarter of the time from one case to the next.
        (self.context.diameters.hide if self.context.worklist else self.context.diameters.remove)()

    def cleanup(self) -> None:
        self.context.diameters.remove()

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        psaText = case.details.psaText if case else ""
        setEditText(ui.psaEdit, psaText)
        ui.psaEdit.enabled = case is not None
        ui.diametersCheck.checked = self.context.settings.showDiameters
        if self._hasFailed:
            self.clearMessages()
        measured, self._hasFailed = None, True
        try:
            measured = (
                self.context.diameters.measure(case) if case and not self.getNoContourReason() else None
            )
            self._hasFailed = False
        finally:
            self._showSizes(measured)
            self._drawDiameters(measured)
            self._showDensities(measured, psaText)

    def _showSizes(self, measured: Measurements | None) -> None:
        ui = self.ui
        showText(ui.emptyLabel, "" if measured else _("No contour yet."))
        showText(ui.volumeLabel, _("{volume:.1f} mL").format(volume=measured.volume_ml) if measured else "")
        self._showFlags(measured)
        self._showQualityEstimate(measured)
        diameters = ellipsoid = ""
        if measured and measured.diameters:
            lengths = " × ".join(self.context.diameters.formatLabels(measured))
            diameters = _("{lengths} mm").format(lengths=lengths)
            ellipsoid = _("Ellipsoid: {volume:.1f} mL").format(volume=measured.ellipsoid_volume_ml)
        elif measured:
            diameters = _("On TRUS the diameters need the three landmarks.")
        showText(ui.diametersLabel, diameters)
        showText(ui.ellipsoidLabel, ellipsoid)
        ui.diametersCheck.visible = bool(ellipsoid)

    def _showFlags(self, measured: Measurements | None) -> None:
        warnings = {
            Flag.DOUBTFUL: _("Doubtful: check the outline on every slice."),
            Flag.CUT_OFF: _("Cut off by the field of view: the volume may be too small."),
        }
        lines = (
            [*(warnings[flag] for flag in measured.flags), *measured.review.overrulings] if measured else []
        )
        showText(self.ui.flagsLabel, "\n".join(lines))
        self.ui.overruleButton.visible = bool(lines) and not self.context.settings.blinded
        self.ui.overruleButton.checked = bool(measured and lines and not measured.flags)

    def _showQualityEstimate(self, measured: Measurements | None) -> None:
        text = ""
        if measured and measured.volume_interval_ml:
            low, high = measured.volume_interval_ml
            text = _(
                "9 times in 10 a reader gets {low:.0f} to {high:.0f} mL. Expected Dice {dice:.2f}."
            ).format(low=low, high=high, dice=measured.expected_dice)
            if measured.quality and (positions := measured.quality.uncertain_positions):
                slices = Slices.from_image(self.work.grid)
                numbers = sorted(
                    {
                        round(height / (slices.thickness_mm or 1)) + 1
                        for height in slices.compute_heights(np.array(positions))
                    }
                )
                text += " " + _("Check slices {numbers}, in orange.").format(
                    numbers=", ".join(map(str, numbers))
                )
        elif measured and measured.provenance.is_automatic:
            text = _("This model gives no volume interval or expected Dice.")
        showText(self.ui.trustLabel, text)

    def _overrule(self, isOn: bool) -> None:
        """Overrule one flag for each press, so that each is a separate decision, or reinstate all."""
        segment = self.requireCurrentSegment()
        measured = self.context.diameters.measure(self.work.case)
        for flag in measured.flags[-1:] if isOn else measured.review.overruled:
            setOverruled(segment, flag, self.context.requireReviewer() if isOn else None)

    def _drawDiameters(self, measured: Measurements | None) -> None:
        # The lines would hide the edge that the user is looking for.
        isEnabled = self.context.settings.showDiameters and not self.context.placeMode
        if measured and measured.diameters and isEnabled and not self.work.case.compared.showsErrors:
            self.context.diameters.draw(measured)
        else:
            self.context.diameters.hide()

    def _showDensities(self, measured: Measurements | None, psaText: str) -> None:
        """Show the PSA density and the zone volumes, or why there is no density."""
        try:
            psa, density = parse_psa(psaText), ""
        except InputError as error:
            psa, density = None, str(error)
        measured, zones = measured and replace(measured, psa_ng_ml=psa), ""
        if measured and measured.psa_density is not None:
            density = _("Density: {density:.3f} ng/mL/mL").format(density=measured.psa_density)
            if measured.psa_density_interval:
                density += " " + _("({:.2f}–{:.2f})").format(*measured.psa_density_interval)
        elif measured and psa is not None:
            density = _("Density withheld: the gland is cut off.")
        if measured and measured.zones_ml:
            zones = _("Transition {transition:.1f} mL, peripheral {peripheral:.1f} mL").format(
                **measured.zones_ml
            )
            if measured.transition_psa_density is not None:
                zones += _("; TZ density {density:.3f}").format(density=measured.transition_psa_density)
        self.ui.densityLabel.text = density
        showText(self.ui.zonesLabel, zones)

    def _setDrawn(self, drawn: bool) -> None:
        """Store whether the diameters are drawn, and if so move the views to them."""
        self.context.settings.showDiameters = drawn
        if drawn and not self.getNoContourReason():
            self.context.diameters.goTo(self.work.case)

    def _setPsa(self, text: str) -> None:
        self.work.case.details.psaText = text
