"""The reasoning block that a thinking model writes before its reply."""

import re

START_TAG, END_TAG = "<think>", "</think>"
_TAG_NAME = "(?:seed:)?(?:think|thinking|thought|reasoning)"
_START = re.compile(rf"<{_TAG_NAME}>|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis", re.IGNORECASE)
_END = re.compile(rf"</{_TAG_NAME}>|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>", re.IGNORECASE)


def remove_reasoning(response: str) -> str:
    """Return the text after the last reasoning block, or an empty string if that block is not closed.

    The start tag may be missing, since some chat templates put it in the prompt.
    """
    return "" if ends_in_reasoning(response) else _END.split(response)[-1]


def ends_in_reasoning(text: str) -> bool:
    """Return whether `text` opens a reasoning block and does not close it."""
    return bool(_START.search(_END.split(text)[-1]))


def has_reasoning(response: str) -> bool:
    return bool(_START.search(response) or _END.search(response))
