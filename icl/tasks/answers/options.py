"""Answers that are one of several options: labels, letters, and yes or no."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from icl.tasks.answers.mentions import Mention, is_negated, mark_alternatives, remove_markup
from icl.tasks.answers.statements import SENTENCE_END

DEFAULT_LETTER_COUNT = 5
OPPOSITES = {"true": "false", "false": "true"}

_WORD_CHARACTER = r"[^\W_\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
"""A letter or digit, except in scripts that do not separate words."""
_NEXT_CLAUSE = r"(?:because|since|as|is|and|or|but|not|it|there|this|that|the|he|she|they|we|you|i)\b"
_NEXT_NOUN = re.compile(rf"[ -](?!{_NEXT_CLAUSE})[a-z]")
"""What follows "no", "A" or "I" where it is a determiner or pronoun, and not an answer."""
_LIST_SEPARATOR = re.compile(r"[\"']?, [\"']?")
_LIST_END = re.compile(r"[.\"]| *$|,? or ", re.MULTILINE)


def parse_label(text: str, is_statement: bool, labels: Sequence[str]) -> str | None:
    """Return the one of `labels` that `text` asserts."""
    text = remove_markup(text)
    labels_by_key = {label.casefold(): label for label in labels}
    mentions = []
    for mention in _find_option_texts(text, labels, labels):
        if not is_negated(text, mention):
            mentions.append(mention)
        elif opposite := labels_by_key.get(OPPOSITES.get(str(mention.value).casefold(), "")):
            mentions.append(mention._replace(value=opposite))
    return _choose_mention(text, is_statement, mentions)


def parse_yes_no(text: str, is_statement: bool) -> str | None:
    word = parse_label(text, is_statement, ["yes", "no", "true", "false"])
    return {"true": "yes", "false": "no"}.get(word or "", word)


def parse_letter(text: str, is_statement: bool, options: Sequence[str]) -> str | None:
    """Return the letter of the option that `text` asserts, by its letter or else by its text.

    Options with the same text all have the first one's letter.
    """
    text = remove_markup(text)
    letters = ascii_uppercase[: len(options) or DEFAULT_LETTER_COUNT]
    values = [letters[options.index(option)] for option in options[: len(letters)]] or list(letters)
    text_mentions = _find_option_texts(text, options[: len(letters)], values)
    text_ends = {mention.start: mention.end for mention in text_mentions}
    letter_mentions = []
    for match in _compile_letter_pattern(letters, is_statement).finditer(text):
        is_word = match[0] in "AI" and _NEXT_NOUN.match(text, match.end())
        if not is_word and not any(inner.start < match.start() < inner.end for inner in text_mentions):
            letter = match[str(match.lastgroup)].upper()
            end = text_ends.get(match.end() + 1, match.end())  # "(B) glass" is one mention.
            letter_mentions.append(Mention(match.start(), end, values[letters.index(letter)]))
    if asserted := [mention for mention in letter_mentions if not is_negated(text, mention)]:
        return _choose_mention(text[: asserted[-1].end], is_statement, asserted)
    return _choose_mention(text, is_statement, [mention for mention in text_mentions if not is_negated(text, mention)])


def _compile_letter_pattern(letters: str, is_statement: bool) -> re.Pattern[str]:
    """Match option letters. Outside a statement, a bare capital such as the one in "vitamin C" does not match.

    Neither does "A:", since it begins the answer in a "Q: ... A: ..." transcript.
    """
    bare = rf"| (?<!{_WORD_CHARACTER}) (?P<bare>[{letters}]) (?!{_WORD_CHARACTER}|')" if is_statement else ""
    return re.compile(
        rf"""
          (?i: [(\[] (?P<bracketed>[{letters}]) [)\]] )
        | (?i: \b(?:option|choice)\ ) (?P<named>[{letters}]) \b
        | ^ [^\w\n]* (?i: (?P<alone>[{letters}]) ) [^\w\n]* $
        | ^ [^\w\n]* (?P<leading>[{letters}]) (?: \ ?[).,] | (?<!A): | \ - )
        {bare}
        """,
        re.MULTILINE | re.VERBOSE,
    )


def _split_words(option: str) -> list[str]:
    return re.findall(r"[^\s_]+", remove_markup(option).rstrip(".")) or [option.strip() or "\0"]


def _find_option_texts(text: str, options: Sequence[str], values: Sequence[str]) -> list[Mention]:
    """Find `options` in `text`, longest first. Case matters only between options that differ in nothing else."""
    values_by_spelling: dict[str, dict[str, str]] = {}
    for option, value in zip(options, values, strict=False):
        spelling = " ".join(_split_words(option))
        values_by_spelling.setdefault(spelling.casefold(), {}).setdefault(spelling, value)
    longest_first = sorted(options, key=len, reverse=True)
    alternatives = "|".join(r"[\s_-]+".join(map(re.escape, _split_words(option))) for option in longest_first)
    pattern = rf"(?<!{_WORD_CHARACTER})(?<!\w_)(?:{alternatives or '(?!)'})(?!_?{_WORD_CHARACTER})"
    mentions = []
    for match in re.finditer(pattern, text, re.IGNORECASE):
        if match[0].lower() in ("no", "a", "i") and _NEXT_NOUN.match(text, match.end()):
            continue
        spelling = " ".join(_split_words(match[0]))
        candidates = values_by_spelling.get(spelling.casefold())
        candidates = candidates or values_by_spelling.get(spelling.replace("-", " ").casefold(), {})
        only_value = next(iter(candidates.values())) if len(candidates) == 1 else None
        mentions.append(Mention(*match.span(), candidates.get(spelling, only_value)))
    return mentions


def _choose_mention(text: str, is_statement: bool, mentions: list[Mention]) -> str | None:
    """Return a statement's first mention. Any other text must begin with its answer, or end with it."""
    mentions = _mark_lists(text, mark_alternatives(text, mentions))
    if not mentions or is_statement:
        return mentions[0].value if mentions else None
    first = mentions[0]
    leading = first.value if not re.search(r"\w", text[: first.start]) else None
    last_sentence_start = len(text) - len(SENTENCE_END.split(text)[-1])
    trailing_values = {mention.value for mention in mentions if mention.end > last_sentence_start}
    trailing = trailing_values.pop() if len(trailing_values) == 1 else None
    if leading and trailing and leading != trailing:
        is_whole_clause = re.match(r"[\"']?(?:[.,!:\n]| -)", text[first.end :])
        return leading if is_whole_clause else None
    return leading or trailing


def _mark_lists(text: str, mentions: list[Mention]) -> list[Mention]:
    """Set the value to None in a list of options: "Yes, Maybe, No." or consecutive lines that each begin with one."""
    ambiguous = set()
    for index in reversed(range(1, len(mentions))):
        previous, mention = mentions[index - 1], mentions[index]
        between = text[previous.end : mention.start]
        ends_list = mention in ambiguous or _LIST_END.match(text, mention.end)
        is_in_sentence = _LIST_SEPARATOR.fullmatch(between) and ends_list
        is_in_lines = between.count("\n") == 1 and _begins_line(text, previous) and _begins_line(text, mention)
        if previous.value != mention.value and (is_in_sentence or is_in_lines):
            ambiguous |= {previous, mention}
    return [mention._replace(value=None) if mention in ambiguous else mention for mention in mentions]


def _begins_line(text: str, mention: Mention) -> bool:
    line_start = text.rfind("\n", 0, mention.start) + 1
    return not re.search(r"\w", text[line_start : mention.start])
