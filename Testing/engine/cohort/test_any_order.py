"""Whatever is done to a cohort, each patient is there once, under the right name, with every edit."""

import random
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour

NAMES = ["a", "b", "c", "d", "e", "007"]


class Killed(BaseException):
    pass


class CohortStateMachine:
    def __init__(self, project, monkeypatch, seed):
        self.project, self.monkeypatch, self.random = project, monkeypatch, random.Random(seed)
        self.patient_at, self.count = {}, 0
        self.edits, self.notes = {}, {}
        self.psas = {}
        """By patient: the last PSA that was entered, and the case id that its row had."""
        self.patients_by_name = defaultdict(set)
        self.is_table_synced = False
        self.shown = {}
        """The patient under each name when a run last ended, while no killed one has moved files since."""

    def add(self):
        """A new patient or one who comes back, perhaps over another's file."""
        absent = set(range(min(self.count + 1, 20))) - set(self.patient_at.values())
        name, patient = self.random.choice(NAMES), self.random.choice(sorted(absent))
        self.project.save(f"scans/{name}.nii", patient)
        self.patient_at[name], self.count = patient, max(self.count, patient + 1)

    def rename(self):
        old, new = self.random.choice(sorted(self.patient_at)), self.random.choice(NAMES)
        if new not in self.patient_at:
            (self.project / f"scans/{old}.nii").rename(self.project / f"scans/{new}.nii")
            self.patient_at[new] = self.patient_at.pop(old)
        elif new != old:
            self.project.swap(f"scans/{old}.nii", f"scans/{new}.nii")
            self.patient_at |= {old: self.patient_at[new], new: self.patient_at[old]}

    def delete(self):
        if len(self.patient_at) > 1:
            name = self.random.choice(sorted(self.patient_at))
            (self.project / f"scans/{name}.nii").unlink()
            del self.patient_at[name]

    def edit(self):
        if self.shown:
            name, patient = self.random.choice(sorted(self.shown.items()))
            rows = self.random.randint(7, 12)
            self.edits[patient] = rows, self.project.edit(f"out/{name}.seg.nrrd", patient, rows)
            self.notes[patient] = f'patient {patient}: żółć; 6,9 "apex"\nbase'
            self.project.note(**{name: self.notes[patient]})
            self.is_table_synced = False

    def enter_psa(self):
        if self.shown:
            name, patient = self.random.choice(sorted(self.shown.items()))
            self.psas[patient] = psa, _ = self.random.randrange(1, 10_000) / 10, name
            self.project.set_column("psa", {name: str(psa).replace(".", self.random.choice(".,"))})
            self.is_table_synced = False

    def save_in_spreadsheet(self):
        """Sort, reorder, filter, overtype and reformat the table, and run with it."""
        rows = self.project.rows()
        columns = self.random.sample(list(rows[0]), len(rows[0]))
        self.random.shuffle(rows)
        if self.is_table_synced:  # Otherwise the user would delete cells that no run has seen.
            rows = rows[::2]
        for row in rows:
            row |= {"case": row["case"].lstrip("0"), "volume_ml": row["volume_ml"].replace(".", ",")}
        rows[0][self.random.choice(["status", "file", "psa_used", "psa_density"])] = "12"
        self.project.save_table(
            [{column: row[column] for column in columns} for row in rows],
            self.random.choice(["utf-8", "utf-8-sig"]),
            delimiter=self.random.choice(",;\t"),
            lineterminator=self.random.choice(["\n", "\r\n"]),
        )
        self.rerun()

    def run_with_ragged_table(self):
        path = self.project / "out/cohort.csv"
        content = path.read_bytes()
        path.write_bytes(ragged_content := content + b"x" + b",9" * 50)
        with pytest.raises(InputError, match="more cells than the header"):
            self.project.run()
        assert path.read_bytes() == ragged_content
        path.write_bytes(content)
        self.shown = {}
        self.record_names()

    def record_names(self):
        for name, patient in self.patient_at.items():
            self.patients_by_name[name].add(patient)

    def delete_result(self):
        if self.shown:
            name = self.random.choice(sorted(self.shown))
            for path in self.project.root.glob(f"out/{name}.*"):
                path.unlink()
            self.edits.pop(self.shown.pop(name), None)

    def add_format(self):
        self.project.run(file_ending=".nii.gz")
        self.rerun()

    def move(self):
        self.project.root = self.project.root.rename(f"{self.project.root}-moved")

    def kill(self):
        """At some change to a file, after which nothing more is changed, not even to tidy up."""
        remaining_calls = iter(range(self.random.randrange(14)))

        def fail_after_calls(change):
            def call_or_fail(*arguments, **options):
                if next(remaining_calls, None) is None:
                    raise Killed
                return change(*arguments, **options)

            return call_or_fail

        with self.monkeypatch.context() as patch, suppress(Killed):
            for owner, name in ((Path, "rename"), (Path, "replace"), (Path, "unlink"), (shutil, "rmtree")):
                patch.setattr(owner, name, fail_after_calls(getattr(owner, name)))
            self.project.run()
        self.shown = {}
        self.record_names()

    def rerun(self):
        project = self.project
        rows = project.run(overwrite=self.random.random() < 0.3)
        volumes, notes = project.volumes(), project.notes()
        for name, patient in self.patient_at.items():
            width, content = self.edits.get(patient, (6, None))
            path = project / f"out/{name}.seg.nrrd"
            assert volumes[name] == project.volume(patient, width) == round(read_contour(path).volume_ml, 2)
            for copy_path in project.root.glob(f"out/{name}.nii.gz"):
                assert round(read_contour(copy_path).volume_ml, 2) == volumes[name]
            assert content in (None, path.read_bytes()) and notes.get(name) == self.notes.get(patient)
        results = [read_contour(project / "out" / row["file"]) for row in rows if row["volume_ml"]]
        lengths = [round(result.bounds[1, 0] - result.bounds[0, 0]) for result in results]
        assert len(set(lengths)) == len(lengths) == len(list(project.root.glob("out/*.nrrd")))
        assert {content for _, content in self.edits.values()} <= set(project.contents())
        assert sorted(row["note"] for row in rows if row.get("note")) == sorted(self.notes.values())
        self.record_names()
        self.check_psas()
        self.shown, self.is_table_synced = dict(self.patient_at), True

    def check_psas(self):
        """A density is from its patient's last PSA, and is missing only if a case id had two patients."""
        used_psas = self.project.get_used_psas()
        for name, patient in self.patient_at.items():
            psa, entered_name = self.psas.get(patient, (None, name))
            is_unambiguous = all(ids == {patient} for ids in self.patients_by_name.values() if patient in ids)
            if name in used_psas or is_unambiguous:
                assert used_psas.get(name) == psa
                assert self.patient_at.get(entered_name, patient) == patient


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 10, 11, 20, 34])
def test_any_sequence_of_changes_and_kills(project, monkeypatch, seed):
    story = CohortStateMachine(project, monkeypatch, seed)
    story.add(), story.add(), story.rerun()
    steps = ["add", "rename", "edit", "delete", "delete_result", "move", "kill", "rerun"]
    steps += ["enter_psa", "save_in_spreadsheet", "run_with_ragged_table", "add_format"]
    for step in story.random.choices(steps, [3, 4, 4, 1, 1, 1, 3, 2, 5, 3, 1, 1], k=50):
        getattr(story, step)()
    story.rerun()
