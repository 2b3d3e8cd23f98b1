"""What the panel needs of a list of cases, be it a cohort's or an observer's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import SimpleITK as sitk

from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.nodes import Node, isInScene
from ProstateSSMSegmenterLib.scene.scans import addScan, removeScan
from ProstateSSMSegmenterLib.scene.settings import Settings


class Worklist(ABC):
    def __init__(self) -> None:
        self.currentIndex = 0
        self.problem = ""
        """Why the current case is not in the scene."""
        self.notice = ""
        self._volume: Node | None = None

    @property
    def volume(self) -> Node | None:
        """The scan of the current case, while it is in the scene."""
        return self._volume if isInScene(self._volume) else None

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def headings(self) -> list[str]: ...

    @property
    @abstractmethod
    def progressText(self) -> str:
        """A sentence on how many cases are done."""

    @abstractmethod
    def getRow(self, index: int) -> list[str]:
        """Return the cells of the case at `index`: its name, its state and further columns."""

    @abstractmethod
    def getNeighbourIndices(self, step: int) -> Sequence[int]:
        """Return the indices that Next (`step` 1) or Previous (-1) can go to, the nearest first."""

    @abstractmethod
    def goTo(self, indices: Sequence[int], reviewer: str) -> None:
        """Open the first available case of `indices`. Raise and stay if the current work would be lost."""

    @abstractmethod
    def accept(self, work: SegmentationController, reviewer: str) -> None:
        """Accept the current case, and open the next one that is still to do."""

    @abstractmethod
    def saveBeforeClose(self) -> None:
        """Save what can be saved without the user's confirmation, before the list or the scene is closed."""

    @abstractmethod
    def close(self, unload: bool) -> None: ...

    def _addScan(self, image: sitk.Image, name: str) -> Node:
        self._volume = volume = addScan(image, name)
        settings = Settings.fromScene()
        settings.volume, settings.knownScans = volume, [*settings.knownScans, volume.GetID()]
        Case.getOrCreate(volume).details.studyName = name
        views.showVolume(volume, everywhere=True)
        return volume

    def _unload(self) -> None:
        if self.volume:
            removeScan(self.volume)
        self._volume, self.problem = None, ""
