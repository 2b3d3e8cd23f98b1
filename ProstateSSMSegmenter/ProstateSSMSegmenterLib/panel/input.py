"""The scan and its type."""

import slicer
from slicer.i18n import tr as _

from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import showText
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.case import getCaseForScan, getModality
from ProstateSSMSegmenterLib.scene.nodes import Node, getShownVolume
from ProstateSSMSegmenterLib.scene.scans import choosePreferredScan, listSceneScans
from ProstateSSMSegmenterLib.scene.subjects import SubjectMatch, matchSubjects


class InputSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Input")
        ui = self.ui
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        # currentNodeChanged would also fire when a selector jumps off a deleted node.
        self.connectAction(ui.volumeSelector, "nodeActivated(vtkMRMLNode*)", self._chooseVolume)
        self.onClick(ui.mriButton, lambda: self._chooseModality("mri"))
        self.onClick(ui.trusButton, lambda: self._chooseModality("trus"))

    def cleanup(self) -> None:
        self.ui.volumeSelector.setMRMLScene(None)

    def resolveInputVolume(self) -> Node | None:
        """Return the scan to work on, and record the scene's scans as known.

        After a load it is the preferred new scan, which is then shown. The chosen scan stays if it has a
        contour and the new one is of the same subject.
        """
        settings, shown, scans = self.context.settings, getShownVolume(), listSceneScans()
        ids = [scan.GetID() for scan in scans]
        known = [scanId for scanId in ids if scanId in settings.knownScans]
        chosen = settings.volume
        if chosen not in scans or (shown and shown in scans and shown.GetID() not in known):
            latest = shown if shown in scans else next(iter(scans), None)
            currentSegment = chosen in scans and getCaseForScan(chosen, []).output.segment
            if currentSegment and matchSubjects(chosen, latest) is SubjectMatch.SAME:
                settings.knownScans = ids
                return chosen
            chosen = latest and choosePreferredScan(latest, scans)
            if chosen and chosen is not latest and chosen.GetID() not in known:
                views.showVolume(chosen, everywhere=True)
            known = ids
        settings.knownScans = known
        return chosen

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        if case:
            ui.volumeSelector.setCurrentNode(self.context.settings.volume)
        (ui.trusButton if case and getModality(case.volume) == "trus" else ui.mriButton).checked = True
        ui.mriButton.enabled = ui.trusButton.enabled = case is not None
        shown = getShownVolume()
        isOther = (
            case is not None
            and shown is not None
            and matchSubjects(case.volume, shown) is not SubjectMatch.SAME
        )
        warning = _("The views show {name}, not the scan chosen here.")
        showText(ui.viewsLabel, warning.format(name=shown.GetName()) if shown and isOther else "")

    def _chooseVolume(self, volume: Node) -> None:
        settings = self.context.settings
        settings.volume, settings.knownScans = volume, [*settings.knownScans, volume.GetID()]
        views.showVolume(volume, everywhere=True)

    def _chooseModality(self, modality: str) -> None:
        if modality != getModality(self.work.case.volume):
            self.work.case.details.chosenModality = modality
            self.work.refitLandmarks()
