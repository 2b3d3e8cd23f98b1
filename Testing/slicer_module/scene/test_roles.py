"""Segments have declared roles, and a sign-off stays with what was signed."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer

import host
import prostate_ssm as pssm
from host import dicom, editor, files, scans
from ProstateSSMSegmenterLib.scene.editor import openInSegmentEditor
from support.studies import write_study

RELEASE_DIRECTORY = Path(__file__).parents[2] / "releases" / "0.2.0"
MISLEADING_NAMES = (
    "Prostate",
    "Prostate 2",
    "PZ",
    "Transition zone",
    "Lesion",
    "Target 1",
    "Bladder",
    "urethra",
)


@pytest.fixture
def image():
    return sitk.ReadImage(RELEASE_DIRECTORY / "scans/007.nrrd")


@pytest.fixture
def create_case(user, image, tmp_path):
    """Returns a function that segments a DICOM scan, types a PSA and signs."""

    def create(zones=True):
        directory = write_study(tmp_path / "t2", image)
        volume = dicom.load_series(directory)
        user.wait()
        if zones:
            user.press(user.panel.automatic.ui.zonesCheck)
        user.keys("A")
        user.type(user.panel.measurements.ui.psaEdit, "6.5")
        user.type(user.panel.finish.ui.reviewerEdit, "AB")
        user.panel.context.settings.exportFolder = str(tmp_path / "out")
        user.keys("S")
        assert user.panel.finish.ui.signButton.checked
        case = SimpleNamespace(volume=volume, directory=directory, node=user.panel.case.output.segmentation)
        case.own_ids, case.output_directory = scans.segment_ids(case.node), tmp_path / "out"
        case.gland = get_voxels(case, case.own_ids[0])
        return case

    return create


def get_voxels(case, segment_id):
    return slicer.util.arrayFromSegmentBinaryLabelmap(case.node, segment_id, case.volume) > 0


def create_ball(case, offset_mm, diameter_mm):
    """`offset_mm` is from the gland's centroid, along the index axes."""
    indices = np.indices(case.gland.shape).T - np.argwhere(case.gland).mean(axis=0)
    return (
        diameter_mm / 2 > np.linalg.norm(indices[..., ::-1] * case.volume.GetSpacing() - offset_mm, axis=-1).T
    )


def get_shown_figures(user):
    ui = user.panel.measurements.ui
    return (
        ui.volumeLabel.text,
        ui.zonesLabel.text,
        ui.densityLabel.text,
        user.panel.finish.ui.signButton.checked,
    )


def measure_gland(logic, case):
    measured = logic.measure(case.node, 6.5)
    return round(measured.volume_ml, 6), measured.table(), measured.review, measured.origin


def return_to_panel(user):
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()


def paint_new_segment(user, voxels, name=""):
    user.press(user.panel.points.ui.editorButton)
    segment_id = editor.paint(voxels, name)
    return_to_panel(user)
    return segment_id


def export(user, case, format):
    ui, earlier_paths = user.panel.finish.ui, set(case.output_directory.glob("*"))
    user.choose(ui.formatCombo, format)
    user.press(ui.exportButton)
    assert ui.errorLabel.text == ""
    (path,) = set(case.output_directory.glob("*")) - earlier_paths
    return path


@pytest.mark.parametrize(("seed", "zones"), [(0, True), (1, True), (2, False)])
def test_no_edit_of_other_segments_changes_the_gland_or_its_sign_off(
    user, logic, create_case, tmp_path, seed, zones
):
    case, random = create_case(zones), np.random.default_rng(seed)
    segmentation = case.node.GetSegmentation()
    expected_figures, expected = get_shown_figures(user), measure_gland(logic, case)
    expected_voxels = [get_voxels(case, segment_id) for segment_id in case.own_ids]
    user.press(user.panel.points.ui.editorButton)
    for _ in range(30):
        other_ids = [
            identifier for identifier in scans.segment_ids(case.node) if identifier not in case.own_ids
        ]
        actions = ["add", "paint", "paint", "paint", "erase", "rename", "reorder", "delete", "undo", "visit"]
        action = random.choice(actions) if other_ids else "add"
        segment_id = str(random.choice(other_ids)) if other_ids else ""
        stroke = create_ball(case, random.normal(0, 12, 3), random.uniform(8, 40))
        if action == "add":
            editor.paint(stroke, new_segment="")
        elif action in ("paint", "erase", "undo"):
            editor.select_segment(segment_id)
            editor.paint(stroke, erase=action == "erase")
            if action == "undo":
                editor.undo(user)
        elif action == "rename":
            segmentation.GetSegment(segment_id).SetName(str(random.choice(MISLEADING_NAMES)))
        elif action == "reorder":
            segmentation.SetSegmentIndex(segment_id, 0)
        elif action == "delete":
            case.node.RemoveSegment(segment_id)
        else:
            return_to_panel(user)
            assert get_shown_figures(user) == expected_figures
            user.press(user.panel.points.ui.editorButton)
        assert measure_gland(logic, case) == expected, action
    return_to_panel(user)
    assert get_shown_figures(user) == expected_figures
    for segment_id, voxels in zip(case.own_ids, expected_voxels, strict=True):
        assert (get_voxels(case, segment_id) == voxels).all()
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path := tmp_path / "saved.seg.nrrd"))
    assert storage.WriteData(case.node)
    saved = pssm.read_contour(path)
    assert saved.review.signed and saved.volume_ml == pytest.approx(expected[0])


