"""Make the tutorial's screenshots, by clicking in desktop Slicer.

SLICER_EXECUTABLE=/path/to/Slicer python docs/screenshots.py [--data ../shared/data]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SCREENSHOTS = ROOT / "Resources" / "Screenshots"
CASE = "Prostate3T-01-0002"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    data = parser.parse_args().data.resolve()
    sys.path.insert(0, str(ROOT / "Testing"))
    from desktop.launch import run_in_slicer

    with tempfile.TemporaryDirectory() as directory:
        code = f"import runpy; runpy.run_path({str(Path(__file__).resolve())!r})['take_all']({str(data)!r})"
        done = run_in_slicer(code, Path(directory))
    if done.returncode:
        sys.exit(done.stdout)


def take_all(data):
    from desktop import logged_errors
    from desktop.user import User

    with logged_errors.collect_errors() as found:
        user = User(1366, 768)
        for chapter in (capture_automatic_and_compare, capture_corrections, from_points):
            chapter(user, load(user, Path(data)))
        finish(user, Path(data))
    assert not found, found


def load(user, data):
    import slicer

    from host.scans import Scan

    slicer.mrmlScene.Clear()
    scan = Scan(data / "mri" / f"{CASE}_t2.nii.gz", data / "mri" / f"{CASE}_mask.nii.gz", CASE)
    user.views["3D"].node.SetBoxVisible(False)
    user.views["3D"].node.SetAxisLabelsVisible(False)
    user.wait()
    return scan


def save_screenshot(user, name):
    user.screenshot(SCREENSHOTS / f"{name}.png")


def capture_automatic_and_compare(user, scan):
    panel = user.panel
    user.press(panel.automatic.ui.segmentButton)
    user.type(panel.measurements.ui.psaEdit, "6.5")
    save_screenshot(user, "automatic")

    reference = scan.add_drawn("NCI-ISBI reference")
    reference.GetSegmentation().GetNthSegment(0).SetColor(1, 1, 1)
    reference.GetDisplayNode().SetVisibility2DFill(False)
    user.choose(panel.compare.ui.referenceCombo, "NCI-ISBI reference: Prostate")
    user.press(panel.compare.ui.compareButton)
    user.press(panel.compare.ui.worstButton)
    save_screenshot(user, "errors")
    panel.ui.compareBox.collapsed = True
    user.reach(panel.input.ui.volumeSelector)


def capture_corrections(user, scan):
    """A point where the result is farthest from the reference on the middle slice, which is then kept."""
    from host.scans import TO_RAS, compute_distance, get_world_surface
    from prostate_ssm.segmenting.refine import slice_outlines

    user.press(user.panel.automatic.ui.segmentButton)
    user.press(user.panel.points.ui.placeButton)
    outline = slice_outlines(scan.mask, scan.surface.centroid)[0] * TO_RAS
    for _ in range(3):
        result = get_world_surface(user.panel.case.output.segmentation)
        user.click(max(outline, key=lambda point, result=result: compute_distance(result, point)))
    user.press(user.panel.points.ui.keepButton)
    save_screenshot(user, "corrections")
    user.keys("Esc")


def from_points(user, scan):
    from host.scans import TO_RAS
    from prostate_ssm.geometry.mesh_queries import compute_section
    from ProstateSSMSegmenterLib.scene import views

    def sample_outline(view, axis, count):
        """Places on the reference's outline, spread around the plane through its centre."""
        outline = compute_section(scan.surface, axis, scan.surface.centroid[axis])[:, 0]
        first, second = np.delete(outline - scan.surface.centroid, axis, 1).T
        for angle in (np.arange(count) + 0.5) * 2 * np.pi / count:
            user.click(outline[np.cos(np.arctan2(second, first) - angle).argmax()] * TO_RAS, view)

    views.centreOn(scan.surface.vertices, scan.volume)
    user.press(user.panel.points.ui.placeButton)
    midline = scan.surface.centroid[0] * TO_RAS[0]
    for number, (_, anterior, superior) in enumerate(scan.landmarks):
        if number == 2:
            save_screenshot(user, "landmarks")
        user.click([midline, anterior, superior], "Yellow")
    sample_outline("Green", 1, 4)
    sample_outline("Red", 2, 4)
    user.keys("Esc")
    user.press(user.panel.measurements.ui.diametersCheck)
    save_screenshot(user, "points")


def finish(user, data):
    import SimpleITK as sitk
    import slicer
    from DICOMLib import DICOMUtils

    from host.dicom import load_series
    from support.samples import write_series

    slicer.mrmlScene.Clear()
    user.views["3D"].node.SetBoxVisible(False)
    user.views["3D"].node.SetAxisLabelsVisible(False)
    image = sitk.Cast(sitk.ReadImage(data / "mri" / f"{CASE}_t2.nii.gz"), sitk.sitkUInt16)
    with tempfile.TemporaryDirectory() as directory, DICOMUtils.TemporaryDICOMDatabase():
        for path in write_series(
            Path(directory, "t2"), image, PatientName=CASE, PatientID=CASE, PatientBirthDate=""
        ):
            path.rename(path.with_suffix(".dcm"))
        load_series(Path(directory, "t2"))
        user.wait()
        panel = user.panel
        user.press(panel.automatic.ui.zonesCheck)
        user.press(panel.automatic.ui.segmentButton)
        user.type(panel.measurements.ui.psaEdit, "6.5")
        user.type(panel.finish.ui.reviewerEdit, "Demo")
        user.press(panel.finish.ui.signButton)
        user.choose(panel.finish.ui.formatCombo, "RTSTRUCT")
        save_screenshot(user, "finish")


if __name__ == "__main__":
    main()
