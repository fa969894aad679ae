"""The inputs that both backends are given."""

from dataclasses import dataclass

import numpy as np

import icl
from icl.tasks.catalog import CATALOG

MAX_NEW_TOKENS = 100
TASKS_BY_WORKLOAD = {
    "choices": ["swag", "commonsense_qa"],
    "labels": ["sst5", "qnli"],
    "fixed": ["sst5"],
    "generation": ["mtop", "geoquery", "break"],
}
PROMPT_COUNT = 16
"""`--size` multiplies it."""
FIXED_SHOT_COUNT = 24


@dataclass
class Case:
    workload: str
    title: str
    shots: int | None
    prompts: list[str]
    continuations: list[list[str]]
    """Each prompt's choices, or its gold answer."""
    metric: str = "accuracy"


def build_task_case(name, workload, shots, prompt_count, codec):
    """Build BM25's prompts for the last queries of a benchmark, which tuning did not use.

    In the workload "fixed", every query has the same demonstrations.
    """
    task = icl.load_task(name, pool_size=2000)
    queries = task.queries[-prompt_count:]
    index_lists = icl.OkapiBM25(task.pool).select([query.key for query in queries], shots)
    if workload == "fixed":
        index_lists = [range(shots)] * len(queries)
    prompts = [
        icl.build_prompt([task.pool[index] for index in indices], query, codec, reserved_tokens=MAX_NEW_TOKENS).text
        for indices, query in zip(index_lists, queries, strict=True)
    ]
    continuations = [list(map(query.continuation, query.choices or [query.answer])) for query in queries]
    return Case(workload, CATALOG[name].title, shots, prompts, continuations, task.metric)


def build_synthetic_case(workload, size):
    """Build random one-token words: about 1,600 in a prompt, then 5 labels or 4 choices of 4 to 20."""
    generator = np.random.default_rng(0)

    def sample_words(low, high):
        return "".join(f" w{word}" for word in generator.integers(1, 1000, generator.integers(low, high + 1)))

    prompts = [sample_words(1550, 1600).lstrip() for _ in range(32 * size)]
    labels = [f" w{word}" for word in range(1, 6)]
    continuations = [labels if workload == "labels" else [sample_words(4, 20) for _ in range(4)] for _ in prompts]
    return Case(workload, "random words", None, prompts, continuations)
