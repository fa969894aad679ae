"""A plan is one experiment with its names resolved: the rows that exist, and those that are missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from icl.experiments.config import ExperimentConfig, ExperimentRequest
from icl.experiments.data import ExperimentData
from icl.models.checkpoint import Checkpoint
from icl.samplers.base import ExcludedIndices, Sampler
from icl.storage.cache import Cache
from icl.storage.hashing import compute_hash
from icl.storage.published_results import PublishedResults
from icl.storage.rows import Row
from icl.tasks.task import Example, Task


@dataclass(eq=False)
class Plan:
    request: ExperimentRequest
    checkpoints: dict[str, Checkpoint]
    """By each of the experiment's `model_names`."""
    data: ExperimentData
    published: PublishedResults
    cache: Cache
    experiment_id: str = ""
    rows: dict[str, Row] = field(default_factory=dict)
    """The rows that exist, by query id."""
    picks: dict[str, list[int]] = field(default_factory=dict)
    """The pool indices that are known without building the sampler, by query id."""
    selection_seconds: float | None = None
    """The mean time that the sampler took for a query, once it had indexed the pool."""
    source_data: ExperimentData | None = None
    """What a trained sampler is trained on."""
    weights_hash: str | None = None
    """The training that all rows come from."""
    dependencies: list["Plan"] = field(default_factory=list)

    @property
    def config(self) -> ExperimentConfig:
        return self.request.config

    @property
    def model(self) -> Checkpoint:
        return self.checkpoints[self.config.model]

    @property
    def encoder(self) -> Checkpoint:
        return self.checkpoints[self.config.encoder]

    @property
    def task(self) -> Task:
        assert self.data.task, "A plan with missing rows has its data."
        return self.data.task

    @property
    def source_task(self) -> Task:
        assert self.source_data and self.source_data.task, "A plan that needs training has its source's data."
        return self.source_data.task

    @cached_property
    def query_ids(self) -> list[str]:
        """The requested queries, by position."""
        dataset = self.data.dataset
        return (dataset.pool if self.config.held_out else dataset.queries)[: self.request.query_count]

    @property
    def queries(self) -> Sequence[Example]:
        """The examples of `query_ids`, followed by those that are not requested."""
        return self.task.pool if self.config.held_out else self.task.queries

    def load_rows(self, experiment_id: str) -> None:
        self.experiment_id = experiment_id
        self.rows = self.published.read_rows(experiment_id)
        if self.data.task:
            self.rows |= self.read_cached_rows([self.query_ids[position] for position in self.find_missing_positions()])

    def read_cached_rows(self, query_ids: Sequence[str]) -> dict[str, Row]:
        query_ids_by_key = {self._get_cache_key(query_id): query_id for query_id in query_ids}
        rows = self.cache.get_table("rows", self.experiment_id).read(query_ids_by_key)
        return {query_ids_by_key[key]: row for key, row in rows.items()}

    def add_rows(self, rows: dict[str, Row]) -> None:
        table = self.cache.get_table("rows", self.experiment_id)
        table.write({self._get_cache_key(query_id): row for query_id, row in rows.items()})
        self.rows |= rows

    def list_rows(self) -> list[Row]:
        """Return the rows that exist, in the order of the queries."""
        return [
            self.rows[query_id] | {"cell": self.experiment_id, "query": query_id, "position": position}
            for position, query_id in enumerate(self.query_ids)
            if query_id in self.rows and query_id not in self.data.excluded_queries
        ]

    def set_weights_hash(self, weights_hash: str | None) -> None:
        """Discard the rows of every other training."""
        self.weights_hash = weights_hash
        self.rows = {query_id: row for query_id, row in self.rows.items() if row["weights"] == weights_hash}

    def find_missing_positions(self) -> list[int]:
        """Return the first position of each query that lacks its row, or a trajectory that it needs."""
        positions: dict[str, int] = {}
        for position, query_id in enumerate(self.query_ids):
            row = self.rows.get(query_id)
            is_complete = row and (position >= self.request.trajectory_count or row.get("trajectory"))
            if not is_complete and query_id not in self.data.excluded_queries:
                positions.setdefault(query_id, position)
        return list(positions.values())

    def get_missing_queries(self) -> list[Example]:
        return [self.queries[position] for position in self.find_missing_positions()]

    def needs_sampler(self) -> bool:
        return any(self.query_ids[position] not in self.picks for position in self.find_missing_positions())

    def select_demonstrations(self, sampler: Sampler, queries: Sequence[Example]) -> list[list[int]]:
        texts = [query.key for query in queries]
        picks: list[list[int]] = sampler.select(
            texts, self.config.shots, excluded=self.find_near_duplicates(queries)
        ).tolist()
        return picks

    def find_near_duplicates(self, queries: Sequence[Example]) -> ExcludedIndices | None:
        """Return the pool indices to exclude for each query, if the queries and the pool come from one file."""
        spec = self.task.file_spec
        if not spec or self.config.keep_repeats or (spec.test and not self.config.held_out):
            return None
        return self.data.near_duplicate_index.find_near_duplicates([query.key for query in queries])

    def _get_cache_key(self, query_id: str) -> str:
        """A user's sampler can change without its file, through a module that it imports, so its picks count too."""
        is_custom = self.config.method.is_custom
        return f"{query_id}/{compute_hash({'picks': self.picks[query_id]})}" if is_custom else query_id
