"""Latent Reasoning Path Guidance: whether to make a sampler more or less diverse, decided without labels."""

import math
from collections.abc import Iterable
from typing import Literal

from icl.errors import IclError

Direction = Literal["increase", "decrease"]
SCALE_FACTOR = 10


def lrpg_direction(volume: float, reference: Iterable[tuple[float, int]], generation: bool = False) -> Direction:
    """Return the direction in which Algorithm 1 moves the diversity scale.

    Cases that the algorithm leaves unspecified: a missing neighbor satisfies neither test, an equal volume takes
    that entry's sign, and a tie between opposite signs decreases.

    Args:
        volume: the target task's mean log-volume.
        reference: for each source task, its mean log-volume and the sign of diversity's effect on it, +1 or -1.
        generation: whether the target is a generation task, for which the direction is always "decrease".

    Example:
        >>> icl.lrpg_direction(17.7, reference=[(17.1, -1), (17.8, +1)])
        'increase'
    """
    entries = list(reference)
    if not math.isfinite(volume) or not all(math.isfinite(v) and sign in (1, -1) for v, sign in entries):
        raise IclError(f"Volumes must be finite and signs +1 or -1, got `volume`={volume}, `reference`={entries}.")
    if generation:
        return "decrease"
    if not entries:
        raise IclError("`reference` has no source task besides the target. Add another labeled task.")

    def find_nearest_sign(candidates: list[tuple[float, int]]) -> int | None:
        return min(((abs(v - volume), sign) for v, sign in candidates), default=(0, None))[1]

    if all(v != volume for v, _ in entries):
        if find_nearest_sign([entry for entry in entries if entry[0] < volume]) == 1:
            return "increase"
        if find_nearest_sign([entry for entry in entries if entry[0] > volume]) == -1:
            return "decrease"
    return "increase" if find_nearest_sign(entries) == 1 else "decrease"


def adjust_scale(scale: float, direction: Direction, reverse: bool = False) -> float:
    """Return `scale` after one step in `direction`. `reverse` gives the paper's control, LRPG-REV."""
    return float(f"{scale * SCALE_FACTOR if (direction == 'increase') != reverse else scale / SCALE_FACTOR:.12g}")


def list_candidate_scales(scale: float) -> list[float]:
    """Return a scale after LRPG's decrease, as it is, and after LRPG's increase.

    Args:
        scale: a sampler's diversity scale.

    Example:
        >>> icl.list_candidate_scales(0.05)
        [0.005, 0.05, 0.5]
    """
    return [adjust_scale(scale, "decrease"), scale, adjust_scale(scale, "increase")]
