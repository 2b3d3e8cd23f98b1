"""The engine's commands, as the panel runs them in another process."""

import json
import locale
import sys
import threading
import time

import pytest

import host
from prostate_ssm.errors import ProstateSSMError
from prostate_ssm.progress import ignore_progress
from ProstateSSMSegmenterLib.logic import command
from ProstateSSMSegmenterLib.logic.command import Command


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """Puts a script in the engine's place. It is started through a launcher, as in Slicer."""
    if not host.IN_DESKTOP_SLICER:
        if sys.platform == "win32":
            pytest.skip("the stand-in for Slicer's launcher is a shell script")
        launcher = tmp_path / "launcher"
        launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
        launcher.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(launcher))

    def replace(script):
        (tmp_path / "prostate_ssm").mkdir()
        (tmp_path / "prostate_ssm/__init__.py").touch()
        (tmp_path / "prostate_ssm/__main__.py").write_text(script, encoding="utf-8")
        monkeypatch.setattr(command.prostate_ssm, "__file__", str(tmp_path / "prostate_ssm/__init__.py"))

    return replace


def test_stopping_ends_the_work_and_not_only_its_launcher(engine, tmp_path):
    engine(
        "import pathlib, time\nprint('progress 0.1 Working', flush=True)\n"
        "while not pathlib.Path('go').exists(): time.sleep(0.02)\npathlib.Path('report').touch()"
    )
    running, started = Command(), threading.Event()

    def follow():
        with pytest.raises(ProstateSSMError):
            running.follow(lambda *_: started.set())

    follower = threading.Thread(target=follow)
    follower.start()
    assert started.wait(60)
    running.stop()
    (tmp_path / "go").touch()
    follower.join(60)
    time.sleep(0.3)
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("code_page", ["cp1252", "cp932"])
def test_names_and_messages_survive_a_windows_code_page(tmp_path, monkeypatch, code_page):
    monkeypatch.setenv("PYTHONIOENCODING", code_page)
    monkeypatch.setattr(locale, "getencoding", lambda: code_page)
    directory = tmp_path / "Łódź 前立腺"
    directory.mkdir()
    (directory / "cases.csv").write_text("image,mask\nt2.nrrd,Ærø–Δ.nrrd", encoding="utf-8")
    with pytest.raises(ProstateSSMError, match=r"Łódź 前立腺.Ærø–Δ\.nrrd does not exist"):
        Command("train", directory / "cases.csv", "-o", directory / "model.npz").follow(ignore_progress)


def test_a_package_that_a_command_lacks_is_offered(user, engine, monkeypatch):
    failure = json.dumps({"message": "Not installed.", "missing_package": "no-such-package>=1"})
    engine(f"print('error', {failure!r}); raise SystemExit(1)")
    with user.answering("Cancel") as asked:
        user.panel.study.task.follow(Command(), print)
        user.wait()
    assert "no-such-package" in asked[0]
    assert "no-such-package, which was not installed" in user.panel.study.ui.errorLabel.text
