"""Mentions: the values that a text names. Only some of them are asserted."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

_LATEX_TEXT = re.compile(r"\\(?:text|math|mbox)[a-z]*\s*\{([^{}]*)\}")
_MARKUP = re.compile(r"\\[()\[\]!]|\\?[$`]|\\(?=[% ])|\*{2,}|(?<![\d ])\*|\*(?![\d ])|(?<!\w)_+|(?<!_)_++(?!\w)")
_NEGATION_BEFORE = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|rather than|instead of)|n['\u2019]t|不是)"
    r"(?: (?:be|a|an|the|quite|really|necessarily|entirely))* ?[\"']?\Z",
    re.IGNORECASE,
)
_NEGATION_AFTER = re.compile(r"\)? is(?: not|n't)? (?:(?<=t )(?:correct|right|the answer)|(?<=is )(?:wrong|incorrect))")
_ALTERNATIVE = re.compile(r"[\"']?(?:,? or(?: a| an| the)? | ?/ ?)[\"']?", re.IGNORECASE)
NEGATION_WINDOW = 40
"""The number of characters before a mention that are searched for a negation."""


class Mention(NamedTuple):
    start: int
    end: int
    value: str | None
    """None for a span that cannot be parsed, or that fits several options."""


def remove_markup(text: str) -> str:
    """Remove Markdown emphasis, LaTeX delimiters and LaTeX text commands."""
    return _MARKUP.sub("", _LATEX_TEXT.sub(r" \1 ", text.replace("\\_", "_"))).strip()


def is_negated(text: str, mention: Mention) -> bool:
    """Return whether `text` rejects `mention`, as in "not B" or "B is wrong"."""
    preceding = text[max(0, mention.start - NEGATION_WINDOW) : mention.start]
    return bool(_NEGATION_BEFORE.search(preceding) or _NEGATION_AFTER.match(text, mention.end))


def mark_alternatives(text: str, mentions: Sequence[Mention], joiner: re.Pattern[str] | None = None) -> list[Mention]:
    """Set the value to None where mentions of different values are joined by "or", a slash or `joiner`."""
    ambiguous = set()
    for first, second in itertools.pairwise(mentions):
        between = text[first.end : second.start]
        if first.value != second.value and (_ALTERNATIVE.fullmatch(between) or (joiner and joiner.fullmatch(between))):
            ambiguous |= {first, second}
    return [mention._replace(value=None) if mention in ambiguous else mention for mention in mentions]
