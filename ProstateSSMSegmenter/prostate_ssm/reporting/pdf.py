"""One A4 page of text, greyscale images and lines. Positions are in points from the top left corner."""

import io
import textwrap
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PdfParser import PdfDict, PdfName, PdfParser

WIDTH, HEIGHT = 595, 842
Colour = Sequence[float]
BLACK = (0.0, 0.0, 0.0)
_LETTERING_SCALE = 4
_MEDIUM_LETTERS = "0123456789abcdeghknopqrsuvxyz_"
_FONTS = ("arial.ttf", "msyh.ttc", "Arial Unicode.ttf", "DejaVuSans.ttf", "NotoSansCJK-Regular.ttc")
"""Those of Windows, macOS and Linux that hold most scripts."""


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._commands: list[str] = []
        self._pictures: list[np.ndarray] = []

    def draw_text(
        self, x: float, baseline: float, text: str, size: float, bold: bool = False, colour: Colour = BLACK
    ) -> None:
        try:
            letters, mode = text.encode("cp1252"), 0
        except UnicodeEncodeError:
            # PDF's own fonts have Western letters alone. Others are drawn, over hidden text.
            letters, mode = text.encode("cp1252", "replace"), 3
            drawn = _render_text(text, size * _LETTERING_SCALE)
            self.draw_image((x, baseline - size), np.array(drawn.shape[::-1]) / _LETTERING_SCALE, drawn)
        actual = text.encode("utf-16-be", "replace").hex()
        position = _format_numbers([x, HEIGHT - baseline])
        style = f"/F{bold:d} {size} Tf {mode} Tr {_format_numbers(colour)} rg"
        shown = f"BT {style} {position} Td <{letters.hex()}> Tj ET"
        self._commands.append(f"/Span <</ActualText <feff{actual}>>> BDC {shown} EMC" if mode else shown)

    def draw_image(self, corner: Iterable[float], size: Iterable[float], greys: np.ndarray) -> None:
        (x, top), (width, height) = corner, size
        position = _format_numbers([width, 0, 0, height, x, HEIGHT - top - height])
        self._commands.append(f"q {position} cm /P{len(self._pictures)} Do Q")
        self._pictures.append(greys)

    def draw_polygon(self, points: np.ndarray, colour: Colour, width: float = 0.6) -> None:
        """Draw the closed outline through `points` (n, 2)."""
        first, *rest = (_format_numbers([x, HEIGHT - y]) for x, y in points)
        self._commands.append(f"{_format_numbers(colour)} RG {width} w 1 j {first} m {' l '.join(rest)} l s")

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        with PdfParser(f=content, mode="w+b") as pdf:
            pdf.start_writing()
            pdf.write_header()
            pdf.pages.append(page := pdf.next_object_id(0))
            pdf.write_catalog()
            pdf.info["Title"] = self._title.encode(errors="replace").decode()
            fonts = {
                f"F{bold}": PdfDict(
                    Type=PdfName("Font"),
                    Subtype=PdfName("Type1"),
                    BaseFont=PdfName(name),
                    Encoding=PdfName("WinAnsiEncoding"),
                )
                for bold, name in enumerate(("Helvetica", "Helvetica-Bold"))
            }
            pictures = {
                f"P{number}": pdf.write_obj(
                    None,
                    stream=zlib.compress(greys.tobytes(), 3),
                    Filter=PdfName("FlateDecode"),
                    Subtype=PdfName("Image"),
                    Height=greys.shape[0],
                    Width=greys.shape[1],
                    BitsPerComponent=8,
                    ColorSpace=PdfName("DeviceGray"),
                    Interpolate=True,
                )
                for number, greys in enumerate(self._pictures)
            }
            pdf.write_page(
                page,
                Resources=PdfDict(Font=PdfDict(fonts), XObject=PdfDict(pictures)),
                MediaBox=[0, 0, WIDTH, HEIGHT],
                Contents=pdf.write_obj(None, stream="\n".join(self._commands).encode()),
            )
            pdf.write_xref_and_trailer()
        return content.getvalue()


def wrap_text(text: str, width: float, size: float, bold: bool, max_line_count: int) -> list[str]:
    """Return at most `max_line_count` lines of `text`, none wider than `width` points at font `size`."""

    def estimate_width(line: str) -> float:
        """An upper bound for Helvetica, in which no letter is wider than about one em."""
        ems = (0.34 if c in " .,:;!'ijlftI()-/" else 0.57 if c in _MEDIUM_LETTERS else 1.02 for c in line)
        return sum(ems) * size * (1.1 if bold else 1.0)

    candidates = (textwrap.wrap(text, count, max_lines=max_line_count) for count in range(130, 9, -5))
    return next(lines for lines in candidates if max(map(estimate_width, lines), default=0) <= width)


def _format_numbers(values: Sequence[float]) -> str:
    return " ".join(f"{value:.2f}" for value in values)


def _render_text(text: str, size: float) -> np.ndarray:
    """Return `text` rendered black on white, in the installed font that has most of its characters."""
    fonts = [ImageFont.load_default(size)]
    for name in _FONTS:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(name, size))

    def count_missing_glyphs(font: Any) -> int:
        return sum(bytes(font.getmask(letter)) == bytes(font.getmask("\uffff")) for letter in set(text))

    font = min(fonts, key=count_missing_glyphs)
    image = Image.new("L", (int(font.getlength(text)) + 1, int(1.25 * size)), 255)
    ImageDraw.Draw(image).text((0, size), text, font=font, anchor="ls")
    return np.asarray(image)
