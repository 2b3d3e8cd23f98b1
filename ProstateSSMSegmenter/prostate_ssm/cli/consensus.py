"""prostate-ssm consensus"""

import argparse
import json
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli import options
from prostate_ssm.cli.options import ExpandWildcards
from prostate_ssm.core.contour import to_contour
from prostate_ssm.geometry.grid import extend_grid
from prostate_ssm.io.images import read_image
from prostate_ssm.io.results import check_result_path, write_result
from prostate_ssm.metrics.consensus import consensus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "contours",
        type=Path,
        nargs="+",
        action=ExpandWildcards,
        metavar="CONTOUR",
        help="masks, surfaces or point files",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="its ending picks the format")
    parser.add_argument(
        "--image", type=Path, help="write a mask on this scan's grid (default: the first mask's)"
    )
    parser.add_argument("--json", action="store_true", help="print the weights as JSON")
    options.add_segment_option(parser)
    options.add_image_options(parser)
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    check_result_path(arguments.output, arguments.image, arguments.overwrite, arguments.contours)
    image = read_image(arguments.image, arguments.series, arguments.volume) if arguments.image else None
    names = [str(path) for path in arguments.contours]
    outlines = [
        to_contour(options.read_on_scan(name, arguments.segment, image), f"contour {name}") for name in names
    ]
    merged = consensus(outlines, names)
    masks = [
        outline.voxels
        for outline, weight in zip(outlines, merged.weights, strict=True)
        if outline.voxels is not None and weight
    ]
    grid = image
    if grid is None and masks:
        grid = extend_grid(masks[0], merged.result.points)
    result = merged.result if grid is None else merged.result.with_reference_image(grid)
    write_result(
        result,
        arguments.output,
        grid,
        arguments.image,
        arguments.overwrite,
        arguments.contours,
        on_backup=options.print_backup,
    )

    rows = list(zip(names, merged.weights, merged.distances_mm, strict=True))
    if arguments.json:
        values = {
            "volume_ml": result.volume_ml,
            "contours": [dict(zip(("file", "weight", "distance_mm"), row, strict=True)) for row in rows],
            "flags": merged.result.flags,
            "notes": merged.notes,
            "notice": RESEARCH_NOTICE,
        }
        print(json.dumps(values, indent=2))
        return
    options.print_summary(result, arguments.output)
    print("Weight  Distance (mm)  Contour")
    for name, weight, distance in rows:
        print(f"{weight:6.3f}  {distance:13.2f}  {name}")
    print(*merged.notes, RESEARCH_NOTICE, sep="\n")
