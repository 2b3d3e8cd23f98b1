"""Finding the scans in the files, lists and directories that the user gave."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prostate_ssm.datasets.layouts import is_other_channel
from prostate_ssm.datasets.listing import is_named_as_mask
from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import LIST_SUFFIXES, VOLUME_SUFFIXES, AnyPath, get_suffix, list_files_recursively
from prostate_ssm.io.tables import SPREADSHEET_SUFFIXES, read_table


@dataclass(frozen=True)
class CohortScan:
    """An image file or a DICOM directory, with what picks one scan from it."""

    path: Path
    series: str | None = None
    volume: int | None = None
    case: str = ""
    """The id that a list gave it."""
    listed_in: str = ""
    """The name of that list."""

    @property
    def key(self) -> str:
        """A string that identifies the resolved path, series and volume."""
        return repr((os.path.realpath(self.path), self.series, self.volume))


def find_scans(
    inputs: Sequence[AnyPath],
    series: str | None = None,
    volume: int | None = None,
    is_output: Callable[[Path], bool] = lambda path: False,
) -> tuple[list[CohortScan], list[Path]]:
    """Return the distinct scans of `inputs`, and the masks and spreadsheets that were skipped in directories.

    Each input is a scan, a CSV list of scans, or a directory to search.
    """
    scans: dict[tuple[str, str], CohortScan] = {}
    skipped_paths: list[Path] = []
    for path in _deduplicate_series_files([Path(os.path.abspath(path)) for path in inputs]):
        if path.is_dir() or (is_dicomdir(path) and path.is_file()):
            directory = path if path.is_dir() else path.parent
            sources, others = search_directory(directory, is_output)
            skipped_paths += others
            # A directory with nothing to find stays a case, so that the table says what is wrong with it.
            found = [CohortScan(source, series, volume) for source in sources or [directory]]
        elif is_list(path):
            found = _read_scan_list(path, series, volume)
        else:
            found = [CohortScan(path, series, volume)]
        for scan in found:
            scans.setdefault((scan.key, scan.case), scan)
    listed = {key for key, case in scans if case}
    return [scan for (key, case), scan in scans.items() if case or key not in listed], skipped_paths


def is_list(path: Path) -> bool:
    return get_suffix(path) in (*LIST_SUFFIXES, *SPREADSHEET_SUFFIXES) and not path.is_dir()


def _read_scan_list(path: Path, series: str | None, volume: int | None) -> list[CohortScan]:
    scans = []
    for row in read_table(path, ["image"], ["case", "series", "volume"]):
        # A list for training may have cases with a mask alone.
        if (image := row.resolve_path("image")) is None and not row["mask"]:
            raise row.create_error("it names no image.")
        number = row.parse_number("volume") or volume
        if number and not float(number).is_integer():
            raise row.create_error(f"volume is the number of a volume in a 4D image, not {row['volume']}.")
        if image:
            image = Path(os.path.abspath(image.parent if is_dicomdir(image) else image))
            # A column with gaps is often saved as decimals.
            choice = re.sub(r"^(\d+)[.,]0+$", r"\1", row["series"]) or series, int(number) if number else None
            scans.append(CohortScan(image, *choice, row["case"], path.name if row["case"] else ""))
    if not scans:
        raise InputError(f"{path} lists no images.")
    return scans


def _deduplicate_series_files(paths: list[Path]) -> Iterator[Path]:
    """Yield `paths` with only one file of each DICOM series, since a wildcard names a series many times."""
    visited = set()
    for path in paths:
        uid = read_dicom_uid(path, "SeriesInstanceUID")
        if not uid or (path.parent, uid) not in visited:
            visited.add((path.parent, uid))
            yield path


_ARCHIVE_SUFFIXES = (
    ".zip",
    ".7z",
    ".rar",
    ".tar",
    ".tgz",
    ".tbz2",
    ".txz",
    ".gz",
    ".bz2",
    ".xz",
    ".zst",
    ".iso",
)
_OTHER_SCAN_SUFFIXES = (
    *(".hdr", ".img", ".par", ".mgh", ".mgz", ".mnc", ".mnc2", ".gipl", ".vti", ".mif", ".nia"),
    *(".tif", ".tiff", ".h5", ".hdf5", ".mat", ".npy", ".vol", ".mvl"),
)
# A file of voxels is no scan of its own beside the header that describes it.
_HEADER_SUFFIXES = {".img": (".hdr", ".mhd", ".nhdr"), ".gz": (".nhdr", ".hdr", ".mhd")}
_SCAN_FILE_SUFFIXES = (*VOLUME_SUFFIXES, *_ARCHIVE_SUFFIXES, *_OTHER_SCAN_SUFFIXES)


def search_directory(root: Path, is_output: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
    """Return the scans below `root`, and the masks and spreadsheets that were skipped."""
    files = [file for file in list_files_recursively(root) if not is_output(file)]
    standalone_files = {
        file for file in files if get_suffix(file) in _SCAN_FILE_SUFFIXES and not _has_header(file)
    }
    # Some scanners call their DICOM files .img.
    standalone_files -= {
        file
        for file in standalone_files
        if get_suffix(file) == ".img" and read_dicom_uid(file, "SeriesInstanceUID")
    }
    masks = {file for file in standalone_files if is_named_as_mask(file.relative_to(root))}
    files_by_directory = defaultdict(list)
    for file in files:
        if file not in standalone_files:
            files_by_directory[file.parent].append(file)
    scans = {file for file in standalone_files - masks if not is_other_channel(file)}
    scans |= _find_dicom_scans(root, files_by_directory, bool(scans))
    spreadsheets = {file for file in files if get_suffix(file) in SPREADSHEET_SUFFIXES}
    return sorted(scans), sorted(masks | spreadsheets)


def is_dicomdir(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR"


def read_dicom_uid(path: Path, keyword: str) -> str:
    if get_suffix(path) in (*VOLUME_SUFFIXES, *LIST_SUFFIXES) or not path.is_file():
        return ""
    from prostate_ssm.io.dicom.series import read_scan_uid

    return read_scan_uid(path, keyword)


def _has_header(file: Path) -> bool:
    """Return whether `file` holds the voxels of a detached header that lies beside it."""
    base = file.name.removesuffix(".gz").rpartition(".")[0]
    return any(
        file.with_name(base + header).exists() for header in _HEADER_SUFFIXES.get(get_suffix(file), ())
    )


def _find_dicom_scans(
    root: Path, files_by_directory: dict[Path, list[Path]], root_has_others: bool
) -> set[Path]:
    """Return, for each study, the highest directory that holds no other.

    Two headers are read in each directory.
    """
    studies_in = {
        directory: {_read_first_study_uid(files), _read_first_study_uid(files[::-1])} - {""}
        for directory, files in files_by_directory.items()
    }
    under: dict[Path, set[str]] = defaultdict(set)
    for directory, studies in studies_in.items():
        for above in (directory, *directory.parents):
            under[above] |= studies
    # Damaged images, or an index whose images are missing, may be all that is left of a patient.
    scans = {
        directory
        for directory, files in files_by_directory.items()
        if not under[directory] and any(is_dicomdir(file) or _is_orphan_dicom(file) for file in files)
    }
    too_high = [root] if root_has_others or scans else []
    for directory in filter(studies_in.get, studies_in):
        if len(under[directory]) > 1:
            scans |= _select_study_files(files_by_directory[directory])
        else:
            parents = (parent for parent in directory.parents[::-1] if parent.is_relative_to(root))
            scans.add(
                next(
                    (parent for parent in parents if len(under[parent]) == 1 and parent not in too_high),
                    directory,
                )
            )
    return scans


def _read_first_study_uid(files: list[Path]) -> str:
    return next(filter(None, (read_dicom_uid(file, "StudyInstanceUID") for file in files)), "")


def _select_study_files(files: list[Path]) -> set[Path]:
    """Return a T2 file of each study among `files`, or their directory where the T2 is ambiguous."""
    from prostate_ssm.io.dicom.series import read_series_from_files

    of_study = defaultdict(list)
    for file in files:
        of_study[read_dicom_uid(file, "StudyInstanceUID")].append(file)
    found = set()
    for study in filter(None, of_study):
        try:
            found.add(read_series_from_files(of_study[study]).slices[0].path)
        except InputError:
            found.add(files[0].parent)
    return found


def _is_orphan_dicom(path: Path) -> bool:
    """Return whether `path` is meant as a DICOM image, although it names no study or cannot be read."""
    if get_suffix(path) in (*LIST_SUFFIXES, ".png"):
        return False
    from prostate_ssm.io.dicom.files import is_dicom, read_header, translate_dicom_errors

    with suppress(InputError, OSError):
        if not is_dicom(path):
            return False
        with translate_dicom_errors(path):
            return read_header(path).get("Modality") in (None, "", "MR", "US", "CT")
    return True
