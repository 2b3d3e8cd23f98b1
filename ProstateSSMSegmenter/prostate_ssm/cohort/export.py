"""Exporting every accepted case of a cohort, each with its report."""

from collections.abc import Sequence
from pathlib import Path

from prostate_ssm.cohort.case_io import open_case
from prostate_ssm.cohort.psa import get_psa
from prostate_ssm.cohort.record import Record
from prostate_ssm.cohort.results import get_format_suffix
from prostate_ssm.errors import InputError
from prostate_ssm.io.results import write_segmentation
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.reporting.case_report import write_report


def export_accepted(
    records: Sequence[Record],
    directory: Path,
    destination: Path,
    format: str,
    name: str | None = None,
    kind: str | None = None,
    progress: Progress = ignore_progress,
) -> tuple[int, dict[str, str]]:
    """Export the accepted `records`, and return their count and the problems by case.

    `name` and `kind` are the structure's.
    """
    accepted, suffix = [record for record in records if record.is_accepted], get_format_suffix(format)
    if not accepted:
        raise InputError(f"No case of {directory} has been accepted yet.")
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        # An earlier export may hold a case that has since been corrected or rejected.
        raise InputError(f"{destination} is not an empty folder: export into a new one.")
    count, problems = 0, {}
    for done, record in enumerate(accepted):
        progress(done / len(accepted), f"Exported {done} of {len(accepted)}")
        psa, warning = get_psa(record)
        problems[record.case] = warning if psa is None else ""
        written = []
        try:
            case = open_case(record, directory)
            if not (case.segmentation and case.segmentation.primary.review.signed):
                raise InputError("It has been changed since it was accepted.")
            gland, path = (
                case.segmentation.primary.named(name or None, kind),
                destination / f"{record.name}{suffix}",
            )
            written = write_segmentation(
                case.segmentation.with_primary(gland), path, case.image, case.source, format=format
            )
            write_report(gland, destination / f"{record.name}_report.pdf", case.image, psa, case=record.case)
            count += 1
        except (InputError, OSError) as error:
            problems[record.case] = f"Not exported. {error}"
            for path in written:
                path.unlink()
    return count, {case: problem for case, problem in problems.items() if problem}
