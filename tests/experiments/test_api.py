from functools import partial

import numpy as np
import pytest

import icl
from icl.experiments.api import build_grid_requests
from icl.experiments.published import deserialize_configs
from icl.models.executor import Executor
from icl.storage import paths
from icl.storage.cache import MemoryCache
from icl.storage.manifest import read_manifest
from tests.grids import publish_grid, run_grid

SOURCE = """
class Offset:
    def __init__(self, pool, start=0, seed=0):
        self.start = start + seed

    def select(self, texts, k):
        return [range(self.start, self.start + k)] * len(texts)
"""
exec(SOURCE, namespace := {"__name__": "notebook"})
Offset = namespace["Offset"]


def test_published_rows_need_no_data_model_or_store(home, monkeypatch):
    monkeypatch.setenv("ICL_DATA", "/no/such/directory")
    monkeypatch.delattr("icl.models.checkpoint.Checkpoint.load_config")
    samplers = ["random", "dpp(scale=1)", "ceil(scale=1)"]
    results = icl.run_experiments(["sst5", "mrpc"], samplers, queries=50)
    assert results["method"].unique().tolist() == ["random", "dpp(scale=1.0)", "ceil(scale=1.0)"]
    assert set(results.groupby(["task", "method"]).size()) == {50}
    assert len(icl.run_experiments("qnli", ["prompting", "dps-decay"], queries=24)) == 48
    assert not home.exists()


def test_grid_evaluates_a_sampler_without_a_seed_once(build_grid):
    results = run_grid(
        build_grid(["toy_reviews", "toy_errands"], ["random", "bm25"], shots=[1, 2], seeds=[0, 1], queries=2)
    )
    sizes = results.groupby(["method", "task", "shots"]).size()
    assert sizes.tolist() == [2] * 4 + [4] * 4
    assert results.query("method == 'random'").groupby("seed")["picks"].first().map(tuple).is_unique


