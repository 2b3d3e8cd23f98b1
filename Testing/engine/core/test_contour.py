"""One value goes from whatever makes a contour to whatever takes one."""

import pickle

import pytest

import prostate_ssm as pssm
from support import samples


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nii.gz", ".stl", ".vtp"])
def test_what_is_read_can_be_corrected_measured_compared_merged_and_written(tmp_path, suffix):
    grid = samples.create_scan()
    pssm.write_result(samples.create_result(), tmp_path / f"a{suffix}", grid)
    read = pssm.read_contour(tmp_path / f"a{suffix}")
    corrected = pssm.refine(read, [read.points[read.points[:, 0].argmax()] + [3, 0, 0]])
    merged = pssm.consensus([read, corrected]).result
    assert {type(read), type(corrected), type(merged)} == {pssm.Contour}
    assert corrected.provenance.is_corrected and corrected.flags == read.flags
    assert pssm.measure(corrected).volume_ml > pssm.measure(merged).volume_ml
    pssm.write_result(corrected, tmp_path / "b.seg.nrrd", grid)
    again = pssm.read_contour(tmp_path / "b.seg.nrrd")
    assert pssm.compare(again, read).dice > 0.9
    assert again.provenance == corrected.provenance
    assert pickle.loads(pickle.dumps(again)).volume_ml == again.volume_ml
