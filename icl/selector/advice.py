"""Two pieces of advice on the DPP's diversity scale for queries without answers: LRPG's, and a trial's."""

from collections.abc import Sequence

from icl.errors import IclError
from icl.experiments.api import run_experiments
from icl.experiments.options import PromptOptions, parse_limit
from icl.lrpg import list_candidate_scales
from icl.samplers.dpp import DPP
from icl.samplers.lrpg import LRPG, ReferencePool
from icl.samplers.registry import SAMPLERS
from icl.selector.job import ComparisonJob
from icl.selector.options import copy_options
from icl.selector.reference_pool import load_existing_reference_pool
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.load import load_task
from icl.tasks.task import Example

VALIDATION_QUERY_COUNT = 24
"""The pool examples on which each scale is tried."""


def build_advice(
    job: ComparisonJob, file: str, queries: Sequence[Example], reference: ReferencePool | None
) -> dict[str, str]:
    """Return the advice for `queries`, given the labeled rows in `file`. Neither piece reads a query's answer."""
    executor = job.executor
    model = job.model.checkpoint
    if not executor.load_prompt_tokenizer(model).is_causal:
        return dict.fromkeys(["LRPG", "pool trial"], "no advice, since this model shows no probabilities or states")
    options = job.options
    shots = options.shots[0]
    title = SAMPLERS["dpp"].get_title(job.encoder.checkpoint.name)
    spec = FileSpec(**copy_options(options, FileSpec), file=file, leave_one_out=True)
    settings = copy_options(options, PromptOptions)
    settings |= {"model": model.name, "encoder": job.encoder.checkpoint.name}
    settings |= {"shots": shots, "held_out": True, "queries": VALIDATION_QUERY_COUNT}
    samplers = [f"dpp(scale={scale})" for scale in list_candidate_scales(options.scale)]
    trials = run_experiments([spec], samplers, executor=executor, **settings)
    best_scale = trials.groupby("scale")["gold_logprob"].mean().idxmax()
    try:
        task = load_task(spec, pool_size=parse_limit(options.pool_size))
        guided = LRPG(
            DPP(task.pool, scale=options.scale, encoder=job.encoder),
            task,
            executor.load_model(model, job.model.config.dtype),
            reference or load_existing_reference_pool(model.name, shots, options.budget, executor),
            shots=shots,
            budget=options.budget,
            queries=queries,
        )
        advice = f"{guided.direction} {title}'s scale to {guided.scale:g} (log-volume {guided.volume:.2f})"
        if guided.default_reason:
            advice = (
                f"no advice from your data. Its default is to {guided.direction} the scale: {guided.default_reason}."
            )
    except IclError as error:
        advice = f"no advice. {error}"
    return {"LRPG": advice, "pool trial": f"use {title}'s scale {best_scale:g}"}
