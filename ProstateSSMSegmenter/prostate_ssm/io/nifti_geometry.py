"""Giving a NIfTI mask the qform and sform of its scan.

ITK reduces the two to one grid, often the qform's, while nibabel and FSL prefer the sform. A mask overlays
its scan in all of them only if it has the same two.
"""

import numpy as np
import SimpleITK as sitk

from prostate_ssm.io.nifti import HEADER_SIZE, view_header

GEOMETRY_KEY = "ProstateSSM.NiftiGeometry"
_GRID_TOLERANCE = 1e-4
_GEOMETRY_FIELDS = ("pixdim", "xyzt_units", "qform_code", "sform_code", "qform", "sform")


def store_nifti_geometry(image: sitk.Image, header: bytes) -> None:
    """Store the geometry fields of `header` in the metadata of `image`, with the grid that they describe."""
    geometry = bytearray(HEADER_SIZE)
    geometry[:4] = header[:4]  # sizeof_hdr, which gives the byte order.
    _copy_geometry_fields(header, geometry)
    image.SetMetaData(GEOMETRY_KEY, f"{geometry.hex()} {_get_grid_values(image).tobytes().hex()}")


def copy_nifti_geometry(source: sitk.Image, target: sitk.Image) -> None:
    """Give `target` the geometry that is stored in `source`, if there is one."""
    if source.HasMetaDataKey(GEOMETRY_KEY):
        target.SetMetaData(GEOMETRY_KEY, source.GetMetaData(GEOMETRY_KEY))


def apply_nifti_geometry(content: bytearray, image: sitk.Image, scan: sitk.Image) -> None:
    """Replace the geometry in `content`, the NIfTI file of `image`, with that stored in `scan`.

    Nothing changes unless `scan` was read from NIfTI and `image` is on the grid that it had then.
    """
    if geometry := _get_stored_geometry(scan, image):
        _copy_geometry_fields(geometry, content)


def align_by_sform(mask: sitk.Image, scan: sitk.Image) -> None:
    """Put `mask` on the grid of `scan` if the two files have the same size and sform.

    nibabel gives a mask the sform of its scan alone, while ITK may have placed that scan by its qform.
    """
    geometries = [_get_stored_geometry(image, image) for image in (mask, scan)]
    if mask.GetSize() != scan.GetSize() or not all(geometries):
        return
    first, second = map(view_header, geometries)
    has_sforms = min(first["sform_code"], second["sform_code"]) > 0
    if has_sforms and np.allclose(first["sform"], second["sform"], atol=_GRID_TOLERANCE):
        mask.CopyInformation(scan)
        copy_nifti_geometry(scan, mask)


def _get_stored_geometry(holder: sitk.Image, image: sitk.Image) -> bytes:
    """Return the header that is stored in `holder` if it describes the grid of `image`, or else no bytes."""
    if not holder.HasMetaDataKey(GEOMETRY_KEY):
        return b""
    geometry, grid = map(bytes.fromhex, holder.GetMetaData(GEOMETRY_KEY).split())
    return (
        geometry if np.allclose(np.frombuffer(grid), _get_grid_values(image), atol=_GRID_TOLERANCE) else b""
    )


def _copy_geometry_fields(source: bytes, target: bytearray) -> None:
    source_header, target_header = view_header(source), view_header(target)
    for name in _GEOMETRY_FIELDS:
        target_header[name] = source_header[name]


def _get_grid_values(image: sitk.Image) -> np.ndarray:
    """Return the size, origin, spacing and direction of the first three axes of `image`."""
    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1))[:3, :3]
    return np.array([*image.GetSize()[:3], *image.GetOrigin()[:3], *image.GetSpacing()[:3], *axes.ravel()])
