import subprocess
import sys
from pathlib import Path


def test_no_reader_crashes_hangs_or_makes_noise_on_damaged_files(tmp_path):
    command = [sys.executable, "-m", "support.fuzz", tmp_path, "60"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, ""), run.stdout[-500:]
    assert int(run.stdout.split()[-1]) > 500, "the damage is too mild to test anything"
