"""Rows as a DataFrame, with their experiments' settings as further columns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from icl.experiments.config import SETTING_NAMES, ExperimentConfig
from icl.experiments.plan import Plan
from icl.storage.rows import SCHEMA, build_table


def build_results_frame(table: pa.Table, labeled_configs: Iterable[tuple[str, ExperimentConfig, str]]) -> pd.DataFrame:
    """Join the rows of `table` to `labeled_configs`: each experiment's id, configuration and value of `method`."""
    records = []
    for experiment_id, config, label in labeled_configs:
        settings = config.get_settings()
        names = {name: settings[name] and str(settings[name]) for name in ("task", "source")}
        records.append(settings | names | {"method": label, "cell": experiment_id})
    experiments = pd.DataFrame(records, columns=[*SETTING_NAMES, "method", "cell"])
    experiments = experiments.astype({"scale": float, "cell": str}).drop_duplicates(["task", "method", "cell"])
    results = experiments.merge(table.to_pandas(), on="cell")[[*SETTING_NAMES, "method", *SCHEMA.names]]
    return results.assign(normalized_logprob=_normalize_gold_logprobs(results), scoring=name_scoring_methods(results))


def name_scoring_methods(rows: pd.DataFrame) -> "pd.Series[str]":
    """Return how the model gave each row's prediction: by "logprobs", "top_logprobs" or "generation"."""
    has_logprobs = rows["logprobs"].notna()
    methods = pd.Series("generation", index=rows.index).mask(has_logprobs, "logprobs")
    return methods.mask(has_logprobs & rows["output"].notna(), "top_logprobs")


def _normalize_gold_logprobs(results: pd.DataFrame) -> "pd.Series[float]":
    """With choices, return the log-softmax of their scores at the gold one. Otherwise, the log-probability a token.

    A choice's score is its summed log-probability under the rule "sum", and its mean under any other.
    """
    per_token = results["gold_logprob"].astype(float) / results["gold_tokens"]
    rows = results.dropna(subset=["logprobs", "gold_logprob"])
    if rows.empty:
        return per_token
    choice_counts = rows["logprobs"].map(len).to_numpy()
    starts = np.cumsum(choice_counts) - choice_counts
    is_summed = np.repeat((rows["rule"] == "sum").to_numpy(), choice_counts)
    lengths = np.where(is_summed, 1.0, np.concatenate(rows["lengths"].tolist()))
    scores = np.concatenate(rows["logprobs"].tolist()) / lengths
    per_token[rows.index] = scores[starts + rows["gold"].to_numpy(int)] - np.logaddexp.reduceat(scores, starts)
    return per_token


def collect_results(labeled_plans: Iterable[tuple[Plan, str]]) -> pd.DataFrame:
    """Return the rows that exist of each plan, with its label as the column `method`."""
    labeled_plans = list(labeled_plans)
    plans = {plan.experiment_id: plan for plan, _ in labeled_plans}
    table = build_table(row for plan in plans.values() for row in plan.list_rows())
    return build_results_frame(table, [(plan.experiment_id, plan.config, label) for plan, label in labeled_plans])
