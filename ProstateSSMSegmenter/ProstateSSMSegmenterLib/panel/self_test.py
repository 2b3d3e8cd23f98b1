"""The self-test: a synthetic scan is segmented, corrected and compared with the panel's own buttons."""

import time
from unittest import TestCase

import numpy as np
import slicer

from ProstateSSMSegmenterLib.logic.sample import createTemporaryScan
from ProstateSSMSegmenterLib.panel.form import Widget
from ProstateSSMSegmenterLib.panel.panel import Panel
from ProstateSSMSegmenterLib.scene.settings import Settings

_TIMEOUT_SECONDS = 120


def runSelfTest(test: TestCase, moduleName: str) -> None:
    widget = slicer.util.getModuleWidget(moduleName)
    panel: Panel = widget.panel
    if Settings.fromScene().blinded:
        test.skipTest("Leave blinded mode first.")
    wasOpen = widget.parent.isEntered
    if not wasOpen:
        widget.enter()
    try:
        with createTemporaryScan() as (volume, truth):
            _waitUntilIdle(test, panel)
            test.assertIs(panel.volume, volume)
            _segmentAndCorrect(test, panel)
            _compare(test, panel, truth.GetName())
        _waitUntilIdle(test, panel)
    finally:
        if not wasOpen:
            widget.exit()


def _segmentAndCorrect(test: TestCase, panel: Panel) -> None:
    def getShownVolumeMl() -> float:
        return float(panel.measurements.ui.volumeLabel.text.split()[0])

    _press(test, panel, panel.automatic.ui.segmentButton)
    test.assertIn("mL", panel.measurements.ui.volumeLabel.text)
    automaticMl = getShownVolumeMl()
    test.assertTrue(30 < automaticMl < 60, automaticMl)

    _press(test, panel, panel.points.ui.placeButton)
    assert panel.case
    bounds = np.zeros(6)
    panel.case.output.segmentation.GetRASBounds(bounds)
    centre = bounds.reshape(3, 2).mean(axis=1).tolist()
    panel.case.fit.points.AddControlPoint(bounds[1] + 4, centre[1], centre[2])
    _press(test, panel, panel.points.ui.placeButton)
    test.assertGreater(getShownVolumeMl(), automaticMl)
    _press(test, panel, panel.points.ui.undoButton)
    test.assertAlmostEqual(getShownVolumeMl(), automaticMl, delta=0.11)


def _compare(test: TestCase, panel: Panel, referenceName: str) -> None:
    ui = panel.compare.ui
    row = ui.referenceCombo.findText(f"{referenceName}: Prostate")
    ui.referenceCombo.currentIndex = row
    ui.referenceCombo.activated(row)
    _press(test, panel, ui.compareButton)
    test.assertGreater(float(ui.table.item(0, 1).text()), 0.8)
    _press(test, panel, ui.compareButton)


def _press(test: TestCase, panel: Panel, button: Widget) -> None:
    test.assertTrue(button.enabled, f"{button.text}: {button.toolTip}")
    button.click()
    _waitUntilIdle(test, panel)


def _waitUntilIdle(test: TestCase, panel: Panel) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    slicer.app.processEvents()
    while panel.isBusy and time.monotonic() < deadline:
        slicer.app.processEvents()
    test.assertFalse(panel.isBusy)
    test.assertEqual([text for form in (panel, *panel.sections) if (text := form.ui.errorLabel.text)], [])
