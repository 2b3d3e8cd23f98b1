"""Signing off, exporting and reporting: the end of the main path."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from prostate_ssm.core.numbers import parse_psa
from prostate_ssm.core.subject import format_patient_label
from prostate_ssm.io.formats import DICOM_FORMATS, RTSTRUCT, SEG, SUFFIX_BY_FORMAT
from prostate_ssm.reporting.sentence import report_sentence
from ProstateSSMSegmenterLib.logic.exporting import (
    exportContour,
    findUnusedPath,
    getCaseLabel,
    isSignOffKept,
    saveReport,
)
from ProstateSSMSegmenterLib.logic.reviewing import setSigned
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.export_options import (
    chooseDirectory,
    listOtherSegments,
    listTickedSegments,
)
from ProstateSSMSegmenterLib.panel.form import (
    cleanTypedPath,
    focusField,
    requireAbsolutePath,
    setEditText,
    setItems,
    showText,
)
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.coordinates import getVolumeState
from ProstateSSMSegmenterLib.scene.dicom import createHeaderGetter, getDicomDisabledReason
from ProstateSSMSegmenterLib.scene.roles import getRole
from ProstateSSMSegmenterLib.scene.segment_reading import readSegmentContour

_FORMATS = [*DICOM_FORMATS, *(name for name in SUFFIX_BY_FORMAT if name not in DICOM_FORMATS)]
_DICOM_NAMES = {SEG: "DICOM SEG", RTSTRUCT: "RTSTRUCT"}
# Qt keeps a combo box item's flags under this role.
_FLAGS_ROLE, _CHOOSABLE = qt.Qt.UserRole - 1, 33


def _describeContents(case: Case) -> str:
    """Return what an export holds and leaves out, or "" if there is only the gland to export."""
    gland, exported = case.output.segment, listTickedSegments(case)
    omitted = [
        segment.name for segment in listOtherSegments(case) if segment not in exported and not segment.isEmpty
    ]
    if not (gland and (exported or omitted)):
        return ""
    names = [_("gland and zones") if gland.zones else _("gland")]
    names += [
        _("{name} (lesion)").format(name=e.name) if getRole(e) == "lesion" else e.name for e in exported
    ]
    text = _("Exports {names}.").format(names=", ".join(names))
    omission = _("Left out: {names}. See Export options.").format(names=", ".join(omitted))
    return f"{text} {omission}" if omitted else text


class FinishSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Finish")
        ui = self.ui
        self._contour: object = None
        self._approvalWarning: tuple[object, str] = None, ""
        context.askForName = partial(focusField, ui.reviewerEdit)
        self.connectAction(
            ui.reviewerEdit, "textEdited(QString)", lambda name: setattr(context, "reviewer", name)
        )
        self.connectAction(ui.signButton, "clicked(bool)", self._setSignOff)
        self.connectAction(
            ui.formatCombo,
            "activated(int)",
            lambda row: setattr(context.settings, "exportFormat", _FORMATS[row]),
        )
        self.onClick(ui.exportButton, self._exportContour)
        self.onClick(ui.copyButton, self._copySentence)
        self.onClick(ui.reportButton, self._saveReport)

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        reason = self.getUnblindedDisabledReason() or self.getNoContourReason()
        for button in (ui.signButton, ui.exportButton, ui.copyButton, ui.reportButton):
            self.setEnabledWithReason(button, reason)
        setEditText(ui.reviewerEdit, self.context.reviewer)
        self._showFormats(case)
        if (contour := case and case.output.fingerprint) != self._contour:
            self._contour = contour
            self.clearMessages()
        ui.signButton.checked = False
        ui.patientLabel.text = (
            format_patient_label(createHeaderGetter(case.volume)) or getCaseLabel(case.volume) if case else ""
        )
        signed = self.context.diameters.measure(case).review.signed if case and not reason else None
        ui.signButton.checked = signed is not None
        ui.signButton.text = _("Signed off") if signed else _("Sign off")
        if signed:
            ui.patientLabel.text += "\n" + signed.describe("").strip()
        showText(ui.contentsLabel, _describeContents(case) if case and not reason else "")
        showText(ui.approvalLabel, self._getApprovalWarning(case) if case and signed else "")

    def _getApprovalWarning(self, case: Case) -> str:
        """Return why the export of a signed gland will not count as reviewed, or "" if it will."""
        gland, scan, exported = case.output.segment, case.export.scan, listTickedSegments(case)
        assert gland
        isRtstruct = self.getChosenFormat() == RTSTRUCT
        states = [(segment, segment.name, segment.version, segment.tags) for segment in (gland, *exported)]
        key = (states, isRtstruct, getVolumeState(case.volume), scan and getVolumeState(scan))
        if self._approvalWarning[0] != key:
            unsignedNames = [
                segment.name for segment in exported if not readSegmentContour(segment).review.signed
            ]
            warning = ""
            if scan and not isSignOffKept(gland, scan):
                warning = _(
                    "Resampling onto {scan} changes the contour, so the export will not be signed off, and "
                    "an RTSTRUCT will be UNAPPROVED."
                ).format(scan=scan.GetName())
            elif unsignedNames and isRtstruct:
                warning = _(
                    "The RTSTRUCT will be UNAPPROVED, since the sign-off does not cover {names}. Take the "
                    "sign-off back and sign again."
                ).format(names=", ".join(unsignedNames))
            self._approvalWarning = key, warning
        return self._approvalWarning[1]

    def _showFormats(self, case: Case | None) -> None:
        """Fill the format combo box, with the DICOM formats disabled unless the scan is DICOM."""
        combo, reason = (
            self.ui.formatCombo,
            getDicomDisabledReason(case.export.scan or case.volume) if case else "",
        )
        off = _("{format}: needs a DICOM scan")
        names = [
            f".{name}"
            if name not in _DICOM_NAMES
            else off.format(format=_DICOM_NAMES[name])
            if reason
            else _DICOM_NAMES[name]
            for name in _FORMATS
        ]
        setItems(combo, names, _FORMATS.index(self.getChosenFormat()))
        for row in range(len(DICOM_FORMATS)):
            combo.setItemData(row, 0 if reason else _CHOOSABLE, _FLAGS_ROLE)
        combo.toolTip = reason or _("The format of the export.")
        combo.view().minimumWidth = combo.view().sizeHintForColumn(0) + 8

    def getChosenFormat(self) -> str:
        """Return the selected export format, or "seg.nrrd" if that is DICOM and the scan is not."""
        case, chosen = self.context.case, self.context.settings.exportFormat
        isOff = case and chosen in DICOM_FORMATS and getDicomDisabledReason(case.export.scan or case.volume)
        return "seg.nrrd" if isOff else chosen

    def _setSignOff(self, isOn: bool) -> None:
        self.context.stopPlacing()
        gland, reviewer = self.requireCurrentSegment(), self.context.requireReviewer() if isOn else None
        for segment in (gland, *listTickedSegments(self.work.case)):
            setSigned(segment, reviewer)

    def _exportContour(self) -> None:
        """Export the gland and the ticked segments to a new file, or into the DICOM database."""
        segment, case, settings, format = (
            self.requireCurrentSegment(),
            self.work.case,
            self.context.settings,
            self.getChosenFormat(),
        )
        path = None
        if not (settings.toDatabase and format in DICOM_FORMATS):
            if not cleanTypedPath(settings.exportFolder) and not chooseDirectory(self):
                return
            path = findUnusedPath(self._getExportDirectory(), getCaseLabel(case.volume), format)
        if format == SEG:
            packages.ensureInstalled(packages.DICOM_SEG)
        written = exportContour(
            segment,
            path,
            case.export.scan or case.volume,
            case.fit.points,
            format=format,
            name=settings.structureName.strip() or None,
            kind=settings.structureKind,
            others=listTickedSegments(case),
        )
        self._showWrittenFiles(written)

    def _copySentence(self) -> None:
        self.requireCurrentSegment()
        case = self.work.case
        measured = replace(self.context.diameters.measure(case), psa_ng_ml=parse_psa(case.details.psaText))
        qt.QApplication.clipboard().setText(report_sentence(measured))
        showText(self.ui.noticeLabel, _("The sentence is on the clipboard."))

    def _saveReport(self) -> None:
        segment, case, settings = self.requireCurrentSegment(), self.work.case, self.context.settings
        psa, isDicom, path = parse_psa(case.details.psaText), not getDicomDisabledReason(case.volume), None
        if not (settings.toDatabase and isDicom):
            directory = self._getExportDirectory() if cleanTypedPath(settings.exportFolder) else Path.home()
            kinds = [_("PDF (*.pdf)"), *[_("PDF in the scan's DICOM study (*.dcm)")] * isDicom]
            offered = findUnusedPath(directory, f"{getCaseLabel(case.volume)}_report", "pdf")
            if not (
                chosen := qt.QFileDialog.getSaveFileName(
                    self.widget, _("Save report"), str(offered), ";;".join(kinds)
                )
            ):
                return
            path = Path(chosen if Path(chosen).suffix.lower() in (".pdf", ".dcm") else f"{chosen}.pdf")
        # The dialog has asked before replacing the very file that it returned.
        isAgreed = path is not None and path == Path(chosen)
        showPatient = case.export.showsPatient and isDicom
        saveReport(
            segment, path, case.volume, case.fit.points, psa=psa, showPatient=showPatient, overwrite=isAgreed
        )
        self._showWrittenFiles([path] if path else [])

    def _getExportDirectory(self) -> Path:
        return requireAbsolutePath(self.context.settings.exportFolder, _("the folder under Export options"))

    def _showWrittenFiles(self, written: list[Path]) -> None:
        names = ", ".join(path.name for path in written)
        message = (
            _("Wrote {names} in {directory}.").format(names=names, directory=written[0].parent)
            if written
            else ""
        )
        showText(self.ui.noticeLabel, message or _("Added to the scan's study in the DICOM database."))
