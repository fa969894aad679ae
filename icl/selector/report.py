"""A comparison in words, for one screen of a terminal."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from icl.analysis.outcomes import MIN_QUERY_COUNT
from icl.experiments.methods.custom import is_custom_name
from icl.experiments.sampler_spec import parse_sampler
from icl.models.checkpoint import get_short_name
from icl.selector.candidates import MAJORITY
from icl.selector.comparison import Comparison
from icl.selector.labeled_rows import LabeledRows
from icl.selector.prediction import Candidate
from icl.selector.results import compute_accuracy, estimate_difference
from icl.selector.snapshot import Snapshot
from icl.tasks.metrics import METRICS

LINE_WIDTH = 110
MAX_NAMED_LABELS = 4
MAX_CONFUSION_COUNT = 3


def describe_rows(rows: LabeledRows, encoder: str, model: str) -> str:
    named_labels = ", ".join(rows.labels[:MAX_NAMED_LABELS]) + ", ..." * (len(rows.labels) > MAX_NAMED_LABELS)
    answer_type = {
        "labels": f"{len(rows.labels)} labels ({named_labels})",
        "choices": "multiple choice",
        "generation": f"free text, judged by {METRICS[rows.task.metric].title}",
    }[rows.task.kind]
    return (
        f"{rows.task.title} has {rows.task.row_count:,} usable rows, and its answers are read as {answer_type}. "
        f"The encoder is {get_short_name(encoder)}, and the model {get_short_name(model)}."
    )


def describe_verdict(comparison: Comparison, titles: Mapping[Candidate, str], choice: Mapping[str, Any]) -> str:
    best = comparison.best
    method = _describe_method(best, titles)
    if not comparison.has_enough_rows():
        return f"No winner: fewer than {MIN_QUERY_COUNT} rows were answered, too few to tell. A guess is {method}."
    if not choice["method"]:
        accuracies = [compute_accuracy(comparison.list_rows(candidate)) for candidate in (best, MAJORITY)]
        return (
            f"No winner: no method is shown to beat the majority answer, which is {accuracies[1]:.1f}% right where "
            f"{method} is {accuracies[0]:.1f}%. Check the columns and the answers, or add rows."
        )
    sentences = [
        f"Use {method}: {choice['accuracy']:.1f}% right [{choice['accuracy_low']:.1f}, {choice['accuracy_high']:.1f}] "
        f"on {choice['holdout_rows']:,} rows that did not choose it."
    ]
    if comparison.rejected:
        rejected = _describe_method(comparison.rejected, titles)
        sentences = [f"Use {method}: {choice['accuracy']:.1f}% right on the holdout rows, where it beat {rejected}."]
    rows = comparison.validation.rows
    rival = comparison.ranking[1]
    if not best.uses_model:
        rival = next(candidate for candidate in comparison.ranking if candidate.uses_model)
        if len(rows[rival]) < MIN_QUERY_COUNT:
            return f"{sentences[0]} It needs no language model, which answered too few rows to be judged."
        sentences.append("No language model is needed.")
    difference = estimate_difference(rows[best], rows[rival])
    finding = "It beats" if difference["ci_low"] > 0 else "The data cannot tell it from"
    row_count = min(len(rows[best]), len(rows[rival]))
    sentences.append(
        f"{finding} {_describe_method(rival, titles)} ({_format_interval(difference)} points on {row_count:,} rows)."
    )
    if difference["estimate"] < 0 and row_count < len(comparison.validation.split.queries):
        sentences.append("More `minutes` may show that one to be better.")
    return " ".join(sentences)


def describe_cost(choice: Mapping[str, Any], hardware: str) -> str:
    tokens = f" and {choice['prompt_tokens']:,.0f} prompt tokens" if choice["model"] else ""
    return f"A query costs {1000 * choice['seconds']:,.0f} ms{tokens}, measured on {hardware}."


def describe_confusions(comparison: Comparison) -> list[str]:
    """Return a sentence on the labels that the best candidate most often mistakes, if it makes mistakes."""
    rows = comparison.model.rows
    mistakes = (row for row in comparison.list_rows(comparison.best) if rows.labels and not row["correct"])
    counts = Counter((row["query"].answer, row["predicted"]) for row in mistakes)
    phrases = [
        f"{rows.get_user_answer(gold)} as {rows.get_user_answer(predicted or 'no label')} ({count})"
        for (gold, predicted), count in counts.most_common(MAX_CONFUSION_COUNT)
    ]
    return [f"It most often takes {', '.join(phrases)}."] if phrases else []


def describe_next_step(snapshot: Snapshot | None, directory: str | Path | None) -> str:
    """`snapshot` is the chosen selector, and `directory` is where it was to be saved."""
    if not snapshot:
        return "No selector was made. `icl.ExampleSelector` builds one without a test."
    if not directory:
        return "Next: add `--save selector` to the same command, which reuses what was measured."
    command = ["icl", "predict", str(directory), "new.csv", "--out", "answers.jsonl"]
    if is_custom_name(parse_sampler(snapshot.candidate.sampler).name):
        command += ["--sampler", snapshot.candidate.sampler]
    return escape_control_characters(f"Saved. Next: {shlex.join(command)}")


def list_notes(comparison: Comparison, rows: pd.DataFrame) -> list[str]:
    """Describe the rows that were left out or held out together, and the prompts that went wrong."""
    task = comparison.model.rows.task
    notes = list(task.notes)
    holdout = comparison.holdout.split
    if (pool_size := len(holdout.pool.examples)) < task.row_count:
        notes.append(f"The pool and the selector have {pool_size:,} of the rows. See `pool_size` and `minutes`.")
    own_row_count = int(not comparison.model.rows.test_examples)
    groups = [*comparison.validation.split.excluded_indices, *holdout.excluded_indices]
    if count := sum(len(group) > own_row_count for group in groups):
        notes.append(f"{count:,} of {len(groups):,} evaluated rows have near-duplicates, which are held out with them.")
    if len(failures := rows.dropna(subset="error")):
        line, error = failures[["line", "error"]].iloc[0]
        notes.append(
            f"{failures['line'].nunique():,} row(s) count as wrong where the model could not run. Line {line}: {error}"
        )
    prompts = rows.dropna(subset="scoring")
    conditions = {
        "prompts fit fewer demonstrations than requested. See `budget`.": prompts["picks"].map(len) < prompts["shots"],
        "replies named no choice, and count as wrong.": prompts["answered"].eq(False),
        "replies were cut off while reasoning, and have no answer.": prompts["reasoning_truncated"].eq(True),
    }
    return notes + [f"{mask.sum():,} of {len(prompts):,} {text}" for text, mask in conditions.items() if mask.any()]


def format_report(summary: pd.DataFrame, opening: list[str], closing: list[str]) -> str:
    """Return the table of methods between the paragraphs `opening` and `closing`."""
    table = summary[["method", "shots", "queries", "accuracy", "macro_f1"]]
    table = table.rename(columns={"queries": "rows", "macro_f1": "macro-F1"})
    table["tokens"] = summary["prompt_tokens"].round().astype(int)
    intervals = summary[["vs_choice", "vs_choice_low", "vs_choice_high"]].to_numpy()
    table["against the first, with 95% interval"] = ["", *map(_format_interval, intervals[1:])]
    body = table.dropna(axis="columns", how="all").to_string(index=False, float_format="{:.1f}".format)
    return f"{wrap_paragraphs(opening)}\n\n{body}\n\n{wrap_paragraphs(closing)}"


def wrap_paragraphs(texts: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(escape_control_characters(text)) for text in texts)


def escape_control_characters(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _describe_method(candidate: Candidate, titles: Mapping[Candidate, str]) -> str:
    if not candidate.uses_model:
        return f"the {titles[candidate].removesuffix(' (no model)')}"
    shots = candidate.shots
    return f"{titles[candidate]} with {shots} shot{'s' * (shots != 1)}" if shots else titles[candidate]


def _format_interval(interval: Iterable[float]) -> str:
    return "{:+z.1f} [{:+z.1f}, {:+z.1f}]".format(*interval)
