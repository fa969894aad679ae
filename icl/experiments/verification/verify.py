"""Check that the published rows are consistent, then measure a sample of them again with an empty cache."""

import random
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from icl.errors import ErrorCollector, IclError
from icl.experiments.config import ExperimentConfig, ExperimentRequest
from icl.experiments.cost import estimate_costs
from icl.experiments.data import load_data
from icl.experiments.planner import Planner
from icl.experiments.published import deserialize_configs
from icl.experiments.runner import execute_plans
from icl.experiments.verification.row_checks import find_differing_columns, find_inconsistencies
from icl.experiments.verification.ties import PERTURBATIONS, PerturbedExecutor
from icl.models.checkpoint import find_recording
from icl.models.executor import Executor
from icl.storage.cache import Cache, MemoryCache
from icl.storage.published_results import PublishedResults, TeacherScores
from icl.storage.rows import Row
from icl.tasks.load import get_task_config

Configs = dict[str, ExperimentConfig]
Sample = dict[str, set[str]]
"""The sampled query ids of each experiment, by its id."""


@dataclass
class VerificationReport:
    row_count: int = 0
    differences: list[str] = field(default_factory=list)
    ties: list[str] = field(default_factory=list)
    """Rows that differ, and agree again once the model's outputs move by a rounding error."""
    unchecked: list[str] = field(default_factory=list)


class _ResultsWithoutSample(PublishedResults):
    """The published rows less a sample, and without the teachers' scores."""

    def __init__(self, sample: Sample) -> None:
        super().__init__()
        self._sample = sample

    def read_rows(self, experiment_id: str) -> dict[str, Row]:
        hidden_ids = self._sample.get(experiment_id, ())
        return {key: row for key, row in super().read_rows(experiment_id).items() if key not in hidden_ids}

    def read_teacher_scores(self) -> TeacherScores:
        return {}


def verify_rows(
    row_count: int, seed: int, tasks: Collection[str], include_trained: bool, executor: Executor
) -> VerificationReport:
    """Check `row_count` rows of `tasks` (all, if it is empty). `executor` must have an empty `MemoryCache`."""
    published = PublishedResults()
    errors = ErrorCollector()
    configs = deserialize_configs(published.manifest)
    configs = {key: config for key, config in configs.items() if not tasks or config.task in tasks}
    report = VerificationReport(differences=find_inconsistencies(published, configs))
    if report.differences:
        return report
    if not include_trained and (trained_count := sum(bool(config.source_config) for config in configs.values())):
        report.unchecked.append(f"{trained_count} experiments of trained samplers, which need --trained.")
        configs = {key: config for key, config in configs.items() if not config.source_config}
    configs = _filter_available(_restore_private_names(configs, errors), published, errors)
    sample = _draw_sample(configs, published, row_count, random.Random(seed))
    for (experiment_id, query_id), row in _measure_sample(sample, configs, executor, errors).items():
        report.row_count += 1
        published_row = published.read_rows(experiment_id)[query_id]
        if columns := find_differing_columns(published_row, row):
            config = configs[experiment_id]
            message = f"{config.model}, {config}, position {published_row['position']}: {', '.join(columns)}"
            (report.ties if _is_tie(published_row, config, executor) else report.differences).append(message)
    report.unchecked += dict.fromkeys(errors.messages)
    return report


def _measure_sample(
    sample: Sample, configs: Configs, executor: Executor, errors: ErrorCollector
) -> dict[tuple[str, str], Row]:
    """Return the new rows by experiment id and query id."""
    published = PublishedResults()
    requests = [_build_request(configs[key], published.read_rows(key), sample[key]) for key in sample]
    plans = []
    for plan in Planner(executor, _ResultsWithoutSample(sample)).build_plans(requests, errors).values():
        if plan.experiment_id in sample:
            plans.append(plan)
        elif plan.experiment_id not in published.manifest.cells:
            errors.messages.append(f"{plan.config.task}: this copy of the data or the model is not the published one.")
    execute_plans(plans, estimate_costs(plans, executor, errors), executor)
    return {
        (plan.experiment_id, query_id): plan.rows[query_id]
        for plan in plans
        for query_id in sorted(sample[plan.experiment_id] & plan.rows.keys())
    }


def _is_tie(published_row: Row, config: ExperimentConfig, executor: Executor) -> bool:
    """Return whether a perturbation of the size of a rounding error reproduces `published_row`."""
    assert isinstance(executor.cache, MemoryCache)
    sample = {published_row["cell"]: {published_row["query"]}}
    for perturbation in PERTURBATIONS:
        executor.cache.clear_tables("rows", "prompts", "responses")
        perturbed_executor = PerturbedExecutor(executor.device, executor.cache, perturbation)
        (row,) = _measure_sample(sample, {published_row["cell"]: config}, perturbed_executor, ErrorCollector()).values()
        if not find_differing_columns(published_row, row):
            return True
    return False


def _restore_private_names(configs: Configs, errors: ErrorCollector) -> Configs:
    """A local model is published without its path, which only the publisher's working store has."""
    private_names = Cache().get_table("runs", "private_names").read()
    restored = {}
    for experiment_id, config in configs.items():
        with errors:
            local_config = config.rename_models(lambda name: private_names.get(name, name))
            if unknown_names := [name for name in local_config.model_names if name.startswith("local:")]:
                raise IclError(f"The model {unknown_names[0]} is on another machine.")
            restored[experiment_id] = local_config
    return restored


def _filter_available(configs: Configs, published: PublishedResults, errors: ErrorCollector) -> Configs:
    """Keep the experiments whose data and recordings are available, so that the whole sample can be checked."""
    available_names = set()
    for name, config in {config.dataset_name: config for config in configs.values()}.items():
        with errors:
            pinned = published.manifest.datasets[name]
            if load_data(config, pinned).dataset.pool != pinned.pool:
                raise IclError(f"{name}: this copy of the data lacks examples that the published rows use.")
            for recording in config.method.model_names if name.endswith("/recorded") else ():
                find_recording(recording)
            available_names.add(name)
    return {key: config for key, config in configs.items() if config.dataset_name in available_names}


def _draw_sample(configs: Configs, published: PublishedResults, row_count: int, generator: random.Random) -> Sample:
    """Draw from the strata of similar experiments in round-robin order, until `row_count` rows or all are drawn."""
    strata: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for experiment_id, config in configs.items():
        settings = config.rule, config.held_out, config.padded_batch, config.shots
        stratum = config.model, config.method.name, get_task_config(config.task).kind, *settings
        strata[stratum] += [(experiment_id, query_id) for query_id in published.read_rows(experiment_id)]
    draws = [
        (round_index, generator.random(), row)
        for rows in strata.values()
        for round_index, row in enumerate(generator.sample(rows, min(row_count, len(rows))))
    ]
    sample = defaultdict(set)
    for _, _, (experiment_id, query_id) in sorted(draws)[:row_count]:
        sample[experiment_id].add(query_id)
    return dict(sample)


def _build_request(config: ExperimentConfig, rows: dict[str, Row], query_ids: set[str]) -> ExperimentRequest:
    def count_rows_through(column: str) -> int:
        positions = [rows[key]["position"] for key in query_ids if rows[key].get(column) is not None]
        return max(positions, default=-1) + 1

    needs_rand_mc = bool(count_rows_through("rand_mc"))
    return ExperimentRequest(config, count_rows_through("position"), count_rows_through("trajectory"), needs_rand_mc)
