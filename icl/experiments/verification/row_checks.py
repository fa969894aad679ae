"""Checks of published rows: against the manifest and one another, and against a new measurement."""

import numpy as np

from icl.errors import IclError
from icl.experiments.config import ExperimentConfig
from icl.experiments.data import load_data
from icl.experiments.published import find_outdated_ids
from icl.storage.published_results import PublishedResults
from icl.storage.rows import RUN_COLUMNS, SCHEMA, Row, from_triangle
from icl.tasks.load import get_task_config

TOLERANCES = dict.fromkeys(["gold_logprob", "logprobs", "prompt_logprob", "rand_mc"], (2e-3, 1e-5))
TOLERANCES |= dict.fromkeys(["relevance", "diversity", "gold_share"], (1e-4, 0))
"""Absolute and relative. Any other column but `trajectory` must agree exactly."""
TRAJECTORY_TOLERANCE = 1e-4
"""Relative to the trajectory's largest inner product."""
NOT_COMPARED = {"cell", "query", "position", "output", "weights", "abandoned", *RUN_COLUMNS}


def find_inconsistencies(published: PublishedResults, configs: dict[str, ExperimentConfig]) -> list[str]:
    """Describe what is wrong with any row of `configs`, as far as that shows without a model."""
    manifest = published.manifest
    outdated_ids = find_outdated_ids(manifest, configs)
    messages = []
    for experiment_id, config in configs.items():
        if experiment_id in outdated_ids:
            messages.append(f"{config.task}: the code or template has changed since some of its rows were measured.")
            continue
        try:
            rows = published.read_rows(experiment_id)
        except IclError as error:
            messages.append(str(error))
            continue
        dataset = manifest.datasets[config.dataset_name]
        query_ids = dict(enumerate(dataset.pool if config.held_out else dataset.queries))
        if not rows or any(query_ids.get(row["position"]) != query_id for query_id, row in rows.items()):
            messages.append(f"{config.model}, {config}: its rows are not those of the manifest's queries.")
        if len({row.get("weights") for row in rows.values()}) > 1:
            messages.append(f"{config.model}, {config}: its rows come from several trainings.")
        incorrect_rows = (row for row in rows.values() if row.get("gold") is not None and not row["correct"])
        if any(row["gold"] == row.get("prediction") for row in incorrect_rows):
            messages.append(f"{config.model}, {config}: `correct` contradicts `gold` and `prediction`.")
    for name, config in {config.dataset_name: config for config in configs.values()}.items():
        is_synthetic = get_task_config(config.task).is_synthetic
        if is_synthetic and load_data(config, None).dataset.pool != manifest.datasets[name].pool:
            messages.append(f"{config.task}: this code generates other examples than the published rows use.")
    return list(dict.fromkeys(messages))


def find_differing_columns(published: Row, measured: Row) -> list[str]:
    columns = (column for column in SCHEMA.names if column not in NOT_COMPARED)
    return [column for column in columns if not _is_close(column, published.get(column), measured.get(column))]


def _is_close(column: str, published: object, measured: object) -> bool:
    if published is None or measured is None:  # Only an experiment's first rows publish a trajectory.
        return published == measured or (published is None and column in ("trajectory", "rand_mc"))
    if column != "trajectory" and column not in TOLERANCES:
        return published == measured
    first, second = np.array(published, dtype=float), np.array(measured, dtype=float)
    if first.shape != second.shape:
        return False
    if column == "trajectory":  # The signs of a triangle's axes are arbitrary, and its inner products are not.
        first, second = (points @ points.T for points in map(from_triangle, (first, second)))
        return bool(np.abs(first - second).max() <= TRAJECTORY_TOLERANCE * first.max())
    absolute, relative = TOLERANCES[column]
    return np.allclose(first, second, relative, absolute, equal_nan=True)
