"""The state that DPS and its baselines share: the bank of labeled questions and the downstream (final) model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from icl.arrays import Indices
from icl.dps import wording
from icl.dps.prototypes import CachedGenerator, Prototype
from icl.dps.questions import Question
from icl.errors import IclError
from icl.models.base import Response, SamplingParams
from icl.models.encoder import Encoder
from icl.prompt import Prompt, build_prompt
from icl.samplers.topk import TopK
from icl.tasks.task import Example, PromptFormat, Task


@dataclass(frozen=True)
class DpsConfig:
    """The defaults are the paper's, where it gives one."""

    neighbours: int = field(default=100, metadata={"help": "M: bank questions on which prototypes are compared"})
    responses: int = field(default=4, metadata={"help": "D: samples from each selected prototype"})
    shots: int = field(default=4, metadata={"help": "H: demonstrations in the final prompt"})
    bank_samples: int = field(default=3, metadata={"help": "samples behind a prototype's accuracy on a bank question"})
    temperature: float = field(default=0.7, metadata={"help": "the temperature of all sampling"})
    max_new_tokens: int = field(default=256, metadata={"help": "the token limit of a response"})
    budget: int = field(default=1600, metadata={"help": "tokens for the demonstrations and the question"})
    seed: int = field(default=43, metadata={"help": "the seed of all that is random"})

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_number = isinstance(value, float | int if name == "temperature" else int)
            if not is_number or not (value > 0 or (value == 0 and name in ("seed", "shots"))):
                raise IclError(f"`{name}` must be a positive number, and an integer if it is a count, got {value!r}.")


@dataclass(frozen=True)
class Answer:
    """A method's answer to one question, with its intermediate results."""

    conclusion: str | None
    text: str
    prompt: str
    prompt_tokens: int
    generated_tokens: int
    """The total over all models, for this question."""
    picks: Sequence[int] = ()
    """Bank indices: the demonstrations, or for DPS the neighbors."""
    scores: dict[str, float] = field(default_factory=dict)
    """DPS: each prototype's accuracy on the neighbors, and the downstream model's."""
    selected: list[str] | None = None
    """DPS: the prototypes that were sampled. If there are none, the downstream model answered alone."""
    votes: dict[str, float] = field(default_factory=dict)


class DpsContext:
    def __init__(
        self, task: Task, downstream: str, config: DpsConfig, cached_generator: CachedGenerator, encoder: Encoder
    ) -> None:
        self.task = task
        self.downstream = downstream
        self.config = config
        self.cached_generator = cached_generator
        self.encoder = encoder
        self.bank = [Question.from_example(example, task) for example in task.pool]

    @cached_property
    def neighbor_sampler(self) -> TopK:
        return TopK(self.task.pool, encoder=self.encoder)

    def find_neighbors(self, questions: Sequence[Question]) -> Indices:
        """Return the bank indices of up to M nearest neighbors of each of `questions`, excluding its duplicates."""
        keys = [question.key for question in questions]
        count = min(self.config.neighbours, self.neighbor_sampler.get_max_shot_count(keys))
        return self.neighbor_sampler.select(keys, count)

    def build_prompt(self, model: str, question: Question, guidance: str, examples: Sequence[Example] = ()) -> Prompt:
        """Put the first of `examples` next to `question`. The prompt of a recorded `model` is only `question.key`."""
        checkpoint = self.cached_generator.resolve_checkpoint(model)
        if checkpoint.kind == "recorded":
            return Prompt(question.key, 0, 0)
        codec = self.cached_generator.executor.load_prompt_tokenizer(checkpoint)
        reserved_tokens = self.config.max_new_tokens if codec.is_causal else 1
        layout = PromptFormat(wording.SEPARATOR, instruction=self.task.layout.instruction, chat=codec.has_chat_template)
        return build_prompt(
            examples, question.build_query(guidance), codec, self.config.budget, reserved_tokens, layout
        )

    def sample_responses(self, prototype: Prototype, questions: Sequence[Question], n: int) -> list[list[Response]]:
        if function := prototype.function:
            return [[Response(str(function(question.text)), 0) for _ in range(n)] for question in questions]
        prompts = [self.build_prompt(prototype.model, question, prototype.guidance).text for question in questions]
        params = SamplingParams(
            self.config.max_new_tokens, [wording.STOP], self.config.temperature, n, self.config.seed
        )
        return self.cached_generator.generate_responses(prototype.model, prompts, params)

    def generate_answers(
        self,
        questions: Sequence[Question],
        demonstrations: Sequence[Mapping[int, Example]] = (),
        guidance: str = "",
        stop: Sequence[str] = (wording.STOP,),
    ) -> list[Answer]:
        """Return the downstream model's greedy answers. Their `picks` are the keys of the `demonstrations` that fit."""
        if self.cached_generator.resolve_checkpoint(self.downstream).kind == "recorded":
            raise IclError(f"`downstream` must be a live model, got the recording {self.downstream!r}.")
        pairs = list(zip(questions, demonstrations or [{}] * len(questions), strict=True))
        prompts = [
            self.build_prompt(self.downstream, question, guidance, [*examples.values()]) for question, examples in pairs
        ]
        params = SamplingParams(self.config.max_new_tokens, stop)
        samples = self.cached_generator.generate_responses(self.downstream, [prompt.text for prompt in prompts], params)
        answers = []
        for (question, examples), prompt, (response,) in zip(pairs, prompts, samples, strict=True):
            (conclusion,) = question.extract_conclusions([response.text])
            picks = list(examples)[: prompt.shots]
            answers.append(Answer(conclusion, response.text, prompt.text, prompt.tokens, response.tokens, picks))
        return answers
