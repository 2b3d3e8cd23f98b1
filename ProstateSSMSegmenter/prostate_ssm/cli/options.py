"""Options, progress and summaries that the commands share."""

import argparse
import glob
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import NOT_CALIBRATED
from prostate_ssm.core.segment import SegmentSelector
from prostate_ssm.core.subject import Subject
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.progress import Progress


class ExpandWildcards(argparse.Action):
    """Stores paths with * and ? expanded, since Windows' shells leave that to the program."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        paths: list[Path] = []
        for value in values:
            matches = [] if os.path.lexists(value) else glob.glob(str(value).replace("[", "[[]"))
            paths += map(Path, sorted(matches) or [value])
        setattr(namespace, self.dest, paths)


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace existing output, but never an input"
    )


def add_image_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--series", help="the DICOM series' number, description or UID (default: the only axial T2)"
    )
    parser.add_argument("--volume", type=int, metavar="N", help="which volume of a 4D image, counted from 1")


def add_segment_option(parser: argparse.ArgumentParser, option: str = "--segment") -> None:
    parser.add_argument(
        option,
        metavar="NAMES",
        help="the segments that make up the gland, by name, terminology or label value, between commas; "
        "or their roles, as in 1=gland,2=lesion or 1=peripheral,2=transition",
    )


def read_on_scan(path: AnyPath, segment: SegmentSelector, image: sitk.Image | None) -> Contour:
    """Read the contour in `path`. Raise `OtherSubjectError` if it was made on another scan than `image`."""
    contour = read_contour(path, segment, image)
    if image is not None:
        contour.subject.require_source(Subject.from_image(image), f"{path} and the scan")
    return contour


def print_backup(path: Path, backup_path: Path) -> None:
    print(f"Kept the earlier {path.name} as {backup_path}: it may hold someone's work.")


@contextmanager
def show_progress(title: str = "") -> Iterator[Progress]:
    """Yield a callback that draws a bar on a terminal, and otherwise logs a line for each tenth of the
    work.
    """
    if sys.stderr.isatty():
        from tqdm import tqdm

        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1.0, desc=title, bar_format=layout, leave=False) as bar:

            def draw(fraction: float, step: str) -> None:
                bar.set_postfix_str(step, refresh=False)
                bar.update(min(fraction, 1.0) - bar.n)

            yield draw
        return
    tenths_logged = set()

    def log(fraction: float, step: str) -> None:
        if int(fraction * 10) not in tenths_logged:
            tenths_logged.add(int(fraction * 10))
            print(f"{title} {fraction:.0%} {step}".strip(), file=sys.stderr, flush=True)

    yield log


def print_summary(result: Contour, path: AnyPath) -> None:
    print(f"Wrote {path}: {result.volume_ml:.1f} mL ({result.provenance.label or 'of unknown origin'})")
    if result.volume_interval_ml:
        low, high = result.volume_interval_ml
        print(f"90% interval {low:.1f} to {high:.1f} mL; expected Dice {result.expected_dice:.2f}")
    elif result.provenance.is_automatic:
        print(NOT_CALIBRATED)
    for zone in result.zones.values():
        print(f"{zone.structure.name}: {zone.volume_ml:.1f} mL")
    for flag in result.standing_flags:
        print(f"Warning: {flag.message}")
    if result.set_aside:
        print(f"Set aside, as other points contradict them: {', '.join(result.set_aside)}")


def add_progress_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--progress",
        choices=("bar", "lines"),
        default="bar",
        help="'lines' prints 'progress FRACTION STEP', and 'error JSON' on failure, for another program",
    )


def create_progress(arguments: argparse.Namespace, title: str) -> AbstractContextManager[Progress]:
    return nullcontext(_print_line) if arguments.progress == "lines" else show_progress(title)


def _print_line(fraction: float, step: str) -> None:
    print(f"progress {fraction:.3f} {step}", flush=True)
