"""Slicer's entry file. Slicer imports it at every start, so the rest is imported when it is first used."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from prostate_ssm.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from prostate_ssm.metrics.compare import Comparison
    from prostate_ssm.metrics.measurements import Measurements
    from ProstateSSMSegmenterLib.panel.panel import Panel

Node = Any


class ProstateSSMSegmenter(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Prostate SSM Segmenter")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Colors", "Markups", "Models", "SampleData", "Segmentations"]
        parent.contributors = ["The ProstateSSMSegmenter developers"]
        parent.helpText = _(
            "Contours the prostate on T2-weighted MRI with one button, and on MRI or 3D ultrasound from a "
            "few points. Measures the gland, and compares contours. Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The bundled models were trained on the NCI-ISBI 2013, PROMISE12 and PROSTATEx data sets, and "
            "are for research use. The model card gives the credits and terms."
        )
        slicer.app.connect("startupCompleted()", self.onStartupCompleted)

    def onStartupCompleted(self) -> None:
        from SampleData import SampleDataLogic

        from ProstateSSMSegmenterLib.scene.watcher import watchScene

        watchScene()
        SampleDataLogic.registerCustomSampleDataSource(
            category="ProstateSSMSegmenter",
            sampleName="SyntheticProstateT2",
            uris=Path(self.resourcePath("SyntheticProstateT2.nrrd")).absolute().as_uri(),
            fileNames="SyntheticProstateT2.nrrd",
            nodeNames="SyntheticProstateT2",
            thumbnailFileName=self.resourcePath("Icons/SyntheticProstateT2.png"),
        )


class ProstateSSMSegmenterWidget(ScriptedLoadableModuleWidget):
    panel: "Panel"

    def setup(self) -> None:
        from ProstateSSMSegmenterLib.panel.panel import Panel

        super().setup()
        self.panel = Panel()
        self.layout.addWidget(self.panel.widget)
        if self.parent.isEntered:  # Reload makes a new widget, and does not enter it.
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class ProstateSSMSegmenterLogic(ScriptedLoadableModuleLogic):
    """The module's operations on nodes, for scripts. Bad input raises prostate_ssm.InputError.

    A contour is a segmentation, label map, model or point list node, or a (segmentation, segment ID) pair.
    Without an output node, repeating a call reuses the node that it made. A result that has been edited
    since is first copied into a segmentation of its own. Segments made elsewhere are left alone.
    """

    def segment(
        self,
        volumeNode: Node,
        segmentationNode: Node | None = None,
        *,
        method: str | None = None,
        model: str | Path | None = None,
        zones: bool = False,
        progress: Progress = ignore_progress,
    ) -> Node:
        """Segment a scan with no user input, and return the segmentation node."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.segment(volumeNode, segmentationNode, method, model, zones, progress)

    def fitPoints(
        self,
        markupsNode: Node,
        volumeNode: Node | None = None,
        modality: str | None = None,
        segmentationNode: Node | None = None,
        *,
        mesh: str = "soft",
        model: str | Path | None = None,
    ) -> Node:
        """Fit a gland to points, three of them labelled apex, base and posterior."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.fitPoints(markupsNode, volumeNode, modality, segmentationNode, mesh, model)

    def refine(
        self,
        contour: Node,
        markupsNode: Node,
        volumeNode: Node | None = None,
        segmentationNode: Node | None = None,
    ) -> Node:
        """A copy of a contour, corrected near the points.

        A point is on the edge, unless its label is `outside`, `inside`, `end` or `keep N`.
        """
        from ProstateSSMSegmenterLib.logic import operations

        return operations.refineContour(contour, markupsNode, volumeNode, segmentationNode)

    def keepSlice(
        self, contour: Node, markupsNode: Node, position: Sequence[float], volumeNode: Node | None = None
    ) -> None:
        """Add the outline on the slice through a RAS position to the points, so that fits hold it."""
        from ProstateSSMSegmenterLib.logic import operations

        operations.keepSlice(contour, markupsNode, position, volumeNode)

    def measure(
        self,
        contour: Node,
        psa: float | None = None,
        volumeNode: Node | None = None,
        markupsNode: Node | None = None,
    ) -> "Measurements":
        """Volume, PI-RADS diameters and PSA density. On TRUS the diameters need the landmarks."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.measure(contour, psa, volumeNode, markupsNode)

    def setRole(self, contour: Node, role: str) -> None:
        """Declare a segment's role: "gland", "lesion", "transition", "peripheral" or "other"."""
        from ProstateSSMSegmenterLib.logic import operations

        operations.setSegmentRole(contour, role)

    def signOff(self, contour: Node, reviewer: str | None) -> None:
        """Record who has reviewed a segment, and when. None takes that back, as does any change to it."""
        from ProstateSSMSegmenterLib.logic import operations

        operations.signOff(contour, reviewer)

    def overrule(self, contour: Node, flag: str, reviewer: str | None) -> None:
        """Record that a flag, "cut-off" or "doubtful", is false. None lets it stand again."""
        from ProstateSSMSegmenterLib.logic import operations

        operations.overrule(contour, flag, reviewer)

    def export(
        self,
        contour: Node,
        path: str | Path | None,
        volumeNode: Node | None = None,
        *,
        format: str | None = None,
        name: str | None = None,
        kind: str | None = None,
        others: Sequence[Node] = (),
        lesions: bool = True,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write a contour against a scan, by default its own. With no path, into the DICOM database.

        The lesions of its segmentation go with it unless `lesions` is False, and so do `others`.
        """
        from ProstateSSMSegmenterLib.logic import operations

        return operations.export(
            contour,
            path,
            volumeNode,
            others,
            lesions,
            format=format,
            name=name,
            kind=kind,
            overwrite=overwrite,
        )

    def saveReport(
        self,
        contour: Node,
        path: str | Path | None,
        volumeNode: Node | None = None,
        *,
        psa: float | None = None,
        case: str | None = None,
        showPatient: bool = False,
        overwrite: bool = False,
    ) -> "Measurements":
        """Write the one-page report as .pdf or .dcm. With no path it goes into the DICOM database."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.writeReport(
            contour, path, volumeNode, psa=psa, case=case, showPatient=showPatient, overwrite=overwrite
        )

    def compare(
        self, contour: Node, reference: Node, percentile: float = 95, toleranceMm: float = 2.0
    ) -> "Comparison":
        from ProstateSSMSegmenterLib.logic import operations

        return operations.compareContours(contour, reference, percentile, toleranceMm)

    def errorSurface(
        self,
        segmentationNode: Node,
        referenceNode: Node,
        modelNode: Node | None = None,
        *,
        signed: bool = False,
        limitMm: float | None = None,
    ) -> Node:
        """A model of a contour, coloured by its distance to a reference, with a legend."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.createErrorSurface(segmentationNode, referenceNode, signed, limitMm, modelNode)

    def consensus(
        self, contours: Sequence[Node], volumeNode: Node | None = None
    ) -> tuple[Node, tuple[float, ...]]:
        """A new segmentation node that merges the contours, and the weight of each."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.createConsensus(contours, volumeNode)

    def runStudy(
        self,
        listPath: str | Path,
        folder: str | Path | None = None,
        *,
        overwrite: bool = False,
        progress: Progress = ignore_progress,
    ) -> Path:
        """Analyse an observer study, and return the path of its report. This needs matplotlib."""
        from ProstateSSMSegmenterLib.logic import operations

        return operations.runStudy(listPath, folder, overwrite, progress)

    def addSyntheticScan(self) -> Node:
        from ProstateSSMSegmenterLib.logic import sample

        return sample.addSyntheticScan()[0]


class ProstateSSMSegmenterTest(ScriptedLoadableModuleTest):
    """Works offline, and leaves the scene as it found it."""

    def test_theMainPathWorksThroughThePanel(self) -> None:
        from ProstateSSMSegmenterLib.panel.self_test import runSelfTest

        runSelfTest(self, "ProstateSSMSegmenter")
