"""The ways to predict an answer. Each is a *predictor*:

- `regression`: a logistic regression on the encoder's vectors.
- `vote`: the commonest answer among the selected examples.
- `model`: the language model, with the selected examples as its demonstrations.
- `shortlist`: the same, choosing only among the labels of those examples.
- `blend`: the shortlist's log-probabilities, added to the regression's.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icl.arrays import Floats
from icl.dps.voting import find_majority
from icl.samplers.base import ExcludedIndices
from icl.selector.language_model import LanguageModel
from icl.selector.options import MODEL_FREE_PREDICTORS, Predictor
from icl.selector.pool import Pool
from icl.storage.rows import Row
from icl.tasks.task import Example

MODEL_WEIGHT = 0.25
"""The weight of the model's log-probability in a blend, where the regression's has 1."""
REPLY_MARGIN = 4.0
"""For a model that gives no probabilities: the nats by which the label that it writes is taken to lead."""


class Candidate(NamedTuple):
    """A whole method of prediction."""

    predictor: Predictor
    sampler: str
    shots: int

    @property
    def uses_model(self) -> bool:
        return self.predictor not in MODEL_FREE_PREDICTORS

    @property
    def uses_regression(self) -> bool:
        return self.predictor in ("regression", "blend")


def predict_answers(
    candidate: Candidate,
    queries: Sequence[Example],
    pool: Pool,
    model: LanguageModel | None,
    regression_logprobs: Floats | None,
    excluded_indices: ExcludedIndices | None = None,
) -> list[Row]:
    """Return a row for each query. It has the answer as `predicted`, and the pool indices that were used as `picks`.

    `model` and `regression_logprobs`, of shape (queries, labels), are needed only if `candidate` uses them.
    """
    if candidate.predictor == "regression":
        assert regression_logprobs is not None
        pairs = zip(queries, regression_logprobs.argmax(axis=1), strict=True)
        return [{"predicted": query.choices[label_index], "picks": []} for query, label_index in pairs]
    picks = pool.select(candidate.sampler, queries, candidate.shots, excluded_indices)
    demonstrations = [[pool.examples[index] for index in indices] for indices in picks]
    shown_answers = [[example.answer for example in examples] for examples in demonstrations]
    rows: list[Row] = [
        {"predicted": find_majority(answers), "picks": indices}
        for answers, indices in zip(shown_answers, picks, strict=True)
    ]
    if candidate.predictor == "vote":
        return rows

    assert model
    asked = {
        index: query if candidate.predictor == "model" else _keep_labels(query, shown_answers[index])
        for index, query in enumerate(queries)
        if candidate.predictor == "model" or len(set(shown_answers[index])) != 1  # One label leaves nothing to ask.
    }
    outcomes = model.answer_queries(
        list(asked.values()), [demonstrations[index] for index in asked], candidate.predictor == "model"
    )
    for (index, query), outcome in zip(asked.items(), outcomes, strict=True):
        if candidate.predictor == "blend" and "error" not in outcome:
            assert regression_logprobs is not None
            label_indices = [*map(queries[index].choices.index, query.choices)]
            outcome["prediction"] = _blend_scores(outcome, regression_logprobs[index, label_indices])
        rows[index] = outcome | {
            "predicted": _get_answer(query, outcome),
            "picks": picks[index][: outcome.get("shots", 0)],
        }
    return rows


def _keep_labels(query: Example, labels: Sequence[str]) -> Example:
    return replace(query, choices=tuple(label for label in query.choices if label in labels) or query.choices)


def _blend_scores(outcome: Row, regression_logprobs: Floats) -> int:
    is_written = np.arange(len(regression_logprobs)) == outcome["prediction"]
    model_logprobs = np.array(outcome.get("logprobs") or REPLY_MARGIN * is_written)
    return int(np.argmax(regression_logprobs + MODEL_WEIGHT * model_logprobs))


def _get_answer(query: Example, outcome: Row) -> str | None:
    """Return the model's choice or its text, or None if it failed or named no choice."""
    if not query.choices:
        return outcome.get("output")
    return None if outcome.get("prediction") is None else query.choices[outcome["prediction"]]
