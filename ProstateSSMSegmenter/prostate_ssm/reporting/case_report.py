"""The one-page report of a contour, as PDF or as DICOM. It needs nothing that Slicer does not bundle."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from prostate_ssm.about import RESEARCH_NOTICE, VERSION
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import check_writable, write_atomically
from prostate_ssm.io.formats import PDF, find_format_in_name
from prostate_ssm.io.paths import VOLUME_SUFFIXES, AnyPath, get_stem, get_suffix
from prostate_ssm.io.results import check_dicom_path
from prostate_ssm.io.sources import ContourSource, ImageSource, get_source_path, load_contour, load_image
from prostate_ssm.metrics.measurements import Measurements, measure
from prostate_ssm.reporting.contact_sheet import Box, draw_slices
from prostate_ssm.reporting.pdf import HEIGHT, WIDTH, Page, wrap_text
from prostate_ssm.segmenting.points import mesh_points

_MARGIN, _LINE, _SIZE = 36, 13, 9.5
_MAX_LINE_COUNT = 4
_GREY, _RED = (0.35, 0.35, 0.35), (0.7, 0.1, 0.0)


def check_report_path(
    path: AnyPath, source: AnyPath | None, overwrite: bool, inputs: Iterable[AnyPath | None] = ()
) -> None:
    """Raise unless a report may be written to `path`, given its suffix and any file that is there."""
    if get_suffix(path) not in (".pdf", ".dcm"):
        raise InputError(f"{path}: a report's name must end in .pdf, or in .dcm for a PDF within DICOM.")
    check_writable(path, overwrite, (source, *inputs))
    if get_suffix(path) == ".dcm":
        if (asked := find_format_in_name(path)) not in ("", PDF):
            raise InputError(
                f"The name {Path(path).name} asks for {asked}, and a report is a PDF: change it."
            )
        check_dicom_path(path, source)
        if Path(path).exists() and b"application/pdf" not in Path(path).read_bytes():
            raise InputError(f"{path} is no report, so it is kept: choose another name.")


def write_report(
    contour: ContourSource,
    path: AnyPath,
    image: ImageSource,
    psa: float | str | None = None,
    *,
    case: str | None = None,
    source: AnyPath | None = None,
    show_patient: bool = False,
    overwrite: bool = False,
    inputs: Iterable[AnyPath | None] = (),
) -> Measurements:
    """Write a one-page report with a gland's figures and its outline on every slice.

    Parameters
    ----------
    contour
        The gland.
    path
        A .pdf file, or a .dcm file for a PDF in the scan's DICOM study.
    image
        The scan.
    psa
        The PSA in ng/mL.
    case
        The name on the page. The default is that of the file.
    source
        The path of the DICOM scan, which a .dcm report and `show_patient` need, if `image` is not a path.
    show_patient
        Whether to print the patient's name and ID.
    overwrite
        Whether to replace an existing file.
    inputs
        Files that are never replaced.

    Returns
    -------
    Measurements
        The figures on the page.

    Raises
    ------
    InputError
        If the path cannot be written, or the contour lies outside the scan.
    OtherSubjectError
        If the contour was made on another scan.
    """
    source = source or get_source_path(image)
    inputs = (source, *inputs, *map(get_source_path, (contour, image)))
    check_report_path(path, source, overwrite, inputs)
    image = validate_image(load_image(image))
    gland = mesh_points(load_contour(contour, image=image))
    gland = gland.with_metadata(grid=None).with_reference_image(image).with_metadata(grid=gland.grid)
    series = None
    if show_patient or get_suffix(path) == ".dcm":
        if source is None or get_suffix(source) in VOLUME_SUFFIXES:
            raise InputError("The patient's name comes from DICOM headers, and this scan has none.")
        from prostate_ssm.io.dicom.source import SourceSeries

        series = SourceSeries.from_path(source, image)
        gland.subject.require_same(Subject.from_image(series.grid), "The contour and the scan")
    measured = measure(gland, psa, image=image)
    patient = series.get_patient_label() or "not named in the headers" if series and show_patient else ""
    pdf = _create_page(
        gland, image, measured, " ".join((case or "").split()) or get_stem(path), patient
    ).to_bytes()
    with write_atomically(path, overwrite, inputs) as temporary:
        if series and get_suffix(path) == ".dcm":
            from prostate_ssm.io.dicom.pdf_writer import write_encapsulated_pdf

            write_encapsulated_pdf(temporary, pdf, gland.with_metadata(flags=measured.flags), series)
        else:
            temporary.write_bytes(pdf)
    return measured


def _create_page(gland: Contour, image: sitk.Image, measured: Measurements, case: str, patient: str) -> Page:
    page, y = Page(f"Prostate report: {case}"), _MARGIN + 14.0
    page.draw_text(_MARGIN, y, "Prostate report", 16, bold=True)
    y += 6

    def add_paragraph(text: str, **style: Any) -> None:
        nonlocal y
        for line in wrap_text(text, WIDTH - 2 * _MARGIN, _SIZE, style.get("bold", False), _MAX_LINE_COUNT):
            page.draw_text(_MARGIN, y := y + _LINE, line, _SIZE, **style)

    add_paragraph(f"Case: {case}", bold=True)
    add_paragraph(patient and f"Patient: {patient}", bold=True)
    add_paragraph(f"Contour: {measured.origin}, {measured.review.state}")
    provenance = gland.provenance
    if provenance.label:
        add_paragraph(
            f"Made by: {provenance.label}"
            + f", model {provenance.model}" * bool(provenance.model)
            + f", version {provenance.version}"
        )
    y += _LINE / 2
    rows = measured.table()
    if measured.psa_ng_ml is not None:
        rows.append(("PSA", f"{measured.psa_ng_ml:g} ng/mL"))
    for name, value in rows:
        page.draw_text(_MARGIN, y := y + _LINE, name, _SIZE)
        page.draw_text(_MARGIN + 170, y, value, _SIZE, bold=True)
    y += _LINE / 2
    for note in measured.notes:
        add_paragraph(note, colour=_RED)
    foot = HEIGHT - _MARGIN
    caption = draw_slices(
        page, Box(_MARGIN, y + _LINE, WIDTH - 2 * _MARGIN, foot - y - 3 * _LINE), gland, image
    )
    page.draw_text(_MARGIN, foot - _LINE, caption, 8, colour=_GREY)
    page.draw_text(_MARGIN, foot, RESEARCH_NOTICE, _SIZE, bold=True)
    page.draw_text(
        WIDTH / 2 + 90, foot, f"prostate-ssm {VERSION}, {datetime.now():%Y-%m-%d %H:%M}", 8, colour=_GREY
    )
    return page
