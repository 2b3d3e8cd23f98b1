"""Cross-validates levelset-gmm, with and without adaptation, beside a classic active shape model."""

from collections import defaultdict
from functools import partial

import SimpleITK as sitk

from classic_asm import ActiveShapeModel
from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.cli.options import show_progress
from prostate_ssm.core.contour import Contour
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.io.tables import write_table
from prostate_ssm.levelset.model import LevelSetModel
from prostate_ssm.levelset.training import train_levelset
from prostate_ssm.validation.accuracy_table import (
    collect_notes,
    create_case_row,
    format_group_table,
    format_region_table,
    format_site_table,
)
from prostate_ssm.validation.cross_validation import (
    Fold,
    Score,
    Segmenter,
    create_k_folds,
    create_leave_one_site_out_folds,
    score_case,
)
from protocol import OUTPUT, create_parser, load_fold_model

SITE = "Radboud"
FULL = "levelset-gmm"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--leave-one-site-out", action="store_true", help="instead of five folds")
    arguments = parser.parse_args()
    cases = read_cases(arguments.data / "cases.csv")
    scheme = "leave-one-site-out" if arguments.leave_one_site_out else "five-fold"
    folds = create_leave_one_site_out_folds(cases) if arguments.leave_one_site_out else create_k_folds(cases)
    scores: dict[str, list[Score]] = defaultdict(list)
    with show_progress(scheme) as progress:
        for done, fold in enumerate(folds):
            progress(done / len(folds), fold.name)
            for name, segment in train_methods(fold).items():
                scores[name] += [score_case(case, segment) for case in fold.testing]
    rows = [{"method": name, **create_case_row(score)} for name in scores for score in scores[name]]
    write_table(OUTPUT / f"levelset-{scheme}.csv", list(rows[0]), rows, overwrite=True)
    at_site = {name: [score for score in part if score.case.site == SITE] for name, part in scores.items()}
    at_site = {name: part for name, part in at_site.items() if part}
    sections = {
        f"{FULL}, {scheme}, {SITE} scans": format_region_table(at_site[FULL]),
        f"{FULL}, {scheme}, all scans": format_region_table(scores[FULL]),
        f"{FULL} by site": format_site_table(scores[FULL]),
        f"Methods, {SITE} scans": format_group_table("Method", at_site),
        "Methods, all scans": format_group_table("Method", scores),
        "Notes": "\n".join(f"- {note}" for note in [*collect_notes(scores[FULL]), RESEARCH_NOTICE]),
    }
    print("\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items()))


def train_methods(fold: Fold) -> dict[str, Segmenter]:
    """Every method compared, each trained on the fold's training cases alone."""
    model = train_levelset(fold.training, locator=load_fold_model(fold).locator)
    classic = ActiveShapeModel.train(fold.training)
    methods: dict[str, Segmenter] = {
        FULL: model.segment,
        f"{FULL} without adaptation": partial(model.segment, adaptations=0),
        "Its start: the mean shape at the locator": partial(start_alone, model),
        "Classic ASM from the mean position": classic.segment,
        "Classic ASM from the locator": lambda image: classic.segment(
            image, model.locator.find(PreprocessedImage(image))
        ),
    }
    # The paper trained and tested on one scanner.
    if at_site := [case for case in fold.training if case.site == SITE]:
        one_site = train_levelset(at_site, locator=model.locator)
        methods[f"{FULL}, shape and mixtures from {SITE} alone"] = one_site.segment
    return methods


def start_alone(model: LevelSetModel, image: sitk.Image) -> Contour:
    """Shows how much of the score is owed to the locator, which the published method lacks."""
    region, mean = model.locate(image)[2], model.shape.extract_surface([])
    mesh = Mesh(region.to_world(mean.vertices), mean.faces)
    return Contour(mesh.to_polydata())


if __name__ == "__main__":
    main()
