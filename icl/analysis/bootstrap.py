"""The paired bootstrap over queries."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icl.arrays import Floats, Indices
from icl.errors import IclError, check_name
from icl.storage.hashing import compute_seed
from icl.tasks.metrics import compute_corpus_bleu
from icl.validation import parse_list

RESAMPLE_COUNT = 10_000
RESAMPLE_CHUNK_SIZE = 250
MAX_CACHED_QUERY_COUNT = 1000
"""A chapter reuses each task's draws many times. Up to this count they take at most 10 MB, and are cached."""

Columns = str | Sequence[str]


def keep_paired_queries(results: pd.DataFrame, by: Columns = (), required: Columns = ()) -> pd.DataFrame:
    """Return the rows of the queries that every group of their task has.

    Args:
        results: rows with the columns `task`, and `position` or `query`.
        by: the columns that define a group.
        required: columns that must have a value in every group. If no query of a task is left, `IclError` is raised.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> len(results), len(icl.analysis.keep_paired_queries(results.iloc[1:], by="method"))
        (200, 198)
    """
    parts = []
    for task, rows in results.groupby("task", sort=False):
        group_codes = _encode_columns(rows, ["task", *parse_list(by)])
        query_codes = _encode_queries(rows)
        is_valid = rows[parse_list(required)].notna().all(axis="columns").to_numpy()
        has_row = np.zeros((query_codes.max() + 1, group_codes.max() + 1), dtype=bool)
        has_row[query_codes[is_valid], group_codes[is_valid]] = True
        parts.append(rows[is_valid & has_row[query_codes].all(axis=1)])
        if parts[-1].empty and required:
            remedy = " Diversity needs two demonstrations in a prompt. Raise `budget`." * ("diversity" in required)
            raise IclError(f"No query of {task} has a value of {required!r} in every group.{remedy}")
    return pd.concat([results.iloc[:0], *parts])


def count_paired_queries(results: pd.DataFrame, by: Columns = ()) -> "pd.Series[int]":
    """Return, by task, the number of queries that all groups share.

    Args:
        results: rows with the columns `task`, and `position` or `query`.
        by: the columns that define a group.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> icl.analysis.count_paired_queries(results, by="method").to_dict()
        {'sst5': 50, 'mrpc': 50}
    """
    tasks = keep_paired_queries(results, by).groupby("task", sort=False)
    counts = {task: _encode_queries(rows).max() + 1 for task, rows in tasks}
    return pd.Series(counts, name="queries", dtype=int).rename_axis("task")


def bootstrap_means(results: pd.DataFrame, metric: str, by: Columns = ()) -> pd.DataFrame:
    """Return the replicates of the mean of `metric`, with a row for each task and group.

    A task's groups are compared on the queries that they share, and a distinct query is drawn with all its rows. The
    draws depend only on the task and those queries, so two calls on the same queries are paired too. A group with
    several seeds gives their mean, with the variance between seeds that sampling the queries does not explain.

    Args:
        results: rows with the columns `task`, and `position` or `query`.
        metric: a numeric column, or "score" for the task's own metric from 0 to 100.
        by: the columns that define a group.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> icl.analysis.bootstrap_means(results, "score", by="method").shape
        (4, 10001)
    """
    keys = ["task", *parse_list(by)]
    for name in [*keys, "correct" if metric == "score" else metric]:
        check_name("column", name, results.columns)
    seed_key = ["seed"] if "seed" in results and "seed" not in keys else []
    labels = [results[keys].iloc[:0]]
    replicates: list[Floats] = [np.empty((0, 1 + RESAMPLE_COUNT))]
    for task, rows in results.groupby("task", sort=False):
        by_seed = _bootstrap_task(str(task), rows, metric, _encode_columns(rows, keys + seed_key))
        group_codes = _encode_columns(rows.drop_duplicates(keys + seed_key), keys)
        labels.append(rows[keys].drop_duplicates())
        for code in range(group_codes.max() + 1):
            replicates.append(_average_seeds(by_seed[group_codes == code]))
    return pd.DataFrame(np.vstack(replicates), pd.concat(labels).set_index(keys).index)


