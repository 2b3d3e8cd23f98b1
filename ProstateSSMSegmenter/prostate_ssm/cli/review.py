"""prostate-ssm review: the page that sums up a cohort's review, and the export of its accepted cases."""

import argparse
import sys
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli.options import add_progress_option, create_progress
from prostate_ssm.cohort.export import export_accepted
from prostate_ssm.cohort.summary import count_outcomes, write_summary
from prostate_ssm.cohort.sync import update_cohort
from prostate_ssm.cohort.table import WARNING_PREFIX
from prostate_ssm.cohort.worklist import resolve_cohort_directory
from prostate_ssm.core.structure import KINDS
from prostate_ssm.errors import InputError
from prostate_ssm.io.formats import SUFFIX_BY_FORMAT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="COHORT", help="the folder that `segment` wrote")
    parser.add_argument(
        "--export", type=Path, metavar="FOLDER", help="a new folder for each accepted contour and its report"
    )
    parser.add_argument(
        "--format", default="seg.nrrd", help=f"{', '.join(SUFFIX_BY_FORMAT)} (default: seg.nrrd)"
    )
    parser.add_argument("--name", help="the exported structure's name (default: Prostate)")
    parser.add_argument("--type", choices=list(KINDS), help="its type (default: organ)")
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="for a folder from release 0.1.0: the model that made it"
    )
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    directory, problems = resolve_cohort_directory(arguments.directory), dict[str, str]()
    with create_progress(arguments, "Review") as progress:
        records, warnings = update_cohort(directory, arguments.model, progress)
        for warning in warnings:
            print(f"{WARNING_PREFIX}{warning}")
        if not records:
            raise InputError(f"{directory} has no cases.")
        if arguments.export:
            count, problems = export_accepted(
                records,
                directory,
                arguments.export,
                arguments.format,
                arguments.name,
                arguments.type,
                progress,
            )
            print(f"Exported {count} accepted cases, with their reports, into {arguments.export}.")
        else:
            print(f"Wrote {write_summary(records, directory, progress)}")
            print(*(f"{title}: {count}" for title, count in count_outcomes(records).items()), sep="\n")
    for case, problem in problems.items():
        print(f"prostate-ssm: problem on {case}: {problem}", file=sys.stderr)
    print(RESEARCH_NOTICE)
    return 1 if problems else 0
