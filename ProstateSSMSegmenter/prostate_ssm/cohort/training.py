"""A reviewed cohort as a training set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from prostate_ssm.cohort.record import Record
from prostate_ssm.cohort.scan_lookup import find_scan_paths
from prostate_ssm.cohort.store import LOCKS_DIRECTORY_NAME, CohortStore
from prostate_ssm.cohort.table_format import Cells
from prostate_ssm.core.model import Model
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.paths import get_relative_path
from prostate_ssm.io.tables import UserText, normalize_column_name, write_table

if TYPE_CHECKING:
    from prostate_ssm.validation.cross_validation import Fold

_OWN_COLUMN = "cohort_review"
_COLUMNS = ("case", "image", "volume", "mask", "site", "patient", _OWN_COLUMN)


def update_training_list(store: CohortStore, user_cells: Mapping[str, Cells]) -> None:
    """Rewrite cases.csv to list the accepted cases. `user_cells` are those of cohort.csv, by record id."""
    accepted = sorted(
        (record for record in store.records.values() if record.is_accepted), key=lambda r: r.name
    )
    if not (accepted or (store.directory / LOCKS_DIRECTORY_NAME).exists()):
        return
    path = store.output / "cases.csv"
    if path.exists() and _OWN_COLUMN.encode() not in path.read_bytes():  # The user's list of scans.
        path = path.with_name("reviewed-cases.csv")
    staged = store.staging / path.name
    rows = (_create_row(record, user_cells.get(record.id, {}), store) for record in accepted)
    write_table(staged, _COLUMNS, rows, overwrite=True)
    if path.exists() and path.read_bytes() == staged.read_bytes():
        return
    store.register_generated(staged)
    if path.exists() and not store.is_generated(path):
        (copy := store.choose_discard_path(path)).parent.mkdir(exist_ok=True)
        copy.write_bytes(path.read_bytes())
    staged.replace(path)


def _create_row(record: Record, user_cells: Cells, store: CohortStore) -> dict[str, object]:
    scan = Path(next(iter(find_scan_paths(record, store.output)), record.scan)) / record.series_file
    return {normalize_column_name(heading): UserText(cell) for (heading, _), cell in user_cells.items()} | {
        "case": record.case,
        "image": get_relative_path(scan, store.output) or scan,  # Training must find a scan on another drive.
        "volume": record.volume,
        "mask": record.file,
        _OWN_COLUMN: record.verdict,
    }


def exclude_own_results(folds: Sequence["Fold"], model: Model | None) -> tuple[list["Fold"], int]:
    """Return `folds` without test cases whose mask is an unchanged result of `model`, and their count.

    With no `model`, every automatic result is excluded, since the folds' models learn from such results.
    """

    def is_own(case: LabelledCase) -> bool:
        provenance = read_contour(case.mask_path, case.segment).provenance
        return (
            provenance.is_automatic
            and bool(provenance.model)
            and (model is None or provenance.model == model.info.name)
        )

    own = {case for fold in folds for case in fold.testing if is_own(case)}
    fair = [replace(fold, testing=[case for case in fold.testing if case not in own]) for fold in folds]
    if not any(fold.testing for fold in fair):
        raise InputError(
            "Every mask is an automatic result that nobody has changed, and a model is not scored "
            "against its own results: add corrected or drawn contours."
        )
    return [fold for fold in fair if fold.testing], len(own)
