"""The collapsed Advanced section."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import qt
import slicer

import host
from host import scans
from host.scans import segment_ids
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.methods import bundled_model

LEVEL_SET = "Level set with Gaussian mixtures"
MODELS = host.MODULE_FOLDER / "prostate_ssm" / "models"


def get_method(user):
    return user.panel.case.output.segment.tags["ProstateSSM.Method"]


@pytest.mark.host_only
def test_the_published_method_segments_and_shows_its_classification(user, real_scan):
    user.choose(user.panel.advanced.ui.methodCombo, LEVEL_SET)
    user.press(user.panel.automatic.ui.segmentButton)
    assert get_method(user) == "levelset-gmm"
    assert real_scan.dice(user.panel.case.output.segmentation) > 0.6
    ui = user.panel.appearance.ui
    user.press(ui.classifyButton)
    node = user.panel.case.extras.classification
    before, after = (real_scan.voxels(node, identifier) for identifier in segment_ids(node))
    assert (before != after).any()
    assert scans.dice(after, real_scan.truth) > 0.5
    assert ui.stageCombo.currentText == "After adaptation"
    user.choose(ui.stageCombo, "Before adaptation")
    assert [node.GetDisplayNode().GetSegmentVisibility(identifier) for identifier in segment_ids(node)] == [
        True,
        False,
    ]


def test_an_own_model_sets_the_method_and_a_damaged_one_says_so(user, phantom, tmp_path):
    ui, button = user.panel.advanced.ui, user.panel.automatic.ui.segmentButton
    (tmp_path / "bad.npz").write_bytes(b"not a model")
    user.type(ui.modelEdit, tmp_path / "bad.npz")
    assert not button.enabled
    assert "bad.npz" in user.panel.automatic.ui.segmentReason.text
    shutil.copy(MODELS / "levelset-gmm.npz", tmp_path / "site.npz")
    user.type(ui.modelEdit, f'"{tmp_path / "site.npz"}"')
    assert button.enabled
    assert (ui.methodCombo.currentText, ui.methodCombo.enabled) == (LEVEL_SET, False)
    assert not ui.errorLabel.visible


def test_the_sliders_show_the_shape_at_their_mode_weights(user):
    ui = user.panel.shapeModes.ui
    user.reach(ui.modeSlider2).setFocus()
    user.keys("End")
    assert ui.modeLabel2.text == "Mode 2: +3.0 SD"

    def get_shown_ml():
        return Mesh.from_polydata(slicer.mrmlScene.GetFirstNodeByName("Shape model").GetPolyData()).volume_ml

    def get_expected_ml(weights):
        return pytest.approx(Mesh.from_polydata(bundled_model().mode_surface(weights)).volume_ml)

    assert get_shown_ml() == get_expected_ml([0, 3])
    user.press(ui.resetButton)
    assert get_shown_ml() == get_expected_ml([0])
    user.press(ui.showCheck)
    assert slicer.mrmlScene.GetFirstNodeByName("Shape model") is None


def test_a_missing_package_is_offered_and_declining_is_a_plain_message(user, phantom, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    user.choose(user.panel.advanced.ui.methodCombo, LEVEL_SET)
    with user.answering("Cancel") as asked:
        user.press(user.panel.automatic.ui.segmentButton)
    assert "scikit-learn" in asked[0]
    assert "scikit-learn, which was not installed" in user.panel.automatic.ui.errorLabel.text


def test_slicer_5_10_installs_through_its_older_call_once_the_user_agrees(user, monkeypatch):
    from ProstateSSMSegmenterLib.panel import packages

    installed = []
    monkeypatch.setitem(sys.modules, "slicer.packaging", None)
    monkeypatch.setattr(slicer.util, "pip_install", installed.extend)
    with user.answering("Ok"):
        packages.ensureInstalled({"numpy": "numpy", "no_such_module": "no-such-package>=1"})
    assert installed == ["no-such-package>=1"]


def test_a_pydicom_that_was_upgraded_after_its_import_asks_for_a_restart(monkeypatch):
    import pydicom

    from prostate_ssm.errors import ProstateSSMError
    from ProstateSSMSegmenterLib.panel import packages

    packages.ensureInstalled(packages.DICOM_SEG)
    monkeypatch.setattr(pydicom, "__version__", "2.4.4")
    with pytest.raises(ProstateSSMError, match="restart Slicer"):
        packages.ensureInstalled(packages.DICOM_SEG)


@pytest.fixture
def train(user, tmp_path, monkeypatch):
    """Presses Train on a list of one scan and its mask, and returns the path that the model would get."""

    def press(image, mask):
        (tmp_path / "cases.csv").write_text(f"image,mask\n{image},{mask}")
        monkeypatch.setattr(
            qt, "QFileDialog", SimpleNamespace(getSaveFileName=lambda *_: str(tmp_path / "site"))
        )
        user.type(user.panel.training.ui.casesEdit, tmp_path / "cases.csv")
        user.press(user.panel.training.ui.trainButton, wait=False)
        return tmp_path / "site.npz"

    return press


@pytest.mark.host_only
def test_training_reports_progress_outlives_the_scene_and_can_be_cancelled(user, train, phantom_files):
    model, task = train(*phantom_files), user.panel.training.task
    user.wait(until=lambda: task.ui.bar.format != " %p%" or not task.isRunning)
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("Data")
    slicer.util.selectModule("ProstateSSMSegmenter")
    assert task.isRunning, user.panel.training.ui.errorLabel.text
    process = task._command._process
    user.press(task.ui.cancelButton)
    assert process.wait(30) != 0
    assert not model.exists()
    assert user.panel.training.ui.trainButton.enabled


@pytest.mark.host_only
def test_a_training_list_with_a_missing_file_gets_the_engines_message(user, train, phantom_files):
    train(phantom_files[0], "lost-mask.nrrd")
    user.wait()
    text = user.panel.training.ui.errorLabel.text
    assert "lost-mask.nrrd" in text
    assert not text.startswith("prostate-ssm")


@pytest.mark.host_only
def test_a_trained_model_becomes_the_own_model(user, train, phantom_files, monkeypatch):
    """Real training takes minutes, so a process that only reports and copies a model stands in for it."""
    launch = subprocess.Popen
    script = "import shutil, sys; print('progress 0.5 Learning'); shutil.copy(*sys.argv[1:])"

    def launch_copy(arguments, **options):
        if "train" not in arguments:
            return launch(arguments, **options)
        target = arguments[arguments.index("-o") + 1]
        return launch([sys.executable, "-c", script, str(MODELS / "levelset-gmm.npz"), target], **options)

    monkeypatch.setattr(subprocess, "Popen", launch_copy)
    model = train(*phantom_files)
    user.wait()
    assert user.panel.advanced.ui.modelEdit.text == str(model)
    assert user.panel.advanced.ui.methodCombo.currentText == LEVEL_SET
