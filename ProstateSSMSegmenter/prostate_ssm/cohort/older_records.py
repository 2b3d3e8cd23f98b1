"""Records in formats 1 and 2, which knew a scan only by a hash of the model, file sizes and dates."""

import os
from ast import literal_eval
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache, partial
from itertools import chain, product
from pathlib import Path, PureWindowsPath

from prostate_ssm.cohort.jobs import Request, create_model_mismatch_error
from prostate_ssm.cohort.probing import create_probe_record
from prostate_ssm.cohort.record import UNKNOWN_LIST, Record, ResultMetrics, get_base_name, hash_values
from prostate_ssm.cohort.results import ResultFiles
from prostate_ssm.cohort.store import CohortStore, compute_file_digest
from prostate_ssm.cohort.table_migration import remove_series_descriptions
from prostate_ssm.core.model import Model, compute_model_digest
from prostate_ssm.datasets.names import list_possible_names
from prostate_ssm.datasets.scans import CohortScan
from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.paths import get_suffix, list_files_recursively

# The models that were bundled then, by name, with what stood for each in formats 1 and 2.
_BUNDLED = {
    "mri-81354bca27": (
        "0.1.0 5befcfd001bd0c7c35493d52d2eebe59",
        "db96f029868efa586ef25332f312fd52bd81fdd65731b13f904bc3860a3d31f7",
    ),
    "mri-5c6ff02143": (
        "0.1.0 c584dc0567e27f2f4adfd4e180972d31",
        "2763542fbc825dbef500c1f72da93321e72ad299baeff746aab7dfa6c5a75e5b",
    ),
}
_NOT_STAMPED = (
    *(".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".stl", ".ply", ".vtk", ".vtp"),
    *(".csv", ".tsv", ".txt", ".mrk.json", ".json", ".fcsv", ".png", ".mrb", ".mrml"),
)


def upgrade_records(
    store: CohortStore,
    files: ResultFiles,
    scans: Sequence[CohortScan],
    request: Request,
    probe: Callable[[Sequence[CohortScan]], list[Record]],
) -> None:
    """Migrate the records of formats 1 and 2, identifying each one's scan by its file sizes and dates."""
    digests = cache(partial(_compute_model_digests, request.model))
    records = [_convert_record(record_id, store, files, request.model, digests) for record_id in store.older]
    for record in records:
        if record.file and not record.model_digest and not request.overwrite:
            raise create_model_mismatch_error(record)  # Its fingerprint cannot be checked without it.
    for record in records:
        if record.id not in store.records:  # A run may have been killed between these two steps.
            store.commit(
                _remeasure_volume(replace(record, error=remove_series_descriptions(record.error)), store)
            )
        (store.directory / "records" / f"{record.name}.json").unlink(missing_ok=True)
    found = _match_fingerprints(store, scans)
    for record_id, probed in zip(found, probe(list(found.values())), strict=True):
        if probed.content:
            store.commit(replace(store.records[record_id].with_content(probed.content), unverified=[]))


def _remeasure_volume(record: Record, store: CohortStore) -> Record:
    """Return `record` with the volume of its mask, since those formats stored the volume of the surface."""
    with suppress(InputError):
        if get_suffix(record.file) in record.written:
            volume = {"volume_ml": round(read_contour(store.output / record.file).volume_ml, 2)}
            return replace(record, volume_ml=volume["volume_ml"], automatic=record.automatic | volume)
    return record


def _convert_record(
    record_id: str,
    store: CohortStore,
    files: ResultFiles,
    model: Model,
    digests: Callable[[], tuple[str, ...]],
) -> Record:
    """Return the current form of a format 1 or 2 record, with its fingerprint still to be verified."""
    old = store.older[record_id]
    automatic = {
        dataclass_field.name: old.get(dataclass_field.name, dataclass_field.default)
        for dataclass_field in fields(ResultMetrics)
    }
    automatic["origin"] = "automatic" if old["file"] else ""
    named = files.find_by_name(old["name"])
    models: tuple[str, ...]
    if old["model"] in _BUNDLED:
        models = _BUNDLED[old["model"]]
    elif old["model"] == model.info.name:
        models = digests()
    else:  # A failed case names no model, and matters if someone has drawn it since.
        models = (*chain(*_BUNDLED.values()), *digests()) if named and not old["file"] else ()
    _, series, volume = literal_eval(old["key"])
    record = replace(
        create_probe_record(CohortScan(Path(old["scan"]), series, volume), store.output),
        id=record_id,
        **{name: old[name] for name in ("name", "case", "scan", "error", "file", "picture")},
        **automatic,
        automatic=automatic if old["file"] else {},
        written={end: compute_file_digest(path) for end, path in named.items() if store.is_generated(path)},
        unverified=[old["fingerprint"], list(models), series, volume] if models else [],
        model_digest=models[-1] if models and old["file"] else "",
        is_bundled_model=old["model"] in _BUNDLED,
    )
    is_listed = old["case"] != old["name"] or get_base_name(record) not in list_possible_names(
        PureWindowsPath(old["scan"])
    )
    return replace(record, listed_in=UNKNOWN_LIST if is_listed else "", pictured=record.thumbnail_key)


def _compute_model_digests(model: Model) -> tuple[str, ...]:
    from prostate_ssm.cohort.format_1 import compute_format_1_digest

    return compute_format_1_digest(model), compute_model_digest(model)


def _match_fingerprints(store: CohortStore, scans: Sequence[CohortScan]) -> dict[str, CohortScan]:
    """Return the one of `scans` that matches each unverified record's fingerprint, by record id."""
    stamps = cache(_get_stat_signatures)
    is_among_scans = any(store.output.is_relative_to(scan.path) for scan in scans)

    @cache
    def index_by_fingerprint(models: tuple[str, ...], result: Path | None) -> dict[str, list[CohortScan]]:
        index = defaultdict(list)
        for scan, model in product(scans, models):
            index[hash_values(model, stamps(scan.path, result))].append(scan)
        return index

    found = {}
    for record in filter(lambda record: record.unverified, store.records.values()):
        fingerprint, models, *picks = record.unverified
        result = store.output / record.file if is_among_scans else None
        candidates = index_by_fingerprint(tuple(models), result).get(fingerprint, [])
        candidates = [scan for scan in candidates if [scan.series, scan.volume] == picks]
        if len({scan.path for scan in candidates}) > 1:  # Unpacked files often share a size and a date.
            candidates = [
                scan
                for scan in candidates
                if get_base_name(record) in (scan.case, *list_possible_names(scan.path))
            ]
        stored_path = Path(record.scan)
        if any(hash_values(model, stamps(stored_path, result)) == fingerprint for model in models):
            found[record.id] = CohortScan(stored_path, *picks)
        elif len({scan.path for scan in candidates}) == 1:
            found[record.id] = candidates[0]
    return found


def _get_stat_signatures(scan: Path, result: Path | None) -> list[tuple[int, int]]:
    files = [scan]
    if scan.is_dir():
        files = [
            path
            for path in list_files_recursively(scan)
            if get_suffix(path) not in _NOT_STAMPED and path != result
        ]
    return [(state.st_size, state.st_mtime_ns) for state in map(os.stat, filter(os.path.exists, files))]
