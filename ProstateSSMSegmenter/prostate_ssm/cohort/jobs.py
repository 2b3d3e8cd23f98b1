"""Planning, running and committing the work for one case. A job may run in another process."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.cohort.case_io import read_result
from prostate_ssm.cohort.figures import add_diameters, compute_figures
from prostate_ssm.cohort.record import Record, ResultMetrics
from prostate_ssm.cohort.results import ResultFiles
from prostate_ssm.cohort.saving import STAGED_PICTURE, STAGED_RESULT, plan_result_moves
from prostate_ssm.cohort.scan_lookup import is_scan_of
from prostate_ssm.cohort.store import CohortStore, Move, compute_file_digest
from prostate_ssm.core.acquisition import check_acquisition
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.model import Model, compute_model_digest
from prostate_ssm.core.structure import GLAND
from prostate_ssm.datasets.scans import CohortScan
from prostate_ssm.errors import InputError, NoProstateError, OptionRequiredError
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import SURFACE_SUFFIXES
from prostate_ssm.io.results import write_result
from prostate_ssm.methods import bundled_model
from prostate_ssm.segmenting.automatic import segment


@dataclass(frozen=True)
class Job:
    scan: CohortScan
    record: Record
    source: Path | None
    """The result to convert or draw; None to segment the scan."""
    suffixes_to_write: tuple[str, ...]
    """Of the results to write."""
    zones: bool
    draws: bool


def run_job(job: Job, model: Model, staging: Path) -> Record:
    """Write the files of `job` into its own directory in `staging`, and return its record with new figures or
    an error.
    """
    scan, record, directory = job.scan, job.record, staging / job.record.id
    image = read_image(scan.path, scan.series, scan.volume, model.info.modality)
    if not is_scan_of(record, scan.path, image):
        raise InputError(f"{scan.path} changed during the run: run it again.")
    if job.source:
        result = read_result(record, job.source, image).primary
    else:
        check_acquisition(
            image, model.info.modality
        )  # Other series may have names burnt in: no preview image.
        try:
            result = segment(image, model=model, zones=job.zones)
        except NoProstateError as error:
            _save_thumbnail(job, directory, image, {}, "no prostate found")
            return replace(record, error=str(error))
        record = replace(record, automatic=asdict(compute_figures(result, image)))
    for suffix in job.suffixes_to_write:
        write_result(result, directory / f"{STAGED_RESULT}{suffix}", image, scan.path, overwrite=True)
    caption = " ".join([f"{result.volume_ml:.1f} mL.", *(flag.message for flag in result.standing_flags)])
    _save_thumbnail(job, directory, image, {GLAND.name: result}, caption)
    return record


def _save_thumbnail(
    job: Job, directory: Path, image: sitk.Image, contours: dict[str, Contour], caption: str
) -> None:
    if job.draws:
        from prostate_ssm.reporting.slices import save_slices

        save_slices(
            directory / STAGED_PICTURE, image, contours, f"{job.record.case}: {caption}", overwrite=True
        )


@dataclass(frozen=True)
class Request:
    model: Model
    file_ending: str
    pictures: bool
    zones: bool
    overwrite: bool

    @cached_property
    def model_digest(self) -> str:
        return compute_model_digest(self.model)

    @cached_property
    def is_bundled_model(self) -> bool:
        return self.model.info.name == bundled_model(self.model.info.method).info.name

    def is_outdated(self, record: Record) -> bool:
        """Whether another model made its result, which nobody has edited or reviewed."""
        return bool(record.file) and not record.is_user_modified and record.model_digest != self.model_digest


def create_model_mismatch_error(record: Record) -> InputError:
    return OptionRequiredError(
        f"{record.file} was made with another model, {record.model} ({record.method}).",
        "Pass that model, choose another folder, or redo the automatic results, but no edited one, with",
        "overwrite",
    )


def check_models(records: Iterable[Record], request: Request) -> None:
    """Raise an error if another model made any of `records`, unless it is only an older bundled model or may
    be overwritten.
    """
    for record in filter(request.is_outdated, records):
        is_update = record.is_bundled_model and request.is_bundled_model
        if not request.overwrite and not (is_update and record.method == request.model.info.method):
            raise create_model_mismatch_error(record)


def plan_job(scan: CohortScan, record: Record, files: ResultFiles, request: Request) -> Job | None:
    """Return the segmentation, conversion or preview that a case still needs for `request`, or None."""
    if record.error or record.same_scan_as:
        return None
    present, has_zones = files.find_for_record(record), record.transition_ml is not None
    missing = [] if request.file_ending in present else [request.file_ending]
    if request.is_outdated(record):
        if request.overwrite:
            return Job(scan, record, None, (request.file_ending,), request.zones, request.pictures)
    elif not record.is_user_modified and (missing or (request.zones and not has_zones)):
        # Every format is written again, so that all hold the same structures.
        return Job(scan, record, None, (*present, *missing), request.zones or has_zones, request.pictures)
    has_picture = record.pictured == record.thumbnail_key and (files.output / record.picture).is_file()
    suffixes = (*(suffix for suffix in record.stale if suffix in present), *missing)
    if suffixes or (request.pictures and not has_picture):
        return Job(scan, record, files.output / record.file, suffixes, False, request.pictures)
    return None


def commit_job_output(
    job: Job, outcome: Record, store: CohortStore, files: ResultFiles, request: Request
) -> None:
    """Move a job's staged files into the cohort, unless the user edited the result while it ran."""
    record, directory = files.sync_record(job.record), store.staging / job.record.id
    moves: list[Move] = []
    if record.edits == job.record.edits:  # Or else someone has saved a result meanwhile, and that stands.
        record = replace(record, error=outcome.error)
        if job.suffixes_to_write and not outcome.error:
            record, moves = _install_result(
                job, replace(record, automatic=outcome.automatic), store, files, request
            )
        if (directory / STAGED_PICTURE).exists():
            record = replace(record, picture=f"pictures/{record.name}.png", pictured=record.thumbnail_key)
            store.register_generated(directory / STAGED_PICTURE)
            moves.append((directory / STAGED_PICTURE, store.output / record.picture))
    store.commit(record, moves)


def _install_result(
    job: Job, record: Record, store: CohortStore, files: ResultFiles, request: Request
) -> tuple[Record, list[Move]]:
    """Return the updated record, and the file moves that replace its result with the staged one."""
    directory, removed = store.staging / record.id, set[str]()
    is_edit = job.source is not None and compute_file_digest(job.source) in record.edits.values()
    if not job.source:
        removed = {*record.written, *record.beside}
        record = replace(
            record,
            written={},
            beside=[],
            model_digest=request.model_digest,
            is_bundled_model=request.is_bundled_model,
        )
    record, moves = plan_result_moves(record, files, directory, is_edit)
    if is_edit:  # A copy in another format may hold less, so the edit stays the result.
        return record, moves
    moves += [
        (store.output / f"{record.name}{end}", None) for end in removed - {*record.written, *record.beside}
    ]
    for path in directory.glob(f"{STAGED_RESULT}*"):
        store.register_generated(path)
    figures = ResultMetrics(**record.automatic)
    if request.file_ending in SURFACE_SUFFIXES:  # A surface has its mask's volume, but not its diameters.
        figures = add_diameters(figures, directory / f"{STAGED_RESULT}{request.file_ending}")
    automatic = asdict(figures)
    return replace(
        record, file=f"{record.name}{request.file_ending}", automatic=automatic, **automatic
    ), moves
