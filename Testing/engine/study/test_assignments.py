import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.datasets.scan_id import ScanId
from prostate_ssm.study.analysing.analysis import analyse_study
from prostate_ssm.study.collecting import list_editing
from prostate_ssm.study.collecting.listing import read_study_list
from prostate_ssm.study.collecting.plan import Design
from support.solids import create_block_mask, create_ellipsoid, create_sphere_points

POINTS = create_sphere_points(10, (20, 20, 30))
MASK = create_block_mask((10, 10, 5), (30, 30, 15))


def create_scan(seed, origin=(0.0, 0.0, 0.0)):
    image = sitk.GetImageFromArray(np.random.default_rng(seed).integers(0, 900, (20, 40, 40), np.int16))
    image.SetSpacing((1.0, 1.0, 3.0))
    image.SetOrigin(origin)
    return image


def add(path, image, case, observer="A", contour=POINTS, default=False):
    return pssm.add_to_study(path, contour, case, observer, "manual", scan=image, name_is_default=default)


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def plan(tmp_path):
    for number in (1, 2):
        (tmp_path / f"scans/p{number}").mkdir(parents=True)
        sitk.WriteImage(create_scan(number), tmp_path / f"scans/p{number}/t2.nii")
    path = tmp_path / "study/list.csv"
    pssm.plan_study(observers=["A", "B"], design=Design(repeats=1), scans=tmp_path / "scans", output=path)
    return path


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3))
def test_a_scan_is_known_whatever_its_axes_and_type(order, flips):
    stored = sitk.Cast(sitk.Flip(sitk.PermuteAxes(create_scan(1), order), flips), sitk.sitkFloat64)
    assert (
        str(ScanId.from_image(stored))
        == str(ScanId.from_image(create_scan(1)))
        != str(ScanId.from_image(create_scan(2)))
    )


def test_an_observer_works_through_the_plan_row_by_row(plan):
    assert "../scans/p1/t2.nii" in plan.read_text()
    work = pssm.read_assignments(plan, " b ")
    planned = [(row.task, row.repeat, row.line) for row in work.rows]
    assert [(row.method, row.repeat) for row in work.rows[:4]] == [
        *[("manual", 1)] * 2,
        ("manual", 2),
        ("semi-automatic", 1),
    ]
    for done in range(6):
        assert (work.done, work.next) == (done, work.rows[done])
        work = work.save(work.next, MASK, work.read_scan(work.next), seconds=done)
    assert work.next is None
    assert [(row.task, row.repeat, row.line) for row in work.rows] == planned
    assert [row.seconds for row in work.rows] == list(range(6))
    assert pssm.read_assignments(plan, "A").done == 0
    with pytest.raises(pssm.InputError, match="observers are: A, B"):
        pssm.read_assignments(plan, "C")


def test_the_command_plans_from_files_or_a_list_and_refuses_a_scan_twice(plan, tmp_path, capsys):
    def plan_scan_ids(*inputs):
        command = ["plan-study", *map(str, inputs), "--observers", "A", "B", "-o", str(plan), "--overwrite"]
        return main(command) or {row.case: row.scan_id for row in read_study_list(plan)}

    first, second = (ScanId.from_image(create_scan(number)) for number in (1, 2))
    assert plan_scan_ids(*tmp_path.glob("scans/*/t2.nii")) == {"p1_t2": first, "p2_t2": second}
    (tmp_path / "cases.csv").write_text("Case;Image\n007;scans\\p1\\t2.nii\n008;lost.nii\n;scans/p2/t2.nii\n")
    assert plan_scan_ids(tmp_path / "cases.csv") == {"007": first, "008": None, "t2": second}
    assert "cannot be read here: 008" in capsys.readouterr().out
    sitk.WriteImage(create_scan(1), tmp_path / "scans/copy.nrrd")
    assert plan_scan_ids(tmp_path / "scans") == 1
    assert "are the same scan" in capsys.readouterr().err


