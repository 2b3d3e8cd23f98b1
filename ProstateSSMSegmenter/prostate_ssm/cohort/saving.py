"""Installing a case's result, a reviewer's contour and their points in the cohort."""

import shutil
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from prostate_ssm.cohort.case_io import OpenedCase
from prostate_ssm.cohort.figures import measure_edit
from prostate_ssm.cohort.record import FULL_SUFFIX, POINTS_SUFFIX, Record
from prostate_ssm.cohort.results import COHORT_RESULT_SUFFIXES, ResultFiles
from prostate_ssm.cohort.store import CohortStore, Move, compute_file_digest
from prostate_ssm.core.segmentation import Segmentation
from prostate_ssm.errors import MissingPackageError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.points import write_points
from prostate_ssm.io.results import write_result, write_segmentation

STAGED_RESULT, STAGED_PICTURE = "result", "picture.png"
KEPT_AUTOMATIC = ".automatic"


def plan_result_moves(
    record: Record, files: ResultFiles, directory: Path, is_edit: bool
) -> tuple[Record, list[Move]]:
    """Return the moves that install the files staged in `directory`, and `record` as it is after them.

    If they are an edit and replace the automatic result, a copy of that is kept.
    """
    present = files.find_for_record(record)
    digests = {
        end: compute_file_digest(path)
        for end in COHORT_RESULT_SUFFIXES
        if (path := directory / f"{STAGED_RESULT}{end}").exists()
    }
    replaced_automatic = [end for end in present if is_edit and end in digests and end not in record.edits]
    # A format's sidecar files go with its main file.
    removed = {suffix for suffix in record.beside if suffix[0] == "_" and suffix.endswith(tuple(digests))}
    for end in replaced_automatic[:1]:  # A copy, unlike a move, is safe to replay.
        shutil.copyfile(present[end], directory / f"{STAGED_RESULT}{KEPT_AUTOMATIC}{end}")
        removed |= {suffix for suffix in record.beside if suffix.startswith(KEPT_AUTOMATIC)}
    staged = {path.name.removeprefix(STAGED_RESULT): path for path in directory.glob(f"{STAGED_RESULT}*")}
    moves: list[Move] = [
        (files.output / f"{record.name}{suffix}", None) for suffix in removed - staged.keys()
    ]
    moves += [(path, present.get(end, files.output / f"{record.name}{end}")) for end, path in staged.items()]
    written = record.written if is_edit else record.written | digests
    return replace(
        record,
        written=written,
        edits={end: value for end, value in (record.edits | digests).items() if value != written.get(end)},
        stale=[end for end in record.stale if end not in digests],
        beside=sorted(({*record.beside} - removed | {*staged}) - digests.keys()),
        foreign=[end for end in record.foreign if end not in digests],
    ), moves


def save_contour(
    store: CohortStore, files: ResultFiles, record: Record, case: OpenedCase, segmentation: Segmentation
) -> Record:
    """Save `segmentation` in every format that `record` has, so that no file keeps the old shape."""
    present, stem = files.find_for_record(record), store.staging / STAGED_RESULT
    full_path, *_ = write_segmentation(segmentation, f"{stem}{FULL_SUFFIX}", case.image)
    for suffix in present.keys() - {FULL_SUFFIX}:
        with suppress(MissingPackageError):  # It stays stale, for the next run to rewrite.
            write_result(segmentation.primary, f"{stem}{suffix}", case.image, case.source)
    figures = measure_edit(full_path, record, store.output, case.image)
    saved, moves = plan_result_moves(replace(record, stale=[*present]), files, store.staging, is_edit=True)
    file = present[FULL_SUFFIX].name if FULL_SUFFIX in present else f"{record.name}{FULL_SUFFIX}"
    return store.commit(replace(saved, file=file, error="", **asdict(figures)), moves)


def save_points(store: CohortStore, record: Record, points: PointSet) -> Record:
    """Replace the point file of `record`, or remove it if `points` is empty."""
    path, staged_path = store.output / f"{record.name}{POINTS_SUFFIX}", store.staging / POINTS_SUFFIX[1:]
    suffixes = {*record.beside} - {POINTS_SUFFIX}
    if not points.labels:
        return store.commit(replace(record, beside=sorted(suffixes)), [(path, None)])
    write_points(staged_path, points)
    store.register_generated(staged_path)
    return store.commit(replace(record, beside=sorted({*suffixes, POINTS_SUFFIX})), [(staged_path, path)])
