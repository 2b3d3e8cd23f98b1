"""Typed values that live in a scripted module node, and so are saved with the scene."""

import json
from typing import Any, Generic, TypeVar

from slicer.i18n import tr as _

from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.scene.nodes import Node

MODULE_NAME = "ProstateSSMSegmenter"
FORMAT_VERSION = 4
"""Format 2 adds kept slices and points that are not on the edge, 3 zones, and 4 declared roles."""

T = TypeVar("T")


class Stored:
    """Base of the classes whose attributes are `Value` and `Reference`."""

    def __init__(self, node: Node) -> None:
        self.node = node
        if int(node.GetParameter("formatVersion") or FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(_("This scene was saved by a newer release of the extension: update it."))
        node.SetParameter("formatVersion", str(FORMAT_VERSION))


class Value(Generic[T]):
    def __init__(self, default: T, storedAs: str = "") -> None:
        self._default, self._name = default, storedAs

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = self._name or name

    def __get__(self, stored: Stored, owner: type) -> T:
        text = stored.node.GetParameter(self._name)
        return json.loads(text) if text else self._default

    def __set__(self, stored: Stored, value: T) -> None:
        stored.node.SetParameter(self._name, json.dumps(value, separators=(",", ":")))


class Reference:
    """Another node, or None once that has left the scene."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, stored: Stored, owner: type) -> Any:
        return stored.node.GetNodeReference(self._name)

    def __set__(self, stored: Stored, node: Node | None) -> None:
        stored.node.SetNodeReferenceID(self._name, node.GetID() if node else None)
