"""A table in memory. A *record* is one of its rows, as a dict of JSON values by column name."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl.errors import IclError
from icl.tasks.file_tasks.header import ColumnSelector, Row

Record = dict[str, Any]


@dataclass(frozen=True)
class RecordTable:
    path: Path
    """What messages call the table."""
    records: Sequence[Record]
    lines: Sequence[int] = ()
    """The line of each record in its file. By default, records are numbered from 1."""

    def read_columns(self, names: Sequence[str]) -> list[Row]:
        """Return the values of the columns `names` in every record, as text."""
        pairs = zip(self.lines or range(1, len(self.records) + 1), self.records, strict=True)
        return [(line, [format_value(record[name]) for name in names]) for line, record in pairs]


def parse_records(argument: str, rows: Any, names: Sequence[str]) -> RecordTable:
    """Copy `rows`, a DataFrame or mappings that the caller passed as `argument`. Each must have the columns `names`."""
    if hasattr(rows, "columns") and hasattr(rows, "itertuples"):
        ColumnSelector(Path(f"`{argument}`"), names).find_indices([*map(str, rows.columns)])
        rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise IclError(f"`{argument}` must be a DataFrame or a list of dicts, got {type(rows).__name__}.")
    records = []
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise IclError(f"`{argument}[{index}]` must be a dict, got {type(row).__name__}.")
        keys = [*map(str, row)]
        if not set(names) <= set(keys):
            key_indices = ColumnSelector(Path(f"`{argument}[{index}]`"), names).find_indices(keys)
            for key_index, name in zip(key_indices, names, strict=True):
                keys[key_index] = name
        records.append(dict(zip(keys, row.values(), strict=True)))
    text = json.dumps(records, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    return RecordTable(Path(f"`{argument}`"), json.loads(text, parse_constant=lambda _: None))


def format_value(value: Any) -> Any:
    """Return `value` as a string, or as a list of them."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return [format_value(item) for item in value]
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)  # Only NaN differs from itself.
