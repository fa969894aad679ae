"""The metrics that score generated text."""

import re
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from icl.arrays import Floats
from icl.tasks.answers.extract import extract_answer, is_same_answer, parse_answer
from icl.tasks.answers.text import normalize_answer, normalize_prefix
from icl.tasks.task import normalize_case

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_LAST_WORD = re.compile(r"(?<!\S)\S+\Z")


@dataclass(frozen=True)
class Metric:
    """Equality with any gold answer, after `normalize`."""

    title: str
    normalize: Callable[[str], str]
    is_word_level: bool = False
    """Whether the normal form of a word can change as more of it is generated, as "the" becomes "theory"."""
    needs_text: bool = False
    """Whether the task's score depends on the text of wrong answers too."""
    answer_kind: str | None = None
    """The kind of answer to extract, if only a text's extracted answer is scored."""
    normalize_prefix: Callable[[str], str] | None = None
    """Replaces `normalize` in `could_match`, if the rest of a text can change the normal form of its prefix."""

    def is_match(self, text: str, answers: Iterable[str]) -> bool:
        if kind := self.answer_kind:
            extracted = extract_answer(text, kind)
            gold_answers = (parse_answer(answer, kind) for answer in answers)
            return any(extracted and gold and is_same_answer(gold, extracted, kind) for gold in gold_answers)
        return self.normalize(text) in map(self.normalize, answers)

    def could_match(self, prefix: str, answers: Iterable[str]) -> bool:
        """Return False only if no text that starts with `prefix` matches."""
        if self.answer_kind:
            return True
        normalize = self.normalize_prefix or self.normalize
        stable_prefix = normalize(_LAST_WORD.sub("", prefix) if self.is_word_level else prefix)
        return any(normalize(answer).startswith(stable_prefix) for answer in answers)


def normalize_squad(text: str) -> str:
    """Return SQuAD's normal form: lowercase, without ASCII punctuation, articles or runs of whitespace."""
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


METRICS = {
    "accuracy": Metric("accuracy", str.strip),
    "exact": Metric("exact match", str.strip),
    "normalised": Metric("normalised exact match", normalize_case),
    "text": Metric(
        "exact match, but for the case and spacing of prose", normalize_answer, normalize_prefix=normalize_prefix
    ),
    "squad": Metric("exact match with any answer, SQuAD-normalised", normalize_squad, is_word_level=True),
    "bleu": Metric("character BLEU-4", str.strip, needs_text=True),
    "number": Metric("the last number stated", str.strip, answer_kind="number"),
    "short": Metric("the number or the few words stated", str.strip, answer_kind="short"),
    "latex": Metric("mathematical equality, by math-verify", str.strip, answer_kind="latex"),
}


def count_bleu_ngrams(text: str, answer: str) -> list[int]:
    """Return the BLEU statistics of `text`: its length, that of `answer`, then matched and total 1- to 4-grams."""
    from sacrebleu.metrics.bleu import BLEU

    # Each character becomes its code point, so that spaces are tokens too.
    hypothesis, reference = (" ".join(map(str, map(ord, line.strip()))) for line in (text, answer))
    score = BLEU(tokenize="none", smooth_method="none").corpus_score([hypothesis], [[reference]])
    return [score.sys_len, score.ref_len, *score.counts, *score.totals]


def compute_corpus_bleu(totals: ArrayLike) -> Floats:
    """Return unsmoothed BLEU-4, from 0 to 100. The last axis of `totals` is a corpus's sum of `count_bleu_ngrams`."""
    length, answer_length, *ngrams = np.moveaxis(np.asarray(totals, dtype=float), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        precision = np.log(np.divide(ngrams[:4], ngrams[4:])).mean(axis=0)
        score: Floats = np.nan_to_num(100 * np.exp(precision + np.minimum(0, 1 - answer_length / length)))
    return score
