"""prostate-ssm study"""

import argparse
import sys
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli import options
from prostate_ssm.cli.options import add_progress_option, create_progress
from prostate_ssm.study.analysing.analysis import Study
from prostate_ssm.study.analysing.report import format_overview, format_verdict
from prostate_ssm.study.analysing.run import REPORT_NAME, run_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "list", type=Path, metavar="LIST.csv", help="columns: case, observer, method, repeat, file"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the report and tables"
    )
    add_analysis_options(parser)


def add_analysis_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=_parse_job_count,
        default=-1,
        metavar="N",
        help="processes to use (default: one on each core)",
    )
    add_progress_option(parser)
    options.add_overwrite_option(parser)


def _parse_job_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    with create_progress(arguments, "Study") as progress:
        study = run_study(arguments.list, arguments.output, arguments.overwrite, arguments.jobs, progress)
    return print_findings(study, arguments.output)


def print_findings(study: Study, directory: Path) -> int:
    """Print the findings of `study`, and return the exit code, which is 1 if any contour had a problem."""
    if study.is_simulated:
        print("The observers in this study are simulated.")
    print(format_overview(study), *map(format_verdict, study.automatic), sep="\n")
    print(f"Wrote {directory / REPORT_NAME} and the CSV tables beside it.", RESEARCH_NOTICE, sep="\n")
    for problem in study.records.problems:
        print(f"prostate-ssm: problem on {problem}", file=sys.stderr)
    return 1 if study.records.problems else 0
