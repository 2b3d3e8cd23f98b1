"""Which segments of a segmentation node are glands and zones, stored by segment ID as a node attribute."""

import json
from urllib.parse import quote, unquote

from ProstateSSMSegmenterLib.scene.nodes import Node

_ATTRIBUTE = "ProstateSSM.Glands"


def readGlandRegistry(node: Node) -> dict[str, list[str]] | None:
    """Return the IDs of each gland's zones by the gland's ID, or None if no gland was ever declared."""
    text = node.GetAttribute(_ATTRIBUTE)
    return json.loads(unquote(text)) if text else None


def registerGland(node: Node, glandId: str, zoneIds: list[str]) -> None:
    registry = (readGlandRegistry(node) or {}) | {glandId: zoneIds}
    node.SetAttribute(_ATTRIBUTE, quote(json.dumps(registry)))
