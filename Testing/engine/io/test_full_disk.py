import subprocess
import sys
from pathlib import Path

import pytest


def test_every_writer_fails_on_a_full_disk_and_leaves_all_as_it_was(tmp_path):
    pytest.importorskip("resource")
    command = [sys.executable, "-m", "support.full_disk", str(tmp_path)]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
