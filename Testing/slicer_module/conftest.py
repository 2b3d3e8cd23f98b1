from importlib import import_module

import pytest
import SimpleITK as sitk
import slicer

import host
from prostate_ssm.simulation.phantom import create_synthetic_pelvis

host.start()


def pytest_runtest_setup(item):
    if item.get_closest_marker("host_only" if host.IN_DESKTOP_SLICER else "desktop_only"):
        pytest.skip("is for the test host" if host.IN_DESKTOP_SLICER else "runs within desktop Slicer only")


@pytest.fixture(autouse=True)
def logged_errors():
    """Fails a test for an exception in an observer or slot, or an error that was only logged."""
    with import_module(
        "desktop.logged_errors" if host.IN_DESKTOP_SLICER else "host.logged_errors"
    ).collect_errors() as found:
        yield found
        slicer.mrmlScene.Clear()
    assert not found, "\n".join(found)


@pytest.fixture
def logic():
    from ProstateSSMSegmenter import ProstateSSMSegmenterLogic

    return ProstateSSMSegmenterLogic()


@pytest.fixture
def user(logged_errors):
    """A user in front of a new panel and an empty scene."""
    if host.IN_DESKTOP_SLICER:
        user = import_module("desktop.user").User()
    else:
        user = import_module("host.user").User(host.open_window())
        user.window.activateWindow()
        user.resize(1440, 900)
    slicer.util.selectModule("Data")
    user.reload()
    slicer.mrmlScene.Clear()  # Of the settings that the last panel has left in it.
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()
    yield user
    slicer.util.selectModule("Data")
    user.wait()


@pytest.fixture(scope="session")
def phantom_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("phantom")
    paths = directory / "phantom.nrrd", directory / "mask.nrrd"
    for image, path in zip(create_synthetic_pelvis(), paths, strict=True):
        sitk.WriteImage(image, path)
    return paths


@pytest.fixture
def phantom(phantom_files):
    from host.scans import Scan

    return Scan(*phantom_files)


@pytest.fixture
def real_scan(data):
    from host.scans import Scan

    return Scan(data / "mri/Prostate3T-01-0002_t2.nii.gz", data / "mri/Prostate3T-01-0002_mask.nii.gz")
