"""`prostate-ssm fit`: a surface from landmarks and points, or a contour corrected by points."""

import argparse
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.cli.options import (
    add_image_options,
    add_overwrite_option,
    add_segment_option,
    print_backup,
    print_summary,
    read_on_scan,
)
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Modality
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import pad_to_contain
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.images import read_image
from prostate_ssm.io.points import read_points
from prostate_ssm.io.results import check_result_path, write_result
from prostate_ssm.segmenting.points import MESHINGS, fit_points
from prostate_ssm.segmenting.refine import refine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("points", type=Path, metavar="POINTS", help="a .mrk.json or .fcsv file")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="its ending picks the format"
    )
    parser.add_argument("--image", type=Path, help="the scan: it guides the fit and gives a mask its grid")
    parser.add_argument("--modality", type=str.casefold, choices=list(map(str, Modality)), help="of the scan")
    parser.add_argument(
        "--mesh",
        choices=MESHINGS,
        default="soft",
        help="soft follows the points; strict stays inside the shape model (default: soft)",
    )
    parser.add_argument(
        "--refine", type=Path, metavar="CONTOUR", help="correct this contour; no landmarks are needed"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model of your own")
    add_image_options(parser)
    add_segment_option(parser)
    add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.refine and arguments.mesh == "strict":
        raise InputError(
            "--refine keeps a contour's own detail, so it cannot be combined with --mesh strict."
        )
    inputs = (arguments.points, arguments.refine, arguments.model)
    check_result_path(arguments.output, arguments.image, arguments.overwrite, inputs)
    points = read_points(arguments.points)
    grid = None
    if arguments.image:
        grid = read_image(arguments.image, arguments.series, arguments.volume, arguments.modality or "mri")
    if arguments.refine:
        result, grid = _refine_contour(arguments, points, grid)
    else:
        landmarks, rest = points.split()
        result = fit_points(
            landmarks, rest.positions, grid, arguments.modality, arguments.mesh, arguments.model, rest.labels
        )
    write_result(
        result, arguments.output, grid, arguments.image, arguments.overwrite, inputs, on_backup=print_backup
    )
    print_summary(result, arguments.output)
    if result.guidance:
        for name in result.guidance.far_points:
            print(f"Warning: Point {name} is far from the rest of the contour: check that it is not a slip.")
        for region in result.guidance.sparse_regions:
            print(f"The {region} has few points: add some there.")
        print("Least certain spot (LPS mm): {:.1f}, {:.1f}, {:.1f}".format(*result.guidance.next_point))


def _refine_contour(
    arguments: argparse.Namespace, points: PointSet, image: sitk.Image | None
) -> tuple[Contour, sitk.Image | None]:
    """Return the contour of --refine corrected by `points`, and the grid for its mask."""
    contour = read_on_scan(arguments.refine, arguments.segment, image)
    if contour.is_points:
        raise InputError(f"{arguments.refine} holds points: --refine needs a mask or a surface.")
    result = refine(contour, points, image=image)
    if image is not None:
        return result.with_edge_flag(image), image
    if contour.voxels is None:
        return result, None
    grid = pad_to_contain(contour.voxels, result.points)
    return result.with_reference_image(grid), grid
