"""Writing a segmentation, with what is known of it, in the format that the file's name asks for."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Flag, normalize_flags
from prostate_ssm.core.segmentation import Segmentation
from prostate_ssm.core.structure import StructureRole
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import (
    Grid,
    compute_mask_volume_ml,
    create_aligned_grid,
    create_grid_around,
    extend_grid,
    to_index,
)
from prostate_ssm.io.atomic import check_writable, write_atomically
from prostate_ssm.io.formats import (
    DICOM_FORMATS,
    RTSTRUCT,
    SUFFIX_BY_FORMAT,
    get_sidecar_path,
    resolve_format,
    sanitize_name,
)
from prostate_ssm.io.images import read_image
from prostate_ssm.io.mask_files import write_label_map, write_slicer_segmentation
from prostate_ssm.io.paths import SURFACE_SUFFIXES, VOLUME_SUFFIXES, AnyPath, get_suffix
from prostate_ssm.io.sources import ContourSource, ImageSource, get_source_path, load_contour, load_image

if TYPE_CHECKING:
    from prostate_ssm.io.backup import BackupCallback
    from prostate_ssm.io.dicom.source import SourceSeries

NEEDS_DICOM = "DICOM output refers to its source series, so the scan must be given as DICOM."
_MAX_LOST_FRACTION = 0.01


def check_result_path(
    path: AnyPath,
    source: AnyPath | None = None,
    overwrite: bool = False,
    inputs: Iterable[AnyPath | None] = (),
    format: str | None = None,
) -> None:
    """Raise the errors about `path` that `write_result` would, so that a command can fail before its work."""
    is_dicom = resolve_format(path, format) in DICOM_FORMATS
    check_writable(path, overwrite, (source, *inputs))
    if is_dicom:
        check_dicom_path(path, source)


def check_dicom_path(path: AnyPath, source: AnyPath | None) -> None:
    """Raise if the scan `source` is not DICOM, or if writing `path` would overwrite part of a scan."""
    if source is None or get_suffix(source) in VOLUME_SUFFIXES:
        raise InputError(NEEDS_DICOM)
    if Path(path).exists():
        from prostate_ssm.io.dicom.series import read_scan_uid

        # A series is named by its directory or by one file, so its other files are not among the inputs.
        if read_scan_uid(Path(path), "SeriesInstanceUID"):
            raise InputError(f"{path} is part of a scan and is never overwritten: choose another name.")


def write_result(
    result: ContourSource,
    path: AnyPath,
    grid: ImageSource | None = None,
    source: AnyPath | None = None,
    overwrite: bool = False,
    inputs: Iterable[AnyPath | None] = (),
    *,
    format: str | None = None,
    others: Sequence[ContourSource] = (),
    registered: bool = False,
    on_backup: "BackupCallback | None" = None,
) -> list[Path]:
    """Write a gland with its zones, as `write_segmentation` does.

    Parameters
    ----------
    result
        The gland.
    path
        Its suffix selects the format.
    grid
        The scan, on whose grid masks are written. The default is the contour's own grid.
    source
        The scan's path, which DICOM output needs, if `grid` is not a path. It is never replaced.
    overwrite
        Whether to replace existing files. One that may hold a person's work is kept as NAME-earlier.
    inputs
        Further files that are never replaced.
    format
        "seg" or "rtstruct", for a .dcm file.
    others
        Further structures. Each that is not a lesion gets the role "other".
    registered
        Declares that the contours are in the coordinates of `grid`, though made on another scan.
    on_backup
        Called with the path of each file that was kept, and that of its copy.

    Returns
    -------
    list of Path
        The files that were written.

    Raises
    ------
    InputError
        If the path cannot be written, or the contours do not belong on `grid`.
    """
    inputs = (*inputs, *map(get_source_path, (result, grid, *others)))
    source, grid = source or get_source_path(grid), load_image(grid)
    primary, *additional = (load_contour(contour, image=grid) for contour in (result, *others))
    additional = [
        contour if contour.role is StructureRole.LESION else contour.with_role("other")
        for contour in additional
    ]
    return write_segmentation(
        Segmentation([primary, *additional]),
        path,
        grid,
        source,
        overwrite,
        inputs,
        format=format,
        registered=registered,
        on_backup=on_backup,
    )


def write_segmentation(
    segmentation: Segmentation,
    path: AnyPath,
    image: ImageSource | None = None,
    source: AnyPath | None = None,
    overwrite: bool = False,
    inputs: Iterable[AnyPath | None] = (),
    *,
    format: str | None = None,
    registered: bool = False,
    on_backup: "BackupCallback | None" = None,
) -> list[Path]:
    """Write every structure of a segmentation, or nothing.

    Parameters
    ----------
    segmentation
        Where the format holds one structure, each further one gets a sidecar file.
    path
        Its suffix selects the format.
    image
        The scan, on whose grid masks are written. The default is the segmentation's own grid.
    source
        The scan's path, which DICOM output needs, if `image` is not a path. It is never replaced.
    overwrite
        Whether to replace existing files. One that may hold a person's work is kept as NAME-earlier.
    inputs
        Further files that are never replaced.
    format
        "seg" or "rtstruct", for a .dcm file.
    registered
        Declares that the structures are in the coordinates of `image`, though made on another scan.
    on_backup
        Called with the path of each file that was kept, and that of its copy.

    Returns
    -------
    list of Path
        The files that were written.

    Raises
    ------
    InputError
        If the path cannot be written, or the structures do not belong on `image`.
    """
    path, inputs = Path(path), (source, get_source_path(image), *inputs)
    source, image = source or get_source_path(image), load_image(image)
    format = resolve_format(path, format)
    check_result_path(path, source, overwrite, inputs, format)
    if format in DICOM_FORMATS and source is not None:
        from prostate_ssm.io.dicom.source import SourceSeries

        series = SourceSeries.from_path(source, image)
        image = _get_series_image(series, source, image, segmentation)
    placed = place_segmentation(segmentation, image, format, registered)
    is_multi_structure = format in (*DICOM_FORMATS, "seg.nrrd")
    if is_multi_structure or get_suffix(path) in SURFACE_SUFFIXES:
        structures = [contour for contour in placed.structures if contour.volume_ml or not contour.is_solid]
    else:  # A label map holds the zones as its two labels.
        structures = [placed.primary, *placed.additional_structures]
    _check_names(structures)
    sidecar_paths = (
        [] if is_multi_structure else [get_sidecar_path(path, s.structure.name) for s in structures[1:]]
    )
    paths = [path, *sidecar_paths]
    with ExitStack() as stack:
        if overwrite and any(map(Path.exists, paths)):
            from prostate_ssm.io.backup import back_up_replaced_files

            stack.enter_context(back_up_replaced_files(paths, inputs, on_backup))
        temporary_paths = [stack.enter_context(write_atomically(path, overwrite, inputs)) for path in paths]
        if format in DICOM_FORMATS:
            _write_dicom(temporary_paths[0], format, structures, series)
        elif is_multi_structure:
            write_slicer_segmentation(temporary_paths[0], structures)
        else:
            for temporary_path, contour in zip(temporary_paths, structures, strict=True):
                _write_single_structure(
                    temporary_path, contour, segmentation.primary.voxels if image is None else image
                )
    return paths


def place_segmentation(
    segmentation: Segmentation, image: sitk.Image | None, format: str, registered: bool = False
) -> Segmentation:
    """Return `segmentation` as a file in `format` on `image` will hold it, with the claims that survive."""
    primary = segmentation.primary.revalidate()
    if SUFFIX_BY_FORMAT[format] in SURFACE_SUFFIXES:
        placed = segmentation.map_structures(lambda contour: _bind_surface(contour, image, registered))
        return placed.with_primary(placed.primary.with_truncation_flag()) if placed.gland else placed
    grid = _create_default_grid(primary, segmentation.additional_structures) if image is None else image
    if segmentation.gland and primary.voxels is not None and Grid.from_image(grid) != primary.reference_grid:
        primary = primary.with_truncation_flag()  # Its own field of view is about to be lost.
    masks = [_rasterize_contour(primary, grid, format in DICOM_FORMATS, registered)]
    masks += [
        _rasterize_contour(contour, grid, True, registered) for contour in segmentation.additional_structures
    ]
    return Segmentation(masks, segmentation.omitted_names)


def _get_series_image(
    series: "SourceSeries", source: AnyPath, image: sitk.Image | None, segmentation: Segmentation
) -> sitk.Image:
    """Return an image on the grid of `series`, with voxels if the frame of reference cannot identify it."""
    if (
        image is not None
        and Grid.from_image(image) == Grid.from_image(series.grid)
        and Subject.from_image(image)
    ):
        return image
    digest = segmentation.subject.scan
    if source is series or not digest.voxels or digest.matches(Subject.from_image(series.grid).scan):
        return series.grid
    return read_image(series.path)


def _bind_surface(contour: Contour, image: sitk.Image | None, registered: bool) -> Contour:
    """Return `contour` bound to `image`. A surface file needs no resampling, so it keeps its own grid."""
    if image is None:
        return contour
    if own_grid := contour.reference_grid:
        return (
            contour.with_metadata(grid=None)
            .with_reference_image(image, registered)
            .with_metadata(grid=own_grid)
        )
    return contour.with_reference_image(image, registered).with_claims_for_volume(contour.volume_ml)


def _create_default_grid(gland: Contour, others: Sequence[Contour]) -> sitk.Image:
    if gland.grid:
        return gland.grid.create_image()
    grid = create_grid_around(gland.points) if gland.voxels is None else gland.voxels
    if not all(_contains_contour(grid, other) for other in others):
        # With room to spare, or a mask that was cropped tight would now seem cut off.
        grid = sitk.ConstantPad(
            extend_grid(grid, np.vstack([other.points for other in others])), [2] * 3, [2] * 3
        )
    return grid


def _rasterize_contour(contour: Contour, grid: sitk.Image, must_be_whole: bool, registered: bool) -> Contour:
    """Return `contour` as a mask on `grid`.

    If `grid` truncates it, flag it, or raise if it is reviewed or `must_be_whole`.
    """
    placed, name = contour.rasterize_on(grid, registered), contour.structure.name
    if not placed.volume_ml:
        raise InputError(f"{name} lies outside the image, so its mask would be empty. Is it the right scan?")
    if contour.grid == placed.grid or _contains_contour(grid, contour):
        return placed
    whole_ml = compute_mask_volume_ml(contour.mask(create_aligned_grid(grid, contour.points)))
    lost_fraction = 1 - placed.volume_ml / whole_ml
    if lost_fraction > (_MAX_LOST_FRACTION if must_be_whole or contour.review else 0.5):
        raise InputError(
            f"{lost_fraction:.0%} of {name} lies outside the image and would be cut off. Is it the right "
            "scan?"
        )
    return (
        placed.with_metadata(flags=normalize_flags([*placed.flags, Flag.CUT_OFF]))
        if lost_fraction > _MAX_LOST_FRACTION
        else placed
    )


def _contains_contour(grid: sitk.Image, contour: Contour) -> bool:
    if contour.voxels is not None and Grid.from_image(contour.voxels) == Grid.from_image(grid):
        return True
    indices = to_index(grid, contour.points)
    return bool((indices > -1).all() and (indices < grid.GetSize()).all())


def _check_names(structures: Sequence[Contour]) -> None:
    """Raise `InputError` if two of `structures` have the same name, which planning systems reject."""
    names = [sanitize_name(structure.structure.with_name().name).casefold() for structure in structures]
    for contour, name in zip(structures, names, strict=True):
        if names.count(name) > 1:
            raise InputError(f"Two structures are called {contour.structure.name}: rename one.")


def _write_single_structure(path: Path, contour: Contour, scan: sitk.Image | None) -> None:
    if get_suffix(path) in SURFACE_SUFFIXES:
        from prostate_ssm.io.surfaces import write_surface_file

        write_surface_file(path, contour)
    else:
        write_label_map(path, contour, scan)


def _write_dicom(path: Path, format: str, masks: Sequence[Contour], series: "SourceSeries") -> None:
    from prostate_ssm.io.dicom.source import save_object

    if format == RTSTRUCT:
        from prostate_ssm.io.dicom.rtstruct_writer import create_structure_set as build
    else:
        from prostate_ssm.io.dicom.seg_writer import create_seg_dataset as build  # type: ignore[no-redef]
    save_object(path, series, lambda: build(masks, series))
