"""What the benchmarks share: the data, the folds and the models trained within them."""

import argparse
import hashlib
import json
from functools import cache
from pathlib import Path

from prostate_ssm.boundary import (
    edge_training,
    prior_training,
    rehearsal,
    slice_training,
    training,
    zone_training,
)
from prostate_ssm.boundary.model import BoundaryModel, BoundarySettings
from prostate_ssm.io.paths import list_files_recursively
from prostate_ssm.learning import augment, examples, locator, negatives, perceptron
from prostate_ssm.methods import load_model
from prostate_ssm.validation.cross_validation import Fold

OUTPUT = Path(__file__).resolve().parent / "output"
FOLD_MODELS = OUTPUT / "folds"


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=OUTPUT.parents[2] / "shared" / "data")
    return parser


def get_model_path(fold: Fold) -> Path:
    """Named by all that the model depends on, so that a stale one is never scored."""
    digest = hashlib.sha256(json.dumps(get_training_settings(), sort_keys=True).encode())
    for case in fold.training:
        digest.update(repr((case.segment, case.spacing_known, case.zones)).encode())
        for path in filter(None, (case.image_path, case.mask_path)):
            digest.update(_hash_content(path))
    return FOLD_MODELS / f"{fold.name}-{digest.hexdigest()[:12]}.npz"


def get_training_settings() -> dict[str, object]:
    """What a model stores of its preparation and patterns, and the constants of the code that trains it."""
    stored = BoundarySettings().to_json()
    stages = (training, edge_training, prior_training, rehearsal, slice_training, zone_training)
    modules = (*stages, augment, examples, locator, negatives, perceptron)
    constants = {
        f"{module.__name__}.{name}": value
        for module in modules
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float | tuple)
    }
    return constants | {part: stored[part] for part in ("preparation", "locator", "edge", "slices", "zones")}


@cache
def _hash_content(path: Path) -> bytes:
    files = list_files_recursively(path) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def load_fold_model(fold: Fold) -> BoundaryModel:
    if not get_model_path(fold).exists():
        raise SystemExit(
            f"No model fits {fold.name}'s cases and settings: run benchmarks/train_folds.py first."
        )
    model = load_model(get_model_path(fold))
    assert isinstance(model, BoundaryModel)
    return model


def print_section(title: str, text: str) -> None:
    print(f"### {title}\n\n{text}\n", flush=True)
