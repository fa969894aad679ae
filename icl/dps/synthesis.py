"""DPS for a batch of questions: select prototypes, sample them, vote, and prompt with the best responses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from icl.dps.bank import Bank, compute_neighbor_accuracy
from icl.dps.context import Answer, DpsContext
from icl.dps.prototypes import Prototype
from icl.dps.questions import Question
from icl.dps.voting import TIE_DECIMALS, dps_vote, select_prototypes
from icl.models.base import Response
from icl.storage.hashing import compute_seed
from icl.tasks.answers.reasoning import remove_reasoning
from icl.tasks.task import Example


@dataclass
class _QuestionState:
    question: Question
    scores: dict[Prototype, float]
    downstream_score: float
    generator: np.random.Generator
    responses: dict[Prototype, Sequence[Response]]
    """The responses of the selected prototypes, the best prototype first."""
    votes: dict[str, float] = field(default_factory=dict)

    def build_demonstrations(self, variant: str) -> list[Example]:
        """Set `votes`, and return the responses that have a conclusion, the best first."""
        texts = [response.text for response in chain(*self.responses.values())]
        conclusions = self.question.extract_conclusions(texts)
        remaining = iter(conclusions)
        by_prototype = {prototype: [*islice(remaining, len(samples))] for prototype, samples in self.responses.items()}
        rule = "decay" if variant == "dps-decay" else "frequency"
        if variant == "dps-no-selection":  # The bank is not used, so all prototypes have equal weight.
            self.votes = dps_vote(by_prototype, dict.fromkeys(by_prototype, 1), 0, rule)
        else:
            self.votes = dps_vote(by_prototype, self.scores, self.downstream_score, rule)
        ranked = [(text, conclusion) for text, conclusion in zip(texts, conclusions, strict=True) if conclusion]
        ranked.sort(key=lambda pair: -round(self.votes[pair[1]], TIE_DECIMALS))
        if variant == "dps-no-reranking":
            ranked = [ranked[index] for index in self.generator.permutation(len(ranked))]
        if variant == "dps-no-synthesis":
            return [
                self.question.build_demonstration(self.question.format_answer(conclusion)) for _, conclusion in ranked
            ]
        return [self.question.build_demonstration(remove_reasoning(text)) for text, _ in ranked]


def run_dps(
    context: DpsContext, bank: Bank, prototypes: Sequence[Prototype], questions: Sequence[Question], variant: str
) -> list[Answer]:
    """Answer `questions`. `variant` is "dps-decay", "dps-frequency", or an ablation of the latter, "dps-no-..."."""
    downstream = Prototype(context.downstream)
    neighbors = context.find_neighbors(questions).tolist()
    states = []
    for question, indices in zip(questions, neighbors, strict=True):
        scores = {
            prototype: compute_neighbor_accuracy(bank[prototype], indices) for prototype in [*prototypes, downstream]
        }
        generator = np.random.default_rng(compute_seed(context.config.seed, question.key))
        selected = select_prototypes(scores, scores[downstream])
        if variant == "dps-no-selection":  # As many as selection would take, so that only the choice differs.
            selected = [prototypes[index] for index in generator.permutation(len(prototypes))[: max(1, len(selected))]]
        states.append(_QuestionState(question, scores, scores[downstream], generator, dict.fromkeys(selected, ())))
    # Grouped by model, with the downstream model last, so that each is loaded once.
    for prototype in sorted(prototypes, key=lambda prototype: (prototype.model == downstream.model, str(prototype))):
        batch = [state for state in states if prototype in state.responses]
        samples = context.sample_responses(prototype, [state.question for state in batch], context.config.responses)
        for state, question_samples in zip(batch, samples, strict=True):
            state.responses[prototype] = question_samples
    demonstrations = [dict(enumerate(state.build_demonstrations(variant)[: context.config.shots])) for state in states]
    answers = context.generate_answers(questions, demonstrations)
    return [
        replace(
            answer,
            generated_tokens=answer.generated_tokens + sum(tokens for _, tokens in chain(*state.responses.values())),
            picks=indices,
            scores={str(prototype): score for prototype, score in state.scores.items()},
            selected=[*map(str, state.responses)],
            votes=state.votes,
        )
        for answer, state, indices in zip(answers, states, neighbors, strict=True)
    ]
