from pathlib import Path
from unicodedata import normalize

import pytest

from prostate_ssm.errors import InputError

NOTES = {"007": "déjà vu; 6,5", "7": 'a "big"\ngland', "é": "-1.5"}


def parse_numeric_cells(row):
    numbers = {"case": row["case"].lstrip("0"), "volume_ml": row["volume_ml"].replace(".", ",")}
    return row | numbers


SAVED = {
    "plain": (list, {}),
    "with a byte-order mark": (list, {"encoding": "utf-8-sig"}),
    "by a European Excel": (lambda rows: map(parse_numeric_cells, rows), {"delimiter": ";"}),
    "with tabs": (list, {"delimiter": "\t"}),
    "with its accents apart": (
        lambda rows: [row | {"case": normalize("NFD", row["case"])} for row in rows],
        {},
    ),
    "sorted": (reversed, {}),
    "with its columns reordered": (lambda rows: [dict(reversed(row.items())) for row in rows], {}),
    "without ids": (lambda rows: [parse_numeric_cells(row) | {"row_id": ""} for row in rows], {}),
}


@pytest.fixture
def noted(project):
    for patient, case in enumerate(NOTES):
        project.save(f"scans/{case}.nii", patient)
    project.run()
    project.note(**NOTES)
    return project


@pytest.mark.parametrize("change, options", SAVED.values(), ids=SAVED)
def test_notes_stay_with_their_patient_however_the_table_was_saved(noted, change, options):
    noted.save_table(list(change(noted.rows())), **options)
    (noted / "scans/é.nii").rename(noted / "scans/new.nii")
    for _ in range(2):
        rows = noted.run()
        assert noted.notes() == {"007": NOTES["007"], "7": NOTES["7"], "new": NOTES["é"]}
        assert len(rows) == 3


def test_an_old_copy_of_the_table_that_is_saved_later_keeps_its_notes_apart(noted):
    in_spreadsheet = noted.rows()
    noted.swap("scans/007.nii", "scans/7.nii")
    noted.run()
    noted.save_table(in_spreadsheet[:2])
    assert list(noted.run()[0]) == list(in_spreadsheet[0])
    assert noted.notes() == NOTES | {"007": NOTES["7"], "7": NOTES["007"]} and len(noted.volumes()) == 3


def test_edited_output_cells_are_reset_reported_and_backed_up(noted):
    first, *others = noted.rows()
    noted.save_table(
        [first | {"volume_ml": "55", "status": "ok проверить"}, *map(parse_numeric_cells, others)]
    )
    edited_content = (noted / "out/cohort.csv").read_bytes()
    assert noted.run()[0] == first
    (backup_path,) = noted.root.glob("out/set-aside/*.csv")
    (warning,) = noted.outcome.warnings
    assert backup_path.read_bytes() == edited_content and f"set-aside/{backup_path.name}" in warning
    assert warning.endswith("(2): status of case 007; volume_ml of case 007.")
    noted.run()
    assert noted.outcome.warnings == [] and list(noted.root.glob("out/set-aside/*")) == [backup_path]


def test_added_rows_are_kept_as_text_and_join_their_case(noted):
    noted.save_table([*noted.rows(), {"case": "013", "note": "to come"}, {"note": "=SUM(C2:C4)"}])
    noted.run()
    noted.save("scans/013.nii", 5)
    assert len(noted.run()) == 5 and noted.volumes()["013"] == noted.volume(5)
    assert (noted.notes()["013"], noted.notes()[""]) == ("to come", "'=SUM(C2:C4)")


@pytest.mark.parametrize(
    "encoding, note", [("cp1250", "wątpliwe: żółć"), ("cp1251", "проверить"), ("shift_jis", "要確認 表")]
)
def test_bytes_of_another_code_page_are_unchanged(project, encoding, note):
    project.run(project.save("a.nii", 1))
    project.save_table([project.rows()[0] | {note: f" {note}\r\n", "psa": "6,5"}], encoding, delimiter=";")
    for _ in range(2):
        project.run("a.nii", project.save("é.nii", 2))
        content = (project / "out/cohort.csv").read_bytes()
        assert content.startswith(b"case,") and f",{note},psa\r\n".encode(encoding) in content
        assert f'," {note}\r\n",'.encode(encoding) in content and project.get_used_psas() == {"a": 6.5}


def test_deleted_rows_and_a_deleted_table_return_with_their_cells(noted):
    noted.set_column("psa", {"7": "4"})
    rows = noted.run()
    noted.save_table(rows[:1])
    assert noted.run() == rows and noted.get_used_psas() == {"7": 4}
    (noted / "out/cohort.csv").unlink()
    assert noted.run() == rows


