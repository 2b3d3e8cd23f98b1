"""Times segmentation and point fitting in Python and on the command line, beside TAPS where it is given.

TAPS is no dependency. Give it an environment of its own: pip install lavlab-taps monai==1.5.2
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter

import numpy as np
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.geometry.isosurface import extract_mask_surface
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.validation.accuracy_table import format_markdown_table
from prostate_ssm.validation.cross_validation import create_k_folds, score_case
from protocol import create_parser, load_fold_model, print_section

COMMAND = Path(sys.executable).with_name("prostate-ssm")
# A child's peak memory starts from its parent's, so a small process of its own launches and measures it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run(*command: str | os.PathLike[str]) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    output = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *command], check=True, capture_output=True
    ).stdout
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def measure_milliseconds(work: Callable[..., object], *arguments: object, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work(*arguments)
        times.append(1000 * (perf_counter() - start))
    return float(np.median(times))


def time_commands(cases: Sequence[LabelledCase], taps: Path | None, scratch: Path) -> str:
    runs: dict[str, list[tuple[float, float]]] = {
        "prostate-ssm segment": [],
        "--zones": [],
        "--method levelset-gmm": [],
        "TAPS": [],
    }
    taps_dice = []
    for case in cases:
        assert case.image_path
        # Each writes a new file, as TAPS does: replacing one first reads it, to keep a person's edit.
        for number, name in enumerate(list(runs)[:-1]):
            ours = (COMMAND, "segment", case.image_path, "-o", scratch / f"{case.name}-{number}.nii.gz")
            runs[name].append(run(*ours, *name.removeprefix("prostate-ssm segment").split()))
        if taps:
            theirs = scratch / f"{case.name}.nii.gz"
            runs["TAPS"].append(run(taps, "segment", case.image_path, theirs, "--exact", "--device", "cpu"))
            taps_dice.append(
                pssm.compare(sitk.ReadImage(theirs) > 0, case.read_mask(), allow_apart=True).dice
            )
    medians = {name: np.median(times, axis=0) for name, times in runs.items() if times}
    rows = [[name, f"{seconds:.2f}", f"{megabytes:.0f}"] for name, (seconds, megabytes) in medians.items()]
    table = format_markdown_table(["Command, start-up included", "Median seconds", "Median peak MB"], rows)
    if not taps:
        return table
    speed_up = medians["TAPS"][0] / medians["prostate-ssm segment"][0]
    return f"{table}\n\n{speed_up:.1f} times as fast as TAPS, whose mean Dice is {np.mean(taps_dice):.3f}."


def time_features(case: LabelledCase, image: sitk.Image, scratch: Path) -> dict[str, float]:
    mask = case.read_mask()
    operator = SimulatedOperator(extract_mask_surface(mask), np.random.default_rng(0))
    marks = operator.place_landmarks()
    times = {
        "segment": measure_milliseconds(pssm.segment, image),
        "segment, levelset-gmm": measure_milliseconds(pssm.segment, image, "levelset-gmm", repeats=1),
        "PointFitter(image)": measure_milliseconds(pssm.PointFitter, image, "mri"),
        "Refiner(mask)": measure_milliseconds(pssm.Refiner, mask),
    }
    fitters = {
        "MRI": pssm.PointFitter(image, "mri"),
        "adaptive": pssm.PointFitter(image, "trus"),
        "strict": pssm.PointFitter(mesh="strict"),
    }
    refiner = pssm.Refiner(pssm.segment(image))
    for count in (5, 500):
        points = operator.trace_manually(count - 3)
        dragged = points + np.eye(len(points), 1) * 2
        for name, fitter in fitters.items():
            times[f"fit, {name}, {count} points"] = measure_milliseconds(fitter.fit, marks, points)
            times[f"drag, {name}, {count} points"] = measure_milliseconds(fitter.preview, marks, dragged)
        times[f"refine, {count} points"] = measure_milliseconds(refiner.fit, points)
        times[f"drag, refine, {count} points"] = measure_milliseconds(refiner.preview, dragged)
        placed = pssm.PointSet(np.vstack([marks.positions, points]), [*LANDMARK_NAMES, *[""] * len(points)])
        pssm.write_points(scratch / "points.mrk.json", placed, overwrite=True)
        sitk.WriteImage(image, scratch / "scan.nrrd")
        command = (
            COMMAND,
            "fit",
            scratch / "points.mrk.json",
            "--image",
            scratch / "scan.nrrd",
            "--modality",
            "mri",
        )
        times[f"prostate-ssm fit, {count} points"] = (
            1000 * run(*command, "-o", scratch / "fit.seg.nrrd", "--overwrite")[0]
        )
    return times


def enlarge_image(image: sitk.Image) -> sitk.Image:
    """To 1024 × 1024 × 80 voxels over the same field of view."""
    size = (1024, 1024, 80)
    spacing = np.array(image.GetSpacing()) * image.GetSize() / size
    return sitk.Resample(
        image,
        size,
        sitk.Transform(),
        sitk.sitkLinear,
        image.GetOrigin(),
        spacing.tolist(),
        image.GetDirection(),
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--taps", type=Path, metavar="EXECUTABLE", help="the taps command of its own environment"
    )
    parser.add_argument("--scans", type=int, default=4, help="for the whole commands; TAPS is slow")
    arguments = parser.parse_args()
    cases = pssm.read_cases(arguments.data / "cases.csv")
    fold = create_k_folds(cases)[0]
    largest = next(case for case in cases if case.name == "Prostate3T-01-0017")
    with tempfile.TemporaryDirectory() as directory:
        scratch, model = Path(directory), load_fold_model(fold)
        # The first fold's scans, spread over its sites.
        timed = [
            fold.testing[index] for index in np.linspace(0, len(fold.testing) - 1, arguments.scans, dtype=int)
        ]
        print_section(", ".join(case.name for case in timed), time_commands(timed, arguments.taps, scratch))
        dice = [score_case(case, model.segment).get_dice() for case in timed]
        print(f"Our mean Dice on them, out of fold, is {np.mean(dice):.3f}.\n")
        usual = [time_features(case, case.read_image(), scratch) for case in fold.testing[::3]]
        large = time_features(largest, enlarge_image(largest.read_image()), scratch)
    rows = [
        [name, f"{np.median([outcome[name] for outcome in usual]):.0f}", f"{large[name]:.0f}"]
        for name in large
    ]
    print_section(
        "Milliseconds",
        format_markdown_table(["Feature", "Usual scans, median", "313 mL, 1024 × 1024 × 80"], rows),
    )
    print(RESEARCH_NOTICE)


if __name__ == "__main__":
    main()
