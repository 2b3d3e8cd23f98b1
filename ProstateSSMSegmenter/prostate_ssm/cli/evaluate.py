"""prostate-ssm evaluate"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prostate_ssm.cli.options import add_overwrite_option, show_progress
from prostate_ssm.cli.train import add_training_options, list_input_files, read_training_cases
from prostate_ssm.cohort.training import exclude_own_results
from prostate_ssm.core.model import DEFAULT_METHOD, ZonalModel
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError, ModelError
from prostate_ssm.io.atomic import check_writable
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.tables import write_table
from prostate_ssm.methods import load_model
from prostate_ssm.progress import Progress
from prostate_ssm.segmenting.automatic import segment, train
from prostate_ssm.validation.accuracy_table import create_case_row, format_accuracy_report
from prostate_ssm.validation.cross_validation import (
    Fold,
    Segmenter,
    create_k_folds,
    create_leave_one_out_folds,
    create_leave_one_site_out_folds,
    cross_validate,
    select_one_per_patient,
)

FOLD_COUNT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_options(parser)
    scheme = parser.add_mutually_exclusive_group()
    scheme.add_argument(
        "--folds", type=int, metavar="K", help=f"K folds, stratified by site (the default, with {FOLD_COUNT})"
    )
    scheme.add_argument("--leave-one-out", action="store_true", help="train one model for each patient")
    scheme.add_argument("--leave-one-site-out", action="store_true", help="train one model for each site")
    scheme.add_argument(
        "--model", type=Path, metavar="FILE", help="train nothing: score this model on scans it never saw"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="SCORES.csv", help="write each scan's scores")
    add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    cases = read_training_cases(arguments)
    if arguments.output:
        if get_suffix(arguments.output) != ".csv":
            raise InputError(f"{arguments.output} is no name for the scores: it must end in .csv.")
        check_writable(arguments.output, arguments.overwrite, list_input_files(arguments.cases, cases))
    given = load_model(arguments.model) if arguments.model else None
    method = arguments.method or (given.info.method if given else DEFAULT_METHOD)
    if given and given.info.method != method:
        raise ModelError(f"{arguments.model} is a {given.info.method} model, not a {method} one.")
    scheme, folds = _create_folds(arguments, cases)
    folds, unchanged = exclude_own_results(folds, given)
    scheme += f"; {unchanged} masks are unchanged automatic results, and are not scored" * bool(unchanged)
    # A bad file should stop the run now, not after a model has been trained.
    for case in folds[0].testing:
        case.read_mask()
    zoned = any(case.read_transition() for case in cases if case.image_path)

    def create_segmenter(fold: Fold, progress: Progress) -> Segmenter:
        model = given or train(fold.training, method, arguments.modality, arguments.seed, progress)
        return partial(
            segment, model=model, zones=zoned and isinstance(model, ZonalModel) and model.has_zones
        )

    with show_progress("Evaluating") as progress:
        scores = cross_validate(folds, create_segmenter, progress)
    print(f"{method}, {scheme}\n\n{format_accuracy_report(scores)}")
    if arguments.output:
        rows = [create_case_row(score) for score in sorted(scores, key=lambda score: cases.index(score.case))]
        write_table(arguments.output, list(rows[0]), rows, arguments.overwrite)
        print(f"Wrote {arguments.output}")


def _create_folds(arguments: argparse.Namespace, cases: Sequence[LabelledCase]) -> tuple[str, list[Fold]]:
    """Return a description of the validation scheme that `arguments` select, and its folds."""
    scans = [case for case in cases if case.image_path]
    if not scans:
        raise InputError(f"{arguments.cases} has masks but no scans, so there is nothing to segment.")
    if arguments.model:
        scheme = f"model {arguments.model.name}; the figures hold only if it never learned from these scans"
        return scheme, [Fold(arguments.model.name, [], scans)]
    if arguments.leave_one_out:
        return "leave-one-out", create_leave_one_out_folds(cases)
    if arguments.leave_one_site_out:
        return "leave-one-site-out", create_leave_one_site_out_folds(cases)
    count = (
        min(FOLD_COUNT, len(select_one_per_patient(cases))) if arguments.folds is None else arguments.folds
    )
    return f"{count}-fold cross-validation", create_k_folds(cases, count, arguments.seed)
