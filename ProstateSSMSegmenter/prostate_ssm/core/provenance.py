"""Where a contour came from. The enums' values are stored in users' files, so they never change."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TypeVar

from prostate_ssm.about import VERSION
from prostate_ssm.errors import InputError

Member = TypeVar("Member", bound=StrEnum)


class Modality(StrEnum):
    """The kind of scan."""

    MRI = "mri"
    TRUS = "trus"


class Method(StrEnum):
    """What first made a contour."""

    BOUNDARY = "boundary-ssm"
    LEVEL_SET = "levelset-gmm"
    POINTS_SOFT = "points-soft"
    POINTS_STRICT = "points-strict"
    CONSENSUS = "consensus"
    MANUAL = "manual"
    OTHER_AUTOMATIC = "automatic"
    """Another program's, by its own DICOM file's word."""
    UNKNOWN = ""


class Origin(StrEnum):
    """How much of a contour is a person's work."""

    AUTOMATIC = "automatic"
    SEMI_AUTOMATIC = "semi-automatic"
    MANUAL = "manual"

    @property
    def dicom_term(self) -> str:
        return self.value.replace("-", "").upper()


AUTOMATIC_METHODS = (Method.BOUNDARY, Method.LEVEL_SET)


def parse_enum(known: Iterable[Member], text: str, parameter_name: str) -> Member:
    """Return the member of `known` whose value is `text` in any case.

    The error message calls it `parameter_name`.
    """
    members = {member.value: member for member in known}
    if str(text).casefold() not in members:
        raise InputError(f"Unknown {parameter_name} {str(text)!r}: choose {' or '.join(members)}.")
    return members[str(text).casefold()]


@dataclass(frozen=True)
class Provenance:
    """What made a contour.

    Attributes
    ----------
    method, model, version
        The `Method`, the name of its model, and the version of this package.
    is_corrected
        Whether points or an edit have changed it since.
    origin, label
        Its `Origin`, and the text that files store, such as "boundary-ssm+refine".
    """

    method: Method = Method.UNKNOWN
    model: str = ""
    version: str = VERSION
    is_corrected: bool = False
    """Whether points or a hand have changed it since."""
    is_verified: bool = field(default=True, compare=False)
    """False if it was read from a file without a checksum, which cannot show a later edit."""

    @property
    def is_automatic(self) -> bool:
        return self.method in (*AUTOMATIC_METHODS, Method.OTHER_AUTOMATIC) and not self.is_corrected

    @property
    def origin(self) -> Origin:
        """The degree of automation. An unknown method counts as semi-automatic, which claims neither
        extreme.
        """
        if self.method is Method.MANUAL and not self.is_corrected:
            return Origin.MANUAL
        return Origin.AUTOMATIC if self.is_automatic else Origin.SEMI_AUTOMATIC

    def with_manual_edit(self) -> "Provenance":
        """Return the provenance after a manual edit, which marks any but a manual or unknown contour as
        corrected.
        """
        return self if self.method in (Method.MANUAL, Method.UNKNOWN) else replace(self, is_corrected=True)

    def with_correction(self) -> "Provenance":
        return replace(self, version=VERSION, is_corrected=True)

    @property
    def label(self) -> str:
        """The text form that messages and files use, such as boundary-ssm+refine."""
        return "+".join(filter(None, [self.method, "refine" * self.is_corrected]))

    @classmethod
    def from_label(cls, label: str, model: str, version: str) -> "Provenance":
        first = label.partition("+")[0]
        method = Method(first) if first in list(Method) else Method.UNKNOWN
        return cls(method, model, version, label.endswith("refine"))
