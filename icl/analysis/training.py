"""How the trained samplers behind some results were trained, and whether they learned."""

import pandas as pd

from icl.analysis.bootstrap import bootstrap_means
from icl.analysis.intervals import estimate_intervals
from icl.analysis.outcomes import classify_effects
from icl.experiments.published import load_training_reports
from icl.samplers.training_config import TrainingReport


def summarize_trainings(
    results: pd.DataFrame, margin: float = 0.05, comparison_count: int | None = None
) -> pd.DataFrame:
    """Return a row for each training, indexed by its source, sampler and weights.

    `before` and `after` are the mean rank correlation with the teacher's order of candidates, on the test instances.
    `gain` has its interval, and `learned` is the outcome of the claim that it is positive.

    Args:
        results: rows of EPR or CEIL.
        margin: the smallest gain of interest.
        comparison_count: how many intervals hold together. The default is the number of trainings.

    Example:
        >>> results = icl.run_experiments("sst5", "ceil(scale=1)", queries=1)
        >>> icl.analysis.summarize_trainings(results)["learned"].tolist()
        ['holds']
    """
    reports = _load_reports(results)
    records = []
    for (source, weights), report in reports.items():
        gains = pd.DataFrame({"task": weights, "gain": pd.Series(report.after) - report.before})
        replicates = bootstrap_means(gains.reset_index(names="position"), "gain").iloc[0]
        gain = estimate_intervals(replicates, comparison_count=comparison_count or len(reports))
        records.append(
            {
                "source": source,
                "sampler": report.sampler,
                "weights": weights[:8],
                "scale": report.scale,
                "best step": min(report.curve, key=lambda record: record.held_out_loss).step,
                "steps": report.curve[-1].step,
                "before": pd.Series(report.before).mean(),
                "after": pd.Series(report.after).mean(),
                "gain": gain["estimate"],
                "gain_low": gain["ci_low"],
                "gain_high": gain["ci_high"],
                "learned": classify_effects(gain, margin, len(report.after)),
            }
        )
    return pd.DataFrame(records).astype({"scale": float}).set_index(["source", "sampler", "weights"])


def get_training_curves(results: pd.DataFrame) -> pd.DataFrame:
    """Return the `training_loss` and `held_out_loss` at each evaluated `step` of each training.

    Args:
        results: rows of EPR or CEIL.

    Example:
        >>> results = icl.run_experiments("sst5", "ceil(scale=1)", queries=1)
        >>> icl.analysis.get_training_curves(results)["step"].iloc[0].item()
        0
    """
    return pd.DataFrame(
        {"source": source, "sampler": report.sampler, "weights": weights} | dict(record)
        for (source, weights), report in _load_reports(results).items()
        for record in report.curve
    )


def _load_reports(results: pd.DataFrame) -> dict[tuple[str, str], TrainingReport]:
    sources = results.dropna(subset="weights").groupby("weights", sort=False)["source"].first()
    return {(sources[weights], weights): report for weights, report in load_training_reports(sources.index).items()}
