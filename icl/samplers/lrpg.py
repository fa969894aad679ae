"""LRPG as a sampler: another sampler, with its diversity scale adjusted for a task."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

from pydantic import TypeAdapter, ValidationError

from icl.arrays import Indices
from icl.errors import IclError, get_first_line
from icl.hull import hull_log_volume
from icl.lrpg import adjust_scale, lrpg_direction
from icl.models.base import Model
from icl.models.capabilities import HiddenStateModel
from icl.models.checkpoint import Checkpoint
from icl.prompt import build_prompt
from icl.samplers.random import Random
from icl.storage.atomic_write import write_atomically
from icl.tasks.load import load_queries
from icl.tasks.task import Example, Task, check_task

log = logging.getLogger("icl")


@dataclass(frozen=True)
class ReferencePool:
    """Labeled source tasks, against which `LRPG` compares a new task's volume. `reference_pool` returns one.

    Args:
        model: the model that they were measured on.
        shots: demonstrations in each of their prompts.
        budget: the token limit of those prompts.
        dims: the dimension of the hull.
        entries: by task, its mean log-volume under Random demonstrations, and the sign of its correlation between
            diversity and score.

    Example:
        >>> icl.reference_pool().save("pool.json")
        >>> icl.ReferencePool.load("pool.json").shots
        8
    """

    model: Checkpoint
    shots: int
    budget: int
    dims: int
    entries: dict[str, tuple[float, int]]

    def save(self, path: str | Path) -> None:
        """Write the pool to `path` as JSON."""
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(TypeAdapter(ReferencePool).dump_json(self, indent=1))

    @classmethod
    def load(cls, path: str | Path) -> "ReferencePool":
        """Read the pool that `save` wrote to `path`."""
        try:
            return TypeAdapter(ReferencePool).validate_json(Path(path).expanduser().read_bytes())
        except (OSError, ValidationError) as error:
            raise IclError(f"Cannot read {path} as a reference pool: {get_first_line(error)}.") from error

    def _check_settings(self, model: Checkpoint | None, shots: int, budget: int) -> None:
        """Raise `IclError` if the settings differ: volumes of another model or prompt size are not comparable."""
        if model is None:
            raise IclError("`lm.checkpoint` is None, and LRPG needs it. Load the model with `icl.load_model`.")
        if (model.revision, shots, budget) != (self.model.revision, self.shots, self.budget):
            raise IclError(
                f"The reference pool is for {self.model.name} with {self.shots} shots in {self.budget} tokens, not "
                f"{model.name} with {shots} in {budget}. Build a matching one with "
                f"`icl.reference_pool(model={model.name!r}, shots={shots}, budget={budget}, measure=True)`."
            )


@runtime_checkable
class Scalable(Protocol):
    """A sampler with a diversity scale."""

    scale: float

    def with_scale(self, scale: float) -> Self: ...

    def select(self, texts: Iterable[str], k: int) -> Indices: ...


class LRPG:
    """Wraps a sampler, with its diversity scale multiplied by 10 or 0.1 as the volume of a task's prompts advises.

    The results are the attributes `volume`, `direction` and `scale`. If the volume cannot affect the direction,
    `default_reason` says why, and is otherwise None.

    Args:
        sampler: a sampler with a scale, such as `DPP`.
        task: the task to advise on. No query's answer is read.
        lm: a local causal model, from `load_model`.
        reference: labeled tasks on the same model, from `reference_pool`.
        shots: demonstrations in each prompt.
        budget: tokens for the demonstrations and the query.
        prompts: how many queries give the volume.
        reverse: whether to step the opposite way, which is the paper's control.
        queries: texts, or the path of an unlabeled file, in place of `task.queries`.

    Example:
        >>> task = icl.load_task("toy_commands", pool_size=12)
        >>> lm = icl.load_model("EleutherAI/gpt-neo-125m")
        >>> guided = icl.LRPG(icl.DPP(task.pool), task, lm, icl.reference_pool(), prompts=2)
        >>> guided.direction, guided.scale
        ('decrease', 0.005)
    """

    def __init__(
        self,
        sampler: Scalable,
        task: Task,
        lm: Model,
        reference: ReferencePool,
        *,
        shots: int = 8,
        budget: int = 1600,
        prompts: int = 50,
        reverse: bool = False,
        queries: Iterable[str | Example] | str | Path | None = None,
    ) -> None:
        check_task(task)
        if not isinstance(sampler, Scalable):
            raise IclError(f"{type(sampler).__name__} has no diversity scale for LRPG to set. Use `icl.DPP`.")
        if not isinstance(lm, HiddenStateModel):
            raise IclError(f"`lm` must be a local causal model with hidden states, got {type(lm).__name__}.")
        if prompts < 1:
            raise IclError(f"`prompts` must be >= 1, got {prompts}.")
        examples = (task.queries if queries is None else load_queries(task, queries))[:prompts]
        if not examples:
            raise IclError(f"There are no queries for {task.name!r}; LRPG needs a query to compute the hull volume.")
        reference._check_settings(lm.checkpoint, shots, budget)
        picks = Random(task.pool).select([query.key for query in examples], shots)
        texts = [
            build_prompt([task.pool[index] for index in indices], query, lm.codec, budget, layout=task.layout).text
            for indices, query in zip(picks, examples, strict=True)
        ]
        self.volume = float(hull_log_volume(lm.trajectories(texts), reference.dims).mean())
        entries = [entry for name, entry in reference.entries.items() if name != task.name]
        is_generation = task.kind == "generation"
        self.direction = lrpg_direction(self.volume, entries, is_generation) if entries else "decrease"
        self.default_reason = _explain_default(entries, is_generation)
        if self.default_reason:
            log.warning(f"LRPG's direction ({self.direction}) is a default, not a finding: {self.default_reason}.")
        self.scale = adjust_scale(sampler.scale, self.direction, reverse)
        self._sampler = sampler.with_scale(self.scale)

    def select(self, texts: Iterable[str], k: int) -> Indices:
        """Return `k` pool indices for each of `texts`, selected at the adjusted scale."""
        return self._sampler.select(texts, k)


def _explain_default(entries: list[tuple[float, int]], is_generation: bool) -> str | None:
    signs = {sign for _, sign in entries}
    if is_generation:
        return "the algorithm always decreases the scale for a generation task"
    if not signs:
        return "no task of the reference pool shows an effect of diversity"
    if len(signs) == 1:
        effect = "helps" if signs == {1} else "hurts"
        return f"diversity {effect} on all {len(entries)} tasks of the reference pool, so every volume gives the same"
    return None
