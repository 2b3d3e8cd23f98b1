"""The entry point: picks the command and turns the engine's errors into one line and an exit code."""

import argparse
import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from prostate_ssm.about import RESEARCH_NOTICE, VERSION
from prostate_ssm.errors import COMMAND_LINE_OPTION, MissingPackageError, ProstateSSMError
from prostate_ssm.io.process_state import suppress_native_output

COMMANDS = {
    "demo": "segment a synthetic scan and write the result with a picture",
    "segment": "segment the prostate on one or many scans",
    "review": "sum up a reviewed cohort on one page, and export its accepted cases",
    "fit": "fit a surface to landmarks and points, or correct a contour with points",
    "measure": "report a gland's volume, PI-RADS diameters and PSA density",
    "convert": "write a contour as DICOM SEG, RTSTRUCT or another format",
    "report": "write a one-page PDF report of a contour",
    "compare": "measure how a contour differs from a reference",
    "consensus": "merge several observers' contours",
    "study": "analyse an observer study and write its report",
    "plan-study": "allot cases to observers at random",
    "example-study": "make and analyse a study with simulated observers",
    "train": "train a model on your own scans and masks",
    "evaluate": "cross-validate a method on your own scans and masks",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        # As a program of its own it need not start the threads that `one_thread` would leave idle.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Collecting the libraries' objects at exit would take a tenth of a short command's time.
        atexit.register(gc.freeze)
        # Nor need it search them for cycles over and over while they are imported.
        gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the console cannot spell must not cost a finished result.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="prostate-ssm", description="Prostate segmentation on MRI and TRUS.", epilog=RESEARCH_NOTICE
    )
    parser.add_argument("--version", action="version", version=f"prostate-ssm {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=RESEARCH_NOTICE)
        # Imports are much of a command's run time, so only the chosen one is loaded.
        if words[:1] == [name]:
            module = import_module(f"prostate_ssm.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        with suppress_native_output():
            return arguments.run(arguments) or 0
    except (ProstateSSMError, OSError) as error:
        message = (
            error.format_message(COMMAND_LINE_OPTION) if isinstance(error, ProstateSSMError) else str(error)
        )
        if getattr(arguments, "progress", "") == "lines":
            package = error.package if isinstance(error, MissingPackageError) else None
            print("error", json.dumps({"message": message, "missing_package": package}), flush=True)
        print(f"prostate-ssm: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("prostate-ssm: interrupted", file=sys.stderr)
        return 130
