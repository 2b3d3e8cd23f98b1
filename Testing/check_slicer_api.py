"""Check each Slicer and CTK member that the module uses against the source of every supported release.

python Testing/check_slicer_api.py SLICER_CLONE CTK_CLONE

slicer-core is a build of one release without Qt. This covers the other release, and what the host stands
in for. It compares names; a changed signature needs a reader.
"""

import argparse
import ast
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from functools import cache
from pathlib import Path

import slicer

TAGS = ("v5.10.0", "v5.12.3")
MODULE = Path(__file__).resolve().parents[1] / "ProstateSSMSegmenter"

QWIDGETS_OWN = {"text", "toolTip", "sizePolicy"}

# Classes that the module meets without naming them.
RETURNED_CLASSES = """vtkMRMLCameraNode vtkMRMLColorLegendDisplayNode vtkMRMLInteractionNode
vtkMRMLSelectionNode vtkMRMLMarkupsDisplayNode vtkMRMLModelDisplayNode
vtkMRMLSegmentationDisplayNode vtkMRMLSliceLogic vtkMRMLSubjectHierarchyNode vtkSlicerApplicationLogic
vtkSlicerColorLogic vtkMRMLCrosshairNode"""

# What the host stands in for: a pattern that must occur in a file of Slicer or CTK.
STOOD_IN = {
    "qSlicerCoreApplication.h": [r"Q_INVOKABLE.* applicationLogic\(", r"Q_INVOKABLE.* dicomDatabase\("],
    "qSlicerApplication.h": [r"void startupCompleted\("],
    "qMRMLNodeComboBox.h": [
        r"virtual void setMRMLScene\(",
        r"void setCurrentNode\(vtkMRMLNode\*",
        r"void nodeActivated\(vtkMRMLNode\*",
    ],
    "qSlicerScriptedLoadableModule.h": [
        rf"Q_PROPERTY\(\w+ {name} .*WRITE"
        for name in ("title", "categories", "dependencies", "contributors", "helpText", "acknowledgementText")
    ],
    "ScriptedLoadableModule.py": [r"def resourcePath\(self, filename", r"self\.layout = ", r"def cleanup\("],
    "qSlicerAbstractModuleWidget.h": [r"Q_PROPERTY\(bool isEntered"],
    "qMRMLSegmentEditorWidget.h": [r"void setUndoEnabled\(bool"],
    "ctkCollapsibleButton.h": [r"void contentsCollapsed\(bool"],
    "i18n.py": [r"def tr\(text\)", r"def translate\(context, text\)"],
    "SampleData.py": [
        rf"def registerCustomSampleDataSource\([^)]*\b{name}="
        for name in (
            "category",
            "sampleName",
            "uris",
            "fileNames",
            "nodeNames",
            "thumbnailFileName",
        )
    ],
    "SegmentEditor.py": [r'segmentEditorSingletonTag = "SegmentEditor"'],
    "DICOMScalarVolumePlugin.py": [r'"DICOM\.instanceUIDs"'],
    "ctkDICOMDatabase.h": [
        r"Q_PROPERTY\(bool isOpen",
        r"Q_INVOKABLE QString fileForInstance\(",
        r"Q_INVOKABLE QString instanceValue ?\(const QString \w+, const QString tag",
    ],
}


@cache
def run_git(clone, *arguments):
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, text=True, check=True).stdout


@cache
def index_paths_by_name(clone, revision):
    paths = run_git(clone, "ls-tree", "-r", "--name-only", revision).splitlines()
    return {Path(path).name: path for path in paths if "/Testing/" not in path}


class Release:
    def __init__(self, slicer_clone, ctk_clone, tag):
        ctk = run_git(slicer_clone, "show", f"{tag}:SuperBuild/External_CTK.cmake")
        self._trees = ((slicer_clone, tag), (ctk_clone, re.search(r'"([0-9a-f]{40})"', ctk)[1]))

    def has(self, file_name, pattern):
        for clone, revision in self._trees:
            if path := index_paths_by_name(clone, revision).get(file_name):
                return bool(re.search(pattern, run_git(clone, "show", f"{revision}:{path}")))
        return False


def iter_expected_names():
    """Pairs of a file name and a pattern that must occur in it."""
    sources = [MODULE / "ProstateSSMSegmenter.py", *(MODULE / "ProstateSSMSegmenterLib").rglob("*.py")]
    text = "\n".join(path.read_text() for path in sources)
    members = {node.attr for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute)}
    named = [getattr(slicer, name, None) for name in re.findall(r"vtk\w+", text + RETURNED_CLASSES)]
    classes = {
        base
        for kind in named
        if isinstance(kind, type)
        for base in kind.__mro__
        if base.__module__.startswith("slicer")
    }
    for kind in classes:
        for member in members & vars(kind).keys() - {"IsA", "__init__"}:
            # Accessors are often declared through macros that name only the variable.
            variable = re.sub(r"^(Get|Set)", "", member)
            yield f"{kind.__name__}.h", rf"\b{member}\b|Macro\(\s*{variable}\b"
    for function in re.findall(r"slicer\.util\.(\w+)", text):
        yield "util.py", rf"\n(def|class) {function}\b"
    for form in (MODULE / "Resources" / "UI").iterdir():
        for widget in ET.parse(form).iter("widget"):
            if not widget.get("class").startswith("Q"):
                for name in {element.get("name") for element in widget.findall("property")} - QWIDGETS_OWN:
                    yield f"{widget.get('class')}.h", rf"Q_PROPERTY\(\w+ {name} .*WRITE"
    for file_name, patterns in STOOD_IN.items():
        yield from ((file_name, pattern) for pattern in patterns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slicer_clone")
    parser.add_argument("ctk_clone")
    arguments = parser.parse_args()
    checks, missing = sorted(set(iter_expected_names())), []
    for tag in TAGS:
        release = Release(arguments.slicer_clone, arguments.ctk_clone, tag)
        missing += [
            f"{tag}: {name} lacks {pattern}" for name, pattern in checks if not release.has(name, pattern)
        ]
    print(
        *missing, f"{len(checks)} members checked at {' and '.join(TAGS)}; {len(missing)} missing.", sep="\n"
    )
    return bool(missing)


if __name__ == "__main__":
    sys.exit(main())
