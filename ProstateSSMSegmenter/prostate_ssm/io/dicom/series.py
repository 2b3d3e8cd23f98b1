"""Finding the series in a DICOM directory from headers alone, and selecting one."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pydicom
from pydicom.uid import UID, SecondaryCaptureImageStorage

from prostate_ssm.core.acquisition import get_acquisition_plane, is_preferred
from prostate_ssm.errors import InputError, OptionRequiredError
from prostate_ssm.io.dicom.attributes import InvalidAttributeError, get_optional_number
from prostate_ssm.io.dicom.files import has_all_pixels, is_element_complete, resolve_dicomdir
from prostate_ssm.io.dicom.files import is_dicom as is_dicom
from prostate_ssm.io.dicom.files import read_header as read_header
from prostate_ssm.io.dicom.files import translate_dicom_errors as translate_dicom_errors
from prostate_ssm.io.dicom.slices import Slice as Slice
from prostate_ssm.io.dicom.slices import compute_pixel_digests, iter_slices
from prostate_ssm.io.paths import list_files_recursively, reject_container_file
from prostate_ssm.io.read_errors import DamagedFileError, create_damaged_file_error, prefix_errors_with_path
from prostate_ssm.io.signatures import DICOM, identify_format


class Concatenations:
    """The instances that were found of each concatenation, by series."""

    def __init__(self) -> None:
        self._found_numbers: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._total_counts: dict[tuple[str, str], int] = defaultdict(int)

    def add(self, series_uid: str, header: pydicom.Dataset) -> None:
        """Record the instance `header`, if it is part of a concatenation."""
        number = int(get_optional_number(header, "InConcatenationNumber"))
        if number and header.get("ConcatenationUID"):
            key = (series_uid, str(header.ConcatenationUID))
            total_count = int(get_optional_number(header, "InConcatenationTotalNumber"))
            self._found_numbers[key].add(number)
            self._total_counts[key] = max(self._total_counts[key], total_count, number)

    def find_missing_number(self, series_uid: str) -> int | None:
        """Return the InConcatenationNumber of an instance that the series lacks, or None."""
        missing_numbers = (
            number
            for key, total_count in self._total_counts.items()
            if key[0] == series_uid
            for number in range(1, total_count + 1)
            if number not in self._found_numbers[key]
        )
        return next(missing_numbers, None)


CONTOUR_MODALITIES = ("SEG", "RTSTRUCT")
_NOT_SCANS = (*CONTOUR_MODALITIES, "RTDOSE", "RTPLAN", "SR", "PR", "KO", "REG", "DOC")


@dataclass
class Series:
    uid: str
    number: str
    slices: list[Slice] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    """Why files of the series are unusable or missing."""

    @cached_property
    def stacks(self) -> list[list[Slice]]:
        """Groups of slices that lie alike, with the scan first: a series may hold localizers too."""
        stacks: list[list[Slice]] = []
        for image_slice in self.slices:
            alike = next((stack for stack in stacks[:50] if _are_in_same_stack(stack[0], image_slice)), None)
            if alike is None:
                stacks.append(alike := [])
            alike.append(image_slice)
        return sorted(stacks, key=lambda s: (s[0].is_localizer, len(s) < 2 or not s[0].is_valid, -len(s)))

    @property
    def stack(self) -> list[Slice]:
        """The slices of the series' main stack."""
        return self.stacks[0]

    @property
    def tags(self) -> dict[str, str]:
        return self.stack[0].tags if self.slices else {}

    def __str__(self) -> str:
        facts = [self.tags.get("Modality"), get_acquisition_plane(self.tags), f"{len(self.slices)} images"]
        return f"{self.number} {self.tags.get('SeriesDescription', '')!r} ({', '.join(filter(None, facts))})"


def read_scan_uid(path: Path, keyword: str) -> str:
    """Return the UID `keyword` of `path` if the file is part of a DICOM scan, and otherwise ""."""
    with suppress(InputError), translate_dicom_errors(path):
        if is_dicom(path) and (header := read_header(path)).get("Modality") not in _NOT_SCANS:
            return str(header.get(keyword) or "")
    return ""


