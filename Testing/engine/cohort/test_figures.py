"""A row's figures are those that `measure` gives for the case's file on its scan."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.cohort.record import DIAMETER_FIELDS
from prostate_ssm.cohort.worklist import Worklist
from prostate_ssm.geometry.landmarks import PointSet


@pytest.fixture
def cohort(project):
    project.save("scans/a.nii", 1)
    project.run()
    return project


def read_volumes(project, *names):
    return [round(pssm.read_contour(project / "out" / name).volume_ml, 2) for name in names]


@pytest.mark.parametrize("is_edited, file_ending", [(False, ".seg.nrrd"), (False, ".stl"), (True, ".stl")])
def test_table_has_the_diameters_and_the_ellipsoid_volume(cohort, is_edited, file_ending):
    if is_edited:
        cohort.edit("out/a.nii.gz", 1)
    (row,) = cohort.run(file_ending=file_ending)
    measured = pssm.measure(pssm.read_contour(cohort / "out" / row["file"]), image=cohort.image(1))
    actual = [float(row[f"{name}_mm"]) for name in measured.diameters]
    assert actual == [round(diameter.length_mm, 2) for diameter in measured.diameters.values()]
    # Each lies between the length of the box and that with its two protruding voxels of 4 mm.
    assert actual == pytest.approx([40 if is_edited else 28, 28, 28], abs=4.5)
    assert float(row["ellipsoid_volume_ml"]) == round(measured.ellipsoid_volume_ml, 2)


@pytest.mark.parametrize("is_scan_renamed", [False, True])
def test_corrected_gland_that_the_scan_cuts_off_has_no_density(cohort, is_scan_renamed):
    cohort.set_column("psa", {"a": "8"})
    cohort.edit("out/a.nii.gz", 1)
    padded = sitk.ConstantPad(sitk.ReadImage(cohort / "out/a.nii.gz"), [0, 0, 0], [0, 0, 6])
    sitk.WriteImage(sitk.CyclicShift(padded, [0, 0, 4]), cohort / "out/a.nii.gz")
    assert not pssm.measure(pssm.read_contour(cohort / "out/a.nii.gz")).flags
    if is_scan_renamed:
        (cohort / "scans/a.nii").rename(cohort / "scans/b.nii")
    (row,) = cohort.run()
    assert (row["flags"], row["psa_used"], row["psa_density"]) == ("cut-off", "8.0", "")


@pytest.mark.parametrize(
    "transform, status",
    [
        (lambda mask: mask[:20, 1:14, 1:], "ok"),
        (lambda mask: sitk.DICOMOrient(mask, "SAR"), "ok"),
        (lambda mask: sitk.Expand(mask, [2, 2, 2], sitk.sitkNearestNeighbor), "ok"),
        (lambda mask: mask.SetOrigin(np.add(mask.GetOrigin(), 1.3).tolist()) or mask, "failed"),
        (lambda mask: mask.SetSpacing((3.8, 3.8, 4)) or mask, "failed"),
    ],
    ids=["cropped", "reoriented", "oversampled", "other origin", "other spacing"],
)
def test_correction_without_metadata_must_lie_on_the_grid_of_its_scan(cohort, transform, status):
    cohort.edit("out/a.nii.gz", 1)
    sitk.WriteImage(transform(sitk.ReadImage(cohort / "out/a.nii.gz")), cohort / "out/a.nii.gz")
    assert cohort.run()[0]["status"] == status
    assert read_volumes(cohort, "a.seg.nrrd") == [cohort.volume(1, 9 if status == "ok" else 6)]


def test_every_format_follows_the_last_change_and_no_version_is_lost(cohort):
    cohort.run(file_ending=".nii.gz")
    names, contents = ("a.seg.nrrd", "a.nii.gz"), []
    for name, row_count in (("a.seg.nrrd", 9), ("a.nii.gz", 8), ("a.seg.nrrd", 7)):
        contents.append(cohort.edit(f"out/{name}", 1, row_count))
        assert cohort.run()[0]["file"] == name and (cohort / "out" / name).read_bytes() == contents[-1]
        assert read_volumes(cohort, *names) == [cohort.volume(1, row_count)] * 2
        files = cohort.contents()
        cohort.run()
        assert cohort.contents() == files
    assert contents[1] in files and read_volumes(cohort, "a.automatic.nii.gz") == [cohort.volume(1)]
    (cohort / "out/a.nii.gz").write_bytes((cohort / "out/a.automatic.nii.gz").read_bytes())
    assert cohort.run()[0]["origin"] == "automatic" and contents[2] in cohort.contents()
    assert read_volumes(cohort, *names) == [cohort.volume(1)] * 2


def test_second_format_keeps_the_zones(project, monkeypatch):
    def segment(image, model, zones):
        gland = model.segment(image, None)
        return gland.with_metadata(transition_region=pssm.Contour(gland.shape[:, :4, :]) if zones else None)

    monkeypatch.setattr("prostate_ssm.cohort.jobs.segment", segment)
    project.run(project.save("a.nii", 1))
    project.run("a.nii", file_ending=".nii.gz", zones=True)
    (row,) = project.run("a.nii", file_ending=".mha")
    assert float(row["transition_ml"]) == project.volume(1, 2)
    for name in ("a.seg.nrrd", "a.nii.gz", "a.mha"):
        zone = pssm.read_contour(project / "out" / name).zones["transition"]
        assert zone.volume_ml == pytest.approx(project.volume(1, 2), abs=0.01)


def test_points_are_saved_follow_their_scan_and_leave_with_their_contour(cohort):
    points = PointSet(np.arange(6.0).reshape(2, 3), ["end 1", "keep 2"])
    worklist = Worklist(cohort / "out")
    worklist.check_out_case(0, "AB")
    worklist.save(worklist.read_case().contour.signed_by("AB"), points=points)
    worklist.release()
    (cohort / "scans/a.nii").rename(cohort / "scans/b.nii")
    cohort.run()
    worklist = Worklist(cohort / "out")
    worklist.check_out_case(0, "AB")
    restored = worklist.read_case().points
    worklist.release()
    assert restored.labels == points.labels and np.array_equal(restored.positions, points.positions)
    assert (cohort / "out/b.points.mrk.json").exists()
    (cohort / "out/b.seg.nrrd").unlink()
    cohort.run()
    assert [path.name for path in cohort.root.glob("out/b.*")] == ["b.seg.nrrd"]


@pytest.mark.parametrize("file_ending", [".seg.nrrd", ".stl"])
def test_diameters_that_a_record_lacks_are_those_of_a_new_result(project, file_ending):
    expected_rows = project.run(project.save("a.nii", 1), file_ending=file_ending)
    (record_path,) = project.root.glob("out/.prostate-ssm/records/*.json")
    fields = json.loads(record_path.read_text())
    for name in (*DIAMETER_FIELDS, "is_measured_on_scan"):
        del fields[name], fields["automatic"][name]
    record_path.write_text(json.dumps(fields))
    assert project.run("a.nii", file_ending=file_ending) == expected_rows and project.outcome.resumed == 1
