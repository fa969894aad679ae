"""Set-BSR, MDL and Vote-k against brute-force forms of their definitions."""

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import AutoModel, AutoTokenizer

import icl
from icl.samplers.set_bsr import maximize_recall
from tests import tiny
from tests.grids import run_grid

TASK = icl.load_task("toy_reviews")
POOL = TASK.pool[:40]
TEXTS = [TASK.queries[0].key, TASK.pool[3].key]


@pytest.mark.parametrize(("layer", "idf"), [(-1, False), (0, True)])
def test_set_bsr_equals_greedy_bertscore_recall(encoder_directory, layer, idf):
    model = AutoModel.from_pretrained(encoder_directory)
    tokenizer = AutoTokenizer.from_pretrained(encoder_directory)

    def embed(text):
        encoding = tokenizer(text, return_special_tokens_mask=True)
        states = model(torch.tensor([encoding["input_ids"]]), output_hidden_states=True).hidden_states[layer][0]
        pairs = zip(encoding["input_ids"], torch.nn.functional.normalize(states).detach().numpy(), strict=True)
        return [pair for pair, is_special in zip(pairs, encoding["special_tokens_mask"], strict=True) if not is_special]

    rows = [embed(example.key) for example in POOL]
    query = embed(TEXTS[1])
    frequencies = [sum(token in dict(row) for row in rows) for token, _ in query]
    weights = np.log((len(POOL) + 2) / (np.array(frequencies) + 1)) if idf else None
    recalls = [[max(vector @ other for _, other in row) for _, vector in query] for row in rows]

    def score(members):
        return np.average(np.max([recalls[member] for member in members], axis=0), weights=weights)

    picks = []
    current = []
    while len(picks) < 5:
        best = max(sorted(set(range(40)) - {3, *picks}), key=lambda index: score([*current, index]))
        if current and score([*current, best]) < score(current) + 1e-6:
            current = []
        else:
            current.append(best)
            picks.append(best)
    (actual,) = icl.SetBSR(POOL, layer=layer, idf=idf, encoder=encoder_directory).select(TEXTS[1:], 5)
    assert [score([index]) for index in actual] == pytest.approx(
        sorted((score([index]) for index in picks), reverse=True)
    )


def test_set_bsr_starts_a_new_set_when_nothing_adds_recall():
    recalls = np.array([[0.1, 0.1], [1, 0.5], [0, 1], [0.9, 0.4], [0.8, 0.4]])
    assert maximize_recall(recalls, np.array([0.5, 0.5]), 3, []).tolist() == [1, 3, 2]


def test_set_bsr_names_a_layer_that_the_encoder_lacks(encoder_directory):
    with pytest.raises(icl.IclError, match=r"`layer` must be at most \d+ for this encoder, got 99"):
        icl.SetBSR(POOL, layer=99, encoder=encoder_directory).select(TEXTS, 2)


def test_vote_k_equals_the_definition(encoder_directory):
    vectors = icl.Encoder(encoder_directory).embed(example.key for example in POOL)
    ballots = np.argsort(-(vectors @ vectors.T - 9 * np.eye(40)))[:, :3]
    voters = [{voter for voter in range(40) if index in ballots[voter]} for index in range(40)]
    order = sorted(range(40), key=lambda index: -len(voters[index]))
    kept = [
        index for rank, index in enumerate(order) if not any(voters[index] <= voters[other] for other in order[:rank])
    ]
    assert kept != order[: len(kept)]
    sampler = icl.VoteK(POOL, encoder=encoder_directory)
    assert sampler.select(TEXTS[:1], len(kept))[0].tolist() == kept
    assert sampler.select([POOL[kept[0]].key], 3)[0].tolist() == kept[1:4]
    assert len(set(sampler.select(TEXTS[:1], 40)[0])) == 40


def test_mdl_keeps_the_set_with_the_lowest_entropy(model_directory, encoder_directory):
    lm = icl.load_model(model_directory)
    sampler = icl.MDL(POOL, lm, TASK.build_query, encoder=encoder_directory)
    winners = []
    for query in TASK.queries[:6]:
        sets = sampler.draw_sets(query.key, 3)
        (nearest,) = icl.TopK(POOL, encoder=encoder_directory).select([query.key], 30)
        assert sets[0].tolist() == nearest[:3].tolist()
        assert len({*map(tuple, sets)}) == 5
        assert set(sets.flat) <= set(nearest)
        prompts = [
            "\n".join([*(POOL[index].demonstration for index in members[::-1]), query.question]) for members in sets
        ]
        scores = lm.score(prompts, [f" {label}" for label in query.choices])
        winners.append(np.argmin([stats.entropy(np.exp(score.logprobs / score.lengths)) for score in scores]))
        assert sampler.select([query.key], 3)[0].tolist() == sets[winners[-1]].tolist()
    assert len(set(winners)) > 1


def test_every_new_sampler_runs_by_name_on_choices(build_grid):
    names = [
        "coverage",
        "coverage(target=query)",
        "hybrid",
        "set-bsr(idf=True)",
        "vote-k",
        "mdl",
        "topk-cone(candidates=5)",
    ]
    results = run_grid(build_grid("toy_errands", names, queries=2, pool_size=20))
    assert results["method"].unique().tolist() == names
    assert (results["selection_seconds"] > 0).all()


def test_mdl_scores_prompts_within_the_budget(build_grid, evaluated_prompts):
    run_grid(build_grid("toy_reviews", "mdl", shots=20, budget=60, queries=1))
    assert max(len(tiny.build_tokenizer().encode(prompt)) for prompt in evaluated_prompts) < 70


def test_mdl_refuses_generation_before_any_model_runs(build_grid, evaluated_prompts):
    with pytest.raises(icl.IclError, match="MDL needs a task with labels or choices"):
        run_grid(build_grid("toy_commands", ["bm25", "mdl"]))
    assert not evaluated_prompts
