"""Where the contour goes, or which existing one is selected."""

import slicer
from slicer.i18n import tr as _

from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import setItems
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.scene.segments import getSegments


class OutputSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Output")
        self._segmentIds: list[str] = []
        ui = self.ui
        ui.outputSelector.setMRMLScene(slicer.mrmlScene)
        self.connectAction(
            ui.outputSelector, "nodeActivated(vtkMRMLNode*)", lambda node: self.work.chooseOutput(node)
        )
        self.connectAction(
            ui.segmentCombo, "activated(int)", lambda row: self.work.chooseSegment(self._segmentIds[row])
        )

    def cleanup(self) -> None:
        self.ui.outputSelector.setMRMLScene(None)

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        ui.outputSelector.setCurrentNode(case.output.segmentation if case else None)
        self.setEnabledWithReason(ui.outputSelector, self.getUnblindedDisabledReason())
        segments = getSegments(case.output.segmentation) if case and case.output.segmentation else []
        self._segmentIds = ["", *(segment.id for segment in segments)]
        current = self._segmentIds.index(case.output.segmentId) if case and case.output.segment else 0
        setItems(ui.segmentCombo, [_("New segment"), *(segment.name for segment in segments)], current)
        isOpen = case is not None and not case.session
        ui.segmentCombo.visible = ui.segmentLabel.visible = isOpen and len(segments) > bool(current)
