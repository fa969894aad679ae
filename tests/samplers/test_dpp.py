import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl.samplers.vectors import compute_diversity, normalize_vectors


def generate_vectors(count, dimensions, seed):
    return normalize_vectors(np.random.default_rng(seed).normal(size=(count, dimensions)) + 1)


def select_by_brute_force(query, pool, k, scale, candidates):
    relevance = (pool @ query + 1) / 2
    similarity = (pool @ pool.T + 1) / 2
    neighbors = list(np.argsort(-relevance)[:candidates])
    selected = []

    def compute_objective(indices):
        return relevance[indices].sum() / scale + np.linalg.slogdet(similarity[np.ix_(indices, indices)]).logabsdet

    for _ in range(k):
        remaining = [index for index in neighbors if index not in selected]
        selected.append(max(remaining, key=lambda index: compute_objective([*selected, index])))
    return sorted(selected, key=neighbors.index)


@given(seed=st.integers(0, 999), k=st.integers(1, 6), scale=st.sampled_from([0.0025, 0.05, 1.0, 100.0]))
def test_picks_equal_brute_force_greedy_log_det(seed, k, scale):
    queries = generate_vectors(2, 12, seed)
    pool = generate_vectors(20, 12, seed + 1)
    expected = [select_by_brute_force(query, pool, k, scale, 10) for query in queries]
    assert icl.greedy_dpp(3 * queries, pool / 2, k, scale, candidates=10).tolist() == expected


@pytest.mark.parametrize("scale", [1e-9, 0.0025, 0.05, 1e9])
@pytest.mark.parametrize(
    "pool", [generate_vectors(300, 64, 0), generate_vectors(300, 3, 0), np.tile(generate_vectors(3, 64, 0), (40, 1))]
)
def test_greedy_dpp_returns_k_distinct_indices_at_any_scale_and_rank(pool, scale):
    picks = icl.greedy_dpp(generate_vectors(70, pool.shape[1], 1), pool.astype(np.float32), 50, scale)
    assert {len(set(indices)) for indices in picks} == {50}


def test_picks_do_not_depend_on_the_batch():
    queries = generate_vectors(200, 16, 0)
    pool = generate_vectors(500, 16, 1)
    np.testing.assert_array_equal(icl.greedy_dpp(queries, pool, 8)[-1:], icl.greedy_dpp(queries[-1:], pool, 8))


def test_greedy_dpp_skips_duplicates_of_selected_vectors():
    pool = np.repeat(generate_vectors(10, 64, 0), 2, axis=0).astype(np.float32)
    assert all(len(set(indices // 2)) == 10 for indices in icl.greedy_dpp(generate_vectors(9, 64, 1), pool, 10, 0.0025))


def test_small_scale_equals_topk_and_diversity_increases_with_scale():
    queries = generate_vectors(20, 32, 0)
    pool = generate_vectors(300, 32, 1)
    picks = [icl.greedy_dpp(queries, pool, 8, scale) for scale in (1e-8, 0.05, 1)]
    np.testing.assert_array_equal(picks[0], np.argsort(-queries @ pool.T)[:, :8])
    diversities = [np.mean([*map(compute_diversity, pool[indices])]) for indices in picks]
    assert np.all(np.diff(diversities) > 0)
    assert len(set(icl.greedy_dpp(queries, pool, 120)[0])) == 120


@pytest.mark.parametrize(
    ("queries", "k", "scale", "expected_message"),
    [
        (np.ones((1, 4)), 6, 1, "more than the pool's 5"),
        (np.ones((1, 4)), 2, 0, "positive"),
        (np.ones((1, 3)), 2, 1, "dimensions"),
        (np.ones(4), 2, 1, "shape"),
        (np.zeros((1, 4)), 2, 1, "no direction"),
        (np.full((1, 4), np.nan), 2, 1, "no direction"),
    ],
)
def test_greedy_dpp_raises_on_invalid_arguments(queries, k, scale, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        icl.greedy_dpp(queries, generate_vectors(5, 4, 0), k, scale)
