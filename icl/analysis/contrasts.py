"""`icl.estimate_contrasts`: each method against a baseline, paired by query."""

from typing import Any

import pandas as pd

from icl.analysis.bootstrap import Columns, bootstrap_means, count_paired_queries
from icl.analysis.intervals import estimate_intervals
from icl.errors import IclError, check_name
from icl.experiments.config import SETTING_NAMES
from icl.validation import parse_list

NOT_STRATA = {"task", "sampler", "seed", "source", "sampler_options"}
"""The settings that `method` or the task determines, and the seed, over which a method is averaged."""


def estimate_contrasts(
    results: pd.DataFrame,
    baseline: str = "random",
    by: Columns | None = "task",
    metric: str = "correct",
    *,
    simultaneous: bool = False,
) -> pd.DataFrame:
    """Return each method's mean difference from `baseline`, on the queries that the two share, with a 95% interval.

    The columns are those of `by`, then `method`, `estimate`, `ci_low`, `ci_high` and `queries`. A setting that varies
    within a method, such as `shots` or `model`, is never pooled: it becomes a further column. Seeds are averaged for
    each query, and the interval covers the variance between them.

    Args:
        results: the rows of `icl.run_experiments`.
        baseline: a value of the column `method`.
        by: the columns that get separate contrasts. Without "task", the result is the unweighted mean over tasks.
        metric: a numeric column, such as "correct" or "gold_logprob", or "score" for the task's metric from 0 to 100.
        simultaneous: whether all the intervals hold together at 95%, by Bonferroni's rule.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> icl.estimate_contrasts(results, baseline="random").round(2)
           task method  estimate  ci_low  ci_high  queries
        0  sst5   topk      0.06    -0.1     0.22       50
        1  mrpc   topk      0.08    -0.1     0.27       50
    """
    if not isinstance(results, pd.DataFrame):
        raise IclError(f"`results` must be the DataFrame of `icl.run_experiments`, got {type(results).__name__}.")
    by = [name for name in parse_list(by) if name != "method"]
    metric_column = "correct" if metric == "score" else metric
    for name in ["task", "method", metric_column, *by]:
        check_name("column", name, results.columns)
    check_name("baseline", baseline, results["method"].unique())
    if pd.api.types.infer_dtype(results[metric_column]) not in ("boolean", "floating", "integer"):
        raise IclError(f"`metric` must name a column of numbers, got {metric!r}.")
    strata = list(dict.fromkeys([*by, *_find_varying_settings(results)]))
    keys = list(dict.fromkeys(["task", *strata, "method"]))
    results = results.dropna(subset=metric_column)
    is_baseline = results["method"] == baseline
    labels = []
    differences = []
    for values, rows in results[~is_baseline].groupby(keys, sort=False, dropna=False):
        label = dict(zip(keys, values, strict=True))
        baseline_rows = _match_baseline(results[is_baseline], label)
        pair = pd.concat([rows.assign(is_baseline=False), baseline_rows.assign(is_baseline=True)])
        if baseline_rows.empty or (query_counts := count_paired_queries(pair, "is_baseline")).empty:
            raise IclError(f"The baseline {baseline!r} shares no query that has a value of {metric!r} with {label}.")
        means = bootstrap_means(pair, metric, "is_baseline").to_numpy()
        labels.append(label | {"queries": query_counts.iloc[0]})
        differences.append(means[0] - means[1])
    if not labels:
        raise IclError(f"`results` has no method besides the baseline {baseline!r} with a value of {metric!r}.")

    contrasts = pd.DataFrame(labels).groupby([*strata, "method"], sort=False, dropna=False)
    table = contrasts["queries"].sum().reset_index()
    replicates = pd.DataFrame(differences).groupby(contrasts.ngroup()).mean()
    points_per_unit = 100 if pd.api.types.infer_dtype(results[metric_column]) == "boolean" and metric != "score" else 1
    intervals = estimate_intervals(
        points_per_unit * replicates,
        comparison_count=None if simultaneous else 1,
        pair_count=table["queries"] if metric == "score" or points_per_unit > 1 else None,
    )
    return table.drop(columns="queries").join(intervals / points_per_unit).join(table["queries"])


def _find_varying_settings(results: pd.DataFrame) -> list[str]:
    names = [name for name in SETTING_NAMES if name in results and name not in NOT_STRATA]
    is_varying = results.groupby(["task", "method"])[names].nunique(dropna=False).max() > 1
    varying_names = [name for name in names if is_varying[name]]
    return ["model", *varying_names] if "model" in names and results["model"].nunique() > 1 else varying_names


def _match_baseline(rows: pd.DataFrame, label: dict[str, Any]) -> pd.DataFrame:
    """Return the baseline's rows for `label`. A setting of which it has one value, as 0 shots, matches any other."""
    for name, value in label.items():
        if name in ("task", "model") or rows[name].nunique(dropna=False) > 1:
            rows = rows[rows[name].isna() if pd.isna(value) else rows[name] == value]
    return rows
