"""Matching scans to stored records, naming them, and finding the records that they displace."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from prostate_ssm.cohort.identity import is_dicom_scan
from prostate_ssm.cohort.psa import suspend_psa
from prostate_ssm.cohort.record import Record, get_base_name
from prostate_ssm.cohort.scan_lookup import find_scan_paths
from prostate_ssm.cohort.store import create_id
from prostate_ssm.datasets.names import assign_file_names, fold_name, list_possible_names
from prostate_ssm.datasets.scans import CohortScan

Key = Callable[[Record], tuple[object, ...]]
"""Pairs a scan with a record, unless a part of it is empty."""

# Of several copies of one scan, each takes the record that is most like it.
_BY_CONTENT: list[Key] = [
    lambda record: (record.content, record.scan, record.case),
    lambda record: (record.content, record.scan),
    lambda record: (record.content, record.relative_scan),
    lambda record: (record.content, os.path.basename(record.scan)),
    lambda record: (record.content,),
]
_BY_PATH: list[Key] = [
    lambda record: (record.scan, record.choice),
    lambda record: (record.relative_scan, record.choice),
    lambda record: (record.scan, record.case),
    lambda record: (record.relative_scan, record.case),
    lambda record: (record.scan, not record.listed_in),
    lambda record: (record.relative_scan, not record.listed_in),
]
_BY_ID_OR_PATH: list[Key] = [
    lambda record: (record.listed_in and record.case,),
    lambda record: (record.scan, not record.listed_in),
    lambda record: (record.relative_scan, not record.listed_in),
]


@dataclass(frozen=True)
class Matching:
    records: list[Record]
    """For each scan, the record that it is to have. An earlier one is known by its id."""
    displaced: list[Record]
    """Records of other scans, whose names now stand for one of these."""


def match_scans(
    scans: Sequence[CohortScan], probed: Sequence[Record], earlier: Iterable[Record], output: Path
) -> Matching:
    """Match `scans` to the `earlier` records. `probed` holds the result of `probe_scans` for each."""
    stored = {record.id: record for record in sorted(earlier, key=lambda record: record.is_set_aside)}
    unmatched, ids = dict(stored), set(stored)
    found = _pair_records(probed, unmatched, output)
    kept = [_get_retained_name(current, found.get(index)) for index, current in enumerate(probed)]
    holders = [record for record in unmatched.values() if record.file and not record.is_set_aside]
    displaced = _find_displaced(
        [current for current, name in zip(probed, kept, strict=True) if not name], holders, output
    )
    names = assign_file_names(scans, kept, [record.name for record in holders if record.id not in displaced])
    records = []
    for index, (current, name) in enumerate(zip(probed, names, strict=True)):
        if (stored_record := found.get(index)) is None:
            new = create_id(current.content, name)
            while new in ids:
                new = create_id(new)
            ids.add(new)
            stored_record = replace(current, id=new)
        stays_listed = kept[index] and stored_record.listed_in and not current.case
        selection = stored_record if stored_record.content and not current.content else current
        records.append(
            replace(
                stored_record,
                name=name,
                case=stored_record.case if stays_listed else current.case or name,
                listed_in=stored_record.listed_in if stays_listed else current.listed_in,
                scan=current.scan,
                relative_scan=current.relative_scan,
                choice=selection.choice,
                volume=selection.volume,
                content=current.content or stored_record.content,
                stamp=current.stamp if current.content else "",
                error=current.error
                or (stored_record.error if stored_record.file and stored_record.volume_ml is None else ""),
            )
        )
    return Matching(_mark_duplicates(_track_case_ids(records, stored)), list(displaced.values()))


def has_scan_on_disk(record: Record, output: Path) -> bool:
    return bool(find_scan_paths(record, output))


def _pair_records(probed: Sequence[Record], unmatched: dict[str, Record], output: Path) -> dict[int, Record]:
    """Return the stored record of each of `probed` that has one, by index, and remove those from
    `unmatched`.
    """
    found: dict[int, Record] = {}

    def pair_by(
        keys: Sequence[Key], is_candidate: Callable[[Record], object], only_unread: bool = False
    ) -> None:
        for key in keys:
            waiting = defaultdict(list)
            for stored_record in filter(is_candidate, unmatched.values()):
                waiting[key(stored_record)].append(stored_record.id)
            for index, current in enumerate(probed):
                is_open = index not in found and not (only_unread and current.content)
                if is_open and all(key(current)) and waiting[key(current)]:
                    found[index] = unmatched.pop(waiting[key(current)].pop(0))

    def has_failed(stored_record: Record) -> bool:
        return bool(stored_record.error) and not (
            stored_record.file or stored_record.automatic or stored_record.is_set_aside
        )

    pair_by(_BY_CONTENT, lambda stored_record: stored_record.file)
    pair_by(_BY_CONTENT, lambda stored_record: True)
    # A scan that cannot be read today is no reason to take a result away.
    pair_by(
        _BY_PATH,
        lambda stored_record: not (stored_record.is_set_aside and stored_record.content),
        only_unread=True,
    )
    # A case that failed goes on, with its notes, when its path or its file is mended.
    pair_by(_BY_ID_OR_PATH, has_failed)
    pair_by(
        [lambda record: PureWindowsPath(record.scan).parts[-2:]],
        lambda stored_record: has_failed(stored_record) and not has_scan_on_disk(stored_record, output),
    )
    return found


def _has_same_path(first: Record, other: Record) -> bool:
    """Return whether both records name the same scan file, series and volume."""
    is_same_path = first.scan == other.scan or "" != first.relative_scan == other.relative_scan
    return is_same_path and first.choice == other.choice


def _get_retained_name(current: Record, stored_record: Record | None) -> str:
    """Return the name of `stored_record` if it still describes the scan `current`, and otherwise ""."""
    if stored_record is None or stored_record.is_set_aside:
        return ""
    if current.case:
        return stored_record.name if stored_record.case == current.case else ""
    return (
        stored_record.name
        if _has_same_path(current, stored_record)
        or get_base_name(stored_record) in list_possible_names(Path(current.scan))
        else ""
    )


def _find_displaced(unnamed: list[Record], holders: list[Record], output: Path) -> dict[str, Record]:
    """Return the `holders` whose names now denote one of `unnamed`.

    Another batch's scan stays while it exists.
    """
    claimants = defaultdict(list)
    for current in unnamed:
        for name in [current.case] if current.case else list_possible_names(Path(current.scan)):
            claimants[fold_name(name)].append(current)
    return {
        stored_record.id: stored_record
        for stored_record in holders
        for current in claimants[
            fold_name(stored_record.case if stored_record.listed_in else get_base_name(stored_record))
        ]
        if current.case
        or _has_same_path(current, stored_record)
        or not stored_record.content
        or not has_scan_on_disk(stored_record, output)
    }


def _track_case_ids(records: list[Record], stored: dict[str, Record]) -> list[Record]:
    """Add former case ids to renamed `records`, and suspend the PSA where an id has denoted two scans."""
    assigned = {r.id: r.case for r in records if r.id not in stored or stored[r.id].case != r.case}
    use_counts = Counter(case for record in stored.values() for case in record.case_ids)
    use_counts.update(
        case for key, case in assigned.items() if key not in stored or case not in stored[key].case_ids
    )
    tracked, assigned_cases = [], set(assigned.values())
    for record in records:
        if is_renamed := record.id in assigned and record.id in stored:
            record = replace(record, former_cases=sorted(stored[record.id].case_ids - {record.case}))
        is_reused = is_renamed and any(use_counts[case] > 1 for case in record.case_ids)
        tracked.append(
            suspend_psa(record) if is_reused or assigned_cases & {*record.former_cases} else record
        )
    return tracked


def _rank_copy(record: Record) -> tuple[bool, ...]:
    """Return a sort key that is lowest for the copy of a scan that is counted."""
    return not record.verdict, not record.edits, not record.file, not is_dicom_scan(Path(record.scan))


def _mark_duplicates(records: list[Record]) -> list[Record]:
    """Return `records` with copies of a scan marked. Two listed case ids for one scan are an error."""
    first: dict[str, Record] = {}
    for record in sorted(records, key=_rank_copy):
        if not record.error:
            first.setdefault(record.content, record)
    marked = []
    for record in records:
        original = record if record.error else first[record.content]
        record = replace(record, same_scan_as="" if original is record else original.case)
        if record.same_scan_as and record.listed_in and not record.file:
            record = replace(record, error=f"It is the same scan as case {original.case}: check the list.")
        marked.append(record)
    return marked
