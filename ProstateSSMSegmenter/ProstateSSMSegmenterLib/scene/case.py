"""What the scene stores of the work on one scan. Each scan has its own case, so nothing carries over."""

import slicer

from prostate_ssm.core.acquisition import describe_unsuitable_series
from prostate_ssm.core.provenance import Modality
from ProstateSSMSegmenterLib.scene.dicom import getAcquisitionTags
from ProstateSSMSegmenterLib.scene.error_model import hideReferenceIn3D
from ProstateSSMSegmenterLib.scene.hierarchy import getDicomModality
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass
from ProstateSSMSegmenterLib.scene.segments import Segment
from ProstateSSMSegmenterLib.scene.stored import Reference, Stored, Value
from ProstateSSMSegmenterLib.scene.subjects import isSameStudy
from ProstateSSMSegmenterLib.scene.volume_association import associateWithScan


class ScanDetails(Stored):
    """What the user has said about the scan. All its reading sessions share it."""

    chosenModality = Value("")
    psaText = Value("")
    studyName = Value[str | None](None)


class Fit(Stored):
    points = Reference()
    mesh = Value("soft")
    seconds = Value(0.0)
    start = Value("")
    """The contour that the points correct, packed. Empty where landmarks drive the fit."""
    fitted = Value[dict]({"indices": [], "labels": []})
    """The points that the segment was last fitted to, as voxel indices."""
    kept = Value[list]([])
    """The outlines of the kept slices, each a list of voxel indices."""
    keptElsewhere = Value[dict]({})
    """Those of segments that are no longer the output, by segment ID, should the user go back."""


class Output(Stored):
    segmentation = Reference()
    segmentId = Value("")
    fingerprint = Value("")
    """The segment's, when it was last written or taken as the start."""
    ownsSegment = Value(False)
    """Whether the case's points can make the segment again, so that it need not be kept."""

    @property
    def segment(self) -> Segment | None:
        return Segment.find(self.segmentation, self.segmentId)


class Compared(Stored):
    reference = Reference()
    referenceSegmentId = Value("")
    errorModel = Reference()
    isOn = Value(False, "isCompared")
    figures = Value[dict]({}, "comparison")
    """Those that go with the error model, and a digest of what they were measured on."""

    @property
    def showsErrors(self) -> bool:
        return bool(self.errorModel and self.errorModel.GetDisplayVisibility())


class Extras(Stored):
    consensus = Reference()
    consensusWeights = Value[list]([])
    classification = Reference()


class Export(Stored):
    scan = Reference()
    """The series that an export refers to, if not the case's own."""
    others = Value[list]([], "exportedSegments")
    """The node and segment ID of each segment that goes with the gland, besides the lesions."""
    excludedLesions = Value[list]([], "excludedLesions")
    """The node and segment ID of each lesion that does not."""
    showsPatient = Value(False)


_CASE_ATTRIBUTE = "ProstateSSM.Case"
_DICOM_MODALITIES = {"MR": Modality.MRI, "US": Modality.TRUS}


