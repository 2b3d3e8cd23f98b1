"""Reading the scans of a run to identify them. Unchanged files are not read again."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from prostate_ssm.cohort.identity import compute_content, is_same_content
from prostate_ssm.cohort.identity_migration import compute_format_3_content, is_format_3_content
from prostate_ssm.cohort.pool import map_in_workers
from prostate_ssm.cohort.record import Record, hash_values
from prostate_ssm.cohort.store import CohortStore
from prostate_ssm.datasets.scans import CohortScan
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import VOLUME_SUFFIXES, get_relative_path, get_suffix, list_files_recursively
from prostate_ssm.progress import Progress, ignore_progress

_DATA_FILE = re.compile(r"^(?:ElementDataFile *=|data ?file:)(.+)", re.IGNORECASE | re.MULTILINE)


def create_probe_record(
    scan: CohortScan, output: Path, stamp: str = "", content: str = "", error: str = ""
) -> Record:
    """Return a record of what is known about `scan` before it is matched."""
    return Record(
        id="",
        name="",
        case=scan.case,
        scan=str(scan.path),
        relative_scan=get_relative_path(scan.path, output),
        choice=hash_values(scan.series, scan.volume)[:12],
        volume=scan.volume,
        listed_in=scan.listed_in,
        content=content,
        stamp=stamp,
        error=error,
    )


def probe_scans(
    scans: Sequence[CohortScan],
    store: CohortStore,
    modality: str,
    jobs: int | None,
    progress: Progress = ignore_progress,
) -> list[Record]:
    """Return a record with the content or the read error of each scan. Copies of a scan get one content."""
    outdated = [record for record in store.records.values() if is_format_3_content(record.content)]
    known = {r.stamp: r.content for r in store.records.values() if not is_format_3_content(r.content)}
    stamps = {scan: _compute_stat_signature(scan, modality) for scan in scans}
    contents = {scan: known[stamp] for scan, stamp in stamps.items() if stamp and stamp in known}
    errors, old_contents = {}, {}
    read = partial(_read_contents, modality=modality, includes_format_3=bool(outdated))
    for scan, outcome, errors[scan] in map_in_workers(read, [s for s in stamps if s not in contents], jobs):
        contents[scan], old_contents[scan] = outcome or ("", "")
        progress(0, f"read {len(contents)} of {len(stamps)} scans")
    canonical = _find_canonical_contents([r.content for r in store.records.values()], [*contents.values()])
    upgrades = {old: canonical[contents[scan]] for scan, old in old_contents.items()}
    for record in (record for record in outdated if record.content in upgrades):
        store.commit(record.with_content(upgrades[record.content]))
    return [
        create_probe_record(scan, store.output, stamps[scan], canonical[contents[scan]], errors.get(scan, ""))
        for scan in scans
    ]


def _read_contents(scan: CohortScan, modality: str, includes_format_3: bool) -> tuple[str, str]:
    """Return the scan's identity, and its format 3 identity or ""."""
    image = read_image(scan.path, scan.series, scan.volume, modality)
    old_content = compute_format_3_content(scan.path, image) if includes_format_3 else ""
    return compute_content(scan.path, image), old_content


def _find_canonical_contents(stored: list[str], current: list[str]) -> dict[str, str]:
    """Map each content to the first that denotes the same scan: a stored one, or else a DICOM series'."""
    canonical = {content: content for content in stored}
    by_digest: dict[str, list[str]] = defaultdict(list)
    for content in (*stored, *sorted(current, key=lambda text: ("/" not in text, text))):
        candidates = by_digest[content.partition("_")[0]]
        match = next((other for other in candidates if is_same_content(content, other)), content)
        if canonical.setdefault(content, match) == content:
            candidates.append(content)
    return canonical


def _compute_stat_signature(scan: CohortScan, modality: str) -> str:
    """Return a cheap hash that changes whenever the content of `scan` may have, or "" if its files cannot be
    listed.
    """
    with suppress(OSError, ValueError):
        if scan.path.is_dir():
            files = list_files_recursively(scan.path)
        elif get_suffix(scan.path) in (".mhd", ".nhdr"):
            named = _DATA_FILE.findall(scan.path.read_text("latin-1"))
            files = [scan.path, *(scan.path.parent / name.strip() for name in named)]
        elif get_suffix(scan.path) in (*VOLUME_SUFFIXES, ".zip"):
            files = [scan.path]
        else:  # One file stands for the series around it.
            files = sorted(scan.path.parent.iterdir())
        states = [
            (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            for status in map(os.stat, files)
        ]
        # Windows has no time of last change that a copy cannot set back, so some voxels are sampled too.
        with (scan.path if scan.path.is_file() else max(files, key=os.path.getsize)).open("rb") as stream:
            stream.seek(stream.seek(0, os.SEEK_END) // 2)
            return hash_values(scan.key, modality, states, stream.read(8192))
    return ""
