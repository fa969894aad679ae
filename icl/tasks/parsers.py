"""Parsers of the answers, choices and rationales in each benchmark's records."""

import ast
import re
from collections.abc import Callable

from icl.tasks.answers.statements import find_boxes
from icl.tasks.sources import Record

Answers = tuple[list[str], list[str]]
"""The gold answers, of which demonstrations show the first, and the choices."""


class LabelParser:
    """Parses the column `label` as an index into `words`, or `text_column`, if given, as one of `words`."""

    def __init__(self, *words: str, text_column: str | None = None) -> None:
        self.words = words
        self._text_column = text_column

    def __call__(self, record: Record) -> Answers:
        index = self.words.index(record[self._text_column]) if self._text_column else record["label"]
        return [dict(enumerate(self.words))[index]], list(self.words)  # A dict rejects a negative index.


def select_column(column: str) -> Callable[[Record], Answers]:
    return lambda record: ([record[column]], [])


def select_rationale(column: str) -> Callable[[Record], str]:
    return lambda record: str(record[column]).strip('"')


def parse_lettered_choices(record: Record) -> Answers:
    options = dict(zip(record["choices"]["label"], record["choices"]["text"], strict=True))
    return [options[record["answerKey"]]], list(options.values())


def parse_swag(record: Record) -> Answers:
    return [record[f"ending{record['label']}"]], [record[f"ending{index}"] for index in range(4)]


def parse_web_questions(record: Record) -> Answers:
    return list(record["answers"]), []


def parse_break(record: Record) -> Answers:
    """Rewrite `a ;b ;c` as `a 2#) b 3#) c`. The prompt prefix contains the `1#)`."""
    first, *rest = record["decomposition"].split(";")
    return [" ".join([first, *(f"{index}#) {step}" for index, step in enumerate(rest, start=2))])], []


def parse_piqa(record: Record) -> Answers:
    return [record[f"sol{record['label'] + 1}"]], [record["sol1"], record["sol2"]]


def parse_gsm8k(record: Record) -> Answers:
    return [record["answer"].split("####")[-1].replace(",", "")], []


def parse_gsm8k_rationale(record: Record) -> str:
    """Return the worked solution that precedes the answer, without its calculator annotations."""
    return re.sub("<<.*?>>", "", record["answer"].split("####")[0])


def parse_math(record: Record) -> Answers:
    """Return the content of the last box. A few boxes have no braces."""
    boxes = find_boxes(record["solution"])
    content = boxes[-1].text if boxes else ""
    return [content or re.findall(r"\\boxed\s*([^$]*)", record["solution"])[-1]], []


def parse_math_qa(record: Record) -> Answers:
    """Split the options string: `a ) 24 , b ) 120`, or in some records the repr of a list of such parts."""
    text = record["options"]
    if text.startswith("["):
        text = " , ".join(ast.literal_eval(text))
    match = re.fullmatch(" , ".join(rf"{letter} \)(.*?)" for letter in "abcde"), text, re.DOTALL)
    options = dict(zip("abcde", match.groups(), strict=True))  # type: ignore[union-attr]
    return [options[record["correct"]]], list(options.values())
