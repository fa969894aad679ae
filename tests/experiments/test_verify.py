import copy
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from icl.cli import main
from icl.experiments.verification.ties import PerturbedExecutor
from icl.storage import paths
from icl.storage.cache import MemoryCache
from icl.storage.rows import build_table
from icl.tasks.catalog import CATALOG
from tests import tiny
from tests.data import write_sst5
from tests.grids import publish_grid, run_grid


@pytest.fixture
def published(build_grid, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, range(9), [20])
    grid = build_grid(["toy_errands", "toy_commands", "sst5"], ["dpp"], queries=2, trajectories=1)
    run_grid(grid)
    publish_grid(grid)


def test_every_cache_is_off_and_what_cannot_be_checked_is_reported(
    published, evaluated_prompts, capsys, monkeypatch, tmp_path
):
    assert (main(["verify", "--rows", "9"]), len(evaluated_prompts)) == (0, 5)
    monkeypatch.setenv("ICL_DATA", str(tmp_path / "absent"))
    assert main(["verify"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("Not checked: Cannot read")
    assert main(["verify", "--tasks", "sst5"]) == 1


@pytest.mark.parametrize(
    ("column", "alter"),
    [
        ("gold_logprob", lambda value: value + 0.01),
        ("correct", lambda value: not value),
        ("picks", lambda value: value[::-1]),
        ("trajectory", lambda value: [1.01 * each for each in value]),
    ],
)
def test_an_altered_row_fails(published, results_directory, capsys, column, alter):
    rows = pq.read_table(results_directory / "toy_errands.parquet").to_pylist()
    rows[0][column] = alter(rows[0][column])
    pq.write_table(build_table(rows), results_directory / "toy_errands.parquet")
    assert main(["verify", "--tasks", "toy_errands"]) == 1
    output = capsys.readouterr().out
    assert f"position 0: {column}\n" in output or "`correct` contradicts" in output
    assert output.startswith("DIFFERS")


def test_a_second_copy_of_the_rows_fails(published, results_directory, capsys):
    rows = pq.read_table(results_directory / "toy_errands.parquet").to_pylist()
    pq.write_table(
        build_table([*rows, *(row | {"correct": False} for row in rows)]), results_directory / "toy_errands.parquet"
    )
    assert main(["verify"]) == 1
    assert "several rows for one position" in capsys.readouterr().out


def test_an_edited_template_fails(published, monkeypatch, capsys):
    monkeypatch.setitem(CATALOG, "toy_errands", replace(CATALOG["toy_errands"], prompt_prefix="{key}: "))
    assert main(["verify"]) == 1
    assert "toy_errands: the code or template has changed" in capsys.readouterr().out


def test_tie_between_two_choices_is_no_difference(build_grid, tmp_path, results_directory, capsys):
    model = copy.deepcopy(tiny.build_reference_model("llama"))
    model.lm_head.weight.data.zero_()  # All tokens are equally likely, so the choices tie in their mean.
    grid = build_grid("toy_errands", model=tiny.save_model(model, tmp_path / "flat"), queries=1)
    perturbed = [run_grid(grid, PerturbedExecutor(None, MemoryCache(), noise)).iloc[0] for noise in (1e-4, -1e-4)]
    run_grid(grid)
    publish_grid(grid)
    (row,) = pq.read_table(results_directory / "toy_errands.parquet").to_pylist()
    other = next(other for other in perturbed if other["prediction"] != row["prediction"])
    row |= {"prediction": other["prediction"], "correct": other["correct"]}
    pq.write_table(build_table([row]), results_directory / "toy_errands.parquet")
    assert main(["verify"]) == 0
    assert capsys.readouterr().out.startswith("Tie: ")


def test_a_sample_of_the_books_own_rows_is_what_this_code_measures(monkeypatch):
    monkeypatch.setattr(paths, "RESULTS", paths.BOOK / "results")
    assert main(["verify", "--tasks", "toy_reviews,toy_commands", "--rows", "8", "--seed", "0"]) == 0
