"""DPS as one object that answers new questions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

from icl.dps.bank import Bank, build_bank
from icl.dps.context import Answer, DpsConfig, DpsContext
from icl.dps.prototypes import CachedGenerator, Prototype
from icl.dps.questions import Question
from icl.dps.synthesis import run_dps
from icl.dps.voting import VOTE_WEIGHTS
from icl.errors import IclError, check_name, check_texts
from icl.models.checkpoint import MINILM
from icl.models.executor import Executor
from icl.tasks.load import load_queries
from icl.tasks.task import Example, Task, check_task, remove_queries_from_pool


class DPS:
    """Diverse prototype selection: a model answers after the responses of other models that win a vote.

    The bank of prototypes' accuracies is evaluated on first use, and cached.

    Args:
        task: its pool holds the bank's labeled questions.
        prototypes: each is `model`, `model|cot`, a `Prototype`, or a function from a question to a response.
        downstream: the name of the model that gives the final answer.
        rule: the vote, "decay" or "frequency".
        encoder: finds a question's neighbors in the bank.
        device: a torch device. The default is the best available.
        dtype: the models' precision.
        **sizes: the fields of `DpsConfig`.

    Example:
        >>> task = icl.load_task("toy_sums", pool_size=2)
        >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
        >>> dps = icl.DPS(task, [f"{model}|cot"], model, bank_samples=1, responses=1, max_new_tokens=4)
        >>> len(dps.answer("Mia has 7 hats and buys 2. How many does Mia have now?").scores)
        2
    """

    def __init__(
        self,
        task: Task,
        prototypes: Iterable[str | Prototype | Callable[[str], object]],
        downstream: str,
        *,
        rule: str = "decay",
        encoder: str = MINILM,
        device: str | None = None,
        dtype: str = "float32",
        **sizes: Any,
    ) -> None:
        check_task(task)
        for name in sizes:
            check_name("option", name, [field.name for field in fields(DpsConfig)])
        self.rule = check_name("voting rule", rule, VOTE_WEIGHTS)
        self.prototypes = _build_prototypes(prototypes)
        if not self.prototypes:
            raise IclError("`prototypes` is empty. DPS needs at least one prototype.")
        cached_generator = CachedGenerator(Executor(device), dtype)
        for model in [downstream, *(prototype.model for prototype in self.prototypes if not prototype.function)]:
            cached_generator.resolve_checkpoint(model)
        self.task = task if task.is_leave_one_out else remove_queries_from_pool(task)
        config = DpsConfig(**sizes)
        bank_encoder = cached_generator.executor.load_encoder(cached_generator.resolve_checkpoint(encoder))
        self._context = DpsContext(self.task, downstream, config, cached_generator, bank_encoder)

    @cached_property
    def bank(self) -> Bank:
        """Each prototype's accuracy on each bank question."""
        return build_bank(self._context, [*self.prototypes, Prototype(self._context.downstream)])

    def answer(self, question: str | Example, choices: Sequence[str] = ()) -> Answer:
        """Answer one `question`. `choices` are the options of a question that is given as text."""
        if isinstance(question, str):
            question = self.task.build_query(question, check_texts("choices", choices))
        return self.answer_all([question])[0]

    def answer_all(self, examples: Iterable[str | Example] | str | Path) -> list[Answer]:
        """Answer `examples`, or an unlabeled file at that path, loading each model once. No gold answer is read."""
        questions = [Question.from_example(example, self.task) for example in load_queries(self.task, examples)]
        return run_dps(self._context, self.bank, self.prototypes, questions, f"dps-{self.rule}")

    def explain(self, answer: Answer, neighbours: int = 3) -> str:
        """Format the first `neighbours` bank questions, the scores, the votes and the final prompt of `answer`."""
        suffixes = dict.fromkeys(answer.selected or (), " (selected)") | {self._context.downstream: " (to beat)"}
        neighbor_keys = [self.task.pool[index].key for index in answer.picks[:neighbours]]
        votes = [f"{score:.3f} {conclusion}" for conclusion, score in answer.votes.items()]
        sections = {
            f"Nearest of {len(answer.picks)} neighbours": neighbor_keys,
            "Scores": [f"{score:.3f} {name}{suffixes.get(name, '')}" for name, score in answer.scores.items()],
            "Votes": votes or ["none: the model answered alone"],
            "Prompt": answer.prompt.splitlines(),
            "Response": answer.text.strip().splitlines(),
            "Conclusion": [answer.conclusion or "none"],
        }
        return "\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())


def _build_prototypes(values: Iterable[object]) -> list[Prototype]:
    if isinstance(values, str):
        raise IclError(f"`prototypes` must be a list, such as [{values!r}].")
    prototypes = []
    for index, value in enumerate(values):
        if isinstance(value, str | Prototype):
            prototypes.append(Prototype.parse(value) if isinstance(value, str) else value)
        elif callable(value):
            prototypes.append(Prototype(f"{getattr(value, '__name__', 'function')} #{index}", function=value))
        else:
            raise IclError(f"`prototypes[{index}]` must be a name, a Prototype or a function, got {value!r}.")
    return list(dict.fromkeys(prototypes))
