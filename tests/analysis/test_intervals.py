import numpy as np
import pandas as pd
import pytest
from scipy import stats

import icl
from icl import analysis
from icl.tasks.metrics import compute_corpus_bleu, count_bleu_ngrams


def build_results(values):
    """Return rows with a task for each row of `values`, and a query for each column."""
    return (
        pd.DataFrame(np.atleast_2d(values))
        .rename_axis(index="task", columns="position")
        .stack()
        .reset_index(name="value")
    )


@pytest.mark.parametrize("comparison_count", [1, 6])
def test_interval_of_a_mean_is_the_normal_one(comparison_count):
    values = np.random.default_rng(0).normal(size=400)
    replicates = analysis.bootstrap_means(build_results(values), "value")
    estimate, *bounds = analysis.estimate_intervals(replicates, comparison_count=comparison_count).iloc[0]
    assert estimate == pytest.approx(values.mean())
    assert bounds == pytest.approx(
        stats.norm.interval(1 - 0.05 / comparison_count, estimate, stats.sem(values)), abs=0.01
    )


def test_repeated_query_is_drawn_as_one():
    results = build_results(np.random.default_rng(0).normal(size=100)).assign(query=lambda rows: rows["position"])
    repeated = pd.concat([results] * 4).assign(position=range(400))
    pd.testing.assert_frame_equal(*(analysis.bootstrap_means(rows, "value") for rows in (results, repeated)))


def test_groups_are_compared_on_their_shared_queries():
    results = pd.DataFrame(
        {"task": "a", "method": list("xxxyy"), "position": [0, 1, 2, 0, 1], "value": [1, 3, 50, 2, 2]}
    )
    assert analysis.bootstrap_means(results, "value", by="method")[0].tolist() == [2, 2]
    assert analysis.count_paired_queries(results, "method").tolist() == [2]
    results["diversity"] = [np.nan, 1, 1, 1, 1]
    assert analysis.keep_paired_queries(results, "method", required="diversity")["position"].tolist() == [1, 1]
    with pytest.raises(icl.IclError, match="Raise `budget`"):
        analysis.keep_paired_queries(results.assign(diversity=np.nan), "method", required="diversity")


def test_score_is_corpus_bleu_where_rows_have_its_counts():
    counts = [count_bleu_ngrams("ls -a", "ls -al"), count_bleu_ngrams("pwdx", "pwd ;")]
    results = pd.DataFrame({"task": "nl2bash", "position": [0, 1], "correct": False, "bleu_counts": counts})
    assert analysis.bootstrap_means(results, "score")[0].item() == pytest.approx(
        compute_corpus_bleu(np.sum(counts, axis=0))
    )


@pytest.mark.parametrize(
    ("low", "high", "query_count", "expected"),
    [
        (0.01, 0.9, 20, "holds"),
        (0.01, 0.9, 19, "unresolved"),
        (-0.01, 0.9, 99, "unresolved"),
        (-0.9, 0.01, 99, "unresolved"),
        (0.01, 0.09, 99, "negligible"),
        (-0.9, -0.5, 99, "reversed"),
        (-0.09, -0.01, 99, "negligible"),
        (np.nan, np.nan, 99, "unresolved"),
    ],
)
def test_classify_effects(low, high, query_count, expected):
    interval = pd.Series({"estimate": (low + high) / 2, "ci_low": low, "ci_high": high})
    assert analysis.classify_effects(interval, 0.1, query_count) == expected


def test_no_differing_pair_gives_the_exact_binomial_bound():
    intervals = analysis.estimate_intervals(
        analysis.bootstrap_means(build_results(np.zeros(20)), "value"), pair_count=20
    )
    bound = 100 * stats.binomtest(0, 20).proportion_ci().high
    assert intervals.iloc[0].tolist() == pytest.approx([0, -bound, bound], abs=2)


@pytest.mark.parametrize(("gain", "loss"), [(0.04, 0), (0.1, 0.01), (0.3, 0.1)])
def test_interval_covers_the_truth_when_few_pairs_differ(gain, loss, few_resamples):
    samples = np.random.default_rng(0).choice([100.0, -100, 0], (300, 25), p=[gain, loss, 1 - gain - loss])
    replicates = analysis.bootstrap_means(build_results(samples), "value")
    intervals = analysis.estimate_intervals(replicates, comparison_count=1, pair_count=25) - 100 * (gain - loss)
    assert ((intervals["ci_low"] <= 0) & (intervals["ci_high"] >= 0)).mean() >= 0.94


def test_binomial_interval_is_exact():
    assert analysis.estimate_binomial_intervals(pd.Series([12.5] * 4), 48)["ci_low"][0] > 1
    upper_bound = analysis.estimate_binomial_intervals(pd.Series([0]), 20)["ci_high"][0]
    assert upper_bound == pytest.approx(100 * (1 - 0.025 ** (1 / 20)))


def test_correlate_equals_scipys_and_is_nan_for_a_constant():
    x, y = map(pd.DataFrame, np.random.default_rng(0).normal(size=(2, 9, 5)))
    np.testing.assert_allclose(analysis.correlate(x, y[::-1]), stats.pearsonr(x, y).statistic)
    assert analysis.correlate(pd.DataFrame([0.1 + 0.2, 0.3, 0.3]), pd.DataFrame([1, 2, 3])).isna().all()


def test_partial_correlation_is_that_of_the_residuals():
    x, y, control = np.random.default_rng(0).normal(size=(3, 9))
    residuals = [values - np.polyval(np.polyfit(control, values, 1), control) for values in (x, y)]
    assert analysis.correlate_partially(*map(pd.DataFrame, (x, y, control)))[0] == pytest.approx(
        np.corrcoef(residuals)[0, 1]
    )


def test_correlation_across_tasks_has_fishers_interval_when_queries_are_many():
    _, *bounds = analysis.estimate_intervals(analysis.add_task_variance(pd.Series(np.full(100_000, 0.5)), task_count=7))
    assert bounds == pytest.approx(np.tanh(np.arctanh(0.5) + np.array([-0.98, 0.98])), abs=0.01)
    assert analysis.add_task_variance(pd.Series(np.zeros(9)), task_count=4, control_count=1).isna().all()