def test_a_default_name_finds_the_planned_row(plan):
    rows = len(read_study_list(plan))
    assert [add(plan, create_scan(n), name, default=True).case for n, name in ((2, "t2"), (1, ""))] == [
        "p2_t2",
        "p1_t2",
    ]
    assert len(read_study_list(plan)) == rows


def test_two_patients_called_t2_never_share_a_case(tmp_path):
    path = tmp_path / "list.csv"
    saved = [
        add(path, create_scan(n), "t2", who, default=True)
        for n, who in ((1, "A"), (2, "B"), (2, "A"), (1, "B"))
    ]
    assert [entry.case for entry in saved] == ["t2", "t2-2", "t2-2", "t2"]
    for image, name, message in (
        (create_scan(3), "T2", "is another scan"),
        (create_scan(1), "new", "This scan is case t2"),
        (create_scan(1, (0.0, 3.0, 0.0)), "t2", "3.0 mm from where"),
    ):
        with pytest.raises(pssm.InputError, match=message):
            add(path, image, name, "C")


def test_a_scan_given_once_serves_its_case_and_two_are_refused(plan):
    text = "case,observer,method,file,scan,series\n1,A,manual,,../scans/p1/t2.nii,\n1,B,manual,,NA,\n"
    plan.write_text(text)
    assert pssm.read_assignments(plan, "B").next.scan.path == plan.parents[1] / "scans/p1/t2.nii"
    with pytest.raises(pssm.InputError, match="is another scan"):
        add(plan, create_scan(2), "1")
    assert add(plan, create_scan(1), "t2", default=True).case == "1"
    for cells in ("../scans/p2/t2.nii,", "../scans/p1/t2.nii,4"):
        plan.write_text(f"{text}1,C,manual,a.vtp,{cells}\n")
        for read in (lambda: pssm.read_assignments(plan, "A"), lambda: pssm.run_study(plan, plan.parent)):
            with pytest.raises(pssm.InputError, match="lines 2 and 4 give case 1 a different scan"):
                read()


def test_a_list_without_identities_is_checked_by_geometry(tmp_path):
    path = tmp_path / "list.csv"
    pssm.add_to_study(path, MASK, "t2", "A", "manual")
    pssm.add_to_study(path, POINTS, "points", "A", "manual")
    assert add(path, create_scan(2, (0.5, 0.0, 0.0)), "t2", "B", default=True).case == "t2-2"
    assert add(path, create_scan(1), "t2", "B", default=True).case == "t2"
    with pytest.raises(pssm.InputError, match="cannot tell whether"):
        add(path, create_scan(3), "points", "B", default=True)
    with pytest.raises(pssm.InputError, match="is another scan"):
        add(path, create_scan(3), "points", "B", create_sphere_points(10, (90, 0, 0)))
    assert add(path, create_scan(3), "points", "B").scan_id == ScanId.from_image(create_scan(3))


def test_a_surface_has_the_volume_that_it_has_on_its_scan(plan):
    surface = pssm.Contour(create_ellipsoid(8, (20, 20, 31)))
    add(plan, create_scan(1), "p1_t2", contour=surface)
    [record] = analyse_study(read_study_list(plan)).records.contours
    assert record.volume_ml == approx(surface.with_reference_image(create_scan(1)).volume_ml)
    assert record.volume_ml != approx(surface.volume_ml)


def test_a_released_list_opens_whole_and_takes_its_next_contour(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "releases/0.1.0/study", tmp_path / "old")
    path = tmp_path / "old/study.csv"
    before, work = read_study_list(path), pssm.read_assignments(path, "Simulated A")
    assert (len(before), work.done, work.next.case) == (9, 2, "012")
    with pytest.raises(pssm.InputError, match="names no scan"):
        work.read_scan(work.next)
    with pytest.raises(pssm.InputError, match="Enter the case's name"):
        add(path, create_scan(1), "t2", "Simulated A", default=True)
    work.save(work.next, POINTS, create_scan(1))
    assert [old.line for old, new in zip(before, read_study_list(path), strict=True) if old != new] == [3]


