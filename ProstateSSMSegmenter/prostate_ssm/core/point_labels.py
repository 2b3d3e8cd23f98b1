"""What a point's label says about it. The words are stored in users' files, so they never change."""

import re
from enum import StrEnum
from functools import lru_cache


class PointRole(StrEnum):
    EDGE = "edge"
    OUTSIDE = "outside"
    INSIDE = "inside"
    END = "end"
    KEEP = "keep"
    ZONE = "zone"
    """On the border between the zones."""


_LABEL = re.compile(r"(outside|inside|end|keep|zone)(?:[\s_-]*([0-9]{1,9}))?")


@lru_cache(maxsize=4096)
def parse_label(label: str) -> tuple[PointRole, int | None]:
    """Return the role that `label` names, and the number that follows it. Any other label is an edge
    point.
    """
    match = _LABEL.fullmatch(label.strip().casefold())
    if not match:
        return PointRole.EDGE, None
    return PointRole(match[1]), int(match[2]) if match[2] else None
