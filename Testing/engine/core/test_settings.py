import numpy as np
import pytest

import prostate_ssm as pssm
from prostate_ssm.io.model_file import read_model_file, write_model_file


@pytest.fixture
def stored(tmp_path):
    pssm.save_model(pssm.bundled_model(), tmp_path / "a.npz")
    metadata, arrays = read_model_file(tmp_path / "a.npz")

    def load():
        write_model_file(tmp_path / "b.npz", metadata, arrays)
        return pssm.load_model(tmp_path / "b.npz")

    return metadata["settings"], load


def test_a_model_prepares_scans_as_its_file_says(stored, pelvis):
    settings, load = stored
    settings["preparation"]["lighting_mm"] *= 2
    usual, changed = (pssm.segment(pelvis[0], model=model) for model in (None, load()))
    assert 0.8 < pssm.compare(usual, changed).dice < 0.999


def test_a_model_flags_as_its_file_says(stored, pelvis):
    settings, load = stored
    settings["doubtful_relative_sd"] = 0.002
    assert pssm.segment(pelvis[0]).flags == ()
    assert pssm.Flag.DOUBTFUL in pssm.segment(pelvis[0], model=load()).flags


@pytest.mark.parametrize("value", [None, "wide", -1, 0, 1e9, [], [1, 2], np.nan])
def test_a_setting_that_makes_no_sense_is_named(stored, value):
    settings, load = stored
    settings["preparation"]["lighting_mm"] = value
    with pytest.raises(pssm.ModelError, match="lighting_mm"):
        load()