def find_series(source: Path, requested: str | int | None, modality: str = "mri") -> Series:
    """Return the series in `source` that matches `requested` or else suits `modality`.

    A file selects its own series.
    """
    source = resolve_dicomdir(source)
    if source.is_dir():
        return _select_series(source, _group_into_series(list_files_recursively(source)), requested, modality)
    if not is_dicom(source):
        reject_container_file(source)
        raise _create_format_error(source)
    own = _select_series(source, _group_into_series([source]), None, modality)
    siblings = _group_into_series(
        [path for path in sorted(source.parent.iterdir()) if not path.name.startswith(".")]
    )
    if requested is not None:
        return _select_series(source.parent, siblings, requested, modality)
    return next((series for series in siblings if series.uid == own.uid), own)


def read_series_from_files(files: Sequence[Path]) -> Series:
    return _select_series(files[0], _group_into_series(files), None, "mri")


def _group_into_series(paths: Sequence[Path]) -> list[Series]:
    """Return the series among `paths`. If there are none because of an invalid attribute, raise its error."""
    found: dict[str, Series] = {}
    visited = set()
    concatenations = Concatenations()
    unassigned_errors: dict[Path, InputError] = {}
    for path in filter(is_dicom, paths):
        series = None
        try:
            with translate_dicom_errors(path):
                header = read_header(path)
                if not _is_scan_image(header):
                    continue
                uid = _get_series_uid(path, header)
                series = found.setdefault(
                    uid, Series(uid, f"{get_optional_number(header, 'SeriesNumber'):.0f}")
                )
                concatenations.add(uid, header)
                slices = _read_slices(path, header)
                identity = (
                    uid,
                    str(header.get("SOPInstanceUID")),
                    # Some anonymizers give every instance the same UID.
                    *(
                        (
                            image_slice.position.tobytes(),
                            image_slice.instance_order,
                            *image_slice.tags.values(),
                        )
                        for image_slice in slices
                    ),
                )
        except (DamagedFileError, InvalidAttributeError) as error:
            if series is None:
                unassigned_errors[path] = error
            else:
                series.errors.append(error)
            continue
        if identity not in visited:  # Exports often hold a file twice.
            visited.add(identity)
            series.slices += slices
    scans = [series for series in found.values() if series.slices]
    if not scans:
        for cause in (
            *unassigned_errors.values(),
            *(error for candidate in found.values() for error in candidate.errors),
        ):
            if isinstance(cause, InvalidAttributeError):
                raise cause
    for series in scans:
        if missing_number := concatenations.find_missing_number(series.uid):
            problem = f"shows that file {missing_number} of the series is missing. Export the series again"
            series.errors.append(InvalidAttributeError("InConcatenationNumber", problem))
    for path, cause in unassigned_errors.items():
        # Its series is unknown. If it were an end slice, leaving it out would cut the scan short unnoticed.
        neighbours = [
            scan
            for scan in scans
            if any(image_slice.path.parent == path.parent for image_slice in scan.slices)
        ]
        if len(neighbours) == 1:
            neighbours[0].errors.append(cause)
    return sorted(scans, key=lambda series: (series.number.zfill(12), series.uid))


def _is_scan_image(header: pydicom.Dataset) -> bool:
    """Return False for what is not part of a scan. A header that may be a truncated image gives True."""
    if "DirectoryRecordSequence" in header or header.get("Modality") in _NOT_SCANS:
        return False
    sop_class = UID(header.get("SOPClassUID") or "")
    if sop_class == SecondaryCaptureImageStorage:
        return "ImagePositionPatient" in header or header.get("Modality") == "US"
    # Some scanners file their own records under the series that they describe.
    return "PixelData" in header or "Image Storage" in sop_class.name or "SeriesInstanceUID" not in header


def _get_series_uid(path: Path, header: pydicom.Dataset) -> str:
    if "SeriesInstanceUID" in header:
        return str(header.SeriesInstanceUID)
    if header.get("Modality") == "US":  # Some exports of volumes belong to no series.
        return str(header.get("SOPInstanceUID") or "0")
    if not is_element_complete(path, header, "PixelData"):
        raise create_damaged_file_error(path, "DICOM")
    with prefix_errors_with_path(path):
        raise InvalidAttributeError("SeriesInstanceUID")


