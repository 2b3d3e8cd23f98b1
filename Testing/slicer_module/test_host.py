"""The host must be no more lenient than Slicer, or the other tests would prove little.

Within desktop Slicer, these show that it does behave as the host does.
"""

from functools import partial

import numpy as np
import pytest
import slicer

import host


@pytest.fixture
def ui(user):
    return user.panel.compare.ui


def test_properties_are_values_and_not_methods(ui):
    ui.worstButton.enabled = False
    assert ui.worstButton.isEnabled() is False
    for call in (
        lambda: ui.notesLabel.text(),
        lambda: ui.referenceCombo.count(),
        lambda: ui.limitSpin.value(),
    ):
        with pytest.raises(TypeError):
            call()


@pytest.mark.host_only
def test_a_widget_takes_no_new_attribute_and_no_numpy_number(ui):
    with pytest.raises(AttributeError):
        ui.worstButton.mine = 1
    with pytest.raises(TypeError):
        ui.limitSpin.value = np.float32(2)


def test_an_empty_layout_is_false_and_slicers_helper_skips_it(user):
    section = user.panel.points
    empty = slicer.util.loadUI(str(host.MODULE_FOLDER / "Resources/UI/Automatic.ui"))
    assert not hasattr(slicer.util.childWidgetVariables(empty), "progressLayout")
    assert section.widget.layout()


@pytest.mark.host_only
def test_signals_are_connected_by_an_exact_signature(ui):
    with pytest.raises(AttributeError):
        ui.signedCheck.connect("clicked(int)", print)
    with pytest.raises(TypeError):
        ui.limitSpin.valueChanged[float]


def test_clicked_passes_its_flag_to_all_but_a_function_with_no_room_for_it(user):
    button, received = user.panel.measurements.ui.diametersCheck, []
    button.connect("clicked(bool)", lambda: received.append("none"))
    button.connect("clicked(bool)", lambda *arguments: received.append(arguments))
    button.connect("clicked(bool)", partial(received.append))
    button.click()
    assert received == ["none", (False,), False]


def test_observer_exceptions_and_mrml_errors_are_caught(logged_errors):
    node = slicer.vtkMRMLModelNode()
    node.AddObserver("ModifiedEvent", lambda *_: 1 / 0)
    node.Modified()
    slicer.mrmlScene.AddNewNodeByClass("NoSuchNode")
    slicer.app.processEvents()
    assert "ZeroDivisionError" in "".join(logged_errors)
    assert "NoSuchNode" in "".join(logged_errors)
    logged_errors.clear()
