import json
import zipfile

import numpy as np
import pytest

from prostate_ssm.errors import ModelError
from prostate_ssm.io import model_file
from prostate_ssm.io.model_file import read_model_file, write_model_file

METADATA = {"method": "boundary-ssm", "training": {"cases": 3}}
ARRAYS = {
    "shape.mean": np.arange(6.0).reshape(2, 3).T,
    "count": np.array(4),
    "weights": np.ones(900, np.float16),
}


@pytest.fixture
def path(tmp_path):
    write_model_file(tmp_path / "model.npz", METADATA, ARRAYS)
    return tmp_path / "model.npz"


def test_a_model_comes_back_as_it_was_and_saves_to_the_same_bytes(path):
    metadata, arrays = read_model_file(path)
    assert metadata == METADATA
    np.testing.assert_equal(arrays, ARRAYS)
    assert arrays["weights"].dtype == np.float16
    write_model_file(path.with_name("again.npz"), metadata, arrays)
    assert path.with_name("again.npz").read_bytes() == path.read_bytes()


def test_a_truncated_damaged_or_foreign_model_gets_one_line(path):
    content = path.read_bytes()
    np.savez(path, **ARRAYS)
    for changed in (path.read_bytes(), content[:-200], content[:1500] + b"\1" + content[1501:], b"text"):
        path.write_bytes(changed)
        with pytest.raises(ModelError, match=r"^[^\n]*truncated, damaged or in another format\.$"):
            read_model_file(path)


def test_a_newer_model_asks_for_an_update(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": model_file.FORMAT_VERSION + 1}))
    with pytest.raises(ModelError, match=r"newer release.*update"):
        read_model_file(path)


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_in_a_model_is_never_run(path):
    witness = path.with_name("ran")
    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([TouchesAFile(witness)]), allow_pickle=True)
    with pytest.raises(ModelError):
        read_model_file(path)
    assert not witness.exists()
    np.load(path, allow_pickle=True)["extra"]
    assert witness.exists(), "the pickle would have run in a careless reader"


def test_an_oversized_model_is_refused_before_it_is_unpacked(path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(ModelError, match="too large"):
        read_model_file(path)
