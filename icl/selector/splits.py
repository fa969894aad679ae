"""The rows of a comparison: *validation* rows choose a method, and *holdout* rows then say how good it is."""

from collections.abc import Sequence

from icl.arrays import Floats
from icl.errors import IclError
from icl.samplers.near_duplicates import NearDuplicateIndex
from icl.selector.pool import Pool
from icl.selector.regression import cross_validate
from icl.storage.hashing import compute_hash
from icl.tasks.task import Example, get_deduplication_key

HOLDOUT_PERIOD = 3
"""Every third query is a holdout row."""
MAX_TEST_ROWS_PER_QUERY = 10
QUERY_CHUNK_SIZE = 512


class Split:
    """`queries` to answer from `pool`, each without its `excluded_indices`: its own row and its near-duplicates."""

    def __init__(self, name: str, queries: list[Example], pool: Pool, excluded_indices: list[list[int]]) -> None:
        self.name = name
        self.queries = queries
        self.pool = pool
        self.excluded_indices = excluded_indices

    def cross_validate(self, regularization: float) -> Floats:
        """Return the regression's log-probabilities for each query."""
        pool = self.pool
        query_vectors = pool.encoder.embed(query.key for query in self.queries)
        label_count = len(pool.examples[0].choices)
        return cross_validate(
            pool.vectors, pool.targets, label_count, regularization, query_vectors, self.excluded_indices
        )


def build_splits(
    pool: Pool, sample_size: int, test_examples: Sequence[Example], limit: int | None, training_hashes: set[str]
) -> tuple[Split, Split]:
    """Return the validation and holdout splits, with `limit` queries in all, of which no two are near-duplicates.

    The queries are `test_examples`, or else come from the first `sample_size` examples of `pool`. The validation rows'
    pool has no holdout row, so no holdout answer can affect the choice. No query's input has one of `training_hashes`.
    """
    pool_size = len(pool.examples)
    examples = [*pool.examples, *test_examples[: limit and MAX_TEST_ROWS_PER_QUERY * limit]]
    candidates = [
        index
        for index in (range(pool_size, len(examples)) if test_examples else range(sample_size))
        if not training_hashes or compute_hash(get_deduplication_key(examples[index].key)) not in training_hashes
    ]
    if not candidates:
        raise IclError("The saved sampler was trained on every query. Evaluate it on a `test` file.")
    groups = _draw_groups([example.key for example in examples], candidates, limit)
    groups = {query: [index for index in group if index < pool_size] for query, group in groups.items()}
    holdout = dict(list(groups.items())[HOLDOUT_PERIOD - 1 :: HOLDOUT_PERIOD])
    validation = {query: group for query, group in groups.items() if query not in holdout}

    kept = sorted(set(range(pool_size)).difference(*holdout.values()))
    new_indices = {old_index: new_index for new_index, old_index in enumerate(kept)}
    exclusions = [[new_indices[index] for index in group if index in new_indices] for group in validation.values()]
    return (
        Split("validation", [examples[index] for index in validation], pool.take(kept), exclusions),
        Split("holdout", [examples[index] for index in holdout], pool, list(holdout.values())),
    )


def _draw_groups(texts: list[str], candidates: list[int], limit: int | None) -> dict[int, list[int]]:
    """Return the first `limit` `candidates` that are in no earlier one's group: itself and its near-duplicates."""
    near_duplicate_index = NearDuplicateIndex(texts)
    groups: dict[int, list[int]] = {}
    grouped: set[int] = set()
    for start in range(0, len(candidates), QUERY_CHUNK_SIZE):
        chunk = [index for index in candidates[start : start + QUERY_CHUNK_SIZE] if index not in grouped]
        for index, group in zip(
            chunk, near_duplicate_index.find_near_duplicates([texts[index] for index in chunk]), strict=True
        ):
            if index not in grouped:
                groups[index] = sorted({index, *group})
                grouped.update(groups[index])
            if len(groups) == limit:
                return groups
    return groups
