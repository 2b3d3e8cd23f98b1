"""A study drawn by simulated observers, whose bias and noise are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from prostate_ssm.core.contour import ContourLike
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES, PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import create_icosphere
from prostate_ssm.io.tables import write_table
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.study.collecting.listing import COLUMNS, ContouringMethod, Entry, read_study_list
from prostate_ssm.study.collecting.plan import Design, plan_study
from prostate_ssm.study.collecting.saving import CONTOUR_DIRECTORY, check_replaceable, to_row, write_contour

LIST_NAME = "study.csv"
_WAVES = 24
_SECONDS_PER_POINT = 1.8


@dataclass(frozen=True)
class SimulatedObserver:
    """Sees each gland `bias_mm` too large, with smooth errors whose SD is `noise_mm`."""

    name: str
    bias_mm: float
    noise_mm: float
    manual_points: int = 120
    semi_automatic_points: int = 40


OBSERVERS = (
    SimulatedObserver("Simulated A", 0.0, 0.7, 150, 40),
    SimulatedObserver("Simulated B", 0.8, 1.0, 90, 30),
    SimulatedObserver("Simulated C", -0.5, 0.8, 480, 55),
    SimulatedObserver("Simulated D", -0.3, 1.3, 120, 75),
)
ALGORITHM = SimulatedObserver("Simulated algorithm", 0.2, 0.8)


def simulate_study(
    directory: Path,
    case_count: int,
    design: Design | None = None,
    observers: Sequence[SimulatedObserver] = OBSERVERS,
    algorithms: Sequence[SimulatedObserver] = (ALGORITHM,),
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> Path:
    """Write simulated contours and their list into `directory`, and return the list's path.

    Counts and times are simulated too.
    """
    list_path = directory / LIST_NAME
    check_replaceable(list_path, overwrite)
    cases = [f"Simulated {number:03}" for number in range(1, case_count + 1)]
    planned = plan_study(cases, [observer.name for observer in observers], design, seed)
    planned += [
        Entry(case, algorithm.name, ContouringMethod.AUTOMATIC) for case in cases for algorithm in algorithms
    ]
    by_name = {observer.name: observer for observer in (*observers, *algorithms)}
    _remove_earlier_contours(list_path)
    rng = np.random.default_rng(seed)
    rows: list[dict[str, object]] = []
    for _, entries in groupby(sorted(planned, key=lambda entry: entry.case), key=lambda entry: entry.case):
        gland = _create_gland(rng)
        for entry in entries:
            contour, drawn = _simulate_contour(gland, by_name[entry.observer], entry, rng)
            rows.append(to_row(write_contour(directory, contour, drawn), directory) | {"simulated": "yes"})
        progress(len(rows) / len(planned), "Simulating observers")
    write_table(list_path, (*COLUMNS, "simulated"), rows, overwrite)
    return list_path


def _remove_earlier_contours(list_path: Path) -> None:
    for entry in read_study_list(list_path) if list_path.exists() else ():
        if entry.simulated and entry.file and entry.file.parent == list_path.parent / CONTOUR_DIRECTORY:
            entry.file.unlink(missing_ok=True)


def _create_gland(rng: np.random.Generator) -> Mesh:
    """Return a gland of random size and position, wider at the base and the back, and indented by the
    rectum.
    """
    x, y, z = create_icosphere(4).vertices.T
    dent = 0.14 * np.exp(-((x / 0.45) ** 2)) * np.maximum(y, 0) ** 2
    shape = np.column_stack([x * (1 + 0.16 * z + 0.12 * y), y * (1 + 0.14 * z) - dent, z])
    radii = np.array([25.0, 19.5, 21.5]) * rng.lognormal(0, 0.12) * rng.lognormal(0, 0.06, 3)
    return _displace_vertices(
        Mesh(shape * radii + rng.normal(0, 15, 3), create_icosphere(4).faces), 0.8 * _create_noise(rng)
    )


def _simulate_contour(
    gland: Mesh, observer: SimulatedObserver, entry: Entry, rng: np.random.Generator
) -> tuple[ContourLike, Entry]:
    perceived = _displace_vertices(gland, observer.bias_mm + observer.noise_mm * _create_noise(rng))
    if entry.method is ContouringMethod.AUTOMATIC:
        return perceived.to_polydata(), entry
    is_manual = entry.method is ContouringMethod.MANUAL
    count = round(
        (observer.manual_points if is_manual else observer.semi_automatic_points) * rng.lognormal(0, 0.15)
    )
    entry = replace(entry, points=count, seconds=count * _SECONDS_PER_POINT * rng.lognormal(0, 0.2))
    if not is_manual:
        return perceived.to_polydata(), entry
    operator = SimulatedOperator(perceived, rng)
    positions = np.vstack([operator.place_landmarks().positions, operator.trace_manually(count - 3)])
    return PointSet(positions, [*LANDMARK_NAMES, *(f"P{number}" for number in range(1, count - 2))]), entry


def _displace_vertices(mesh: Mesh, outwards_mm: np.ndarray) -> Mesh:
    return Mesh(mesh.vertices + outwards_mm[:, None] * mesh.vertex_normals, mesh.faces)


def _create_noise(rng: np.random.Generator) -> np.ndarray:
    """Return smooth noise on the sphere, of mean variance 1 and strongest at apex and base."""
    phases = create_icosphere(4).vertices @ rng.normal(0, 2.0, (3, _WAVES)) + rng.uniform(
        0, 2 * np.pi, _WAVES
    )
    return np.cos(phases).sum(axis=1) * np.sqrt(2 / _WAVES) * _compute_noise_weights()


@cache
def _compute_noise_weights() -> np.ndarray:
    emphasis = 1 + create_icosphere(4).vertices[:, 2] ** 4
    return emphasis / np.sqrt(np.mean(emphasis**2))
