"""Reproduces the paper's effect sizes, recovers simulated observers' bias and noise, and times a study."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import prostate_ssm as pssm
from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.geometry.grid import create_grid_around
from prostate_ssm.geometry.isosurface import rasterize, to_mesh
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.tables import write_table
from prostate_ssm.metrics.compare import format_value
from prostate_ssm.study.analysing.analysis import Study
from prostate_ssm.study.analysing.published import ASD_MM
from prostate_ssm.study.analysing.statistics import compute_cohens_d
from prostate_ssm.study.analysing.summary import compare_with_published
from prostate_ssm.study.collecting.listing import COLUMNS, ContouringMethod, Entry, read_study_list
from prostate_ssm.study.collecting.plan import Design
from prostate_ssm.study.collecting.saving import to_row, write_contour
from prostate_ssm.study.example import OBSERVERS, simulate_study
from prostate_ssm.validation.accuracy_table import format_markdown_table

OUTPUT = Path(__file__).resolve().parent / "output" / "study"
PRINTED_EFFECTS = (-2.26, -0.14, 0.36, 0.13, -2.47, -2.29)
PAPER_DESIGN, PAPER_CASES, PAPER_CONTOURS = Design(shared=11, manual=32, semi_automatic=78), 100, 477
TRUS_VOXEL_MM = 0.46


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--paper-size", action="store_true", help="477 contours, in place of the tenfold check"
    )
    parser.add_argument(
        "--masks", action="store_true", help="store surfaces as masks with the paper's voxels"
    )
    parser.add_argument("--jobs", type=int, default=-1, help="CPU time is shown for 1 only")
    arguments = parser.parse_args()
    print("## Effect sizes from the paper's medians and IQRs\n")
    print(
        format_markdown_table(
            ["Manual to semi-automatic, against", "Printed", "Computed"], check_effect_sizes()
        )
    )

    sizes = (
        [(PAPER_CASES, PAPER_DESIGN)] if arguments.paper_size else [measure_scaling(1), measure_scaling(10)]
    )
    rows = []
    for cases, design in sizes:
        directory = OUTPUT / str(cases)
        list_path = prepare(directory, cases, design, arguments.masks)
        wall, cpu = time.perf_counter(), time.process_time()
        study = pssm.run_study(list_path, directory, overwrite=True, jobs=arguments.jobs)
        seconds = (time.perf_counter() - wall, time.process_time() - cpu if arguments.jobs == 1 else None)
        counts = (cases, len(study.records.contours), len(study.records.pairs), len(study.records.problems))
        rows.append([*map(str, counts), *(format_value(value, ".1f") for value in seconds)])
    print("\n## A study of four simulated observers, report included\n")
    print(
        format_markdown_table(["Cases", "Contours", "Comparisons", "Problems", "Wall (s)", "CPU (s)"], rows)
    )
    print(f"\n## Their bias and noise, from {sizes[-1][0]} cases\n")
    headings = ["Observer", "Method", "True bias (mm)", "Found", "True noise (mm)", "Found"]
    print(format_markdown_table(headings, check_recovery(study)))
    print("\nManual noise includes 0.3 mm of click noise, which the true figure leaves out.")
    print(RESEARCH_NOTICE)


def check_effect_sizes() -> Iterator[list[str]]:
    semi = ASD_MM["manual-semi-pairwise", ""]
    effects = {
        f"Manual, {meshing}": compute_cohens_d(semi.to_normal(), ASD_MM["manual-inter", meshing].to_normal())
        for meshing in ("strict", "soft")
    }
    effects |= compare_with_published(semi)
    for (name, d), printed in zip(effects.items(), PRINTED_EFFECTS, strict=True):
        yield [name, format_value(printed), format_value(d, ".3f")]


def measure_scaling(scale: int) -> tuple[int, Design]:
    """Every count grows in step, so the work for each case stays the same."""
    return 3 * scale, Design(shared=scale, manual=scale, semi_automatic=2 * scale, repeats=0)


def prepare(directory: Path, cases: int, design: Design, as_masks: bool) -> Path:
    entries = read_study_list(simulate_study(directory, cases, design, algorithms=(), overwrite=True))
    kept = sorted(np.random.default_rng(0).permutation(len(entries))[:PAPER_CONTOURS])
    entries = [save_as_mask(entries[index], directory) if as_masks else entries[index] for index in kept]
    rows = [to_row(entry, directory) | {"simulated": "yes"} for entry in entries]
    write_table(directory / "study.csv", (*COLUMNS, "simulated"), rows, overwrite=True)
    return directory / "study.csv"


def save_as_mask(entry: Entry, directory: Path) -> Entry:
    if entry.file is None or entry.method is ContouringMethod.MANUAL:
        return entry
    mesh = to_mesh(read_contour(entry.file).shape)
    entry.file.unlink()
    return write_contour(directory, rasterize(mesh, create_grid_around(mesh.vertices, TRUS_VOXEL_MM)), entry)


def check_recovery(study: Study) -> Iterator[list[str]]:
    truths = {observer.name: observer for observer in OBSERVERS}
    for found in study.observers:
        true = truths[found.observer]
        values = (true.bias_mm, found.bias_mm, true.noise_mm, found.noise_mm)
        yield [found.observer, found.method, *map(format_value, values)]


if __name__ == "__main__":
    main()
