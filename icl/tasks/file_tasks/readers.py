"""Readers of a user's file. Values are text, with no type inference: `NA` is not null, and `007` is not 7."""

import codecs
import csv
import gzip
import io
import json
import logging
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from icl.errors import IclError, get_first_line
from icl.tasks.file_tasks.header import HEADER_SEARCH_ROW_COUNT, ColumnSelector, Row
from icl.tasks.file_tasks.records import RecordTable, format_value
from icl.tasks.file_tasks.workbook_size import check_sheet_extents
from icl.tasks.task import normalize_case

log = logging.getLogger("icl")
MAX_UNCOMPRESSED_BYTES = 1_000_000_000
MAX_COMPRESSION_RATIO = 100
RATIO_EXEMPT_BYTES = 50_000_000
"""`MAX_COMPRESSION_RATIO` applies only above this uncompressed size."""
MAX_LINE_COUNT = 10_000_000
MAX_VALUE_LENGTH = 100_000
DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"
_NON_WHITESPACE = re.compile(r"\S")


@dataclass(frozen=True)
class TableFile:
    path: Path
    encoding: str | None = None
    sheet: str | None = None

    def read_columns(self, names: Sequence[str]) -> list[Row]:
        """Return the values of the columns `names` in each non-blank row. A value is a string or a list of them."""
        return self._read_selected(ColumnSelector(self.path, names))

    def read_records(self, names: Sequence[str]) -> "RecordTable":
        """Return the columns `names`, and every other column that has a name of its own and holds text or numbers."""
        selector = ColumnSelector(self.path, names)
        rows = self._read_selected(selector)
        name_counts = Counter(map(normalize_case, [*selector.header, *names]))
        if other_names := [
            name.strip() for name in selector.header if name.strip() and name_counts[normalize_case(name)] == 1
        ]:
            with suppress(IclError):
                rows = self.read_columns([*names, *other_names])
                names = [*names, *other_names]
        return RecordTable(
            self.path, [dict(zip(names, values, strict=True)) for _, values in rows], [line for line, _ in rows]
        )

    def _read_selected(self, selector: ColumnSelector) -> list[Row]:
        readers = dict.fromkeys([".csv", ".tsv", ".txt", ".tab"], self._read_delimited)
        readers |= dict.fromkeys([".json", ".jsonl", ".ndjson"], self._read_json)
        readers |= dict.fromkeys([".xlsx", ".xlsm"], self._read_workbook) | {".parquet": self._read_parquet}
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        if suffix not in readers:
            raise IclError(f"Cannot infer the format of {self.path}. Its name must end in one of {', '.join(readers)}.")
        try:
            self._check_size(self.path.stat().st_size)
            return readers[suffix](selector)
        except OSError as error:
            raise IclError(f"Cannot read {self.path}: {get_first_line(error)}.") from error
        except RecursionError:
            raise IclError(f"{self.path} has a value that is nested too deeply. Flatten it.") from None

    def _read_text(self) -> str:
        """Return the file's text. Decoding is strict, in the named encoding or else in `_choose_encoding`'s."""
        data = self._read_bytes()
        encoding = self.encoding or _choose_encoding(data)
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = len((data[: error.start].decode(encoding, errors="replace") + ".").splitlines())
            raise IclError(
                f"Line {line} of {self.path} has the byte 0x{data[error.start]:02X}, which is not valid {encoding}. "
                "Correct that line, or give the file's `encoding`."
            ) from None
        if "\0" in text:
            raise IclError(
                f"{self.path} contains null bytes, so it is not text, or is UTF-16 with no byte order mark. Save it as "
                "UTF-8, or give its `encoding`."
            )
        if max(text.count("\n"), text.count("\r")) > MAX_LINE_COUNT:
            raise IclError(f"{self.path} has over {MAX_LINE_COUNT:,} lines, which is the limit. Use a sample of it.")
        if encoding == "windows-1252" and not self.encoding:
            log.warning(f"{self.path.name} is not UTF-8, and is read as Windows-1252. Set `encoding` to override.")
        return text

    def _read_bytes(self) -> bytes:
        try:
            if self.path.suffix.lower() != ".gz":
                self._check_size(self.path.stat().st_size)
                return self.path.read_bytes()
            with gzip.open(self.path) as file:
                data = file.read(self._get_size_limit() + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise IclError(f"Cannot read {self.path}: {get_first_line(error)}.") from error
        self._check_size(len(data))
        return data

    def _decode_json_values(self) -> list[Row]:
        """Return the top-level values of a JSON or JSON Lines file, one per row. Numbers stay strings."""
        text = self._read_text()
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None).raw_decode
        values: list[Row] = []
        end = 0
        line = 1
        try:
            while start := _NON_WHITESPACE.search(text, end):
                line += text.count("\n", end, start.start())
                value, end = decode(text, start.start())
                values.append((line, [value]))
        except (json.JSONDecodeError, RecursionError) as error:
            raise IclError(f"{self.path} is not JSON or JSON Lines: {get_first_line(error)}.") from None
        return values

    def read_json_records(self, names: Sequence[str] = ()) -> list[tuple[int, Any]]:
        """Return each record with its line number, or with its index from 1 if the file is one JSON array.

        An object without the keys `names` stands for its only array, as in {"data": [...]}.
        """
        records = [(line, value) for line, (value,) in self._decode_json_values()]
        root = records[0][1] if len(records) == 1 else None
        if isinstance(root, dict) and ColumnSelector(self.path, names).find_missing_names(root):
            arrays = [value for value in root.values() if isinstance(value, list)]
            root = arrays[0] if len(arrays) == 1 else root
        return list(enumerate(root, start=1)) if isinstance(root, list) else records

    def _get_size_limit(self) -> int:
        return min(MAX_UNCOMPRESSED_BYTES, max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * self.path.stat().st_size))

    def _check_size(self, uncompressed_bytes: int) -> None:
        if uncompressed_bytes > (limit := self._get_size_limit()):
            raise IclError(
                f"{self.path} has over {limit / 1e6:,.0f} MB uncompressed, which is the limit for a file of its "
                "size. Use a sample of it."
            )

    def _read_delimited(self, selector: ColumnSelector) -> list[Row]:
        data = self._read_text().encode(errors="replace")  # A StringIO would take four bytes a character.

        def parse_rows(delimiter: str, **options: Any) -> Iterator[Row]:
            lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **options)
            line = 1
            try:
                for row in reader:
                    yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                if "limit" in str(error):
                    raise IclError(
                        f"Line {line} of {self.path} has a value of over {MAX_VALUE_LENGTH:,} characters, or a quote "
                        "that is never closed."
                    ) from None
                raise IclError(
                    f"Cannot read the row at line {line} of {self.path}: {error}. A value that starts with a quote "
                    "must end with one, and quotes inside it are doubled."
                ) from None

        samples = {delimiter: list(islice(parse_rows(delimiter), HEADER_SEARCH_ROW_COUNT)) for delimiter in DELIMITERS}
        headers = {delimiter: selector.find_header(sample) for delimiter, sample in samples.items()}
        widths = {delimiter: len(header[1]) for delimiter, header in headers.items() if header}
        if not widths:
            raise selector.build_missing_column_error([row for sample in samples.values() for _, row in sample[:5]])
        delimiter = max(widths, key=widths.__getitem__) if max(widths.values()) > 1 else NO_DELIMITER
        try:
            return selector.select_values(parse_rows(delimiter, strict=True))
        except IclError:
            if delimiter not in ("\t", NO_DELIMITER):
                raise
            return selector.select_values(
                parse_rows(delimiter, quoting=csv.QUOTE_NONE)
            )  # Many tools never quote these.

    def _read_workbook(self, selector: ColumnSelector) -> list[Row]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with zipfile.ZipFile(self.path) as archive:
                self._check_size(sum(part.file_size for part in archive.infolist()))
                check_sheet_extents(self.path, archive)
            with CalamineWorkbook.from_path(self.path) as book:
                names = book.sheet_names
                if self.sheet:
                    names = [name for name in names if normalize_case(name) == normalize_case(self.sheet)]
                if not names:
                    raise IclError(f"{self.path} has no sheet {self.sheet!r}. It has: {', '.join(book.sheet_names)}.")
                sheets = {
                    name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                    for name in names
                }
        except (zipfile.BadZipFile, CalamineError) as error:
            raise IclError(f"Cannot read {self.path} as a workbook: {get_first_line(error)}.") from error

        def parse_rows(name: str) -> Iterator[Row]:
            for line, row in enumerate(sheets[name], start=1):  # A sheet stores 7 as the float 7.0.
                values = (int(value) if isinstance(value, float) and value.is_integer() else value for value in row)
                yield line, list(map(format_value, values))

        matching = [name for name in names if selector.find_header(parse_rows(name))]
        if len(matching) > 1:
            raise IclError(f"The sheets {', '.join(matching)} of {self.path} all have those columns. Name a `sheet`.")
        return selector.select_values(parse_rows((matching or names)[0]))

    def _read_parquet(self, selector: ColumnSelector) -> list[Row]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self.path) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                self._check_size(sum(group.total_byte_size for group in groups))
                names = [file.schema_arrow.names[index] for index in selector.find_indices(file.schema_arrow.names)]
                table = file.read(list(dict.fromkeys(names)))
            columns = [map(format_value, _cast_to_string(table[name]).to_pylist()) for name in names]
        except pa.ArrowException as error:
            raise IclError(f"Cannot read {self.path} as Parquet: {get_first_line(error)}.") from error
        return [(line, row) for line, row in enumerate(zip(*columns, strict=True), start=1) if any(row)]

    def _read_json(self, selector: ColumnSelector) -> list[Row]:
        records = self.read_json_records(selector.names)
        for line, record in records:
            if not isinstance(record, dict):
                raise IclError(f"Record {line} of {self.path} is not an object. Each must map column names to values.")
        schemas = dict.fromkeys(tuple(record) for _, record in records)
        selector.find_indices(list({normalize_case(key): key for schema in schemas for key in schema}.values()))
        keys = {}
        for schema in schemas:  # Records may spell their keys differently, or omit some.
            header = [*schema, *set(map(normalize_case, selector.find_missing_names(schema)))]
            keys[schema] = [header[index] for index in selector.find_indices(header)]
        rows = ((line, [format_value(record.get(key)) for key in keys[tuple(record)]]) for line, record in records)
        return [(line, row) for line, row in rows if any(row)]


def _choose_encoding(data: bytes) -> str:
    """Return UTF-16 after its byte order mark, else UTF-8, unless most of the other characters are invalid in it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    text = data.decode(errors="surrogateescape")
    invalid_count = len(data) - len(text.encode(errors="ignore"))
    non_ascii_count = len(text) - len(text.encode("ascii", errors="ignore"))
    return "windows-1252" if invalid_count > non_ascii_count / 2 and text[0] != "\ufeff" else "utf-8"


def _cast_to_string(column: Any) -> Any:
    """Cast bytes, which older writers use for text, and floats, which pandas uses for integers with nulls."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
    is_bytes = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return column.cast(pa.large_string()) if is_bytes else column
