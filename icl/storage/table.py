"""A table of cached values, and the one loop that reads them and computes those that are missing."""

import itertools
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from icl.errors import IclError

Input = TypeVar("Input")
READ_CHUNK_SIZE = 500
MIN_WRITE_SECONDS = 1.0
"""A transaction waits for the disk, which can take longer than a GPU's batch."""


class Encoding(NamedTuple):
    """The conversion between a value and its stored bytes. `decode` raises `ValueError` on corrupt bytes."""

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


JSON = Encoding(lambda value: json.dumps(value).encode(), json.loads)


class Table(ABC):
    """Values by text key. The table's name and the key together must cover all that can change a value."""

    def __init__(self, location: str, encoding: Encoding) -> None:
        self.location = location
        self._encoding = encoding

    def read(self, keys: Iterable[str] | None = None) -> dict[str, Any]:
        """Return the values that exist for `keys`, or all values if `keys` is None."""
        entries = dict(self.read_bytes(keys))
        try:
            return {key: self._encoding.decode(value) for key, value in entries.items()}
        except ValueError as error:
            raise self.build_corruption_error(error) from error

    def write(self, values: Mapping[str, Any]) -> None:
        """Add or replace all of `values`, or none."""
        self.write_bytes({key: self._encoding.encode(value) for key, value in values.items()})

    def load_or_compute_all(
        self, inputs: Mapping[str, Input], compute_batches: Callable[[list[Input]], Iterable[Mapping[int, Any]]]
    ) -> dict[str, Any]:
        """Return the union of the batches of `load_or_compute`."""
        return {key: value for batch in self.load_or_compute(inputs, compute_batches) for key, value in batch.items()}

    def load_or_compute(
        self,
        inputs: Mapping[str, Input],
        compute_batches: Callable[[list[Input]], Iterable[Mapping[int, Any]]],
        is_usable: Callable[[Input, Any], object] = lambda *_: True,
    ) -> Iterator[dict[str, Any]]:
        """Yield batches of values by key: first the cached ones, then the others, each stored as it is computed.

        Args:
            inputs: what each key's value is computed from.
            compute_batches: takes the inputs that have no value, and yields batches of values by the input's index.
            is_usable: whether a cached value serves its input. If it does not, it is computed again.
        """
        missing = dict(inputs)
        keys = iter(inputs)
        while chunk := list(itertools.islice(keys, READ_CHUNK_SIZE)):
            if cached := {key: value for key, value in self.read(chunk).items() if is_usable(inputs[key], value)}:
                for key in cached:
                    del missing[key]
                yield cached
        missing_keys = list(missing)
        for batch in _merge_batches(compute_batches(list(missing.values())) if missing else ()):
            computed = {missing_keys[index]: value for index, value in batch.items()}
            self.write(computed)
            yield computed

    def build_corruption_error(self, cause: object) -> IclError:
        return IclError(
            f"{self.location} is damaged: {cause}. Delete that file, and only what it held will be measured again."
        )

    @abstractmethod
    def read_bytes(self, keys: Iterable[str] | None) -> Iterable[tuple[str, bytes]]: ...

    @abstractmethod
    def write_bytes(self, entries: Mapping[str, bytes]) -> None: ...


def _merge_batches(batches: Iterable[Mapping[int, Any]]) -> Iterator[dict[int, Any]]:
    """Yield the union of `batches` once in `MIN_WRITE_SECONDS`, and whatever remains before any error is raised."""
    merged: dict[int, Any] = {}
    deadline = time.monotonic() + MIN_WRITE_SECONDS
    try:
        for batch in batches:
            merged |= batch
            if time.monotonic() >= deadline:
                complete_batch, merged = merged, {}
                yield complete_batch
                deadline = time.monotonic() + MIN_WRITE_SECONDS
    finally:
        if merged:  # It is empty if the caller has closed this generator.
            yield merged


class NullTable(Table):
    """A table that keeps nothing."""

    def read_bytes(self, keys: Iterable[str] | None) -> Iterable[tuple[str, bytes]]:
        return []

    def write_bytes(self, entries: Mapping[str, bytes]) -> None:
        pass


class MemoryTable(Table):
    def __init__(self, entries: dict[str, bytes], encoding: Encoding) -> None:
        super().__init__("The in-memory cache", encoding)
        self._entries = entries

    def read_bytes(self, keys: Iterable[str] | None) -> Iterable[tuple[str, bytes]]:
        return [(key, self._entries[key]) for key in (self._entries if keys is None else keys) if key in self._entries]

    def write_bytes(self, entries: Mapping[str, bytes]) -> None:
        self._entries.update(entries)
