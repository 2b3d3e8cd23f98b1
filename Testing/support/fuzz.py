"""Feeds seeded damage to every reader: `python -m support.fuzz FOLDER ROUNDS [SEED]`, from Testing.

It runs in a process of its own, as a crash in a C++ library would take pytest with it.
The last line that it prints names the file that it was reading.
"""

import faulthandler
import random
import re
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from engine.io.test_points import FCSV
from engine.io.test_surfaces import save_mesh
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.formats import RESULT_SUFFIXES
from prostate_ssm.io.images import read_image
from prostate_ssm.io.model_file import read_model_file, write_model_file
from prostate_ssm.io.points import write_points
from prostate_ssm.io.process_state import suppress_native_output
from prostate_ssm.io.results import write_result
from prostate_ssm.io.tables import read_table
from support import samples

HANG_SECONDS = 30
NUMBERS = [b"0", b"-1", b"7", b"70000", b"4000000000", b"1e308", b"nan", b"", b"x"]


def read_list(path):
    return [(row.resolve_path("file"), row.parse_number("seconds")) for row in read_table(path, ["file"])]


def iter_valid_files(directory):
    """Each small valid file, with the call that reads it."""
    grid = samples.create_scan(spacing=(4, 4, 10), size=(14, 12, 5))
    slices = samples.write_series(directory / "series", grid)
    yield slices[2], lambda path: read_image(path.parent)
    (directory / "enhanced").mkdir()
    yield samples.write_enhanced(directory / "enhanced/mr.dcm", grid), read_image
    for suffix in (".nii", ".nii.gz", ".nrrd", ".mha"):
        sitk.WriteImage(grid, directory / f"scan{suffix}")
        yield directory / f"scan{suffix}", read_image
    for suffix in RESULT_SUFFIXES:
        path = directory / f"gland{suffix}"
        write_result(samples.create_result(resolution=6), path, read_image(slices[0]), slices[0])
        yield path, read_contour
    for suffix in (".stl", ".ply", ".vtk", ".vtp"):
        yield (
            save_mesh(directory / f"text{suffix}", samples.create_gland_mesh(resolution=5), text=True),
            read_contour,
        )
    outlines = samples.create_circles(20, [0, 4, 8], corners=5)
    yield samples.write_rtstruct(directory / "rs.dcm", {"Prostate": outlines}), read_contour
    write_points(directory / "a.mrk.json", PointSet(np.eye(3), ["apex", "base", "posterior"]))
    (directory / "a.fcsv").write_text(FCSV)
    yield from ((directory / name, read_contour) for name in ("a.mrk.json", "a.fcsv"))
    (directory / "list.csv").write_text('Title\ncase;file;seconds\n007;"a b.nii";1,5\n8;c.nii;2\n')
    yield directory / "list.csv", read_list
    write_model_file(directory / "model.npz", {"method": "boundary-ssm"}, {"mean": np.ones((3, 4))})
    yield directory / "model.npz", read_model_file


def corrupt_content(content, rng):
    start = rng.randrange(min(len(content), rng.choice([400, 2000, len(content)])))
    end = start + rng.choice([1, 1, 2, 4, 30])
    numbers = list(re.finditer(rb"-?\d[\d.]*", content))
    match rng.randrange(5):
        case 0:
            return content[:start]
        case 1:
            return content[:start] + rng.choice([b"", content[start:end] * 2]) + content[end:]
        case 2 if numbers:
            number = rng.choice(numbers[: rng.choice([20, len(numbers)])])
            return content[: number.start()] + rng.choice(NUMBERS) + content[number.end() :]
        case _:
            filler = rng.choice([rng.randbytes(end - start), b"\xff" * (end - start), bytes(end - start)])
            return content[:start] + filler + content[end:]


def main(directory, rounds, seed="0"):
    refused = 0
    for path, read in list(iter_valid_files(Path(directory))):
        content = path.read_bytes()
        read(path)
        # Each bad file of these kinds costs a new helper process.
        for number in range(int(rounds) // (12 if path.suffix in (".ply", ".vtk", ".vtp") else 1)):
            print(path, number, flush=True)
            path.write_bytes(corrupt_content(content, random.Random(f"{seed} {path.name} {number}")))
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.stdout)
            try:
                read(path)
            except InputError as error:
                assert len(str(error).splitlines()) == 1, error
                refused += 1
        path.write_bytes(content)
    print("refused", refused)


if __name__ == "__main__":
    with suppress_native_output():
        main(*sys.argv[1:])
