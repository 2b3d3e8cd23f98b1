"""Writes docs/api.md from the docstrings of the names that prostate_ssm exports."""

import inspect
import re
import textwrap
from enum import Enum
from pathlib import Path

import prostate_ssm as pssm

API_PAGE = Path(__file__).with_name("api.md")
_INTRODUCTION = """\
# Python API

```
import prostate_ssm as pssm
```

Positions are LPS millimetres. A parameter that takes an image or a contour also takes the path of its file.
A contour is a `Contour`, a mask (`SimpleITK.Image`), a surface (`vtkPolyData`), or points (a `PointSet` or an
array of shape (n, 3)). An argument of the wrong type raises `ArgumentTypeError`, which names it.

`python docs/generate_api.py` writes this page from the docstrings.
"""


def parse_docstring(value: object) -> tuple[str, dict[str, list[tuple[str, str]]]]:
    """Return the description of `value`, and the (name, text) entries of each NumPy-style section."""
    description, *parts = re.split(r"^(\w+)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), flags=re.M)
    sections = {}
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        entries = re.findall(r"^(\S.*)((?:\n {4}.*)*)", body, re.M)
        sections[title] = [(name, " ".join(text.split())) for name, text in entries]
    return description.strip(), sections


def format_signature(name: str, function: object) -> str:
    """Return the call with its defaults, and without annotations."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():  # type: ignore[arg-type]
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        default = parameter.default
        if default is parameter.empty:
            parameters.append(parameter.name)
        else:
            text = (
                "..." if callable(default) else repr(default.value if isinstance(default, Enum) else default)
            )
            parameters.append(f"{parameter.name}={text}")
    return textwrap.fill(f"{name}({', '.join(parameters)})", 110, subsequent_indent="    ")


def format_entry(name: str) -> str:
    value = getattr(pssm, name)
    description, sections = parse_docstring(value)
    blocks = [f"### `{name}`"]
    if inspect.isfunction(value) or "Parameters" in sections:
        blocks.append(f"```\n{format_signature(name, value)}\n```")
    blocks.append(description)
    if isinstance(value, type) and issubclass(value, Enum):
        blocks.append("Values: " + ", ".join(f'`"{member.value}"`' for member in value) + ".")
    for title, entries in sections.items():
        rows = (f"| `{entry}` | {text} |" for entry, text in entries)
        blocks.append("\n".join([f"| {title} | |", "| --- | --- |", *rows]))
    return "\n\n".join(filter(None, blocks))


def generate_page() -> str:
    groups: dict[str, list[str]] = {"Functions": [], "Types": [], "Errors": []}
    for name in sorted(pssm.__all__, key=str.casefold):
        value = getattr(pssm, name)
        group = (
            "Functions"
            if inspect.isfunction(value)
            else "Errors"
            if issubclass(value, Exception)
            else "Types"
        )
        groups[group].append(format_entry(name))
    sections = ("\n\n".join([f"## {title}", *entries]) for title, entries in groups.items())
    return "\n\n".join([_INTRODUCTION.rstrip(), *sections]) + "\n"


if __name__ == "__main__":
    API_PAGE.write_text(generate_page(), "utf-8", newline="\n")