def _read_slices(path: Path, header: pydicom.Dataset) -> list[Slice]:
    if not has_all_pixels(path, header):
        raise create_damaged_file_error(path, "DICOM")
    try:
        return list(iter_slices(path, header))
    except InvalidAttributeError:  # Other errors name the file already.
        with prefix_errors_with_path(path):
            raise


def _create_format_error(path: Path) -> InputError:
    known_formats = "NIfTI (.nii, .nii.gz), NRRD (.nrrd, .nhdr), MetaImage (.mha, .mhd) or DICOM"
    if actual_format := identify_format(path):
        return InputError(f"{path} is {actual_format}. A scan's format and name must be {known_formats}.")
    return InputError(f"{path} is not an image in a known format: {known_formats}.")


def _create_not_a_scan_error(path: Path) -> InputError:
    """Return the error for the file `path`, which is named or marked as DICOM and yields no slices."""
    if identify_format(path) not in (None, DICOM):
        return _create_format_error(path)
    with translate_dicom_errors(path):
        header = read_header(path)
        if _is_scan_image(header):
            return create_damaged_file_error(path, "DICOM")
        sop_class = UID(header.get("SOPClassUID") or "")
        name = sop_class.name if sop_class.keyword else "private or missing"
    return InputError(f"{path} is not part of a DICOM scan: its SOP class is {name}.")


def _are_in_same_stack(first: Slice, second: Slice) -> bool:
    return (first.shape, first.is_localizer) == (second.shape, second.is_localizer) and first.is_parallel_to(
        second
    )


def _is_copy(series: Series, other: Series) -> bool:
    """Return whether `other` is the same scan of the same patient as `series`, exported again under new
    UIDs.
    """
    if str(series) != str(other):
        return False
    pair = series.stack, other.stack
    positions = [sorted(tuple(image_slice.position) for image_slice in stack) for stack in pair]
    if (
        positions[0] != positions[1]
        or pair[0][0].subject != pair[1][0].subject
        or series.errors
        or other.errors
    ):
        return False
    first, second = (
        {(*image_slice.position, digest) for image_slice, digest in compute_pixel_digests(stack).items()}
        for stack in pair
    )
    return first == second and _are_in_same_stack(pair[0][0], pair[1][0])


def _select_series(source: Path, found: list[Series], requested: str | int | None, modality: str) -> Series:
    """Return the `requested` series, the only one, or the one that suits `modality`. Raise if ambiguous."""
    if not found and source.is_dir():
        raise InputError(
            f"{source} holds no readable DICOM scan. An archive must be extracted first, and a scan in "
            "another format is named by its file."
        )
    if not found:
        raise _create_not_a_scan_error(source)
    if requested is not None:
        candidates, problem = _match_series(found, str(requested).strip()), "match the one asked for"
    elif len(found) == 1:
        return found[0]
    else:
        candidates = [
            candidate
            for candidate in found
            if len(candidate.stack) > 1 and is_preferred(candidate.tags, modality)
        ]
        problem = "are axial T2" if modality == "mri" else "are ultrasound"
    if candidates and all(_is_copy(candidates[0], other) for other in candidates[1:]):
        return candidates[0]
    numbers = [series.number for series in found]
    listed = [
        f"{series} UID {series.uid}" if numbers.count(series.number) > 1 else str(series)
        for series in candidates or found
    ]
    raise OptionRequiredError(
        f"{len(candidates) or 'None'} of the {len(found)} series in {source} {problem}.",
        "Choose one with",
        "series",
        listed,
    )


def _match_series(found: list[Series], requested: str) -> list[Series]:
    """Return the series whose UID or number, else description, else part of it, is `requested`."""
    described = [(candidate, candidate.tags["SeriesDescription"].casefold()) for candidate in found]
    return (
        [candidate for candidate in found if requested in (candidate.uid, candidate.number)]
        or [candidate for candidate, description in described if description == requested.casefold()]
        or [
            candidate
            for candidate, description in described
            if not requested.isdigit() and requested.casefold() in description
        ]
    )
