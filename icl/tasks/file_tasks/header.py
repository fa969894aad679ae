"""Selection of columns by name, ignoring case, spaces and any rows above the header."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icl.errors import IclError, suggest_name
from icl.tasks.task import normalize_case

HEADER_SEARCH_ROW_COUNT = 50
Row = tuple[int, Sequence[Any]]
"""A row's line number as the user sees it, and its values."""


@dataclass(frozen=True)
class ColumnSelector:
    path: Path
    names: Sequence[str]
    header: list[str] = field(default_factory=list)
    """All of the table's column names, once `find_indices` has seen them."""

    def find_header(self, rows: Iterable[Row]) -> Row | None:
        """Return the first of `rows` that has all of `names`."""
        first_rows = itertools.islice(rows, HEADER_SEARCH_ROW_COUNT)
        return next((row for row in first_rows if not self.find_missing_names(row[1])), None)

    def find_missing_names(self, header: Iterable[str]) -> list[str]:
        present = set(map(normalize_case, header))
        return [name for name in self.names if normalize_case(name) not in present]

    def select_values(self, rows: Iterator[Row]) -> list[Row]:
        """Return the values of `names` in each row below the header, except blank rows and repeated headers."""
        first_rows = list(itertools.islice(rows, HEADER_SEARCH_ROW_COUNT))
        if not (header_row := self.find_header(first_rows)):
            raise self.build_missing_column_error([values for _, values in first_rows[:5]])
        header_line, header = header_row
        indices = self.find_indices(header)
        width = max(index for index, name in enumerate(header) if name.strip()) + 1
        selected: list[Row] = []
        for line, values in itertools.chain(first_rows, rows):
            if line <= header_line or values == header or not "".join(values).strip():
                continue
            if len(values) > width and "".join(values[width:]).strip():
                raise IclError(
                    f"Line {line} of {self.path} has {len(values)} values under {width} column names. A value that "
                    "contains the delimiter must be in double quotes, and each column needs a name."
                )
            selected.append((line, [values[index] if index < len(values) else "" for index in indices]))
        return selected

    def find_indices(self, header: Sequence[str]) -> list[int]:
        if self.find_missing_names(header):
            raise self.build_missing_column_error([header])
        normalized = [normalize_case(name) for name in header]
        for name in self.names:
            if normalized.count(normalize_case(name)) > 1:
                raise IclError(f"{self.path} has two columns named {name!r}, ignoring case and spaces. Rename one.")
        self.header[:] = self.header or header
        return [normalized.index(normalize_case(name)) for name in self.names]

    def build_missing_column_error(self, candidates: Sequence[Sequence[str]]) -> IclError:
        """Describe the likeliest header of `candidates`: the first with the most of `names`, then the most columns."""
        headers = [[name.strip() for name in candidate if name.strip()] for candidate in candidates]
        expected = set(map(normalize_case, self.names))
        header = max(headers, key=lambda names: (len(expected & {*map(normalize_case, names)}), len(names)), default=[])
        if not header:
            return IclError(f"{self.path} is empty.")
        missing = self.find_missing_names(header)[0]
        return IclError(
            f"{self.path} has no column {missing!r}.{suggest_name(missing, header)} It needs a header that names its "
            f"columns, and has: {', '.join(repr(name[:30]) for name in header[:20])}."
        )
