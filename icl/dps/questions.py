"""Any task's example as a question that a model answers in free text. A conclusion is a response's extracted answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_uppercase

from icl.dps import wording
from icl.errors import IclError
from icl.tasks.answers.extract import extract_answer, is_same_answer, parse_answer
from icl.tasks.answers.restatement import is_phrase, is_restatement_with, remove_restatement
from icl.tasks.metrics import METRICS
from icl.tasks.task import Example, Task

SAMPLED_ANSWER_COUNT = 100
"""How many of the pool's answers decide whether a free-text task has numbers or short phrases."""


@dataclass(frozen=True)
class Question:
    key: str
    text: str
    kind: str
    options: tuple[str, ...]
    answer: str
    """The gold answer as a demonstration states it, or empty if it is unknown."""
    rationale: str = ""
    expects_phrase: bool = False
    """Whether the task's answers are short phrases, which a model may wrap in a sentence."""

    @classmethod
    def from_example(cls, example: Example, task: Task) -> "Question":
        """Format `example` with the template of a label or file `task`. Other benchmarks use only the input."""
        text = example.prompt_prefix.strip() if task.kind == "labels" or not task.is_benchmark else example.key
        if task.kind == "labels":
            return cls(example.key, text, "label", example.choices, example.answer, example.rationale)
        if task.kind == "choices" or example.choices:
            if not 0 < len(example.choices) <= len(ascii_uppercase):
                raise IclError(f"A question of {task.name} needs from 1 to 26 `choices`, got {len(example.choices)}.")
            options = zip(ascii_uppercase, example.choices, strict=False)
            lines = [wording.OPTION.format(letter=letter, text=choice) for letter, choice in options]
            letter = example.answer and f"({ascii_uppercase[example.choices.index(example.answer)]})"
            return cls(example.key, "\n".join([text, *lines]), "letter", example.choices, letter, example.rationale)
        answers = [pool_example.answer for pool_example in task.pool[:SAMPLED_ANSWER_COUNT]]
        is_numeric = all(answer.replace(".", "", 1).removeprefix("-").isdecimal() for answer in answers)
        kind = METRICS[task.metric].answer_kind or ("number" if is_numeric else "text")
        expects_phrase = kind == "text" and sum(map(is_phrase, answers)) > 0.8 * len(answers)
        return cls(example.key, text, kind, (), example.answer, example.rationale, expects_phrase)

    def build_query(self, guidance: str) -> Example:
        instruction = wording.INSTRUCTIONS[self.kind].replace("{labels}", ", ".join(self.options))
        instruction = " ".join(filter(None, [guidance, instruction]))
        return Example(self.key, "", wording.QUERY.format(question=self.text, instruction=instruction))

    def build_demonstration(self, response: str | None = None) -> Example:
        """Return the question as a demonstration, with `response` or else only the gold answer."""
        answer = response.strip() if response else self.format_answer(self.answer)
        return Example(self.key, answer, wording.DEMONSTRATION.format(question=self.text))

    def format_answer(self, answer: str) -> str:
        return wording.STATEMENT.format(answer=f"\\boxed{{{answer}}}" if self.kind == "latex" else answer)

    def extract_conclusions(self, responses: Iterable[str]) -> list[str | None]:
        """Return each response's answer. Equal answers get one spelling, which does not depend on the gold answer."""
        answers: list[str | None] = []
        for response in responses:
            answer = extract_answer(response, self.kind, self.options)
            if answer and self.expects_phrase:
                answer = remove_restatement(answer, self.key)
            earlier_answers = dict.fromkeys(filter(None, answers))
            matches = (other for other in earlier_answers if answer and self._is_equivalent(other, answer))
            answers.append(next(matches, answer))
        return answers

    def is_correct(self, conclusion: str | None) -> bool:
        gold = parse_answer(self.answer, self.kind, self.options)
        return bool(conclusion and gold and self._is_equivalent(gold, conclusion))

    def _is_equivalent(self, reference: str, answer: str) -> bool:
        if self.expects_phrase and is_restatement_with(answer, self.key, reference):
            return True
        return is_same_answer(reference, answer, self.kind)