def test_erasing_the_gland_under_a_lesion_is_an_edit(user, create_case):
    case = create_case(zones=False)
    lesion = create_ball(case, [8, 4, 0], 14)
    paint_new_segment(user, lesion, "Lesion")
    user.press(user.panel.points.ui.editorButton)
    editor.paint(lesion, erase=True)
    return_to_panel(user)
    assert (get_voxels(case, case.own_ids[0]) == case.gland & ~lesion).all()
    assert not user.panel.finish.ui.signButton.checked


@pytest.mark.skipif(not host.IN_DESKTOP_SLICER, reason="Only desktop Slicer has the editor's effects.")
@pytest.mark.parametrize("zones", [False, True])
@pytest.mark.parametrize(
    ("effect", "parameters"),
    [
        ("Islands", {"Operation": "SPLIT_ISLANDS_TO_SEGMENTS", "MinimumSize": 1}),
        ("Smoothing", {"SmoothingMethod": "JOINT_TAUBIN"}),
        ("Fill between slices", {}),
        ("Grow from seeds", {}),
    ],
)
def test_an_effect_on_all_segments_leaves_the_unselected_gland(user, create_case, zones, effect, parameters):
    case = create_case(zones)
    figures, expected = get_shown_figures(user), [get_voxels(case, own_id) for own_id in case.own_ids]
    user.press(user.panel.points.ui.editorButton)
    # Slicer logs an error of its own if smoothing reduces a segment to one slice, so these span five or more.
    editor.paint(create_ball(case, [10, 0, 0], 18) | create_ball(case, [-11, 0, 0], 16), new_segment="")
    editor.apply_effect(effect, **parameters)
    return_to_panel(user)
    assert get_shown_figures(user) == figures
    assert np.array_equal([get_voxels(case, own_id) for own_id in case.own_ids], expected)


def test_editing_the_gland_leaves_its_zones_and_lesions(user, logic, create_case):
    case = create_case()
    lesion = create_ball(case, [8, 4, 0], 14)
    lesion_id, zones_ml = paint_new_segment(user, lesion, "Lesion"), logic.measure(case.node).zones_ml
    user.press(user.panel.points.ui.editorButton)
    editor.paint(case.gland | create_ball(case, [0, 18, 0], 12))
    return_to_panel(user)
    assert np.array_equal(get_voxels(case, lesion_id), lesion)
    assert get_voxels(case, case.own_ids[0]).sum() > case.gland.sum()
    assert logic.measure(case.node).zones_ml["transition"] == pytest.approx(zones_ml["transition"], rel=0.01)


def test_undoing_an_edit_of_the_gland_works_with_another_segment_selected(user, create_case):
    case = create_case(zones=False)
    user.press(user.panel.points.ui.editorButton)
    other_id = editor.paint(create_ball(case, [8, 4, 0], 14), new_segment="")
    editor.select_segment(case.own_ids[0])
    editor.paint(create_ball(case, [0, 18, 0], 12))
    editor.select_segment(other_id)
    editor.undo(user)
    assert np.array_equal(get_voxels(case, case.own_ids[0]), case.gland)


@pytest.mark.parametrize("format", [".seg.nrrd", "DICOM SEG"])
def test_a_loaded_result_is_protected_before_the_panel_opens_it(user, logic, create_case, format):
    case = create_case(zones=False)
    expected, path = measure_gland(logic, case), export(user, case, format)
    slicer.util.selectModule("Data")
    slicer.mrmlScene.Clear()
    case.volume = dicom.load_series(case.directory)
    case.node = dicom.load_seg(path) if format == "DICOM SEG" else files.load_segmentation(path, "Earlier")
    openInSegmentEditor(case.node, scans.segment_ids(case.node)[0], case.volume)
    editor.paint(create_ball(case, [0, 14, 8], 20), new_segment="")
    actual = measure_gland(logic, case)
    assert actual[0] == pytest.approx(expected[0]) and actual[2].signed


