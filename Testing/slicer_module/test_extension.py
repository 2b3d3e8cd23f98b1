"""What Slicer expects of an extension."""

import ast
import json
import os
import string
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import cmake_lists
import host
import ProstateSSMSegmenterLib
from prostate_ssm.simulation.phantom import create_synthetic_pelvis

ROOT = host.MODULE_FOLDER.parent
CONTROLS = ("Button", "ComboBox", "CheckBox", "LineEdit", "SpinBox", "Slider", "ListWidget", "TableWidget")


def run_alone(script):
    """Run a script in a new process that has no display."""
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT / "Testing", env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_cmake_lists_match_the_tree():
    assert cmake_lists.read_listed_files() == cmake_lists.list_tree_files(), (
        "run: python Testing/cmake_lists.py"
    )


@pytest.mark.host_only
def test_the_catalogue_entry_has_the_required_fields():
    from host.application import load_module

    entry = json.loads((ROOT / "ProstateSSMSegmenter.json").read_text())
    assert entry["$schema"].endswith("v1.0.2.json#")
    assert entry["category"] in load_module().parent.categories
    assert entry["scm_url"].endswith(".git")


def test_the_pictures_that_cmake_points_to_exist():
    lines = [line for line in (ROOT / "CMakeLists.txt").read_text().splitlines() if "/Resources/" in line]
    assert len(lines) == 2
    for line in lines:
        assert (ROOT / "Resources" / line.split("/Resources/")[1].rstrip('")')).is_file()


@pytest.mark.parametrize(
    "path", sorted((host.MODULE_FOLDER / "Resources/UI").iterdir()), ids=lambda p: p.name
)
def test_every_control_has_a_tooltip_and_every_label_is_plain_text(path):
    for widget in ET.parse(path).iter("widget"):
        kind, properties = (
            widget.get("class"),
            {element.get("name") for element in widget.findall("property")},
        )
        if kind.endswith(CONTROLS) and kind != "ctkCollapsibleButton":
            assert "toolTip" in properties, widget.get("name")
        if kind == "QLabel" and widget.get("name") != "diagramLabel":
            assert "textFormat" in properties, widget.get("name")


def test_the_sample_scan_needs_no_download(user):
    import SampleData

    (source,) = slicer.modules.sampleDataSources["ProstateSSMSegmenter"]
    assert Path(source.thumbnailFileName).is_file()
    assert source.uris[0].startswith("file:")
    volume = SampleData.downloadSample("SyntheticProstateT2")
    assert (
        np.abs(
            8.0 * slicer.util.arrayFromVolume(volume) - sitk.GetArrayFromImage(create_synthetic_pelvis()[0])
        ).max()
        < 10
    )
    user.keys("A")
    assert user.panel.volume is volume
    assert user.panel.case.output.segment


def run_self_test():
    sys.modules[host.MODULE_NAME].ProstateSSMSegmenterTest().runTest()


@pytest.mark.parametrize("module", [host.MODULE_NAME, "Data"])
def test_the_self_test_passes_and_leaves_the_users_work_alone(user, phantom, module):
    user.keys("A")
    slicer.util.selectModule(module)
    before = list_scene_nodes()
    run_self_test()
    assert list_scene_nodes() == before
    assert slicer.util.getNode("phantom prostate").GetDisplayVisibility()
    slicer.util.selectModule(host.MODULE_NAME)
    assert user.panel.volume is phantom.volume


def list_scene_nodes():
    return [node for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode") if node.GetSaveWithScene()]


def test_the_self_test_fails_when_a_button_does_nothing(user, monkeypatch):
    monkeypatch.setattr(user.panel.automatic.task, "start", lambda *_: None)
    with pytest.raises(AssertionError):
        run_self_test()


@pytest.mark.host_only
def test_slicers_start_loads_no_heavy_library_and_the_logic_needs_no_display():
    printed = run_alone("""
import sys, host
host.start()
from ProstateSSMSegmenter import ProstateSSMSegmenterLogic
print(sorted({"SimpleITK", "scipy", "ProstateSSMSegmenterLib"} & set(sys.modules)))
logic = ProstateSSMSegmenterLogic()
print(logic.segment(logic.addSyntheticScan()).GetSegmentation().GetNumberOfSegments())
from PySide6.QtWidgets import QApplication
print(QApplication.instance())
""")
    assert printed.splitlines() == ["[]", "1", "None"]


@pytest.mark.host_only
def test_the_main_path_needs_only_what_slicer_bundles(phantom_files):
    printed = run_alone(f"""
import sys
sys.modules.update(dict.fromkeys(["sklearn", "matplotlib", "joblib", "tqdm", "threadpoolctl"]))
import host
host.start()
from host import logged_errors, scans
from host.user import User
with logged_errors.collect_errors() as found:
    user = User(host.open_window())
    scan = scans.Scan(*{[str(path) for path in phantom_files]})
    scan.add_drawn()
    user.keys("P")
    for landmark in scan.landmarks:
        user.click(landmark, "Yellow")
    user.keys("A")
    user.choose(user.panel.compare.ui.referenceCombo, "Drawn: Prostate")
    user.press(user.panel.compare.ui.compareButton)
assert not found, found
print(user.panel.compare.ui.table.item(0, 1).text())
""")
    assert float(printed) > 0.8


@pytest.mark.parametrize(
    ("typed", "psa"),
    [("", None), (" 6.5 ", 6.5), ("6,5", 6.5), ("0,125", 0.125), ("4.2 ng/mL", 4.2), ("1200", 1200)],
)
def test_a_psa_is_read_as_people_type_it(typed, psa):
    from prostate_ssm.core.numbers import parse_psa

    assert parse_psa(typed) == psa


@pytest.mark.parametrize("typed", ["1,200", "-3", "<0.1", "nan", "6.5.1"])
def test_an_unclear_psa_is_refused(typed):
    from prostate_ssm import InputError
    from prostate_ssm.core.numbers import parse_psa

    with pytest.raises(InputError, match="PSA"):
        parse_psa(typed)


def find_format_calls(function):
    """Yield the placeholder names and the keyword names of each `str.format` call in `function`."""
    assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign)]
    for call in ast.walk(function):
        if not isinstance(call, ast.Call) or getattr(call.func, "attr", "") != "format":
            continue
        template = call.func.value
        if isinstance(template, ast.Name):
            preceding = [
                node
                for node in assignments
                if ast.unparse(node.targets[0]) == template.id and node.lineno <= call.lineno
            ]
            template = max(preceding, key=lambda node: node.lineno).value
        texts = [node.value for node in ast.walk(template) if isinstance(getattr(node, "value", None), str)]
        placeholders = {field for text in texts for _, field, _, _ in string.Formatter().parse(text) if field}
        yield placeholders, {keyword.arg for keyword in call.keywords}


def test_every_placeholder_of_a_translated_message_gets_a_value():
    library = Path(ProstateSSMSegmenterLib.__file__).parent
    calls = [
        (path.name, placeholders, keywords)
        for path in library.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        for placeholders, keywords in find_format_calls(node)
        if None not in keywords
    ]
    assert len(calls) > 20
    assert [call for call in calls if call[1] != call[2]] == []
