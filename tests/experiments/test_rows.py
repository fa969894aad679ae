import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import fields, replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import icl
from icl.experiments.api import build_grid_requests
from icl.experiments.cost import estimate_costs
from icl.models.executor import Executor
from icl.samplers.training_config import TrainingConfig
from icl.storage.rows import from_triangle
from icl.tasks.metrics import count_bleu_ngrams
from tests import plain, tiny
from tests.data import write_sst5
from tests.grids import PAPER_SAMPLERS, assert_same_rows, plan_grid, publish_grid, run_grid


def build_expected_prompt(row, task):
    return "\n".join(
        [*(task.pool[pick].demonstration for pick in row.picks[::-1]), task.queries[row.position].question]
    )


@pytest.mark.parametrize("name", ["toy_reviews", "toy_errands"])
def test_row_equals_the_reference_implementation(build_grid, encoder_directory, name):
    rows, task = run_grid(build_grid([name], PAPER_SAMPLERS, queries=2, trajectories=1)), icl.load_task(name)
    model, encoder = tiny.build_reference_model("llama", num_hidden_layers=6), icl.Encoder(encoder_directory)
    assert rows["trajectory"].notna().tolist() == [True, False] * 4
    for row in rows.itertuples():
        query, prompt = task.queries[row.position], build_expected_prompt(row, task)
        expected = np.array(
            plain.compute_choice_logprobs(model, tiny.build_tokenizer(), prompt, [f" {c}" for c in query.choices])
        )
        np.testing.assert_allclose(row.logprobs, expected, atol=1e-3)
        best = np.argmax(expected / row.lengths if task.kind == "choices" else expected)
        assert (row.prediction, row.correct) == (best, query.choices[best] == query.answer)
        assert row.gold_logprob == row.logprobs[query.choices.index(query.answer)]
        target, *shown = encoder.embed([query.key, *(task.pool[pick].key for pick in row.picks)])
        assert (row.relevance, row.diversity) == pytest.approx(
            (np.mean(shown @ target), pdist(shown, "cosine").mean()), abs=1e-5
        )
        if row.trajectory is not None:
            points, kept = (
                plain.compute_trajectory(model, tiny.build_tokenizer(), prompt),
                from_triangle(row.trajectory),
            )
            np.testing.assert_allclose(kept @ kept.T, points @ points.T, rtol=1e-3, atol=1e-3)


def test_a_generation_row_has_the_full_text_only_if_requested(build_grid):
    stopped_early, full = (run_grid(build_grid(["toy_commands"], full_text=full_text)) for full_text in (False, True))
    task, model = icl.load_task("toy_commands"), tiny.build_reference_model("llama", num_hidden_layers=6)
    texts = [
        plain.generate_greedy_text(model, tiny.build_tokenizer(), build_expected_prompt(row, task), 8, ["\n"]).strip()
        for row in full.itertuples()
    ]
    assert full["output"].tolist() == texts
    assert stopped_early["abandoned"].all()
    assert not full["abandoned"].any()
    np.testing.assert_allclose(stopped_early["gold_logprob"], full["gold_logprob"], atol=1e-3)


@pytest.mark.data
def test_bleu_rows_keep_their_counts(build_grid):
    (row,) = run_grid(build_grid(["nl2bash"], queries=1)).itertuples()
    assert row.bleu_counts.tolist() == count_bleu_ngrams(row.output, icl.load_task("nl2bash").queries[0].answer)
    assert not row.abandoned


def test_more_queries_measure_only_the_new_ones_and_give_the_rows_of_one_run(
    build_grid, evaluated_prompts, tmp_path, monkeypatch
):
    run_grid(build_grid(samplers=["random"], queries=4))
    extended = run_grid(build_grid(samplers=["random"], queries=6))
    run_grid(build_grid(samplers=["random"], queries=5))
    assert len(evaluated_prompts) == 6
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "other"))
    assert_same_rows(extended, run_grid(build_grid(samplers=["random"], queries=6)))


def test_a_prompt_runs_once_across_experiments_unless_it_lacks_a_trajectory(build_grid, evaluated_prompts):
    assert len(run_grid(build_grid(samplers=PAPER_SAMPLERS, shots=0))) == 24
    assert len(evaluated_prompts) == 6
    assert run_grid(build_grid(samplers=PAPER_SAMPLERS, shots=0, trajectories=2))["trajectory"].notna().sum() == 8
    assert len(evaluated_prompts) == 8


def test_picks_are_those_that_fit_the_budget(build_grid):
    rows = run_grid(build_grid(shots=20, budget=60))
    assert rows["picks"].map(len).between(1, 6).all()


def test_every_setting_is_part_of_an_experiments_id():
    configs = [
        request.config
        for request in build_grid_requests(
            "toy_reviews", ["bm25", "dpp", "dpp(scale=1)", "mmr(weight=1)", "mmr", "epr", "cot"]
        )
    ]
    config = configs[0]
    names = [field.name for field in fields(config) if field.name not in ("model", "encoder", "method")]
    configs += [replace(config, **{name: "toy_sums"}) for name in names]
    revisions = defaultdict(str)
    ids = [other.compute_id(revisions, "pool") for other in configs]
    ids += [config.compute_id(revisions | {name: "other"}, "pool") for name in (config.model, config.encoder)]
    ids += [config.compute_id(revisions, "other"), config.compute_id(revisions, "pool", "picks")]
    ids += [configs[5].compute_id(revisions | {TrainingConfig().encoder: "other"}, "pool")]
    assert len(set(ids)) == len(ids)


