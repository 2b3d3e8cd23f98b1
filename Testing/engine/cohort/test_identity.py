import os
import shutil

import pytest
import SimpleITK as sitk

from prostate_ssm.errors import InputError


@pytest.fixture
def two(project):
    """Two finished cases, each with a note. The first was edited."""
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2)
    project.run()
    project.edited = project.edit("out/a.seg.nrrd", 1)
    project.note(a="first", b="second")
    return project


def test_swapped_files_of_one_size_and_date_swap_their_results_and_notes(two):
    for name in "ab":
        os.utime(two / f"scans/{name}.nii", (1e9, 1e9))
    two.run()
    first, second = (two / "scans/a.nii").read_bytes(), (two / "scans/b.nii").read_bytes()
    for name, content in (("a", second), ("b", first)):
        (two / f"scans/{name}.nii").write_bytes(content)
        os.utime(two / f"scans/{name}.nii", (1e9, 1e9))
    two.run()
    assert (two.volumes(), two.outcome.resumed) == ({"a": two.volume(2), "b": two.volume(1, 9)}, 2)
    assert (two / "out/b.seg.nrrd").read_bytes() == two.edited
    assert two.notes() == {"a": "second", "b": "first"}


def test_a_copied_project_resumes_though_its_scans_changed_format_and_letter_case(two):
    two.root = shutil.copytree(two.root, two.root.with_name("copy"), copy_function=shutil.copyfile)
    (two / "scans/a.nii").unlink()
    two.save("scans/deeper/A.nrrd", 1)
    two.run()
    assert (two.volumes(), two.outcome.resumed) == ({"A": two.volume(1, 9), "b": two.volume(2)}, 2)
    assert sorted(path.name for path in two.root.glob("out/*.nrrd")) == ["A.seg.nrrd", "b.seg.nrrd"]


def test_a_result_that_was_renamed_with_its_scan_is_still_its_result(two):
    (two / "scans/a.nii").rename(two / "scans/c.nii")
    (two / "out/a.seg.nrrd").rename(two / "out/c.seg.nrrd")
    two.run()
    assert two.volumes() == {"b": two.volume(2), "c": two.volume(1, 9)}


def test_another_scan_under_a_name_sets_the_old_case_aside_until_it_is_back(two):
    two.save("scans/a.nii", 3)
    two.run()
    assert two.volumes() == {"a": two.volume(3), "b": two.volume(2)}
    assert two.notes() == {"a (set aside)": "first", "b": "second"}
    assert [path.read_bytes() for path in two.outcome.set_aside] == [two.edited]
    two.save("scans/d.nii", 1)
    two.run()
    assert (two.volumes()["d"], two.notes()["d"], two.outcome.resumed) == (two.volume(1, 9), "first", 3)


def test_a_scan_that_cannot_be_read_for_a_while_loses_nothing(two):
    (two / "scans/a.nii").write_text("half a copy")
    two.run()
    assert two.column("status") == ["failed", "ok"]
    two.save("scans/a.nii", 1)
    two.run()
    assert (two.volumes()["a"], two.notes()["a"]) == (two.volume(1, 9), "first")


def test_a_corrected_list_never_leaves_the_wrong_patient_under_a_name(project):
    project.save("1.nii", 1), project.save("2.nii", 2)
    for rows, patients in (
        ("007,typo.nii", {}),
        ("007,2.nii", {"007": 2}),
        ("007,1.nii", {"007": 1}),
        ("008,1.nii\n007,2.nii", {"008": 1, "007": 2}),
    ):
        (project / "list.csv").write_text(f"case,image\n{rows}")
        assert len(project.run("list.csv")) == len(rows.split())
        assert project.volumes() == {case: project.volume(patient) for case, patient in patients.items()}
    assert project.outcome.resumed == 2


def test_another_list_does_not_take_over_an_id_unasked(project):
    for patient in (1, 2):
        (project / project.save(f"{patient}.nii", patient)).with_suffix(".csv").write_text(
            f"case,image\n007,{patient}.nii"
        )
    project.run("1.csv")
    with pytest.raises(InputError, match=r"007 is one scan in 1\.csv"):
        project.run("2.csv")
    project.run("2.csv", overwrite=True)
    assert project.volumes() == {"007": project.volume(2)}


