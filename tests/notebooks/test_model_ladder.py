import pytest

import icl
from icl.analysis import bootstrap
from icl.reporting.profiles import load_profile
from tests.notebooks.execution import run_chapter

MODELS = ["EleutherAI/gpt-neo-125m", "HuggingFaceTB/SmolLM2-135M"]


def test_size_contrast_uses_the_shared_tasks_and_queries(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLE_COUNT", bootstrap.RESAMPLE_CHUNK_SIZE)
    changes = {"models": MODELS[1:], "queries": 30, "large_models": MODELS[:1], "large_queries": 60}
    tasks = {"tasks": ["sst5", "mrpc", "swag"], "large_tasks": ["sst5", "swag", "mtop"]}
    variables = run_chapter("model_ladder", **changes, **tasks, size_contrast=MODELS)
    rows = icl.run_experiments(["sst5", "swag"], ["topk", "dpp(scale=0.5)"], MODELS, queries=30)
    means = rows.pivot_table("normalized_logprob", "model", "sampler")
    first, second = (means["dpp"] - means["topk"])[MODELS]
    assert variables["growth"]["the scale effect"][["queries", "nats"]].tolist() == pytest.approx([60, second - first])


def test_planned_profile_has_the_plans_sizes():
    page = load_profile("planned")["model_ladder"]
    sizes = {}
    for request in page.chapter.build_requests(page.parameters):
        sizes.setdefault(request.config.model.rpartition("-")[2], {})[request.config] = request.query_count
    totals = {size: sum(counts.values()) for size, counts in sizes.items()}
    assert totals == {"125m": 12 * 6 * 200, "135M": 12 * 6 * 200, "360M": 12 * 6 * 200, "1.7B": 4 * 3 * 300}


def test_reference_pool_of_a_ladder_model_is_published():
    assert icl.reference_pool(model=MODELS[1]).entries