def test_title_stays_above_the_header(noted):
    path = noted / "out/cohort.csv"
    noted.run()
    content = path.read_text("utf-8-sig")
    path.write_text(f"sep=,\nPilot cohort\n{content}", "utf-8")
    noted.run()
    assert path.read_text("utf-8-sig") == f"Pilot cohort\n{content}"


def test_user_column_may_share_a_name_with_an_output_column(noted):
    noted.save_table([{"Review": "mine"} | row for row in noted.rows()])
    assert [(row["Review"], row["review"]) for row in noted.run()] == [("mine", "")] * 3


@pytest.mark.parametrize(
    "suffixes, message",
    [
        (["psa", "6,9", "4"], "line 2: it has more cells"),
        (["psa,note", "4,", "6,9,"], "line 3: it has \\d+ cells"),
        (["psa,note,site", "6,9", "4,,"], "line 2: it has \\d+ cells"),
        (["psa,psa", "4,12", ","], r"line 1: .*more than one PSA column \(psa, psa\)"),
        (["PSA (ng/mL),tPSA", "4,", ",5"], "more than one PSA column"),
        (["psa", "4", "-3"], "line 3: '-3' is not a possible PSA"),
        (["psa", "06. Mai", ""], "line 2: '06. Mai' is not a possible PSA"),
        (["psa", "46148", ""], "line 2: .*date"),
        (["psa,note", '5,"median lobe', "7,good"], "line 2: a quote is not closed"),
        (["psa,note", "7,good", '5,"median lobe'], "line 3: a quote is not closed"),
    ],
)
def test_invalid_table_is_left_untouched_and_results_are_saved(project, suffixes, message):
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2)
    rows, path = project.run(), project / "out/cohort.csv"
    lines = zip(path.read_text().splitlines(), suffixes, strict=True)
    path.write_text(content := "".join(f"{line},{suffix}\n" for line, suffix in lines))
    project.save("scans/c.nii", 3)
    with pytest.raises(InputError, match=f"results are saved.*{message}"):
        project.run()
    assert path.read_text() == content
    project.save_table(rows)
    assert len(project.run()) == project.outcome.resumed == 3


@pytest.mark.parametrize(
    "save, message",
    [
        (lambda project: project.save_table(project.rows(), "utf-16"), "save it as CSV UTF-8"),
        (lambda project: project.save_table(project.rows() * 2), "its row_id is also on an earlier line"),
        (lambda project: (project / "out/cohort.csv").write_text("my thoughts"), "no column named row_id"),
    ],
)
def test_unreadable_table_is_left_untouched(noted, save, message):
    save(noted)
    content = (noted / "out/cohort.csv").read_bytes()
    with pytest.raises(InputError, match=message):
        noted.run()
    assert (noted / "out/cohort.csv").read_bytes() == content


def test_tables_hold_no_absolute_path(project):
    project.save("scans/a.nii", 1)
    (project / "scans/damaged.nii").write_text("not an image")
    project.run("scans", "absent.nii")
    assert project.column("scan") == ["../scans/a.nii", "../scans/damaged.nii", "../absent.nii"]
    assert project.column("error")[2] == "absent.nii does not exist."
    assert project.root.name not in (project / "out/cohort.csv").read_text()


def test_notes_outlast_a_case_that_failed_and_left(project):
    project.save("scans/a.nii", 1), project.save("scans/knee.nii", 2, "no prostate")
    project.run()
    project.note(knee="wrong export")
    (project / "scans/knee.nii").unlink()
    project.run()
    assert (project.notes(), project.column("status")) == ({"knee": "wrong export"}, ["set aside", "ok"])


def test_a_table_that_is_open_costs_no_result(noted, monkeypatch):
    def replace_unless_open(path, target, replace=Path.replace):
        if target == noted / "out/cohort.csv":
            raise PermissionError
        return replace(path, target)

    noted.save("scans/new.nii", 5)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="close it"):
        patch.setattr(Path, "replace", replace_unless_open)
        noted.run()
    noted.run()
    assert (noted.outcome.resumed, noted.notes()) == (4, NOTES)


def test_a_table_of_only_names_and_notes_means_the_names_as_it_showed_them(project):
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2)
    project.run()
    (project / "scans/a.nii").rename(project / "scans/c.nii")
    project.run()
    project.save_table([{"case": case, "note": f"was {case}"} for case in "abc"])
    project.swap("scans/b.nii", "scans/c.nii")
    project.run()
    assert project.notes() == {"a": "was a", "b": "was c", "c": "was b"}
