import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.simulation.operator import SliceOperator


def create_block_mask():
    mask = sitk.Image([60, 60, 6], sitk.sitkUInt8)
    mask.SetSpacing([0.5, 0.5, 3])
    mask[10:40, 10:40, 1:4] = 1
    return mask


def test_it_clicks_the_edge_beside_the_widest_patch_and_not_the_largest():
    drawn = create_block_mask()
    drawn[5:45, 7:10, 1] = 1
    drawn[40:49, 20:29, 2] = 1
    operator = SliceOperator(create_block_mask(), np.random.default_rng(0))
    clicks = [operator.click(drawn) for _ in range(200)]
    positions = np.array([click.position for click in clicks])
    assert not any(click.is_outside for click in clicks)
    assert positions.mean(axis=0) == pytest.approx([19.75, 12, 6], abs=0.15)
    assert positions.std(axis=0) == pytest.approx([0.7, 0.7, 0], abs=0.1)


def test_on_a_slice_with_no_gland_it_clicks_outside():
    drawn = create_block_mask()
    drawn[20:31, 10:21, 4] = 1
    click = SliceOperator(create_block_mask(), np.random.default_rng(0)).click(drawn)
    assert click.is_outside
    assert click.position.tolist() == [12.5, 7.5, 12]


def test_it_leaves_a_right_contour_alone():
    assert SliceOperator(create_block_mask(), np.random.default_rng(0)).click(create_block_mask()) is None
