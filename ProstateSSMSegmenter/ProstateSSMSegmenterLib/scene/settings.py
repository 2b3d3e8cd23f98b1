"""The panel's settings that belong to no one scan."""

import slicer

from prostate_ssm.core.model import DEFAULT_METHOD
from prostate_ssm.metrics.compare import DEFAULT_TOLERANCE_MM
from prostate_ssm.metrics.error_surface import DEFAULT_LIMIT_MM
from ProstateSSMSegmenterLib.scene.stored import MODULE_NAME, Reference, Stored, Value

# An observer closes one scene after another, and must stay blinded throughout.
_KEPT_BETWEEN_SCENES = (
    "method",
    "modelPath",
    "blinded",
    "protocol",
    "observer",
    "repeat",
    "studyPath",
    "trainingCases",
    *("zones", "exportFormat", "exportFolder", "toDatabase", "structureName", "structureKind"),
)


class Settings(Stored):
    isInUse = Value(False)
    """False again once the scene has been closed."""
    volume = Reference()
    knownScans = Value[list]([])
    """The IDs of the scans that were loaded when one was last chosen."""
    method = Value[str](DEFAULT_METHOD)
    modelPath = Value("")
    zones = Value(False)
    showDiameters = Value(True)
    blinded = Value(False)
    protocol = Value("manual")
    observer = Value("")
    repeat = Value(1)
    studyPath = Value("")
    trainingCases = Value("")
    signed = Value(False)
    limitMm = Value(DEFAULT_LIMIT_MM)
    percentile = Value(95)
    toleranceMm = Value(DEFAULT_TOLERANCE_MM)
    exportFormat = Value("seg")
    exportFolder = Value("")
    toDatabase = Value(False)
    structureName = Value("")
    structureKind = Value("organ")

    @classmethod
    def fromScene(cls) -> "Settings":
        node = slicer.mrmlScene.GetSingletonNode(MODULE_NAME, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetName(MODULE_NAME)
            node.SetSingletonTag(MODULE_NAME)
            node.SetAttribute("ModuleName", MODULE_NAME)
            node = slicer.mrmlScene.AddNode(node)
        return cls(node)

    def getPersistentValues(self) -> dict[str, object]:
        """Return the values that persist when the scene is closed."""
        return {name: getattr(self, name) for name in _KEPT_BETWEEN_SCENES}

    def update(self, values: dict[str, object]) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    @property
    def session(self) -> list:
        """Who contours, how and for which time; empty unless blinded."""
        return [self.observer.strip(), self.protocol, self.repeat] if self.blinded else []
