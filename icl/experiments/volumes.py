"""The column `rand_mc`. It follows from a row's trajectory with no model, but slowly, so it is cached."""

from collections.abc import Iterable, Iterator

from icl.experiments.plan import Plan
from icl.progress import track_batches
from icl.storage import versions
from icl.storage.cache import Cache
from icl.storage.hashing import compute_hash
from icl.storage.rows import from_triangle

RAND_MC_DIMS = (4, 5, 6)
BATCH_SIZE = 10


def add_rand_mc_volumes(plans: Iterable[Plan], cache: Cache) -> None:
    """Fill the column in the rows that exist and need it."""
    rows = [
        plan.rows.get(query_id, {})
        for plan in plans
        if plan.request.needs_rand_mc
        for query_id in plan.query_ids[: plan.request.trajectory_count]
    ]
    rows = [row for row in rows if row.get("trajectory") and not row.get("rand_mc")]
    keys = [compute_hash(versions.PROTOCOL, row["trajectory"]) for row in rows]
    volumes = cache.get_table("volumes", "rand_mc").load_or_compute_all(
        {key: row["trajectory"] for key, row in zip(keys, rows, strict=True)},
        lambda triangles: track_batches(_compute_batches(triangles), len(triangles), "Rand-MC volumes"),
    )
    for key, row in zip(keys, rows, strict=True):
        row["rand_mc"] = volumes[key]


def _compute_batches(triangles: list[list[float]]) -> Iterator[dict[int, list[float]]]:
    from icl.hull import rand_mc_log_volume

    for start in range(0, len(triangles), BATCH_SIZE):
        yield {
            index: [rand_mc_log_volume([from_triangle(triangle)], dims).item() for dims in RAND_MC_DIMS]
            for index, triangle in enumerate(triangles[start : start + BATCH_SIZE], start)
        }
