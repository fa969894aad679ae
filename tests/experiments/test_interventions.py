import csv
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl.cli import main
from icl.experiments.matching import find_matched_pair, split_into_bands
from icl.experiments.methods.intervention import CALIPERS, INTERVENTIONS, VARIED_PROPERTIES
from icl.reporting.profiles import load_profile
from icl.samplers.ngrams import list_ngrams
from icl.samplers.registry import SAMPLERS
from tests.grids import publish_grid, run_grid


def list_levels(name):
    return [f"{name}(level={level})" for level in ("low", "high")]


def build_sum_measure(values):
    return lambda sets: values[sets].sum(axis=1)


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(0, 20), st.booleans())
def test_pair_keeps_every_caliper_and_label(seed, slot_count, spare_count, uses_bands):
    generator = np.random.default_rng(seed)
    candidate_count = slot_count + spare_count
    varied, matched = map(build_sum_measure, generator.normal(size=(2, candidate_count)))
    labels = generator.integers(2, size=candidate_count)
    bands = split_into_bands(candidate_count, slot_count)
    slots = bands if uses_bands else [np.arange(candidate_count)] * slot_count
    pair = np.array(find_matched_pair(slots, np.array([band[0] for band in bands]), varied, [(matched, 0.1)], labels))
    assert all(len(set(members)) == slot_count for members in pair)
    assert all(member in slot for members in pair for member, slot in zip(members, slots, strict=True))
    assert abs(np.diff(matched(pair))) <= 0.1
    assert np.diff(varied(pair)) >= 0
    assert labels[pair[0]].tolist() == labels[pair[1]].tolist()


def test_search_comes_close_to_the_widest_balanced_gap():
    bands = split_into_bands(19, 4)
    all_sets = np.array(list(itertools.product(*bands)))
    shares = []
    for seed in range(20):
        varied, matched = map(build_sum_measure, np.random.default_rng(seed).normal(0, 0.05, size=(2, 19)))
        is_balanced = np.abs(np.subtract.outer(matched(all_sets), matched(all_sets))) <= 0.005
        widest_gap = np.subtract.outer(varied(all_sets), varied(all_sets))[is_balanced].max()
        pair = np.array(find_matched_pair(bands, all_sets[0], varied, [(matched, 0.005)]))
        shares.append(np.diff(varied(pair)) / widest_gap)
    assert np.mean(shares) > 0.85


@pytest.mark.parametrize("name", INTERVENTIONS)
@pytest.mark.parametrize("task", ["toy_reviews", "toy_commands"])
def test_rows_differ_in_one_property(build_grid, name, task):
    low, high = (run_grid(build_grid(task, method, shots=4)) for method in list_levels(name))
    calipers = {"relevance": CALIPERS["relevance"], "diversity": CALIPERS["diversity"], "prompt_tokens": 4}
    varied = VARIED_PROPERTIES[name]
    assert (high[varied] - low[varied]).mean() > 2 * calipers.pop(varied, 0.02)
    for column, caliper in calipers.items():
        assert (high[column] - low[column]).abs().max() <= caliper + 1e-6, column

    data = icl.load_task(task)
    answers = [[[data.pool[index].answer for index in picks] for picks in rows["picks"]] for rows in (low, high)]
    gold = data.queries[0].answer
    if task == "toy_reviews":
        assert high["gold_share"][0] == answers[1][0].count(gold) / 4
        assert (answers[0] == answers[1]) == (name == "vary-diversity")
    else:
        shown = {ngram for answer in answers[1][0] for ngram in list_ngrams(answer)}
        assert high["gold_share"][0] == pytest.approx(np.mean([ngram in shown for ngram in set(list_ngrams(gold))]))


@pytest.mark.parametrize("name", INTERVENTIONS)
def test_only_the_oracle_reads_the_answer(build_grid, tmp_path, name):
    def write_file(file_name, examples, answers):
        with (tmp_path / file_name).open("w", newline="") as file:
            csv.writer(file).writerows([("input", "output"), *zip((row.key for row in examples), answers, strict=True)])
        return str(tmp_path / file_name)

    data = icl.load_task("toy_reviews")
    pool = write_file("pool.csv", data.pool, [example.answer for example in data.pool])
    picks = []
    for label in ("good", "bad"):
        task = {"file": pool, "test": write_file(f"{label}.csv", data.queries[:1], [label])}
        picks.append(run_grid(build_grid([task], f"{name}(level=high)", shots=4))["picks"][0].tolist())
    assert (picks[0] != picks[1]) == (name == "oracle-answer")


def test_published_interventions_are_read_and_verified(build_grid, monkeypatch):
    grid = build_grid("toy_errands", list_levels("oracle-answer"), queries=2)
    measured = run_grid(grid)
    publish_grid(grid)
    assert icl.published()["gold_share"].tolist() == measured["gold_share"].tolist()
    assert main(["verify"]) == 0
    monkeypatch.setattr("icl.storage.versions.MATCHING", 0)
    assert icl.published().empty


def test_intervention_is_no_sampler():
    assert not INTERVENTIONS.keys() & SAMPLERS.keys()
    with pytest.raises(icl.IclError, match="not a sampler"):
        icl.compare("rows.csv", samplers=["oracle-answer"])
    with pytest.raises(icl.IclError, match="not a sampler"):
        load_profile("quick", "q1_correlations", {"own_samplers": "oracle-answer(level=high)"})


@pytest.mark.parametrize(
    ("method", "shots", "message"),
    [
        ("vary-diversity(level=hihg)", 3, "Did you mean 'high'"),
        ("vary-diversity(scale=1)", 3, "option 'scale'"),
        ("vary-diversity", 1, "`shots` >= 2, got 1"),
    ],
)
def test_invalid_option_is_named(build_grid, method, shots, message):
    with pytest.raises(icl.IclError, match=message):
        run_grid(build_grid("toy_reviews", [method], shots=shots))
