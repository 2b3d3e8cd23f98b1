"""Model files: a zip of plain arrays and JSON metadata. Nothing in one can run as code."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from prostate_ssm.errors import InputError, ModelError
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.paths import AnyPath, require_file
from prostate_ssm.io.read_errors import JSON_ERRORS, translate_read_errors
from prostate_ssm.limits import MAX_MODEL_BYTES, check_limit

FORMAT_VERSION = 2
# Format 1 left a model's settings to the code. These are the values that they had there.
_FORMAT_1_SETTINGS = Path(__file__).with_name("format_1_settings.json")
_HEADER = "model.json"


def write_model_file(
    path: AnyPath, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray], overwrite: bool = False
) -> None:
    """Write `metadata` and `arrays` to `path`, deterministically and uncompressed for fast loading."""
    header = {"format_version": FORMAT_VERSION, "metadata": dict(metadata)}
    with write_atomically(path, overwrite) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, sort_keys=True))
        for name in sorted(arrays):
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                npy.write_array(member, np.asarray(arrays[name]), version=(1, 0), allow_pickle=False)


def read_model_file(path: AnyPath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        return _read_archive(require_file(path))
    except InputError as error:
        raise ModelError(str(error)) from error


def _read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the metadata and the arrays of a model file, of any supported format version."""
    with translate_read_errors(path, "a prostate-ssm model", JSON_ERRORS), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_limit(str(path), sum(member.file_size for member in members), MAX_MODEL_BYTES, "bytes")
        header = json.loads(archive.read(_HEADER))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} is a model from a newer release (format {header['format_version']}; this release "
                f"reads up to {FORMAT_VERSION}): update prostate-ssm."
            )
        arrays = {
            member.filename.removesuffix(".npy"): _read_array(archive, member)
            for member in members
            if member.filename != _HEADER
        }
        metadata = dict(header["metadata"])
        if header["format_version"] == 1:
            metadata["settings"] = json.loads(_FORMAT_1_SETTINGS.read_bytes())
        return metadata, arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        # The array is allocated before it is read, so its header must not promise more than is there.
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not as long as its header says")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
