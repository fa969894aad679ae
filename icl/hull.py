"""The log-volume of a trajectory's convex hull in a few dimensions (LRPG, section 4)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from icl.arrays import Floats
from icl.coe import check_trajectories, compute_coordinates
from icl.errors import IclError

MAX_DIMS = 8
"""Qhull's time grows exponentially with the dimension."""
RANK_TOLERANCE = 1e-6
"""An axis shorter than this fraction of the largest hidden state's norm is float32 rounding error."""


def hull_log_volume(trajectories: ArrayLike, dims: int = 4) -> Floats:
    """Return the log-volume of each trajectory's convex hull, along its first principal axes.

    Args:
        trajectories: an array of shape (prompts, layers + 1, width), as `trajectories` of a model returns.
        dims: the number of axes, from 2 to 8.

    Example:
        >>> import numpy as np
        >>> trajectories = np.random.default_rng(0).normal(size=(2, 13, 768))
        >>> icl.hull_log_volume(trajectories).round(1)
        array([11.3, 11.2])
    """
    projected = (project_on_principal_axes(points, dims) for points in _check_hull_inputs(trajectories, dims))
    return np.array([_compute_log_volumes(points[None])[0] for points in projected])


def rand_mc_log_volume(trajectories: ArrayLike, dims: int = 4, projections: int = 100, seed: int = 0) -> Floats:
    """Return each trajectory's mean log-volume over random Gaussian projections (Algorithm 2).

    A Gaussian matrix is rotation invariant, so it is applied to the L + 1 coordinates, and a stored triangle gives the
    value of its full trajectory. All trajectories share the matrices, so sampling error cancels.

    Args:
        trajectories: an array of shape (prompts, layers + 1, width), as `trajectories` of a model returns.
        dims: the dimension of a projection, whose entries are N(0, 1 / `dims`).
        projections: the number of matrices.
        seed: decides the matrices.

    Example:
        >>> import numpy as np
        >>> trajectories = np.random.default_rng(0).normal(size=(2, 13, 768))
        >>> icl.rand_mc_log_volume(trajectories).round()
        array([13., 13.])
    """
    trajectories = _check_hull_inputs(trajectories, dims)
    if projections < 1:
        raise IclError(f"`projections` must be >= 1, got {projections}.")
    matrices = np.random.default_rng(seed).normal(0, dims**-0.5, (projections, trajectories.shape[1], dims))
    triangles = (points * np.where(points.diagonal() < 0, -1, 1) for points in map(compute_coordinates, trajectories))
    return np.array([_compute_log_volumes(points @ matrices).mean() for points in triangles])


def project_on_principal_axes(path: Floats, dims: int) -> Floats:
    """Return a trajectory's centered points, along its first principal axes.

    Args:
        path: one trajectory, of shape (layers + 1, width).
        dims: the number of axes.

    Example:
        >>> import numpy as np
        >>> trajectories = np.random.default_rng(0).normal(size=(2, 13, 768))
        >>> icl.project_on_principal_axes(trajectories[0], dims=2).shape
        (13, 2)
    """
    axes, lengths, _ = np.linalg.svd(path - path.mean(axis=0), full_matrices=False)
    points: Floats = axes[:, :dims] * lengths[:dims]
    return points


def _compute_log_volumes(point_sets: Floats) -> Floats:
    """Whiten each point set for Qhull, since one axis of a trajectory can be far longer than the others."""
    whitened, lengths, _ = np.linalg.svd(point_sets - point_sets.mean(axis=1, keepdims=True), full_matrices=False)
    volumes: Floats = np.log([ConvexHull(points).volume for points in whitened]) + np.log(lengths).sum(axis=1)
    return volumes


def _check_hull_inputs(trajectories: ArrayLike, dims: int) -> Floats:
    trajectories = check_trajectories(trajectories)
    if not isinstance(dims, int | np.integer) or not 2 <= dims <= MAX_DIMS:
        raise IclError(f"`dims` must be an integer from 2 to {MAX_DIMS}, got {dims!r}.")
    if (point_count := trajectories.shape[1]) <= dims:
        raise IclError(
            f"A hull in {dims} dimensions needs {dims + 1} points, and {point_count - 1} layers give {point_count}. "
            "Lower `dims`, or use a deeper model."
        )
    for index, points in enumerate(trajectories):
        tolerance = RANK_TOLERANCE * np.linalg.norm(points, axis=1).max()
        if (rank := np.linalg.matrix_rank(points - points.mean(axis=0), tol=tolerance)) < dims:
            raise IclError(f"Trajectory {index} is degenerate: it spans {rank} dimensions, not {dims}. Lower `dims`.")
    return trajectories