class Case(Stored):
    """Each blinded reading session has a case of its own, beside the scan's open one."""

    volume = Reference()
    session = Value[list]([], "sitting")
    isHidden = Value(False)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.fit, self.output, self.compared, self.extras = (
            Fit(node),
            Output(node),
            Compared(node),
            Extras(node),
        )
        self.export = Export(node)

    @classmethod
    def getAll(cls) -> list["Case"]:
        return [
            cls(node)
            for node in getNodesByClass("vtkMRMLScriptedModuleNode")
            if node.GetAttribute(_CASE_ATTRIBUTE)
        ]

    @classmethod
    def find(cls, volume: Node, session: list | None = None) -> "Case | None":
        found = (case for case in cls.getAll() if case.volume is volume and case.session == (session or []))
        return next(found, None)

    @classmethod
    def getOrCreate(cls, volume: Node, session: list | None = None) -> "Case":
        if case := cls.find(volume, session):
            return case
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetAttribute(_CASE_ATTRIBUTE, "1")
        case = cls(slicer.mrmlScene.AddNode(node))
        case.volume = volume
        case.session = session or []
        # The name may be all that says so, and the user may change that.
        ScanDetails(case.node).chosenModality = _DICOM_MODALITIES.get(getDicomModality(volume), "")
        return case

    @property
    def details(self) -> ScanDetails:
        """The user-entered modality, PSA and study name, which all cases of this scan share."""
        return ScanDetails(Case.getOrCreate(self.volume).node)

    @property
    def hasWork(self) -> bool:
        """Whether the case has a contour, a placed point or a PSA."""
        hasPoints = self.fit.points and self.fit.points.GetNumberOfDefinedControlPoints()
        return bool(self.output.segment or hasPoints or ScanDetails(self.node).psaText)

    @property
    def isManual(self) -> bool:
        """Whether the case is a study's manual protocol, where points are not fitted as they are placed."""
        return self.session[1:2] == ["manual"]

    def associateNodes(self) -> None:
        """Associate the case's nodes with its scan, so that they are shown only on it."""
        for node in (
            *self._getDisplayNodes(),
            self.output.segmentation,
            self.compared.reference,
            self.compared.errorModel,
        ):
            associateWithScan(node, self.volume)

    def setVisible(self, visible: bool) -> None:
        """Show the points and the segment, or hide all that belongs to the case."""
        self.isHidden = not visible
        for node in self._getDisplayNodes():
            node.SetDisplayVisibility(visible)
        if self.compared.errorModel:
            self.compared.errorModel.SetDisplayVisibility(False)
        if self.output.segment:
            self.output.segment.setVisible(visible)

    def hideErrors(self) -> None:
        """Show the contour again instead of its error colours."""
        if self.compared.showsErrors:
            self.setVisible(True)
            hideReferenceIn3D(None)

    def _getDisplayNodes(self) -> list[Node]:
        return list(filter(None, (self.fit.points, self.extras.consensus, self.extras.classification)))


def isSecondarySeries(volume: Node) -> bool:
    """Return whether the DICOM headers of `volume` show an MRI other than an axial T2, such as an ADC."""
    acquisition = getAcquisitionTags(volume)
    return acquisition.get("Modality") == "MR" and bool(describe_unsuitable_series(acquisition, "mri"))


def getCaseForScan(volume: Node, session: list) -> Case:
    """Return the case to work on while `volume` is the chosen scan.

    A series that is not an axial T2, such as an ADC map, shares the case of its study unless it has its own.
    """
    own = Case.find(volume, session)
    if not (session or (own and own.hasWork)) and isSecondarySeries(volume):
        for case in Case.getAll():
            if case.volume and not case.session and case.hasWork and isSameStudy(case.volume, volume):
                return case
    return own or Case.getOrCreate(volume, session)


def showOnly(shown: Case) -> None:
    """Show the case `shown`, and hide other cases that share its scan or its segmentation."""
    for case in Case.getAll():
        case.associateNodes()
        isAlongside = case.volume is shown.volume or case.output.segmentation is (
            shown.output.segmentation or False
        )
        if case.isHidden if case.node is shown.node else isAlongside and not case.isHidden:
            case.setVisible(case.node is shown.node)


def removeUnusedCases(keep: Case | None) -> None:
    """Remove empty reading sessions other than `keep`, and cases whose scan is gone.

    Their points and segments stay.
    """
    for case in Case.getAll():
        isEmptySession = case.session and not case.fit.points and not case.output.segmentation
        if case.volume is None or (isEmptySession and not (keep and case.node is keep.node)):
            slicer.mrmlScene.RemoveNode(case.node)


def getModality(volume: Node) -> Modality:
    """Return the modality that the user chose for `volume`, or else the DICOM one, or else MRI."""
    case = Case.find(volume)
    chosen = ScanDetails(case.node).chosenModality if case else ""
    return Modality(chosen or _DICOM_MODALITIES.get(getDicomModality(volume), Modality.MRI))
