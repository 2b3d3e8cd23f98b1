"""A loaded scan with its known gland, and ways to read results back that share no code with the module."""

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from host import files
from prostate_ssm.geometry.isosurface import extract_mask_surface
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES
from prostate_ssm.simulation.operator import SimulatedOperator

TO_RAS = np.array([-1, -1, 1])


class Scan:
    def __init__(self, image_path, mask_path, name=None):
        self.volume = files.load_volume(image_path, name)
        self.mask = sitk.ReadImage(mask_path) > 0
        self.truth = sitk.GetArrayFromImage(self.mask) > 0
        self.surface = extract_mask_surface(self.mask)
        self.operator = SimulatedOperator(self.surface, np.random.default_rng(0))
        self.landmarks = self.operator.place_landmarks().positions * TO_RAS

    def sample_edge_points(self, count):
        """Places on the true boundary, in RAS."""
        return np.array([self.operator.click_randomly() for _ in range(count)]) * TO_RAS

    def add_points(self, extra=0):
        """A list with the three landmarks and some more points."""
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
        for label, position in zip(LANDMARK_NAMES, self.landmarks, strict=True):
            node.AddControlPoint(position, label)
        for position in self.sample_edge_points(extra) if extra else ():
            node.AddControlPoint(position)
        return node

    def add_drawn(self, name="Drawn", voxels=None, node=None, segment_name="Prostate"):
        """A segmentation as Segment Editor would leave it, by default of the true gland."""
        if node is None:
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
            node.CreateDefaultDisplayNodes()
            node.SetReferenceImageGeometryParameterFromVolumeNode(self.volume)
        segment_id = node.GetSegmentation().AddEmptySegment("", segment_name)
        self.paint(node, segment_id, self.truth if voxels is None else voxels)
        return node

    def paint(self, node, segment_id, voxels):
        slicer.util.updateSegmentBinaryLabelmapFromArray(
            voxels.astype(np.uint8), node, segment_id, self.volume
        )

    def voxels(self, node, segment_id=None):
        """A segment on the scan's grid, through Slicer's own export. By default the last one."""
        segment_id = segment_id or segment_ids(node)[-1]
        return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, self.volume) > 0

    def dice(self, node):
        return dice(self.voxels(node), self.truth)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def segment_ids(node):
    return list(node.GetSegmentation().GetSegmentIDs())


def get_tag(node, name):
    """Of the first segment."""
    value = vtk.reference("")
    node.GetSegmentation().GetNthSegment(0).GetTag(name, value)
    return value.get()


def find_earlier_versions():
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if "earlier version" in node.GetName()]


def get_world_surface(node, segment_id=None):
    surface = vtk.vtkPolyData()
    logic = slicer.modules.segmentations.logic()
    logic.GetSegmentClosedSurfaceRepresentation(node, segment_id or segment_ids(node)[-1], surface, True)
    return surface


def get_vertices(surface):
    return vtk_to_numpy(surface.GetPoints().GetData())


def compute_distance(surface, ras):
    measure = vtk.vtkImplicitPolyDataDistance()
    measure.SetInput(surface)
    return abs(measure.EvaluateFunction(ras))


def add_rigid_transform(degrees=12, shift=(20, -35, 14)):
    motion = vtk.vtkTransform()
    motion.Translate(shift)
    motion.RotateWXYZ(degrees, 1, 0.3, 0.5)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(motion.GetMatrix())
    return node


def add_warp(centre):
    """A thin-plate spline that pushes the centre 4 mm aside."""
    corners = [centre + 70 * np.array(signs) - 35 for signs in np.ndindex(2, 2, 2)]
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    for setter, moved in ((spline.SetSourceLandmarks, 0), (spline.SetTargetLandmarks, 4)):
        points = vtk.vtkPoints()
        for point in (*corners, centre + moved * np.array([1, 0, 0])):
            points.InsertNextPoint(point)
        setter(points)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformToParent(spline)
    return node
