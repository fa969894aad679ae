"""A whole chapter's measurement, and batched generation, on random weights that need no download."""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from icl.experiments.cost import estimate_costs
from icl.experiments.planner import Planner
from icl.experiments.runner import execute_plans
from icl.models.base import SamplingParams, collect_in_order
from icl.models.device import resolve_device, resolve_dtype
from icl.models.executor import Executor
from icl.models.local import LocalModel
from icl.reporting.profiles import load_profile
from tests.benchmarks import weights
from tests.benchmarks.selection import time_call

UTILIZATION_COMMAND = [
    "nvidia-smi",
    "--id=0",
    "--query-gpu=utilization.gpu",
    "--format=csv,noheader,nounits",
    "-lms",
    "100",
]
"""Prints, ten times a second, the percentage of the time in which a kernel was running."""
SEQUENCE_COUNT = 64
PROMPT_TOKENS = 400
NEW_TOKENS = 100


def benchmark_measure(name):
    """Time what `icl measure` does for Q1 on the built-in tasks from an empty store, the loading of models included."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["ICL_HOME"] = f"{directory}/home"
        model, encoder = weights.save_random_models(name, Path(directory))
        changes = {"model": model, "encoder": encoder, "tasks": ["toy_reviews", "toy_errands", "toy_notices"]}
        changes |= {"dtype": resolve_dtype("auto", resolve_device()), "shots": 50, "queries": 100}
        (page,) = load_profile("published", "q1_correlations", changes).values()
        executor = Executor()
        plans = Planner(executor).build_plans(page.chapter.build_requests(page.parameters)).values()
        estimates = estimate_costs(plans, executor)
        seconds, busy_share = _time_with_gpu_utilization(partial(execute_plans, plans, estimates, executor))
    yield {
        "rows": f"{sum(len(plan.rows) for plan in plans):,}",
        "dry run's s": f"{sum(estimate.seconds for estimate in estimates):.1f}",
        "real s": f"{seconds:.1f}",
        "GPU busy": busy_share,
    }


def _time_with_gpu_utilization(function):
    if not (torch.cuda.is_available() and shutil.which(UTILIZATION_COMMAND[0])):
        return time_call(function, 1)[1], "no GPU"
    with subprocess.Popen(UTILIZATION_COMMAND, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            _, seconds = time_call(function, 1)
        finally:
            monitor.terminate()
        return seconds, f"{fmean(map(float, monitor.stdout)):.0f}%"


def benchmark_batched_generation(name, repeats):
    """Both sides sample, since greedy text from random weights repeats itself, which would favor our drafts."""
    tokenizer = weights.load_tokenizer(name)
    model = weights.load_model(name)
    token_ids = np.random.default_rng(0).integers(1, 1000, (SEQUENCE_COUNT, PROMPT_TOKENS))
    inputs = torch.as_tensor(token_ids, device=model.device)

    def count_peer_tokens():
        options = {"do_sample": True, "top_k": 0, "min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        output = model.generate(inputs, attention_mask=torch.ones_like(inputs), pad_token_id=0, **options)
        return output.cpu().numel() - inputs.numel()

    def count_our_tokens():
        batches = lm.generate_batches(tokenizer.batch_decode(token_ids), SamplingParams(NEW_TOKENS, temperature=1))
        return sum(response.tokens for (response,) in collect_in_order(batches))

    def measure_rate(count_tokens):
        count_tokens()  # The first call of a kernel's shape is slow.
        token_count, seconds = time_call(count_tokens, repeats)
        return token_count / seconds

    peer_rate = measure_rate(count_peer_tokens)
    lm = LocalModel(model, tokenizer)  # It modifies `model`, so the peer goes first.
    our_rate = measure_rate(count_our_tokens)
    yield {
        "work": f"{SEQUENCE_COUNT} prompts of {PROMPT_TOKENS} tokens, {NEW_TOKENS} new tokens each",
        "transformers, tokens/s": f"{peer_rate:,.0f}",
        "ours": f"{our_rate:,.0f}",
        "ratio": f"{our_rate / peer_rate:.2f}",
    }
