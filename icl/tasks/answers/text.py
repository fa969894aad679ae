"""Free-text answers and labels: which differences in spelling preserve the meaning."""

import re
import unicodedata

COMMON_SHORT_WORDS = {"no", "ok", "na", "ja", "si", "sí", "on", "up", "in", "hi"}

_FULL_WIDTH = re.compile("[\u3000\uff01-\uffee]+")
_CODE = re.compile(r"(?:^|\s)(?:--?[A-Za-z]|[.~]*/\w)|\w[(\[]|[={}\\`]|[$%][A-Za-z]|^[ \t]", re.MULTILINE)
"""A command's flag, a path, a call, an assignment, a variable or an indented line."""
_SHORT_WORD = re.compile(r"(^[^\W\d_]{2,3}$|(?:(?<=\d)|(?<=\d ))[^\W\d_]{2,3}\b)")
"""A word that may be a unit or a chemical symbol: it is the whole text, or follows a number."""
_FINAL_PERIOD = re.compile(r"(?<=[\w)])[.。]$")


def normalize_answer(text: str) -> str:
    """Return the form that all spellings of one answer share.

    In prose it ignores case, runs of whitespace, full-width letters and a final period. It keeps the case of
    symbols such as mW and Mb. In code it keeps case, indentation and punctuation.
    """
    text = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), unicodedata.normalize("NFC", text))
    text = "\n".join(line.rstrip() for line in text.strip().splitlines())
    if _CODE.search(text):
        return text
    parts = _SHORT_WORD.split(_FINAL_PERIOD.sub("", " ".join(text.split())))
    return "".join(part if index % 2 and _is_symbol(part) else part.lower() for index, part in enumerate(parts))


def normalize_prefix(text: str) -> str:
    """Return a coarser form than `normalize_answer`, in which a text's form begins with that of each prefix."""
    return re.sub(r"[\s.。]+", "", unicodedata.normalize("NFKD", text).casefold())


def _is_symbol(word: str) -> bool:
    if word.islower() or word.isupper() or word.lower() in COMMON_SHORT_WORDS:
        return False
    return len(word) == 2 or not word.istitle()
