import gzip
import locale
import os
import sys
import zipfile

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.native_path import use_native_path
from prostate_ssm.io.read_errors import DamagedFileError
from prostate_ssm.io.results import write_result
from support.samples import assert_is_the_gland, assert_same_image, create_result, create_scan, write_series

IMAGE = create_scan()
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")


@pytest.mark.parametrize("name, byte_order", [("a.nii", "<"), ("a.nii.gz", "<"), ("a.nii", ">")])
@pytest.mark.parametrize("has_extension", [False, True])
def test_nifti2_is_read_like_nifti1(tmp_path, name, byte_order, has_extension):
    sitk.WriteImage(IMAGE, tmp_path / "version1.nii")
    source = nibabel.load(tmp_path / "version1.nii")
    header = nibabel.Nifti2Header(endianness=byte_order)
    if has_extension:
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"A comment."))
    nibabel.Nifti2Image(source.get_fdata(), source.affine, header).to_filename(tmp_path / name)
    assert_same_image(read_image(tmp_path / name), IMAGE)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-100])
    with pytest.raises(DamagedFileError):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    "actual_name, name, expected",
    [
        ("a.nrrd", "b.nii.gz", "is a NRRD image"),
        ("a.nii.gz", "b.mha", "is a NIfTI image"),
        ("a.nii", "b.dcm", "is a NIfTI image"),
        ("a.hdr", "a.hdr", "Analyze pair"),
        ("a.zip", "b.nrrd", "is a ZIP archive"),
    ],
)
def test_file_in_another_format_is_named_by_its_content(tmp_path, actual_name, name, expected):
    if actual_name == "a.zip":
        with zipfile.ZipFile(tmp_path / actual_name, "w") as archive:
            archive.writestr("scan", "content")
    else:
        sitk.WriteImage(IMAGE, tmp_path / actual_name)
    with pytest.raises(InputError, match=expected):
        read_image((tmp_path / actual_name).rename(tmp_path / name))


def test_intact_nrrd_that_cannot_be_read_is_not_called_damaged(tmp_path):
    sitk.WriteImage(IMAGE, tmp_path / "a.nhdr")
    sitk.WriteImage(IMAGE, tmp_path / "b.nrrd")
    (tmp_path / "a.raw").unlink()
    content = (tmp_path / "b.nrrd").read_bytes()
    (tmp_path / "b.nrrd").write_bytes(content.replace(b"encoding: raw", b"encoding: bzip2"))
    (tmp_path / "c.nrrd").write_bytes(gzip.compress(content))
    for name, cause in (("a.nhdr", r"a\.raw"), ("b.nrrd", "bzip2"), ("c.nrrd", "extract it")):
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)


@linux_only
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mhd", ""])
def test_scan_is_read_from_a_path_that_is_not_utf8(tmp_path, suffix):
    name = os.fsdecode(b"caf\xe9")
    (directory := tmp_path / "ascii").mkdir()
    if suffix:
        sitk.WriteImage(IMAGE, directory / f"a{suffix}")
    else:
        write_series(directory / "a", IMAGE)
    (directory / f"a{suffix}").rename(directory / f"{name}{suffix}")
    assert_same_image(read_image(directory.rename(tmp_path / name) / f"{name}{suffix}"), IMAGE)


@linux_only
@pytest.mark.parametrize("suffix", [".nii.gz", ".seg.nrrd", ".mha", ".stl", ".vtp", ".ply", ".vtk"])
def test_result_round_trips_through_a_path_that_is_not_utf8(tmp_path, suffix):
    name = os.fsdecode(b"caf\xe9")
    write_result(create_result(), path := tmp_path / name / f"{name}{suffix}", IMAGE)
    assert_is_the_gland(read_contour(path).shape)
    assert list(path.parent.iterdir()) == [path]


def test_windows_c_runtime_is_utf8_only_while_a_non_ascii_path_is_in_use(tmp_path, monkeypatch):
    locales = ["German_Germany.1252"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(locale, "setlocale", lambda _, name=None: locales.append(name) if name else locales[-1])
        with use_native_path(tmp_path / "Größe.nii") as name:
            assert (name, locales[-1]) == (str(tmp_path / "Größe.nii"), ".UTF8")
    assert locales[-1] == locales[0]


def test_unsupported_nifti_datatype_is_named(tmp_path):
    header = nibabel.Nifti1Image(np.zeros((4, 4, 4), np.uint8), np.eye(4)).header
    header["datatype"] = 1536
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(2000))
    with pytest.raises(InputError, match="datatype 128-bit float"):
        read_image(tmp_path / "a.nii")
