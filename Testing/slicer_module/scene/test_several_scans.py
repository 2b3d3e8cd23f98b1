"""A contour stays with its scan: it moves with it, and is never drawn on another patient."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer

import host
from host import dicom, files, scans
from host.scans import segment_ids
from support import samples


def get_visible_names():
    """The names of all contours and points that the views show."""
    kinds = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsFiducialNode", "vtkMRMLModelNode")
    nodes = (node for kind in kinds for node in slicer.util.getNodesByClass(kind))
    return {node.GetName() for node in nodes if node.GetDisplayVisibility() and not node.GetHideFromEditors()}


def show(volume):
    slicer.util.setSliceViewerLayers(background=volume)


@pytest.fixture
def corrected(user, phantom):
    user.keys("A")
    user.keys("P")
    user.click(phantom.landmarks[2] + [0, -3, 0])
    user.keys("Esc")
    return user.panel.case


@pytest.mark.parametrize("first", ["new output", "delete scan", "other module", "compare"])
def test_nothing_of_one_patient_is_drawn_on_the_next(user, phantom, phantom_files, corrected, first):
    if first == "new output":
        user.choose(user.panel.output.ui.outputSelector, "New segmentation")
    elif first == "delete scan":
        slicer.mrmlScene.RemoveNode(phantom.volume)
    elif first == "compare":
        phantom.add_drawn()
        user.choose(user.panel.compare.ui.referenceCombo, "Drawn: Prostate")
        user.press(user.panel.compare.ui.compareButton)
    if first in ("other module", "compare"):
        slicer.util.selectModule("Data")
    user.wait()
    before = get_visible_names()
    files.load_volume(phantom_files[0], "next")
    user.wait()
    assert get_visible_names() == set()
    if first != "delete scan":
        show(phantom.volume)
        assert get_visible_names() == before != set()


def test_what_the_user_hid_stays_hidden_and_what_they_switch_on_stays_on(
    user, phantom, phantom_files, corrected
):
    slicer.util.selectModule("Data")
    corrected.fit.points.SetDisplayVisibility(False)
    files.load_volume(phantom_files[0], "next")
    corrected.output.segmentation.SetDisplayVisibility(True)
    user.views["Red"].logic.GetSliceCompositeNode().SetLabelOpacity(0.3)
    assert get_visible_names() == {"phantom prostate"}
    show(phantom.volume)
    assert get_visible_names() == {"phantom prostate"}


def test_a_scripts_result_is_hidden_on_another_scan_too(user, logic, phantom, phantom_files):
    slicer.util.selectModule("Data")
    logic.segment(phantom.volume)
    files.load_volume(phantom_files[0], "next")
    assert get_visible_names() == set()


@pytest.mark.parametrize("module", [host.MODULE_NAME, "Data"])
def test_the_work_moves_with_a_scan_that_gets_a_transform_later(user, phantom, corrected, module):
    before, point = (
        phantom.voxels(corrected.output.segmentation),
        corrected.fit.points.GetNthControlPointPosition(0),
    )
    slicer.util.selectModule(module)
    transform = scans.add_rigid_transform(0, (0, 0, 0))
    phantom.volume.SetAndObserveTransformNodeID(transform.GetID())
    for step in range(1, 4):
        transform.SetMatrixTransformToParent(
            slicer.util.vtkMatrixFromArray(np.eye(4) + step * np.eye(4, k=3))
        )
        user.wait()
    phantom.volume.HardenTransform()
    slicer.mrmlScene.RemoveNode(transform)
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()
    assert (len(segment_ids(corrected.output.segmentation)), scans.find_earlier_versions()) == (1, [])
    assert (phantom.voxels(corrected.output.segmentation) == before).all()
    assert corrected.fit.points.GetNthControlPointPosition(0) == pytest.approx(np.add(point, [3, 0, 0]))
    assert user.panel.points.ui.undoButton.enabled
    user.keys("A")
    assert scans.find_earlier_versions() == []


@pytest.fixture
def series(data):
    names = ("dicom_mr/*_tra", "dicom_mr_other_series/*_sag", "dicom_mr_other_series/*_adc")
    return [next((data / "formats").glob(name)) for name in names]


@pytest.mark.parametrize("module", [host.MODULE_NAME, "Data"])
def test_of_a_studys_series_the_axial_t2_is_taken_and_its_contour_shows_on_all(user, series, module):
    slicer.util.selectModule(module)
    axial, sagittal, adc = map(dicom.load_series, series)
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()
    assert user.panel.volume is axial
    user.keys("A")
    for volume in (sagittal, adc):
        show(volume)
        assert get_visible_names() == {user.panel.case.output.segmentation.GetName()}
    user.choose(user.panel.input.ui.volumeSelector, sagittal.GetName())
    assert user.panel.input.ui.volumeSelector.currentNode() is sagittal and user.panel.volume is axial


def test_a_result_joins_the_scans_study_and_an_earlier_version_does_not(user, series):
    volume = dicom.load_series(series[0])
    user.keys("A")
    node = user.panel.case.output.segmentation
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_ids(node)[0], volume)[:, ::-1].copy(),
        node,
        segment_ids(node)[0],
        volume,
    )
    user.keys("A")
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    study, own, earlier = (
        hierarchy.GetItemParent(hierarchy.GetItemByDataNode(scene_node))
        for scene_node in (volume, node, *scans.find_earlier_versions())
    )
    assert study == own != earlier


@pytest.mark.desktop_only
def test_slicers_own_seg_export_has_one_automatic_segment_of_this_patient(user, series, tmp_path):
    dicom.load_series(series[0])
    user.keys("A")
    plugin = slicer.modules.dicomPlugins["DICOMSegmentationPlugin"]()
    item = slicer.mrmlScene.GetSubjectHierarchyNode().GetItemByDataNode(user.panel.case.output.segmentation)
    (exportable,) = plugin.examineForExport(item)
    exportable.directory = str(tmp_path)
    assert plugin.export([exportable]) == ""
    seg = pydicom.dcmread(*tmp_path.glob("*.dcm"))
    assert (seg.PatientID, [item.SegmentAlgorithmType for item in seg.SegmentSequence]) == (
        "ProstateX-0000",
        ["AUTOMATIC"],
    )


def test_an_enhanced_ultrasound_volume_is_preset_to_trus_whatever_it_is_called_later(user, tmp_path):
    voxels = sitk.GetArrayFromImage(samples.create_scan()).astype(np.uint8)
    measures = pydicom.Dataset()
    measures.PixelMeasuresSequence = [pydicom.Dataset()]
    measures.PixelMeasuresSequence[0].PixelSpacing = [0.8, 0.8]
    measures.PixelMeasuresSequence[0].SpacingBetweenSlices = 0.8
    dataset = samples.create_dicom_file(
        pydicom.uid.EnhancedUSVolumeStorage,
        Modality="US",
        StudyInstanceUID="1.2.4",
        SeriesInstanceUID="1.2.4.1",
        SeriesNumber=3,
        InstanceNumber=1,
        SeriesDescription="sweep",
        SharedFunctionalGroupsSequence=[measures],
    )
    dataset.set_pixel_data(voxels, "MONOCHROME2", 8)
    dataset.save_as(tmp_path / "us.dcm", enforce_file_format=True)
    volume = dicom.load_series(tmp_path)
    user.wait()
    volume.SetName("renamed")
    user.panel.refresh()
    assert user.panel.input.ui.trusButton.checked


def get_backgrounds(user):
    views = (user.views[name].logic for name in ("Red", "Green", "Yellow"))
    return [view.GetBackgroundLayer().GetVolumeNode() for view in views]


def put_in_view(user, name, volume):
    user.views[name].logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
    user.views[name].node.RotateToVolumePlane(volume)
    user.wait()


def test_other_series_take_clicks_and_keep_their_views(user, series):
    axial = dicom.load_series(series[0])
    user.keys("A")
    sagittal, adc = map(dicom.load_series, series[1:])
    user.wait()
    assert user.panel.volume is axial and not user.panel.input.ui.viewsLabel.visible
    put_in_view(user, "Green", axial)
    put_in_view(user, "Yellow", sagittal)
    node = user.panel.case.output.segmentation
    surface = scans.get_vertices(scans.get_world_surface(node))
    user.keys("A")
    user.keys("P")
    user.click(surface[surface[:, 1].argmax()] + [0, 3, 0], "Yellow")
    assert get_backgrounds(user) == [adc, axial, sagittal] and node.GetName() in get_visible_names()
    (point,) = slicer.util.arrayFromMarkupsControlPoints(user.panel.case.fit.points)[:1]
    assert scans.compute_distance(scans.get_world_surface(node), point) < 0.5
    assert all(node.GetDisplayNode().IsDisplayableInView(view.node.GetID()) for view in user.views.values())


def test_a_view_that_shows_another_patient_has_nothing_of_this_one(user, phantom, series):
    axial = dicom.load_series(series[0])
    user.keys("A")
    put_in_view(user, "Yellow", phantom.volume)
    shown = [
        node for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode") if node.GetDisplayVisibility()
    ]
    ours = [
        node
        for node in shown
        if node.IsA("vtkMRMLSegmentationNode") or node.GetAttribute("ProstateSSM.Overlay")
    ]

    def get_view_visibility(name):
        return {node.GetDisplayNode().IsDisplayableInView(user.views[name].node.GetID()) for node in ours}

    assert len(ours) > 1 and (get_view_visibility("Red"), get_view_visibility("Yellow")) == ({True}, {False})
    put_in_view(user, "Yellow", axial)
    assert get_view_visibility("Yellow") == {True}
