import shutil
from dataclasses import replace

import pytest

import icl
from icl.experiments.publishing import publish_rows
from icl.storage import paths
from icl.storage.manifest import read_manifest
from icl.tasks.catalog import CATALOG, LabelParser
from tests.data import write_sst5
from tests.grids import plan_grid, publish_grid, run_grid
from tests.server import run_mock_server


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_DATA", str(tmp_path / "data"))
    write_sst5(tmp_path / "data", range(30), range(100, 120))
    return tmp_path / "data"


@pytest.fixture
def rows(build_grid, data, home, evaluated_prompts):
    """Six published rows of SST-5, and an empty store."""
    measured = run_grid(build_grid(["sst5"], trajectories=2))
    assert publish_grid(build_grid(["sst5"])) == 6
    shutil.rmtree(home)
    evaluated_prompts.clear()
    return measured


def test_published_rows_are_read_with_no_data_model_or_store(build_grid, rows, data, model_directory, tmp_path):
    shutil.rmtree(data)
    shutil.move(model_directory, tmp_path / "away")
    try:
        assert run_grid(build_grid(["sst5"], trajectories=2)).equals(rows)
    finally:
        shutil.move(tmp_path / "away", model_directory)
    names = ["model", "encoder", "method"]
    assert icl.published().drop(columns=names).equals(rows.drop(columns=names))
    assert set(read_manifest().runs[rows["run"][0]]) == {"hardware", "versions", "commit"}


def test_pinned_examples_are_found_in_any_split_of_another_copy(build_grid, rows, data, evaluated_prompts):
    write_sst5(data, range(100, 140), range(60))
    more = run_grid(build_grid(["sst5"], queries=9))
    assert more.head(6)[["cell", "query", "gold_logprob"]].equals(rows[["cell", "query", "gold_logprob"]])
    assert len(evaluated_prompts) == 3


def test_a_copy_without_them_is_measured_again_and_not_published_over_them(
    build_grid, rows, data, results_directory, caplog
):
    write_sst5(data, range(1, 30), range(100, 120))
    grid, before = build_grid(["sst5"], ["bm25", "random"]), read_files(results_directory)
    assert not set(run_grid(grid)["cell"]) & set(rows["cell"])
    assert "lacks 1 of the examples" in caplog.text
    with pytest.raises(icl.IclError, match="other data or weights"):
        publish_grid(grid)
    assert read_files(results_directory) == before


def test_publishing_adds_partial_experiments_keeps_the_rest_and_repeats_exactly(build_grid, rows, results_directory):
    run_grid(build_grid(["toy_commands"], queries=2))
    assert publish_grid(build_grid(["toy_commands"], ["bm25", "random"], queries=50)) == 8
    before = read_files(results_directory)
    assert publish_grid(build_grid(["sst5"], queries=3)) == 8
    assert read_files(results_directory) == before
    assert icl.published()["output"].isna().all()
    assert "secret" not in icl.published().to_csv() + before["manifest.json"].decode()


@pytest.mark.parametrize("change", ["template", "protocol"])
def test_a_new_template_or_protocol_retires_published_rows(build_grid, rows, change, monkeypatch):
    if change == "template":
        monkeypatch.setitem(CATALOG, "sst5", replace(CATALOG["sst5"], parse_answers=LabelParser(*"abcde")))
    else:
        monkeypatch.setattr("icl.storage.versions.PROTOCOL", -1)
    assert len(plan_grid(build_grid(["sst5"]))[0].find_missing_positions()) == 6
    assert (publish_grid(build_grid(["sst5"])), len(icl.published()), len(icl.published(outdated=True))) == (6, 0, 6)
    assert publish_rows([], prune=True) == 0


def test_the_size_limit_changes_nothing(build_grid, rows, results_directory, monkeypatch):
    before = read_files(results_directory)
    monkeypatch.setattr("icl.storage.published_results.MAX_BYTES", 100)
    with pytest.raises(icl.IclError, match="limit"):
        publish_grid(build_grid(["sst5"]))
    assert read_files(results_directory) == before


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("manifest.json", '{"format": 99, "cells": 1}', "format 99.*Upgrade"),
        ("manifest.json", "{", "Cannot read .*manifest.json"),
        ("sst5.parquet", "?", "Cannot read .*sst5.parquet"),
    ],
)
def test_newer_or_damaged_files_are_named(rows, results_directory, file, content, message):
    (results_directory / file).write_text(content)
    with pytest.raises(icl.IclError, match=message):
        icl.published()


def test_no_path_or_address_is_published(build_grid, rows, results_directory, tmp_path):
    with run_mock_server(lambda _: "good") as (url, _):
        run_grid(build_grid(model=f"{url}#served"))
        assert publish_grid(build_grid(model=f"{url}#served")) == 12
    manifest = (results_directory / "manifest.json").read_text()
    assert "local:served-" in manifest
    assert not any(private in manifest for private in (str(tmp_path.parent), "127.0.0.1"))


def test_a_published_pool_row_does_not_become_a_query_of_another_copy(build_grid, rows, data):
    write_sst5(data, range(200, 210), [*range(30), *range(100, 120)])
    (plan,) = plan_grid(build_grid(["sst5"], queries="all"))
    assert (len(plan.query_ids), set(plan.query_ids) & set(plan.data.dataset.pool)) == (20, set())


@pytest.mark.parametrize("options", [{}, {"dps": True}, {"held_out": True}])
def test_model_task_and_method_identify_a_published_experiment(options, monkeypatch):
    monkeypatch.setattr(paths, "RESULTS", paths.BOOK / "results")
    assert set(icl.published(**options).groupby(["model", "task", "method"])["cell"].nunique()) == {1}
