from importlib.util import find_spec
from pathlib import Path

import pytest

if find_spec("hypothesis"):  # Desktop Slicer has none, and the tests that run there need none.
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
    settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("needs the real scans in ../shared/data, which are not distributed with the source")
    return DATA
