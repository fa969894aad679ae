"""The sources of benchmark records: the directory `ICL_DATA` if it is set, and otherwise a download."""

import gzip
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl.errors import IclError, get_first_line

Record = Mapping[str, Any]
Source = Callable[[str], Iterable[Record]]
"""Returns the records of a split: "train" for the pool, or "validation" for the queries."""
SMCALFLOW_URL = (
    "https://raw.githubusercontent.com/microsoft/task_oriented_dialogue_as_dataflow_synthesis/"
    "bbd16fe69687/datasets/SMCalFlow-2.0/valid.dataflow_dialogues.jsonl.zip"
)


@dataclass(frozen=True)
class Hub:
    """A dataset on the Hugging Face Hub that loads without a script."""

    path: str
    config: str | None = None
    validation: str = "validation"
    train: str = "train"
    pool_stride: int | None = None
    """If one split serves as both: every `pool_stride`-th record goes to the pool, and the others are queries."""

    def __call__(self, split: str) -> Iterable[Record]:
        import datasets

        name = self.validation if split == "validation" else self.train
        records: list[Record] = datasets.load_dataset(self.path, self.config, split=name).to_list()
        if stride := self.pool_stride:
            return [record for index, record in enumerate(records) if (index % stride == 0) == (split == "train")]
        return records


@dataclass(frozen=True)
class GitHub:
    """JSON Lines files `train.json` and `dev.json` in a directory of a repository, at one commit."""

    repository: str
    commit: str
    directory: str

    def __call__(self, split: str) -> Iterable[Record]:
        return map(json.loads, self.fetch_lines("dev.json" if split == "validation" else "train.json"))

    def fetch_lines(self, file_name: str) -> list[str]:
        import datasets

        url = f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.directory}/{file_name}"
        return list(datasets.load_dataset("text", data_files=url, split="train")["text"])


def fetch_smcalflow(split: str) -> Iterable[Record]:
    """Return the turns of every fifth dialogue as the queries, or those of the other dialogues as the pool."""
    import datasets

    with zipfile.ZipFile(datasets.DownloadManager().download(SMCALFLOW_URL)) as archive:
        name = min(name for name in archive.namelist() if name.endswith(".jsonl") and "__MACOSX" not in name)
        dialogues = [json.loads(line) for line in archive.read(name).splitlines() if line.strip()]
    selected = [dialogue for index, dialogue in enumerate(dialogues) if (index % 5 == 0) == (split == "validation")]
    turns = [turn for dialogue in selected for turn in dialogue["turns"] if not turn.get("skip")]
    return [{"user_utterance": turn["user_utterance"]["original_text"], "lispress": turn["lispress"]} for turn in turns]


def read_split(name: str, split: str, source: Source, remedy: str) -> list[Record]:
    """Return the records of `split` of the benchmark `name`. `remedy` ends the error message on failure."""
    if data_directory := os.environ.get("ICL_DATA"):
        path = Path(data_directory).expanduser() / name / f"{split}.jsonl.gz"
        try:
            with gzip.open(path, "rt", encoding="utf-8-sig") as file:
                return [_parse_line(text, line, path) for line, text in enumerate(file, start=1) if text.strip()]
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            raise IclError(
                f"Cannot read {path} as gzipped JSON Lines in UTF-8: {get_first_line(error)}. "
                f"Fix that file, unset ICL_DATA to download {name}, or {remedy}."
            ) from error
    try:
        return list(source(split))
    except Exception as error:  # `datasets` and its HTTP clients share no narrower base class.
        raise IclError(
            f"Cannot download {name}. Set ICL_DATA to a directory that contains {name}/train.jsonl.gz and "
            f"{name}/validation.jsonl.gz, or {remedy}. The download failed with: {get_first_line(error)}."
        ) from error


def _parse_line(text: str, line: int, path: Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise IclError(f"Line {line} of {path} is not JSON ({error.msg}). Put one record per line.") from error
