import numpy as np
import pytest
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOGeometry import vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from prostate_ssm.errors import InputError
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.process_state import suppress_native_output
from support.samples import assert_is_the_gland, create_gland_mesh

WRITERS = {
    ".stl": vtkSTLWriter,
    ".ply": vtkPLYWriter,
    ".vtk": vtkPolyDataWriter,
    ".vtp": vtkXMLPolyDataWriter,
}
GLAND = create_gland_mesh()


def save_mesh(path, mesh, space="", text=False):
    surface, writer = mesh.to_polydata(), WRITERS[path.suffix.lower()]()
    if path.suffix == ".vtp":
        writer.SetDataMode(writer.Ascii if text else writer.Appended)
        if space:
            field = vtkStringArray(name="SPACE")
            field.InsertNextValue(space)
            surface.GetFieldData().AddArray(field)
    else:
        (writer.SetFileTypeToASCII if text else writer.SetFileTypeToBinary)()
        (writer.AddComment if path.suffix == ".ply" else writer.SetHeader)(
            f"Output. {space and 'SPACE='}{space}"
        )
    writer.SetInputData(surface)
    writer.SetFileName(str(path))
    writer.Write()
    return path


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("text", [False, True], ids=["binary", "text"])
@pytest.mark.parametrize("space, sign", [("RAS", -1), ("LPS", 1), ("", 1)])
def test_the_ras_or_lps_mark_is_honoured(tmp_path, suffix, text, space, sign):
    stored = Mesh(GLAND.vertices * [sign, sign, 1], GLAND.faces)
    assert_is_the_gland(read_contour(save_mesh(tmp_path / f"a{suffix}", stored, space, text)).shape)


def test_a_binary_stl_whose_header_starts_like_a_text_one_is_read(tmp_path):
    path = save_mesh(tmp_path / "a.STL", GLAND)
    path.write_bytes(b"solid gland".ljust(80) + path.read_bytes()[80:])
    assert_is_the_gland(read_contour(path).shape)


def test_flipped_triangles_and_a_pinhole_are_mended(tmp_path):
    faces = GLAND.faces.copy()
    faces[::3] = faces[::3, ::-1]
    surface = read_contour(
        save_mesh(tmp_path / "a.stl", Mesh(GLAND.vertices, np.delete(faces, 500, axis=0)))
    ).shape
    assert Mesh.from_polydata(surface).volume_ml == pytest.approx(GLAND.volume_ml, rel=1e-5)


def test_an_open_surface_is_refused(tmp_path):
    lower_half = GLAND.faces[GLAND.vertices[GLAND.faces[:, 0], 2] < GLAND.centroid[2]]
    with pytest.raises(InputError, match="not a closed surface"):
        read_contour(save_mesh(tmp_path / "a.ply", Mesh(GLAND.vertices, lower_half)))


@pytest.mark.parametrize("scale", [0.001, 0.1, 1000])
def test_a_surface_in_other_units_is_refused(tmp_path, scale):
    with pytest.raises(InputError, match="cannot be millimetres"):
        read_contour(save_mesh(tmp_path / "a.vtk", Mesh(GLAND.vertices * scale, GLAND.faces)))


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("text", [False, True], ids=["binary", "text"])
@pytest.mark.parametrize("fraction", [0.2, 0.9])
def test_a_truncated_surface_gets_one_line_and_no_noise(tmp_path, capfd, suffix, text, fraction):
    path = save_mesh(tmp_path / f"a{suffix}", GLAND, text=text)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with suppress_native_output(), pytest.raises(InputError, match="truncated"):
        read_contour(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name, header",
    [
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 900000000\nproperty float x\nend_header\n"),
        ("a.vtk", "# vtk DataFile Version 3.0\nbig\nASCII\nDATASET POLYDATA\nPOINTS 900000000 float\n"),
        ("a.vtp", '<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="8" NumberOfPolys="900000000">'),
    ],
)
def test_a_huge_mesh_is_refused_from_its_header(tmp_path, name, header):
    (tmp_path / name).write_text(header)
    with pytest.raises(InputError, match=r"900,000,000.*limit is 5,000,000"):
        read_contour(tmp_path / name)


def test_a_real_stl_lies_on_its_label_map(data):
    surface, mask = (
        to_mesh(read_contour(data / f"formats/surfaces/tcia_biopsy_0464_MR_prostate{suffix}").shape)
        for suffix in (".STL", "_labelmap.nii.gz")
    )
    assert surface.volume_ml == pytest.approx(114.1, abs=0.05)
    np.testing.assert_allclose(surface.centroid, mask.centroid, atol=0.02)


def test_a_real_legacy_vtk_of_separate_triangles_becomes_one_closed_surface(data):
    mesh = to_mesh(read_contour(data / "formats/surfaces/perklab_trus_prostate.vtk").shape)
    assert len(mesh.faces) == 8520 / 3
    assert len(mesh.vertices) == len(mesh.faces) / 2 + 2
