"""How a user's file is read as a task."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from icl.errors import IclError, check_path
from icl.storage.format1 import serialize_record


def _parse_verbalizer(value: object) -> object:
    if not isinstance(value, str):
        return {str(key): word for key, word in value.items()} if isinstance(value, Mapping) else value
    return dict(pair.partition("=")[::2] for pair in value.split(","))


def _parse_absolute_path(path: Any) -> str:
    check_path("file", path)
    return str(Path(path).expanduser().absolute())


FilePath = Annotated[str, BeforeValidator(_parse_absolute_path)]
Columns = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str | int) else names)]
Verbalizer = Annotated[dict[str, Annotated[str, Field(min_length=1)]], BeforeValidator(_parse_verbalizer)]


def _check_encoding(name: str) -> str:
    try:
        b"a".decode(name, errors="ignore")
    except LookupError:
        raise IclError(f"Unknown encoding {name!r}. Give one such as utf-8, cp1251 or shift_jis.") from None
    return name


class RowOptions(BaseModel):
    """The columns of a user's rows, and their wording."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    input: Columns = Field(["input"], min_length=1, description="the column or columns that hold a row's input")
    output: str = Field("output", description="the column that holds its answer")
    kind: Literal["labels", "text"] | None = Field(None, description="what the answers are; by default it is inferred")
    choices: Columns = Field([], description="the columns that hold a row's options, or one that holds a list")
    words: Verbalizer = Field({}, description="the words that the model sees for labels, as in 0=bad,1=good")
    template: str | None = Field(None, description="the wording of a row, as in ``Ticket: {text}\\nTeam: {team}``")
    instruction: str = Field("", description="text to put before the demonstrations")
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = Field(
        None, description="the encoding of a text file that is not Unicode or Windows-1252"
    )
    sheet: str | None = Field(None, description="the sheet of a workbook, where several have the columns")


class FileSpec(RowOptions):
    file: FilePath
    test: FilePath | None = Field(None, description="a file of rows to evaluate on, with the same columns")
    leave_one_out: bool = False
    """Without a `test` file: whether every row is a query, or a third of the rows are kept out of the pool."""
    title: str | None = Field(None, description="the task's name in results; by default, that of the file")

    def serialize(self) -> str:
        """Return the task's name in stored records."""
        record = serialize_record("file_task", self.model_dump(exclude_defaults=True, exclude={"title"}))
        return json.dumps(record, separators=(",", ":"), ensure_ascii=False)

    def __hash__(self) -> int:
        return hash(self.serialize())

    def __str__(self) -> str:
        return self.title or Path(self.file).name
