"""The one table formatter. Numbers stay numbers up to here, and in the CSV download; text always stays text."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pandas as pd

from icl.reporting.text import format_interval, format_number

DEFAULT_FORMAT = ".1f"
MAX_UNFOLDED_ROWS = 12
_INTERVAL_SUFFIXES = {"estimate": "", "ci_low": "_low", "ci_high": "_high"}
_UNBREAKABLE = re.compile(r"\[[-+\d.]+, [-+\d.]+\]|^\w{1,6}-\w{1,6}$")
"""An interval, or a short name with a hyphen."""

TableData = pd.DataFrame | Mapping[str, Any]


def flatten_columns(data: TableData) -> pd.DataFrame:
    """Return one frame in which an interval is the columns `name`, `name_low` and `name_high`."""
    if isinstance(data, pd.DataFrame):
        return data.rename(columns={name: f"estimate{suffix}" for name, suffix in _INTERVAL_SUFFIXES.items()})
    columns: dict[str, Any] = {}
    for name, values in data.items():
        if isinstance(values, pd.DataFrame):
            columns |= {f"{name}{suffix}": values[column] for column, suffix in _INTERVAL_SUFFIXES.items()}
        else:
            columns[name] = values
    return pd.DataFrame(columns, index=next(iter(columns.values())).index)


@dataclass(frozen=True, repr=False)
class Table:
    """The named index levels of `data` label the rows. `Page.show_table` describes the other fields."""

    data: pd.DataFrame
    caption: str
    formats: str | Mapping[str, str] = DEFAULT_FORMAT
    pivot: str | None = None
    anchor: str = "table"
    """The table's id on its page. A row's id is this, a hyphen and its index."""
    hidden_columns: Sequence[str] = ()
    """The columns that only the CSV has."""

    def find_row(self, text: str) -> str | None:
        """Return the id of the first row with a cell that shows the number or interval `text`, if there is one."""
        pattern = re.compile(rf"(?:^|[(;] ?){re.escape(text)}(?:$|[);]| \()")
        rows = enumerate(self.cells.to_numpy())
        return next((f"{self.anchor}-{index}" for index, cells in rows if any(map(pattern.search, cells))), None)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The text of each cell, the labels of the rows included."""
        bounds = {f"{name}{suffix}" for name in self.data for suffix in ("_low", "_high")}
        names = [name for name in self.data if name not in bounds and name not in self.hidden_columns]
        cells = pd.DataFrame({name: self._format_column(name) for name in names})
        if self.pivot:
            joined = cells.apply(_join_cells, axis="columns")
            order = joined.index.unique(self.pivot)
            cells = joined.unstack(self.pivot).reindex(joined.droplevel(self.pivot).index.unique(), columns=order)
            cells = cells.fillna("").rename(columns=_format_label)
        labels = cells.index.to_frame(index=False).astype(object).map(_format_label) if any(cells.index.names) else None
        if labels is not None and labels.shape[1] > 1:
            outer = labels.iloc[:, 0]
            labels.iloc[:, 0] = outer.mask(outer == outer.shift(), "")
        return pd.concat([labels, cells.reset_index(drop=True)], axis="columns").rename_axis(columns=None)

    def format_csv(self) -> str:
        frame = self.data.reset_index(drop=not any(self.data.index.names))
        frame = frame.map(_disable_formula).rename(columns=_disable_formula)
        return frame.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")  # A lone \r is then quoted too.

    def __repr__(self) -> str:
        """The complete table, which nbval compares."""
        return f"{self.caption}\n{self.cells.to_string(index=False)}"

    def _repr_html_(self) -> str:
        cells = self.cells
        files = {
            "CSV": ("csv", "\ufeff" + self.format_csv()),
            "LaTeX": ("tex", cells.to_latex(index=False, escape=True)),
        }
        links = " ".join(
            f'<a download="{self.anchor}.{suffix}" href="data:text/plain,{quote(text, errors="replace")}">{name}</a>'
            for name, (suffix, text) in files.items()
        )
        caption = f'{html.escape(self.caption)} <span class="icl-files">{links}</span>'
        head = "".join(f"<th>{html.escape(str(name))}</th>" for name in cells)
        body = "".join(
            f'<tr id="{self.anchor}-{index}">{"".join(map(_format_cell, row))}</tr>'
            for index, row in enumerate(cells.to_numpy())
        )
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        if len(cells) > MAX_UNFOLDED_ROWS:
            table = f"<details><summary>Show the {len(cells)} rows</summary>{table}</details>"
        content = f"<figcaption>{caption}</figcaption>{table}"
        return f'<figure class="icl-table mathjax_ignore tex2jax_ignore">{content}</figure>'

    def _format_column(self, name: Any) -> "pd.Series[str]":
        column = self.data[name]
        spec = self.formats if isinstance(self.formats, str) else self.formats.get(name, DEFAULT_FORMAT)
        if f"{name}_low" in self.data:
            intervals = self.data[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
            return pd.Series([format_interval(interval, spec) for interval in intervals], column.index, dtype=str)
        if pd.api.types.is_float_dtype(column):
            return pd.Series([format_number(value, spec) for value in column], column.index, dtype=str)
        return pd.Series(column.astype(object).fillna("n/a").map(str), dtype=str)


def _format_cell(text: str) -> str:
    markup = _UNBREAKABLE.sub(r'<span class="icl-whole">\g<0></span>', html.escape(text))
    return f"<td>{markup}</td>".replace("\n", "<br>")


def _join_cells(cells: "pd.Series[str]") -> str:
    first, *others = cells
    others = [text for text in others if text not in ("", "n/a")]
    return f"{first} ({'; '.join(others)})" if others else str(first)


def _format_label(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _disable_formula(value: Any) -> Any:
    """A spreadsheet would evaluate text that starts like a formula, so such text gets an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "@", "-")) else value
