"""Finding the case that a contour belongs to by its scan, so that two patients never share one."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.datasets.names import fold_name
from prostate_ssm.datasets.scan_id import ScanId
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import shares_lattice
from prostate_ssm.io.contours import read_contour
from prostate_ssm.metrics.placement import are_disjoint
from prostate_ssm.study.collecting.listing import (
    ContouringMethod,
    Entry,
    ScanFile,
    propagate_case_scans,
    require_same_position,
)


class CaseMatcher:
    """For one contour on its scan. Each other scan or contour is read at most once."""

    def __init__(self, list_path: Path, image: sitk.Image, contour: Contour, name_is_default: bool) -> None:
        self._list_path, self._image = list_path, image
        on_scan = contour.with_reference_image(image)  # Refuses a contour whose headers name another patient.
        # A surface is measured on its scan's voxels, here as in the panel.
        self.contour = on_scan if contour.voxels is None else contour
        self._name_is_default = name_is_default
        self._id = ScanId.from_image(image)
        self._ids: dict[ScanFile, ScanId | None] = {}
        self._contours: dict[Path, Contour | None] = {}

    def assign_case(self, entry: Entry, entries: list[Entry]) -> Entry:
        """Return `entry` with the name of its case among `entries`, and with its scan's id."""
        entries = propagate_case_scans(self._list_path, entries)
        cases = {fold_name(entry.case): entry for entry in entries}
        named = cases.get(fold_name(entry.case))
        if own := self._find_case_by_scan(named, list(cases.values())):
            if own is not named and not self._name_is_default:
                raise InputError(f"This scan is case {own.case} in the study: save it under that name.")
            name = own.case
        elif named and self._may_join(named, entry, entries):
            name = named.case
        elif not self._name_is_default:
            if named:
                raise InputError(
                    f"Case {named.case} of the study is another scan. Give this one a name of its own, "
                    "or if the list is wrong, correct that case's scan and empty its scan_id."
                )
            name = entry.case
        elif not entry.case or any(not entry.file and not self._get_scan_id(entry) for entry in entries):
            raise InputError("The list does not say which of its cases this scan is. Enter the case's name.")
        else:
            names = chain([entry.case], (f"{entry.case}-{number}" for number in count(2)))
            name = next(name for name in names if fold_name(name) not in cases)
        return replace(entry, case=name, scan_id=self._id)

    def _find_case_by_scan(self, named: Entry | None, cases: list[Entry]) -> Entry | None:
        """Return the case with this scan's identity, trying the `named` one first, or None."""
        # The named case first, and last those whose scans have to be read.
        for case in sorted(cases, key=lambda case: (case is not named, case.scan_id is None)):
            if (known := self._get_scan_id(case)) and known == self._id:
                require_same_position(known, self._id, case.case)
                return case
            if case is named and not known and not self._name_is_default:
                # Nothing speaks against a typed name but an id that the list already has.
                return next((case for case in cases if case.scan_id == self._id), None)
        return None

    def _get_scan_id(self, case: Entry) -> ScanId | None:
        if case.scan_id or not case.scan:
            return case.scan_id
        if case.scan not in self._ids:
            self._ids[case.scan] = None
            with suppress(InputError, OSError):
                self._ids[case.scan] = ScanId.from_image(case.scan.read(case.case))
        return self._ids[case.scan]

    def _may_join(self, case: Entry, entry: Entry, entries: list[Entry]) -> bool:
        """Return whether the contour can belong to `case`, whose scan is unknown, judging by its observers'
        contours.
        """
        if self._get_scan_id(case):
            return False
        drawn = [entry for entry in entries if entry.case == case.case and entry.file]
        # An algorithm may miss the gland, or work on a grid of its own.
        observed = [
            contour
            for drawn_entry in drawn
            if drawn_entry.method is not ContouringMethod.AUTOMATIC
            and (contour := self._read_contour(drawn_entry))
        ]
        lattices = [
            shares_lattice(contour.voxels, self._image) for contour in observed if contour.voxels is not None
        ]
        if lattices and not any(lattices):
            return False
        is_observer = entry.method is not ContouringMethod.AUTOMATIC
        if is_observer and observed and all(are_disjoint(self.contour, contour) for contour in observed):
            return False
        # Two patients' glands often overlap, since both lie near the middle of the scanner.
        if self._name_is_default and (drawn or case.scan) and not lattices:
            raise InputError(
                f"The study has a case {case.case}, and cannot tell whether it is this scan. "
                "Enter that name if it is, or another if it is not."
            )
        return True

    def _read_contour(self, entry: Entry) -> Contour | None:
        assert entry.file
        if entry.file not in self._contours:
            self._contours[entry.file] = None
            with suppress(InputError, OSError):
                self._contours[entry.file] = read_contour(entry.file, entry.segment).rasterized
        return self._contours[entry.file]
