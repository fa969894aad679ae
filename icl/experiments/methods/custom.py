"""A user's own sampler: a class, a class in a file, or the file of a trained sampler."""

import inspect
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from icl.errors import IclError
from icl.experiments.methods.sampler import SelectionMethod
from icl.experiments.plan import Plan
from icl.models.executor import Executor
from icl.samplers.base import Sampler
from icl.samplers.custom import CustomSampler, import_class
from icl.samplers.trained import CEIL, EPR
from icl.storage.hashing import compute_file_hash, compute_hash
from icl.tasks.task import get_deduplication_key

if TYPE_CHECKING:
    from icl.experiments.planner import Planner

TRAINED_SUFFIX = ".safetensors"


@dataclass(frozen=True)
class CustomMethod(SelectionMethod):
    """Its rows are stored under their picks, so an edit to the sampler never gets stale rows."""

    options_json: str
    factory: Callable[..., Any] = field(compare=False)
    path: Path | None = None
    training_input_hashes: frozenset[str] = frozenset()
    """The inputs that a trained sampler saw in training. They are excluded from its evaluation."""

    is_custom: ClassVar[bool] = True

    def get_settings(self) -> dict[str, Any]:
        options = json.loads(self.options_json)
        return {"sampler": self.name, "seed": options.pop("seed", None), "sampler_options": options or None}

    def build_sampler(self, plan: Plan, executor: Executor) -> Sampler:
        return CustomSampler(plan.task.pool, self.factory, str(self), keep_repeats=plan.config.keep_repeats)

    def load_rows(self, plan: Plan, planner: "Planner") -> None:
        queries = plan.queries[: len(plan.query_ids)]
        sampler = self.build_sampler(plan, planner.executor)
        start_time = time.perf_counter()
        picks = plan.select_demonstrations(sampler, queries)
        plan.selection_seconds = (time.perf_counter() - start_time) / max(1, len(queries))
        plan.picks = dict(zip(plan.query_ids, picks, strict=True))
        for query in queries:
            if compute_hash(get_deduplication_key(query.key)) in self.training_input_hashes:
                plan.data.exclude_query(query, "the saved sampler was trained on it.")
        plan.load_rows(planner.compute_id(plan.config, plan.data, compute_file_hash(self.path) if self.path else None))

    def __str__(self) -> str:
        return self.name.rpartition(":")[2]


def is_custom_name(name: str) -> bool:
    return ":" in name or name.endswith(TRAINED_SUFFIX)


def build_custom_method(sampler: str | type, options: dict[str, Any], seed: int | None) -> CustomMethod:
    """Return the method for a class, for `mine.py:Mine` or for `mine.safetensors`.

    `options` are keywords of the class. `seed` is passed too, if the class has a parameter of that name.
    """
    path = None
    input_hashes: list[str] = []
    factory: Callable[..., Any]
    if isinstance(sampler, type):
        name = f"{sampler.__module__}:{sampler.__name__}"
        factory = sampler
    else:
        path, title = _find_sampler_file(sampler)
        name = f"{path}:{title}"
        if path.suffix == TRAINED_SUFFIX:
            from icl.samplers.trained_weights import Trained

            trained = Trained.load(path)
            factory = partial(CEIL if trained.report.scale else EPR, trained=trained, keep_repeats=True)
            input_hashes = trained.report.input_hashes
        else:
            factory = import_class(path, title)
    signature = inspect.signature(factory)
    if seed is not None and "seed" in signature.parameters:
        options = {"seed": seed} | options
    try:
        signature.bind("pool", **options)
    except TypeError as error:
        raise IclError(f"Cannot call {name.rpartition(':')[2]} with the pool and {options}: {error}.") from None
    options_json = json.dumps(options, sort_keys=True, default=repr)
    return CustomMethod(name, options_json, partial(factory, **options), path, frozenset(input_hashes))


def _find_sampler_file(name: str) -> tuple[Path, str]:
    """Return the absolute path of the file that `name` denotes, and the sampler's title."""
    file, _, title = (name, "", Path(name).stem) if name.endswith(TRAINED_SUFFIX) else name.rpartition(":")
    path = Path(file).expanduser().absolute()
    if not path.is_file() or path.suffix not in (".py", TRAINED_SUFFIX):
        raise IclError(
            f"Cannot find the sampler {name!r}. Give a Python file and a class in it, as in mine.py:Mine, or a "
            "file that `Trained.save` wrote."
        )
    return path, title
