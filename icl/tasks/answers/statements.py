"""Statements: the parts of a response that it marks as its answer."""

import re
from typing import NamedTuple

MAX_STATEMENT_COUNT = 5
SENTENCE_END = re.compile(r"(?<=[^\sA-Z])[.!?]\s|[\n。]")

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_FIELD = re.compile(
    r"""
      <answer> \s* (?P<tagged> [^<]*+ ) </answer>
    | ["'] (?:final.)? answer ["'] \s*:\s* (?: "(?P<quoted> [^"]*+ )" | (?P<bare> [^,}\n]+ ) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PHRASE = re.compile(
    r"""
      (?<![a-z]) (?<!this\ ) (?: answer | (?:correct|best|right|final|answer|most\ \w+)\ (?:option|choice) )
        (?: \ to\ (?:the|this|your)\ \w+ )? [*_\ ]*
        (?: (?: is | (?:would|will|should|must)\ be ) \b (?!\ (?:correct|incorrect|based|consistent)\b)
          | [:=] | [-\u2013\u2014]\ )
    | ^ [\#*_\ ]* (?:final\ )? answer [*_\ ]* $                     # a heading
    | \b I (?:\ would|\ will|'d|'ll)? \ (?:choose|pick|select|go\ with) \b
    | (?= \b(?:option|choice)\ \(?\w\)?\ is\ (?:the\ )?(?:correct|right|best) \b )
    | 答案[是为為:\uff1a]
    | ^ (?: ans\ *= | (?-i:A): ) (?= \ *[-$]*\.?\d )                # the formats of GSM8K's solutions
    | ^ \#\#\#\# (?= \ *[-$]*[\d.,]+\ *$ )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


class Statement(NamedTuple):
    position: int
    text: str
    is_delimited: bool
    """Whether a box, tag or JSON field delimits it. A phrase such as "the answer is" may introduce something else."""


def find_statements(response: str) -> list[Statement]:
    """Return the final statements of `response`, the last one first."""
    statements = find_boxes(response)
    for field in _FIELD.finditer(response):
        statements.append(Statement(field.end(), field[str(field.lastgroup)], True))
    for phrase in list(_PHRASE.finditer(response))[-MAX_STATEMENT_COUNT:]:
        remainder = response[phrase.end() :].lstrip(" :\uff1a*_\r\n")
        statements.append(Statement(phrase.start(), SENTENCE_END.split(remainder, maxsplit=1)[0], False))
    return sorted(statements, reverse=True)[:MAX_STATEMENT_COUNT]


def find_boxes(text: str) -> list[Statement]:
    """Return the last few `\\boxed{}` statements of `text` that are closed, in order."""
    boxes = []
    for opening in list(_BOX.finditer(text))[-MAX_STATEMENT_COUNT:]:
        content = text[opening.end() :]
        depth = 1
        for brace in re.finditer(r"(?<!\\)[{}]", content):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                boxes.append(Statement(opening.start(), content[: brace.start()], True))
                break
    return boxes