def test_custom_sampler_may_be_a_string_a_class_a_pair_or_a_partial(build_grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    samplers = ["mine.py:Offset(start=1)", Offset, (Offset, {"start": 2}), partial(Offset, start=3)]
    results = run_grid(build_grid(samplers=samplers, queries=1))
    assert results["method"].tolist() == ["mine.py:Offset(start=1)", "Offset", "Offset(start=2)", "Offset(start=3)"]
    assert results["picks"].str[0].tolist() == [1, 0, 2, 3]
    assert results["cell"].is_unique


def test_custom_sampler_receives_each_seed(build_grid):
    results = run_grid(build_grid(samplers=[Offset], seeds=[4, 7], queries=1))
    assert results["picks"].str[0].tolist() == results["seed"].tolist() == [4, 7]


def test_redefined_class_does_not_get_stale_rows(build_grid):
    redefined = type("Offset", (Offset,), {"select": lambda self, texts, k: [range(9, 9 + k)] * len(texts)})
    redefined.__module__ = Offset.__module__
    first_picks = [
        run_grid(build_grid(samplers=[sampler], queries=1))["picks"][0][0] for sampler in (Offset, redefined)
    ]
    assert first_picks == [0, 9]


def test_sampler_option_changes_the_rows_and_survives_publishing(build_grid, encoder_directory):
    grid = build_grid(samplers=["mmr", "mmr(weight=0.5)", "mmr(weight=1)"], queries=2)
    results = run_grid(grid)
    assert results.groupby("method")["cell"].first().nunique() == 2
    task = icl.load_task("toy_reviews")
    expected = icl.TopK(task.pool, encoder=encoder_directory).select([query.key for query in task.queries[:2]], 3)
    np.testing.assert_array_equal(np.stack(results.query("method == 'mmr(weight=1.0)'")["picks"]), expected)
    assert publish_grid(grid) == 4
    assert icl.published()["method"].str.contains("weight=1.0").sum() == 2


def test_two_files_of_one_name_are_two_tasks(build_grid, tmp_path):
    (tmp_path / "t.csv").write_text("input,output\n" + "".join(f"text {n},{'ab'[n % 2]}\n" for n in range(18)))
    tasks = [tmp_path / "t.csv", {"file": tmp_path / "t.csv", "instruction": "Label it."}]
    assert run_grid(build_grid(tasks, queries=1))["task"].tolist() == ["t.csv", "t.csv (2)"]


def test_memory_cache_writes_nothing_to_disk(build_grid, home, evaluated_prompts):
    executor = Executor(cache=MemoryCache())
    assert run_grid(build_grid(), executor).equals(run_grid(build_grid(), executor))
    assert len(evaluated_prompts) == 6
    assert not home.exists()


def test_long_work_prints_its_estimate(build_grid, monkeypatch, capfd):
    monkeypatch.setattr("icl.experiments.runner.MIN_ANNOUNCED_SECONDS", 0)
    run_grid(build_grid())
    assert "To measure: 6 rows in 1 of 1 experiments" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"tasks": ["toy_reviews", "sst-5"]}, "Did you mean 'sst5'"),
        ({"samplers": ["bm25", "ddp"]}, "Did you mean 'dpp'"),
        ({"samplers": ["bm25", "dpp(scael=1)"]}, "Did you mean 'scale'"),
        ({"samplers": ["bm25", "dpp(scale=-1)"]}, "'scale' cannot be -1"),
        ({"samplers": ["bm25", "dpp(0.5)"]}, "name=value"),
        ({"samplers": ["bm25", "bm25(k=1)"]}, "has no options"),
        ({"samplers": ["bm25", "mmr(weight=high)"]}, "'weight' must be of type float"),
        ({"samplers": ["bm25", "mmr(weight=2)"]}, "weight"),
        ({"samplers": ["bm25", "ceil(source=nowhere)"]}, "Unknown task 'nowhere'"),
        ({"samplers": ["bm25", "absent.py:Mine"]}, "Cannot find the sampler"),
        ({"samplers": ["bm25", (Offset, {"strat": 1})]}, "Cannot call Offset.*strat"),
        ({"samplers": ["bm25", (Offset, {"start": 999})]}, "integers from 0 to 199"),
        ({"samplers": ["bm25", Offset([])]}, "must be a string"),
        ({"samplers": [Offset, type("Offset", (Offset,), {})]}, "both named 'Offset'"),
        ({"shots": [2, 201]}, "201"),
        ({"shots": [2, 2.5]}, "'shots' cannot be"),
        ({"seeds": []}, "'seeds' cannot be"),
        ({"seeds": [1], "seed": 2}, "either `seed` or `seeds`"),
        ({"query": 5}, "Did you mean 'queries'"),
        ({"queries": 0}, "'queries' cannot be 0"),
        ({"encoder": "./no/such/directory"}, "Cannot find the model"),
        ({"samplers": ["bm25", "cot"], "trajectories": 1}, "`trajectories` must be 0"),
    ],
)
def test_invalid_argument_raises_before_any_prompt_runs(build_grid, evaluated_prompts, changes, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        run_grid(build_grid(**changes))
    assert not evaluated_prompts


def test_every_published_record_is_serialized_as_it_was_read():
    manifest = read_manifest()
    assert paths.RESULTS == paths.BOOK / "results"
    for experiment_id, config in deserialize_configs(manifest).items():
        record = config.serialize()
        if record["reasoning"]:
            record["reasoning"]["prototypes"] = list(record["reasoning"]["prototypes"])
        assert list(record.items()) == list(manifest.cells[experiment_id].items())


def test_normalized_logprob_is_a_share_of_the_choices_or_a_mean_over_tokens(build_grid):
    results = run_grid(build_grid(["toy_reviews", "toy_errands", "toy_commands"], queries=2))
    for row in results.itertuples():
        expected = row.gold_logprob / row.gold_tokens
        if row.task != "toy_commands":
            weights = np.exp(row.logprobs.astype(float) / (row.lengths if row.task == "toy_errands" else 1))
            expected = np.log(weights[int(row.gold)] / weights.sum())
        assert row.normalized_logprob == pytest.approx(expected, abs=1e-5)


def test_trajectories_beyond_a_requests_queries_are_not_required_of_a_longer_request(build_grid):
    (short,) = build_grid_requests(**build_grid(queries=2, trajectories=50))
    (long,) = build_grid_requests(**build_grid(queries=6))
    assert short.merge(long).trajectory_count == 2
