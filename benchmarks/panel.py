"""Time each feature through the panel and the logic class, in the test host, on a small and a large input.

python benchmarks/panel.py [--reruns 200] [--cpu-time]

The host draws its four views in software, which counts in every figure for the panel.
"""

import gc
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import SimpleITK as sitk

from protocol import OUTPUT, create_parser

ROOT = Path(__file__).resolve().parents[1]
CASE = "Prostate3T-01-0002"
LARGE_SIZE = (640, 640, 100)
sys.path.insert(0, str(ROOT / "Testing"))


class Timings:
    def __init__(self, clock):
        self.clock = clock
        self.column = ""
        self.samples = defaultdict(lambda: defaultdict(list))

    def add(self, feature, seconds):
        self.samples[feature][self.column].append(seconds)

    @contextmanager
    def measure(self, feature):
        start = self.clock()
        yield
        self.add(feature, self.clock() - start)

    def print(self):
        columns = list(next(iter(self.samples.values())))
        print(f"| Median, ms | {' | '.join(columns)} |\n| --- |{' --- |' * len(columns)}")
        for feature, by_column in self.samples.items():
            cells = (
                f"{1000 * median(by_column[column]):.0f}" if by_column[column] else "–" for column in columns
            )
            print(f"| {feature} | {' | '.join(cells)} |")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--reruns", type=int, default=0, help="follow memory and nodes over reruns instead")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; adds up all threads")
    arguments = parser.parse_args()

    import host

    host.start()
    import slicer

    from host import logged_errors
    from host.scans import Scan
    from host.user import User
    from ProstateSSMSegmenter import ProstateSSMSegmenterLogic

    small = [arguments.data / "mri" / f"{CASE}_{part}.nii.gz" for part in ("t2", "mask")]
    timings = Timings(time.process_time if arguments.cpu_time else time.perf_counter)
    with logged_errors.collect_errors() as found:
        user, logic = User(host.open_window()), ProstateSSMSegmenterLogic()
        if arguments.reruns:
            measure_reruns(user, logic, Scan(*small), arguments.reruns)
        else:
            for paths, points in ((small, 5), (enlarge_files(small), 500)):
                slicer.mrmlScene.Clear()
                scan = Scan(*paths)
                timings.column = f"{'×'.join(map(str, scan.mask.GetSize()))} voxels, {points} points"
                time_panel(user, scan, points, timings)
                slicer.util.selectModule("SegmentEditor")
                time_logic(logic, scan, points, timings)
                slicer.util.selectModule("ProstateSSMSegmenter")
            timings.print()
    if found:
        sys.exit("\n".join(found))


