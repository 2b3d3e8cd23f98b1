"""A reviewer's sign-off and overruled flags. Any change to the contour's shape invalidates them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from prostate_ssm.core.quality import Flag
from prostate_ssm.errors import InputError

_MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class Signature:
    """A reviewer's name and the time of review. Both are empty when read from an STL file."""

    name: str = ""
    time: datetime | None = None

    @classmethod
    def create(cls, name: str) -> "Signature":
        name = " ".join(name.split())
        if not name or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
            raise InputError(f"Give the reviewer's name, in up to {_MAX_NAME_LENGTH} characters.")
        return cls(name, datetime.now().astimezone().replace(microsecond=0))

    def describe(self, verb: str) -> str:
        """Return `verb` with the name and time, such as "reviewed by AB on 2025-03-01 14:05"."""
        by, on = (
            f" by {self.name}" if self.name else "",
            f" on {self.time:%Y-%m-%d %H:%M}" if self.time else "",
        )
        return verb + by + on

    def to_dict(self) -> dict[str, str | None]:
        return {"by": self.name or None, "time": self.time.isoformat() if self.time else None}


@dataclass(frozen=True)
class Review:
    signed: Signature | None = None
    overruled: Mapping[Flag, Signature] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.signed or self.overruled)

    @property
    def state(self) -> str:
        """ "not reviewed", or who reviewed it and when."""
        return self.signed.describe("reviewed") if self.signed else "not reviewed"

    @property
    def overrulings(self) -> list[str]:
        """A sentence for each overruled flag."""
        return [by.describe(f"The {flag} flag was overruled") + "." for flag, by in self.overruled.items()]