def test_a_segment_outside_the_gland_cannot_become_a_zone(user, logic, create_case):
    case = create_case()
    figures = get_shown_figures(user)
    segment_id = paint_new_segment(user, create_ball(case, [0, 24, 0], 16))
    with pytest.raises(pssm.InputError, match="outside the gland"):
        logic.setRole((case.node, segment_id), "peripheral")
    assert get_shown_figures(user) == figures


def test_a_zone_can_be_given_its_role_back(user, logic, create_case):
    case = create_case()
    expected = logic.measure(case.node).zones_ml
    segment_id = paint_new_segment(user, create_ball(case, [0, 0, 0], 12))
    for zone_id in (segment_id, case.own_ids[2]):
        logic.setRole((case.node, zone_id), "peripheral")
        user.wait()
    assert logic.measure(case.node).zones_ml == pytest.approx(expected)


def test_our_seg_moves_from_the_adc_to_its_t2(user, image, create_case, tmp_path):
    case = create_case()
    figures, header = get_shown_figures(user), pydicom.dcmread(next(case.directory.iterdir()))
    uids = {keyword: header.get(keyword) for keyword in ("StudyInstanceUID", "FrameOfReferenceUID")}
    path = export(user, case, "DICOM SEG")
    slicer.mrmlScene.Clear()
    dicom.load_series(
        write_study(tmp_path / "adc", image[::2, ::2, :], number=7, SeriesDescription="ADC", **uids)
    )
    dicom.load_seg(path)
    user.wait()
    user.type(user.panel.measurements.ui.psaEdit, "6.5")
    t2 = dicom.load_series(case.directory)
    user.wait()
    user.choose(user.panel.input.ui.volumeSelector, t2.GetName())
    assert user.panel.case.volume is t2 and get_shown_figures(user) == figures


def test_an_export_lists_its_contents_and_codes_each_by_its_role(user, create_case):
    case, finish, options = create_case(), user.panel.finish.ui, user.panel.exportOptions.ui
    paint_new_segment(user, create_ball(case, [10, 6, 0], 12), "Lesion")
    paint_new_segment(user, create_ball(case, [-10, 6, 0], 12), "Target 1")
    assert finish.contentsLabel.text.startswith(
        "Exports gland and zones, Lesion (lesion). Left out: Target 1."
    )
    user.tick(options.othersList, "Target 1")
    items = pydicom.dcmread(export(user, case, "DICOM SEG")).SegmentSequence[3:]
    assert [item.SegmentedPropertyTypeCodeSequence[0].CodeMeaning for item in items] == ["Lesion", "Tissue"]

    user.choose(options.roleCombo, "A lesion")
    user.tick(options.othersList, "Lesion")
    structure_set = pydicom.dcmread(export(user, case, "RTSTRUCT"))
    assert [item.ROIName for item in structure_set.StructureSetROISequence[3:]] == ["Target 1"]
    assert structure_set.RTROIObservationsSequence[3].RTROIInterpretedType == "GTV"
    assert structure_set.ApprovalStatus == "UNAPPROVED" and finish.signButton.checked
    assert "UNAPPROVED" in finish.approvalLabel.text and "Target 1" in finish.approvalLabel.text

    for _ in range(2):
        user.press(finish.signButton)
    assert finish.approvalLabel.text == ""
    assert pydicom.dcmread(export(user, case, "RTSTRUCT")).ApprovalStatus == "APPROVED"


def test_a_segment_becomes_a_zone_only_when_declared(user, logic, create_case):
    case = create_case(zones=False)
    transition = create_ball(case, [0, -4, 0], 24) & case.gland
    segment_id = paint_new_segment(user, transition, "TZ")
    assert logic.measure(case.node).zones_ml == {}
    logic.setRole((case.node, segment_id), "transition")
    measured = logic.measure(case.node)
    assert measured.zones_ml["transition"] == pytest.approx(
        transition.sum() * np.prod(case.volume.GetSpacing()) / 1000
    )
    assert not measured.review.signed
    with pytest.raises(pssm.InputError, match="keeps that role"):
        logic.setRole((case.node, case.own_ids[0]), "lesion")


def test_a_cloned_gland_is_another_structure(user, logic, create_case):
    case = create_case()
    expected = measure_gland(logic, case)
    clone = slicer.vtkSegment()
    clone.DeepCopy(case.node.GetSegmentation().GetSegment(case.own_ids[0]))
    clone.SetName("Prostate_1")
    case.node.GetSegmentation().AddSegment(clone, "clone", case.own_ids[0])
    user.wait()
    assert measure_gland(logic, case) == expected


