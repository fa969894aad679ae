"""What each candidate answered on one split, and the paired statistics of those answers."""

import warnings
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pandas as pd

from icl.analysis.bootstrap import bootstrap_means
from icl.analysis.intervals import COLUMNS, estimate_intervals
from icl.analysis.outcomes import MIN_QUERY_COUNT
from icl.dps.voting import find_majority
from icl.selector.candidates import MAJORITY
from icl.selector.language_model import LanguageModel
from icl.selector.prediction import Candidate, predict_answers
from icl.selector.splits import Split
from icl.storage.rows import Row
from icl.tasks.metrics import METRICS


class SplitResults:
    """Each candidate answers the queries of `split` in order, so any two share the shorter one's rows."""

    def __init__(self, split: Split, model: LanguageModel, regularization: float | None) -> None:
        self.split = split
        self.rows: dict[Candidate, list[Row]] = defaultdict(list)
        self._model = model
        self._metric = METRICS[model.rows.task.metric]
        self._logprobs = split.cross_validate(regularization) if regularization and split.queries else None

    def evaluate(self, candidates: list[Candidate], indices: range) -> None:
        """Add the rows of the queries at `indices`. A query that a candidate cannot answer counts as wrong."""
        chunk = slice(indices.start, indices.stop)
        queries = self.split.queries[chunk]
        logprobs = None if self._logprobs is None else self._logprobs[chunk]
        excluded_indices = self.split.excluded_indices[chunk]
        rows: list[Row]
        for candidate in candidates if queries else ():
            if candidate == MAJORITY:
                rows = [{"predicted": answer, "picks": []} for answer in self._predict_majority()[chunk]]
            else:
                rows = predict_answers(candidate, queries, self.split.pool, self._model, logprobs, excluded_indices)
            for query, row in zip(queries, rows, strict=True):
                predicted = None if row.get("abandoned") else row["predicted"]
                is_correct = predicted is not None and self._metric.is_match(predicted, [query.answer])
                self.rows[candidate].append(row | {"correct": is_correct, "query": query})

    def _predict_majority(self) -> list[str | None]:
        """The majority is of the whole pool: without the query, it would always be wrong where labels are even."""
        examples = self.split.pool.examples
        queries = self.split.queries
        if self._model.rows.task.kind != "choices":
            return [find_majority([example.answer for example in examples])] * len(queries)
        ((index, _),) = Counter(example.choices.index(example.answer) for example in examples).most_common(1)
        return [query.choices[min(index, len(query.choices) - 1)] for query in queries]


def compute_accuracy(rows: list[Row]) -> float:
    return 100 * fmean(row["correct"] for row in rows) if rows else np.nan


def compute_macro_f1(gold: list[str], predictions: list[str | None]) -> float:
    """Return the mean F1, from 0 to 100, of the labels that are gold or predicted at least once. None is no label."""
    from sklearn.metrics import f1_score

    labels = sorted({*gold, *filter(None, predictions)})
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of many labels for few rows.
        score = f1_score(gold, [label or "" for label in predictions], labels=labels, average="macro")
    return 100 * float(score)


def estimate_difference(rows: list[Row], other_rows: list[Row]) -> "pd.Series[float]":
    """Return the difference in accuracy on the first rows that both have, with its 95% interval."""
    differences = [100 * (row["correct"] - other["correct"]) for row, other in zip(rows, other_rows, strict=False)]
    if rows is other_rows or not differences:
        return pd.Series(0.0 if differences else np.nan, index=COLUMNS)
    if sum(differences) < 0:  # The resamples are not symmetric, and both directions must agree.
        return -estimate_difference(other_rows, rows).iloc[[0, 2, 1]].set_axis(COLUMNS)
    frame = pd.DataFrame({"task": "", "position": range(len(differences)), "difference": differences})
    replicates = bootstrap_means(frame, "difference").iloc[0]
    return estimate_intervals(replicates, pair_count=len(differences))


def is_shown_better(rows: list[Row], other_rows: list[Row]) -> bool:
    if min(len(rows), len(other_rows)) < MIN_QUERY_COUNT:
        return False
    return bool(estimate_difference(rows, other_rows)["ci_low"] > 0)


def compute_p_value(rows: list[Row], other_rows: list[Row]) -> float:
    """Return the p-value of the exact one-sided sign test that `rows` are more often correct than `other_rows`."""
    from scipy.stats import binom

    wins = [row["correct"] for row, other in zip(rows, other_rows, strict=True) if row["correct"] != other["correct"]]
    return float(binom.sf(sum(wins) - 1, len(wins), 0.5))
