"""From the images of a series to the slices of one volume, without the surplus ones."""

import math
from pathlib import Path

import numpy as np

from prostate_ssm.core.image_validation import choose_volume
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.io.dicom.planes import (
    assign_plane_indices,
    compute_stack_axes,
    compute_tolerance_mm,
    is_sheared,
)
from prostate_ssm.io.dicom.series import Series
from prostate_ssm.io.dicom.slices import Slice, compute_pixel_digests
from prostate_ssm.io.read_errors import prefix_errors_with_path
from prostate_ssm.limits import MAX_VOXELS, check_limit


def get_ordered_slices(source: Path, series: Series, volume: int | None) -> list[Slice]:
    """Return the slices of one `volume` of `series` in spatial order, or raise unless they form a uniform
    stack.
    """
    if series.errors:
        raise series.errors[0]
    stack, *others = series.stacks
    subject = f"Series {series.number} in {source}"
    _require_geometry(subject, stack)
    axes = compute_stack_axes(stack)
    numbers = assign_plane_indices(np.array([image_slice.position for image_slice in stack]) @ axes[:, 2])
    position_groups: list[list[Slice]] = [[] for _ in range(numbers.max() + 1)]
    for number, each in sorted(zip(numbers, stack, strict=True), key=lambda pair: pair[1].instance_order):
        position_groups[number].append(each)
    for other in others:
        if _is_localizer_stack(other, [group[0] for group in position_groups]):
            continue
        _require_geometry(subject, other)
        raise InputError(f"{subject} is not one stack: its slices differ in orientation or size.")
    if len(position_groups) < 2:
        raise NoProstateError(f"{subject} is a single slice, and a 3D scan is needed.")
    check_limit(str(source), len(position_groups) * math.prod(stack[0].shape), MAX_VOXELS, "voxels")
    position_groups = _remove_duplicate_slices(subject, position_groups)
    with prefix_errors_with_path(source):
        index = choose_volume(len(position_groups[0]), volume)
    slices = [group[index] for group in position_groups]
    _check_uniform_spacing(subject, slices, axes)
    return slices


def _require_geometry(subject: str, slices: list[Slice]) -> None:
    for image_slice in slices:
        if error := image_slice.find_error():
            problem = image_slice.problem or str(error)
            raise InputError(f"{subject} cannot be read as a 3D scan: {problem.removesuffix('.')}.")


def _is_localizer_stack(other: list[Slice], stack: list[Slice]) -> bool:
    """Return whether the differently oriented images `other` are a localizer, not a second scan or part of
    `stack`.
    """
    stray, first = other[0], stack[0]
    if stray.is_localizer:
        return True
    if not all(image_slice.is_valid for image_slice in other):
        return (stray.shape, stray.tags["ImageType"]) != (first.shape, first.tags["ImageType"])
    if len(other) > max(1, len(stack) / 3) or len(stack) < 2:
        return False
    depth = (stack[-1].position - first.position) @ first.normal
    gap = depth / (len(stack) - 1)
    heights = np.array([image_slice.position - first.position for image_slice in other]) @ first.normal
    is_next = np.abs(np.abs(heights - depth / 2) - (depth / 2 + gap)) < gap / 4
    return not (is_next.any() and abs(stray.normal @ first.normal) > 0.9)


def _remove_duplicate_slices(subject: str, position_groups: list[list[Slice]]) -> list[list[Slice]]:
    """Return `position_groups` without images that were exported twice under different UIDs."""
    if not (shared := [image_slice for group in position_groups if len(group) > 1 for image_slice in group]):
        return position_groups
    digests = compute_pixel_digests(shared)
    unique = []
    for group in position_groups:
        contents = [digests.get(image_slice) for image_slice in group]
        unique.append(
            [image_slice for n, image_slice in enumerate(group) if contents.index(contents[n]) == n]
        )
    # Two volumes may well have the same blank slice.
    for found in (unique, position_groups):
        if len({len(group) for group in found}) == 1:
            return found
    raise InputError(
        f"{subject} has missing or extra slices: some positions have more images than others, and their "
        "pixels differ. Export the series again."
    )


def _check_uniform_spacing(subject: str, slices: list[Slice], axes: np.ndarray) -> None:
    gaps = np.diff([image_slice.position @ axes[:, 2] for image_slice in slices])
    if np.abs(np.cumsum(gaps - gaps.mean())).max() > compute_tolerance_mm(gaps.mean()):
        raise InputError(
            f"{subject} has missing slices or uneven spacing: there is a gap of {gaps.max():.3g} mm after "
            f"slice {gaps.argmax() + 1}, where others are {gaps.min():.3g} mm apart. Export the series again."
        )
    if is_sheared(slices, axes):
        raise InputError(f"{subject} is sheared, as by a tilted gantry: resample it to a regular grid first.")