@pytest.mark.parametrize("zones", [False, True])
def test_undoing_a_stray_click_restores_the_sign_off(user, logic, create_case, zones):
    case = create_case(zones)
    figures, review = get_shown_figures(user), logic.measure(case.node).review
    user.keys("P")
    user.click(logic.measure(case.node).diameters["ap"].end * scans.TO_RAS + [0, -4, 0])
    assert not user.panel.finish.ui.signButton.checked
    user.keys("Z")
    assert get_shown_figures(user) == figures and logic.measure(case.node).review == review
    user.keys("Y")
    assert not user.panel.finish.ui.signButton.checked


def test_a_scaling_transform_withdraws_the_sign_off(user, create_case):
    case = create_case(zones=False)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.diag([1.2, 1.2, 1, 1])))
    case.volume.SetAndObserveTransformNodeID(transform.GetID())
    user.wait()
    assert not user.panel.finish.ui.signButton.checked
    user.press(user.panel.finish.ui.signButton)
    assert "changes its volume" in user.panel.finish.ui.errorLabel.text


def test_our_seg_becomes_the_contour_of_its_study_and_of_no_other(user, image, create_case, tmp_path):
    case = create_case()
    paint_new_segment(user, create_ball(case, [10, 6, 0], 12), "Lesion")
    figures = get_shown_figures(user)
    path = export(user, case, "DICOM SEG")
    slicer.mrmlScene.Clear()
    dicom.load_series(case.directory)
    node = dicom.load_seg(path)
    user.wait()
    user.type(user.panel.measurements.ui.psaEdit, "6.5")
    assert get_shown_figures(user) == figures
    assert "Lesion (lesion)" in user.panel.finish.ui.contentsLabel.text

    slicer.util.selectModule("Data")
    other_image = sitk.ReadImage(RELEASE_DIRECTORY / "scans/012.nrrd")
    dicom.load_series(write_study(tmp_path / "other", other_image, PatientID="2", PatientName="Phantom^Two"))
    user.wait()
    assert not node.GetDisplayVisibility()


def test_a_loaded_result_of_another_scan_is_refused(user, logic, create_case, tmp_path):
    case = create_case(zones=False)
    path = export(user, case, ".seg.nrrd")
    slicer.mrmlScene.Clear()
    volume = files.load_volume(RELEASE_DIRECTORY / "scans/012.nrrd")
    node = files.load_segmentation(path, "Earlier")
    user.choose(user.panel.output.ui.outputSelector, "Earlier")
    assert "another scan" in user.panel.output.ui.errorLabel.text and user.panel.case.output.segment is None
    with pytest.raises(pssm.OtherSubjectError):
        logic.export(node, tmp_path / "a.nrrd", volume)


def test_the_adc_shares_the_contour_and_is_too_coarse_for_its_sign_off(user, image, create_case, tmp_path):
    case = create_case()
    figures, header = get_shown_figures(user), pydicom.dcmread(next(case.directory.iterdir()))
    uids = {keyword: header.get(keyword) for keyword in ("StudyInstanceUID", "FrameOfReferenceUID")}
    adc = dicom.load_series(
        write_study(tmp_path / "adc", image[::2, ::2, :], number=7, SeriesDescription="ADC", **uids)
    )
    user.choose(user.panel.input.ui.volumeSelector, adc.GetName())
    assert get_shown_figures(user) == figures and user.panel.measurements.ui.psaEdit.text == "6.5"
    assert user.panel.input.ui.volumeSelector.currentNode() is adc

    user.choose(user.panel.exportOptions.ui.scanSelector, adc.GetName())
    assert "UNAPPROVED" in user.panel.finish.ui.approvalLabel.text
    assert pydicom.dcmread(export(user, case, "RTSTRUCT")).ApprovalStatus == "UNAPPROVED"


@pytest.mark.parametrize("name", ["007", "012"])
def test_a_scene_of_release_0_2_0_shows_what_it_showed(user, name):
    expected = json.loads((RELEASE_DIRECTORY / "scene-as-shown.json").read_bytes())[name]
    files.load_scene(RELEASE_DIRECTORY / "scene.mrb")
    user.choose(user.panel.input.ui.volumeSelector, name)
    figures = (expected["volume"], expected["zones"], expected["density"], True)
    assert get_shown_figures(user) == figures
    assert "Lesion (lesion)" in user.panel.finish.ui.contentsLabel.text
    case = SimpleNamespace(node=user.panel.case.output.segmentation, volume=user.panel.case.volume)
    lesion_id = scans.segment_ids(case.node)[-1]
    assert get_voxels(case, lesion_id).sum() == expected["lesion_voxels"]
    case.node.RemoveSegment(lesion_id)
    user.wait()
    assert get_shown_figures(user) == figures
