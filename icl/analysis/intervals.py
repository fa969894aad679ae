"""Confidence intervals: frames with the columns `estimate`, `ci_low` and `ci_high`."""

from typing import TypeVar

import numpy as np
import pandas as pd

from icl.arrays import Floats

LEVEL = 0.95
COLUMNS = ["estimate", "ci_low", "ci_high"]
UNSEEN_PAIR_SCALE = 1.25
"""The scale, in pairs, of the Laplace noise for `pair_count`. Its 97.5% quantile is then the exact binomial bound of
3.7 pairs for a sample in which none differs."""

Data = TypeVar("Data", pd.DataFrame, "pd.Series[float]")


def estimate_intervals(
    replicates: Data, *, comparison_count: int | None = None, pair_count: "float | pd.Series[int] | None" = None
) -> Data:
    """Return the 95% percentile interval of each row of `replicates`, or of a Series as one row.

    A resample in which the quantity is undefined, as r is when all accuracies tie, counts as zero.

    Args:
        replicates: the estimate, followed by its resamples.
        comparison_count: how many intervals must hold together, by Bonferroni's rule. The default is the row count.
        pair_count: for a difference of scores from 0 to 100, the number of paired queries, perhaps by task. A bootstrap
            cannot draw a kind of pair that the sample lacks, so with few differing pairs its interval is too narrow.
            Noise of about one pair is then added to each resample, as a prior count would add it.

    Example:
        >>> results = icl.run_experiments("sst5", "topk", queries=50)
        >>> icl.analysis.estimate_intervals(icl.analysis.bootstrap_means(results, "score")).round()
              estimate  ci_low  ci_high
        task
        sst5      24.0    12.0     36.0
    """
    frame = replicates if isinstance(replicates, pd.DataFrame) else replicates.to_frame().T
    values = frame.to_numpy(float)
    resamples = np.nan_to_num(values[:, 1:])
    if pair_count is not None:
        ranks = (np.random.default_rng(0).permutation(resamples.shape[1]) + 0.5) / resamples.shape[1]
        laplace_quantiles = -np.sign(ranks - 0.5) * np.log1p(-np.abs(2 * ranks - 1))
        scales = 100 * UNSEEN_PAIR_SCALE / np.maximum(broadcast_counts(pair_count, frame.index), 1)
        resamples = np.clip(resamples + scales[:, None] * laplace_quantiles, -100, 100)
    tail = (1 - LEVEL) / 2 / (comparison_count or len(frame) or 1)
    bounds = np.quantile(resamples, [tail, 1 - tail], axis=1).T
    bounds[np.isnan(values[:, 0])] = np.nan
    intervals = pd.DataFrame(np.column_stack([values[:, 0], bounds]), frame.index, COLUMNS)
    return intervals if isinstance(replicates, pd.DataFrame) else intervals.iloc[0]


def estimate_binomial_intervals(percentages: "pd.Series[float]", query_count: "float | pd.Series[int]") -> pd.DataFrame:
    """Return exact binomial intervals, which hold together at 95%.

    Args:
        percentages: accuracies from 0 to 100.
        query_count: the number of queries behind each, perhaps by task.

    Example:
        >>> import pandas as pd
        >>> icl.analysis.estimate_binomial_intervals(pd.Series([50.0]), query_count=100).round(1)
           estimate  ci_low  ci_high
        0      50.0    39.8     60.2
    """
    from scipy.stats import binomtest

    level = 1 - (1 - LEVEL) / max(1, len(percentages))
    records = []
    for percentage, count in zip(percentages, broadcast_counts(query_count, percentages.index), strict=True):
        bounds = binomtest(round(percentage * count / 100), int(count)).proportion_ci(level)
        records.append((percentage, 100 * bounds.low, 100 * bounds.high))
    return pd.DataFrame(records, percentages.index, COLUMNS)


def broadcast_counts(counts: "float | pd.Series[int]", index: pd.Index) -> Floats:
    """Return a count for each entry of `index`, from one number or from a Series by all its levels or by one."""
    if not isinstance(counts, pd.Series):
        return np.full(len(index), counts, dtype=float)
    labels = index if counts.index.nlevels == index.nlevels else index.get_level_values(str(counts.index.name))
    return np.asarray(counts.reindex(labels), dtype=float)
