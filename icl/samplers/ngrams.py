"""The terms of a text in any case and script, and its n-grams."""

import unicodedata
from collections.abc import Sequence

import regex

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
_TERM = regex.compile(
    rf"([{_UNSPACED_SCRIPTS}]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]+|\p{{S}})", regex.V1
)
_TOKEN = regex.compile(rf"[[\w:]--[{_UNSPACED_SCRIPTS}]]+|\S", regex.V1)


def split_tokens(text: str) -> list[str]:
    """Return the case-folded identifiers of `text`, and each other character. Unlike terms, these keep its syntax."""
    return list(_TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()))


def split_terms(text: str) -> list[str]:
    """Return the case-folded words and symbols of `text`. An unspaced script gives characters and bigrams."""
    terms = []
    for unspaced, word in _TERM.findall(unicodedata.normalize("NFKC", text).casefold()):
        terms += [word] if word else [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
    return terms


def list_ngrams(text: str) -> list[str]:
    """Return the terms of `text`, followed by each pair of adjacent terms."""
    return join_ngrams(split_terms(text), max_length=2)


def join_ngrams(units: Sequence[str], max_length: int) -> list[str]:
    """Return every run of 1 to `max_length` adjacent `units`, joined by spaces."""
    lengths = range(1, max_length + 1)
    return [" ".join(units[start : start + length]) for length in lengths for start in range(len(units) - length + 1)]
