import numpy as np
import pytest
import SimpleITK as sitk

from host import files
from prostate_ssm.io.nifti import view_header
from prostate_ssm.simulation.phantom import create_synthetic_pelvis


@pytest.mark.parametrize("handedness", [1, -1])
def test_exported_nifti_has_the_qform_and_sform_of_the_loaded_scan(logic, tmp_path, handedness):
    image = create_synthetic_pelvis()[0]
    sitk.WriteImage(image[:, :, ::handedness], path := tmp_path / "t2.nii")
    header = view_header(content := bytearray(path.read_bytes()))
    header["sform_code"] = 2
    header["sform"][:, 3] += [5, -3, 2]
    path.write_bytes(content)
    logic.export(logic.segment(files.load_volume(path)), tmp_path / "gland.nii")
    exported = view_header((tmp_path / "gland.nii").read_bytes())
    for field in ("qform", "qform_code", "sform", "sform_code"):
        np.testing.assert_array_equal(exported[field], header[field])
