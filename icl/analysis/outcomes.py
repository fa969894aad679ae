"""The one rule that turns a confidence interval into the outcome of a test. `book/plan.md` states it."""

from typing import Any, overload

import numpy as np
import pandas as pd

from icl.analysis.intervals import broadcast_counts

MARGINS = {"normalized_logprob": 0.02, "score": 1.0, "correlation": 0.1}
"""The smallest effect of interest, in nats, in points and as a correlation."""
MIN_QUERY_COUNT = 20
"""With fewer queries, a percentile interval is too narrow to trust."""


@overload
def classify_effects(
    intervals: pd.DataFrame, margin: float, query_count: "int | pd.Series[int]"
) -> "pd.Series[str]": ...
@overload
def classify_effects(intervals: "pd.Series[float]", margin: float, query_count: int) -> str: ...
def classify_effects(
    intervals: "pd.DataFrame | pd.Series[float]", margin: float, query_count: "int | pd.Series[int]"
) -> "pd.Series[str] | str":
    """Return the outcome of the claim that a quantity is positive, for each row of `intervals` or for one Series.

    It is "negligible", "holds", "reversed" or "unresolved". If the rows of `intervals` hold together, `intervals.min()`
    tests that all of them are positive, and `intervals.max()` that one is.

    Args:
        intervals: the result of `estimate_intervals`.
        margin: the smallest effect of interest.
        query_count: the number of queries, perhaps by task. Below 20 the outcome is "unresolved".

    Example:
        >>> import pandas as pd
        >>> interval = pd.Series({"estimate": 2.0, "ci_low": 0.5, "ci_high": 3.5})
        >>> icl.analysis.classify_effects(interval, margin=1, query_count=100)
        'holds'
    """
    frame = intervals if isinstance(intervals, pd.DataFrame) else pd.DataFrame([intervals])
    conditions: dict[str, Any] = {
        "unresolved": (broadcast_counts(query_count, frame.index) < MIN_QUERY_COUNT) | frame["estimate"].isna(),
        "negligible": (frame["ci_low"] > -margin) & (frame["ci_high"] < margin),
        "holds": frame["ci_low"] > 0,
        "reversed": frame["ci_high"] < 0,
    }
    outcomes = pd.Series(
        np.select(list(conditions.values()), list(conditions), np.array("unresolved")), frame.index, dtype=str
    )
    return outcomes if isinstance(intervals, pd.DataFrame) else str(outcomes.iloc[0])