def test_one_scan_is_counted_once(two):
    shutil.copy(two / "scans/b.nii", two / "scans/another.nii")
    copy = two.run()[1]
    assert (copy["status"], copy["same_scan_as"], len(two.volumes())) == ("duplicate", "b", 2)
    (two / "scans/b.nii").unlink()
    two.run()
    assert (two.column("case"), two.notes()["another"]) == (["a", "another"], "second")
    (two / "list.csv").write_text("case,image\nx,scans/a.nii\ny,scans/a.nii")
    assert "same scan as case x" in two.run("list.csv")[-1]["error"]


def test_a_dicom_folder_that_gains_a_patient_with_the_same_pixels_counts_each_once(project):
    project.save_dicom("scans/p1", 1, 1)
    project.run()
    edited = project.edit(f"out/{project.column('file')[0]}", 1)
    project.save_dicom("scans/p0", 1, 2, PatientID="another")
    project.run()
    assert project.volumes() == {"p0": project.volume(1), "p1": project.volume(1, 9)}
    assert (project / "out/p1.seg.nrrd").read_bytes() == edited
    project.save_dicom("scans/p1", 1, 1, PatientID="a third")
    project.run()
    assert project.volumes()["p1"] == project.volume(1) and edited in project.contents()


@pytest.mark.parametrize("directory", ["scans", "scans/below"])
def test_patients_that_come_to_share_a_dicom_folder_get_a_row_each(project, directory):
    project.save_dicom("scans", 1, 1)
    project.run()
    project.save_dicom(directory, 2, 2, number=5)
    assert len(project.run()) == 2 and project.outcome.resumed == 1
    assert sorted(project.volumes().values()) == [project.volume(1), project.volume(2)]


@pytest.mark.parametrize("header", ["a.mhd", "a.nhdr"])
def test_voxels_that_change_beside_their_header_are_another_scan(project, header):
    project.save(f"scans/{header}", 1), project.save("other/a.mhd", 2)
    project.run()
    shutil.copy(project / "other/a.raw", project / "scans/a.raw")
    project.run()
    assert project.volumes() == {"a": project.volume(2)}


def test_reoriented_copy_is_the_same_scan(two):
    sitk.WriteImage(sitk.DICOMOrient(two.image(1), "SAR"), two / "scans/a.nii")
    sitk.WriteImage(sitk.DICOMOrient(two.image(2), "RAI"), two / "scans/copy.nrrd")
    two.run()
    assert (two.column("status"), two.outcome.resumed) == (["ok", "ok", "duplicate"], 2)
    assert two.volumes()["a"] == two.volume(1, 9) and not two.outcome.set_aside


def test_scan_with_corrected_spacing_is_segmented_again(two):
    image = two.image(2)
    image.SetSpacing((4, 4, 5))
    sitk.WriteImage(image, two / "scans/b.nii")
    two.run()
    assert two.volumes()["b"] == pytest.approx(1.25 * two.volume(2), abs=0.01)


def test_dicom_series_and_its_converted_copy_are_counted_once(project):
    project.save_dicom("scans/p1", 1, 1), project.save("scans/copy.nii.gz", 1)
    project.run()
    assert project.volumes() == {"p1": project.volume(1)}
    shutil.rmtree(project / "scans/p1")
    project.run()
    assert (project.volumes(), project.outcome.resumed) == ({"copy": project.volume(1)}, 1)


def test_volume_column_in_millilitres_displaces_no_result(project):
    project.save("a.nii", 1)
    for content, status in (("\nA,a.nii", "ok"), (",Volume\nA,a.nii,45", "failed"), ("\nA,a.nii", "ok")):
        (project / "list.csv").write_text(f"case,image{content}")
        assert [(row["status"], row["file"]) for row in project.run("list.csv")] == [(status, "A.seg.nrrd")]
    assert project.outcome.resumed == 1
