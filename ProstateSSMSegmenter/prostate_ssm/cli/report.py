"""prostate-ssm report"""

import argparse
from pathlib import Path

from prostate_ssm.cli import options
from prostate_ssm.core.numbers import parse_psa
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import get_stem
from prostate_ssm.reporting.case_report import check_report_path, write_report
from prostate_ssm.reporting.sentence import report_sentence


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contour", type=Path, help="a mask, surface, DICOM SEG, RTSTRUCT or point file")
    parser.add_argument("--image", type=Path, required=True, metavar="SCAN", help="the contour's scan")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help=".pdf, or .dcm for a PDF in the scan's study",
    )
    parser.add_argument("--psa", metavar="NG_PER_ML", help="the PSA, for PSA density")
    parser.add_argument(
        "--case", metavar="NAME", help="the case's name (default: that of the contour's file)"
    )
    parser.add_argument(
        "--patient", action="store_true", help="show the patient's name and ID from the headers"
    )
    options.add_segment_option(parser)
    options.add_image_options(parser)
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    psa, inputs = parse_psa(arguments.psa or ""), [arguments.contour]
    check_report_path(arguments.output, arguments.image, arguments.overwrite, inputs)
    image = read_image(arguments.image, arguments.series, arguments.volume)
    measured = write_report(
        options.read_on_scan(arguments.contour, arguments.segment, image),
        arguments.output,
        image,
        psa,
        case=arguments.case or get_stem(arguments.contour),
        source=arguments.image,
        show_patient=arguments.patient,
        overwrite=arguments.overwrite,
        inputs=inputs,
    )
    print(f"Wrote {arguments.output}", report_sentence(measured), sep="\n")
