import pytest

from prostate_ssm.cohort.psa import get_psa
from prostate_ssm.cohort.worklist import Worklist
from prostate_ssm.errors import InputError


def run_list(project, *lines, header="case,image"):
    (project / "list.csv").write_text("\n".join([header, *lines]))
    project.run("list.csv")
    return project.get_used_psas()


def type_psa(project, case, text):
    worklist = Worklist(project / "out")
    worklist.check_out_case([record.case for record in worklist.records].index(case), "AB")
    worklist.save(psa=text)
    worklist.release()
    worklist.update_table()


@pytest.fixture
def cohort(project):
    project.save("1.nii", 1), project.save("2.nii", 2)
    run_list(project, "A,1.nii", "B,2.nii")
    return project


@pytest.mark.parametrize("heading", ["psa", "tPSA", "PSA total", "Serum PSA (µg/L)", "psa_used (typed)"])
def test_psa_column_is_used(cohort, heading):
    cohort.set_column(heading, {"A": "6,5", "B": "<0.1"})
    assert run_list(cohort, "A,1.nii", "B,2.nii") == {"A": 6.5}
    assert cohort.column("psa_used") == ["6.5", "<0.1"]


@pytest.mark.parametrize("heading", ["free PSA", "PSA 2019", "iPSA", "ПСА"])
def test_column_that_resembles_a_psa_is_named_and_not_used(cohort, heading):
    cohort.set_column(heading, {"A": "6.5"})
    for _ in range(2):
        assert run_list(cohort, "A,1.nii,4", "B,2.nii,", header="case,image,PSA date") == {}
        name = heading.casefold().replace(" ", "_")
        assert sum(f"{name} of cohort.csv is not used" in text for text in cohort.outcome.warnings) == 1
        assert "psa_date of list.csv is not used" in cohort.outcome.warnings[0]


@pytest.mark.parametrize(
    "header, line, message",
    [("psa,psa", "4,12", "more than one PSA column"), ("psa,note", "6,9,", "line 2: .*6,9")],
)
def test_ambiguous_list_is_refused(cohort, header, line, message):
    with pytest.raises(InputError, match=message):
        run_list(cohort, f"A,1.nii,{line}", header=f"case,image,{header}")


def test_psa_is_suspended_when_case_ids_are_swapped_until_it_is_entered_again(cohort):
    cohort.set_column("psa", {"A": "4.0", "B": "20"})
    for _ in range(2):
        assert run_list(cohort, "A,2.nii", "B,1.nii") == {}
        assert "'20', which was entered under another case id" in get_psa(cohort.outcome.records[0])[1]
        cohort.set_column("psa", {"B": "4"})  # A spreadsheet's number format is no new entry.
    cohort.set_column("psa", {"A": "4"})
    assert run_list(cohort, "A,2.nii", "B,1.nii") == {"A": 4}
    type_psa(cohort, "B", "4")
    assert cohort.get_used_psas() == {"A": 4, "B": 4}


def test_typed_and_listed_psas_do_not_follow_a_scan_to_another_patient(cohort):
    run_list(cohort, "A,1.nii,4", "B,2.nii,", header="case,image,psa")
    type_psa(cohort, "B", "20")
    assert run_list(cohort, "A,2.nii", "B,1.nii") == {}
    assert [record.suspended_psa for record in cohort.outcome.records] == ["20", "4"]
    assert run_list(cohort, "A,2.nii,4", "B,1.nii,20", header="case,image,psa") == {"A": 4, "B": 20}


def test_psa_survives_a_renaming_until_the_old_id_denotes_another_scan(cohort):
    cohort.set_column("psa", {"A": "4"})
    assert run_list(cohort, "C,1.nii", "B,2.nii") == {"C": 4}
    assert run_list(cohort, "C,1.nii", "A,2.nii") == {}


def test_psa_in_a_row_with_the_id_of_another_case_is_not_used(cohort):
    first, second = cohort.rows()
    cohort.save_table([first | {"case": "B", "psa": "20"}, second | {"case": "A", "psa": "4"}])
    for _ in range(2):
        assert run_list(cohort, "A,1.nii", "B,2.nii") == {}


def test_overridden_table_psa_is_reported(cohort):
    type_psa(cohort, "A", "7")
    cohort.set_column("psa", {"A": "8"})
    assert run_list(cohort, "A,1.nii", "B,2.nii") == {"A": 7}
    assert "not the table's '8'" in get_psa(cohort.outcome.records[0])[1]