def test_new_weights_or_data_never_get_old_rows(build_grid, model_directory, evaluated_prompts, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, range(9), range(20, 26))
    directory = shutil.copytree(model_directory, tmp_path / "model")
    before = run_grid(build_grid(["sst5"], model=str(directory)))
    tiny.save_model(tiny.build_reference_model("llama", seed=1), directory)
    after = run_grid(build_grid(["sst5"], model=str(directory)))
    assert (before["gold_logprob"] != after["gold_logprob"]).all()
    write_sst5(tmp_path, range(9, 18), range(20, 26))
    run_grid(build_grid(["sst5"], model=str(directory)))
    assert len(evaluated_prompts) == 18


def test_a_repeated_query_counts_twice_and_runs_once(build_grid, evaluated_prompts, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, range(9), [20, 21, 20])
    assert (len(run_grid(build_grid(["sst5"]))), len(evaluated_prompts)) == (3, 2)


def test_the_estimate_of_tokens_is_near_and_loads_no_weights(build_grid, monkeypatch):
    grid = build_grid(samplers=["random"], queries=30)
    with monkeypatch.context() as patch:
        patch.delattr("icl.models.checkpoint.Checkpoint.load_weights")
        (estimate,) = estimate_costs(plan_grid(grid), Executor())
    assert estimate.token_count == pytest.approx(run_grid(grid)["prompt_tokens"].sum(), rel=0.15)


@pytest.mark.parametrize(("stop_signal", "exit_code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_interrupted_run_resumes_to_the_same_rows(
    stop_signal, exit_code, model_directory, encoder_directory, home, evaluated_prompts, tmp_path, monkeypatch
):
    changes = {
        "model": model_directory,
        "encoder": encoder_directory,
        "tasks": "toy_errands",
        "queries": 50,
        "shots": 8,
    }
    options = [str(word) for pair in changes.items() for word in ("-p", *pair)]
    grid = changes | {"samplers": PAPER_SAMPLERS, "trajectories": 6}
    command = [sys.executable, "-m", "icl", "measure", "--profile", "quick", "--chapter", "q1_correlations", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while len(list(home.glob("rows/*.sqlite"))) < 2 and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(stop_signal)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == exit_code
    resumed = run_grid(grid)
    assert 0 < len(evaluated_prompts) <= 150
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "other"))
    assert_same_rows(resumed, run_grid(grid))


def test_held_out_rows_read_no_query_and_exclude_their_own_example(build_grid, evaluated_prompts):
    task = icl.load_task("toy_errands")
    rows = run_grid(build_grid("toy_errands", "dpp", held_out=True, keep_repeats=True))
    assert rows["query"].tolist() == [example.id for example in task.pool[:6]]
    assert not any(row.position in row.picks for row in rows.itertuples())
    assert evaluated_prompts
    assert not any(query.key in prompt for query in task.queries for prompt in evaluated_prompts)


def test_padding_changes_only_padded_scores_and_is_left_out_of_published(build_grid, tmp_path):
    model = tiny.save_model(tiny.build_reference_model("gpt_neo"), tmp_path / "absolute")
    grid = build_grid("toy_errands", "topk", model=model, queries=24, whole_sequence=True)
    unpadded = run_grid(grid)
    padded = run_grid(grid | {"padded_batch": 8})
    sequence_logprobs = np.stack(unpadded["logprobs"]) + unpadded["prompt_logprob"].to_numpy()[:, None]
    lengths = np.stack(padded["lengths"]).reshape(3, 8, 4)
    is_longest = (lengths == lengths.max(axis=1, keepdims=True)).reshape(24, 4)
    assert (np.isclose(np.stack(padded["logprobs"]), sequence_logprobs, atol=1e-2) == is_longest).all()
    publish_grid(grid)
    assert publish_grid(grid | {"padded_batch": 8}) == 48
    assert len(icl.published()) == 24


def test_padded_scores_are_unchanged_by_those_that_another_batch_size_cached(build_grid, tmp_path, monkeypatch):
    model = tiny.save_model(tiny.build_reference_model("gpt_neo"), tmp_path / "absolute")
    grid = build_grid("toy_errands", "topk", model=model, queries=24)
    expected = np.stack(run_grid(grid | {"padded_batch": 12})["logprobs"])
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "other"))
    other_size = np.stack(run_grid(grid | {"padded_batch": 8})["logprobs"])
    assert 0 < np.isclose(other_size, expected, atol=1e-2).mean() < 1
    np.testing.assert_allclose(np.stack(run_grid(grid | {"padded_batch": 12})["logprobs"]), expected, atol=1e-2)


def test_shallow_model_raises_before_any_prompt_runs(build_grid, tmp_path, evaluated_prompts):
    model = tiny.save_model(tiny.build_reference_model("llama"), tmp_path / "shallow")
    with pytest.raises(icl.IclError, match="6 layers or more"):
        run_grid(build_grid(model=model, trajectories=1, rand_mc=True))
    assert not evaluated_prompts
