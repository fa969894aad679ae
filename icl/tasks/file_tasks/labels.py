"""The answers of a user's file as labels: which spellings are one label, and which answers are not labels at all."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from icl.errors import IclError
from icl.tasks.answers.text import normalize_answer

MAX_LABEL_COUNT = 200
MAX_SCORE_LEVEL_COUNT = 10
"""A column of fractional numbers is read as labels only up to this many distinct values, like half-star ratings."""

_TAG_SEPARATOR = re.compile(r"\s*[;,|]\s*")
_WORD_BOUNDARY = re.compile(r"(?<=[^\W_])_+(?=[^\W_])|(?<=[a-z]{2})(?=[A-Z][a-z])")
_FRACTIONAL_NUMBER = re.compile(r"[+-]?\d*[.,]\d*[1-9]\d*")


def group_spellings(answer_counts: Counter[str], sort_tags: bool = False) -> list[list[str]]:
    """Return the spellings of each label, the most frequent first. With `sort_tags`, "a;b" and "b; a" are one label."""
    groups = defaultdict(list)
    for answer in sorted(answer_counts, key=lambda answer: (answer_counts[answer], answer), reverse=True):
        key = ";".join(sorted(_split_tags(answer))) if sort_tags else normalize_answer(answer)
        groups[key].append(answer)
    return sorted(groups.values(), key=lambda spellings: (spellings[0].casefold().removesuffix("."), spellings[0]))


def spell_as_words(labels: Collection[str]) -> dict[str, str]:
    """Return "card lost" for "card_lost" and "Card Lost" for "CardLost", unless two labels would then look alike."""
    words = {label: _WORD_BOUNDARY.sub(" ", label) for label in labels}
    return words if len(set(map(normalize_answer, words.values()))) == len(words) else {}


def find_tag_set(answers: Collection[str]) -> str | None:
    """Return an answer that combines other answers, or has another's parts in a different order, if there is one."""
    tag_lists = {tuple(_split_tags(answer)): answer for answer in answers}
    single_tags = {tags[0] for tags in tag_lists if len(tags) == 1}
    order_counts = Counter(frozenset(tags) for tags in tag_lists)
    for tags, answer in tag_lists.items():
        if len(tags) > 1 and (single_tags.issuperset(tags) or order_counts[frozenset(tags)] > 1):
            return answer
    return None


def check_not_scores(answers: Collection[str], column: str) -> None:
    fractional = [answer for answer in answers if _FRACTIONAL_NUMBER.fullmatch(answer)]
    if len(answers) > MAX_SCORE_LEVEL_COUNT and len(fractional) > len(answers) / 2:
        raise IclError(
            f"The column {column!r} holds {len(answers):,} distinct scores, such as {fractional[0]}. Accuracy counts "
            "only exact matches, so it does not measure a regression. Put the scores into a few classes, or set "
            "`kind` to labels or text to match them exactly."
        )


def check_not_tag_sets(answers: Collection[str], column: str) -> None:
    if example := find_tag_set(answers):
        raise IclError(
            f"The column {column!r} holds sets of tags, such as {example[:40]!r}, and a row can have only one label. "
            "Make a yes/no column for each tag, or set `kind` to labels to treat each distinct set as a label."
        )


def _split_tags(answer: str) -> list[str]:
    return [normalize_answer(tag) for tag in _TAG_SEPARATOR.split(answer) if tag]
