"""prostate-ssm plan-study"""

import argparse
from collections import Counter
from pathlib import Path

from prostate_ssm.cli import options
from prostate_ssm.core.provenance import Modality
from prostate_ssm.study.collecting.listing import ContouringMethod
from prostate_ssm.study.collecting.plan import Design, name_scans, plan_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cases",
        type=Path,
        nargs="+",
        action=options.ExpandWildcards,
        metavar="CASES",
        help="scans, folders of scans, or a CSV list with a column named case, scan or both",
    )
    parser.add_argument("--observers", nargs="+", required=True, metavar="NAME", help="two or more")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="LIST.csv", help="the study's list"
    )
    for name, meaning in (
        ("shared", "cases that every observer draws (default: 11)"),
        ("manual", "cases that each observer draws by hand, the shared ones included (default: 25)"),
        ("semi-automatic", "cases that each observer draws semi-automatically (default: all)"),
        ("repeats", "cases that each observer draws twice with each method (default: 5)"),
    ):
        parser.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same plan (default: 0)")
    parser.add_argument(
        "--modality",
        choices=list(map(str, Modality)),
        default="mri",
        help="which series of a DICOM folder to take",
    )
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    observers = [name.strip() for names in arguments.observers for name in names.split(",") if name.strip()]
    design = Design(arguments.shared, arguments.manual, arguments.semi_automatic, arguments.repeats)
    with options.show_progress("Reading scans") as progress:
        entries = plan_study(
            (),
            observers,
            design,
            arguments.seed,
            scans=arguments.cases,
            output=arguments.output,
            overwrite=arguments.overwrite,
            modality=arguments.modality,
            progress=progress,
        )

    print(f"Wrote {arguments.output}: {len(entries)} contours to draw, each observer's in order.")
    counts = Counter((entry.observer, entry.method) for entry in entries)
    for name in observers:
        manual, semi = counts[name, ContouringMethod.MANUAL], counts[name, ContouringMethod.SEMI_AUTOMATIC]
        print(f"{name}: {manual} manual, {semi} semi-automatic")
    if unread := sorted({entry.case for entry in entries if entry.scan and not entry.scan_id}):
        print(f"Cases whose scan cannot be read here: {', '.join(unread)}. Correct their scan and series.")
    if unused := len(name_scans(arguments.cases)) - len({entry.case for entry in entries}):
        print(f"Cases allotted to nobody: {unused}. Raise --manual or --semi-automatic to cover them.")