def _bootstrap_task(task: str, rows: pd.DataFrame, metric: str, group_codes: Indices) -> Floats:
    """Return replicates of shape (groups, 1 + resamples). They are NaN if the groups share no query."""
    is_bleu = metric == "score" and "bleu_counts" in rows and rows["bleu_counts"].notna().all()
    if is_bleu:
        values = np.array(rows["bleu_counts"].tolist(), dtype=float)
    elif metric == "score":
        values = 100 * rows[["correct"]].to_numpy(float, na_value=np.nan)
    else:
        values = rows[[metric]].to_numpy(float, na_value=np.nan)
    query_codes = _encode_queries(rows)
    is_valid = ~np.isnan(values).any(axis=1)
    cells = query_codes[is_valid], group_codes[is_valid]
    row_counts = np.zeros((query_codes.max() + 1, group_codes.max() + 1))
    sums = np.zeros((*row_counts.shape, values.shape[1]))
    np.add.at(row_counts, cells, 1)
    np.add.at(sums, cells, values[is_valid])
    if not (is_shared := row_counts.min(axis=1) > 0).any():
        return np.full((row_counts.shape[1], 1 + RESAMPLE_COUNT), np.nan)
    query_ids = rows["query" if "query" in rows else "position"].groupby(query_codes).first()[is_shared]
    means = _resample_means(sums[is_shared] / row_counts[is_shared, :, None], query_ids.tolist(), task)
    return (compute_corpus_bleu(means) if is_bleu else means[..., 0]).T


def _resample_means(values: Floats, query_ids: list[object], task: str) -> Floats:
    """Return the mean over the first axis of `values`, then that of each resample. Equal ids are drawn together."""
    distinct_ids, clusters = np.unique(np.array(query_ids), return_inverse=True)
    seed = compute_seed(task, distinct_ids.tolist())
    draw = _draw_resamples if len(distinct_ids) > MAX_CACHED_QUERY_COUNT else _draw_cached_resamples
    means = [values.mean(axis=0, keepdims=True)]
    for counts in draw(seed, len(distinct_ids), RESAMPLE_COUNT):
        weights = counts[:, clusters].astype(float)
        means.append(np.tensordot(weights, values, axes=1) / weights.sum(axis=1)[:, None, None])
    # The order of a sum depends on the processor. Unrounded, a mean of exactly 0.135 would print as 0.13 or as 0.14.
    return np.concatenate(means).round(12)


def _draw_resamples(seed: int, query_count: int, resample_count: int) -> Iterator[NDArray[np.uint8]]:
    """Yield how often each query is drawn, in chunks of shape (resamples, queries)."""
    generator = np.random.default_rng(seed)
    for _ in range(resample_count // RESAMPLE_CHUNK_SIZE):
        draws = generator.integers(query_count, size=(RESAMPLE_CHUNK_SIZE, query_count))
        draws += query_count * np.arange(RESAMPLE_CHUNK_SIZE)[:, None]
        yield np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.uint8)


@lru_cache(maxsize=16)
def _draw_cached_resamples(seed: int, query_count: int, resample_count: int) -> list[NDArray[np.uint8]]:
    return list(_draw_resamples(seed, query_count, resample_count))


def _average_seeds(replicates: Floats) -> Floats:
    """From (seeds, 1 + resamples) to (1, 1 + resamples).

    A seed that affects all queries at once, as a fixed set of demonstrations does, is a sample of its own. Its variance
    is what the estimates have in excess of the resamples' errors, and few seeds give it Student's distribution.
    """
    mean: Floats = replicates.mean(axis=0, keepdims=True)
    if (seed_count := len(replicates)) > 1 and np.isfinite(mean).all():
        estimates = replicates[:, 0]
        query_variance = (replicates[:, 1:] - estimates[:, None]).var(axis=0, ddof=1).mean()
        seed_variance = max(0, estimates.var(ddof=1) - query_variance)
        generator = np.random.default_rng(compute_seed(estimates.round(6).tolist()))
        mean[0, 1:] += np.sqrt(seed_variance / seed_count) * generator.standard_t(seed_count - 1, RESAMPLE_COUNT)
    return mean


def _encode_columns(rows: pd.DataFrame, columns: list[str]) -> Indices:
    """Number the distinct values of `columns` in the order of their first appearance."""
    codes = np.zeros(len(rows), dtype=np.intp)
    for name in columns:
        column_codes, values = pd.factorize(rows[name], use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + column_codes)[0]
    return codes


def _encode_queries(rows: pd.DataFrame) -> Indices:
    if not (columns := [name for name in ("position", "query") if name in rows]):
        raise IclError("`results` needs the column `position` or `query`, by which rows are paired.")
    return _encode_columns(rows, columns)
