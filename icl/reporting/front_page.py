"""The computed parts of the front page. Each replaces a `{{name}}` of `book/index.md`."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from icl.reporting.claims import Claim, LinkedValue, PageRecord, load_claim_descriptions
from icl.reporting.forest import Line, Sections, format_forest_plot
from icl.reporting.tables import Table
from icl.reporting.text import EFFECT_PHRASES, get_short_name

PREDICATES = {
    "nats": EFFECT_PHRASES,
    "points": {
        "holds": "raises the score",
        "reversed": "lowers the score",
        "negligible": "changes the score by nothing that matters",
        "unresolved": "is not shown to change the score",
    },
    "correlation": {
        "holds": "predicts the gain from diversity",
        "reversed": "predicts a loss from diversity",
        "negligible": "does not predict the gain from diversity",
        "unresolved": "is not shown to predict the gain from diversity",
    },
}
"""By unit and outcome, what follows a claim's `subject` in a sentence."""


def format_front_page(template: str, records: Sequence[PageRecord], prompt: str) -> str:
    """Return `template` with each `{{name}}` replaced by a part of the page, or by a value of `records`."""
    claims = [claim for record in records for claim in record.claims]
    parts: dict[str, str] = defaultdict(lambda: "(not measured)")
    parts |= {name: _format_link(value) for record in records for name, value in record.values.items()}
    parts["findings"] = format_findings(claims, _format_link)
    parts["forest_plot"] = format_raw_html(format_forest_plot(list_sections(claims)))
    parts["claim_table"] = format_raw_html(_build_claim_table(claims)._repr_html_())
    parts["prompt"] = format_raw_html(f"<pre>{html.escape(prompt)}</pre>".replace("\n", "<br>")) if prompt else ""
    return re.sub(r"\{\{([\w-]+)\}\}", lambda match: parts[match[1]], template)


def format_findings(claims: Sequence[Claim], format_value: Callable[[LinkedValue], str]) -> str:
    """Return Markdown: each headline question, over a list with a sentence for each of its claims that was run."""
    sentences: dict[str, list[str]] = {}
    for key, description in load_claim_descriptions().items():
        if description["question"]:
            answers = sentences.setdefault(description["question"], [])
            answers += [_describe_claim(claim, description, format_value) for claim in claims if claim.key == key]
    return "\n\n".join(
        "\n- ".join([f"**{question}**\n", *(answers or ["This was not run."])])
        for question, answers in sentences.items()
    )


def list_sections(claims: Sequence[Claim]) -> Sections:
    sections: dict[str, list[Line]] = defaultdict(list)
    for key, description in load_claim_descriptions().items():
        lines = [
            Line(description["claim"].format(task=claim.task) + _format_marks(claim, description), claim)
            for claim in claims
            if claim.key == key
        ]
        absent_line = Line(description["claim"].format(task="each task"), None)
        sections[f"{description['section']} ({description['unit']})"] += lines or [absent_line]
    return sections


def format_raw_html(markup: str) -> str:
    return f"```{{raw}} html\n{markup}\n```\n"


def _format_link(value: LinkedValue) -> str:
    text = html.escape(value.text).replace("[", "&#91;").replace("]", "&#93;")
    return f'<a class="icl-number" href="{value.anchor}">{text}</a>'


def _describe_claim(claim: Claim, description: Mapping[str, Any], format_value: Callable[[LinkedValue], str]) -> str:
    numbers = []
    for unit, text in claim.format_intervals().items():
        value = format_value(LinkedValue(text=text, anchor=claim.anchor))
        numbers.append(f"{unit} {value}" if unit == "correlation" else f"{value} {unit}")
    subject = description["subject"].format(task=claim.task)
    marks = _format_marks(claim, description).replace("*", "\\*")
    return f"{subject} {PREDICATES[claim.unit][claim.outcome]} ({', '.join(numbers)}).{marks}"


def _format_marks(claim: Claim, description: Mapping[str, Any]) -> str:
    """The front page explains the two marks."""
    interim_mark = "*" if claim.query_count < description["planned_queries"] else ""
    exploratory_mark = "†" if claim.query_count <= description["seen_queries"] else ""
    return interim_mark + exploratory_mark


def _build_claim_table(claims: Sequence[Claim]) -> Table:
    interval_columns = ["estimate", "estimate_low", "estimate_high"]
    rows = [
        {
            "claim": description["claim"].format(task=claim.task),
            "the paper reports": description["paper"],
            "model": get_short_name(claim.model),
            "queries a task": claim.query_count,
            "planned": description["planned_queries"],
        }
        | dict(zip(interval_columns, claim.intervals[claim.unit], strict=True))
        | {"unit": claim.unit, "outcome": claim.outcome}
        for key, description in load_claim_descriptions().items()
        for claim in claims
        if claim.key == key
    ]
    caption = "Each claim beside what its paper reports, with its model and size. The CSV has the estimates too."
    return Table(pd.DataFrame(rows), caption, anchor="claims", hidden_columns=[*interval_columns, "unit"])
