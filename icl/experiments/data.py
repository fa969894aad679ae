"""An experiment's pool and queries: as the manifest pins them, or loaded."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from icl.experiments.config import ExperimentConfig
from icl.samplers.near_duplicates import NearDuplicateIndex
from icl.storage.manifest import Dataset
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.load import build_task, load_file_task, load_splits
from icl.tasks.task import Example, Task, get_deduplication_key, remove_queries_from_pool

log = logging.getLogger("icl")
MAX_NAMED_EXCLUSIONS = 3


@dataclass(frozen=True, eq=False)
class ExperimentData:
    dataset: Dataset
    task: Task | None = None
    """The examples. They are not loaded while the published rows suffice."""
    excluded_queries: dict[str, str] = field(default_factory=dict)
    """The queries that no experiment on this data evaluates: by id, a message that names the query and the reason."""

    @cached_property
    def near_duplicate_index(self) -> NearDuplicateIndex:
        assert self.task
        return NearDuplicateIndex([example.key for example in self.task.pool])

    def exclude_query(self, query: Example, reason: object) -> str:
        """Exclude `query` from every experiment on this data, and return the message that says so."""
        name = f"Line {query.line}" if query.line else f"The query {query.key[:40]!r}"
        self.excluded_queries[query.id] = f"{name}: {reason}"
        return self.excluded_queries[query.id]

    def describe_exclusions(self) -> str:
        examples = " ".join(list(self.excluded_queries.values())[:MAX_NAMED_EXCLUSIONS])
        return f"{len(self.excluded_queries):,} row(s) are left out of every method. {examples}"


def load_data(config: ExperimentConfig, pinned: Dataset | None, query_count: int | None = None) -> ExperimentData:
    """Load the data of `config`, with the `pinned` pool and the `pinned` queries first if this copy has them.

    Of a user's file, which may have millions of rows, only the first `query_count` queries are built.
    """
    if isinstance(config.task, FileSpec):
        needs_all_queries = config.method.dataset_suffix  # A bank excludes every query.
        task = load_file_task(config.task, config.pool_size, None if needs_all_queries else query_count)
        task = _select_pool(task, config)
    else:
        train, validation = load_splits(config.task)
        task = _select_pool(build_task(config.task, train, validation, None), config)
        if pinned:
            task = _apply_pinned_dataset(task, pinned, train, validation)
    pool_ids = [example.id for example in task.pool]
    query_ids = [example.id for example in task.queries]
    return ExperimentData(Dataset(pool=pool_ids, queries=query_ids, available=len(query_ids)), task)


def _select_pool(task: Task, config: ExperimentConfig) -> Task:
    if config.method.dataset_suffix == "/recorded":
        task = replace(task, pool=task.queries[: config.pool_size], queries=task.queries[config.pool_size :])
    if config.method.dataset_suffix:
        task = remove_queries_from_pool(task)
    return replace(task, pool=task.pool[: config.pool_size])


def _apply_pinned_dataset(task: Task, pinned: Dataset, train: list[Example], validation: list[Example]) -> Task:
    examples = {example.id: example for example in [*train, *validation]}
    if missing_ids := {*pinned.pool, *pinned.queries} - examples.keys():
        log.warning(
            f"This copy of {task.name} lacks {len(missing_ids)} of the examples behind the published rows. "
            "So that comparisons stay paired, all of its experiments use this copy's own pool and queries."
        )
        return task
    # The published pool may come from this copy's validation split, as Break's does. Those examples cannot be queries.
    moved_ids = set(pinned.pool) - {example.id for example in train}
    moved_keys = {get_deduplication_key(examples[example_id].key) for example_id in moved_ids}
    queries = [examples[query_id] for query_id in pinned.queries]
    remaining_copies = Counter(pinned.queries)
    for example in task.queries:
        remaining_copies[example.id] -= 1
        if remaining_copies[example.id] < 0 and get_deduplication_key(example.key) not in moved_keys:
            queries.append(example)
    return replace(task, pool=tuple(examples[example_id] for example_id in pinned.pool), queries=tuple(queries))
