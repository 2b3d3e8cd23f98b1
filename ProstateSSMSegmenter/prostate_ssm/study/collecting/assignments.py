"""One observer's work in a planned study. Imports nothing that Slicer does not bundle."""

from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.core.contour import ContourLike, to_contour
from prostate_ssm.datasets.names import fold_name
from prostate_ssm.datasets.scan_id import ScanId
from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.study.collecting.listing import (
    ContouringMethod,
    Entry,
    propagate_case_scans,
    read_study_list,
    require_same_position,
)
from prostate_ssm.study.collecting.matching import CaseMatcher
from prostate_ssm.study.collecting.saving import save_entry


@dataclass(frozen=True)
class Assignments:
    """One observer's rows of a study list, as they were when it was read.

    Attributes
    ----------
    rows, next, done
        Each `Entry`, the first one without a file, and the number that have one.
    read_scan(row, modality)
        Returns the row's scan, after checking that it is the one that was planned.
    save(row, contour, scan, points, seconds)
        Fills the row, and returns the assignments as they then are.
    """

    list_path: Path
    rows: tuple[Entry, ...]

    @property
    def next(self) -> Entry | None:
        """The first row without a saved contour."""
        return next((row for row in self.rows if not row.file), None)

    @property
    def done(self) -> int:
        """The number of rows with a saved contour."""
        return sum(bool(row.file) for row in self.rows)

    def read_scan(self, row: Entry, modality: str = "mri") -> sitk.Image:
        """Return the scan of `row`. Raise `InputError` if the file is no longer the scan that was planned."""
        if row.scan is None:
            raise InputError(f"The list names no scan for case {row.case}: load it yourself.")
        image = row.scan.read(row.case, modality)
        if row.scan_id:
            if (found := ScanId.from_image(image)) != row.scan_id:
                raise InputError(
                    f"{row.scan.path} is not the scan that the study has for case {row.case}. "
                    "Put that scan back, or correct the list's scan column."
                )
            require_same_position(row.scan_id, found, row.case)
        return image

    def save(
        self,
        row: Entry,
        contour: ContourLike,
        scan: sitk.Image,
        points: int | None = None,
        seconds: float | None = None,
    ) -> "Assignments":
        """Save `contour` into `row`, wherever it now is in the list, and return the updated assignments."""
        contour = to_contour(contour)
        entry = Entry(*row.task, points=points, seconds=seconds)
        matcher = CaseMatcher(self.list_path, scan, contour, name_is_default=False)
        save_entry(self.list_path, contour, entry, row.repeat, matcher, is_planned=True)
        return read_assignments(self.list_path, row.observer)


def read_assignments(list_path: AnyPath, observer: str) -> Assignments:
    """Read one observer's rows of a planned study. No scan is opened.

    Parameters
    ----------
    list_path
        The study list.
    observer
        The observer's name, in any letter case.

    Returns
    -------
    Assignments
        The rows, in the order of the list.

    Raises
    ------
    InputError
        If the list is invalid, or has no row for `observer`.
    """
    entries = propagate_case_scans(list_path, read_study_list(list_path))
    entries = [entry for entry in entries if entry.method is not ContouringMethod.AUTOMATIC]
    rows: dict[object, Entry] = {}
    for entry in entries:
        # A row that was planned twice is one piece of work.
        key = entry.task, entry.repeat
        if fold_name(entry.observer) == fold_name(observer.strip()) and (entry.file or key not in rows):
            rows[key] = entry
    if not rows:
        observers = ", ".join(dict.fromkeys(entry.observer for entry in entries)) or "none"
        raise InputError(f"{list_path} has no rows for {observer!r}. Its observers are: {observers}.")
    return Assignments(Path(list_path), tuple(rows.values()))
