"""Reading and writing, cohort throughput and memory, and one very large scan. Memory needs Linux.

python benchmarks/cohort.py                        about a minute
python benchmarks/cohort.py --scans 500 --large    about ten minutes
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.geometry.grid import compute_mask_volume_ml, find_bounding_box
from prostate_ssm.validation.accuracy_table import format_markdown_table
from protocol import OUTPUT, create_parser

LARGE_SIZE = (1024, 1024, 200)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--scans", type=int, default=30, help="size of the cohort whose memory is watched")
    parser.add_argument("--large", action="store_true", help="also segment a 1024 x 1024 x 200 scan")
    arguments = parser.parse_args()
    cases = [case for case in pssm.read_cases(arguments.data) if case.image_path]
    OUTPUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=OUTPUT) as scratch:
        directory = Path(scratch)
        print_table(["Step", "Median ms"], measure_file_times(cases[::8], arguments.data, directory))
        print_table(["Cohort of whole scans", "Seconds a scan"], measure_throughput(cases[::4], directory))
        print_table(
            ["Scans done", "MB, all processes"], measure_cohort_memory(cases[::8], arguments.scans, directory)
        )
        if arguments.large:
            columns = ["1024 × 1024 × 200", "Peak MB", "Seconds", "mL", "mL at the original size"]
            print_table(columns, measure_large_scan(cases[0], directory))


def print_table(columns: list[str], rows: Iterator[list[object]]) -> None:
    print(format_markdown_table(columns, [list(map(str, row)) for row in rows]), end="\n\n", flush=True)


def measure_median_ms(work: Callable[..., object], calls: list[tuple]) -> str:
    times = []
    for arguments in calls:
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return f"{1000 * statistics.median(times):.0f}"


def measure_file_times(cases: list[LabelledCase], data: Path, directory: Path) -> Iterator[list[object]]:
    """Processor time, once the libraries are loaded."""
    yield ["Read a .nii.gz scan", measure_median_ms(pssm.read_image, [(case.image_path,) for case in cases])]
    series = data / "formats" / "dicom_mr"
    yield ["Read a DICOM series of 19 slices", measure_median_ms(pssm.read_image, [(series,)] * 5)]
    image = pssm.read_image(series)
    result = pssm.segment(image)
    for suffix in (".seg.nrrd", ".nii.gz", ".stl", ".dcm", ".rtstruct.dcm"):
        calls = [(result, directory / f"{number}{suffix}", image, series) for number in range(5)]
        yield [f"Write {suffix}", measure_median_ms(pssm.write_result, calls)]
    calls = [(result, directory / f"{number}.pdf", image) for number in range(5)]
    yield ["Write a report", measure_median_ms(pssm.write_report, calls)]


def start_segment(*words: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "prostate_ssm", "segment", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def finish(process: subprocess.Popen[bytes]) -> None:
    if process.wait():
        sys.exit(f"Failed: {process.args!r}")


def measure_throughput(cases: list[LabelledCase], directory: Path) -> Iterator[list[object]]:
    for label, options in (("with pictures", []), ("without pictures", ["--no-pictures"])):
        start = time.perf_counter()
        finish(start_segment(*(case.image_path for case in cases), "-o", directory / label, *options))
        yield [f"{len(cases)} scans, {label}", f"{(time.perf_counter() - start) / len(cases):.2f}"]


def read_memory_mb(process: int, field: str) -> float:
    """VmRSS (now) or VmHWM (the peak) of a process and its children together."""
    with suppress(OSError):
        found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
        children = " ".join(path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children"))
        own = int(found[1]) / 1024 if found else 0.0
        return own + sum(read_memory_mb(int(child), field) for child in children.split())
    return 0.0


def measure_cohort_memory(cases: list[LabelledCase], count: int, directory: Path) -> Iterator[list[object]]:
    """Real scans, cropped to 30 mm around the gland and repeated, with pictures."""
    (directory / "scans").mkdir()
    for number in range(count):
        path = directory / "scans" / f"{number:04}.nii"
        if number >= len(cases):
            image = sitk.ReadImage(directory / "scans" / f"{number % len(cases):04}.nii")
            image.SetOrigin(np.add(image.GetOrigin(), number).tolist())  # An exact copy would be skipped.
            sitk.WriteImage(image, path)
            continue
        image = cases[number].read_image()
        box = find_bounding_box(sitk.GetArrayFromImage(cases[number].read_mask()))[::-1]
        margins = [round(30 / step) for step in image.GetSpacing()]
        crop = [slice(max(span.start - by, 0), span.stop + by) for span, by in zip(box, margins, strict=True)]
        sitk.WriteImage(image[crop], path)
    process = start_segment(directory / "scans", "-o", directory / "cohort")
    samples: list[list[float]] = [[] for _ in range(5)]
    while process.poll() is None:
        done = len(list(directory.glob("cohort/*.nrrd")))
        if 0 < done < count:
            samples[done * 5 // count].append(read_memory_mb(process.pid, "VmRSS"))
        time.sleep(0.1)
    finish(process)
    for fifth, sizes in enumerate(samples):
        if sizes:
            yield [f"{fifth * count // 5} to {(fifth + 1) * count // 5}", f"{statistics.median(sizes):.0f}"]


def measure_large_scan(case: LabelledCase, directory: Path) -> Iterator[list[object]]:
    """A real scan, interpolated to the large size over the same field of view."""
    image = case.read_image()
    original_ml = pssm.segment(image).volume_ml
    steps = (np.array(image.GetSize()) - 1) * image.GetSpacing() / (np.array(LARGE_SIZE) - 1)
    place = {"outputOrigin": image.GetOrigin(), "outputDirection": image.GetDirection()}
    large = sitk.Resample(image, size=LARGE_SIZE, outputSpacing=steps.tolist(), **place)
    for name, pixel_type in (
        ("int16", sitk.sitkInt16),
        ("float32", sitk.sitkFloat32),
        ("float64", sitk.sitkFloat64),
    ):
        sitk.WriteImage(sitk.Cast(large, pixel_type), directory / "large.nii")
        start, peak_mb = time.perf_counter(), 0.0
        process = start_segment(directory / "large.nii", "-o", directory / f"{name}.seg.nrrd")
        while process.poll() is None:
            peak_mb = max(peak_mb, read_memory_mb(process.pid, "VmHWM"))
            time.sleep(0.02)
        finish(process)
        seconds = time.perf_counter() - start
        found_ml = compute_mask_volume_ml(pssm.read_contour(directory / f"{name}.seg.nrrd").shape)
        yield [name, f"{peak_mb:.0f}", f"{seconds:.1f}", f"{found_ml:.1f}", f"{original_ml:.1f}"]


if __name__ == "__main__":
    main()
