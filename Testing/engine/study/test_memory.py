"""Images and meshes are native memory, which does not trigger Python's cycle collector."""

import gc

import pytest

import prostate_ssm as pssm
from prostate_ssm.study.analysing.case import analyse_case
from prostate_ssm.study.collecting.listing import read_study_list
from support.samples import create_result, create_scan
from support.solids import create_ellipsoid, create_sphere_points


def count_contours():
    return sum(type(instance) is pssm.Contour for instance in gc.get_objects())


@pytest.fixture
def disabled_cycle_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_case_analysis_frees_its_contours_by_reference_counting(tmp_path, disabled_cycle_collector):
    list_path = tmp_path / "study.csv"
    center = create_result().points.mean(axis=0)
    pssm.add_to_study(list_path, create_result().mask(create_scan()), "1", "A", "semi-automatic")
    pssm.add_to_study(list_path, create_ellipsoid(20, center), "1", "B", "semi-automatic")
    pssm.add_to_study(list_path, create_sphere_points(20, center), "1", "C", "manual")
    initial_count = count_contours()
    records = analyse_case(read_study_list(list_path))
    assert (len(records.contours), records.problems) == (3, [])
    assert count_contours() == initial_count
