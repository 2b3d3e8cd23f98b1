"""Checks the measures by hand and against surface-distance and MedPy, and the consensus against STAPLE."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import surface_distance
from medpy.metric import binary
from vtkmodules.vtkCommonDataModel import vtkPolyData

import prostate_ssm as pssm
from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.geometry.grid import create_grid_around, find_bounding_box
from prostate_ssm.geometry.isosurface import rasterize, to_mesh
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import create_icosphere
from prostate_ssm.io.contours import read_contour
from prostate_ssm.metrics.compare import Comparison
from prostate_ssm.validation.accuracy_table import format_markdown_table
from protocol import create_parser

MEASURES = ["Dice", "ASD (mm)", "HD95 (mm)", "Hausdorff (mm)"]
FINE_PAIRS, FINE_MM = 3, 0.4
WILD_SHIFT_MM = (10, 8, 4)


def main() -> None:
    parser = create_parser(__doc__)
    data = parser.parse_args().data
    outlines: dict[str, list[sitk.Image]] = defaultdict(list)
    for path in sorted((data / "second-outlines").glob("*.nii.gz")):
        case = path.name.split("_")[0]
        for file in [path] if case in outlines else [data / "mri" / f"{case}_mask.nii.gz", path]:
            outlines[case].append(read_contour(file).shape)
    if not outlines:
        parser.error(f"{data} has no second-outlines")
    pairs = [(second, first) for first, *seconds in outlines.values() for second in seconds]

    print(
        "## Shapes worked out by hand\n",
        format_markdown_table(["Shapes", "", *MEASURES], compare_with_exact()),
        sep="\n",
    )
    print(f"\n## Beside other libraries, on {len(pairs)} pairs of real outlines resampled to one grid\n")
    print(format_markdown_table(["", *MEASURES], compare_with_libraries(pairs)))
    print(f"\n## The same for the first {FINE_PAIRS} pairs, their surfaces redrawn on {FINE_MM} mm voxels\n")
    print(
        format_markdown_table(
            ["", *MEASURES], compare_with_libraries([rasterize_finely(*pair) for pair in pairs[:FINE_PAIRS]])
        )
    )
    print(f"\n## Consensus of three real outlines, and of those with a copy moved by {WILD_SHIFT_MM} mm\n")
    headings = ["LabelledCase", "Dice to STAPLE", "Wild weight", "Moved, ASD (mm)", "STAPLE moved, ASD (mm)"]
    threes = {case: masks for case, masks in outlines.items() if len(masks) == 3}
    print(format_markdown_table(headings, compare_with_staple(threes)))
    print("\n## One comparison, from two masks in memory\n")
    print(
        format_markdown_table(["Pairs", "Clock", "Median (s)", "Slowest (s)"], measure_timings(pairs, data))
    )
    print(f"\n{RESEARCH_NOTICE}")


def get_figures(found: Comparison) -> list[float]:
    return np.array([found.dice, found.asd_mm, found.hd95_mm, found.hausdorff_mm], dtype=float).tolist()


def format_cells(values: list[float] | np.ndarray, style: str = ".3f") -> list[str]:
    return [format(value, style) for value in values]


def create_sphere(radius: float, shift: float = 0) -> vtkPolyData:
    return Mesh(
        create_icosphere(4).vertices * radius + (shift, 0, 0), create_icosphere(4).faces
    ).to_polydata()


def compare_with_exact() -> Iterator[list[str]]:
    for name, contour, exact in (
        ("Concentric spheres, radii 22 and 20 mm", create_sphere(22), [2 * 20**3 / (20**3 + 22**3), 2, 2, 2]),
        ("Spheres of radius 20 mm, 4 mm apart", create_sphere(20, 4), [84 * 36**2 / (16 * 20**3), 2, 3.8, 4]),
    ):
        yield [name, "exact", *format_cells(exact)]
        yield ["", "measured", *format_cells(get_figures(pssm.compare(contour, create_sphere(20))))]


def on_grid(mask: sitk.Image, grid: sitk.Image) -> sitk.Image:
    return sitk.Resample(mask, grid, interpolator=sitk.sitkNearestNeighbor)


def rasterize_finely(contour: sitk.Image, reference: sitk.Image) -> tuple[sitk.Image, sitk.Image]:
    first, second = to_mesh(contour), to_mesh(reference)
    grid = create_grid_around(np.vstack([first.vertices, second.vertices]), FINE_MM)
    return rasterize(first, grid), rasterize(second, grid)


def compare_with_libraries(pairs: list[tuple[sitk.Image, sitk.Image]]) -> Iterator[list[str]]:
    ours, deepmind, medpy = [], [], []
    for contour, reference in pairs:
        contour = on_grid(contour, reference)
        ours.append(get_figures(pssm.compare(contour, reference)))
        a, b = (sitk.GetArrayFromImage(mask) > 0 for mask in (contour, reference))
        a, b = (np.pad(voxels[find_bounding_box(a | b)], 1) for voxels in (a, b))
        spacing = reference.GetSpacing()[::-1]
        found = surface_distance.compute_surface_distances(b, a, spacing)
        areas = [found["surfel_areas_gt"].sum(), found["surfel_areas_pred"].sum()]
        deepmind.append(
            [
                surface_distance.compute_dice_coefficient(b, a),
                np.average(surface_distance.compute_average_surface_distance(found), weights=areas),
                *(surface_distance.compute_robust_hausdorff(found, percent) for percent in (95, 100)),
            ]
        )
        medpy.append(
            [binary.dc(a, b), *(metric(a, b, spacing) for metric in (binary.assd, binary.hd95, binary.hd))]
        )
    yield ["This product: mean", *format_cells(np.mean(ours, axis=0))]
    for name, theirs in (("surface-distance", deepmind), ("MedPy", medpy)):
        yield [f"{name}: mean", *format_cells(np.mean(theirs, axis=0))]
        yield [f"{name}: largest difference", *format_cells(np.abs(np.subtract(theirs, ours)).max(axis=0))]
        yield [f"{name}: correlation", *format_cells(np.diag(np.corrcoef(theirs, ours, rowvar=False), 4))]


def compare_with_staple(outlines: dict[str, list[sitk.Image]]) -> Iterator[list[str]]:
    for case, masks in outlines.items():
        grid = masks[0]
        masks = [on_grid(mask, grid) for mask in masks]
        mesh = to_mesh(grid)
        wild = rasterize(Mesh(mesh.vertices + WILD_SHIFT_MM, mesh.faces), grid)
        merged, with_wild = pssm.consensus(masks), pssm.consensus([*masks, wild])
        staple, staple_with_wild = (sitk.STAPLE(inputs) > 0.5 for inputs in (masks, [*masks, wild]))
        dice = get_figures(pssm.compare(merged.result.mask(grid), staple))[0]
        moved = get_figures(pssm.compare(with_wild.result.mask(grid), merged.result.mask(grid)))[1]
        staple_moved = get_figures(pssm.compare(staple_with_wild, staple))[1]
        yield [case, *format_cells([dice, with_wild.weights[3], moved, staple_moved])]


def measure_timings(pairs: list[tuple[sitk.Image, sitk.Image]], data: Path) -> Iterator[list[str]]:
    trus = []
    for path in sorted((data / "trus").glob("*mask*")):
        mask = read_contour(path).shape
        moved = sitk.Image(mask)
        moved.SetOrigin(np.add(mask.GetOrigin(), (1.3, 0.7, 1.1)).tolist())
        trus.append((moved, mask))
    for name, subset in (("MRI outlines on their own grids", pairs), ("TRUS masks and moved copies", trus)):
        seconds = []
        for contour, reference in subset:
            start = np.array([time.perf_counter(), time.process_time()])
            pssm.compare(contour, reference)
            seconds.append(np.array([time.perf_counter(), time.process_time()]) - start)
        for clock, taken in zip(("wall", "CPU"), np.transpose(seconds), strict=True):
            yield [f"{len(subset)} {name}", clock, *format_cells([np.median(taken), taken.max()], ".2f")]


if __name__ == "__main__":
    main()
