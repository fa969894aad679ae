import itertools
import math

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.special import digamma

import icl
from icl.storage.rows import from_triangle, to_triangle
from tests import tiny


def embed_points(points, width=30):
    """Return `points` rotated and translated into `width` dimensions."""
    generator = np.random.default_rng(0)
    axes = np.linalg.qr(generator.normal(size=(width, points.shape[1]))).Q
    return points @ axes.T + generator.normal(size=width)


@pytest.mark.parametrize("dims", [2, 3, 4])
def test_hull_log_volume_matches_closed_forms(dims):
    simplex = np.eye(dims + 1, dims)
    cube = np.array(list(itertools.product([0, 2], repeat=dims)))
    assert icl.hull_log_volume([simplex], dims) == pytest.approx(-math.log(math.factorial(dims)))
    expected = [dims * math.log(2), dims * math.log(6)]
    assert icl.hull_log_volume([embed_points(cube), 3 * embed_points(cube)], dims) == pytest.approx(expected)


@pytest.mark.parametrize("dims", [4, 6])
def test_rand_mc_of_a_simplex_is_its_volume_plus_the_mean_log_determinant(dims):
    determinant = sum(math.log(2 / dims) + digamma(degrees / 2) for degrees in range(1, dims + 1)) / 2
    actual = icl.rand_mc_log_volume([embed_points(np.eye(dims + 1, dims))], dims, projections=1500)
    assert actual == pytest.approx(determinant - math.log(math.factorial(dims)), abs=0.1)


@pytest.fixture(scope="module")
def trajectories():
    model = icl.load_model("EleutherAI/gpt-neo-125m", device="cpu")
    return model.trajectories(tiny.build_prompts(shots=(1, 3))[0]).astype(float)


@pytest.mark.parametrize("dims", [2, 3, 4])
def test_hull_log_volume_matches_qhull_on_model_trajectories(trajectories, dims):
    centered = trajectories - trajectories.mean(axis=1, keepdims=True)
    expected = [
        np.log(ConvexHull(trajectory @ np.linalg.svd(trajectory).Vh[:dims].T).volume) for trajectory in centered
    ]
    assert icl.hull_log_volume(trajectories, dims) == pytest.approx(expected)


def test_rand_mc_matches_algorithm_2_on_model_trajectories(trajectories):
    matrices = np.random.default_rng(1).normal(0, 0.5, (600, trajectories.shape[2], 4))
    expected = np.mean([np.log(ConvexHull(trajectories[0] @ matrix).volume) for matrix in matrices])
    assert icl.rand_mc_log_volume(trajectories[:1], 4, projections=600) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("function_name", ["hull_log_volume", "rand_mc_log_volume", "coe_r", "coe_c"])
def test_stored_triangles_give_same_values_as_full_trajectories(trajectories, function_name):
    stored = [from_triangle(to_triangle(trajectory)) for trajectory in trajectories]
    assert getattr(icl, function_name)(stored) == pytest.approx(getattr(icl, function_name)(trajectories), rel=1e-6)


@pytest.mark.parametrize("compute_log_volume", [icl.hull_log_volume, icl.rand_mc_log_volume])
@pytest.mark.parametrize(
    ("trajectory", "dims", "expected_message"),
    [
        (embed_points(np.random.default_rng(0).normal(size=(9, 3))).astype(np.float32), 4, "degenerate: it spans 3"),
        (np.ones((9, 9)), 2, "degenerate: it spans 0"),
        (np.eye(4), 4, "needs 5 points, and 3 layers give 4"),
        (np.eye(20), 9, "from 2 to 8"),
        (np.full((9, 9), np.inf), 2, "NaN or infinity"),
    ],
)
def test_log_volume_raises_on_invalid_trajectory_or_dims(compute_log_volume, trajectory, dims, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        compute_log_volume([trajectory], dims)
