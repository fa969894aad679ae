"""What a released version stored still opens, whole. Add a directory for each new format, and never edit one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import icl
from icl.models.checkpoint import Checkpoint
from icl.storage import paths
from tests.released import store

FIXTURES = Path(__file__).parent


def test_released_rows_are_served_without_loading_weights(home, monkeypatch):
    """The Random cells are published, and the BM25 cells are in the working store."""
    directory = FIXTURES / "rows-format-1"
    shutil.copytree(directory / "home", home)
    monkeypatch.setattr(paths, "RESULTS", directory / "results")
    monkeypatch.delattr(Checkpoint, "load_weights")
    expected = pd.read_csv(directory / "expected.csv")
    rows = icl.run_experiments(["toy_errands", "toy_commands"], ["random", "bm25"], shots=2, queries=2, trajectories=1)
    pd.testing.assert_frame_equal(rows[expected.columns], expected, check_dtype=False)
    assert [len(trajectory) for trajectory in rows["trajectory"].dropna()] == [91] * 4


@pytest.fixture
def store_directory(tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / "store-format-1", tmp_path / "released")
    monkeypatch.chdir(directory)
    monkeypatch.setenv("ICL_HOME", str(directory / "home"))
    monkeypatch.setattr(paths, "RESULTS", tmp_path / "results")
    return directory


@pytest.mark.parametrize("deleted_directory", [None, "rows"])
def test_released_store_serves_every_kind_of_method_without_loading_weights(
    store_directory, monkeypatch, deleted_directory
):
    """Without `rows/`, the same rows follow from the stored prompts, vectors, responses and samplers."""
    directories = {"rows", "prompts", "vectors", "responses", "preferences", "samplers", "volumes", "runs"}
    assert {path.name for path in (store_directory / "home").iterdir()} == directories
    if deleted_directory:
        shutil.rmtree(store_directory / "home" / deleted_directory)
    monkeypatch.delattr(Checkpoint, "load_weights")
    monkeypatch.setattr("icl.hull.rand_mc_log_volume", None)
    expected = pd.read_csv("expected.csv").drop(columns="output")
    expected["task"] = expected["task"].mask(expected["task"].str.contains("{"), "tickets.csv")  # A file's title.
    expected["sampler"] = expected["sampler"].replace("mine.py:Mine", f"{store_directory}/mine.py:Mine")
    rows = store.run_experiments()
    pd.testing.assert_frame_equal(rows[expected.columns], expected, check_dtype=False)


def test_released_teacher_scores_serve_a_new_training(store_directory, monkeypatch):
    shutil.rmtree(store_directory / "home/samplers")
    monkeypatch.delattr("icl.models.executor.Executor.load_model")
    assert store.train_sampler().report.sampler == "ceil"


def test_released_trained_sampler_selects_the_same_indices(store_directory):
    assert store.select_with_saved_sampler() == [[5, 3, 4, 7]]
