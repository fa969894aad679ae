from collections import Counter

import numpy as np
import pytest
import torch

import icl
from icl.samplers import vectors
from icl.samplers.custom import CustomSampler, import_class

TASK = icl.load_task("toy_reviews")
POOL = TASK.pool[:40]
TEXTS = [TASK.queries[0].key, TASK.pool[3].key]


def test_mmr_equals_the_greedy_formula(encoder_directory):
    encoder = icl.Encoder(encoder_directory)
    pool = encoder.embed(example.key for example in POOL)
    expected = []
    for query, excluded in zip(encoder.embed(TEXTS), ([], [3]), strict=True):
        picks = []
        for _ in range(5):
            gains = 0.5 * pool @ query - 0.5 * (pool @ pool[picks].T).max(axis=1, initial=-1)
            picks.append(max(set(range(40)) - {*picks, *excluded}, key=gains.__getitem__))
        expected.append(picks)
    assert icl.MMR(POOL, encoder=encoder).select(TEXTS, 5).tolist() == expected


def test_cone_ranks_neighbors_by_query_logprob(model_directory, encoder_directory):
    lm = icl.load_model(model_directory)
    encoder = icl.Encoder(encoder_directory)
    (neighbors,) = icl.TopK(POOL, encoder=encoder).select(TEXTS[:1], 30)
    prompts = [POOL[index].demonstration + "\n" for index in neighbors]
    scores = [score.logprobs[0] for score in lm.score(prompts, [f"{TEXTS[0]} It is"])]
    picks = icl.ConE(POOL, lm, prompt_prefix=lambda text: f"{text} It is", encoder=encoder).select(TEXTS, 3)
    assert picks[0].tolist() == neighbors[np.argsort(scores)[::-1][:3]].tolist()
    assert 3 not in picks[1]


def test_cone_picks_do_not_depend_on_other_queries(model_directory, encoder_directory):
    cone = icl.ConE(POOL[:6], icl.load_model(model_directory), candidates=5, encoder=icl.Encoder(encoder_directory))
    texts = [example.key for example in POOL[10:30]]
    assert cone.select(texts, 2).tolist() == [cone.select([text], 2)[0].tolist() for text in texts]


def test_balanced_is_as_even_as_the_pool_allows():
    for indices in icl.Balanced(POOL).select(TEXTS, 8):
        assert sorted(Counter(POOL[index].answer for index in set(indices)).values()) == [2, 3, 3]
    assert sorted(icl.Balanced(POOL).select(TEXTS[1:], 39)[0]) == [index for index in range(40) if index != 3]


def build_custom_sampler(tmp_path, picks):
    (tmp_path / "mine.py").write_text(
        f"class Mine:\n def __init__(self, pool): pass\n def select(self, texts, k): return {picks}"
    )
    return CustomSampler(POOL, import_class(tmp_path / "mine.py", "Mine"), "Mine")


def test_custom_sampler_excludes_duplicates_of_the_query(tmp_path):
    sampler = build_custom_sampler(tmp_path, "[range(2, 2 + k) for _ in texts]")
    assert sampler.select(TEXTS, 3).tolist() == [[2, 3, 4], [2, 4, 5]]


@pytest.mark.parametrize(
    ("picks", "expected_message"),
    [
        ("[[0, 1]]", "2 pool indices for each of 2"),
        ("[[0, 0]] * 2", "twice"),
        ("[[-1, 0]] * 2", "from 0 to 39"),
        ("[[0.0, 1.0]] * 2", "must return integers"),
        ("1 / 0", "mine.py, line 3: ZeroDivisionError"),
    ],
)
def test_custom_sampler_raises_on_invalid_picks(tmp_path, picks, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        build_custom_sampler(tmp_path, picks).select(TEXTS, 2)


@pytest.mark.parametrize("device", ["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def test_torch_search_equals_numpy_search_with_ties_and_exclusions(device, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_SCORE_COUNT", 100)
    pool = np.random.default_rng(0).integers(-2, 3, (30, 3)).astype(np.float32)
    arguments = pool[:7], pool, 9, [[0], [], [2, 5], [], [4], [], [6]]
    np.testing.assert_equal(
        vectors.find_nearest_on_device(torch.device(device), *arguments), vectors.find_nearest(*arguments)
    )
