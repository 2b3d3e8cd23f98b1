import logging
import os
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from prostate_ssm.errors import InputError
from prostate_ssm.io.images import read_image
from prostate_ssm.io.process_state import suppress_library_warnings, suppress_native_output
from prostate_ssm.io.read_errors import translate_read_errors
from prostate_ssm.io.results import write_result
from support.samples import create_result, create_scan, write_series

NAME = "Quillfeather"


def test_nothing_is_said_of_an_invalid_name_from_any_thread(tmp_path, caplog, capfd):
    with suppress_library_warnings():
        invalid = {"PatientName": NAME * 9, "FrameOfReferenceUID": NAME, "SpecificCharacterSet": NAME}
        write_series(tmp_path / "t2", create_scan(spacing=(4, 4, 10), size=(14, 12, 5)), **invalid)

    def convert(number):
        return write_result(
            create_result(), tmp_path / f"{number}.dcm", read_image(tmp_path / "t2"), tmp_path / "t2"
        )

    caplog.set_level(logging.DEBUG)
    with warnings.catch_warnings(record=True, action="always") as warned, ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(convert, range(4)))) == 4
    assert (warned, caplog.text, tuple(capfd.readouterr())) == ([], "", ("", ""))


def test_the_quiet_lasts_until_the_last_reader_is_done_and_no_longer(caplog, capfd):
    for quiet in (suppress_library_warnings, suppress_native_output):
        first, second = quiet(), quiet()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        os.write(2, b"native") if quiet is suppress_native_output else logging.getLogger("pydicom.a").error(
            NAME
        )
        second.__exit__(None, None, None)
    os.write(2, b"the host's")
    logging.getLogger("pydicom").error("the host's")
    assert (caplog.messages, capfd.readouterr().err[:10]) == (["the host's"], "the host's")


def test_a_traceback_does_not_quote_what_a_library_said():
    with pytest.raises(InputError) as error, translate_read_errors(Path("a.dcm"), "DICOM"):
        float(NAME)
    assert NAME not in "".join(traceback.format_exception(error.value))
