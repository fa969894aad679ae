"""Evaluate the missing rows. Each batch is cached when it completes, so an interrupted run resumes."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence

from icl.errors import PromptError
from icl.experiments.config import ExperimentRequest
from icl.experiments.cost import CostEstimate, describe_costs, estimate_costs
from icl.experiments.plan import Plan
from icl.experiments.planner import Planner
from icl.experiments.volumes import add_rand_mc_volumes
from icl.models.executor import Executor
from icl.progress import create_progress_bar
from icl.storage.provenance import record_run

log = logging.getLogger("icl")
MIN_ANNOUNCED_SECONDS = 30


def run_requests(requests: Sequence[ExperimentRequest], executor: Executor) -> list[Plan]:
    """Return the complete plan of each of `requests`. Long work prints its estimate first."""
    plans = Planner(executor).build_plans(requests)
    estimates = estimate_costs(plans.values(), executor)
    if sum(estimate.seconds for estimate in estimates) >= MIN_ANNOUNCED_SECONDS:
        # From a Jupyter kernel, only the process's own stream reaches the terminal that runs papermill.
        print(describe_costs(plans.values(), estimates), file=sys.__stderr__, flush=True)
    execute_plans(plans.values(), estimates, executor)
    return [plans[request.config] for request in requests]


def execute_plans(plans: Iterable[Plan], estimates: Sequence[CostEstimate], executor: Executor) -> None:
    """Complete `plans`, of which `estimates` are the incomplete ones, with one model in memory at a time."""
    if estimates:
        run = record_run(executor.describe_hardware(), executor.cache)
        with create_progress_bar(sum(estimate.seconds for estimate in estimates)) as bar:
            for estimate in sorted(estimates, key=_get_execution_order):
                bar.set_description_str(str(estimate.plan.config), refresh=False)
                executor.load_encoder(estimate.plan.encoder).embed(
                    estimate.uncached_texts,
                    lambda texts: bar.update(estimate.get_embedding_seconds(texts)),  # noqa: B023
                )
                for row_count in _execute_plan(estimate.plan, executor, run):
                    share = row_count / max(1, estimate.row_count)
                    bar.update(estimate.model_seconds * share if row_count else estimate.training_seconds)
        executor.release_model()
    for data in dict.fromkeys(estimate.plan.data for estimate in estimates):
        if data.excluded_queries:
            log.warning(data.describe_exclusions())
    add_rand_mc_volumes(plans, executor.cache)


def _get_execution_order(estimate: CostEstimate) -> tuple[bool, str, str, int]:
    plan = estimate.plan
    return bool(plan.dependencies), plan.model.revision, plan.config.dtype, -plan.config.method.get_priority()


def _execute_plan(plan: Plan, executor: Executor, run: str) -> Iterator[int]:
    """Give `plan` its missing rows, and yield the size of each batch."""
    errors = []
    for batch in plan.config.method.evaluate(plan, executor):
        rows = {}
        for position, row in batch.items():
            query = plan.queries[position]
            if "error" in row:
                errors.append(plan.data.exclude_query(query, row["error"]))
            else:
                rows[query.id] = row | {"run": run}
        PromptError.check_share(errors, len(plan.query_ids))
        if rows:
            plan.add_rows(rows)
        yield len(batch)
