"""Accuracy of landmark fits with simulated operators who know the answer. MRI is out of fold."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from joblib import Parallel, delayed
from scipy.spatial import ConvexHull
from vtkmodules.vtkFiltersModeling import vtkButterflySubdivisionFilter

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.errors import PointError
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.isosurface import (
    extract_largest_component,
    extract_mask_surface,
    rasterize,
    to_mesh,
)
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.segmenting.points import PointFitter
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.validation.accuracy_table import format_markdown_table
from prostate_ssm.validation.cross_validation import create_k_folds
from protocol import OUTPUT, create_parser, get_model_path, print_section

COUNTS = (3, 5, 10, 20)
WORST, SPREAD, SUGGESTED, RANDOM = "worst-error", "evenly spread", "suggested places", "random places"
IMAGE, SHAPE, HULL = "with image", "shape only", "convex hull"
SERIES = {
    "MRI": [(IMAGE, WORST), (IMAGE, SPREAD)],
    "TRUS": [(IMAGE, WORST), (IMAGE, SPREAD), (SHAPE, WORST), (SHAPE, SPREAD)],
    "TRUS shapes": [(SHAPE, WORST), (SHAPE, SPREAD)],
}
FURTHER_SERIES = [(SHAPE, WORST), (SHAPE, SPREAD), (HULL, WORST), (IMAGE, SUGGESTED), (IMAGE, RANDOM)]
OPERATORS_PER_CASE = {"MRI": 1, "TRUS": 4, "TRUS shapes": 2}

Fit = Callable[[Landmarks, np.ndarray], tuple[Mesh, np.ndarray | None]]
"""From landmarks and further points, a surface and the place that it suggests next."""
Figures = dict[str, list[float]]
"""The mean Dice of each series, at each of COUNTS."""


@dataclass(frozen=True)
class Subject:
    group: str
    case: LabelledCase
    model: Path | None = None

    def fit(self, method: str) -> Fit:
        if method == HULL:
            return lambda landmarks, points: (
                create_rounded_hull(np.vstack([landmarks.positions, points])),
                None,
            )
        modality, scan = self.group.split()[0].lower(), self.case.image_path if method == IMAGE else None
        fitter = PointFitter(self.case.read_image() if scan else None, modality, model=self.model)

        def fit(landmarks: Landmarks, points: np.ndarray) -> tuple[Mesh, np.ndarray | None]:
            result = fitter.fit(landmarks, points)
            return to_mesh(result.surface), result.guidance.next_point if result.guidance else None

        return fit


def iter_subjects(data: Path) -> Iterator[Subject]:
    for fold in create_k_folds(read_cases(data / "cases.csv")):
        if not get_model_path(fold).exists():
            raise SystemExit(f"There is no model for {fold.name}: run benchmarks/train_folds.py first.")
        yield from (Subject("MRI", case, get_model_path(fold)) for case in fold.testing)
    for scan in sorted((data / "trus").glob("*_trus.nrrd")):
        mask = scan.with_name(scan.name.replace("_trus", "_mask"))
        yield Subject("TRUS", LabelledCase(scan.name, mask, scan))
    for mask in sorted((data / "trus-shapes").glob("*_mask.nii.gz")):
        yield Subject("TRUS shapes", LabelledCase(mask.name, mask))


def compute_dice(mesh: Mesh, mask: sitk.Image) -> float:
    ours, theirs = sitk.GetArrayFromImage(rasterize(mesh, mask)), sitk.GetArrayViewFromImage(mask)
    return 2 * np.count_nonzero(ours & theirs) / (np.count_nonzero(ours) + np.count_nonzero(theirs))


def create_rounded_hull(points: np.ndarray) -> Mesh:
    """The convex hull, rounded by butterfly subdivision as Slicer's Surface cut does."""
    if len(points) == 3:
        return Mesh(points, np.array([[0, 1, 2], [2, 1, 0]]))
    rounding = vtkButterflySubdivisionFilter()
    rounding.SetInputData(create_convex_hull(points).to_polydata())
    rounding.SetNumberOfSubdivisions(3)
    rounding.Update()
    return create_convex_hull(Mesh.from_polydata(rounding.GetOutput()).vertices)


def create_convex_hull(points: np.ndarray) -> Mesh:
    used, faces = np.unique(ConvexHull(points).simplices, return_inverse=True)
    return Mesh(points[used], faces.reshape(-1, 3))


