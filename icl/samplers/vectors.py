"""Cosine geometry: nearest neighbors, and the relevance and diversity of a set (LRPG's equations 3 and 4)."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from icl.arrays import Floats, Indices
from icl.errors import IclError
from icl.samplers.base import ExcludedIndices, select_top_indices

if TYPE_CHECKING:
    import torch

MAX_SCORE_COUNT = 2**26
MIN_GPU_SCORE_COUNT = 2**24
"""Fewer scores take less time on the CPU than the pool's transfer to a GPU."""


def normalize_vectors(vectors: ArrayLike) -> Floats:
    """Scale `vectors` to length 1. Unit vectors are not copied, since a pool can take gigabytes."""
    matrix = np.asarray(vectors)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        raise IclError(f"Vectors must be numbers of shape (count, dimensions), got {matrix.dtype} {matrix.shape}.")
    matrix = matrix.astype(np.promote_types(matrix.dtype, np.float32), copy=False)
    lengths = np.sqrt(np.vecdot(matrix, matrix))
    if (invalid := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))).size:
        raise IclError(f"Vector {invalid[0]} is zero or not finite, so it has no direction. Remove or recompute it.")
    return matrix if np.allclose(lengths, 1, rtol=0, atol=1e-6) else matrix / lengths[:, None]


def find_nearest(
    queries: Floats, pool: Floats, k: int, excluded_indices: ExcludedIndices, device: str | None = None
) -> tuple[Indices, Floats]:
    """Return each query's `k` pool indices of highest inner product, and those products. Exact, in bounded memory."""
    if len(queries) * len(pool) >= MIN_GPU_SCORE_COUNT:
        from icl.models.device import resolve_device

        if (torch_device := resolve_device(device)).type == "cuda":
            return find_nearest_on_device(torch_device, queries, pool, k, excluded_indices)
    indices = np.empty((len(queries), k), dtype=np.intp)
    products = np.empty((len(queries), k), dtype=pool.dtype)
    chunk_size = max(1, MAX_SCORE_COUNT // len(pool))
    for start in range(0, len(queries), chunk_size):
        for query_index, scores in enumerate(queries[start : start + chunk_size] @ pool.T, start):
            indices[query_index] = select_top_indices(scores, k, excluded_indices[query_index])
            products[query_index] = scores[indices[query_index]]
    return indices, products


def find_nearest_on_device(
    device: "torch.device", queries: Floats, pool: Floats, k: int, excluded_indices: ExcludedIndices
) -> tuple[Indices, Floats]:
    """Run `find_nearest` on a GPU, where a full stable sort is cheap and breaks ties as `select_top_indices` does."""
    import torch

    pool_tensor = torch.tensor(pool, device=device)
    chunk_size = max(1, MAX_SCORE_COUNT // len(pool))
    results = []
    for start in range(0, len(queries), chunk_size):
        chunk = slice(start, start + chunk_size)
        scores = torch.tensor(queries[chunk], device=device, dtype=pool_tensor.dtype) @ pool_tensor.T
        if pairs := [(query, index) for query, excluded in enumerate(excluded_indices[chunk]) for index in excluded]:
            scores[tuple(torch.tensor(pairs, device=device).T)] = -torch.inf
        results.append([tensor[:, :k].clone() for tensor in scores.sort(dim=1, descending=True, stable=True)])
    products, indices = (torch.cat(tensors).cpu().numpy() for tensors in zip(*results, strict=True))
    return indices, products


def compute_relevance(query: Floats, demonstrations: Floats) -> float:
    """Return the mean cosine between the unit vectors `query` and `demonstrations`, or NaN if there are none."""
    return float(np.mean(demonstrations @ query)) if len(demonstrations) else math.nan


def compute_diversity(demonstrations: Floats) -> float:
    """Return one minus the mean cosine between pairs of the unit vectors `demonstrations`, or NaN without a pair."""
    cosines = (demonstrations @ demonstrations.T)[np.triu_indices(len(demonstrations), k=1)]
    return float(np.mean(1 - cosines)) if cosines.size else math.nan
