"""Paired differences in the analysis plan's two metrics: the gold log-probability, with the score beside it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from icl.analysis.bootstrap import bootstrap_means, count_paired_queries
from icl.analysis.intervals import estimate_intervals
from icl.analysis.outcomes import MARGINS, classify_effects


@dataclass(frozen=True)
class Effects:
    """The replicates of some paired differences, with a row for each task or each group of tasks.

    Args:
        nats: in `normalized_logprob`.
        points: in the task's score, from 0 to 100.
        query_counts: the number of queries behind each row.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> effects = icl.analysis.bootstrap_effects(results, "topk", "random")
        >>> effects.average_tasks({"both": ["sst5", "mrpc"]}).summarize()[["queries", "points"]]
               queries  points
        tasks
        both       100     7.0
    """

    nats: pd.DataFrame
    """In `normalized_logprob`."""
    points: pd.DataFrame
    """In the task's score, from 0 to 100."""
    query_counts: "pd.Series[int]"

    def average_tasks(self, groups: Mapping[str, Iterable[object]]) -> "Effects":
        """Return the mean over the tasks of each of `groups`, with equal weights. An empty group is left out."""
        members = {name: self.nats.index.isin([*map(str, tasks)]) for name, tasks in groups.items()}
        members = {name: is_member for name, is_member in members.items() if is_member.any()}

        def average(replicates: pd.DataFrame) -> pd.DataFrame:
            means = {name: replicates[is_member].mean(skipna=False) for name, is_member in members.items()}
            return pd.DataFrame(means, replicates.columns).T.rename_axis("tasks")

        counts = [int(self.query_counts[is_member].sum()) for is_member in members.values()]
        return Effects(
            average(self.nats), average(self.points), pd.Series(counts, pd.Index(list(members), name="tasks"))
        )

    def summarize(self, comparison_count: int | None = None) -> pd.DataFrame:
        """Return `queries`, `nats` and `points` with their bounds as `*_low` and `*_high`, and the `outcome` in nats.

        `comparison_count` intervals hold together: by default, those of all the rows.
        """
        nats = estimate_intervals(self.nats, comparison_count=comparison_count)
        points = estimate_intervals(self.points, comparison_count=comparison_count, pair_count=self.query_counts)
        columns: list[pd.DataFrame | pd.Series[Any]] = [
            self.query_counts.rename("queries"),
            nats.set_axis(["nats", "nats_low", "nats_high"], axis="columns"),
            points.set_axis(["points", "points_low", "points_high"], axis="columns"),
            classify_effects(nats, MARGINS["normalized_logprob"], self.query_counts).rename("outcome"),
        ]
        return pd.concat(columns, axis="columns")


def bootstrap_effects(results: pd.DataFrame, treatment: object, control: object, by: str = "method") -> Effects:
    """Return, for each task that has both, the rows of `treatment` less those of `control` on the same queries.

    Args:
        results: the rows of `icl.run_experiments`, of one model.
        treatment: a value of the column `by`.
        control: another value of it.
        by: the column that tells the two apart.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> effects = icl.analysis.bootstrap_effects(results, "topk", "random")
        >>> effects.summarize()["points"].round().to_dict()
        {'sst5': 6.0, 'mrpc': 8.0}
    """
    rows = results[results[by].isin([treatment, control])]
    rows = rows[rows.groupby("task")[by].transform("nunique") == 2]

    def bootstrap_difference(metric: str) -> pd.DataFrame:
        means = bootstrap_means(rows, metric, by)
        is_treatment = means.index.get_level_values(by) == treatment
        return means[is_treatment].droplevel(by) - means[~is_treatment].droplevel(by)

    return Effects(
        bootstrap_difference("normalized_logprob"), bootstrap_difference("score"), count_paired_queries(rows, by)
    )


def estimate_sign_reversal(replicates: pd.DataFrame) -> "pd.Series[float]":
    """Return the interval of the smaller of the largest gain and the largest loss.

    It is positive if one row is positive and another negative.

    Args:
        replicates: an effect's replicates, with a row for each task.

    Example:
        >>> import pandas as pd
        >>> icl.analysis.estimate_sign_reversal(pd.DataFrame([[3.0] * 9, [-2.0] * 9])).tolist()
        [2.0, 2.0, 2.0]
    """
    extremes = [estimate_intervals(sign * replicates).max(skipna=False) for sign in (1, -1)]
    return pd.DataFrame(extremes).min(skipna=False)
