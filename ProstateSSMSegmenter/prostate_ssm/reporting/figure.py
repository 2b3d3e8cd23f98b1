"""Making and saving figures without pyplot, which would take over a host program's windows."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import write_atomically

FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
LINE_COLOURS = ("#ffb000", "#2ee66b", "#35c4ff", "#ff5fd2", "#ffffff")


def create_titled_figure(title: str, width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    # A file name that is not UTF-8 holds surrogates, which matplotlib refuses.
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False, wrap=False)
    figure.supxlabel(RESEARCH_NOTICE, fontsize="small", color="0.35")
    return figure


def check_figure_suffix(path: Path) -> None:
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in {', '.join(FIGURE_SUFFIXES)}.")


def save_figure(figure: Figure, path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    check_figure_suffix(path)
    with write_atomically(path, overwrite, inputs) as temporary, ignore_missing_glyphs():
        # The JPEG encoder would not notice a full disk.
        figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower(), dpi=100)
        temporary.write_bytes(picture.getvalue())


@contextmanager
def ignore_missing_glyphs() -> Iterator[None]:
    """Suppress matplotlib's warnings about characters that its font lacks, which users cannot correct."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield
