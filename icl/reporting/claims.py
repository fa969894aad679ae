"""What a chapter sends to the front page: its claims' estimates, and single values such as costs."""

from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict

from icl.analysis.intervals import COLUMNS
from icl.reporting.papers import load_reported_table
from icl.reporting.text import UNIT_FORMATS, format_interval


class LinkedValue(BaseModel):
    """A formatted number, and the table row that shows it."""

    text: str
    anchor: str
    """The id of that row. The book's builder puts the page's address before it."""


class Claim(BaseModel):
    """The estimate that decides one row of `book/reported/claims.csv`."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    key: str
    task: str
    """Empty, unless the claim is decided on each task separately."""
    model: str
    query_count: int
    """The most queries of any task."""
    outcome: str
    intervals: dict[str, tuple[float, float, float]]
    """By unit, an estimate and its bounds. The first decides the outcome."""
    margin: float
    threshold: float
    """The value above which the claim holds."""
    anchor: str = ""

    @property
    def unit(self) -> str:
        return next(iter(self.intervals))

    def format_intervals(self) -> dict[str, str]:
        return {unit: format_interval(interval, UNIT_FORMATS[unit]) for unit, interval in self.intervals.items()}


class PageRecord(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    claims: list[Claim] = []
    values: dict[str, LinkedValue] = {}


def load_claim_descriptions() -> dict[str, dict[str, Any]]:
    """Return the rows of `book/reported/claims.csv` by key, in the front page's order."""
    table = load_reported_table("claims").fillna("")
    return {row["key"]: {str(name): value for name, value in row.items()} for row in table.to_dict("records")}


def extract_intervals(estimate: "pd.Series[Any]", unit: str) -> dict[str, Any]:
    """Return the intervals by unit, `unit` first, of a row of `Effects.summarize` or of `estimate_intervals`."""
    if "estimate" in estimate:
        return {unit: tuple(estimate[COLUMNS])}
    units = dict.fromkeys([unit, "nats", "points"])
    return {name: tuple(estimate[[name, f"{name}_low", f"{name}_high"]]) for name in units}