def enlarge_files(paths):
    OUTPUT.mkdir(exist_ok=True)
    for path, interpolator in zip(paths, (sitk.sitkLinear, sitk.sitkNearestNeighbor), strict=True):
        image = sitk.ReadImage(path)
        large = OUTPUT / f"large-{path.name.split('.')[0]}.nrrd"
        sitk.WriteImage(
            sitk.Expand(image, (np.array(LARGE_SIZE) // image.GetSize()).tolist(), interpolator), large
        )
        yield large


def create_points(scan, count):
    from host.scans import TO_RAS

    return (
        scan.sample_edge_points(count - 3) if count < 90 else scan.operator.trace_manually(count - 3) * TO_RAS
    )


def time_panel(user, scan, count, timings):
    import slicer

    panel = user.panel
    user.wait()
    with timings.measure("Panel: first Segment on a scan, to a visible result"):
        user.press(panel.automatic.ui.segmentButton)
    for _ in range(2):
        with timings.measure("Panel: Segment again"):
            user.press(panel.automatic.ui.segmentButton)
    user.press(panel.automatic.ui.zonesCheck)
    with timings.measure("Panel: Segment with zones"):
        user.press(panel.automatic.ui.segmentButton)
    user.press(panel.points.ui.placeButton)
    for landmark in scan.landmarks:
        with timings.measure("Panel: a click on a gland with zones"):
            user.click(landmark)
    for button in (panel.points.ui.placeButton, panel.points.ui.clearButton, panel.automatic.ui.zonesCheck):
        user.press(button)
    user.press(panel.automatic.ui.segmentButton)
    with timings.measure("Panel: go to the least certain spot"):
        user.press(panel.points.ui.uncertainButton)
    for landmark in scan.landmarks[:2]:
        user.click(landmark)
    for kind in ("correcting a result", "from landmarks"):
        if kind == "from landmarks":
            user.press(panel.points.ui.clearButton)
            user.choose(panel.output.ui.outputSelector, "New segmentation")
            user.press(panel.points.ui.placeButton)
            for landmark in scan.landmarks[:2]:
                user.click(landmark)
        user.click(scan.landmarks[2])
        user.keys("Esc")
        with slicer.util.NodeModify(panel.case.fit.points):
            for number, point in enumerate(create_points(scan, count), 4):
                panel.case.fit.points.AddControlPoint(point, str(number))
        user.wait()
        for step in range(3):
            drag(user, scan.landmarks[2] + [0, -3.5 * (step % 2), 0], 3.5 * (-1) ** (step + 1), kind, timings)
        assert not panel.context.contouring.problem, panel.context.contouring.problem
        for button in (panel.points.ui.undoButton, panel.points.ui.redoButton) * 2:
            with timings.measure(f"Panel: undo or redo, {kind}"):
                user.press(button)

    with tempfile.TemporaryDirectory() as panel.context.settings.exportFolder:
        panel.context.reviewer = "Simulated"
        for name in ("sign", "export") * 3:
            with timings.measure(f"Panel: {name}"):
                user.press(getattr(panel.finish.ui, f"{name}Button"))
    for name in ("A", "B"):
        scan.add_drawn(name, np.roll(scan.truth, 2 * (name == "B"), 2)).SetDisplayVisibility(False)
    for name in "ABABA":
        user.choose(panel.compare.ui.referenceCombo, f"{name}: Prostate")
        with timings.measure("Panel: compare, with error colours"):
            user.press(panel.compare.ui.compareButton)
        user.press(panel.compare.ui.compareButton)
    for name in ("A", "B"):
        user.tick(panel.consensus.ui.contourList, f"{name}: Prostate")
    with timings.measure("Panel: consensus of two"):
        user.press(panel.consensus.ui.consensusButton)
    slider = user.reach(panel.shapeModes.ui.modeSlider1)
    for step in range(3):
        with timings.measure("Panel: move a shape slider"):
            slider.setValue(slider.value + 1 + step)
            user.wait()


def drag(user, start, mm, kind, timings):
    drawn = []
    connection = user.views["Red"].drawn.connect(lambda: drawn.append(timings.clock()))
    moved = None
    for _ in user.drag(start, start + np.array([0, mm, 0]), steps=7):
        user.wait()
        if moved:
            timings.add(f"Panel: drag event to redrawn slice, {kind}", drawn[0] - moved)
            timings.add(f"Panel: drag event to all four views, {kind}", timings.clock() - moved)
        drawn.clear()
        moved = timings.clock()
    timings.add(f"Panel: release to refitted, measured and redrawn, {kind}", timings.clock() - moved)
    user.views["Red"].drawn.disconnect(connection)


def time_logic(logic, scan, count, timings):
    import slicer

    points, reference = scan.add_points(), slicer.util.getNode("A")
    with slicer.util.NodeModify(points):
        for point in create_points(scan, count):
            points.AddControlPoint(point)
    automatic = logic.segment(scan.volume)
    for name, call in {
        "segment": lambda: logic.segment(scan.volume),
        "fitPoints": lambda: logic.fitPoints(points, scan.volume, "mri"),
        "refine": lambda: logic.refine(automatic, points),
        "measure": lambda: logic.measure(automatic, 6.5),
        "compare": lambda: logic.compare(automatic, reference),
        "errorSurface": lambda: logic.errorSurface(automatic, reference),
        "consensus": lambda: logic.consensus([automatic, reference]),
    }.items():
        with timings.measure(f"Logic: {name}"):
            call()


def measure_reruns(user, logic, scan, count):
    """Each rerun segments, places a point and undoes it in the panel, then fits through the logic class."""
    import slicer

    points = scan.add_points(5)
    print("| Reruns | Resident memory (MB) | Nodes |\n| --- | --- | --- |")
    for done in range(1, count + 1):
        user.keys("A")
        user.keys("P")
        user.click(scan.landmarks[2])
        user.keys("Esc")
        user.keys("Z")
        logic.fitPoints(points)
        if done == 10 or done % 50 == 0 or done == count:
            gc.collect()
            resident_kb = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
            print(
                f"| {done} | {resident_kb / 1024:.0f} | {slicer.mrmlScene.GetNumberOfNodes()} |", flush=True
            )


if __name__ == "__main__":
    main()
