import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.surfaces import write_surface
from prostate_ssm.segmenting.automatic import segment
from support.samples import create_circles, create_gland_mesh, create_scan, write_rtstruct


@pytest.mark.parametrize("spacing, limit", [((1, 1, 29), "1,000 mm"), ((15, 15, 15), "216 litres.* 125")])
def test_a_small_scan_with_a_huge_field_of_view_is_refused(tmp_path, spacing, limit):
    sitk.WriteImage(create_scan(spacing=spacing, size=(40, 40, 40)), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=f"too large.*{limit}"):
        segment(read_image(tmp_path / "a.nrrd"))


def test_a_planning_ct_that_is_too_large_to_segment_can_still_be_read(tmp_path):
    sitk.WriteImage(create_scan(spacing=(15, 15, 15), size=(40, 40, 40)), tmp_path / "a.nrrd")
    assert read_image(tmp_path / "a.nrrd").GetSize() == (40, 40, 40)


@pytest.mark.parametrize("name", ["a.nrrd", "a.stl", "a.dcm"])
def test_a_huge_contour_is_refused(tmp_path, name):
    sitk.WriteImage(create_scan(spacing=(20, 20, 20), size=(30, 30, 30)) > 0, tmp_path / "a.nrrd")
    write_surface(tmp_path / "a.stl", create_gland_mesh(radii=np.array([300, 300, 300])).to_polydata())
    write_rtstruct(tmp_path / "a.dcm", {"Prostate": create_circles(20, [0, 3, 6, 900])})
    with pytest.raises(InputError, match="the limit is 400 mm"):
        read_contour(tmp_path / name)
