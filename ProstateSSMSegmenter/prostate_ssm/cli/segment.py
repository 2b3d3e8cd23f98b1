"""prostate-ssm segment: one scan to a file, or a cohort to a directory."""

import argparse
import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli.options import (
    ExpandWildcards,
    add_image_options,
    add_overwrite_option,
    add_progress_option,
    create_progress,
    print_backup,
    print_summary,
)
from prostate_ssm.core.provenance import AUTOMATIC_METHODS
from prostate_ssm.errors import InputError
from prostate_ssm.io.formats import RESULT_SUFFIXES, SUFFIX_BY_FORMAT, parse_format_name
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import LIST_SUFFIXES, get_suffix
from prostate_ssm.io.read_errors import prefix_errors_with_path
from prostate_ssm.io.results import check_result_path, write_result
from prostate_ssm.methods import resolve_model
from prostate_ssm.segmenting.automatic import segment

if TYPE_CHECKING:
    from prostate_ssm.cohort.run import CohortOutcome

_FORMATS = [*SUFFIX_BY_FORMAT, "dcm"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        action=ExpandWildcards,
        type=Path,
        metavar="IMAGE",
        help="NIfTI, NRRD, MetaImage, a DICOM folder, a folder of scans, or a CSV list with an image column",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help=f"a file ending in {', '.join(RESULT_SUFFIXES)}; or, for a cohort, a folder",
    )
    parser.add_argument(
        "--method",
        choices=list(map(str, AUTOMATIC_METHODS)),
        help=f"default: the model's, or {AUTOMATIC_METHODS[0]}",
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model from `prostate-ssm train`")
    parser.add_argument("--zones", action="store_true", help="also the transition and the peripheral zone")
    parser.add_argument(
        "--format",
        type=lambda text: text.lower().lstrip("."),
        choices=_FORMATS,
        help="default: by the ending of OUT, where .dcm is DICOM SEG; seg.nrrd for a cohort",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the result, or each case of a cohort, as JSON"
    )
    add_image_options(parser)
    add_overwrite_option(parser)
    cohorts = parser.add_argument_group(
        "cohorts", "Run the same command again to resume after an interruption."
    )
    cohorts.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="scans at a time (default: one a core, up to 8)"
    )
    cohorts.add_argument("--no-pictures", action="store_true", help="skip the picture of each case")
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    output, first = arguments.output, arguments.images[0]
    is_one_scan = len(arguments.images) == 1 and not first.is_dir() and get_suffix(first) not in LIST_SUFFIXES
    # A directory may be called run-1.2, but after one scan a suffix such as .obj is meant as a format.
    names_a_file = get_suffix(output) in RESULT_SUFFIXES or (
        is_one_scan and get_suffix(output)[1:2].isalpha()
    )
    if names_a_file and not os.path.isdir(output) and not output.endswith(("/", os.sep)):
        return _segment_one(arguments, Path(output))
    return _segment_cohort(arguments)


def _segment_one(arguments: argparse.Namespace, output: Path) -> int:
    source, series, volume = arguments.images[0], arguments.series, arguments.volume
    if len(arguments.images) > 1 or get_suffix(source) in LIST_SUFFIXES:
        from prostate_ssm.datasets.scans import find_scans

        scans, _ = find_scans(arguments.images, series, volume)
        if len(scans) > 1:
            raise InputError(f"{len(scans)} scans need a folder as their output, not the file {output}.")
        source, series, volume = scans[0].path, scans[0].series, scans[0].volume
    if arguments.format and get_suffix(output) != SUFFIX_BY_FORMAT[parse_format_name(arguments.format)]:
        raise InputError(f"--format {arguments.format} contradicts the ending of {output}.")
    inputs = (*arguments.images, arguments.model)
    check_result_path(output, source, arguments.overwrite, inputs, arguments.format)
    model = resolve_model(arguments.method, arguments.model)
    image = read_image(source, series, volume, model.info.modality)
    with prefix_errors_with_path(source):
        result = segment(image, model=model, zones=arguments.zones)
    backups: list[tuple[Path, Path]] = []
    paths = write_result(
        result,
        output,
        image,
        source,
        arguments.overwrite,
        inputs,
        format=arguments.format,
        on_backup=lambda *pair: backups.append(pair),
    )
    if arguments.json:
        from prostate_ssm.metrics.measurements import measure

        files = {"files": paths, "backups": [backup_path for _, backup_path in backups]}
        _print_json(files | measure(result, image=image).to_dict())
        return 0
    for pair in backups:
        print_backup(*pair)
    print_summary(result, output)
    return 0


def _print_json(values: Mapping[str, object]) -> None:
    import json

    print(json.dumps({**values, "notice": RESEARCH_NOTICE}, indent=2, default=os.fspath))


def _segment_cohort(arguments: argparse.Namespace) -> int:
    from prostate_ssm.cohort.results import get_format_suffix
    from prostate_ssm.cohort.run import segment_cohort

    with create_progress(arguments, "Segmenting") as progress:
        outcome = segment_cohort(
            arguments.images,
            arguments.output,
            resolve_model(arguments.method, arguments.model),
            file_ending=get_format_suffix(arguments.format or "seg.nrrd"),
            zones=arguments.zones,
            pictures=not arguments.no_pictures,
            series=arguments.series,
            volume=arguments.volume,
            jobs=arguments.jobs,
            overwrite=arguments.overwrite,
            progress=progress,
        )
    with redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        _print_notes(outcome)
    failures = [record for record in outcome.records if record.error]
    # Another program must be able to tell a bad case from a run that stopped.
    kind = "problem on" if arguments.progress == "lines" else "error:"
    for record in failures:
        print(f"prostate-ssm: {kind} {record.case}: {record.error}", file=sys.stderr)
    if arguments.json:
        from prostate_ssm.cohort.table_format import create_row

        cases = {record.case for record in outcome.records}
        rows = [create_row(record, outcome.table.parent, cases) for record in outcome.records]
        _print_json({"table": outcome.table, "cases": rows})
        return 1 if failures else 0
    finished = [record for record in outcome.records if record.is_finished]
    flagged = sum(bool(record.flags) for record in finished)
    print(
        f"Wrote {outcome.table}: {len(finished)} segmented "
        f"({flagged} flagged, {outcome.resumed} from an earlier run), {len(failures)} failed."
    )
    print(RESEARCH_NOTICE)
    return 1 if failures else 0


def _print_notes(outcome: "CohortOutcome") -> None:
    from prostate_ssm.cohort.psa import get_psa
    from prostate_ssm.cohort.table import WARNING_PREFIX

    if outcome.masks:
        print(f"Passed over {len(outcome.masks)} files that are named as masks, such as {outcome.masks[0]}.")
    for path in outcome.spreadsheets:
        print(f"Passed over the spreadsheet {path}. If it lists scans, save it as CSV UTF-8 and give that.")
    for record in outcome.records:
        if record.same_scan_as and not record.error:
            print(f"{record.case} is the same scan as {record.same_scan_as}.")
        if problem := get_psa(record)[1]:
            print(f"{WARNING_PREFIX}{record.case}: {problem}")
    for warning in outcome.warnings:
        print(f"{WARNING_PREFIX}{warning}")
    for path in outcome.set_aside:
        print(f"Moved a file to {path}: its name now stands for another scan or a new result.")
    if outcome.older:
        print(
            f"{len(outcome.older)} results are from an earlier model, as the table shows. "
            "--overwrite redoes them, and keeps every edited one."
        )
