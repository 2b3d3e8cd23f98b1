"""The logic class on a real scene, with no panel."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

import prostate_ssm as pssm
from host import dicom, files, scans
from host.scans import dice, get_tag, get_vertices, get_world_surface, segment_ids
from prostate_ssm.io.contours import read_contour


def test_a_real_scan_becomes_a_coded_segment_on_its_own_grid(logic, real_scan, data):
    node = logic.segment(real_scan.volume)
    image = sitk.ReadImage(data / "mri/Prostate3T-01-0002_t2.nii.gz")
    from_engine = sitk.GetArrayFromImage(pssm.segment(image).mask(image)) > 0
    assert dice(real_scan.voxels(node), from_engine) > 0.999
    assert real_scan.dice(node) > 0.85
    segment = node.GetSegmentation().GetNthSegment(0)
    assert segment.GetName() == "Prostate"
    assert np.round(np.multiply(segment.GetColor(), 255)).tolist() == [230, 158, 140]
    assert "SCT^123037004^" in get_tag(node, "TerminologyEntry")
    assert "SCT^41216001^Prostate" in get_tag(node, "TerminologyEntry")
    grid, own = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
    segment.GetRepresentation("Binary labelmap").GetImageToWorldMatrix(grid)
    real_scan.volume.GetIJKToRASMatrix(own)
    assert np.allclose(slicer.util.arrayFromVTKMatrix(grid), slicer.util.arrayFromVTKMatrix(own))


@pytest.mark.parametrize("kind", ["rigid", "warp"])
def test_a_transformed_scan_gives_the_same_gland_as_a_hardened_one(logic, phantom, phantom_files, kind):
    centre = phantom.surface.centroid * scans.TO_RAS
    transform = scans.add_rigid_transform() if kind == "rigid" else scans.add_warp(centre)
    hardened = files.load_volume(phantom_files[0], "hardened")
    for volume in (phantom.volume, hardened):
        volume.SetAndObserveTransformNodeID(transform.GetID())
    hardened.HardenTransform()
    first, second = logic.segment(phantom.volume), logic.segment(hardened)
    assert (
        np.abs(get_vertices(get_world_surface(first)) - get_vertices(get_world_surface(second))).max() < 0.1
    )
    assert logic.compare(first, second).dice > (0.999 if kind == "rigid" else 0.93)
    assert phantom.dice(first) > 0.8


def test_an_output_under_another_transform_holds_the_gland_in_the_same_place(logic, phantom):
    output = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    output.SetAndObserveTransformNodeID(scans.add_rigid_transform().GetID())
    assert logic.segment(phantom.volume, output) is output
    assert dice(phantom.voxels(output), phantom.voxels(logic.segment(phantom.volume))) > 0.999


def test_transformed_points_give_the_same_gland_as_hardened_ones(logic, phantom):
    points, transform = phantom.add_points(5), scans.add_rigid_transform()
    for node in (points, phantom.volume):
        node.SetAndObserveTransformNodeID(transform.GetID())
    before = phantom.voxels(logic.fitPoints(points, phantom.volume, "mri"))
    points.HardenTransform()
    assert dice(before, phantom.voxels(logic.fitPoints(points, phantom.volume, "mri"))) > 0.999
    assert dice(before, phantom.truth) > 0.85


def test_a_rerun_reuses_its_node_but_keeps_an_edited_segment_aside(logic, phantom):
    node = logic.segment(phantom.volume)
    count = slicer.mrmlScene.GetNumberOfNodes()
    assert logic.segment(phantom.volume) is node
    assert slicer.mrmlScene.GetNumberOfNodes() == count
    (first,) = segment_ids(node)
    automatic = phantom.voxels(node)
    edited = automatic.copy()
    edited[tuple(np.argwhere(edited)[0])] = False
    phantom.paint(node, first, edited)
    logic.segment(phantom.volume)
    logic.segment(phantom.volume)
    assert segment_ids(node) == [first]
    assert (phantom.voxels(*scans.find_earlier_versions()) == edited).all()
    assert (phantom.voxels(node) == automatic).all()


def test_segments_that_share_a_labelmap_with_the_result_survive_a_rerun(logic, phantom):
    node = logic.segment(phantom.volume)
    bladder = np.zeros_like(phantom.truth)
    bladder[:3, :20, :20] = True
    phantom.add_drawn(voxels=bladder, node=node, segment_name="Bladder")
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert node.GetSegmentation().GetNumberOfLayers() == 1
    gland = phantom.voxels(node, segment_ids(node)[0])
    logic.segment(phantom.volume, node)
    assert [phantom.voxels(node, identifier).sum() for identifier in segment_ids(node)] == [
        gland.sum(),
        bladder.sum(),
    ]


def test_one_scans_result_never_replaces_anothers(logic, phantom, phantom_files):
    other = files.load_volume(phantom_files[0], "other")
    slicer.util.arrayFromVolume(other)[:] //= 2
    node = logic.segment(phantom.volume)
    logic.segment(other, node)
    assert len(segment_ids(node)) == 2


def test_an_image_with_no_prostate_is_refused_and_adds_no_node(logic):
    volume = slicer.util.addVolumeFromArray(np.random.default_rng(0).random((60, 90, 90), np.float32))
    count = slicer.mrmlScene.GetNumberOfNodes()
    with pytest.raises(pssm.NoProstateError):
        logic.segment(volume)
    for unusable in (None, slicer.vtkMRMLScalarVolumeNode(), slicer.vtkMRMLModelNode()):
        with pytest.raises(pssm.InputError):
            logic.segment(unusable)
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_dicom_headers_that_show_a_t1_are_refused(logic, data, tmp_path):
    import pydicom

    series = data / "formats/dicom_mr/ProstateX-0000_t2_tse_tra"
    assert 15 < logic.measure(logic.segment(dicom.load_series(series))).volume_ml < 120
    for path in series.iterdir():
        header = pydicom.dcmread(path)
        header.EchoTime, header.SeriesDescription = 9, "t1_tse"
        header.SeriesInstanceUID, header.SOPInstanceUID = "1.2.3", pydicom.uid.generate_uid()
        header.save_as(tmp_path / path.name)
    with pytest.raises(pssm.NoProstateError, match="T1"):
        logic.segment(dicom.load_series(tmp_path))


def test_unplaced_points_are_ignored_and_a_missing_landmark_is_named(logic, phantom):
    points = phantom.add_points(4)
    before = phantom.voxels(logic.fitPoints(points, phantom.volume, "mri"))
    points.UnsetNthControlPointPosition(points.AddControlPoint(500, 500, 500))
    assert (phantom.voxels(logic.fitPoints(points, phantom.volume, "mri")) == before).all()
    points.UnsetNthControlPointPosition(1)
    with pytest.raises(pssm.PointError, match="base"):
        logic.fitPoints(points, phantom.volume, "mri")


def test_points_alone_give_a_gland_without_a_scan(logic, phantom):
    assert phantom.dice(logic.fitPoints(phantom.add_points(20))) > 0.8


def test_refining_a_drawn_segment_leaves_it_alone_and_stays_local(logic, phantom):
    drawn = phantom.add_drawn()
    points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    target = phantom.landmarks[2] + [0, -3, 0]
    points.AddControlPoint(target)
    refined = logic.refine(drawn, points)
    assert (phantom.voxels(drawn) == phantom.truth).all()
    assert scans.compute_distance(get_world_surface(refined), target) < 0.5
    changed = np.argwhere(phantom.voxels(refined) != phantom.truth)[:, ::-1]
    positions = np.array([phantom.mask.TransformIndexToPhysicalPoint(index.tolist()) for index in changed])
    assert np.linalg.norm(positions * scans.TO_RAS - target, axis=1).max() < 20


def add_sphere_model(radius, centre=(30, -20, 10)):
    source = vtk.vtkSphereSource(radius=radius, center=centre, theta_resolution=80, phi_resolution=80)
    source.Update()
    return slicer.modules.models.logic().AddModel(source.GetOutput())


def test_the_error_surface_of_nested_spheres_is_their_gap_with_a_legend(logic):
    inner, outer = add_sphere_model(20), add_sphere_model(22)
    model = logic.errorSurface(inner, outer, signed=True, limitMm=3)
    assert slicer.util.arrayFromModelPointData(model, "error_mm") == pytest.approx(-2, abs=0.1)
    assert get_vertices(model.GetPolyData()).mean(axis=0) == pytest.approx([30, -20, 10], abs=0.1)
    display = model.GetDisplayNode()
    assert (display.GetScalarRange(), display.GetScalarVisibility(), display.GetVisibility2D()) == (
        (-3, 3),
        1,
        1,
    )
    assert slicer.modules.colors.logic().GetColorLegendDisplayNode(model).GetVisibility()
    count = slicer.mrmlScene.GetNumberOfNodes()
    assert logic.errorSurface(inner, outer, signed=True) is model
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_a_transformed_reference_is_compared_where_it_is_shown(logic):
    contour, reference = add_sphere_model(20), add_sphere_model(20)
    reference.SetAndObserveTransformNodeID(scans.add_rigid_transform(0, (3, 0, 0)).GetID())
    assert logic.compare(contour, reference).hausdorff_mm == pytest.approx(3, abs=0.1)


def test_zones_merge_into_the_gland_and_a_bladder_does_not(logic, phantom):
    front = phantom.truth.copy()
    front[:, int(np.argwhere(front)[:, 1].mean()) :] = False
    bladder = np.zeros_like(front)
    bladder[:3, :20, :20] = True
    zones = phantom.add_drawn("Zones", front, segment_name="Transition zone")
    phantom.add_drawn(voxels=phantom.truth & ~front, node=zones, segment_name="Peripheral zone")
    phantom.add_drawn(voxels=bladder, node=zones, segment_name="Bladder")
    assert logic.compare(zones, phantom.add_drawn()).dice == pytest.approx(1)


def test_two_outlines_in_one_segmentation_are_listed_and_can_be_told_apart(logic, phantom):
    both = phantom.add_drawn(segment_name="Prostate A")
    phantom.add_drawn(voxels=np.roll(phantom.truth, 4, 2), node=both, segment_name="Prostate B")
    with pytest.raises(pssm.InputError, match="Prostate A, Prostate B"):
        logic.measure(both)
    first, second = ((both, identifier) for identifier in segment_ids(both))
    assert logic.compare(first, second).dice == pytest.approx(
        dice(*(phantom.voxels(*s) for s in (first, second)))
    )


def test_a_segmentation_of_surfaces_can_be_compared_but_is_never_converted(logic, phantom):
    surfaces = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Surfaces")
    surfaces.SetSourceRepresentationToClosedSurface()
    surfaces.AddSegmentFromClosedSurfaceRepresentation(add_sphere_model(20).GetPolyData(), "Prostate")
    assert logic.measure(surfaces).volume_ml == pytest.approx(33.5, abs=0.2)
    with pytest.raises(pssm.InputError, match="Surfaces stores surfaces"):
        logic.segment(phantom.volume, surfaces)


def test_a_wild_contour_gets_the_least_weight_in_a_consensus(logic):
    node, weights = logic.consensus([add_sphere_model(radius) for radius in (20, 20.3, 19.7, 27)])
    assert np.argmin(weights) == 3
    assert logic.measure(node).volume_ml == pytest.approx(33.5, rel=0.04)


def test_the_cut_off_flag_stays_with_a_segment_that_slicer_saves(logic, phantom, tmp_path):
    top = int(np.percentile(np.argwhere(phantom.truth)[:, 0], 75))
    points = phantom.add_points(6)
    voxels = slicer.util.arrayFromVolume(phantom.volume)[: top + 1].copy()
    slicer.util.updateVolumeFromArray(phantom.volume, voxels)
    node = logic.fitPoints(points, phantom.volume, "mri")
    assert logic.measure(node, psa=6).psa_density is None
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "gland.seg.nrrd"))
    assert storage.WriteData(node)
    saved = read_contour(tmp_path / "gland.seg.nrrd")
    assert pssm.Flag.CUT_OFF in saved.flags
    assert saved.provenance.version == pssm.__version__


def test_a_lone_rectum_is_not_measured_as_the_gland_unless_it_is_named(logic, phantom):
    node = phantom.add_drawn(segment_name="Rectum")
    with pytest.raises(pssm.InputError, match="is not the prostate"):
        logic.measure(node)
    assert logic.measure((node, scans.segment_ids(node)[0])).volume_ml > 20


def test_a_sign_off_ends_when_the_contour_alone_is_moved_and_not_when_its_scan_is(logic, phantom):
    node = logic.segment(phantom.volume)
    logic.signOff(node, "AB")
    phantom.volume.SetAndObserveTransformNodeID(scans.add_rigid_transform().GetID())
    phantom.volume.HardenTransform()
    assert logic.measure(node).review.signed
    node.SetAndObserveTransformNodeID(scans.add_rigid_transform(0, (3, 0, 0)).GetID())
    assert not logic.measure(node).review.signed
