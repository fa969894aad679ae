"""The columns of a row, which are the same in the working store and in the published files."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from icl.arrays import Floats
from icl.coe import compute_coordinates

Row = dict[str, Any]

SCHEMA = pa.schema(
    {
        "cell": pa.string(),
        "query": pa.string(),
        "position": pa.int32(),
        "picks": pa.list_(pa.int32()),
        "relevance": pa.float32(),
        "diversity": pa.float32(),
        "gold_share": pa.float32(),
        "prompt_tokens": pa.int32(),
        "correct": pa.bool_(),
        "gold_logprob": pa.float32(),
        "gold_tokens": pa.int32(),
        "gold": pa.int32(),
        "prediction": pa.int32(),
        "logprobs": pa.list_(pa.float32()),
        "lengths": pa.list_(pa.int32()),
        "prompt_logprob": pa.float32(),
        "output": pa.string(),
        "abandoned": pa.bool_(),
        "bleu_counts": pa.list_(pa.int32()),
        "trajectory": pa.list_(pa.float32()),
        "rand_mc": pa.list_(pa.float32()),
        "weights": pa.string(),
        "answered": pa.bool_(),
        "reasoning_truncated": pa.bool_(),
        "options": pa.int32(),
        "generated_tokens": pa.int32(),
        "selected": pa.list_(pa.int32()),
        "conclusions": pa.list_(pa.list_(pa.int32())),
        "marks": pa.list_(pa.list_(pa.bool_())),
        "generated": pa.list_(pa.list_(pa.int32())),
        "seconds": pa.float32(),
        "selection_seconds": pa.float32(),
        "run": pa.string(),
    }
)
"""`book/manual/rows.md` says what each column means."""
RUN_COLUMNS = ["seconds", "selection_seconds", "run"]
"""The columns that describe a measurement, and differ each time that a row is measured."""


def to_triangle(trajectory: Floats) -> list[float]:
    """Return a trajectory as the column `trajectory` holds it: the lower triangle of its coordinates, in float32."""
    values: list[float] = compute_coordinates(trajectory)[np.tril_indices(len(trajectory))].astype(np.float32).tolist()
    return values


def from_triangle(values: ArrayLike) -> Floats:
    """Return a stored trajectory, of shape (layers + 1, layers + 1). It has every length and angle of the original.

    Args:
        values: one entry of the column `trajectory`.

    Example:
        >>> results = icl.run_experiments("sst5", "random", queries=1, trajectories=1)
        >>> icl.from_triangle(results["trajectory"].iloc[0]).shape
        (13, 13)
    """
    point_count = int(np.sqrt(2 * np.size(values)))
    points = np.zeros((point_count, point_count))
    points[np.tril_indices(point_count)] = values
    return points


def build_table(rows: Iterable[Row]) -> pa.Table:
    rows = list(rows)
    if unknown_columns := set().union(*rows) - set(SCHEMA.names):  # pyarrow would drop them silently.
        raise KeyError(f"Format 1 has no columns {sorted(unknown_columns)}.")
    return pa.Table.from_pylist(rows, schema=SCHEMA)
