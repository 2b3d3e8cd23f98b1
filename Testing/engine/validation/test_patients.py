from hypothesis import given
from hypothesis import strategies as st

from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.validation.cross_validation import (
    create_k_folds,
    create_leave_one_out_folds,
    create_leave_one_site_out_folds,
)


@given(st.lists(st.tuples(st.sampled_from(["", "01", "1", "P3"]), st.sampled_from("AB"), st.booleans())))
def test_folds_never_split_a_patient_and_test_each_scan_once(tmp_path_factory, more):
    directory = tmp_path_factory.mktemp("patients")
    lines = ["case,image,mask,site,patient"]
    for number, (patient, site, has_scan) in enumerate([("01", "A", True), ("1", "B", True), *more]):
        for name in (f"{number}.nrrd", f"{number}_mask.nrrd"):
            (directory / name).write_text("Listing a case does not read it.")
        lines.append(f"c{number},{f'{number}.nrrd' if has_scan else ''},{number}_mask.nrrd,{site},{patient}")
    (directory / "cases.csv").write_text("\n".join(lines))
    cases = read_cases(directory / "cases.csv")
    for folds in (
        create_k_folds(cases, 2),
        create_leave_one_out_folds(cases),
        create_leave_one_site_out_folds(cases),
    ):
        tested = [case.name for fold in folds for case in fold.testing]
        assert sorted(tested) == sorted(case.name for case in cases if case.image_path)
        for fold in folds:
            learned, scored = ({c.patient or c.name for c in part} for part in (fold.training, fold.testing))
            assert not learned & scored
