"""From requests to plans. Data is loaded only where the published rows do not suffice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from icl.errors import ErrorCollector, IclError
from icl.experiments.config import ExperimentConfig, ExperimentRequest
from icl.experiments.data import ExperimentData, load_data
from icl.experiments.plan import Plan
from icl.experiments.published import deserialize_config
from icl.models.checkpoint import Checkpoint, get_public_name
from icl.models.executor import Executor
from icl.storage.published_results import PublishedResults
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.load import get_task_config

Plans = dict[ExperimentConfig, Plan]
"""By the configuration as it was requested. A plan's own has `dtype` and `chat` resolved."""


class Planner:
    """Finds which rows exist in `published` and in the cache of `executor`."""

    def __init__(self, executor: Executor, published: PublishedResults | None = None) -> None:
        self.executor = executor
        self._published = published or PublishedResults()
        self._manifest = self._published.manifest
        self._checkpoints: dict[str, Checkpoint] = {}
        self._loaded_data: dict[tuple[str, int | None], ExperimentData | IclError] = {}
        records = self._manifest.cells.values()
        self._published_scorers = {
            record["model"] for record in records if not record["chat"] and not record["reasoning"]
        }

    def build_plans(self, requests: Iterable[ExperimentRequest], errors: ErrorCollector | None = None) -> Plans:
        """Return a plan for each experiment and each of its dependencies.

        With `errors`, an experiment that cannot be planned is recorded there and left out. Otherwise all are raised.
        """
        collector = errors or ErrorCollector()
        groups = _group_by_dataset(requests)
        for name in dict.fromkeys(name for group in groups for request in group for name in request.config.model_names):
            with collector:
                self._checkpoints[name] = self.executor.resolve_checkpoint(name)
        if not errors:  # A mistyped model is reported before any data is downloaded.
            collector.raise_errors()
        plans: Plans = {}
        for group in groups:
            with collector:
                plans |= self._plan_group(group)
        if not errors:
            collector.raise_errors()
        for config, plan in plans.items():
            plan.dependencies = [plans[request.config] for request in config.method.get_dependencies(config)]
        return plans

    def get_pinned_data(self, config: ExperimentConfig) -> ExperimentData | None:
        """Return the published ids of the pool and queries. A synthetic task is cheap, and is always generated."""
        dataset = self._manifest.datasets.get(config.dataset_name)
        return ExperimentData(dataset) if dataset and not get_task_config(config.task).is_synthetic else None

    def load_data(self, config: ExperimentConfig, query_count: int | None = None) -> ExperimentData:
        key = config.dataset_name, query_count if isinstance(config.task, FileSpec) else None
        if key not in self._loaded_data:
            try:
                self._loaded_data[key] = load_data(
                    config, self._manifest.datasets.get(config.dataset_name), query_count
                )
            except IclError as error:  # A failed download is not retried for each experiment.
                self._loaded_data[key] = error
        if isinstance(data := self._loaded_data[key], IclError):
            raise data
        return data

    def compute_id(self, config: ExperimentConfig, data: ExperimentData, selection_hash: str | None = None) -> str:
        revisions = {name: checkpoint.revision for name, checkpoint in self._checkpoints.items()}
        return config.compute_id(self._manifest.revisions | revisions, data.dataset.pool_hash, selection_hash)

    def find_published_configs(self, record: dict[str, Any], keys: Sequence[str]) -> dict[str, ExperimentConfig]:
        """Return the published experiments whose records agree with `record` in `keys`."""
        return {
            experiment_id: deserialize_config(other)
            for experiment_id, other in self._manifest.cells.items()
            if all(other[key] == record[key] for key in keys)
        }

    def _plan_group(self, group: list[ExperimentRequest]) -> Plans:
        """The experiments on one dataset all use the published data or all this copy's, so that they stay paired."""
        requests = [request for request in group if set(request.config.model_names) <= self._checkpoints.keys()]
        counts = [request.query_count for request in group if not request.config.held_out]
        query_count = None if None in counts else max(filter(None, counts), default=0)
        may_be_published = requests == group and not any(request.config.method.is_custom for request in group)
        if may_be_published and (data := self.get_pinned_data(group[0].config)):
            plans = {request.config: self._build_plan(request, data) for request in group}
            needed_count = data.dataset.available if query_count is None else min(data.dataset.available, query_count)
            is_complete = not any(plan.find_missing_positions() for plan in plans.values())
            if is_complete and needed_count <= len(data.dataset.queries):
                return plans
        data = self.load_data(group[0].config, query_count)
        plans = {request.config: self._build_plan(request, data) for request in requests}
        if plans and data.excluded_queries.keys() >= {key for plan in plans.values() for key in plan.query_ids}:
            raise IclError("The saved sampler was trained on every query. Evaluate it on a `test` file.")
        return plans

    def _build_plan(self, request: ExperimentRequest, data: ExperimentData) -> Plan:
        config = replace(request.config, dtype=self.executor.resolve_dtype(request.config.dtype))
        if not config.chat and not config.method.extracts_answers and not self._can_score(config):
            config = replace(config, chat=True)
        checkpoints = {name: self._checkpoints[name] for name in config.model_names}
        plan = Plan(replace(request, config=config), checkpoints, data, self._published, self.executor.cache)
        config.method.load_rows(plan, self)
        return plan

    def _can_score(self, config: ExperimentConfig) -> bool:
        """For a published model, the manifest has the answer, and nothing is downloaded."""
        checkpoint = self._checkpoints[config.model]
        if checkpoint.kind == "weights" and get_public_name(config.model) in self._published_scorers:
            return True
        return self.executor.can_score(checkpoint, config.rule)


def _group_by_dataset(requests: Iterable[ExperimentRequest]) -> list[list[ExperimentRequest]]:
    """Return one merged request for each experiment and dependency, grouped by dataset."""
    groups: dict[str, dict[ExperimentConfig, ExperimentRequest]] = defaultdict(dict)
    for request in requests:
        group = groups[request.config.dataset_name]
        for member in [*request.config.method.get_dependencies(request.config), request]:
            group[member.config] = group.get(member.config, member).merge(member)
    return [list(group.values()) for group in groups.values()]
