from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.paths import remove_parent_directories
from prostate_ssm.study.analysing.case import analyse_case
from prostate_ssm.study.collecting.listing import read_study_list
from prostate_ssm.study.collecting.plan import Design
from support.solids import create_ellipsoid, create_sphere_points

HEADER = "case,observer,method,repeat,file\n"
CASES = [f"{number:03}" for number in range(100)]


def write_list(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    return tmp_path / "list.csv"


def test_a_list_is_read_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffOur study;;\r\nCase; Observer ;Method;Repeat;File;Seconds\r\n"
    text += "007;Zoë;Semi automatic;;a\\b.vtp;61,5\r\n"
    first, gap = read_study_list(write_list(tmp_path, text + ";;;\r\n7;Zoë;MANUAL;2.0;NA;\r\n"))
    assert (*first.task, first.repeat, first.seconds) == ("007", "Zoë", "semi-automatic", 1, 61.5)
    assert first.file == tmp_path / "a/b.vtp"
    assert (gap.case, gap.repeat, gap.file) == ("7", 2, None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,A,freehand,1,a.vtp", "line 2: The method must be"),
        ("1,,manual,1,a.vtp", "observer is missing"),
        ("1,A,manual,1.5,a.vtp", "whole number"),
        ("1,A,manual,,a.vtp\n1,A,manual,1,b.vtp", "lines 2 and 3 are both"),
        ("1,Ann,manual,1,a.vtp\n2,ann,manual,1,b.vtp", "letter case"),
    ],
)
def test_an_ambiguous_list_is_refused_with_its_line(tmp_path, rows, message):
    with pytest.raises(pssm.InputError, match=message):
        read_study_list(write_list(tmp_path, HEADER + rows))


def test_a_list_from_a_newer_release_is_refused(tmp_path):
    with pytest.raises(pssm.InputError, match="newer release"):
        read_study_list(write_list(tmp_path, "case,observer,method,file,format\n1,A,manual,a.vtp,2"))


def test_saving_fills_the_planned_row_and_keeps_the_rest_of_the_list(tmp_path):
    path = write_list(
        tmp_path, 'Our study\r\nCase;Observer;Method;File;Note\r\n007;A;manual;;"big; calcified"\r\n'
    )
    for seconds in (80.04, None):
        pssm.add_to_study(path, create_sphere_points(20), "007", "A", "manual", seconds=seconds)
    assert path.read_text().splitlines() == [
        "Our study",
        "Case;Observer;Method;File;Note;repeat;points;seconds;format",
        '007;A;manual;contours/007_A_manual_1.mrk.json;"big; calcified";1;165;80.0;1',
        "007;A;manual;contours/007_A_manual_2.mrk.json;;2;165;;1",
    ]


def test_saving_never_replaces_a_contour(tmp_path):
    path, flags = tmp_path / "list.csv", (pssm.Flag.DOUBTFUL,)
    first = pssm.add_to_study(
        path, pssm.Contour(create_ellipsoid(20), Provenance("x"), flags), "../a", "A", "automatic"
    )
    second = pssm.add_to_study(path, create_ellipsoid(25), "..:a", "A", "automatic")
    with pytest.raises(pssm.InputError, match="save this one as repeat 2"):
        pssm.add_to_study(path, create_ellipsoid(30), "../a", "A", "automatic", repeat=1)
    assert first.file.parent == second.file.parent == tmp_path / "contours"
    kept = pssm.measure(read_contour(first.file))
    assert (kept.volume_ml, kept.flags) == (approx(33.5, abs=0.1), flags)


def test_the_default_plan_follows_the_paper():
    plan = pssm.plan_study(CASES, list("ABCD"))
    assert Counter((entry.method, entry.repeat) for entry in plan) == {
        ("manual", 1): 100,
        ("manual", 2): 20,
        ("semi-automatic", 1): 400,
        ("semi-automatic", 2): 20,
    }
    readers = Counter(entry.case for entry in plan if (entry.method, entry.repeat) == ("manual", 1))
    assert Counter(readers.values()) == {4: 11, 1: 56}
    assert plan == pssm.plan_study(CASES[::-1], list("ABCD")) != pssm.plan_study(CASES, list("ABCD"), seed=1)


