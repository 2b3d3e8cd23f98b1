"""prostate-ssm example-study"""

import argparse
from pathlib import Path

from prostate_ssm.cli.options import create_progress
from prostate_ssm.cli.study import add_analysis_options, print_findings
from prostate_ssm.progress import scale_progress
from prostate_ssm.study.analysing.run import check_outputs, run_study
from prostate_ssm.study.collecting.plan import Design
from prostate_ssm.study.example import ALGORITHM, OBSERVERS, simulate_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("example-study"),
        metavar="FOLDER",
        help="default: %(default)s",
    )
    parser.add_argument("--cases", type=int, default=12, metavar="N", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    add_analysis_options(parser)


def run(arguments: argparse.Namespace) -> int:
    directory, cases, overwrite = arguments.output, arguments.cases, arguments.overwrite
    check_outputs(directory, overwrite)
    design = Design(shared=min(6, cases), manual=min(7, cases), repeats=min(2, cases))
    with create_progress(arguments, "Example study") as progress:
        list_path = simulate_study(
            directory,
            cases,
            design,
            seed=arguments.seed,
            overwrite=overwrite,
            progress=scale_progress(progress, 0, 0.15),
        )
        study = run_study(list_path, directory, overwrite, arguments.jobs, scale_progress(progress, 0.15, 1))
    for observer in (*OBSERVERS, ALGORITHM):
        print(f"{observer.name}: true bias {observer.bias_mm:+} mm, true noise {observer.noise_mm} mm")
    return print_findings(study, directory)
