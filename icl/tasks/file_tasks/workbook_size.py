"""The check that a sheet fits in memory. The reader allocates every cell of the rectangle around its values."""

import re
import zipfile
from pathlib import Path

from icl.errors import IclError

MAX_EMPTY_CELL_COUNT = 2_000_000
CHUNK_BYTES = 2**22
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def check_sheet_extents(path: Path, archive: zipfile.ZipFile) -> None:
    """Raise `IclError` if a sheet of `archive` has an outlying cell far from its data."""
    for name in archive.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        cell_count = last_row = 0
        columns = {b"A"}
        with archive.open(name) as sheet:
            remainder = b""
            while chunk := sheet.read(CHUNK_BYTES):
                xml, _, remainder = (remainder + chunk).rpartition(b">")
                if cells := _FILLED_CELL.findall(xml + b">"):
                    cell_count += len(cells)
                    last_row = max(last_row, *(int(row) for _, row in cells))
                    columns.update(column for column, _ in cells)
        last_column = max(columns, key=_parse_column)
        if last_row * _parse_column(last_column) > MAX_EMPTY_CELL_COUNT + 10 * cell_count:
            raise IclError(
                f"A sheet of {path} has {cell_count:,} values, yet reaches column {last_column.decode()} and row "
                f"{last_row:,}. Delete the outlying cells (Ctrl+End goes to the last one), or save the data as CSV."
            )


def _parse_column(letters: bytes) -> int:
    """Return 1 for A, 26 for Z and 27 for AA."""
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
