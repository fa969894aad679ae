import numpy as np
import pandas as pd
import pytest

import icl
from icl.storage.rows import SCHEMA
from tests.grids import PAPER_SAMPLERS
from tests.notebooks.execution import run_chapter

PRINTED_R = {"qnli": -0.869, "mrpc": -0.979, "mnli": -0.865, "sst5": -0.799, "commonsense_qa": 0.685, "swag": 0.503}


def plant_results(query_count=400, **slopes):
    """Return rows in which accuracy changes by a task's slope from the least diverse sampler to the most."""
    generator = np.random.default_rng(0)
    records = [
        {"task": task, "method": sampler, "position": position, "query": str(position), "gold": 0, "picks": [0, 1]}
        | {"diversity": diversity, "relevance": 1 - diversity, "gold_logprob": slope * diversity}
        | {"sampler": sampler, "normalized_logprob": slope * diversity + generator.normal(0, 0.05)}
        | {"correct": generator.random() < 0.5 + slope * (diversity - 0.5)}
        for task, slope in slopes.items()
        for sampler, diversity in zip(PAPER_SAMPLERS, [1, 0.6, 0, 0.3], strict=True)
        for position in range(query_count)
    ]
    return pd.DataFrame(records, columns=["task", "method", "sampler", "normalized_logprob", *SCHEMA.names])


@pytest.fixture
def run_on_results(monkeypatch):
    def run_q1(results):
        monkeypatch.setattr(icl, "run_experiments", lambda *_, **__: results)
        return run_chapter("q1_correlations", tasks=list(results["task"].unique()))

    return run_q1


@pytest.mark.parametrize(
    ("slope", "a1", "swag_verdict"),
    [(0.4, "holds", "holds"), (-0.4, "reversed", "reversed"), (0, "negligible", "negligible")],
)
def test_verdict_follows_a_planted_effect(run_on_results, slope, a1, swag_verdict):
    variables = run_on_results(plant_results(sst5=-0.4, swag=slope))
    assert variables["a1"] == a1
    assert variables["effect_table"]["outcome"].tolist() == ["reversed", swag_verdict]
    assert variables["within"]["r with gold_logprob"].loc["sst5"].tolist() == pytest.approx([-1] * 3)
    assert f"to help on {'SWAG' if a1 == 'holds' else 'none'}" in variables["output"]


def test_table_5_gives_the_papers_printed_r(run_on_results):
    variables = run_on_results(plant_results(4, **dict.fromkeys(PRINTED_R, 0.1)))
    assert variables["paper_r"]["diversity"].round(3).to_dict() == PRINTED_R
    assert round(variables["without"]["topk"]["paper"]["swag"], 3) == -0.991


def test_tied_scores_give_no_correlation(run_on_results):
    variables = run_on_results(plant_results(30, toy_reviews=0).assign(correct=True))
    assert variables["r"]["diversity"].isna().all(axis=None)
    assert variables["a1"] == "unresolved"
