"""Copy measured rows from the working store into the published files."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from icl.errors import IclError
from icl.experiments.data import ExperimentData
from icl.experiments.plan import Plan
from icl.experiments.published import deserialize_configs, find_outdated_ids, load_training_reports
from icl.models.checkpoint import get_public_name
from icl.storage.cache import Cache
from icl.storage.manifest import Manifest
from icl.storage.published_results import PublishedResults
from icl.storage.rows import Row
from icl.tasks.file_tasks.spec import FileSpec

log = logging.getLogger("icl")


def publish_rows(plans: Iterable[Plan], prune: bool = False) -> int:
    """Add the rows that exist of `plans`, complete or not, to the published rows, and return the new row count.

    Outputs are left out, since a correct one is dataset text. `prune` removes the experiments that are outdated.
    """
    published = PublishedResults()
    cache = Cache()
    manifest = published.manifest.model_copy(deep=True)
    rows: dict[str, dict[int, Row]] = defaultdict(dict)  # By experiment id and position.
    _handle_outdated(manifest, prune)
    for row in published.read_all_tables().to_pylist():
        rows[row["cell"]][row["position"]] = row
    for plan in plans:
        if not (new_rows := plan.list_rows()):
            continue
        old_rows = rows[plan.experiment_id]
        if any(row.get("weights") != new_rows[0].get("weights") for row in old_rows.values()):
            if len(new_rows) < len(old_rows):
                log.warning(f"{plan.config} keeps its published rows until the new training has as many.")
                continue
            old_rows.clear()
        _add_experiment(manifest, plan, query_count=0 if plan.config.held_out else new_rows[-1]["position"] + 1)
        old_rows |= {row["position"]: row | {"output": None} for row in new_rows}

    rows_by_task: dict[str, list[Row]] = defaultdict(list)
    for experiment_id, record in manifest.cells.items():
        rows_by_task[record["task"]] += [row for _, row in sorted(rows[experiment_id].items())]
    all_rows = [row for task_rows in rows_by_task.values() for row in task_rows]
    run_names = {row["run"] for row in all_rows}
    runs = manifest.runs | cache.get_table("runs", "runs").read(run_names)
    manifest.runs = {name: run for name, run in sorted(runs.items()) if name in run_names}
    reports = load_training_reports(sorted({row["weights"] for row in all_rows if row.get("weights")}))
    manifest.trained = {
        key: report.model_dump() | {"recipe": report.recipe.rename_models(get_public_name).serialize()}
        for key, report in reports.items()
    }
    published_scores = published.read_teacher_scores()
    teacher_scores = {
        name: published_scores.get(name, {}) | cache.get_table("preferences", name).read()
        for name in {report.preferences for report in reports.values()}
    }
    published.write_files(manifest, rows_by_task, teacher_scores)
    return len(all_rows)


def _handle_outdated(manifest: Manifest, prune: bool) -> None:
    configs = deserialize_configs(manifest)
    outdated_ids = find_outdated_ids(manifest, configs)
    if prune:
        manifest.cells = {key: record for key, record in manifest.cells.items() if key not in outdated_ids}
        users = [user for key in manifest.cells for user in (configs[key], configs[key].source_config) if user]
        used_names = {user.dataset_name for user in users}
        manifest.datasets = {name: dataset for name, dataset in manifest.datasets.items() if name in used_names}
    elif outdated_ids:
        log.warning(f"{len(outdated_ids)} published experiments are outdated, and not served. --prune removes them.")


def _add_experiment(manifest: Manifest, plan: Plan, query_count: int) -> None:
    """Record the experiment and what its names resolved to, which must agree with what is already published."""
    config = plan.config
    source_config = config.source_config
    if config.method.is_custom or any(isinstance(user.task, FileSpec) for user in (config, source_config) if user):
        raise IclError(f"{config} uses a file of your own, which a reader would not have. Nothing was changed.")
    revisions = {get_public_name(name): checkpoint.revision for name, checkpoint in plan.checkpoints.items()}
    is_consistent = all(manifest.revisions.get(name, revision) == revision for name, revision in revisions.items())
    is_consistent &= _add_dataset(manifest, config.dataset_name, plan.data, query_count)
    if source_config and plan.source_data:
        is_consistent &= _add_dataset(manifest, source_config.dataset_name, plan.source_data, 0)
    if not is_consistent:
        raise IclError(
            f"The rows of {config} come from other data or weights than the published rows of the same names. "
            "Measure on the same ones, add --prune after an edit to the template, or empty book/results. Nothing was "
            "changed."
        )
    if private_names := {get_public_name(name): name for name in config.model_names if get_public_name(name) != name}:
        plan.cache.get_table("runs", "private_names").write(private_names)
    manifest.revisions |= revisions
    manifest.cells[plan.experiment_id] = config.rename_models(get_public_name).serialize()


def _add_dataset(manifest: Manifest, name: str, data: ExperimentData, query_count: int) -> bool:
    """Pin the pool and the first `query_count` queries, and return whether they agree with those pinned before."""
    new = data.dataset
    old = manifest.datasets.get(name) or new.model_copy(update={"queries": []})
    manifest.datasets[name] = new.model_copy(update={"queries": max(old.queries, new.queries[:query_count], key=len)})
    shared_count = min(len(old.queries), len(new.queries))
    return old.pool == new.pool and old.queries[:shared_count] == new.queries[:shared_count]
