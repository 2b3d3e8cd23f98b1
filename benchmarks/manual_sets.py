"""Accuracy of meshing simulated manual point sets, with and without slips of the hand, out of fold."""

from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed

from points import compute_dice
from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.boundary.model import BoundaryModel
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.isosurface import extract_largest_component, extract_mask_surface, to_mesh
from prostate_ssm.segmenting.points import MESHINGS, PointFitter
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.validation.accuracy_table import format_markdown_table
from prostate_ssm.validation.cross_validation import create_k_folds
from protocol import create_parser, load_fold_model, print_section

COUNTS = (90, 150, 500)


def on_case(case: LabelledCase, model: BoundaryModel, seed: int) -> dict[tuple[str, int], list[float]]:
    """By series and count: ASD, Dice, slips, slips set aside and good points set aside."""
    mask, rng = case.read_mask(), np.random.default_rng(seed)
    operator = SimulatedOperator(extract_largest_component(extract_mask_surface(mask)), rng)
    landmarks, centroid, figures = operator.place_landmarks(), operator.reference.centroid, {}
    for count in COUNTS:
        clean = operator.trace_manually(count - 3)
        slips = rng.choice(len(clean), round(0.02 * count), replace=False)
        slipped = clean.copy()
        slipped[slips] += normalize_vectors(clean[slips] - centroid) * rng.choice([-10, 10], (len(slips), 1))
        for kind, points, wrong in (("clean", clean, slips[:0]), ("2% moved 10 mm", slipped, slips)):
            for meshing in MESHINGS:
                result = PointFitter(mesh=meshing, model=model).fit(landmarks, points)
                mesh = to_mesh(result.surface)
                caught = np.isin([int(name) - 1 for name in result.set_aside], wrong)
                asd = SurfaceDistance(mesh).compute_unsigned(points).mean() if case.spacing_known else np.nan
                row = [asd, compute_dice(mesh, mask), len(wrong), caught.sum(), (~caught).sum()]
                figures[f"{meshing}, {kind}", count] = row
    return figures


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    folds = create_k_folds(read_cases(arguments.data / "cases.csv"))
    work = [(case, model) for fold in folds for model in [load_fold_model(fold)] for case in fold.testing]
    by_series = defaultdict(list)
    for figures in Parallel(arguments.jobs)(delayed(on_case)(*job, seed) for seed, job in enumerate(work)):
        for key, row in figures.items():
            by_series[key].append(row)
    rows = []
    for (series, count), values in sorted(by_series.items()):
        asd, overlap = np.nanmean(values, axis=0)[:2]
        slips, caught, lost = np.sum(values, axis=0)[2:]
        counts = f"{caught:.0f} of {slips:.0f}", f"{lost:.0f}"
        rows.append([series, str(count), f"{asd:.2f}", f"{overlap:.3f}", *counts])
    headings = ["Meshing", "Points", "ASD to all points (mm)", "Dice", "Slips set aside"]
    print_section("Simulated manual sets", format_markdown_table([*headings, "Good points set aside"], rows))
    print(RESEARCH_NOTICE)


if __name__ == "__main__":
    main()
