"""The interface of every model: text generation. `capabilities.py` has the optional interfaces."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from icl.arrays import Floats
from icl.errors import IclError, check_texts
from icl.models.checkpoint import Checkpoint
from icl.models.tokenizer import PromptTokenizer
from icl.storage.hashing import compute_seed
from icl.tasks.answers.reasoning import remove_reasoning

Result = TypeVar("Result")


@dataclass(frozen=True)
class SamplingParams:
    """Generation is greedy if `temperature` is 0, and otherwise draws `n` samples."""

    max_new_tokens: int = 100
    stop: Sequence[str] = ()
    temperature: float = 0
    n: int = 1
    seed: int = 43

    def __post_init__(self) -> None:
        object.__setattr__(self, "stop", tuple(check_texts("stop", self.stop)))
        if not isinstance(self.max_new_tokens, int) or self.max_new_tokens < 1:
            raise IclError(f"`max_new_tokens` must be an integer >= 1, got {self.max_new_tokens!r}.")
        if "" in self.stop:
            raise IclError(f"`stop` must not contain an empty string, got {self.stop!r}.")

    def compute_seeds(self, prompt: str) -> list[int]:
        """Return a seed for each sample of `prompt`. The first seeds do not depend on `n`."""
        return [compute_seed(self.seed, prompt, sample_index) for sample_index in range(self.n)]

    def truncate_at_stop(self, text: str) -> str:
        """Return `text` up to its first stop string. Those in a closed reasoning block do not count."""
        reply = remove_reasoning(text)
        start = len(text) - len(reply.lstrip()) if reply and reply != text else 0
        ends = (text.find(stop, start) for stop in self.stop)
        return text[: min((end for end in ends if end >= 0), default=len(text))]


class Response(NamedTuple):
    text: str
    tokens: int


ResponseBatches = Iterator[dict[int, list[Response]]]


class ChoiceReply(NamedTuple):
    text: str
    logprobs: Floats | None = None
    """For each choice, its log-probability as far as the likeliest tokens of the reply show it."""


class CapabilityError(IclError, AttributeError):
    """A method that this kind of model does not have."""


class Model(ABC):
    checkpoint: Checkpoint | None
    codec: PromptTokenizer

    @abstractmethod
    def generate_batches(self, prompts: Sequence[str], sampling_params: SamplingParams) -> ResponseBatches:
        """Yield the responses to `prompts` under `sampling_params` by prompt index, as they finish."""

    def generate_choice_batches(
        self, prompts: Sequence[str], choices: Sequence[Sequence[str]], sampling_params: SamplingParams
    ) -> Iterator[dict[int, ChoiceReply]]:
        """Yield the greedy reply to each of `prompts` by index. A prompt's `choices` may be empty."""
        for batch in self.generate_batches(prompts, sampling_params):
            yield {index: ChoiceReply(response.text) for index, (response,) in batch.items()}

    def generate(
        self, prompts: Iterable[str], max_new_tokens: int = 100, stop: Sequence[str] = (), *, chat: bool = False
    ) -> list[str]:
        """Return the greedy continuation of each of `prompts`, up to `max_new_tokens`, a string of `stop` or EOS.

        With `chat`, a prompt is a user's turn in the model's chat template.
        """
        text_lists = self._generate_texts(prompts, SamplingParams(max_new_tokens, stop), chat)
        return [texts[0] if texts else "" for texts in text_lists]

    def sample(
        self,
        prompts: Iterable[str],
        n: int = 1,
        temperature: float = 0.7,
        max_new_tokens: int = 100,
        stop: Sequence[str] = (),
        seed: int = 43,
        *,
        chat: bool = False,
    ) -> list[list[str]]:
        """Return `n` samples at `temperature` for each of `prompts`. They depend on `seed`, not on the other prompts.

        `max_new_tokens`, `stop` and `chat` are as in `generate`.
        """
        if not 0 < temperature < math.inf:
            raise IclError(f"`temperature` must be finite and > 0, got {temperature}. For greedy text, use `generate`.")
        if n < 1:
            raise IclError(f"`n` must be >= 1, got {n}.")
        return self._generate_texts(prompts, SamplingParams(max_new_tokens, stop, temperature, n, seed), chat)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("score", "attempt", "trajectories"):
                raise CapabilityError(f"`{name}` needs a local causal model. This one can only generate text.")
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _generate_texts(self, prompts: Iterable[str], params: SamplingParams, chat: bool) -> list[list[str]]:
        texts = [self.codec.apply_chat_template(text) if chat else text for text in check_texts("prompts", prompts)]
        response_lists = collect_in_order(self.generate_batches(texts, params))
        return [[response.text for response in responses] for responses in response_lists]


def collect_in_order(batches: Iterable[Mapping[int, Result]]) -> list[Result]:
    results = {index: result for batch in batches for index, result in batch.items()}
    return [results[index] for index in sorted(results)]
