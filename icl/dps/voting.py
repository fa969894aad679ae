"""Selection and voting: equations 6, 8 and 9 of the DPS paper."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import countOf
from typing import TypeVar

from icl.errors import IclError, check_name

Name = TypeVar("Name", bound=Hashable)
Conclusion = TypeVar("Conclusion", bound=Hashable)
TIE_DECIMALS = 12
"""Decimal places to which two scores must agree to tie. Equal sums differ in their last bits."""

VOTE_WEIGHTS: dict[str, Callable[[int, int], float]] = {
    "frequency": lambda count, sample_count: count / sample_count,
    "decay": lambda count, sample_count: (1 - 2.0**-count) / sample_count,
}


def select_prototypes(scores: Mapping[Name, float], downstream_score: float) -> list[Name]:
    """Return the prototypes whose `scores` are strictly above `downstream_score`, the best first."""
    selected = [name for name, score in scores.items() if round(score - downstream_score, TIE_DECIMALS) > 0]
    return sorted(selected, key=lambda name: -round(scores[name], TIE_DECIMALS))


def dps_vote(
    conclusions: Mapping[Name, Sequence[Conclusion | None]],
    scores: Mapping[Name, float],
    downstream_score: float,
    rule: str = "decay",
) -> dict[Conclusion, float]:
    """Return each conclusion's vote, the highest first.

    A tie goes to the better prototype's conclusion, and then to the earlier sample's.

    Args:
        conclusions: by prototype, the final answer of each of its responses, or None for one that has none.
        scores: each prototype's accuracy on the question's neighbors.
        downstream_score: the accuracy that a prototype must exceed to vote.
        rule: "decay" or "frequency".

    Example:
        >>> list(icl.dps_vote({"a": ["7", "7", "9"]}, scores={"a": 0.8}, downstream_score=0.6))
        ['7', '9']
    """
    compute_weight = VOTE_WEIGHTS[check_name("voting rule", rule, VOTE_WEIGHTS)]
    if unscored := conclusions.keys() - scores.keys():
        raise IclError(f"The prototype {unscored.pop()!r} is in `conclusions` but not in `scores`.")
    votes: dict[Conclusion, float] = {}
    for name in select_prototypes(scores, downstream_score):
        samples = conclusions.get(name, ())
        prototype_weight = math.exp(scores[name] - downstream_score)
        for conclusion in dict.fromkeys(samples):
            if conclusion is not None:
                weight = prototype_weight * compute_weight(countOf(samples, conclusion), len(samples))
                votes[conclusion] = votes.get(conclusion, 0) + weight
    return dict(sorted(votes.items(), key=lambda vote: -round(vote[1], TIE_DECIMALS)))


def find_majority(conclusions: Sequence[Conclusion | None]) -> Conclusion | None:
    """Return the most frequent of `conclusions` other than None. A tie goes to the earliest."""
    return next((conclusion for conclusion, _ in Counter(conclusions).most_common() if conclusion is not None), None)