def simulate_clicks(operator: SimulatedOperator, habit: str, fit: Fit) -> Iterator[tuple[Mesh, np.ndarray]]:
    """The surface and the clicks at each of COUNTS. A refusal ends it."""
    landmarks = operator.place_landmarks()
    clicks = landmarks.positions
    for count in range(3, COUNTS[-1] + 1):
        if count in COUNTS or habit in (WORST, SUGGESTED):
            try:
                mesh, suggestion = fit(landmarks, clicks[3:])
            except PointError:
                return
        if count in COUNTS:
            yield mesh, clicks
        if habit == WORST:
            click = operator.click_largest_error(mesh)
        elif habit == SUGGESTED:
            assert suggestion is not None
            click = operator.click_nearest(suggestion)
        else:
            click = operator.click_largest_gap(clicks) if habit == SPREAD else operator.click_randomly()
        clicks = np.vstack([clicks, click])


def run_trials(subject: Subject, seed: int, further: bool) -> tuple[dict[str, np.ndarray], list[float]]:
    """Each series' Dice, [operator, count], and how far the soft surfaces pass from their clicks."""
    mask = subject.case.read_mask()
    reference = extract_largest_component(extract_mask_surface(mask))
    expected = SERIES[subject.group] + (FURTHER_SERIES if further and subject.case.image_path else [])
    scores, misses = {}, []
    for method in dict.fromkeys(method for method, _ in expected):
        fit = subject.fit(method)
        for habit in dict.fromkeys(habit for other, habit in expected if other == method):
            # A refusal leaves its zeros.
            table = np.zeros((OPERATORS_PER_CASE[subject.group], len(COUNTS)))
            for draw, row in enumerate(table):
                operator = SimulatedOperator(reference, np.random.default_rng([seed, draw]))
                for index, (mesh, clicks) in enumerate(simulate_clicks(operator, habit, fit)):
                    row[index] = compute_dice(mesh, mask)
                    if method != HULL and subject.case.spacing_known and len(clicks) == COUNTS[-1]:
                        misses += SurfaceDistance(mesh).compute_unsigned(clicks).tolist()
            scores[f"{subject.group}, {method}, {habit}"] = table
    return scores, misses


def plot(figures: Figures, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    colours = dict(zip(SERIES["TRUS"], ("C0", "C1", "C2", "C4"), strict=True))
    for axes, (group, series) in zip(figure.subplots(1, 3, sharey=True), SERIES.items(), strict=True):
        for method, habit in series:
            name, colour = f"{group}, {method}, {habit}", colours[method, habit]
            if name in figures:
                axes.plot(COUNTS, figures[name], "o-", color=colour, label=f"{habit}, {method}")
        axes.set(title=group, xlabel="Points, landmarks included", xticks=COUNTS)
        axes.grid(alpha=0.3)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower right", fontsize=8)
    figure.supylabel("Mean Dice", fontsize=10)
    figure.suptitle(f"Simulated operators who know the answer. {RESEARCH_NOTICE}", fontsize=9)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--groups", nargs="+", choices=list(SERIES), default=list(SERIES))
    parser.add_argument("--further", action="store_true", help="also hulls, suggested and random places")
    arguments = parser.parse_args()
    jobs = (
        delayed(run_trials)(subject, seed, arguments.further)
        for seed, subject in enumerate(iter_subjects(arguments.data))
        if subject.group in arguments.groups
    )
    tables, misses = defaultdict(list), []
    for scores, gaps in Parallel(arguments.jobs)(jobs):
        misses += gaps
        for name, table in scores.items():
            tables[name] += table.tolist()
    figures = {name: np.mean(table, axis=0).tolist() for name, table in tables.items()}
    plot(figures, OUTPUT / "dice-against-points.png")
    rows = []
    for name, means in figures.items():
        cells = [f"{mean:.3f}" for mean in means]
        rows.append([name, *cells, f"{sum(row[-1] == 0 for row in tables[name])} of {len(tables[name])}"])
    title = "Mean Dice, simulated operators"
    print_section(title, format_markdown_table(["Points", *map(str, COUNTS), "Refused"], rows))
    passing = f"At {COUNTS[-1]} points: mean {np.mean(misses):.2f} mm, worst {max(misses):.2f} mm."
    print_section("Soft surface to its points", passing)
    print(RESEARCH_NOTICE)


if __name__ == "__main__":
    main()
