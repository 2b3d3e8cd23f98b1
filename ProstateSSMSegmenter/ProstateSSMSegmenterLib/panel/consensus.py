"""Merging several contours, with the weight of each."""

from functools import partial

import qt
from slicer.i18n import tr as _

from prostate_ssm.metrics.consensus import Consensus
from ProstateSSMSegmenterLib.logic.comparing import addConsensus, prepareConsensus
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import showTable, showText
from ProstateSSMSegmenterLib.panel.section import WorkingSection
from ProstateSSMSegmenterLib.scene.contours import Source, getSourceName, listSceneSources


class ConsensusSection(WorkingSection):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Consensus")
        self._listed: list[tuple[Source, str]] = []
        self.ui.contourList.connect("itemChanged(QListWidgetItem*)", lambda: context.scheduleRefresh())
        self.onClick(self.ui.consensusButton, self._startConsensusTask)

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        reason = self.getUnblindedDisabledReason()
        listed = [] if reason else [(source, getSourceName(source)) for source in listSceneSources()]
        if listed != self._listed:
            ticked, self._listed = self._getTickedSources(), listed
            ui.contourList.clear()
            for source, name in listed:
                item = qt.QListWidgetItem(name)
                item.setCheckState(qt.Qt.Checked if source in ticked else qt.Qt.Unchecked)
                ui.contourList.addItem(item)
        if not reason and len(self._getTickedSources()) < 2:
            reason = _("Tick at least two contours.")
        self.setEnabledWithReason(
            ui.consensusButton, _("Merging…") if self.task.isRunning else reason, ui.consensusReason
        )
        rows = case.extras.consensusWeights if case and case.extras.consensus else []
        headings = [_("Contour"), _("Weight"), _("Distance")]
        showTable(ui.weightsTable, rows and [headings, *([n, f"{w:.0%}", f"{d:.2f} mm"] for n, w, d in rows)])

    def _getTickedSources(self) -> list[Source]:
        states = (self.ui.contourList.item(row).checkState() for row in range(len(self._listed)))
        return [
            source
            for (source, name), state in zip(self._listed, states, strict=True)
            if state == qt.Qt.Checked
        ]

    def _startConsensusTask(self) -> None:
        sources = self._getTickedSources()
        self.task.start(
            prepareConsensus(sources),
            partial(self._showConsensus, [getSourceName(source) for source in sources]),
        )

    def _showConsensus(self, names: list[str], merged: Consensus) -> None:
        if case := self.context.case:
            case.extras.consensus = addConsensus(merged, case.volume).node
            case.extras.consensusWeights = list(zip(names, merged.weights, merged.distances_mm, strict=True))
            notice = _("The result is the segmentation “{name}”.").format(
                name=case.extras.consensus.GetName()
            )
            showText(self.ui.noticeLabel, " ".join([notice, *merged.notes]))
