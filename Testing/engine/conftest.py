import pytest
import SimpleITK as sitk

from prostate_ssm.methods import bundled_model
from prostate_ssm.simulation.phantom import create_synthetic_pelvis


@pytest.fixture(scope="session")
def levelset():
    return bundled_model("levelset-gmm")


@pytest.fixture(scope="session")
def pelvis():
    return create_synthetic_pelvis()


@pytest.fixture(scope="session")
def case_list(tmp_path_factory):
    """Four synthetic scans from two sites, one of them with an assumed spacing, and a bare mask."""
    directory = tmp_path_factory.mktemp("cases")
    lines = ["case,image,mask,site,slice_spacing"]
    for seed, (site, spacing) in enumerate(
        [("A", "known"), ("A", "assumed"), ("B", "known"), ("B", "known")]
    ):
        for name, image in zip(("t2", "mask"), create_synthetic_pelvis(seed), strict=True):
            sitk.WriteImage(image, directory / f"{seed}_{name}.nrrd")
        lines.append(f"case{seed},{seed}_t2.nrrd,{seed}_mask.nrrd,{site},{spacing}")
    sitk.WriteImage(create_synthetic_pelvis(9)[1], directory / "9_mask.nrrd")
    (directory / "cases.csv").write_text("\n".join([*lines, "outline,,9_mask.nrrd,C,known"]))
    return directory / "cases.csv"
