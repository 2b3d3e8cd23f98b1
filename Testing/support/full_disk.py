"""Runs every writer with too little room: `python -m support.full_disk FOLDER`, from Testing.

The limit on a file's size holds for a whole process, so this needs one of its own.
"""

import resource
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np

from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.formats import RESULT_SUFFIXES
from prostate_ssm.io.images import read_image
from prostate_ssm.io.model_file import write_model_file
from prostate_ssm.io.points import write_points
from prostate_ssm.io.results import write_result
from prostate_ssm.io.tables import write_table
from prostate_ssm.reporting.figure import create_titled_figure, save_figure
from support import samples


def iter_writers(directory):
    samples.write_series(directory / "t2", samples.create_scan(spacing=(4, 4, 10), size=(14, 12, 5)))
    gland, image = samples.create_result(resolution=12), read_image(directory / "t2")
    for suffix in (*RESULT_SUFFIXES, ".rtstruct.dcm"):
        yield suffix, partial(write_result, gland, grid=image, source=directory / "t2")
    for suffix in (".png", ".jpg", ".pdf", ".svg"):
        yield suffix, partial(save_figure, create_titled_figure("Title", 3, 1))
    yield ".mrk.json", partial(write_points, points=PointSet(np.eye(3), ["a", "b", "c"]))
    yield ".npz", partial(write_model_file, metadata={}, arrays={"mean": np.ones(500)})
    yield ".csv", partial(write_table, columns=["case"], rows=[{"case": "a" * 200}])


def main(directory):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    for suffix, write in iter_writers(directory):
        write(path := directory / f"a{suffix}")
        good, before = path.read_bytes(), set(directory.rglob("*"))
        # New UIDs differ in length.
        for room, target in (
            (len(good) - 1 - 40 * ("dcm" in suffix), path),
            (50, directory / "b/c" / path.name),
        ):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
            try:
                write(target, overwrite=True)
            except OSError as error:
                assert str(error).startswith(f"{target} could not be written"), error
            else:
                raise AssertionError(f"{target} seemed to be written")
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            assert (path.read_bytes(), set(directory.rglob("*"))) == (good, before), target


if __name__ == "__main__":
    main(Path(sys.argv[1]))
