import numpy as np
import pandas as pd
import pytest
from scipy import stats

import icl


def build_rows(method, values, **columns):
    return pd.DataFrame({"task": "a", "method": method, "position": range(len(values)), "value": values} | columns)


def estimate_contrasts(*frames, **options):
    return icl.estimate_contrasts(pd.concat(frames), **{"metric": "value"} | options)


def test_contrast_is_paired_by_query_whatever_the_row_order():
    generator = np.random.default_rng(0)
    difficulty = generator.normal(0, 100, 400)
    gains = generator.normal(1, 1, 300)
    method = build_rows("mine", difficulty[:300] + gains).sample(frac=1, random_state=0)
    contrasts = estimate_contrasts(build_rows("random", difficulty), method)
    assert contrasts.columns.tolist() == ["task", "method", "estimate", "ci_low", "ci_high", "queries"]
    expected = [gains.mean(), *stats.norm.interval(0.95, gains.mean(), stats.sem(gains)), 300]
    assert contrasts.iloc[0, 2:].tolist() == pytest.approx(expected, abs=0.01)


def test_correct_is_a_share_and_score_is_in_points():
    frames = build_rows("random", [0] * 40, correct=False), build_rows("mine", [0] * 40, correct=np.arange(40) < 10)
    shares, points = (estimate_contrasts(*frames, metric=name).iloc[0, 2:5].tolist() for name in ("correct", "score"))
    assert shares[0] == 0.25
    assert points == pytest.approx([100 * share for share in shares])


def test_identical_seeds_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=(2, 100))
    one_seed = estimate_contrasts(build_rows("random", values[0], seed=0), build_rows("mine", values[1]))
    seeds = [build_rows("random", values[0], seed=seed) for seed in range(3)]
    pd.testing.assert_frame_equal(estimate_contrasts(*seeds, build_rows("mine", values[1])), one_seed)


@pytest.mark.parametrize(("seed_effect", "max_coverage"), [(0, 0.995), (1, 0.995)])
def test_interval_covers_the_truth_with_and_without_an_effect_of_the_seed(seed_effect, max_coverage, few_resamples):
    generator = np.random.default_rng(0)
    frames = []
    for task in range(150):
        difficulty = generator.normal(size=50)
        frames.append(build_rows("mine", difficulty + generator.normal(size=50), task=task))
        for seed in range(3):
            values = difficulty + generator.normal(size=50) + seed_effect * generator.normal()
            frames.append(build_rows("random", values, task=task, seed=seed))
    contrasts = estimate_contrasts(*frames)
    assert 0.9 <= ((contrasts["ci_low"] < 0) & (contrasts["ci_high"] > 0)).mean() <= max_coverage


def test_varying_settings_are_never_pooled():
    frames = [
        build_rows(method, [shots * gain] * 5, shots=shots, model=model)
        for model in "AB"
        for shots in (2, 4)
        for method, gain in (("random", 1), ("mine", 2))
    ]
    contrasts = estimate_contrasts(*frames)
    assert contrasts[["model", "shots", "estimate"]].to_numpy().tolist() == [
        ["A", 2, 2],
        ["A", 4, 4],
        ["B", 2, 2],
        ["B", 4, 4],
    ]


def test_zero_shot_baseline_serves_every_shot_count():
    frames = [build_rows("mine", [shots] * 5, shots=shots) for shots in (2, 4)]
    contrasts = estimate_contrasts(build_rows("prompting", [1] * 5, shots=0), *frames, baseline="prompting")
    assert contrasts["estimate"].tolist() == [1, 3]


def test_tasks_have_equal_weight_when_pooled():
    frames = [
        build_rows(method, [value] * count, task=task)
        for task, count, gain in (("a", 5, 1), ("b", 50, 3))
        for method, value in (("random", 0), ("mine", gain))
    ]
    assert estimate_contrasts(*frames, by=None).iloc[0].tolist() == pytest.approx(["mine", 2, 2, 2, 55])


def test_simultaneous_intervals_are_wider():
    frames = [
        build_rows(method, np.random.default_rng(seed).normal(size=50))
        for seed, method in enumerate(["random", *"xyz"])
    ]
    assert (estimate_contrasts(*frames, simultaneous=True)["ci_low"] < estimate_contrasts(*frames)["ci_low"]).all()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"baseline": "radnom"}, "Did you mean 'random'"),
        ({"metric": "valeu"}, "Did you mean 'value'"),
        ({"metric": "task"}, "column of numbers"),
        ({"by": "tasks"}, "Did you mean 'task'"),
        ({}, "shares no query"),
    ],
)
def test_invalid_argument_is_named(options, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        estimate_contrasts(build_rows("random", [1, 2]), build_rows("mine", [1, 2], task="b"), **options)
