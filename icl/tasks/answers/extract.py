"""Extraction of a response's answer, in a form that equal answers share.

1. Remove the reasoning block (`reasoning.py`).
2. Locate the final statement (`statements.py`). A response with none is parsed as a whole.
3. Parse it by the answer's type (`numbers.py`, `options.py`, `latex.py`, `text.py`). A value that is negated, or
   is one of several alternatives, is not an answer (`mentions.py`).
"""

import re
from collections.abc import Sequence
from fractions import Fraction

from icl.errors import IclError, check_name
from icl.tasks.answers.latex import is_same_latex, parse_latex
from icl.tasks.answers.mentions import remove_markup
from icl.tasks.answers.numbers import find_numbers, format_number, parse_number, remove_calculation
from icl.tasks.answers.options import parse_label, parse_letter, parse_yes_no
from icl.tasks.answers.reasoning import remove_reasoning
from icl.tasks.answers.statements import find_statements
from icl.tasks.answers.text import normalize_answer

ANSWER_KINDS = ("number", "short", "latex", "letter", "label", "yes_no", "text")
MAX_SHORT_WORD_COUNT = 3
_BOLD = re.compile(r"(?<![\w)])\*\*(?=\S)|(?<=\S)\*\*(?![\w(])")


def extract_answer(text: str, kind: str = "number", options: Sequence[str] = ()) -> str | None:
    """Return the answer that a response gives, or None if it gives none or is ambiguous.

    Args:
        text: the response.
        kind: "number", "short" (a number or a few words), "latex", "letter", "label", "yes_no" or "text".
        options: the texts behind the letters, or the labels.

    Example:
        >>> icl.extract_answer("So it costs $1,000.00.")
        '1000'
        >>> icl.extract_answer("The answer is a library.", kind="letter", options=["a bank", "a library"])
        'B'
    """
    check_name("kind of answer", kind, ANSWER_KINDS)
    if kind == "label" and not options:
        raise IclError('`options` must list the labels when `kind` is "label".')
    reply = remove_reasoning(text).strip()
    if kind == "label" and reply in options:
        return reply
    for statement in find_statements(reply):
        answer = parse_answer(statement.text, kind, options)
        if answer or statement.is_delimited:
            return answer
    return parse_answer(reply, kind, options, is_statement=False)


def parse_answer(text: str, kind: str, options: Sequence[str] = (), *, is_statement: bool = True) -> str | None:
    """Parse `text` as an answer of type `kind`. With `is_statement`, it is known to hold one, as a gold answer does."""
    match kind:
        case "number":
            return parse_number(text, is_statement)
        case "short":
            return _parse_short_answer(text, is_statement)
        case "latex":
            return _parse_latex_answer(text, is_statement)
        case "letter":
            return parse_letter(text, is_statement, options)
        case "label":
            return text.strip() if text.strip() in options else parse_label(text, is_statement, options)
        case "yes_no":
            return parse_yes_no(text, is_statement)
        case _:
            return normalize_answer(_BOLD.sub("", text)) or None


def is_same_answer(first: str, second: str, kind: str) -> bool:
    """Return whether two extracted answers are equal. Only LaTeX has several spellings of one answer."""
    return is_same_latex(first, second) if kind == "latex" else first == second


def _parse_short_answer(text: str, is_statement: bool) -> str | None:
    if not is_statement and len(text.split()) > MAX_SHORT_WORD_COUNT:
        return parse_number(text, is_statement)
    _, numbers = find_numbers(remove_calculation(text))
    if len(numbers) == 1:
        return parse_number(text, True)
    without_units = re.sub(r" ?\([^()]*\)", "", remove_markup(text))
    return " ".join(without_units.casefold().split()).rstrip(".") or None


def _parse_latex_answer(text: str, is_statement: bool) -> str | None:
    formulas = re.findall(r"\$+([^$]+)\$|\\\((.+?)\\\)", text) if "\\$" not in text else []
    is_prose = re.search(r"(?<![\\a-z{])[a-z]{2,} [a-z]{2,}" if is_statement else r"\s", text)
    if not formulas and is_prose and (not is_statement or "\\" not in text):
        return parse_number(text, is_statement)
    formula = "".join(formulas[0 if is_statement else -1]) if formulas else text.strip().rstrip(".")
    if not formula.strip() or not (parsed := parse_latex(formula)):
        return None
    is_rational = getattr(parsed[0], "is_Rational", False)
    return format_number(Fraction(str(parsed[0]))) if is_rational else str(parsed[-1]).strip() or None
