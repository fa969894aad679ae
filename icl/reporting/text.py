"""Values as the sentences of a page show them."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from icl.dps import wording
from icl.models.checkpoint import get_short_name as get_short_name
from icl.storage.hashing import compute_hash
from icl.storage.rows import RUN_COLUMNS, SCHEMA

EFFECT_FORMATS = {"nats": "+.3f", "points": "+.1f"}
"""The `formats` for a table of `Effects.summarize`."""
UNIT_FORMATS = EFFECT_FORMATS | {"correlation": "+.2f", "share": "+.2f"}
EFFECT_PHRASES = {
    "holds": "makes the gold answer more likely",
    "reversed": "makes the gold answer less likely",
    "negligible": "changes the gold answer's probability by nothing that matters",
    "unresolved": "is not shown to change the gold answer's probability",
}


def format_number(value: float, spec: str) -> str:
    return "n/a" if pd.isna(value) else format(value, re.sub(r"^\+?", r"\g<0>z", spec))  # No "-0.0".


def format_interval(interval: Iterable[float], spec: str = "+.1f") -> str:
    """Return an estimate with its bounds in brackets.

    Args:
        interval: the estimate and its two bounds.
        spec: the format of each number.

    Example:
        >>> icl.reporting.format_interval([1.23, -0.3, 2.8])
        '+1.2 [-0.3, +2.8]'
    """
    estimate, low, high = (format_number(value, spec) for value in interval)
    return estimate if estimate == "n/a" else f"{estimate} [{low}, {high}]"


def format_effect(effect: "pd.Series[Any]") -> str:
    """Return an effect's intervals in both units.

    Args:
        effect: a row of `Effects.summarize`.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> effects = icl.analysis.bootstrap_effects(results, "topk", "random")
        >>> icl.reporting.format_effect(effects.summarize().loc["sst5"])
        '+0.245 [-0.341, +0.789] nats and +6.0 [-13.2, +25.0] points'
    """
    intervals = {unit: effect[[unit, f"{unit}_low", f"{unit}_high"]] for unit in EFFECT_FORMATS}
    return format_list(f"{format_interval(intervals[unit], spec)} {unit}" for unit, spec in EFFECT_FORMATS.items())


def describe_effect(effect: "pd.Series[Any]") -> str:
    """Return an effect as the predicate of a sentence, followed by its numbers.

    Args:
        effect: a row of `Effects.summarize`.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> effects = icl.analysis.bootstrap_effects(results, "topk", "random")
        >>> icl.reporting.describe_effect(effects.summarize().loc["sst5"]).partition(" (")[0]
        "is not shown to change the gold answer's probability"
    """
    return f"{EFFECT_PHRASES[effect['outcome']]} ({format_effect(effect)})"


def describe_sample(model: str, query_counts: "int | pd.Series[int]") -> str:
    """Return the model and the size behind a result, in words.

    Args:
        model: the model's name.
        query_counts: the number of queries, perhaps by task.

    Example:
        >>> icl.reporting.describe_sample("EleutherAI/gpt-neo-125m", 300)
        'gpt-neo-125m, 300 queries a task'
    """
    counts = pd.Series(query_counts)
    return f"{get_short_name(model)}, {'up to ' * (counts.nunique() > 1)}{counts.max()} queries a task"


def format_list(items: Iterable[object]) -> str:
    """Return items as a phrase, or "none".

    Args:
        items: values to convert to text.

    Example:
        >>> icl.reporting.format_list(["a", "b", "c"])
        'a, b and c'
    """
    *others, last = [*map(str, items)] or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def compute_fingerprint(*results: pd.DataFrame) -> str:
    """Return a hash of all that was measured. A change to any one row changes it.

    Args:
        *results: frames of `run_experiments`.

    Example:
        >>> len(icl.reporting.compute_fingerprint(icl.run_experiments("sst5", "topk", queries=5)))
        16
    """
    columns = [name for name in SCHEMA.names if name not in RUN_COLUMNS]
    frames = (rows[columns].dropna(axis="columns", how="all") for rows in results)
    return compute_hash([frame.to_json(orient="records", double_precision=15) for frame in frames])


def get_dps_wording() -> "pd.Series[str]":
    """Return the instructions that DPS and its baselines add to a question, by the type of answer or by method.

    Example:
        >>> icl.reporting.get_dps_wording()["CoT adds"]
        'Think step by step.'
    """
    return pd.Series(wording.INSTRUCTIONS | {"CoT adds": wording.STEP_BY_STEP, "Analogy adds": wording.ANALOGY})
