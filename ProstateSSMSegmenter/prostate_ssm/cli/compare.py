"""prostate-ssm compare"""

import argparse
import json
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli import options
from prostate_ssm.core.contour import Contour, to_contour
from prostate_ssm.core.metadata import serialize_metadata
from prostate_ssm.core.tags import format_metadata_header
from prostate_ssm.errors import InputError, rename_error_parameter
from prostate_ssm.io.atomic import check_writable, write_atomically
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.points import read_points
from prostate_ssm.io.surfaces import write_surface
from prostate_ssm.metrics.compare import DEFAULT_TOLERANCE_MM, compare
from prostate_ssm.metrics.error_surface import DEFAULT_LIMIT_MM, error_surface


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contour", type=Path, help="a mask, surface or point file")
    parser.add_argument("reference", type=Path, help="a mask, surface or point file")
    parser.add_argument("--json", action="store_true", help="print the measures as JSON")
    parser.add_argument("--percentile", type=float, default=95, help="for HD95 (default: %(default)s)")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=DEFAULT_TOLERANCE_MM,
        metavar="MM",
        help="for surface Dice (default: %(default)g)",
    )
    parser.add_argument(
        "--landmarks", type=Path, metavar="POINTS", help="take the thirds along their apex–base line"
    )
    options.add_segment_option(parser)
    options.add_segment_option(parser, "--reference-segment")
    colours = parser.add_argument_group("error-coloured surface")
    colours.add_argument(
        "-o", "--output", type=Path, metavar="FILE.vtp", help="write it, and its picture as FILE.png"
    )
    colours.add_argument("--picture", type=Path, metavar="FILE.png", help="write the picture here")
    colours.add_argument(
        "--signed", action="store_true", help="negative inside the reference, positive outside"
    )
    colours.add_argument(
        "--scale",
        type=float,
        default=DEFAULT_LIMIT_MM,
        metavar="MM",
        help="where the colours end (default: %(default)g)",
    )
    colours.add_argument("--image", type=Path, help="the scan to show behind the picture's slices")
    options.add_image_options(parser)
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    inputs = [
        path
        for path in (arguments.contour, arguments.reference, arguments.landmarks, arguments.image)
        if path
    ]
    picture = arguments.picture or (arguments.output and arguments.output.with_suffix(".png"))
    if arguments.output:
        if get_suffix(arguments.output) not in (".vtp", ".vtk"):
            raise InputError(
                f"{arguments.output} must end in .vtp or .vtk, the formats that keep the errors."
            )
        check_writable(arguments.output, arguments.overwrite, inputs)
        if arguments.output.exists() and b"error_mm" not in arguments.output.read_bytes():
            raise InputError(f"{arguments.output} is no error surface, so it is kept: choose another name.")
    if picture:
        check_writable(picture, arguments.overwrite, inputs)
    image = read_image(arguments.image, arguments.series, arguments.volume) if arguments.image else None
    contour = to_contour(options.read_on_scan(arguments.contour, arguments.segment, image))
    with rename_error_parameter("segment", "reference-segment"):
        reference = options.read_on_scan(arguments.reference, arguments.reference_segment, image)
    landmarks = read_points(arguments.landmarks).split()[0] if arguments.landmarks else None

    comparison = compare(
        contour, reference, arguments.percentile, landmarks, tolerance_mm=arguments.tolerance
    )
    values, lines = comparison.to_dict(), [*comparison.notes]
    if picture:
        from prostate_ssm.reporting.errors import save_error_figure

        errors = error_surface(contour, reference, arguments.signed, arguments.scale)
        overlays = {"contour": contour} if contour.is_points else {"reference": reference}
        title = f"{arguments.contour.name} against {arguments.reference.name}"
        save_error_figure(picture, errors, overlays, image, title, arguments.overwrite, inputs)
        if arguments.output:
            with write_atomically(arguments.output, arguments.overwrite, inputs) as temporary:
                write_surface(
                    temporary,
                    errors.surface,
                    format_metadata_header(
                        serialize_metadata(Contour(errors.surface, contour.provenance, contour.flags))
                    ),
                )
        values |= {"worst_error_mm": errors.worst_mm, "worst_point_lps": errors.worst_point.tolist()}
        position = ", ".join(f"{value:z.1f}" for value in errors.worst_point)
        lines.append(f"Worst error on the coloured surface: {errors.worst_mm:.2f} mm at LPS ({position}).")
        lines += [f"Wrote {path}" for path in (arguments.output, picture) if path]

    if arguments.json:
        print(json.dumps(values | {"notice": RESEARCH_NOTICE}, indent=2))
        return
    for table in filter(
        None, (comparison.table(), comparison.format_side_table(), comparison.format_zone_table())
    ):
        width = 12 if len(table[0]) < 6 else 8
        for title, *cells in table:
            print(f"{title:<23}" + "".join(f"{cell:>{width}}" for cell in cells))
        print()
    print(*lines, RESEARCH_NOTICE, sep="\n")
