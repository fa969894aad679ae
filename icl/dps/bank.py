"""The prototype bank (equation 3): each prototype's accuracy on each bank question."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from icl.arrays import Floats
from icl.dps.context import DpsContext
from icl.dps.prototypes import Prototype

Bank = dict[Prototype, Floats]
"""An accuracy is NaN for a question that the prototype was not asked."""


def compute_accuracy(is_correct: Sequence[bool]) -> float:
    return fmean(is_correct) if len(is_correct) else 0


def compute_neighbor_accuracy(accuracies: Floats, neighbor_indices: Sequence[int]) -> float:
    """Return the mean of `accuracies` over the neighbors that have one, or over the whole bank if none has."""
    neighbor_accuracies = accuracies[list(neighbor_indices)]
    return float(np.nanmean(accuracies if np.isnan(neighbor_accuracies).all() else neighbor_accuracies))


def build_bank(context: DpsContext, prototypes: Sequence[Prototype]) -> Bank:
    """Evaluate `prototypes`, grouped by model. Responses are cached, so an interrupted call resumes."""
    bank: Bank = {}
    for prototype in sorted(set(prototypes), key=str):
        samples = context.sample_responses(prototype, context.bank, context.config.bank_samples)
        bank[prototype] = np.empty(len(samples))
        for index, question in enumerate(context.bank):
            conclusions = question.extract_conclusions(response.text for response in samples[index])
            bank[prototype][index] = compute_accuracy([*map(question.is_correct, conclusions)])
    return bank
