"""Two sets of demonstrations that differ in one property, and agree in others.

A *candidate* is one of a query's nearest pool examples, numbered from the nearest. A *set* has a candidate in each of
its *slots*. A *measure* gives the value of a property for each of several sets, and a *caliper* is the most by which
the two sets may differ in a matched property.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from icl.arrays import Floats, Indices

Measure = Callable[[Indices], Floats]
"""From an array of shape (sets, slots) to a value for each set."""

PENALTIES = np.geomspace(0.0003, 0.3, 14)
"""For each sweep over the slots, what an imbalance of one caliper beyond the caliper subtracts from the gap."""


def split_into_bands(candidate_count: int, slot_count: int) -> list[Indices]:
    """Return each slot's candidates: the nearest alone, and then equal ranges of the others by rank."""
    return [np.array([0]), *np.array_split(np.arange(1, candidate_count), slot_count - 1)]


def find_matched_pair(
    slot_candidates: Sequence[Indices],
    initial_set: Indices,
    varied: Measure,
    calipers: Sequence[tuple[Measure, float]],
    labels: Indices | None = None,
) -> tuple[Indices, Indices]:
    """Return the sets with the lower and the higher value of `varied`, whose *gap* is the widest that a search finds.

    Both start as `initial_set`. A step replaces one slot in both, by the pair of candidates with the best penalized
    gap. The penalty on imbalance rises with each sweep, and only a pair that keeps every caliper is returned.

    Args:
        slot_candidates: the candidates that each slot may take.
        initial_set: a distinct candidate for each slot.
        varied: the property to separate.
        calipers: each matched property, with its caliper.
        labels: the label of each candidate, if the sets must have the same label in each slot.
    """
    low = high = initial_set
    best_pair = low, high
    best_gap = 0.0
    for penalty, (slot, candidates) in product(PENALTIES, enumerate(slot_candidates)):
        lows = _list_replacements(low, slot, candidates)
        highs = _list_replacements(high, slot, candidates)
        gaps = np.subtract.outer(varied(highs), varied(lows))
        if labels is not None:
            gaps[np.not_equal.outer(labels[highs[:, slot]], labels[lows[:, slot]])] = -np.inf
        imbalances = np.zeros_like(gaps)
        for measure, caliper in calipers:
            imbalances += np.maximum(0, np.abs(np.subtract.outer(measure(highs), measure(lows))) / caliper - 1)
        balanced_gaps = np.where(imbalances == 0, gaps, -np.inf)
        if balanced_gaps.max() > best_gap:
            best_gap = balanced_gaps.max()
            best_pair = _select_best_pair(lows, highs, balanced_gaps)
        low, high = _select_best_pair(lows, highs, gaps - penalty * imbalances)
    return best_pair


def _select_best_pair(lows: Indices, highs: Indices, scores: Floats) -> tuple[Indices, Indices]:
    """`scores` has a row for each of `highs`, and a column for each of `lows`."""
    high_index, low_index = divmod(scores.argmax(), len(lows))
    return lows[low_index], highs[high_index]


def _list_replacements(members: Indices, slot: int, candidates: Indices) -> Indices:
    """Return a copy of the set `members` for each of `candidates` in `slot`, unless another slot has it."""
    sets = np.repeat(members[None], len(candidates), axis=0)
    sets[:, slot] = candidates
    has_distinct_members = (sets == candidates[:, None]).sum(axis=1) == 1
    distinct_sets: Indices = sets[has_distinct_members]
    return distinct_sets
