"""Correlations between the rows of two frames, computed for each column, so that replicates give replicates."""

import numpy as np
import pandas as pd

from icl.analysis.bootstrap import bootstrap_means, keep_paired_queries
from icl.arrays import Floats


def correlate(x: pd.DataFrame, y: pd.DataFrame) -> "pd.Series[float]":
    """Return Pearson's r between two frames of replicates, in each resample. It is NaN for a constant.

    Args:
        x: a row for each point.
        y: rows with the same labels.

    Example:
        >>> import pandas as pd
        >>> x = pd.DataFrame([1, 2, 3, 4])
        >>> y = pd.DataFrame([1, 3, 2, 5])
        >>> icl.analysis.correlate(x, y).round(2).tolist()
        [0.83]
    """
    first = x.to_numpy(float)
    second = y.loc[x.index].to_numpy(float)
    first = first - first.mean(axis=0)
    second = second - second.mean(axis=0)
    norms = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return pd.Series(_divide((first * second).sum(axis=0), norms), x.columns)


def correlate_partially(x: pd.DataFrame, y: pd.DataFrame, control: pd.DataFrame) -> "pd.Series[float]":
    """Return Pearson's r between two frames of replicates, after a linear fit on a third is subtracted from both.

    Args:
        x: a row for each point.
        y: rows with the same labels.
        control: the variable to hold fixed.

    Example:
        >>> import pandas as pd
        >>> x = pd.DataFrame([1, 2, 3, 4])
        >>> y = pd.DataFrame([1, 3, 2, 5])
        >>> icl.analysis.correlate_partially(x, y, control=pd.DataFrame([0, 0, 1, 1])).round(2).tolist()
        [0.98]
    """
    correlations = [correlate(*pair).to_numpy() for pair in [(x, y), (x, control), (y, control)]]
    return pd.Series(_remove_control(*correlations), x.columns)


def correlate_with_score(results: pd.DataFrame, measure: str, by: str = "method") -> pd.DataFrame:
    """Return, for each task, the replicates of r between the groups' mean `measure` and their score.

    Args:
        results: the rows of `icl.run_experiments`.
        measure: a numeric column, such as "diversity".
        by: the column whose values are the points of the correlation.

    Example:
        >>> results = icl.run_experiments("sst5", ["random", "bm25", "topk", "dpp"], queries=50, trajectories=50)
        >>> icl.analysis.correlate_with_score(results, "diversity")[0].round(2).to_dict()
        {'sst5': -0.46}
    """
    paired = keep_paired_queries(results, by, required=measure)
    scores = bootstrap_means(paired, "score", by)
    tasks = bootstrap_means(paired, measure, by).groupby("task", sort=False)
    return pd.DataFrame({task: correlate(means, scores) for task, means in tasks}).T.rename_axis("task")


def correlate_within_tasks(rows: pd.DataFrame, x: str, y: str, control: str) -> pd.DataFrame:
    """Return, for each task, the replicates of a partial correlation over its queries.

    Args:
        rows: one for each query, with the columns `task`, `position` and `query`.
        x: a numeric column.
        y: another.
        control: the column to hold fixed.

    Example:
        >>> rows = icl.run_experiments("sst5", "topk", queries=50)
        >>> replicates = icl.analysis.correlate_within_tasks(rows, "relevance", "diversity", "prompt_tokens")
        >>> replicates[0].round(2).to_dict()
        {'sst5': -0.81}
    """
    rows = rows.dropna(subset=[x, y, control])
    keys = rows[["task", "position", "query"]]
    values = rows[[x, y, control]].astype(float)
    values -= values.groupby(rows["task"]).transform("mean")

    def bootstrap_mean(column: "pd.Series[float]") -> pd.DataFrame:
        return bootstrap_means(keys.assign(value=column), "value")

    def bootstrap_covariance(first: str, second: str) -> pd.DataFrame:
        return bootstrap_mean(values[first] * values[second]) - means[first] * means[second]

    def bootstrap_correlation(first: str, second: str) -> Floats:
        return _divide(bootstrap_covariance(first, second).to_numpy(), deviations[first] * deviations[second])

    means = {name: bootstrap_mean(values[name]) for name in (x, y, control)}
    deviations = {name: np.sqrt(np.abs(bootstrap_covariance(name, name).to_numpy())) for name in means}
    correlations = [bootstrap_correlation(*pair) for pair in [(x, y), (x, control), (y, control)]]
    return pd.DataFrame(_remove_control(*correlations), means[x].index)


def add_task_variance(replicates: "pd.Series[float]", task_count: int, control_count: int = 0) -> "pd.Series[float]":
    """Return the replicates of a correlation across tasks, with Fisher's variance for a sample of tasks added.

    Args:
        replicates: the correlation in resamples of the queries.
        task_count: the number of points. With too few, the result is NaN.
        control_count: the number of variables that a partial correlation controls for.

    Example:
        >>> import pandas as pd
        >>> replicates = icl.analysis.add_task_variance(pd.Series([0.5] * 10_001), task_count=12)
        >>> icl.analysis.estimate_intervals(replicates).round(1).tolist()
        [0.5, -0.1, 0.8]
    """
    if (degrees_of_freedom := task_count - 3 - control_count) < 1:
        return replicates * np.nan
    z = np.arctanh(np.clip(np.nan_to_num(replicates.to_numpy()[1:]), -1 + 1e-9, 1 - 1e-9))
    z += np.random.default_rng(0).normal(0, degrees_of_freedom**-0.5, len(z))
    return pd.Series([replicates.iloc[0], *np.tanh(z)], replicates.index)


def _remove_control(x_y: Floats, x_control: Floats, y_control: Floats) -> Floats:
    """Return the partial correlation, from the three correlations between x, y and the control."""
    return _divide(x_y - x_control * y_control, np.sqrt(np.abs((1 - x_control**2) * (1 - y_control**2))))


def _divide(numerator: Floats, denominator: Floats) -> Floats:
    """Return NaN, with no warning, where `denominator` is zero but for rounding."""
    return numerator / np.where(denominator > 1e-12, denominator, np.nan)
