"""Behaviour that differs on Windows: wildcards, device names, permissions and child processes."""

import argparse
import importlib
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from prostate_ssm.cohort.store import open_store
from prostate_ssm.datasets.names import assign_file_names
from prostate_ssm.datasets.scans import CohortScan
from prostate_ssm.errors import InputError, MissingPackageError
from prostate_ssm.io.file_lock import acquire_file_lock


@pytest.mark.parametrize(
    ("command", "destination", "options"),
    [("segment", "images", []), ("consensus", "contours", []), ("plan_study", "cases", ["--observers", "A"])],
)
def test_commands_expand_wildcards(tmp_path, command, destination, options):
    (directory := tmp_path / "scans [new]").mkdir()
    for name in ("b.nii.gz", "a.nii.gz", "c.txt"):
        (directory / name).touch()
    parser = argparse.ArgumentParser()
    importlib.import_module(f"prostate_ssm.cli.{command}").add_arguments(parser)
    patterns = [str(directory / name) for name in ("*.nii.gz", "c.txt", "*.nrrd")]
    actual = getattr(parser.parse_args([*patterns, "-o", "out", *options]), destination)
    assert actual == [directory / name for name in ("a.nii.gz", "b.nii.gz", "c.txt", "*.nrrd")]


@pytest.mark.parametrize(
    ("case", "expected"),
    [("CON", "CON_"), ("nul.1", "nul_.1"), ("com3.seg", "com3_.seg_"), ("a.seg", "a.seg_"), ("cone", "cone")],
)
def test_no_result_is_named_as_a_device(case, expected):
    assert assign_file_names([CohortScan(Path("scan.nii"), case=case)], [""], []) == [expected]


def test_a_lock_is_exclusive_and_leaves_its_file_empty(tmp_path):
    with closing(acquire_file_lock(tmp_path / "lock")):
        assert acquire_file_lock(tmp_path / "lock") is None
    acquire_file_lock(tmp_path / "lock").close()
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [0]


def test_a_read_only_file_cannot_be_locked(tmp_path, monkeypatch):
    """SQLite falls back to this mode where an ACL denies writing, which `os.access` does not see."""
    (path := tmp_path / "lock").touch()
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: connect(f"{path.as_uri()}?mode=ro", uri=True))
    with pytest.raises(InputError, match="read-only"):
        acquire_file_lock(path)


def test_the_staging_directory_has_the_permissions_of_any_other(tmp_path):
    with open_store(tmp_path) as store:
        assert stat.S_IMODE(store.staging.stat().st_mode) == stat.S_IMODE(store.directory.stat().st_mode)


def test_workers_exit_when_the_run_is_killed(tmp_path):
    program = f"""
import pathlib, time
from prostate_ssm.cohort.pool import map_in_workers
from prostate_ssm.io.file_lock import acquire_file_lock

def hold_lock(name):
    lock = acquire_file_lock(pathlib.Path({str(tmp_path)!r}, name))
    print(name, flush=True)
    time.sleep(120)

list(map_in_workers(hold_lock, ["a", "b"], 2))
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment) as run:
        path = tmp_path / run.stdout.readline().decode().strip()
        was_locked = acquire_file_lock(path) is None
        run.kill()
    assert was_locked
    lock = acquire_file_lock(path, timeout_seconds=60)
    assert lock is not None
    lock.close()


def test_a_format_1_digest_names_the_package_that_it_lacks(monkeypatch):
    monkeypatch.delitem(sys.modules, "prostate_ssm.cohort.format_1", raising=False)
    monkeypatch.setitem(sys.modules, "joblib.hashing", None)
    with pytest.raises(MissingPackageError) as raised:
        importlib.import_module("prostate_ssm.cohort.format_1")
    assert raised.value.package.startswith("joblib")
