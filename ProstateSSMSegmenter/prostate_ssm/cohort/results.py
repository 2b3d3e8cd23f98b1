"""The result files of a cohort as they are now, after people have edited, added or deleted some."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path, PureWindowsPath

from prostate_ssm.cohort.figures import add_diameters, measure_edit
from prostate_ssm.cohort.record import FULL_SUFFIX, SET_ASIDE, Record, ResultMetrics
from prostate_ssm.cohort.store import CohortStore, Move, compute_file_digest
from prostate_ssm.core.subject import OtherSubjectError
from prostate_ssm.datasets.names import fold_name
from prostate_ssm.errors import InputError
from prostate_ssm.io.formats import RESULT_SUFFIXES, RTSTRUCT, SUFFIX_BY_FORMAT, parse_format_name

RTSTRUCT_SUFFIX = ".rtstruct.dcm"
COHORT_RESULT_SUFFIXES = (*RESULT_SUFFIXES, RTSTRUCT_SUFFIX)


def get_format_suffix(format: str) -> str:
    return (
        RTSTRUCT_SUFFIX
        if parse_format_name(format) == RTSTRUCT
        else SUFFIX_BY_FORMAT[parse_format_name(format)]
    )


class ResultFiles:
    """Finds a name's files whatever their letter case, as Windows and macOS do. Scans are not among them."""

    def __init__(self, store: CohortStore, scans: Iterable[Path]) -> None:
        self._ledger = store
        self.output = output = store.output
        self._content_by_digest = {
            digest: record.content for record in store.records.values() for digest in record.written.values()
        }
        self.scans = {os.path.realpath(path) for path in scans}
        aside = [f"{SET_ASIDE}/{path.name}" for path in output.glob(f"{SET_ASIDE}/*")]
        self._listed = {fold_name(name): name for name in (*os.listdir(output), *aside)}

    def find_by_name(self, name: str, suffixes: Iterable[str] = COHORT_RESULT_SUFFIXES) -> dict[str, Path]:
        """Return the files called `name`, by suffix.

        Letter case is ignored for files that existed at the listing.
        """
        found = {}
        for suffix in suffixes:
            spellings = filter(None, (f"{name}{suffix}", self._listed.get(fold_name(f"{name}{suffix}"))))
            path = next(filter(os.path.isfile, map(self.output.joinpath, spellings)), None)
            if path and os.path.realpath(path) not in self.scans:
                found[suffix] = path
        return found

    def find_for_record(self, record: Record) -> dict[str, Path]:
        return {
            suffix: path
            for suffix, path in self.find_by_name(record.name).items()
            if suffix not in record.foreign
        }

    def sync_record(self, record: Record) -> Record:
        """Return `record` updated from its files.

        A file that no run wrote is an edit, and the last one changed is the result.
        """
        files = self.find_for_record(record)
        digests = {suffix: compute_file_digest(path) for suffix, path in files.items()}
        edits = {suffix: digest for suffix, digest in digests.items() if digest != record.written.get(suffix)}
        changed = [
            suffix for suffix in files if digests[suffix] != (record.written | record.edits).get(suffix)
        ]
        is_error_cleared = record.volume_ml is None if record.file else edits
        record = replace(record, edits=edits, error="" if is_error_cleared else record.error)
        if not files:
            return replace(record, file="", stale=[], **asdict(ResultMetrics()))

        def rank_file(suffix: str) -> tuple[object, ...]:
            is_current = files[suffix] == self.output / record.file
            modified = files[suffix].stat().st_mtime_ns if suffix in changed else 0
            is_fresh = suffix not in record.stale
            return suffix in changed, modified, is_current, is_fresh, suffix in edits, suffix == FULL_SUFFIX

        current = max(files, key=rank_file)
        path, is_same_file = files[current], files[current] == self.output / record.file
        record = replace(record, file=path.relative_to(self.output).as_posix())
        try:
            if current not in edits:
                figures = ResultMetrics(**record.automatic)
                figures = figures if figures.is_measured_on_scan else add_diameters(figures, path)
                record = replace(record, automatic=asdict(figures))
            elif is_same_file and record.is_measured_on_scan and not changed:
                return record
            elif self._content_by_digest.get(edits[current], record.content) != record.content:
                raise OtherSubjectError("It is a copy of another case's result.")
            else:
                figures = measure_edit(path, record, self.output)
        except OtherSubjectError:
            error = f"{record.file} was made on another scan, or on another grid than this scan's: remove it."
        except InputError:  # Its message may list the names of segments.
            error = f"{record.file} was edited and cannot be measured: `prostate-ssm measure` says why."
        else:
            is_new = current in changed or (is_same_file and record.volume_ml is None)
            stale = [end for end in files if is_new or end not in edits or end in record.stale]
            return replace(
                record, stale=[end for end in stale if edits and end != current], **asdict(figures)
            )
        return replace(record, error=error, **asdict(ResultMetrics()))

    def rename(self, record: Record, name: str) -> Record:
        """Rename the files of `record` to `name`, and discard its thumbnail, which shows the old name."""
        own = self.find_for_record(record)
        moves: list[Move] = [(path, self.output / f"{name}{ending}") for ending, path in own.items()]
        moves += [
            (self.output / f"{record.name}{suffix}", self.output / f"{name}{suffix}")
            for suffix in record.beside
        ]
        moves += [(self.output / record.picture, None)] if record.picture else []
        file = next(
            (f"{name}{ending}" for ending, path in own.items() if path == self.output / record.file), ""
        )
        foreign = (
            []
            if is_result_missing(record)
            else [suffix for suffix in self.find_by_name(name) if suffix not in own]
        )
        return self._ledger.commit(replace(record, name=name, file=file, picture="", foreign=foreign), moves)


def is_result_missing(record: Record) -> bool:
    """Return whether the file that a run wrote for `record` is gone, perhaps renamed along with its scan."""
    return bool(record.written) and not record.file


def list_known_scan_paths(store: CohortStore, inputs: list[Path]) -> list[Path]:
    """Return the paths at which the scans of earlier runs would be now."""
    relative = [record.relative_scan for record in store.records.values() if record.relative_scan]
    for old in store.older.values():
        name = PureWindowsPath(old["scan"]).name
        relative += [old["scan"], name] if store.output in inputs and name != old["file"] else [old["scan"]]
    return [Path(os.path.normpath(store.output / path)) for path in relative]


def create_output_filter(store: CohortStore, inputs: list[Path]) -> Callable[[Path], bool]:
    """Return a predicate for the files that are output.

    An output directory that holds no scan is excluded whole.
    """
    output, scans = store.output, set(list_known_scan_paths(store, inputs))
    names = [
        *(record.name for record in store.records.values()),
        *(old["name"] for old in store.older.values()),
    ]
    results = {fold_name(f"{name}{end}") for name in names for end in COHORT_RESULT_SUFFIXES}
    results |= {
        fold_name(f"{record.name}{end}") for record in store.records.values() for end in record.beside
    }
    is_shared = not names or any(path.is_relative_to(output) for path in (*inputs, *scans))

    def is_output(file: Path) -> bool:
        if not file.is_relative_to(output) or file in scans:
            return False
        relative = file.relative_to(output)
        return not is_shared or relative.parts[0] == SET_ASIDE or fold_name(relative.as_posix()) in results

    return is_output
