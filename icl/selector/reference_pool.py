"""LRPG's reference pool, from the rows of the papers' four samplers on labeled tasks."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from icl.analysis.geometry import compute_task_signals
from icl.errors import IclError
from icl.experiments.api import build_grid_requests
from icl.experiments.config import ExperimentRequest
from icl.experiments.options import PromptOptions
from icl.experiments.outcomes import get_outcome_table_name
from icl.experiments.planner import Planner
from icl.experiments.results import collect_results
from icl.models.executor import Executor
from icl.samplers.lrpg import ReferencePool
from icl.storage.manifest import read_manifest
from icl.tasks.catalog import LRPG_TASKS
from icl.tasks.load import TaskList, get_task_config
from icl.validation import IntAboveOne, IntOrAll

MIN_CORRELATION = 0.1
"""A task whose r between diversity and score is closer to zero has no sign, and is left out."""


class ReferencePoolOptions(PromptOptions):
    tasks: TaskList = Field(
        default=list(LRPG_TASKS), description="the tasks; those with labels or choices are the sources"
    )
    queries: IntOrAll = 300
    trajectories: IntAboveOne = 50
    dims: IntAboveOne = Field(default=4, description="the dimension of the hull")

    def build_requests(self) -> list[ExperimentRequest]:
        sources = [task for task in self.tasks if get_task_config(task).kind != "generation"]
        if not sources:
            raise IclError("`tasks` needs a task with labels or choices, since those give LRPG its signs. Add one.")
        options = self.model_dump(include=set(PromptOptions.model_fields))
        return build_grid_requests(sources, ["random", "bm25", "topk", "dpp"], **options)


def load_reference_pool(options: ReferencePoolOptions, executor: Executor, command: str) -> ReferencePool:
    """Return the pool from rows that exist. If some are missing, the error says to run `command`."""
    requests = options.build_requests()
    plans = Planner(executor).build_plans(requests)
    if any(plan.find_missing_positions() for plan in plans.values()):
        raise IclError(
            f"The rows of this reference pool have not been measured. Pass `measure=True`, or run `{command}` first."
        )
    results = collect_results((plans[request.config], request.label) for request in requests)
    signals = compute_task_signals(results, options.trajectories, options.dims)
    signals = signals[signals["r"].abs() >= MIN_CORRELATION]
    entries = {task: (volume, int(np.sign(r))) for task, volume, r in signals[["volume", "r"]].itertuples()}
    return ReferencePool(plans[requests[0].config].model, options.shots, options.budget, options.dims, entries)


def load_existing_reference_pool(model: str, shots: int, budget: int, executor: Executor) -> ReferencePool:
    """Return the default pool for `model`. No benchmark is downloaded if the model has never run on one."""
    changes: dict[str, Any] = {"model": model, "shots": shots, "budget": budget}
    options = ReferencePoolOptions(**changes)
    config = options.build_requests()[0].config
    table = executor.cache.get_table(
        "prompts", get_outcome_table_name(executor.resolve_checkpoint(model), config.evaluation)
    )
    command = format_reference_command(changes)
    if config.serialize() not in read_manifest().cells.values() and not any(table.read_bytes(None)):
        raise IclError(f"It needs a reference pool for this model and prompt size. Build one with `{command}`.")
    return load_reference_pool(options, executor, command)


def format_reference_command(changes: Mapping[str, Any], profile: str | None = None) -> str:
    words = ["icl", "reference", *(["--profile", profile] if profile else [])]
    for name, value in changes.items():
        words += ["-p", name, value if isinstance(value, str) else json.dumps(value, default=str)]
    return shlex.join(words)
