"""Short answers inside a sentence that restates the question, as in "The capital of Italy is Rome"."""

import re

from icl.tasks.answers.text import normalize_answer

MAX_PHRASE_WORD_COUNT = 5
PRONOUNS = {"it", "that", "this", "he", "she", "they"}
FUNCTION_WORDS = PRONOUNS | {"a", "an", "the", "of", "in", "on", "at", "to", "by", "for", "has", "have"}

_COPULA = re.compile(r" (?:is|are|was|were) |(?<=^it)'s ")
_HEDGE = re.compile(r"\b(?:not|never|no|or|maybe|either)\b|n't|\?")


def is_phrase(answer: str) -> bool:
    return len(answer.split()) <= MAX_PHRASE_WORD_COUNT and not _COPULA.search(answer) and "\n" not in answer


def remove_restatement(sentence: str, question: str) -> str:
    """Return the side of "X is Y" that shares fewer words with `question`, or `sentence` if that is unclear."""
    sides = _COPULA.split(sentence)
    if len(sides) != 2 or _HEDGE.search(sentence):
        return sentence
    question_words = _find_content_words(question)
    subject_overlap, complement_overlap = (len(_find_content_words(side) & question_words) for side in sides)
    if sides[0] in PRONOUNS or subject_overlap > complement_overlap:
        return normalize_answer(sides[1]) or sentence
    return normalize_answer(sides[0]) if complement_overlap > subject_overlap else sentence


def is_restatement_with(sentence: str, question: str, answer: str) -> bool:
    """Return whether `sentence` has `answer`, words of `question`, and at most one other word, such as a verb."""
    before, occurrence, after = f" {sentence} ".partition(f" {answer} ")
    if not occurrence or _HEDGE.search(f"{before} {after}"):
        return False
    other_words = _find_content_words(_COPULA.sub(" ", f"{before}  {after}"))
    question_words = _find_content_words(question)
    if not other_words:
        return bool((before + after).strip())  # Only an article or a preposition is added.
    return bool(other_words & question_words) and len(other_words - question_words) <= 1


def _find_content_words(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", text.lower())) - FUNCTION_WORDS
