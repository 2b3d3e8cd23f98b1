"""prostate-ssm train"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.boundary.model import BoundaryModel
from prostate_ssm.cli.options import (
    add_image_options,
    add_overwrite_option,
    add_progress_option,
    add_segment_option,
    create_progress,
)
from prostate_ssm.core.model import DEFAULT_METHOD
from prostate_ssm.core.provenance import AUTOMATIC_METHODS, Modality
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.errors import InputError
from prostate_ssm.fitting.calibration import MIN_PATIENTS
from prostate_ssm.io.atomic import check_writable
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.methods import save_model
from prostate_ssm.segmenting.automatic import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="an .npz file")
    add_overwrite_option(parser)
    add_progress_option(parser)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cases", type=Path, metavar="CASES", help="a CSV list with the columns image and mask, or a folder"
    )
    parser.add_argument(
        "--method", choices=list(map(str, AUTOMATIC_METHODS)), help=f"default: {DEFAULT_METHOD}"
    )
    parser.add_argument("--modality", choices=list(map(str, Modality)), default="mri", help="default: mri")
    parser.add_argument("--seed", type=parse_seed, default=0, help="the same seed gives the same result")
    add_image_options(parser)
    add_segment_option(parser)


def read_training_cases(arguments: argparse.Namespace) -> list[LabelledCase]:
    """Return the cases, with the options `series`, `volume` and `segment` wherever a case has none."""
    return [
        replace(
            case,
            series=case.series or arguments.series,
            volume=case.volume or arguments.volume,
            segment=case.segment or arguments.segment,
        )
        for case in read_cases(arguments.cases)
    ]


def run(arguments: argparse.Namespace) -> None:
    if get_suffix(arguments.output) != ".npz":
        raise InputError(f"{arguments.output} is no name for a model: it must end in .npz.")
    cases = read_training_cases(arguments)
    check_writable(arguments.output, arguments.overwrite, list_input_files(arguments.cases, cases))
    method = arguments.method or DEFAULT_METHOD
    with create_progress(arguments, "Training") as progress:
        model = train(cases, method, arguments.modality, arguments.seed, progress)
    save_model(model, arguments.output, arguments.overwrite)
    scans = sum(case.image_path is not None for case in cases)
    print(f"Wrote {arguments.output}: {method}, trained on {scans} scans and {len(cases)} masks.")
    if isinstance(model, BoundaryModel):
        print(*_describe_capabilities(model), sep="\n")
    print(f"Use it with: prostate-ssm segment IMAGE -o OUT --model {arguments.output}")
    print(RESEARCH_NOTICE)


def _describe_capabilities(model: BoundaryModel) -> tuple[str, str]:
    counts = model.info.training
    return (
        f"It learned the zones from {counts['scans_with_zones']} scans."
        if model.has_zones
        else "It has no zones: no scan has zonal labels.",
        f"Its volume interval and expected Dice are calibrated on {counts['calibrated_on']} scans."
        if model.calibration
        else f"It gives no volume interval or expected Dice: those need scans of {MIN_PATIENTS} patients.",
    )


def list_input_files(source: Path, cases: Sequence[LabelledCase]) -> list[Path | None]:
    return [source, *(path for case in cases for path in (case.image_path, case.mask_path))]


def parse_seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"must be from 0 to {2**32 - 1}")
    return int(text)
