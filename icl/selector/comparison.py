"""Successive halving: cheap candidates go first, and each round drops the worse half of those with a model."""

import math
from functools import partial
from statistics import fmean

from icl.analysis.outcomes import MIN_QUERY_COUNT
from icl.errors import IclError
from icl.selector.candidates import MAJORITY, find_default
from icl.selector.language_model import LanguageModel
from icl.selector.prediction import Candidate
from icl.selector.regression import choose_regularization
from icl.selector.results import SplitResults, compute_accuracy, compute_p_value, is_shown_better
from icl.selector.schedule import Schedule
from icl.selector.splits import Split
from icl.storage.rows import Row

MIN_ROUND_SIZE = 32
"""A round has at least this many rows, if there is time."""
MAX_CHUNK_SIZE = 32
WINNER_LEVEL = 0.01


class Comparison:
    """Chooses among `candidates` on the split `validation`, and tests the choice on `holdout`."""

    def __init__(
        self, candidates: list[Candidate], validation: Split, holdout: Split, model: LanguageModel, schedule: Schedule
    ) -> None:
        self.candidates = candidates
        self.model = model
        self.regularization = None
        if labels := model.rows.labels:
            self.regularization = choose_regularization(validation.pool.vectors, validation.pool.targets, len(labels))
        self.validation = SplitResults(validation, model, self.regularization)
        self.holdout = SplitResults(holdout, model, self.regularization)
        self.baselines = [candidate for candidate in candidates if not candidate.uses_model]
        self._default = find_default(model.rows, candidates)
        for results in (self.validation, self.holdout):
            results.evaluate(self.baselines, range(len(results.split.queries)))

        finalists = self._run_rounds(schedule) + self.baselines[1:]
        self.best = self._choose(finalists)
        """The most promising candidate, whether or not it `is_winner`."""
        if self.best.uses_model:
            work = partial(self.holdout.evaluate, [self.best])
            schedule.run_stage("testing the choice", range(len(holdout.queries)), 1, work, MAX_CHUNK_SIZE)
        self.rejected = None
        """A choice that a baseline then beat on the holdout rows."""
        for baseline in self.baselines[1:]:
            if is_shown_better(self.holdout.rows[baseline], self.holdout.rows[self.best]):
                self.rejected, self.best = self.best, baseline
        others = [candidate for candidate in candidates if candidate not in (self.best, MAJORITY)]
        self.ranking = [self.best, *self._rank(others), MAJORITY]

    def list_rows(self, candidate: Candidate) -> list[Row]:
        """Return the rows of `candidate` on the queries of both splits that the best candidate answered."""
        splits = self.validation.rows, self.holdout.rows
        return [row for rows in splits for row in rows[candidate][: len(rows[self.best])]]

    def has_enough_rows(self) -> bool:
        return len(self.list_rows(self.best)) >= MIN_QUERY_COUNT

    def is_winner(self) -> bool:
        """Return whether the best candidate beats the majority answer. Any but the default is the best of several."""
        if is_shown_better(self.holdout.rows[MAJORITY], self.holdout.rows[self.best]):
            return False
        test_count = 1 if self.best == self._default else len(self.candidates) - 1
        return compute_p_value(self.list_rows(self.best), self.list_rows(MAJORITY)) < WINNER_LEVEL / test_count

    def _run_rounds(self, schedule: Schedule) -> list[Candidate]:
        """Return the candidates with a model that were never dropped. Each round, and the holdout, get equal time."""
        survivors = [candidate for candidate in self.candidates if candidate.uses_model]
        query_count = len(self.validation.split.queries)
        start = 0
        for remaining_rounds in range(math.ceil(math.log2(len(survivors))), 0, -1):
            stop = min(query_count, max(MIN_ROUND_SIZE, query_count >> (remaining_rounds - 1)))
            work = partial(self.validation.evaluate, survivors)
            title = f"{len(survivors)} methods with a model"
            start = schedule.run_stage(title, range(start, stop), 1 / (remaining_rounds + 1), work, MAX_CHUNK_SIZE)
            self._check_server_answers(survivors)
            if start == query_count or remaining_rounds == 1 or not (survivors := self._drop_losers(survivors)):
                break
        return survivors

    def _drop_losers(self, survivors: list[Candidate]) -> list[Candidate]:
        """Keep the better half, the default and the blend, unless a baseline or the leader is shown to beat them."""
        ranking = self._rank(survivors)
        kept = ranking[: math.ceil(len(ranking) / 2)]
        kept += [candidate for candidate in ranking if candidate == self._default or candidate.predictor == "blend"]
        rivals = [ranking[0], *self.baselines]
        return [candidate for candidate in ranking if candidate in kept and not self._is_beaten(candidate, rivals)]

    def _choose(self, finalists: list[Candidate]) -> Candidate:
        """Return the first finalist that none is shown to beat, the default first and then by accuracy.

        For labels, the vote comes before any model. For free text, it wins if it is as accurate as the best one.
        """
        ranking = self._rank(finalists)
        has_labels = bool(self.model.rows.labels)
        if not has_labels and not ranking[0].uses_model and compute_accuracy(self.validation.rows[ranking[0]]):
            return ranking[0]
        preferences = sorted(
            ranking, key=lambda candidate: (candidate != self._default, candidate.uses_model == has_labels)
        )
        return next((candidate for candidate in preferences if not self._is_beaten(candidate, ranking)), ranking[0])

    def _is_beaten(self, candidate: Candidate, rivals: list[Candidate]) -> bool:
        rows = self.validation.rows
        return any(is_shown_better(rows[rival], rows[candidate]) for rival in rivals)

    def _rank(self, candidates: list[Candidate]) -> list[Candidate]:
        """Order by the rounds survived, and then by accuracy on those rows. A tie goes to the cheaper or the surer."""
        rows = self.validation.rows
        max_count = max((len(rows[candidate]) for candidate in candidates if candidate.uses_model), default=None)

        def compute_key(candidate: Candidate) -> tuple[float, ...]:
            own_rows = rows[candidate][:max_count]
            gold_logprob = fmean(row.get("gold_logprob", -math.inf) for row in own_rows)
            return -len(own_rows), -compute_accuracy(own_rows), candidate.uses_model, -gold_logprob, candidate.shots

        return sorted(candidates, key=compute_key)

    def _check_server_answers(self, candidates: list[Candidate]) -> None:
        rows = [row for candidate in candidates for row in self.validation.rows[candidate] if "prompt" in row]
        if self.model.checkpoint.kind == "server" and rows and all("error" in row for row in rows):
            raise IclError(f"All {len(rows):,} prompts failed. {rows[0]['error']}")
