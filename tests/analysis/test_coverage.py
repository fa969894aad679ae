"""Each estimator's 95% interval covers a planted effect, in simulated samples of the plan's kind.

Every check draws 200 samples, so an interval with true coverage 0.95 passes the threshold 0.9 with probability 0.999.
"""

import numpy as np
import pandas as pd
import pytest

from icl import analysis

SAMPLE_COUNT = 200
MIN_COVERAGE = 0.9
pytestmark = pytest.mark.usefixtures("few_resamples")


def build_rows(**columns):
    """Each of `columns` has a row for each task, and a column for each query."""
    task_count, query_count = np.shape(next(iter(columns.values())))
    rows = pd.MultiIndex.from_product([map(str, range(task_count)), range(query_count)], names=["task", "position"])
    rows = rows.to_frame(index=False)
    return rows.assign(query=rows["position"]).assign(**{name: np.ravel(values) for name, values in columns.items()})


def bootstrap_planted_effects(differences, is_correct=None, **columns):
    """The two methods share a large difficulty of each query, which pairing must remove."""
    difficulty = np.random.default_rng(1).normal(0, 10, differences.shape)
    is_correct = np.zeros((2, *differences.shape), dtype=bool) if is_correct is None else is_correct
    treatment = build_rows(normalized_logprob=difficulty + differences, correct=is_correct[0], **columns)
    control = build_rows(normalized_logprob=difficulty, correct=is_correct[1], **columns)
    return analysis.bootstrap_effects(pd.concat([treatment.assign(method="a"), control.assign(method="b")]), "a", "b")


def list_samples(task_count):
    """Return the tasks of each simulated study."""
    return {str(sample): range(sample * task_count, (sample + 1) * task_count) for sample in range(SAMPLE_COUNT)}


def compute_coverage(lows, highs, expected):
    return np.mean((np.asarray(lows) <= expected) & (expected <= np.asarray(highs)))


@pytest.mark.parametrize(("effect", "tie_share"), [(0, 0), (0.3, 0), (0, 0.7), (0.3, 0.7)])
def test_mean_over_tasks_with_heavy_tails_and_ties(effect, tie_share):
    generator = np.random.default_rng(0)
    shape = 2 * SAMPLE_COUNT, 60
    differences = (effect + generator.standard_t(3, shape)) * (generator.random(shape) >= tie_share)
    is_correct = np.array([generator.random(shape) < 0.1 + effect, generator.random(shape) < 0.1])
    table = bootstrap_planted_effects(differences, is_correct).average_tasks(list_samples(2)).summarize(1)
    assert MIN_COVERAGE <= compute_coverage(table["nats_low"], table["nats_high"], effect * (1 - tie_share)) < 0.99
    assert compute_coverage(table["points_low"], table["points_high"], 100 * effect) >= MIN_COVERAGE
    assert effect or table["outcome"].isin(["holds", "reversed"]).mean() <= 1 - MIN_COVERAGE


def test_repeated_queries_do_not_narrow_the_interval():
    differences = np.tile(np.random.default_rng(0).normal(size=(SAMPLE_COUNT, 40)), 3)
    table = bootstrap_planted_effects(differences, query=np.tile(np.arange(40), (SAMPLE_COUNT, 3))).summarize(1)
    assert compute_coverage(table["nats_low"], table["nats_high"], 0) >= MIN_COVERAGE


def test_identical_methods_are_negligible():
    table = bootstrap_planted_effects(np.zeros((1, 30))).summarize()
    assert table[["nats_low", "nats_high", "outcome"]].to_numpy().tolist() == [[0, 0, "negligible"]]


@pytest.mark.parametrize(
    ("effects", "expected"), [([0, 0, 0], 0), ([0.5, 0, 0], 0), ([0.8, -0.5, -0.5], 0.5), ([0.4, 0.4, 0.6], -0.4)]
)
def test_sign_reversal(effects, expected):
    differences = np.random.default_rng(0).normal(np.tile(effects, SAMPLE_COUNT)[:, None], 1, (3 * SAMPLE_COUNT, 60))
    replicates = analysis.bootstrap_means(build_rows(value=differences), "value")
    studies = (replicates.iloc[tasks] for tasks in list_samples(3).values())
    intervals = pd.DataFrame(map(analysis.estimate_sign_reversal, studies))
    assert compute_coverage(intervals["ci_low"], intervals["ci_high"], expected) >= MIN_COVERAGE
    assert expected <= 0 or (intervals["ci_low"] > 0).mean() > 0.9


@pytest.mark.parametrize(("correlation", "tie_share"), [(0, 0), (0.4, 0), (0, 0.7)])
def test_partial_correlation_within_tasks(correlation, tie_share):
    generator = np.random.default_rng(0)
    length, volume, noise = generator.normal(size=(3, SAMPLE_COUNT, 100))
    gain = correlation * volume + np.sqrt(1 - correlation**2) * noise + 2 * length
    gain *= generator.random(gain.shape) >= tie_share
    rows = build_rows(volume=20 + volume - 3 * length, gain=gain, length=length)
    replicates = analysis.correlate_within_tasks(rows, "volume", "gain", control="length")
    intervals = analysis.estimate_intervals(replicates, comparison_count=1)
    assert MIN_COVERAGE <= compute_coverage(intervals["ci_low"], intervals["ci_high"], correlation) < 0.99


@pytest.mark.parametrize("correlation", [0, 0.6])
@pytest.mark.parametrize("control_count", [0, 1])
def test_correlation_across_eleven_tasks(correlation, control_count):
    generator = np.random.default_rng(0)
    intervals = []
    for _ in range(SAMPLE_COUNT):
        volume, noise, length = generator.normal(size=(3, 11, 1))
        effect = correlation * volume + np.sqrt(1 - correlation**2) * noise
        estimates = effect + control_count * length + generator.normal(0, 0.2, (11, 1))
        effects = pd.DataFrame(estimates + np.pad(generator.normal(0, 0.2, (11, 500)), [(0, 0), (1, 0)]))
        volumes, lengths = (pd.DataFrame(np.tile(values, 501)) for values in (volume + control_count * length, length))
        correlations = analysis.correlate(effects, volumes)
        if control_count:
            correlations = analysis.correlate_partially(effects, volumes, lengths)
        intervals.append(analysis.estimate_intervals(analysis.add_task_variance(correlations, 11, control_count)))
    intervals = pd.DataFrame(intervals)
    assert compute_coverage(intervals["ci_low"], intervals["ci_high"], correlation) >= MIN_COVERAGE
