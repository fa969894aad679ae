"""Prototypes (a model with a prompting method), and cached generation of their responses."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from icl.dps import wording
from icl.errors import PromptError, check_name
from icl.models.base import Response, SamplingParams, collect_in_order
from icl.models.checkpoint import Checkpoint
from icl.models.executor import Executor
from icl.progress import track_batches
from icl.storage import versions
from icl.storage.format1 import serialize_record
from icl.storage.hashing import compute_hash

log = logging.getLogger("icl")


@dataclass(frozen=True)
class Prototype:
    """A model with a way of prompting it, for `DPS`.

    Args:
        model: a name that `load_model` takes. With `function`, it is only a label.
        cot: whether to ask the model to think step by step.
        prompt: further text to put after each question.
        function: gives the response to a question, in place of a model.

    Example:
        >>> icl.Prototype("google/flan-t5-base", cot=True, prompt="Be brief.").guidance
        'Be brief. Think step by step.'
    """

    model: str
    cot: bool = False
    prompt: str = ""
    function: Callable[[str], object] | None = None

    @classmethod
    def parse(cls, name: str) -> "Prototype":
        """Parse a `name` of the form `model` or `model|cot`."""
        model, _, prompting = name.partition("|")
        return cls(model, check_name("prompting method", prompting or "vanilla", ["vanilla", "cot"]) == "cot")

    @property
    def guidance(self) -> str:
        return " ".join(filter(None, [self.prompt, wording.STEP_BY_STEP if self.cot else ""]))

    def __str__(self) -> str:
        return "|".join(filter(None, [self.model, "cot" if self.cot else "", self.prompt]))


class CachedGenerator:
    """Generates with models by name. A response is cached as it arrives, and never generated twice.

    Args:
        executor: runs the models, and holds the cache.
        dtype: the models' precision.
        checkpoints: the names that are already resolved.
    """

    def __init__(self, executor: Executor, dtype: str, checkpoints: Mapping[str, Checkpoint] | None = None) -> None:
        self.executor = executor
        self.dtype = executor.resolve_dtype(dtype)
        self.rejections: dict[str, str] = {}
        """The reason for each prompt that a server rejected. Its responses are empty, and are not cached."""
        self._checkpoints = dict(checkpoints or {})

    def resolve_checkpoint(self, name: str) -> Checkpoint:
        if name not in self._checkpoints:
            self._checkpoints[name] = self.executor.resolve_checkpoint(name)
        return self._checkpoints[name]

    def generate_responses(self, model: str, prompts: Sequence[str], params: SamplingParams) -> list[list[Response]]:
        """Return `params.n` responses of `model` to each of `prompts`."""
        checkpoint = self.resolve_checkpoint(model)
        if checkpoint.kind == "recorded":
            return collect_in_order(self.executor.load_model(checkpoint, self.dtype).generate_batches(prompts, params))

        def compute_batches(missing_prompts: list[str]) -> Iterator[dict[int, list[Response]]]:
            try:
                batches = self.executor.load_model(checkpoint, self.dtype).generate_batches(missing_prompts, params)
                yield from track_batches(batches, len(missing_prompts), model)
            except PromptError as error:
                if not error.reasons:
                    raise
                PromptError.check_share(error.reasons.values(), len(prompts_by_key))
                log.warning(f"{len(error.reasons):,} prompt(s) of {model} have no response. {error}")
                self.rejections |= {missing_prompts[index]: reason for index, reason in error.reasons.items()}

        seed = params.seed if params.temperature else 0
        settings = serialize_record("sampling", vars(params) | {"n": 1, "seed": seed})
        table_name = compute_hash(checkpoint.revision, self.dtype, settings, *versions.get_protocol_suffix())
        table = self.executor.cache.get_table("responses", table_name)
        prompts_by_key = {compute_hash(prompt): prompt for prompt in prompts}
        responses = dict.fromkeys(prompts_by_key, [Response("", 0)] * params.n)
        for batch in table.load_or_compute(prompts_by_key, compute_batches, lambda _, cached: len(cached) >= params.n):
            responses |= batch
        return [[*map(Response._make, responses[compute_hash(prompt)][: params.n])] for prompt in prompts]
