import numpy as np
import pandas as pd
import pytest

from icl.analysis import bootstrap
from tests.notebooks.execution import run_chapter


@pytest.fixture(scope="module")
def variables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bootstrap, "RESAMPLE_COUNT", bootstrap.RESAMPLE_CHUNK_SIZE)
        namespace = run_chapter("lrpg_tables", stop_before="## Are those cells", trained_on=[])
    return namespace | {"namespace": namespace["choose_actions"].__globals__}


def compute_regrets(variables, is_correct):
    """`is_correct` has the shape (tasks, queries, actions)."""
    index = pd.MultiIndex.from_product(map(range, np.shape(is_correct)), names=["task", "position", "action"])
    candidates = pd.DataFrame({"correct": np.ravel(is_correct)}, index).reset_index()
    return variables["bootstrap_regrets"](candidates, "score")[0]


def test_best_scale_is_chosen_on_the_other_half(variables):
    even = [1, 0, 0]
    odd = [0, 0, 1]  # Each half's winner loses on the other.
    assert compute_regrets(variables, [[even, odd] * 2]).tolist() == [-50, 0, -50]
    assert compute_regrets(variables, [[even] * 4]).tolist() == [0, 100, 100]


def test_equal_scales_have_no_regret_on_average(variables, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLE_COUNT", 0)
    regrets = compute_regrets(variables, np.random.default_rng(0).random((300, 40, 3)) < 0.5)
    assert regrets.groupby("action").mean().abs().max() < 2  # The best in hindsight would give about 7.


def test_each_policy_decides_as_described(variables, monkeypatch):
    records = {"sst5": (17, 100, -1), "swag": (18, 900, 1), "mrpc": (19, 50, -1), "qnli": (18.1, 95, 0)}
    signals = pd.DataFrame(records | {"mtop": (18.1, 800, 0)}, ["volume", "tokens", "r"]).T.rename_axis("task")
    monkeypatch.setitem(variables["namespace"], "signals", signals)
    trial = pd.DataFrame({"action": ["decrease", "keep", "increase"], "gold_logprob": [-2, -1, -3]})
    actions = variables["choose_actions"](pd.concat(trial.assign(task=task) for task in ("qnli", "mtop")))
    assert actions.loc["qnli"].tolist() == ["keep", "increase", "decrease", "decrease", "decrease", "keep"]
    assert actions.loc["mtop", ["LRPG", "reversed", "prompt length"]].tolist() == ["decrease", "increase", "decrease"]
    monkeypatch.setitem(variables["namespace"], "signals", signals.loc[["swag"]])
    assert variables["choose_actions"](trial.assign(task="swag"))["LRPG"].tolist() == ["keep"]


def test_papers_tables_give_what_it_prints(variables):
    means = variables["paper_policies"].loc[["sst5", "mrpc"], ["no change", "LRPG", "reversed"]]
    assert means.round(2).to_numpy().tolist() == [[47.18, 50.40, 40.52], [38.64, 40.61, 35.24]]
    assert variables["paper_r"]["as published"].round(2).tolist() == [0.69, 0.50]
