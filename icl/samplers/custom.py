"""A custom sampler, whose output is validated before it is used."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from icl.arrays import Indices
from icl.errors import IclError, check_name, get_first_line
from icl.samplers.base import ExcludedIndices, Sampler
from icl.storage.hashing import compute_hash
from icl.tasks.task import Example


class CustomSampler(Sampler):
    """Wraps `factory(pool)`, an object with `select(texts, k)`. `title` names it in error messages."""

    def __init__(
        self,
        pool: Sequence[Example],
        factory: Callable[[list[Example]], Any],
        title: str,
        *,
        keep_repeats: bool = False,
    ) -> None:
        super().__init__(pool, keep_repeats=keep_repeats)
        self._title = title
        with _report_errors(title):
            self._sampler = factory(list(pool))

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        picks = self._select_and_validate(texts, k)
        for text_index, excluded in enumerate(excluded_indices):
            if set(excluded) & set(picks[text_index].tolist()):  # It selected the query itself. Take the next best.
                (candidates,) = self._select_and_validate([texts[text_index]], k + len(excluded))
                picks[text_index] = [index for index in candidates if index not in excluded][:k]
        return picks

    def _select_and_validate(self, texts: list[str], k: int) -> Indices:
        with _report_errors(self._title):
            selections = [list(indices) for indices in self._sampler.select(list(texts), k)]
        if len(selections) != len(texts) or any(len(indices) != k for indices in selections):
            raise IclError(f"{self._title}.select must return {k} pool indices for each of {len(texts)} texts.")
        picks = np.array(selections)
        if picks.ndim != 2 or picks.dtype.kind not in "iu" or picks.min() < 0 or picks.max() >= len(self.keys):
            raise IclError(f"{self._title}.select must return integers from 0 to {len(self.keys) - 1}.")
        if (np.diff(np.sort(picks, axis=1), axis=1) == 0).any():
            raise IclError(f"{self._title}.select returned an index twice for one text. They must be distinct.")
        return picks


def import_class(path: Path, class_name: str) -> Any:
    """Return `class_name` from the Python file at `path`. Cached bytecode is bypassed: it can miss a recent edit."""
    module = ModuleType(f"icl_sampler_{compute_hash(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))  # It may import modules from its directory.
    try:
        with _report_errors(class_name):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.pop()
    class_names = [name for name, value in vars(module).items() if callable(value)]
    return getattr(module, check_name("class", class_name, class_names))


@contextmanager
def _report_errors(title: str) -> Iterator[None]:
    try:
        yield
    except IclError:
        raise
    except Exception as error:  # A user's code may raise anything.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise IclError(
            f"The sampler {title} failed in {Path(frame.filename).name}, line {frame.lineno}: "
            f"{type(error).__name__}: {get_first_line(error)}."
        ) from error
