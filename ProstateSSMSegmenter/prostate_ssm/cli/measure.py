"""prostate-ssm measure"""

import argparse
import json
from pathlib import Path

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli import options
from prostate_ssm.core.numbers import parse_psa
from prostate_ssm.core.provenance import Modality
from prostate_ssm.io.images import read_image
from prostate_ssm.io.points import read_points
from prostate_ssm.metrics.measurements import measure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contour", type=Path, help="a mask, surface or point file")
    parser.add_argument("--psa", metavar="NG_PER_ML", help="the PSA, for PSA density")
    parser.add_argument(
        "--landmarks", type=Path, metavar="POINTS", help="apex, base and posterior, to set the planes"
    )
    parser.add_argument(
        "--modality",
        choices=[member.value for member in Modality],
        help="mri always uses the patient's planes; trus needs landmarks",
    )
    parser.add_argument("--image", type=Path, help="the scan, to tell whether the gland is cut off")
    parser.add_argument("--json", action="store_true", help="print the measurements as JSON")
    options.add_segment_option(parser)
    options.add_image_options(parser)


def run(arguments: argparse.Namespace) -> None:
    psa = parse_psa(arguments.psa or "")
    image = None
    if arguments.image:
        image = read_image(arguments.image, arguments.series, arguments.volume, arguments.modality or "mri")
    contour = options.read_on_scan(arguments.contour, arguments.segment, image)
    landmarks = read_points(arguments.landmarks).split()[0] if arguments.landmarks else None
    gland = measure(contour, psa, landmarks=landmarks, modality=arguments.modality, image=image)
    if arguments.json:
        print(json.dumps(gland.to_dict() | {"notice": RESEARCH_NOTICE}, indent=2))
        return
    for name, value in gland.table():
        print(f"{name:<32}{value}")
    print(f"{'Contour':<32}{gland.origin}, {gland.review.state}")
    warnings = [f"Warning: {flag.message}" for flag in gland.flags]
    print(*warnings, *gland.review.overrulings, RESEARCH_NOTICE, sep="\n")
