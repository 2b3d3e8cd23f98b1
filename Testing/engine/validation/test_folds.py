from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError
from prostate_ssm.validation.cross_validation import (
    create_k_folds,
    create_leave_one_out_folds,
    create_leave_one_site_out_folds,
)


def create_scan_case(name, site=""):
    return LabelledCase(name, Path(f"{name}_mask.nii"), Path(f"{name}.nii"), site)


def create_shape_case(name, site=""):
    return LabelledCase(name, Path(f"{name}_mask.nii"), None, site)


@given(st.lists(st.sampled_from("ABC"), min_size=5, max_size=30), st.integers(2, 5), st.integers(0, 99))
def test_folds_test_each_scan_once_unseen_and_share_out_every_site_evenly(sites, count, seed):
    scans = [create_scan_case(f"case{index}", site) for index, site in enumerate(sites)]
    cases = [*scans, create_shape_case("outline", "A")]
    folds = create_k_folds(cases, count, seed)
    assert Counter(case for fold in folds for case in fold.testing) == Counter(scans)
    for fold in folds:
        assert set(fold.training) == set(cases) - set(fold.testing)
    for site in set(sites):
        fractions = [sum(case.site == site for case in fold.testing) for fold in folds]
        assert max(fractions) - min(fractions) <= 1


@given(st.permutations([create_scan_case(f"case{index}", "AB"[index % 2]) for index in range(9)]))
def test_the_order_of_the_list_does_not_change_the_folds(cases):
    expected = create_k_folds(sorted(cases, key=lambda case: case.name), 3)
    assert [set(fold.testing) for fold in create_k_folds(cases, 3)] == [
        set(fold.testing) for fold in expected
    ]


def test_leave_one_out_has_a_fold_for_each_scan_and_none_for_a_bare_mask():
    a, b, outline = create_scan_case("a"), create_scan_case("b"), create_shape_case("c")
    folds = create_leave_one_out_folds([a, b, outline])
    assert [(fold.testing, fold.training) for fold in folds] == [([a], [b, outline]), ([b], [a, outline])]


def test_a_site_that_is_left_out_takes_its_bare_masks_with_it():
    a, b, a_outline, c_outline = (
        create_scan_case("a", "A"),
        create_scan_case("b", "B"),
        create_shape_case("x", "A"),
        create_shape_case("y", "C"),
    )
    first, second = create_leave_one_site_out_folds([a, b, a_outline, c_outline])
    assert (first.name, first.testing, first.training) == ("A", [a], [b, c_outline])
    assert (second.testing, second.training) == ([b], [a, a_outline, c_outline])


@pytest.mark.parametrize(
    ("split", "cases", "message"),
    [
        (create_k_folds, [create_scan_case("a"), create_scan_case("b")], "from 2 to the number of scans, 2"),
        (
            create_leave_one_out_folds,
            [create_scan_case("a"), create_shape_case("b")],
            "at least two cases with a scan",
        ),
        (
            create_leave_one_out_folds,
            [create_scan_case("a"), LabelledCase("b", Path("other.nii"), Path("a.nii"))],
            "a and b share a scan",
        ),
        (
            create_leave_one_site_out_folds,
            [create_scan_case("a", "A"), create_scan_case("b")],
            "case b has none",
        ),
        (
            create_leave_one_site_out_folds,
            [create_scan_case("a", "A"), create_scan_case("b", "A")],
            "every scan is from A",
        ),
    ],
)
def test_a_split_that_cannot_be_fair_is_refused(split, cases, message):
    with pytest.raises(InputError, match=message):
        split(cases)
