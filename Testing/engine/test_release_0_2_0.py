"""What release 0.2.0 stored, made by that release from synthetic scans."""

import json
from pathlib import Path

import pytest

import prostate_ssm as pssm
from prostate_ssm.core.model import compute_model_digest

RELEASE_DIRECTORY = Path(__file__).parents[1] / "releases" / "0.2.0"
EXPECTED = json.loads((RELEASE_DIRECTORY / "formats/measurements.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED["files"])
def test_each_format_gives_the_measurements_that_it_gave(name):
    expected = EXPECTED["files"][name]
    actual = json.loads(
        json.dumps(pssm.measure(pssm.read_contour(RELEASE_DIRECTORY / "formats" / name), 6.5).to_dict())
    )
    actual["diameters"] = {key: diameter["length_mm"] for key, diameter in actual["diameters"].items()}
    for key, value in expected.items():
        assert actual[key] == (value if key in ("reviewed", "overruled") else pytest.approx(value)), key


@pytest.mark.parametrize("name", ["gland.seg.nrrd", "gland.seg.dcm", "gland.rtstruct.dcm"])
def test_each_structure_gets_its_role(name):
    segmentation = pssm.read_segmentation(RELEASE_DIRECTORY / "formats" / name)
    assert [contour.role for contour in segmentation.structures] == ["gland", "zone", "zone", "lesion"]
    assert segmentation.lesions[0].volume_ml == pytest.approx(EXPECTED["lesion_ml"])


@pytest.mark.parametrize(
    "path", sorted(RELEASE_DIRECTORY.glob("formats/gland_*")), ids=lambda path: path.name
)
def test_a_sidecar_file_is_not_the_gland(path):
    with pytest.raises(pssm.OptionRequiredError):
        pssm.read_contour(path)
    assert pssm.read_contour(path, 1).role != "gland"


@pytest.mark.parametrize("method", ["boundary-ssm", "levelset-gmm"])
def test_a_bundled_model_gives_the_result_that_it_gave(method):
    digests = json.loads((RELEASE_DIRECTORY / "models/digests.json").read_bytes())
    assert compute_model_digest(pssm.bundled_model(method)) == digests[method]
    expected = pssm.read_contour(RELEASE_DIRECTORY / f"models/{method}-007.seg.nrrd")
    actual = pssm.segment(
        pssm.read_image(RELEASE_DIRECTORY / "scans/007.nrrd"), method, zones=bool(expected.zones)
    )
    comparison = pssm.compare(actual, expected)
    assert min(measures.dice for measures in (comparison, *comparison.zones.values())) > 0.999
    assert actual.flags == expected.flags
    assert actual.volume_interval_ml == pytest.approx(expected.volume_interval_ml, rel=0.002)
