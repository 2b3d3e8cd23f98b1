"""STL, PLY, VTK and VTP surfaces, with Slicer's mark for RAS or LPS."""

import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals

from prostate_ssm.core import tags
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.metadata import serialize_metadata
from prostate_ssm.core.tags import parse_metadata_header
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.topology import is_closed, weld_vertices
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.points import MAX_COORDINATE_MM, TO_LPS
from prostate_ssm.io.read_errors import create_damaged_file_error, translate_read_errors
from prostate_ssm.io.surface_process import load_mesh
from prostate_ssm.limits import MAX_CONTOUR_MM, MAX_SURFACE_BYTES, MAX_TRIANGLES, check_limit, check_width

_MIN_WIDTH_MM = 8.0
_MAX_FILLED_HOLE_MM = 3.0
_STL_HEADER, _STL_TRIANGLE = 84, 50
_MAX_PLY_COMMENT_LENGTH = 200


def read_surface(path: Path) -> tuple[vtkPolyData, dict[str, str]]:
    """Return the closed surface in `path` in LPS, and its metadata tags.

    As in Slicer, an unmarked file is LPS.
    """
    kind = f"a surface in {get_suffix(path)[1:].upper()} format"
    check_limit(str(path), path.stat().st_size, MAX_SURFACE_BYTES, "bytes")
    with translate_read_errors(path, kind):
        _check_header(path)
        mesh, notes = load_mesh(path)
        if mesh is None:
            raise InputError(
                f"{path} has no triangles: it is empty, truncated, or holds only points or lines."
            )
        check_limit(str(path), len(mesh.faces), MAX_TRIANGLES, "triangles")
        has_corners = 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices)
        if not (has_corners and (np.abs(mesh.vertices) < 1000 * MAX_COORDINATE_MM).all()):
            raise create_damaged_file_error(path, kind)
        mesh = weld_vertices(mesh)
        width = np.ptp(mesh.vertices, axis=0).max()
        if width < _MIN_WIDTH_MM:
            raise InputError(f"{path} is {width:.3g} units wide, which cannot be millimetres.")
        check_width(str(path), width, MAX_CONTOUR_MM)
        mesh = _repair_mesh(path, mesh)
    notes = re.sub(r"(?m)\$(\n\+|$)", "", notes)  # Joins a PLY comment that runs over several lines.
    to_lps = TO_LPS["RAS" if "SPACE=RAS" in notes.upper() else "LPS"]
    return Mesh(mesh.vertices * to_lps, mesh.faces).orient_outwards().to_polydata(), parse_metadata_header(
        notes
    )


