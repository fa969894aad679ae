import numpy as np
import pytest
from rank_bm25 import BM25Okapi

import icl
from icl.samplers import vectors

TASK = icl.load_task("toy_commands")
TEXTS = [query.key for query in TASK.queries[:10]]


tokenize = icl.OkapiBM25.tokenize


@pytest.fixture(params=["Random", "BM25", "TopK", "DPP"])
def build_sampler(request, encoder_directory):
    encoder_options = {"encoder": icl.Encoder(encoder_directory)} if request.param in ("TopK", "DPP") else {}
    return lambda pool, **options: getattr(icl, request.param)(pool, **encoder_options, **options)


def test_picks_are_distinct_and_do_not_depend_on_other_queries(build_sampler):
    picks = build_sampler(TASK.pool).select(TEXTS, k=8)
    assert picks.shape == (10, 8)
    assert all(len(set(indices)) == 8 for indices in picks)
    np.testing.assert_array_equal(build_sampler(TASK.pool).select(TEXTS[:4:-1], k=8), picks[:4:-1])
    assert build_sampler(TASK.pool).select(TEXTS, k=0).shape == (10, 0)
    assert build_sampler(TASK.pool).select([], k=3).shape == (0, 3)


def test_query_duplicates_are_excluded_unless_keep_repeats_is_set(build_sampler):
    pool = [*TASK.pool[:6], TASK.pool[2]]
    text = f" {TASK.pool[2].key.upper()}"
    assert sorted(build_sampler(pool).select([text], k=5)[0]) == [0, 1, 3, 4, 5]
    assert sorted(build_sampler(pool, keep_repeats=True).select([text], k=7)[0]) == list(range(7))
    with pytest.raises(icl.IclError, match=r"6 shots are more than the pool's 5 rows besides a query's own"):
        build_sampler(pool).select([text], k=6)


@pytest.mark.parametrize(
    ("texts", "k", "expected_message"),
    [("a text", 1, "list of"), (["a"], -1, "integer >= 0, got -1"), (["a"], 1.5, "integer >= 0, got 1.5")],
)
def test_select_raises_on_invalid_texts_or_k(texts, k, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        icl.Random(TASK.pool).select(texts, k)


def test_random_draws_differ_by_seed_and_query():
    picks = [icl.Random(TASK.pool, seed=seed).select(TEXTS, 8) for seed in (1, 2)]
    assert len({*map(tuple, np.concatenate(picks))}) == 20


@pytest.mark.parametrize("name", ["toy_commands", pytest.param("nl2bash", marks=pytest.mark.data)])
def test_bm25_scores_equal_rank_bm25s(name):
    task = icl.load_task(name, pool_size=1000)
    sampler = icl.OkapiBM25(task.pool)
    reference = BM25Okapi([tokenize(example.key) for example in task.pool])
    for text in [*(query.key for query in task.queries[:20]), "the the the", "unheard", ""]:
        expected = reference.get_scores(tokenize(text))
        np.testing.assert_allclose(sampler.scores(text), expected, atol=1e-9)
        picks = sampler.select([text + " zzz"], 8)[0]
        np.testing.assert_allclose(
            sampler.scores(text + " zzz")[picks],
            np.sort(reference.get_scores(tokenize(text + " zzz")))[:-9:-1],
        )


def test_bm25_keeps_case_and_punctuation_and_breaks_ties_by_index():
    assert tokenize("It isn't. Is it?") == ["It", "is", "n't", ".", "Is", "it", "?"]
    assert icl.BM25(TASK.pool).select(["unheard"], 3).tolist() == [[0, 1, 2]]


def test_topk_is_exact_search_in_any_number_of_chunks(encoder_directory, monkeypatch):
    encoder = icl.Encoder(encoder_directory)
    cosines = encoder.embed(TEXTS) @ encoder.embed(example.key for example in TASK.pool).T
    monkeypatch.setattr(vectors, "MAX_SCORE_COUNT", 3 * len(TASK.pool))
    np.testing.assert_array_equal(icl.TopK(TASK.pool, encoder=encoder).select(TEXTS, 5), np.argsort(-cosines)[:, :5])


def test_relevance_and_diversity_follow_equations_3_and_4():
    demonstrations = np.array([[1.0, 0], [0, 1], [-1, 0]])
    assert vectors.compute_relevance(np.array([0.6, 0.8]), demonstrations) == pytest.approx(0.8 / 3)
    assert vectors.compute_diversity(demonstrations) == pytest.approx((1 + 2 + 1) / 3)
    assert np.isnan(
        [
            vectors.compute_diversity(demonstrations[:1]),
            vectors.compute_relevance(demonstrations[0], demonstrations[:0]),
        ]
    ).all()
