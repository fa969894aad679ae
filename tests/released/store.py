"""The work that filled `store-format-1/home`. Paths are relative to a copy of `store-format-1`."""

import pandas as pd

import icl
from icl.tasks.file_tasks.spec import FileSpec

MODELS = {"model": "model", "encoder": "encoder", "queries": 2, "max_new_tokens": 4}
RECIPE = {"teacher": "model", "encoder": "encoder", "layers": 1, "instances": 8, "candidates": 3}
RECIPE |= {"held_out": 0.25, "test_share": 0, "subsets": 3, "subset_size": 2, "group_size": 1, "check_every": 30}
RECIPE |= {"reranks": False, "answer_weight": 0, "drift_penalty": 0, "training_scale": None}
"""The last two lines are the released defaults, as the upgrade step in CHANGELOG.md gives them."""
LABELS_FILE = FileSpec.model_construct(input=["text"], output="team", file="tickets.csv")
"""Validation would make the path absolute, and so the id would depend on the machine."""


def run_experiments():
    options = MODELS | {"shots": 2, "pool_size": 12}
    dps_options = {"prototypes": ["model|cot"], "bank_size": 4, "neighbours": 2, "responses": 2, "bank_samples": 3}
    frames = [
        icl.run_experiments("toy_reviews", "dpp", trajectories=1, rand_mc=True, **options),
        icl.run_experiments("toy_reviews", "ceil", recipe=RECIPE, **options),
        icl.run_experiments(["toy_commands", LABELS_FILE], ["random", "topk"], **options),
        icl.run_experiments("toy_errands", "mine.py:Mine", **options),
        icl.run_experiments("toy_sums", "dps-decay", **MODELS, **dps_options),
    ]
    return pd.concat(frames, ignore_index=True)


def select_with_saved_sampler():
    task = icl.load_task("toy_reviews", pool_size=12)
    return icl.CEIL(task.pool, icl.Trained.load("ceil.safetensors")).select([task.queries[0].key], 4).tolist()


def train_sampler():
    return icl.train_sampler("ceil", icl.load_task("toy_reviews", pool_size=12), **RECIPE)
