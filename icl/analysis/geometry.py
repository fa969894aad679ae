"""What LRPG knows of a task: the hull volume of its prompts, and the effect of diversity on it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from icl.analysis.correlation import correlate_with_score
from icl.arrays import Floats
from icl.hull import hull_log_volume
from icl.lrpg import adjust_scale, lrpg_direction
from icl.storage.rows import from_triangle


def unpack_trajectories(results: pd.DataFrame) -> Floats:
    """Return the rows' trajectories, with the shape (rows, layers + 1, layers + 1).

    Args:
        results: rows of one model that have a trajectory.

    Example:
        >>> results = icl.run_experiments("sst5", "random", queries=2, trajectories=2)
        >>> icl.analysis.unpack_trajectories(results).shape
        (2, 13, 13)
    """
    return np.array([*map(from_triangle, results["trajectory"])])


def compute_task_signals(results: pd.DataFrame, trajectories: int, dims: int) -> pd.DataFrame:
    """Return, by task, the mean `volume` and `tokens` of Random's prompts, and `r` between diversity and score.

    Args:
        results: rows of Random on each task, and of further samplers on the sources. `r` is NaN for any other task,
            and where it is undefined.
        trajectories: the number of prompts behind a volume.
        dims: the dimension of the hull.

    Example:
        >>> results = icl.run_experiments("sst5", ["random", "bm25", "topk", "dpp"], queries=50, trajectories=50)
        >>> icl.analysis.compute_task_signals(results, trajectories=50, dims=4).round(1)
              volume  tokens    r
        task
        sst5    23.2   240.5 -0.5
    """
    prompts = results[(results["sampler"] == "random") & (results["position"] < trajectories)]
    prompts = prompts.assign(
        volume=hull_log_volume(unpack_trajectories(prompts), dims), tokens=prompts["prompt_tokens"]
    )
    signals = prompts.groupby("task", sort=False)[["volume", "tokens"]].mean()
    sources = results[results.groupby("task")["sampler"].transform("nunique") > 1]
    return signals.assign(r=correlate_with_score(sources, "diversity")[0])


def choose_lrpg_directions(volumes: Iterable[float], effects: Iterable[float]) -> list[str]:
    """Return Algorithm 1's direction for each task, with the others as its reference pool. With none, it is "keep".

    Args:
        volumes: each task's mean log-volume.
        effects: the effect of diversity on each, of which only the sign counts. A task with 0 or NaN is in no
            reference pool.

    Example:
        >>> icl.analysis.choose_lrpg_directions([17.0, 17.2, 18.0, 18.1], [-1, -1, 1, 1])
        ['decrease', 'decrease', 'increase', 'increase']
    """
    entries = [(volume, int(np.sign(np.nan_to_num(effect)))) for volume, effect in zip(volumes, effects, strict=True)]
    directions: list[str] = []
    for target_index, (volume, _) in enumerate(entries):
        reference = [entry for index, entry in enumerate(entries) if index != target_index and entry[1]]
        directions.append(lrpg_direction(volume, reference) if reference else "keep")
    return directions


def list_query_signals(results: pd.DataFrame, scale: float, dims: int) -> pd.DataFrame:
    """Return, for each query, the `volume` and `log_tokens` of the DPP's prompt, and the query's scale effect, `gain`.

    Args:
        results: rows of TopK, of the DPP at ten times `scale`, and of the DPP at `scale` with trajectories.
        scale: the base scale.
        dims: the dimension of the hull.

    Example:
        >>> base = icl.run_experiments("sst5", "dpp", queries=20, trajectories=20)
        >>> others = icl.run_experiments("sst5", ["topk", "dpp(scale=0.5)"], queries=20)
        >>> import pandas as pd
        >>> len(icl.analysis.list_query_signals(pd.concat([base, others]), scale=0.05, dims=4))
        20
    """
    rows = results.set_index(["task", "position", "query"])
    is_dpp = rows["sampler"] == "dpp"
    prompts = rows[is_dpp & (rows["scale"] == scale)]
    diverse = rows[is_dpp & (rows["scale"] == adjust_scale(scale, "increase"))]
    nearest = rows[rows["sampler"] == "topk"]
    columns = {
        "volume": hull_log_volume(unpack_trajectories(prompts), dims),
        "log_tokens": np.log(prompts["prompt_tokens"]),
        "gain": diverse["normalized_logprob"] - nearest["normalized_logprob"],
    }
    return pd.DataFrame(columns, prompts.index).reset_index()
