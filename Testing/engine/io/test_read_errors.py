from pathlib import Path

import pytest

from prostate_ssm.io.read_errors import DamagedFileError, translate_read_errors


def test_a_fault_of_ours_is_not_blamed_on_the_file():
    def create_reader_in_module(name):
        scope = {"__name__": name}
        exec("def read(): return None.size", scope)
        return scope["read"]

    with pytest.raises(AttributeError), translate_read_errors(Path("a.nii"), "an image"):
        create_reader_in_module("prostate_ssm.io.images")()
    with pytest.raises(DamagedFileError), translate_read_errors(Path("a.nii"), "an image"):
        create_reader_in_module("pydicom.filereader")()
