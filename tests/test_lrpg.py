from dataclasses import replace

import numpy as np
import pytest

import icl
from icl.lrpg import adjust_scale
from icl.models.checkpoint import Checkpoint
from icl.samplers.lrpg import ReferencePool

INCREASE, DECREASE = "increase", "decrease"


@pytest.mark.parametrize(
    ("volume", "signs", "direction"),
    [
        (1.1, (-1, 1), DECREASE),  # Neither test is met: the nearer decides.
        (1.9, (-1, 1), INCREASE),
        (1.5, (-1, 1), DECREASE),
        (1.9, (1, -1), INCREASE),  # Both are met: the algorithm takes the first, where the prose takes the nearer.
        (0, (1, -1), INCREASE),  # A missing neighbor meets neither.
        (0, (-1, 1), DECREASE),
        (3, (1, -1), DECREASE),
        (3, (-1, 1), INCREASE),
        (2, (1, -1), DECREASE),  # An equal volume takes that entry's sign.
        (1, (1, -1), INCREASE),
        (1.5, (1, 1), INCREASE),
        (1.5, (-1, -1), DECREASE),
    ],
)
def test_direction_follows_algorithm_1(volume, signs, direction):
    reference = list(zip([1.0, 2.0], signs, strict=True))
    assert icl.lrpg_direction(volume, reference) == icl.lrpg_direction(volume, reference[::-1]) == direction
    assert icl.lrpg_direction(volume, reference, generation=True) == DECREASE


@pytest.mark.parametrize(("volume", "reference"), [(1, []), (np.nan, [(1, 1)]), (1, [(1, 0)]), (1, [(np.inf, 1)])])
def test_direction_raises_on_invalid_volume_or_reference(volume, reference):
    with pytest.raises(icl.IclError):
        icl.lrpg_direction(volume, reference)


def test_adjust_scale_multiplies_or_divides_by_ten():
    assert adjust_scale(0.07, INCREASE) == adjust_scale(0.07, DECREASE, reverse=True) == 0.7
    assert adjust_scale(0.07, DECREASE) == adjust_scale(0.07, INCREASE, reverse=True) == 0.007


@pytest.fixture
def build_lrpg(model_directory, encoder_directory):
    lm = icl.load_model(model_directory)
    reviews = icl.load_task("toy_reviews")

    def build_sampler(entries, task=reviews, model=lm.checkpoint, sampler=None, shots=3, **options):
        sampler = sampler or icl.DPP(task.pool, encoder=icl.Encoder(encoder_directory))
        return icl.LRPG(sampler, task, lm, ReferencePool(model, 3, 1600, 4, entries), shots=shots, prompts=4, **options)

    return build_sampler


def test_lrpg_selects_like_wrapped_sampler_at_adjusted_scale(build_lrpg, encoder_directory):
    task = icl.load_task("toy_reviews")
    encoder = icl.Encoder(encoder_directory)
    base = icl.DPP(task.pool, encoder=encoder)
    texts = [query.key for query in task.queries]
    guided = build_lrpg({"other": (0, 1)}, sampler=base)
    assert (guided.scale, base.scale, build_lrpg({"other": (0, 1)}, reverse=True).scale) == (0.5, 0.05, 0.005)
    np.testing.assert_array_equal(
        guided.select(texts, 3), icl.DPP(task.pool, scale=0.5, encoder=encoder).select(texts, 3)
    )
    assert build_lrpg({"other": (0, 1)}, icl.load_task("toy_sums")).direction == DECREASE


def test_target_task_is_excluded_from_reference_pool(build_lrpg):
    volume = build_lrpg({"other": (0, -1)}).volume
    assert build_lrpg({"other": (0, -1), "toy_reviews": (volume, 1)}).direction == DECREASE


def test_volume_is_independent_of_query_answers(build_lrpg):
    task = icl.load_task("toy_reviews")
    changed = replace(task, queries=tuple(replace(query, answer="a long and wrong answer") for query in task.queries))
    assert build_lrpg({"other": (0, 1)}, changed).volume == build_lrpg({"other": (0, 1)}).volume


@pytest.mark.parametrize("overrides", [{"model": Checkpoint("other", "0")}, {"shots": 4}, {"budget": 99}])
def test_mismatched_reference_pool_raises_with_rebuild_command(build_lrpg, overrides):
    with pytest.raises(icl.IclError, match="reference_pool"):
        build_lrpg({"other": (0, 1)}, **overrides)


def test_lrpg_raises_on_sampler_without_scale(build_lrpg):
    with pytest.raises(icl.IclError, match="Random has no diversity scale"):
        build_lrpg({}, sampler=icl.Random(icl.load_task("toy_sums").pool))
