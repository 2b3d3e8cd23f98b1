import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prostate_ssm.appearance.patterns import create_offsets
from prostate_ssm.appearance.preprocessing import FeatureMaps
from prostate_ssm.boundary.slice_grid import SliceGrid
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.sphere import DIRECTIONS
from prostate_ssm.geometry.topology import is_closed
from prostate_ssm.shape.radial import RadialSurface

FRAME = Frame(np.array([5.0, -20, 40]), np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]]))


def create_slice_grid(radii, gap_mm, slice_count):
    feature_maps = FeatureMaps(
        FRAME, np.array([90, 90, gap_mm * slice_count / 2]), create_offsets(slice_count, gap_mm), None, None
    )
    return SliceGrid.from_surface(
        RadialSurface(FRAME, -np.log(np.linalg.norm(DIRECTIONS / radii, axis=1))), feature_maps, 1.0
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(15, 28)] * 3), st.floats(0.6, 4))
def test_the_zero_level_of_the_depth_is_the_star(radii, gap_mm):
    nodes = create_slice_grid(np.array(radii), gap_mm, int(80 / gap_mm))
    mesh = nodes.extract_main_surface(nodes.depth_mm)
    assert is_closed(mesh)
    assert np.linalg.norm(FRAME.to_local(mesh.vertices) / radii, axis=1) == pytest.approx(1, abs=0.03)


def test_a_gland_that_is_cut_off_ends_with_the_field_of_view():
    nodes = create_slice_grid(np.full(3, 20), 3.0, 8)
    heights = FRAME.to_local(nodes.extract_main_surface(nodes.depth_mm).vertices)[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((-12, 12))


def test_a_surface_may_overhang_but_has_no_island():
    nodes = create_slice_grid(np.full(3, 15), 2.0, 40)
    lobe, island = (
        r - np.linalg.norm(nodes.positions - at, axis=-1) for r, at in ((6, [0, 0, 19]), (2, [20, 20, 1]))
    )
    local = FRAME.to_local(
        nodes.extract_main_surface(np.maximum.reduce([nodes.depth_mm, lobe, island])).vertices
    )
    assert local[:, 2].max() > 24 and local[:, 0].max() < 16
