"""Time the worklist through the panel, and follow its memory and node count.

python benchmarks/worklist.py [--cases 200] [--listed 2500]

It runs in the desktop Slicer that SLICER_EXECUTABLE names, or else in the test host.
"""

import gc
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))


def main():
    from desktop.launch import VARIABLE, run_in_slicer
    from prostate_ssm.cohort.run import segment_cohort
    from protocol import create_parser

    parser = create_parser(__doc__)
    parser.add_argument("--cases", type=int, default=200, help="how many to accept, one after another")
    parser.add_argument("--listed", type=int, default=2500, help="the length of the long list")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        directory = Path(name)
        segment_cohort(sorted(arguments.data.glob("mri/*_t2.nii.gz")), directory / "real", pictures=False)
        for copy, count in (("short", arguments.cases), ("long", arguments.listed)):
            replicate_cases(shutil.copytree(directory / "real", directory / copy), count)
        if os.environ.get(VARIABLE):
            code = f"import runpy; runpy.run_path({__file__!r})['measure']({name!r}, {arguments.cases})"
            print(run_in_slicer(code, directory).stdout)
        else:
            measure(name, arguments.cases)


def replicate_cases(directory, count):
    """The real cases again and again, each time with a record and a result file of its own."""
    from prostate_ssm.cohort.store import create_id, open_store
    from prostate_ssm.cohort.table import update_table

    with open_store(directory) as store:
        real = [record for record in store.records.values() if record.file]
        for number in range(len(real), count):
            record, name = real[number % len(real)], f"case-{number:04}"
            shutil.copy(directory / record.file, directory / f"{name}.seg.nrrd")
            store.commit(replace(record, id=create_id(name), name=name, case=name, file=f"{name}.seg.nrrd"))
        update_table(store)


def measure(name, count):
    import host

    host.start()
    import slicer

    if host.IN_DESKTOP_SLICER:
        from desktop.user import User

        user = User()
    else:
        from host.user import User

        user = User(host.open_window())
    panel, bar, ui = user.panel, user.panel.bar.ui, user.panel.worklist.ui
    panel.context.reviewer = "benchmark"

    def time_button(button):
        """From the press until the views are drawn: by the clock, and in CPU time of all threads."""
        user.wait()
        start = time.perf_counter(), time.process_time()
        button.click()
        for view in user.views.values():
            view.widget.forceRender() if host.IN_DESKTOP_SLICER else view.pixels
        seconds = time.perf_counter() - start[0], time.process_time() - start[1]
        assert not (bar.errorLabel.text or bar.problemLabel.text or ui.errorLabel.text)
        return seconds

    def report(title, times):
        wall, cpu = zip(*times, strict=True)
        print(f"| {title} | {len(wall)} | {median(wall):.2f} | {max(wall):.2f} | {median(cpu):.2f} |")

    def reopen(cohort):
        user.wait()
        ui.closeButton.click()
        ui.resultsEdit.text = str(Path(name, cohort))
        return time_button(ui.openButton)

    print("| Seconds | Times | Median | Slowest | Median CPU |\n| --- | --- | --- | --- | --- |")
    report("First opening of a session, to the first case", [reopen("real")])
    report("Next", [time_button(bar.nextButton) for _ in range(panel.context.worklist.size - 1)])
    report("Open the long list, to its first case", [reopen("long") for _ in range(5)])
    report("Accept and next in the long list", [time_button(bar.acceptButton) for _ in range(10)])
    reopen("short")
    times, memory = [], []
    for done in range(1, count + 1):
        times.append(time_button(bar.acceptButton))
        if done == 10 or done % 50 == 0:
            gc.collect()
            resident_kb = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
            memory.append(f"| {done} | {resident_kb / 1024:.0f} | {slicer.mrmlScene.GetNumberOfNodes()} |")
    report("Accept and next", times)
    print("\n| Cases | Resident memory (MB) | Nodes |\n| --- | --- | --- |", *memory, sep="\n", flush=True)
    user.wait()
    ui.closeButton.click()


if __name__ == "__main__":
    main()