def test_observers_who_save_at_once_lose_nothing(tmp_path):
    path = tmp_path / "list.csv"
    with ThreadPoolExecutor(6) as pool:
        saved = list(
            pool.map(lambda n: add(path, create_scan(n % 3), "t2", f"O{n}", default=True), range(12))
        )
    assert {entry.file for entry in read_study_list(path)} == {entry.file for entry in saved}
    assert len({entry.file for entry in saved}) == 12
    assert len({(entry.case, entry.scan_id) for entry in saved}) == len({entry.case for entry in saved}) == 3


def test_lock_of_running_save_is_never_broken(plan, monkeypatch):
    monkeypatch.setattr(list_editing, "LOCK_TIMEOUT_SECONDS", 0.05)
    with list_editing.lock_study_list(plan), pytest.raises(pssm.InputError, match="has not ended"):
        add(plan, create_scan(1), "p1_t2")
    assert add(plan, create_scan(1), "p1_t2").file.exists()


def test_scan_with_changed_spacing_is_refused(plan):
    stretched = create_scan(1)
    stretched.SetSpacing((1.0, 1.0, 3.3))
    with pytest.raises(pssm.InputError, match=r"5\.7 mm from where"):
        add(plan, stretched, "p1_t2")


def test_scan_id_with_one_corner_from_release_0_2_0_still_matches(plan):
    plan.write_text(
        "case,observer,method,file,scan_id\n007,A,manual,,scan-5ee419b90df81114b164_0.0_0.0_0.0\n"
    )
    assert add(plan, sitk.DICOMOrient(create_scan(1), "RAI"), "t2", default=True).case == "007"


def refuse_replacing(plan, monkeypatch):
    def replace(source, target):
        if target == plan:
            raise PermissionError(13, "Permission denied")
        os.rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda plan, _: plan.with_name("~$list.csv").touch(), "open in a spreadsheet"),
        (lambda plan, _: plan.with_name(".~lock.list.csv#").touch(), "open in a spreadsheet"),
        (refuse_replacing, "Close it in any spreadsheet"),
        (lambda plan, _: plan.chmod(0o444), "read-only"),
        # The superuser may write to any folder.
        (lambda _, patch: patch.setattr(os, "access", lambda _, mode: mode != os.W_OK), "can write to"),
        (lambda plan, _: plan.write_text(plan.read_text().replace(",A,", ",C,")), "no longer has a row"),
        (lambda plan, _: [add(plan, create_scan(n), "", default=True) for n in (1, 2)], "already has"),
    ],
)
def test_a_save_that_cannot_be_made_says_why_and_changes_nothing(plan, monkeypatch, spoil, message):
    work = pssm.read_assignments(plan, "A")
    image = work.read_scan(work.next)
    spoil(plan, monkeypatch)
    before = read_directory_contents(plan.parent)
    with pytest.raises(pssm.InputError, match=message):
        work.save(work.next, POINTS, image)
    assert read_directory_contents(plan.parent) == before


def test_a_moved_or_swapped_scan_is_named_and_the_contour_in_hand_still_saves(plan):
    work = pssm.read_assignments(plan, "A")
    image = work.read_scan(work.next)
    sitk.WriteImage(create_scan(3), work.next.scan.path)
    with pytest.raises(pssm.InputError, match="is not the scan that the study has"):
        work.read_scan(work.next)
    work.next.scan.path.unlink()
    with pytest.raises(pssm.InputError, match=f"scan of case {work.next.case} is not at"):
        work.read_scan(work.next)
    assert work.save(work.next, POINTS, image).done == 1


def test_assignments_need_only_what_slicer_bundles():
    absent = "dict.fromkeys(['matplotlib', 'joblib', 'jinja2', 'sklearn'])"
    code = f"import sys; sys.modules.update({absent}); import prostate_ssm.study.collecting.assignments"
    assert subprocess.run([sys.executable, "-c", code], timeout=60, check=False).returncode == 0
