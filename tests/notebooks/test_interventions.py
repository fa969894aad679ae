import re

import numpy as np
import pandas as pd
import pytest

import icl
from icl.storage.rows import SCHEMA
from tests.notebooks.execution import run_chapter

EFFECTS = {"vary-diversity": 0, "vary-relevance": 0.5, "oracle-answer": -0.5}


def plant_results(tasks, methods, model, queries, **_):
    """Diversity alone has an effect that depends on the task and the model."""
    generator = np.random.default_rng(0)
    records = []
    for task in tasks:
        for method in methods:
            name, level = method.removesuffix(")").split("(level=")
            effect = EFFECTS[name] + 0.3 * (name == "vary-diversity" and task == "mtop" and model == "first")
            records += [
                {"model": model, "task": task, "method": method, "sampler": name, "sampler_options": {"level": level}}
                | {"position": position, "query": str(position), "correct": False, "gold_share": generator.integers(2)}
                | {"normalized_logprob": effect * (level == "high") + generator.normal(0, 0.01)}
                | {"diversity": 0.2, "relevance": 0.7, "prompt_tokens": 100}
                for position in range(queries)
            ]
    rows = pd.DataFrame(records)
    return rows.reindex(columns=rows.columns.union(SCHEMA.names))


def test_outcomes_follow_planted_effects_on_the_deciding_model(monkeypatch):
    monkeypatch.setattr(icl, "run_experiments", plant_results)
    models = {"model": "first", "replication_models": ["second"], "diversity_models": ["third"]}
    variables = run_chapter("interventions", tasks=["sst5", "mtop"], queries=40, secondary_queries=25, **models)
    outcomes = re.findall(r"} \| (\w+)", variables["output"])
    assert outcomes == ["holds", "negligible", "holds", "reversed"]  # In the order of `CLAIMS`.
    diversity = variables["pooled"].xs(("vary-diversity", "generation tasks"), level=["intervention", "tasks"])
    assert diversity["nats"].to_dict() == pytest.approx({"first": 0.3, "second": 0, "third": 0}, abs=0.01)
    assert diversity["queries"].tolist() == [40, 25, 25]
    assert ("vary-diversity", "third", "all tasks") not in variables["pooled"].index
