"""Undo and redo of a case's points, which are stored as voxel indices so that they move with the scan."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from prostate_ssm.geometry.landmarks import PointSet
from ProstateSSMSegmenterLib.logic.fitting import POSITION_TOLERANCE_MM
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.nodes import Node

State = TypeVar("State")
MAX_STEPS = 1000


class History(Generic[State]):
    def __init__(self, state: State) -> None:
        self._past = [state]
        self._future: list[State] = []

    @property
    def current(self) -> State:
        return self._past[-1]

    @property
    def canUndo(self) -> bool:
        return len(self._past) > 1

    @property
    def canRedo(self) -> bool:
        return bool(self._future)

    def record(self, state: State) -> None:
        if state != self.current:
            self._past = [*self._past[-MAX_STEPS:], state]
            self._future.clear()

    def undo(self) -> State:
        self._future.append(self._past.pop())
        return self.current

    def redo(self) -> State:
        self._past.append(self._future.pop())
        return self.current


class Step(NamedTuple):
    points: dict
    kept: list
    start: str


def storePoints(points: PointSet, volume: Node) -> dict:
    """Return `points` as JSON values, in the voxel coordinates of `volume`."""
    return {"indices": coordinates.toVoxels(volume, points.positions).tolist(), "labels": list(points.labels)}


def restorePoints(stored: dict, volume: Node) -> PointSet:
    return PointSet(coordinates.fromVoxels(volume, np.reshape(stored["indices"], (-1, 3))), stored["labels"])


def matchStoredPoints(points: PointSet, stored: dict, volume: Node) -> bool:
    """Return whether `points` has the same labels and positions as `stored`."""
    other = restorePoints(stored, volume)
    isSameList = list(points.labels) == other.labels
    return isSameList and np.allclose(points.positions, other.positions, rtol=0, atol=POSITION_TOLERANCE_MM)
