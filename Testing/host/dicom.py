"""What the DICOM module leaves behind when it loads a series."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import slicer

import host
from host import files

_LABEL_MAP, _SINGLE_FILE = 1, 4  # vtkSlicerVolumesLogic's loading options.


class DicomDatabase:
    """The members of ctkDICOMDatabase that the module and its tests use."""

    isOpen = True

    def __init__(self):
        self._headers = {}
        self._folder = tempfile.TemporaryDirectory(prefix="slicer-host-")

    def _add(self, path, copy_file):
        import pydicom

        if copy_file:
            path = shutil.copy(path, Path(self._folder.name, f"{len(self._headers)}.dcm"))
        header = pydicom.dcmread(path, stop_before_pixels=True)
        self._headers[header.SOPInstanceUID] = header

    def seriesForStudy(self, study):
        return tuple(
            {
                str(header.SeriesInstanceUID)
                for header in self._headers.values()
                if study == header.StudyInstanceUID
            }
        )

    def filesForSeries(self, series):
        return tuple(
            str(header.filename) for header in self._headers.values() if series == header.SeriesInstanceUID
        )

    def fileForInstance(self, uid):
        return str(self._headers[uid].filename) if uid in self._headers else ""

    def instanceValue(self, uid, tag):
        element = self._headers[uid].get(tuple(int(part, 16) for part in tag.split(",")))
        if element is None or element.is_empty:
            return ""
        return "\\".join(map(str, element.value)) if element.VM > 1 else str(element.value)


def load_series(directory):
    """Load a folder of one series, and name, mark and file its volume as Slicer's DICOM module does."""
    import pydicom

    paths = sorted(Path(directory).glob("*.dcm"))
    headers = [pydicom.dcmread(path, stop_before_pixels=True) for path in paths]
    first = headers[0]
    if host.IN_DESKTOP_SLICER:
        return _load_in_desktop_slicer(directory, first.SeriesInstanceUID)
    slicer.app.dicomDatabase()._headers.update({header.SOPInstanceUID: header for header in headers})
    volume = files.load_volume(paths[0], f"{first.SeriesNumber}: {first.SeriesDescription}")
    if first.SOPClassUID == pydicom.uid.EnhancedUSVolumeStorage:  # Its loader keeps no header.
        volume.SetName(f"{first.SeriesNumber}: US {first.SeriesDescription} [{first.InstanceNumber}]")
        return volume
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(header.SOPInstanceUID for header in headers))
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    hierarchy.SetItemUID(item, "DICOM", first.SeriesInstanceUID)
    for keyword in ("Modality", "FrameOfReferenceUID"):
        hierarchy.SetItemAttribute(item, f"DICOM.{keyword}", first.get(keyword, ""))
    slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(
        hierarchy, first.PatientID, first.StudyInstanceUID, first.SeriesInstanceUID
    )
    return volume


def _load_in_desktop_slicer(directory, series_uid):
    from DICOMLib import DICOMUtils

    DICOMUtils.importDicom(str(directory))
    nodes = map(slicer.mrmlScene.GetNodeByID, DICOMUtils.loadSeriesByUID([series_uid]))
    return next(node for node in nodes if node and node.IsA("vtkMRMLScalarVolumeNode"))


def load_seg(path):
    """Load a DICOM SEG as Slicer's plugin does: through dcmqi, with each description in a tag."""
    import pydicom

    header = pydicom.dcmread(path, stop_before_pixels=True)
    if host.IN_DESKTOP_SLICER:
        from DICOMLib import DICOMUtils

        DICOMUtils.importDicom(str(Path(path).parent))
        nodes = map(slicer.mrmlScene.GetNodeByID, DICOMUtils.loadSeriesByUID([header.SeriesInstanceUID]))
        return next(node for node in nodes if node and node.IsA("vtkMRMLSegmentationNode"))
    slicer.app.dicomDatabase()._headers[header.SOPInstanceUID] = header
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", header.SeriesDescription)
    node.CreateDefaultDisplayNodes()
    with tempfile.TemporaryDirectory() as directory:
        converter = Path(sys.executable).with_name("segimage2itkimage")
        command = [converter, "--inputDICOM", path, "--outputDirectory", directory, "--mergeSegments"]
        subprocess.run(command, check=True, capture_output=True)
        for number, layer in enumerate(
            json.loads(Path(directory, "meta.json").read_bytes())["segmentAttributes"], 1
        ):
            _import_layer(node, Path(directory, f"{number}.nrrd"), layer)
    node.SetAttribute("DICOM.instanceUIDs", header.SOPInstanceUID)
    return node


def _import_layer(node, path, attributes):
    first_index = node.GetSegmentation().GetNumberOfSegments()
    labels = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "labels", _LABEL_MAP | _SINGLE_FILE)
    labels.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeLabels")
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(labels, node)
    slicer.mrmlScene.RemoveNode(labels)
    for index, values in enumerate(attributes, first_index):
        segment = node.GetSegmentation().GetNthSegment(index)
        segment.SetName(values["SegmentLabel"])
        segment.SetTag("Description", values["SegmentDescription"])
