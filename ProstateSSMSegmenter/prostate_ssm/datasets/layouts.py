"""The directory conventions of MONAI Label and nnU-Net."""

import re
from collections.abc import Collection
from pathlib import Path

from prostate_ssm.io.images import get_declared_channel
from prostate_ssm.io.paths import get_stem

_FINAL_TAG, _PREDICTION_TAG = "final", "original"
_CHANNEL_SUFFIX = re.compile(r"_(\d{4})$")


def get_label_tag(path: Path) -> str | None:
    """Return the tag of a file that lies at labels/TAG/NAME, as MONAI Label stores masks, or else None."""
    return path.parent.name.casefold() if path.parent.parent.name.casefold() == "labels" else None


def is_other_channel(path: Path) -> bool:
    """Return whether `path` is NAME_000N of an nnU-Net dataset whose dataset.json declares another T2."""
    suffix = _CHANNEL_SUFFIX.search(get_stem(path))
    if not suffix or (channel := get_declared_channel(path, "mri")) in (None, int(suffix[1])):
        return False
    # A Decathlon case may be numbered in the same way, and then has no file for channel 0.
    case_name = get_stem(path)[: suffix.start()]
    return all(_replace_stem(path, f"{case_name}_{index:04}").exists() for index in (0, channel))


def select_training_files(directory: Path, relative_paths: Collection[Path]) -> list[Path]:
    """Return `relative_paths` without other channels, and without MONAI Label's predictions and drafts."""
    tags = {path: get_label_tag(path) for path in relative_paths}
    # Without a final tag, the subdirectories of labels may as well be sites.
    excluded_tags = (
        set(tags.values()) - {None, _FINAL_TAG} if _FINAL_TAG in tags.values() else {_PREDICTION_TAG}
    )
    return [
        path
        for path, tag in tags.items()
        if tag not in excluded_tags and not is_other_channel(directory / path)
    ]


def remove_layout_parts(directory: Path, relative_path: Path) -> Path:
    """Return `relative_path` without MONAI Label's final tag and nnU-Net's channel number."""
    if get_label_tag(relative_path) == _FINAL_TAG:
        return relative_path.parent.with_name(relative_path.name)
    if not relative_path.parent.name.casefold().startswith("images"):
        return relative_path
    suffix = f"_{get_declared_channel(directory / relative_path, 'mri') or 0:04}"
    return _replace_stem(relative_path, get_stem(relative_path).removesuffix(suffix))


def _replace_stem(path: Path, new_stem: str) -> Path:
    return path.with_name(new_stem + path.name.removeprefix(get_stem(path)))