def write_surface(path: Path, surface: vtkPolyData, metadata_header: str = "") -> None:
    """Write `surface` to `path` in LPS, not atomically. VTK and VTP files keep its arrays."""
    notes = f"SPACE=LPS {metadata_header}".strip()
    # VTK's writers do not all notice a full disk, so the content is made in memory.
    if get_suffix(path) in (".stl", ".ply"):
        path.write_bytes(
            (_encode_stl if get_suffix(path) == ".stl" else _encode_ply)(Mesh.from_polydata(surface), notes)
        )
        return
    if get_suffix(path) == ".vtk":
        from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

        writer = vtkPolyDataWriter()
        writer.SetFileTypeToBinary()
        writer.SetFileVersion(42)  # Many programs cannot read the newer layout.
        writer.SetHeader(notes[:255])
        surface = _with_field_data(surface, {"ProstateSSM": metadata_header})
    else:
        from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

        writer = vtkXMLPolyDataWriter()
        surface = _with_field_data(surface, {"SPACE": "LPS", "ProstateSSM": metadata_header})
    writer.SetInputData(surface)
    writer.WriteToOutputStringOn()
    writer.Write()
    content = writer.GetOutputStdString() if get_suffix(path) == ".vtk" else writer.GetOutputString()
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _encode_stl(mesh: Mesh, notes: str) -> bytes:
    corners = mesh.vertices[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles = np.zeros(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    triangles["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    triangles["corners"] = corners
    return struct.pack("<80sI", notes.encode(), len(corners)) + triangles.tobytes()


def _encode_ply(mesh: Mesh, notes: str) -> bytes:
    step = _MAX_PLY_COMMENT_LENGTH  # VTK's reader takes no longer lines.
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {'+' * bool(at)}{notes[at : at + step]}$" for at in range(0, len(notes), step)),
        f"element vertex {len(mesh.vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        f"element face {len(mesh.faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    faces = np.zeros(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces
    return "\n".join(header).encode() + mesh.vertices.astype("<f4").tobytes() + faces.tobytes()


def _with_field_data(surface: vtkPolyData, fields: dict[str, str]) -> vtkPolyData:
    marked = vtkPolyData()
    marked.DeepCopy(surface)
    for name, text in fields.items():
        array = vtkStringArray()
        array.SetName(name)
        array.InsertNextValue(text)
        marked.GetFieldData().AddArray(array)
    return marked


def _check_header(path: Path) -> None:
    """Reject a file whose header declares more data than it holds, since VTK allocates before it reads."""
    with path.open("rb") as stream:
        start = stream.read(4096)
    size = path.stat().st_size
    if get_suffix(path) == ".stl":
        if not start.lstrip().lower().startswith(b"solid") or b"\0" in start:
            triangles = int.from_bytes(start[80:_STL_HEADER], "little")
            if size < _STL_HEADER + _STL_TRIANGLE * triangles:
                raise EOFError
            check_limit(str(path), triangles, MAX_TRIANGLES, "triangles")
        return
    for count in re.findall(rb'(?:element \w+ |POINTS |NumberOf(?:Points|Polys)=")\s*(\d+)', start):
        check_limit(str(path), int(count), MAX_TRIANGLES, "vertices or triangles")


def _unify_winding(surface: vtkPolyData) -> Mesh:
    winder = vtkPolyDataNormals()
    winder.SetInputData(surface)
    winder.SplittingOff()
    winder.Update()
    return Mesh.from_polydata(winder.GetOutput())


def _repair_mesh(path: Path, mesh: Mesh) -> Mesh:
    """Return `mesh` with flipped triangles and small holes repaired, or raise `InputError` if it stays
    open.
    """
    if is_closed(mesh):
        return mesh
    from vtkmodules.vtkFiltersModeling import vtkFillHolesFilter

    filler = vtkFillHolesFilter()
    filler.SetInputData(_unify_winding(mesh.to_polydata()).to_polydata())
    filler.SetHoleSize(_MAX_FILLED_HOLE_MM)
    filler.Update()
    repaired = _unify_winding(filler.GetOutput())
    if not is_closed(repaired):
        raise InputError(
            f"{path} is not a closed surface, so it has no inside: it has holes or is truncated."
        )
    return repaired


_STL_HEADER_LENGTH = 70
# Voxels and the surface through them differ by less, unless the scan cuts the surface off.
_MAX_STL_VOLUME_CHANGE = 0.05


def write_surface_file(path: Path, contour: Contour) -> None:
    """Write the surface of `contour`, with as much metadata as the format's header holds."""
    if get_suffix(path) != ".stl":
        surface = replace(contour, shape=contour.surface, grid=contour.reference_grid)
        write_surface(path, contour.surface, tags.format_metadata_header(serialize_metadata(surface)))
        return
    # STL has no room for the scan's grid, so it holds the surface that is measured, scaled to the volume.
    mesh = contour.rasterized.mesh
    ratio = contour.volume_ml / mesh.volume_ml if contour.is_solid else 1.0
    if 0 < abs(ratio - 1) < _MAX_STL_VOLUME_CHANGE:
        mesh = Mesh(mesh.centroid + (mesh.vertices - mesh.centroid) * ratio ** (1 / 3), mesh.faces)
    scaled = replace(contour, shape=mesh.to_polydata())
    words = [tags.OVERRULED, tags.CHECKSUM, tags.MODALITY, tags.OTHER, tags.REVIEWED]
    write_surface(
        path, scaled.surface, tags.format_short_header(serialize_metadata(scaled), _STL_HEADER_LENGTH, words)
    )
