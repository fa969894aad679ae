"""`icl.run_experiments`: a grid of tasks, samplers, models, shot counts and seeds as one DataFrame."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, BeforeValidator

from icl.errors import IclError, check_name
from icl.experiments.config import ExperimentRequest
from icl.experiments.options import ExperimentOptions, ModelName
from icl.experiments.requests import build_requests, captured_requests
from icl.experiments.results import collect_results
from icl.experiments.runner import run_requests
from icl.experiments.sampler_spec import ParsedSampler, parse_sampler
from icl.models.executor import Executor
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.load import TaskList
from icl.validation import NonEmptyListOf, NonNegativeInt, parse_list, validate_values


class _Grid(BaseModel):
    tasks: TaskList
    samplers: Annotated[list[Any], BeforeValidator(parse_list)]
    models: NonEmptyListOf[ModelName] | None = None
    shots: NonEmptyListOf[NonNegativeInt] | None = None
    seeds: NonEmptyListOf[NonNegativeInt] | None = None


def run_experiments(
    tasks: Iterable[str | Path | Mapping[str, Any] | FileSpec] | str,
    samplers: Iterable[object] | str,
    models: Iterable[str | Path] | str | None = None,
    shots: Iterable[int] | int | None = None,
    seeds: Iterable[int] | int | None = None,
    *,
    device: str | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return one row for each query of each combination of the arguments. Only the missing rows are measured.

    Published rows need no dataset, model or network, and measured rows are cached. A mistake in any argument raises
    `IclError` before a model runs.

    Args:
        tasks: names of the catalog, or files as `{"file": "tickets.csv", "input": "text", "output": "team"}`.
        samplers: names with options, such as "random", "dpp(scale=0.005)", "ceil(source=sst5)", "dps-decay",
            "mine.py:Mine(weight=0.9)" or "mine.safetensors"; or a class, alone or as `(Mine, {"weight": 0.9})`.
        models: Hub names, directories or servers. The default is the model of the published rows.
        shots: numbers of demonstrations. The default is 8, and 4 for DPS and its baselines.
        seeds: seeds for the samplers that have a parameter `seed`. Any other sampler is evaluated once.
        device: a torch device. The default is the best available.
        executor: runs the models and holds the cache, in place of `device`.
        **options: the fields of `ExperimentOptions`.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> results.groupby("method")["correct"].mean().to_dict()
        {'random': 0.34, 'topk': 0.41}
    """
    grid = {"tasks": tasks, "samplers": samplers, "models": models, "shots": shots, "seeds": seeds}
    requests = build_grid_requests(**grid, **options)
    if (captured := captured_requests.get()) is not None:
        captured += requests
        return collect_results([])
    plans = run_requests(requests, executor or Executor(device))
    return collect_results(zip(plans, (request.label for request in requests), strict=True))


def build_grid_requests(tasks: object, samplers: object, **keywords: Any) -> list[ExperimentRequest]:
    """Validate the arguments of `run_experiments`, and return their requests."""
    for name in keywords:
        check_name("parameter", name, _Grid.model_fields | ExperimentOptions.model_fields)
    axes = {name: keywords.pop(name, None) for name in ("models", "shots", "seeds")}
    grid = validate_values(_Grid, {"tasks": tasks, "samplers": samplers} | axes)
    options = validate_values(ExperimentOptions, keywords)
    for single, plural in (("model", "models"), ("seed", "seeds")):
        if single in keywords and axes[plural] is not None:
            raise IclError(f"Give either `{single}` or `{plural}`, not both.")
    parsed_samplers = [*map(parse_sampler, grid.samplers)]
    _check_unique_names(parsed_samplers)
    requests = []
    models, shots, seeds = (getattr(grid, name) or [None] for name in axes)
    for model, task, sampler, shot_count, seed in itertools.product(models, grid.tasks, parsed_samplers, shots, seeds):
        point = {"model": model, "shots": shot_count, "seed": seed}
        point_options = options.model_copy(update={name: value for name, value in point.items() if value is not None})
        requests += build_requests(task, sampler, point_options, seed)
    return list(dict.fromkeys(requests))


def _check_unique_names(samplers: list[ParsedSampler]) -> None:
    targets: dict[str, object] = {}
    for sampler in samplers:
        if targets.setdefault(sampler.name, sampler.target) != sampler.target:
            raise IclError(f"Two of `samplers` are both named {sampler.name!r}. Rename one of the classes.")
