"""Reading a segmentation, or only its gland, from any kind of file."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core import tags
from prostate_ssm.core.assembly import build_selected_contour, build_structure_contour, get_structure
from prostate_ssm.core.contour import Contour, to_contour
from prostate_ssm.core.image_validation import format_dimensions
from prostate_ssm.core.label_maps import METADATA_HEADER_KEYS, check_mask_spacing, parse_label_segments
from prostate_ssm.core.metadata import restore_metadata
from prostate_ssm.core.role_assignment import RoleAssignment, assign_roles
from prostate_ssm.core.segment import Segment, SegmentSelector, SegmentSource, find_segment
from prostate_ssm.core.segment_kinds import ZONE_KINDS, SegmentKind, classify_segments
from prostate_ssm.core.segmentation import Segmentation
from prostate_ssm.core.structure import ZONES, StructureRole
from prostate_ssm.errors import InputError, OptionRequiredError, rename_error_parameter
from prostate_ssm.io.formats import get_sidecar_path
from prostate_ssm.io.images import read_image
from prostate_ssm.io.mask_files import read_nifti_comment
from prostate_ssm.io.nifti_geometry import align_by_sform, copy_nifti_geometry
from prostate_ssm.io.paths import (
    POINT_SUFFIXES,
    SURFACE_SUFFIXES,
    VOLUME_SUFFIXES,
    AnyPath,
    get_stem,
    get_suffix,
    require_path,
)
from prostate_ssm.io.points import read_points
from prostate_ssm.io.read_errors import prefix_errors_with_path
from prostate_ssm.io.volume_file import read_volume_file


def read_contour(
    path: AnyPath, segment: SegmentSelector = None, grid: sitk.Image | AnyPath | None = None
) -> Contour:
    """Read the gland of a file with its zones, as `read_segmentation` does.

    Parameters
    ----------
    path
        A label map, .seg.nrrd, DICOM SEG, RTSTRUCT, surface or point file.
    segment
        The segments that make up the gland, as in "PZ,TZ", or one other structure to read instead.
    grid
        The scan. An RTSTRUCT has no voxels of its own, and is drawn on it if it has the same slice planes.

    Returns
    -------
    Contour
        The gland, with whatever the file stores about it that still holds.

    Raises
    ------
    OptionRequiredError
        If the file does not identify its gland, and `segment` does not either.
    InputError
        If the file cannot be read.
    """
    return read_segmentation(path, grid, segment, lesions=False, others=()).primary


def read_segmentation(
    path: AnyPath,
    grid: sitk.Image | AnyPath | None = None,
    segment: SegmentSelector = None,
    *,
    lesions: bool = True,
    others: Sequence[str] | None = None,
    require_gland: bool = True,
) -> Segmentation:
    """Read the structures of a file, each with its role.

    Parameters
    ----------
    path
        A label map, .seg.nrrd, DICOM SEG, RTSTRUCT, surface or point file.
    grid
        The scan. An RTSTRUCT has no voxels of its own, and is drawn on it if it has the same slice planes.
    segment
        The segments that make up the gland, as in "PZ,TZ", or their roles, as in "1=gland,2=lesion".
    lesions
        Whether to read the lesions.
    others
        The names or labels of further structures to read. The default is all that can be read.
    require_gland
        With False, a file that holds one structure is read whatever its role.

    Returns
    -------
    Segmentation
        Its `omitted_names` lists the structures of the file that it does not hold.

    Raises
    ------
    OptionRequiredError
        If the file does not identify its gland, and `segment` does not either.
    InputError
        If the file cannot be read.
    """
    path, grid = require_path(path), read_image(grid) if isinstance(grid, str | PathLike) else grid
    suffix = "" if path.is_dir() else get_suffix(path)
    if suffix in (*POINT_SUFFIXES, *SURFACE_SUFFIXES):
        if others:
            raise InputError(f"{path} holds one structure, so it has no segment {others[0]!r}.")
        if suffix in POINT_SUFFIXES:
            return Segmentation([to_contour(read_points(path))])
        return Segmentation([_read_surface_contour(path, require_gland and segment in (None, ""))])

    def assign(source: SegmentSource) -> RoleAssignment:
        is_any_role = not require_gland and len(source.segments) == 1 and segment in (None, "")
        return assign_roles(source, source.segments[0].label if is_any_role else segment)

    if suffix not in VOLUME_SUFFIXES:
        from prostate_ssm.io.dicom.contours import open_dicom_segments

        with open_dicom_segments(path, grid) as source:
            return _build_segmentation(source, assign(source), lesions, others)
    image = read_volume_file(path)
    has_sidecars = suffix != ".seg.nrrd" and (lesions or others != ())
    sidecars = list(read_sidecar_files(path).values()) if has_sidecars else []
    sidecar_names = [contour.structure.name for contour in sidecars]
    own_others = others and [name for name in others if name not in sidecar_names]
    if suffix.startswith(".nii") and (stored := tags.parse_metadata_header(read_nifti_comment(path))):
        image.SetMetaData(METADATA_HEADER_KEYS[1], tags.format_metadata_header(stored))
    with prefix_errors_with_path(path):
        _check_spacing_against(image, grid)
        if grid is not None:
            align_by_sform(image, grid)
        assignment = assign(source := parse_label_segments(image))
        segmentation = _build_segmentation(source, assignment, lesions, own_others)
        check_mask_spacing(segmentation.primary.shape, assignment)
        _check_has_geometry(image, grid, assignment)
        copy_nifti_geometry(image, segmentation.primary.shape)
    if sidecars and segmentation.gland:
        # A label map holds one structure, so the result's other structures are in files of their own.
        scan_digest = segmentation.subject.scan
        sidecars = [contour for contour in sidecars if not contour.subject.scan.contradicts(scan_digest)]
        included = [
            contour
            for contour in sidecars
            if others is None or contour.structure.name in others or (lesions and contour.role == "lesion")
        ]
        omitted_names = [contour.structure.name for contour in sidecars if contour not in included]
        return Segmentation(
            [*segmentation.structures, *included], [*segmentation.omitted_names, *omitted_names]
        )
    return segmentation


def read_primary_only(path: Path) -> Segmentation | None:
    """Return the gland of the file `path` or else its only structure, or None if it cannot be read."""
    with suppress(InputError):
        return read_segmentation(path, lesions=False, others=(), require_gland=False)
    return None


def read_sidecar_files(path: Path) -> dict[Path, Contour]:
    """Return the structures that were written together with the existing file `path`, by their files."""
    sidecars, stem, suffix = {}, get_stem(path), get_suffix(path)
    for candidate in sorted(path.parent.glob(f"{glob.escape(stem)}_*{suffix}")) if path.is_file() else ():
        name = get_stem(candidate).removeprefix(f"{stem}_")
        if "_" not in name and "-earlier" not in name and (segmentation := read_primary_only(candidate)):
            contour = segmentation.primary
            names = [contour.structure.name, *(zone.name for zone in ZONES.values())]
            # STL has no room for a structure's name.
            is_named_so = suffix == ".stl" or candidate in [get_sidecar_path(path, n) for n in names]
            if contour.role is not StructureRole.GLAND and is_named_so:
                sidecars[candidate] = contour
    return sidecars


def _build_segmentation(
    source: SegmentSource, assignment: RoleAssignment, lesions: bool, others: Sequence[str] | None
) -> Segmentation:
    """Return the selected contour with its `lesions` and the segments in `others`; None takes all."""
    structures, omitted_names = [build_selected_contour(source, assignment)], []
    with rename_error_parameter("segment", "others"):
        requested = [find_segment(source.segments, str(name)) for name in others or ()]
    for segment in (segment for segment in source.segments if segment not in assignment.selected):
        kind = assignment.kinds[segment]
        kind = SegmentKind.UNDECLARED if kind in ZONE_KINDS else kind  # The gland has no such zone.
        is_required = segment in requested or (lesions and assignment.is_gland and kind is SegmentKind.LESION)
        if segment not in requested and segment.is_empty:
            continue
        if is_required or others is None:
            try:
                structures.append(build_structure_contour(source, segment, kind))
                continue
            except InputError:  # A couch or a body outline exceeds the size limit, for example.
                if is_required:
                    raise
        omitted_names.append(segment.name or f"Label {segment.label}")
    return Segmentation(structures, omitted_names)


def _read_surface_contour(path: Path, require_gland: bool) -> Contour:
    from prostate_ssm.io.surfaces import read_surface

    surface, stored = read_surface(path)
    if tags.OTHER not in stored:
        return restore_metadata(Contour(surface), stored)
    if require_gland:
        cause = f"{path} is not the prostate, but went with it."
        raise OptionRequiredError(cause, "To use it all the same, select it with", "segment", ["1"])
    segment = Segment(1, lambda: np.ones((1, 1, 1), bool), tags=stored)
    structure = get_structure(segment, classify_segments([segment])[segment], [segment])
    return restore_metadata(Contour(surface, structure=structure), stored)


def _check_has_geometry(mask: sitk.Image, scan: sitk.Image | None, assignment: RoleAssignment) -> None:
    """Refuse a mask with the header that a bare array gets, unless its scan confirms the spacing."""
    is_default = (
        mask.GetSpacing()[:3] == (1, 1, 1)
        and not any(mask.GetOrigin())
        and np.array_equal(np.abs(mask.GetDirection()), np.eye(mask.GetDimension()).ravel())
    )
    is_confirmed = scan is not None and scan.GetSpacing() == (1, 1, 1)
    if is_default and not (is_confirmed or tags.GRID in assignment.selected[0].tags):
        raise InputError(
            "It seems to have lost its spacing: its header has voxels of 1 mm at the origin, as a bare array "
            "gets. Save the mask again with the header of its scan, or give the scan too."
        )


def _check_spacing_against(mask: sitk.Image, scan: sitk.Image | None) -> None:
    """Raise if `mask` has the size of `scan` but has lost its spacing to the default of 1 mm."""
    if scan is not None and mask.GetSize()[:3] == scan.GetSize():
        own, true = np.array(mask.GetSpacing()[:3]), np.array(scan.GetSpacing())
        if (np.isclose(own, 1) & ~np.isclose(own, true, rtol=0.01)).any():
            raise InputError(
                f"It has lost its spacing: its voxels are {format_dimensions(own)} mm, and those of its "
                f"scan {format_dimensions(true)} mm. "
                "Save the mask again with the header of its scan."
            )
