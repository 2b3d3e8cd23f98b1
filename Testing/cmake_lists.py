"""The module's files, as CMake lists them and as they are. Run this file to bring the lists up to date."""

import re
from pathlib import Path

MODULE = Path(__file__).resolve().parents[1] / "ProstateSSMSegmenter"
CMAKE_FILE = MODULE / "CMakeLists.txt"
_LIST = re.compile(r"set\((MODULE_PYTHON_\w+)\n(.*?)  \)", re.DOTALL)


def read_listed_files():
    return {name: body.split() for name, body in _LIST.findall(CMAKE_FILE.read_text())}


def list_tree_files():
    files = sorted(
        path.relative_to(MODULE).as_posix()
        for path in MODULE.rglob("*")
        if path.is_file() and path != CMAKE_FILE
    )
    files = [name for name in files if not re.search(r"__pycache__|\.egg-info|(^|/)\.", name)]
    return {
        "MODULE_PYTHON_SCRIPTS": [name for name in files if name.endswith(".py")],
        "MODULE_PYTHON_RESOURCES": [name for name in files if not name.endswith(".py")],
    }


if __name__ == "__main__":
    lines = {name: "".join(f"  {file}\n" for file in files) for name, files in list_tree_files().items()}
    CMAKE_FILE.write_text(_LIST.sub(lambda old: f"set({old[1]}\n{lines[old[1]]}  )", CMAKE_FILE.read_text()))
