"""A comparison as two DataFrames: one line for each method, and one for each of its answers."""

from statistics import fmean

import numpy as np
import pandas as pd

from icl.experiments.results import name_scoring_methods
from icl.selector.comparison import Comparison
from icl.selector.prediction import Candidate
from icl.selector.results import compute_accuracy, compute_macro_f1, estimate_difference

OUTCOME_COLUMNS = ["correct", "picks", "prompt_tokens", "gold_logprob", "logprobs", "output", "answered"]
OUTCOME_COLUMNS += ["reasoning_truncated", "error"]


def build_summary(comparison: Comparison, titles: dict[Candidate, str]) -> pd.DataFrame:
    """All of it is on validation rows. A difference is on those that both methods answered."""
    rows = comparison.validation.rows
    random_candidates = {
        candidate.shots: candidate for candidate in titles if candidate[:2] == ("model", "random") and candidate.shots
    }
    records = []
    for candidate in comparison.ranking:
        gold = [row["query"].answer for row in rows[candidate]]
        predictions = [row["predicted"] for row in rows[candidate]]
        record = {
            "method": titles[candidate],
            "shots": get_shot_count(candidate),
            "queries": len(gold),
            "accuracy": compute_accuracy(rows[candidate]),
            "macro_f1": compute_macro_f1(gold, predictions) if comparison.model.rows.labels else np.nan,
            "prompt_tokens": fmean(row.get("prompt_tokens", 0) for row in rows[candidate]),
        }
        references = {
            "vs_choice": comparison.best,
            "vs_random": random_candidates.get(candidate.shots) or next(iter(random_candidates.values())),
            "vs_runner_up": comparison.ranking[1],
        }
        for name, reference in references.items():
            interval = estimate_difference(rows[candidate], rows[reference])
            record |= zip([name, f"{name}_low", f"{name}_high"], interval, strict=True)
        records.append(record)
    return pd.DataFrame(records)


def build_rows(comparison: Comparison, titles: dict[Candidate, str]) -> pd.DataFrame:
    get_user_answer = comparison.model.rows.get_user_answer
    pool_indices = {id(example): index for index, example in enumerate(comparison.model.rows.examples)}
    records = [
        {
            "method": titles[candidate],
            "shots": get_shot_count(candidate),
            "split": results.split.name,
            "position": position,
            "line": row["query"].line,
            "input": row["query"].key,
            "answer": get_user_answer(row["query"].answer),
            "predicted": get_user_answer(row["predicted"]),
            "prompt": row.get("prompt"),
        }
        | {name: row.get(name) for name in OUTCOME_COLUMNS}
        | {"picks": [pool_indices[id(results.split.pool.examples[index])] for index in row["picks"]]}
        for results in (comparison.validation, comparison.holdout)
        for candidate in comparison.ranking
        for position, row in enumerate(results.rows[candidate])
    ]
    frame = pd.DataFrame(records)
    return frame.assign(scoring=name_scoring_methods(frame).where(frame["prompt"].notna() & frame["error"].isna()))


def get_shot_count(candidate: Candidate) -> int:
    return 0 if candidate.predictor == "regression" else candidate.shots
