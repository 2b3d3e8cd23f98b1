"""prostate-ssm demo"""

import argparse
from itertools import count
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli.options import add_overwrite_option, print_summary
from prostate_ssm.core.model import DEFAULT_METHOD
from prostate_ssm.core.provenance import AUTOMATIC_METHODS
from prostate_ssm.io.atomic import check_writable, write_atomically
from prostate_ssm.io.results import write_result
from prostate_ssm.io.volume_file import write_volume_file
from prostate_ssm.metrics.compare import compare
from prostate_ssm.reporting.slices import save_slices
from prostate_ssm.segmenting.automatic import segment
from prostate_ssm.simulation.phantom import create_synthetic_pelvis

DEFAULT_DIRECTORY = "prostate-ssm-demo"
FILES = ("synthetic_t2.nii.gz", "synthetic_mask.nii.gz", "prostate.seg.nrrd", "prostate.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help=f"default: a new {DEFAULT_DIRECTORY}"
    )
    parser.add_argument(
        "--method",
        choices=list(map(str, AUTOMATIC_METHODS)),
        default=DEFAULT_METHOD,
        help="default: %(default)s",
    )
    add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    overwrite = arguments.overwrite
    directory = arguments.output or (Path(DEFAULT_DIRECTORY) if overwrite else _find_unused_directory())
    scan_path, truth_path, result_path, picture_path = paths = [directory / name for name in FILES]
    for path in paths:
        check_writable(path, overwrite)
    image, truth = create_synthetic_pelvis()
    result = segment(image, arguments.method)
    for path, volume in ((scan_path, image), (truth_path, truth)):
        with write_atomically(path, overwrite) as temporary:
            write_volume_file(temporary, volume)
    write_result(result, result_path, image, overwrite=overwrite)
    contours = {arguments.method: result, "gland as drawn": truth}
    save_slices(picture_path, image, contours, "Synthetic T2 pelvis, not a patient", overwrite)
    print(f"Wrote {scan_path}: a synthetic T2 pelvis, not a patient")
    print(f"Wrote {truth_path}: the gland drawn into it")
    print_summary(result, result_path)
    print(f"Wrote {picture_path}: both outlines on five slices")
    dice = compare(result.mask(truth), truth).dice
    print(f"Dice between them is {dice:.2f}. A synthetic scan says nothing of accuracy on real ones.")
    print(RESEARCH_NOTICE)


def _find_unused_directory() -> Path:
    candidates = (
        Path(DEFAULT_DIRECTORY if number == 1 else f"{DEFAULT_DIRECTORY}-{number}") for number in count(1)
    )
    return next(directory for directory in candidates if not directory.exists())
