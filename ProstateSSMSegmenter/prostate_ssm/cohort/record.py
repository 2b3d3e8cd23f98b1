"""What a cohort directory knows of one case."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from prostate_ssm.datasets.names import list_possible_names

FORMAT_VERSION = 4
SET_ASIDE = "set-aside"
"""The directory for files that had to make way, since none that a person made is ever deleted."""
UNKNOWN_LIST = "?"
POINTS_SUFFIX = ".points.mrk.json"
FULL_SUFFIX = ".seg.nrrd"
"""Of the one format that holds a gland with its zones, other segments and sign-off."""
DIAMETER_FIELDS = ("ap_mm", "longitudinal_mm", "transverse_mm", "ellipsoid_volume_ml")
ACCEPTED, CORRECTED, REJECTED = "accepted", "corrected", "rejected"


@dataclass(frozen=True, kw_only=True)
class ResultMetrics:
    """What the table says of a result."""

    volume_ml: float | None = None
    flags: str = ""
    origin: str = ""
    method: str = ""
    model: str = ""
    version: str = ""
    volume_low_ml: float | None = None
    volume_high_ml: float | None = None
    expected_dice: float | None = None
    transition_ml: float | None = None
    peripheral_ml: float | None = None
    ap_mm: float | None = None
    longitudinal_mm: float | None = None
    transverse_mm: float | None = None
    ellipsoid_volume_ml: float | None = None
    signed_by: str = ""
    signed_on: str = ""
    is_measured_on_scan: bool = False
    """False if the scan was missing, or if an earlier release stored the figures."""


@dataclass(frozen=True, kw_only=True)
class Record(ResultMetrics):
    """The figures are those of `file`, the current result. Files are relative to the output directory."""

    id: str
    """Never changes, so it ties a row of the table to its scan."""
    name: str
    """The result files, without their suffixes."""
    case: str
    scan: str
    relative_scan: str = ""
    """From the output directory, which still holds when the whole project is moved."""
    choice: str = ""
    """A digest of the series and volume that were asked for."""
    volume: int | None = None
    series_file: str = ""
    """A file of the series within the scan's directory, if that is not the one read by default."""
    listed_in: str = ""
    """The name of the list that gave the case its id."""
    content: str = ""
    """The scan's identity; empty if it could never be read."""
    unverified: list[Any] = field(default_factory=list)
    """An older format's fingerprint, model digests, series and volume, until a scan matches them."""
    stamp: str = ""
    """While the scan's files have this size and modification time, they need not be read to know their
    content.
    """
    error: str = ""
    same_scan_as: str = ""
    file: str = ""
    picture: str = ""
    pictured: str = ""
    """Its `look` when the preview image was drawn."""
    written: dict[str, str] = field(default_factory=dict)
    """The digest of each automatic result, by its suffix."""
    automatic: dict[str, Any] = field(default_factory=dict)
    """Their figures, which outlast an edit."""
    edits: dict[str, str] = field(default_factory=dict)
    """The digest of each file that a person has saved under this name, by its suffix."""
    stale: list[str] = field(default_factory=list)
    """The suffixes of its files in other formats that predate `file`, and that the next run rewrites."""
    beside: list[str] = field(default_factory=list)
    """What follows the name in its other files: the kept automatic result, points, and zones as surfaces."""
    foreign: list[str] = field(default_factory=list)
    """Suffixes of files that had this name before the case did."""
    model_digest: str = ""
    is_bundled_model: bool = False
    rejected_by: str = ""
    rejected_on: str = ""
    note: str = ""
    others: list[str] = field(default_factory=list)
    """The names of the segments that a reviewer saved with the gland."""
    typed_psa: str | None = None
    table_psa: str = ""
    is_table_psa_confirmed: bool = True
    """False from a reassignment of case ids until the table's cell changes."""
    listed_psa: str = ""
    suspended_psa: str = ""
    """The typed or listed PSA that it had before such a reassignment."""
    former_cases: list[str] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    @property
    def psa_text(self) -> str:
        """The PSA as text: that typed in the panel, else in the table, else in the list of scans."""
        if self.typed_psa is not None:
            return self.typed_psa
        return self.table_psa if self.table_psa and self.is_table_psa_confirmed else self.listed_psa

    @property
    def case_ids(self) -> set[str]:
        """Its current and former case ids."""
        return {self.case, *self.former_cases}

    @property
    def verdict(self) -> str:
        """Empty until it is reviewed. The sign-off lies in the result, so a later edit withdraws it."""
        if self.signed_on:
            return ACCEPTED if self.origin == "automatic" else CORRECTED
        return REJECTED if self.rejected_on else ""

    @property
    def is_accepted(self) -> bool:
        return self.is_finished and bool(self.signed_on)

    @property
    def is_user_modified(self) -> bool:
        """Whether a person has edited, signed or rejected its result, which no run may then replace."""
        return bool(self.edits or (self.file and self.rejected_on))

    @property
    def is_set_aside(self) -> bool:
        """Whether its files were moved to the `SET_ASIDE` directory, which holds displaced results."""
        return self.name.startswith(f"{SET_ASIDE}/")

    @property
    def thumbnail_key(self) -> str:
        """A hash of the case name and the result, which changes when the thumbnail must be redrawn."""
        return hash_values(self.case, self.content, self.model_digest, sorted(self.edits.items()))[:12]

    def with_content(self, content: str) -> "Record":
        """Return a copy with a migrated `content` for the same scan, whose preview image stays valid."""
        migrated = replace(self, content=content)
        return replace(
            migrated, pictured=migrated.thumbnail_key if self.pictured == self.thumbnail_key else ""
        )

    @property
    def is_finished(self) -> bool:
        return self.status in ("ok", "flagged")

    @property
    def status(self) -> str:
        if self.is_set_aside:
            return "set aside"
        if self.error:
            return "failed"
        if self.same_scan_as:
            return "duplicate"
        if not self.file:
            return "pending"
        return "flagged" if self.flags else "ok"


def hash_values(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def get_base_name(record: Record) -> str:
    """Return the name of `record` without the number that made it unique."""
    # A Windows path splits at either slash, so it reads a record from any system.
    is_plain = record.listed_in or record.name in list_possible_names(PureWindowsPath(record.scan))
    return record.name if is_plain else re.sub(r"-\d+$", "", record.name)
