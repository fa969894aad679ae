"""Numbers in text. A pattern finds each span; Babel, text2num and math-verify give its value."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction

from babel.numbers import NumberFormatError, parse_decimal
from text_to_num import alpha2digit

from icl.tasks.answers.latex import parse_latex
from icl.tasks.answers.mentions import Mention, is_negated, mark_alternatives, remove_markup

MAX_NUMBER_LENGTH = 200
LOCALES = ("en_US", "de_DE", "en_IN")
"""For the digit separators of 1,234.5, 1.234,5 and 1,23,456. The first locale that fits is used."""
MULTIPLIERS = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_DECIMAL = r"(?:\d{1,3}(?:[ ']\d{3})+(?![\d/])|\d+)(?:[.,]\d+)*|(?<![\w.])\.\d+"
_GROUP = r"\s*(?:\{(?:[^{}]|\{[^{}]*\})*\}|\d)"
_SYMBOL = rf"\\[dt]?frac{_GROUP}{_GROUP}|\\sqrt{_GROUP}|\\pi\b"
_POWER = r"(?:\^(?:\{[^{}]*\}|-?\d+))?"
_NUMBER = re.compile(
    rf"(?P<sign>(?:(?<![\w)%])(?<![\w)%] )- ?|(?<![\d)] )(?<![\w)%])-|(?<!\d )\b(?:minus|negative) )[€£¥₹]?)?"
    r"(?<![A-Za-z\d^_])(?<![\^_][{-])(?<!\^\{-)"  # Not part of a name, and not the exponent of a unit.
    rf"(?P<body>(?:(?:{_DECIMAL})(?:[eE][+-]?\d+)?|{_SYMBOL}){_POWER}"
    rf"(?: *(?:\\times|\\cdot|[x*]) *10(?=\^){_POWER}| ?(?:{_SYMBOL}){_POWER})*)"
    rf"(?: (?P<multiplier>{'|'.join(MULTIPLIERS)})\b)?"
)
_SLASH_FRACTION = re.compile(r"(?<![\d/.,])(\d[\d,]*(?:\.\d+)?) ?/ ?(\d+(?:,\d{3})*(?:\.\d+)?)(?![\d/])")
_OPERATOR = re.compile(r" ?(?:[-+*x:]|\\times|\\cdot|\\div|to) ?")
_JUSTIFICATION = re.compile(r"(?<!\\)[,;]\s|\b(?:because|since|as|which|where|given)\b|\([^()]*=[^()]*\)")
_NOT_A_CARDINAL = re.compile(r"\b(?:half|halves|thirds?|quarters?|\w+(?<!mon)(?<!leng)ths?|dozens?|no one|one of)\b")
_SYMBOLS = {"\u2212": "-", "\u2013": "-", "\u2044": "/", "\u00d7": "x", "÷": "\\div", "π": "\\pi ", "√": "\\sqrt"}


def find_numbers(text: str) -> tuple[str, list[Mention]]:
    """Return `text` in a normal spelling, and the numbers in it. Number words count only if it has no digits."""
    text = _normalize_spelling(remove_markup(text))
    if not re.search(r"\d", text) and not _NOT_A_CARDINAL.search(text.lower()):
        text = re.sub(r"\d+(?:st|nd|rd|th)\b", "", alpha2digit(text, "en", threshold=0))
    return text, [Mention(*match.span(), _evaluate_number(match)) for match in _NUMBER.finditer(text)]


def parse_number(text: str, is_statement: bool) -> str | None:
    """Return the first number of a statement, after any calculation, or the last number of any other text."""
    text, mentions = find_numbers(remove_calculation(text) if is_statement else text)
    asserted = [mention for mention in mark_alternatives(text, mentions, _OPERATOR) if not is_negated(text, mention)]
    return asserted[0 if is_statement else -1].value if asserted else None


def remove_calculation(statement: str) -> str:
    """Reduce "2 + 9 = 11" to "11", and "12, because 12 + 3 = 15" to "12"."""
    first_digit = re.search(r"\d", statement)
    justification = _JUSTIFICATION.search(statement, first_digit.start()) if first_digit else None
    is_correction = first_digit and is_negated(statement, Mention(*first_digit.span(), None))
    if justification and not is_correction:
        statement = statement[: justification.start()]
    return statement.rpartition("=")[2]


def format_number(value: Fraction) -> str:
    """Return `value` as a decimal if that is exact, and otherwise as a fraction."""
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if decimal == value else str(value)


def _normalize_spelling(text: str) -> str:
    """Rewrite Unicode digits, superscripts and fractions as ASCII and LaTeX."""
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^{\g<0>}", re.sub("[¼-¾⅐-⅞]", r" \g<0>", text))
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans(_SYMBOLS))
    text = re.sub(r"(?:\\[,;]| )+", " ", text.replace("{,}", ","))
    text = re.sub(r"(?<=\d):00\b(?= ?[ap]\.?m)", "", text)  # A time on the hour is a number, and any other time is not.
    return _SLASH_FRACTION.sub(r"\\frac{\1}{\2}", text).strip()


def _evaluate_number(match: re.Match[str]) -> str | None:
    body = match["body"]
    if len(body) > MAX_NUMBER_LENGTH:
        return None
    try:
        value = Fraction(_parse_decimal(body)) if re.fullmatch(_DECIMAL, body) else _evaluate_latex(body)
    except ValueError:
        return None
    value *= MULTIPLIERS.get(match["multiplier"], 1)
    return format_number(-value if match["sign"] else value)


def _parse_decimal(text: str) -> Decimal:
    digits = re.sub("[ ']", "", text)
    for locale in LOCALES:
        try:
            return parse_decimal(digits, locale, strict=True)
        except NumberFormatError:
            continue
    raise ValueError(f"The separators of {text!r} fit no locale.")


def _evaluate_latex(latex: str) -> Fraction:
    """Raise `ValueError` unless `latex` is a rational number."""
    import sympy

    latex = re.sub(_DECIMAL, lambda decimal: f"{_parse_decimal(decimal[0]):f}", latex)
    latex = re.sub(r"(?<=\d)[eE]\+?(-?\d+)", r"x10^{\1}", latex).replace("x", "\\times ")
    parsed = parse_latex(re.sub(r"\^(-?\d+)", r"^{\1}", latex))
    if not parsed or not isinstance(parsed[0], sympy.Expr):
        raise ValueError(f"{latex!r} is not an expression.")
    exact = {decimal: sympy.Rational(str(decimal)) for decimal in parsed[0].atoms(sympy.Float)}
    return Fraction(str(parsed[0].xreplace(exact).doit()))
