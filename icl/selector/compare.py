"""`icl.compare`: from labeled rows to a tested selector."""

import json
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from icl.analysis.intervals import estimate_binomial_intervals
from icl.errors import IclError, check_path
from icl.models.executor import Executor
from icl.samplers.lrpg import ReferencePool
from icl.selector import predictions_file, report
from icl.selector.advice import build_advice
from icl.selector.comparison import Comparison
from icl.selector.example_selector import ExampleSelector
from icl.selector.job import ComparisonJob
from icl.selector.results import compute_accuracy, is_shown_better
from icl.selector.saving import check_can_save
from icl.selector.snapshot import Snapshot
from icl.selector.tables import build_rows, build_summary
from icl.tasks.file_tasks.readers import TableFile

CHOICE_OPTIONS = ("predictor", "sampler", "shots", "scale", "seed", "encoder", "model", "dtype", "chat", "budget")
TIMED_QUERY_COUNT = 5
MAX_TIMING_SECONDS = 5


class ComparisonResult(pd.DataFrame):
    """One row for each method, the best one first."""

    _metadata = ["selector", "rows", "choice", "verdict", "reading", "notes", "advice", "predictions", "report"]  # noqa: RUF012
    selector: ExampleSelector | None
    """The chosen method. It is None if none beats the majority answer."""
    rows: pd.DataFrame
    """One for each method and query."""
    choice: dict[str, Any]
    verdict: str
    reading: str
    notes: list[str]
    advice: dict[str, str]
    predictions: list[dict[str, Any]]
    report: str
    """All of it as text."""

    def format_json(self) -> str:
        values = {name: getattr(self, name) for name in ("reading", "notes", "choice", "verdict", "advice")}
        return json.dumps(values | {"methods": json.loads(self.to_json(orient="records"))}, indent=1)


def compare(
    file: Any,
    *,
    save: str | Path | None = None,
    unlabelled: str | Path | None = None,
    out: str | Path | None = None,
    device: str | None = None,
    executor: Executor | None = None,
    reference: ReferencePool | str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> ComparisonResult:
    """Compare methods on labeled rows within a time budget, and return the winner as a selector.

    Args:
        file: the path of a file, a DataFrame or a list of dicts.
        save: a directory in which to save the winner.
        unlabelled: a file of queries to answer with the best method.
        out: where their predictions are written, as JSON Lines.
        device: a torch device. The default is the best available.
        executor: runs the models and holds the cache, in place of `device`.
        reference: LRPG's reference pool, or the path of a saved one.
        overwrite: whether the predictions may replace any content of `out`.
        **options: the fields of `CompareOptions`.

    Example:
        >>> rows = [{"text": example.key, "label": example.answer} for example in icl.load_task("toy_reviews").pool]
        >>> result = icl.compare(rows, input="text", output="label", samplers=["bm25"], minutes=0.05)
        >>> result.selector.predict(["What a dreadful hotel."])
        ['bad']
    """
    start_time = time.monotonic()
    if save:
        save = check_can_save(save)
    if out and not unlabelled:
        raise IclError("`out` is for the predictions of `unlabelled` queries, and none were given.")
    reference = ReferencePool.load(reference) if isinstance(reference, str | Path) else reference
    job = ComparisonJob(file, options, executor or Executor(device))
    queries = []
    if unlabelled is not None:
        check_path("unlabelled", unlabelled)
        queries = job.rows.task.read_unlabeled(
            TableFile(Path(unlabelled).expanduser(), job.options.encoding, job.options.sheet)
        )
    if out:
        predictions_file.check_can_write(out := Path(out).expanduser(), queries, overwrite)

    comparison, snapshot, counts = job.run(start_time)
    result = ComparisonResult(build_summary(comparison, job.titles))
    has_choice = not comparison.has_enough_rows() or comparison.is_winner()
    title = job.titles[comparison.best]
    result["chosen"] = (result.index == 0) & has_choice
    result.selector = ExampleSelector._from_snapshot(snapshot) if has_choice else None
    result.choice = (
        {"method": title if has_choice else None} | _describe_choice(comparison, snapshot) | {"schedule": counts}
    )
    result.choice["clear"] &= has_choice
    result.rows = build_rows(comparison, job.titles)
    result.reading = job.description
    result.notes = report.list_notes(comparison, result.rows)
    result.verdict = report.describe_verdict(comparison, job.titles, result.choice)
    closing = [result.verdict]
    if result.selector is not None:
        closing += [report.describe_cost(result.choice, job.executor.describe_hardware())]
        closing += report.describe_confusions(comparison)
        if save:
            result.selector.save(save)

    has_dpp = any(candidate.sampler.startswith("dpp") for candidate in job.titles)
    is_advised = queries and (has_dpp or reference) and isinstance(file, str | Path)
    result.advice = build_advice(job, file, queries, reference) if is_advised else {}
    closing += [f"{policy}: {text}" for policy, text in result.advice.items()]
    result.predictions = []
    if queries:
        cached_snapshot = snapshot.copy_with_cache(job.executor.cache)
        result.predictions = predictions_file.predict_records(cached_snapshot, queries, title)
    result.notes += predictions_file.describe_failures(result.predictions)
    if isinstance(out, Path):
        closing.append(predictions_file.write_predictions(result.predictions, out, overwrite))
    result.report = report.format_report(result, [result.reading, *result.notes], closing)
    result.report += "\n" + report.describe_next_step(snapshot if has_choice else None, save)
    return result


def _describe_choice(comparison: Comparison, snapshot: Snapshot) -> dict[str, Any]:
    """Return the best candidate's settings, its accuracy on the holdout rows, and its cost."""
    validation_rows = comparison.validation.rows
    holdout_rows = comparison.holdout.rows[comparison.best]
    interval = [None] * 3
    if holdout_rows:
        interval = (
            estimate_binomial_intervals(pd.Series([compute_accuracy(holdout_rows)]), len(holdout_rows)).iloc[0].tolist()
        )
    return {
        **{name: getattr(snapshot.options, name) for name in CHOICE_OPTIONS},
        "pool_size": len(snapshot.rows.examples),
        "clear": is_shown_better(validation_rows[comparison.best], validation_rows[comparison.ranking[1]]),
        **dict(zip(["accuracy", "accuracy_low", "accuracy_high"], interval, strict=True)),
        "holdout_rows": len(holdout_rows),
        "prompt_tokens": fmean(row.get("prompt_tokens", 0) for row in comparison.list_rows(comparison.best)),
        "seconds": _time_query(snapshot),
    }


def _time_query(snapshot: Snapshot) -> float:
    """Return the mean seconds to answer one of the first examples alone. The first call loads and fits, untimed."""
    durations: list[float] = []
    for index, example in enumerate(snapshot.pool.examples[: 1 + TIMED_QUERY_COUNT]):
        start_time = time.perf_counter()
        snapshot.run_predictor([replace(example, answer="")], excluded_indices=[[index]])
        durations.append(time.perf_counter() - start_time)
        if sum(durations[1:]) > MAX_TIMING_SECONDS:
            break
    return fmean(durations[1:])
