"""Assertions on the attributes of errors."""

from contextlib import contextmanager

import pytest

from prostate_ssm.errors import OptionRequiredError
from prostate_ssm.io.dicom.attributes import InvalidAttributeError


@contextmanager
def expect_option_required(parameter, choices=None):
    with pytest.raises(OptionRequiredError) as raised:
        yield
    assert raised.value.parameter == parameter
    assert choices is None or list(raised.value.choices) == choices


@contextmanager
def expect_invalid_attribute(keyword):
    with pytest.raises(InvalidAttributeError) as raised:
        yield
    assert raised.value.keyword == keyword
