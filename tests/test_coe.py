import numpy as np
import pytest

import icl
from icl.coe import compute_coordinates


def test_coe_scores_match_closed_forms():
    trajectory = [[1, 0], [1, 1], [0, 3]]  # Steps of length 1 and sqrt(5), each through half of the total right angle.
    mean_length = (1 + 5**0.5) / 2 / 10**0.5
    assert icl.coe_r([trajectory]) == pytest.approx([mean_length - 0.5])
    assert icl.coe_c([trajectory]) == pytest.approx([mean_length])
    second_trajectory = [[1, 0], [2, 0], [0, 2]]  # Through none of the angle, then all of it.
    assert icl.coe_c([second_trajectory]) == pytest.approx([abs(1 + 8**0.5 * np.exp(1j)) / 2 / 5**0.5])


@pytest.mark.parametrize("width", [3, 40])
def test_coordinates_preserve_inner_products(width):
    trajectory = np.random.default_rng(0).normal(size=(7, width))
    points = compute_coordinates(trajectory)
    np.testing.assert_allclose(points @ points.T, trajectory @ trajectory.T, atol=1e-12)
    assert not np.triu(points, k=1).any()


@pytest.mark.parametrize(
    ("trajectories", "expected_message"),
    [([[[1, 0], [0, 1], [2, 0]]], "no scale"), ([[[1, 0], [0, 0], [0, 1]]], "origin"), ([[1, 0], [0, 1]], "in a list")],
)
def test_coe_raises_on_invalid_trajectories(trajectories, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        icl.coe_r(trajectories)
