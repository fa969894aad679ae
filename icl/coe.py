"""Chain-of-Embedding (Wang et al., 2024): scores of a trajectory, a prompt's mean hidden state at each layer.

`lm.trajectories(prompts)` returns an array of shape (prompts, L + 1, d), for L layers of width d.
"""

import numpy as np
from numpy.typing import ArrayLike

from icl.arrays import Floats
from icl.errors import IclError


def check_trajectories(trajectories: ArrayLike) -> Floats:
    points = np.asarray(trajectories, dtype=np.float64)
    if points.ndim != 3 or points.shape[1] < 2:
        raise IclError(
            f"`trajectories` must have shape (prompts, layers + 1, d), got {points.shape}. Put a single one in a list."
        )
    if not np.isfinite(points).all():
        raise IclError("`trajectories` contains NaN or infinity. Run the model in float32 or bfloat16.")
    return points


def compute_coordinates(trajectory: Floats) -> Floats:
    """Return the L + 1 points as the rows of the lower triangle qr(H.T).T, which preserves lengths and angles."""
    factor = np.asarray(np.linalg.qr(trajectory.T.astype(np.float64), mode="r"))
    points = np.zeros((len(trajectory), len(trajectory)))
    points[:, : len(factor)] = factor.T
    return points


def coe_r(trajectories: ArrayLike) -> Floats:
    """Return each trajectory's CoE-R: its mean step length minus its mean step angle.

    Args:
        trajectories: an array of shape (prompts, layers + 1, width), as `trajectories` of a model returns.

    Example:
        >>> import numpy as np
        >>> trajectories = np.random.default_rng(0).normal(size=(2, 13, 768))
        >>> icl.coe_r(trajectories).round(2)
        array([ 0.02, -0.02])
    """
    lengths, angles = _compute_steps(trajectories)
    scores: Floats = (lengths - angles).mean(axis=1)
    return scores


def coe_c(trajectories: ArrayLike) -> Floats:
    """Return each trajectory's CoE-C: the modulus of the mean of its steps as complex numbers.

    Args:
        trajectories: an array of shape (prompts, layers + 1, width), as `trajectories` of a model returns.

    Example:
        >>> import numpy as np
        >>> trajectories = np.random.default_rng(0).normal(size=(2, 13, 768))
        >>> icl.coe_c(trajectories).round(2)
        array([1.01, 1.  ])
    """
    lengths, angles = _compute_steps(trajectories)
    scores: Floats = np.abs((lengths * np.exp(1j * angles)).mean(axis=1))
    return scores


def _compute_steps(trajectories: ArrayLike) -> tuple[Floats, Floats]:
    """Return the length and angle of each step, relative to those between the first point and the last."""
    points = check_trajectories(trajectories)
    norms = np.linalg.norm(points, axis=2, keepdims=True)
    if not norms.all():
        raise IclError("One of `trajectories` passes through the origin, where its angle is undefined.")
    directions = points / norms
    total_angle = _compute_angles(directions[:, -1:], directions[:, :1])
    if (total_angle < 1e-7).any():
        raise IclError("One of `trajectories` ends in its initial direction, so its step angles have no scale.")
    total_length = np.linalg.norm(points[:, -1:] - points[:, :1], axis=2)
    lengths = np.linalg.norm(np.diff(points, axis=1), axis=2)
    return lengths / total_length, _compute_angles(directions[:, 1:], directions[:, :-1]) / total_angle


def _compute_angles(a: Floats, b: Floats) -> Floats:
    angles: Floats = 2 * np.arctan2(np.linalg.norm(a - b, axis=2), np.linalg.norm(a + b, axis=2))  # Accurate near 0.
    return angles
