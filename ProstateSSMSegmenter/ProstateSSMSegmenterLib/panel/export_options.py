"""Where an export goes, and what it holds."""

import qt
import slicer
from slicer.i18n import tr as _

from prostate_ssm.core.structure import KINDS
from ProstateSSMSegmenterLib.logic.exporting import getCaseLabel
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import Widget, cleanTypedPath, setEditText, setItems
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.contours import getSourceName
from ProstateSSMSegmenterLib.scene.dicom import getDicomDisabledReason
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass
from ProstateSSMSegmenterLib.scene.roles import ASSIGNABLE_ROLES, getRole, setRole
from ProstateSSMSegmenterLib.scene.segments import Segment, getSegments
from ProstateSSMSegmenterLib.scene.subjects import SubjectMatch, matchSubjects
from ProstateSSMSegmenterLib.scene.volume_association import getReferenceVolume


def listOtherSegments(case: Case) -> list[Segment]:
    """Return the segments besides the gland of `case`, including those shown on any series of its study."""
    own = case.output.segment
    nodes = (
        node
        for node in getNodesByClass("vtkMRMLSegmentationNode")
        if node is case.output.segmentation
        or (
            node.GetDisplayVisibility()
            and getReferenceVolume(node)
            and matchSubjects(case.volume, getReferenceVolume(node)) is SubjectMatch.SAME
        )
    )
    taken = [own, *own.zones.values()] if own else []
    return [segment for node in nodes for segment in getSegments(node) if segment not in taken]


def listTickedSegments(case: Case) -> list[Segment]:
    return [
        segment for segment in listOtherSegments(case) if _isTicked(case, segment) and not segment.isEmpty
    ]


def _isTicked(case: Case, segment: Segment) -> bool:
    if getRole(segment) == "lesion":
        return _getSegmentKey(segment) not in case.export.excludedLesions
    return _getSegmentKey(segment) in case.export.others


def chooseDirectory(section: Section) -> bool:
    settings = section.context.settings
    directory = qt.QFileDialog.getExistingDirectory(
        section.widget, _("Export into"), cleanTypedPath(settings.exportFolder)
    )
    settings.exportFolder = directory or settings.exportFolder
    return bool(directory)


def _getSegmentKey(segment: Segment) -> list[str]:
    return [segment.node.GetID(), segment.id]


class ExportOptionsSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "ExportOptions")
        ui = self.ui
        self._others: list[Segment] = []
        ui.scanSelector.setMRMLScene(slicer.mrmlScene)
        self.connectAction(
            ui.caseEdit,
            "textEdited(QString)",
            lambda name: setattr(self.work.case.details, "studyName", name),
        )
        self.onClick(ui.folderButton, lambda: setattr(context.settings, "toDatabase", False))
        self.onClick(ui.databaseButton, lambda: setattr(context.settings, "toDatabase", True))
        self.onSetting(ui.folderEdit, "textEdited(QString)", "exportFolder")
        self.connectAction(ui.folderBrowse, "clicked()", lambda: chooseDirectory(self))
        self.onSetting(ui.nameEdit, "textEdited(QString)", "structureName")
        self.connectAction(
            ui.kindCombo,
            "activated(int)",
            lambda row: setattr(context.settings, "structureKind", list(KINDS)[row]),
        )
        self.connectAction(ui.scanSelector, "nodeActivated(vtkMRMLNode*)", self._chooseScan)
        ui.othersList.connect("itemSelectionChanged()", context.scheduleRefresh)
        self.connectAction(ui.roleCombo, "activated(int)", self._chooseRole)
        self.connectAction(ui.othersList, "itemChanged(QListWidgetItem*)", self._storeTickedState)
        self.connectAction(
            ui.patientCheck,
            "clicked(bool)",
            lambda isOn: setattr(self.work.case.export, "showsPatient", isOn),
        )

    def cleanup(self) -> None:
        self.ui.scanSelector.setMRMLScene(None)

    def refresh(self) -> None:
        ui, case, settings = self.ui, self.context.case, self.context.settings
        scan = case and (case.export.scan or case.volume)
        setEditText(ui.caseEdit, (case and case.details.studyName) or "")
        ui.caseEdit.placeholderText = getCaseLabel(case.volume) if case else ""
        setEditText(ui.folderEdit, settings.exportFolder)
        setEditText(ui.nameEdit, settings.structureName)
        setItems(
            ui.kindCombo,
            [_("Organ"), *map(str.upper, list(KINDS)[1:])],
            list(KINDS).index(settings.structureKind),
        )
        ui.scanSelector.setCurrentNode(scan)
        for widget in (ui.caseEdit, ui.scanSelector):
            self.setEnabledWithReason(widget, self.getNoScanReason())
        self.setEnabledWithReason(ui.databaseButton, self.getNoScanReason() or getDicomDisabledReason(scan))
        (
            ui.databaseButton if settings.toDatabase and ui.databaseButton.enabled else ui.folderButton
        ).checked = True
        self.setEnabledWithReason(
            ui.patientCheck, getDicomDisabledReason(case.volume) if case else self.getNoScanReason()
        )
        ui.patientCheck.checked = bool(case and case.export.showsPatient)
        self._showOthers(case)

    def _showOthers(self, case: Case | None) -> None:
        """Fill the list of additional segments to export, and show the selected one's role."""
        listed = self.ui.othersList
        self._others = listOtherSegments(case) if case and not case.session else []
        names = [
            other.name if case and other.node is case.output.segmentation else getSourceName(other)
            for other in self._others
        ]
        if [listed.item(row).text() for row in range(listed.count)] != names:
            listed.clear()
            listed.addItems(names)
        for row, segment in enumerate(self._others):
            isTicked = case and _isTicked(case, segment)
            listed.item(row).setCheckState(qt.Qt.Checked if isTicked else qt.Qt.Unchecked)
        listed.visible = self.ui.label5.visible = bool(names)
        self.ui.roleCombo.visible = self.ui.roleLabel.visible = bool(names)
        if names:
            listed.currentRow = listed.currentRow if listed.currentRow >= 0 else len(names) - 1
            role = getRole(self._others[listed.currentRow])
            titles = [
                _("Another structure"),
                _("A lesion"),
                _("The transition zone"),
                _("The peripheral zone"),
            ]
            setItems(
                self.ui.roleCombo, titles, ASSIGNABLE_ROLES.index(role) if role in ASSIGNABLE_ROLES else 0
            )

    def _chooseRole(self, row: int) -> None:
        setRole(self._others[self.ui.othersList.currentRow], ASSIGNABLE_ROLES[row])

    def _storeTickedState(self, item: Widget) -> None:
        listed = self.ui.othersList
        export, segment = self.work.case.export, self._others[listed.row(item)]
        key, isTicked = _getSegmentKey(segment), item.checkState() == qt.Qt.Checked
        export.others = [other for other in export.others if other != key] + ([key] if isTicked else [])
        excluded = [lesion for lesion in export.excludedLesions if lesion != key]
        export.excludedLesions = excluded if isTicked else [*excluded, key]

    def _chooseScan(self, volume: Node) -> None:
        self.work.case.export.scan = None if volume is self.work.case.volume else volume