@given(
    st.integers(2, 5), st.lists(st.integers(1, 30), min_size=3, max_size=3).map(sorted), st.integers(0, 99)
)
def test_any_plan_shares_a_subset_spreads_the_rest_evenly_and_repeats_last(observers, sizes, seed):
    shared, each, cases = sizes
    plan = pssm.plan_study(CASES[:cases], list("ABCDE"[:observers]), Design(shared, each, 0, repeats=1), seed)
    for observer in list("ABCDE"[:observers]):
        *own, again = [entry for entry in plan if entry.observer == observer]
        assert len({entry.case for entry in own}) == len(own) == each
        assert (again.case, again.repeat) == (own[0].case, 2)
    readers = sorted(
        sum(entry.case == case and entry.repeat == 1 for entry in plan) for case in CASES[:cases]
    )
    assert readers[-shared:] == [observers] * shared
    assert all(count - readers[0] <= 1 for count in readers[:-shared])


@pytest.mark.parametrize(
    ("observers", "design", "message"),
    [
        ("A", Design(), "at least 2"),
        ("Aa", Design(), "listed 2 times"),
        ("AB", Design(manual=101), "from 0 to 100"),
        ("AB", Design(shared=30, manual=20), "shared cases"),
        ("AB", Design(manual=0, semi_automatic=0), "nothing to plan"),
    ],
)
def test_an_impossible_plan_is_refused(observers, design, message):
    with pytest.raises(pssm.InputError, match=message):
        pssm.plan_study(CASES, list(observers), design)


def test_the_command_writes_a_plan_that_is_a_study_list(tmp_path, capsys):
    cases, plan = write_list(tmp_path, "Case\n007\n008\n009\n"), tmp_path / "plan.csv"
    command = ["plan-study", str(cases), "--observers", "A", "B", "--repeats", "1", "-o", str(plan)]
    assert main(command) == 0
    assert Counter(entry.case for entry in read_study_list(plan) if entry.repeat == 1) == dict.fromkeys(
        CASES[7:10], 4
    )
    assert main(["study", str(plan), "-o", str(tmp_path / "out")]) == 1
    assert "names no contour yet" in capsys.readouterr().err

    pssm.add_to_study(plan, create_sphere_points(20), "007", "A", "manual")
    assert main([*command, "--overwrite"]) == 1
    assert "already lists drawn contours" in capsys.readouterr().err


def test_saving_keeps_bytes_that_are_not_utf_8(tmp_path):
    path, note = tmp_path / "list.csv", " wątpliwe: żółć".encode("cp1250")
    path.write_bytes(b"case;observer;method;file;note\n007;A;manual;;" + note)
    pssm.add_to_study(path, create_sphere_points(20), "007", "A", "manual")
    assert path.read_bytes().startswith(b"case;") and b";" + note + b";" in path.read_bytes()


def test_problem_names_its_file_without_the_directory(tmp_path):
    (problem,) = analyse_case(read_study_list(write_list(tmp_path, HEADER + "1,A,manual,1,x/a.vtp"))).problems
    assert problem.message == "a.vtp does not exist."


@pytest.mark.parametrize(
    "message, path",
    [
        (r"No file: 'C:\\Users\\ab\\a.nii'", r"C:\Users\ab\a.nii"),
        (r"No file: '\\server\share\ab\a.nii'", r"\\server\share\ab\a.nii"),
        ("No file: '/home/ab (2)/a.nii'", "/home/ab (2)/a.nii"),
    ],
)
def test_parent_directories_of_any_system_are_removed(message, path):
    assert remove_parent_directories(message, path) == "No file: 'a.nii'"
