"""The examples to select from, with their vectors and the samplers on them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from icl.arrays import Floats, Indices
from icl.errors import check_name
from icl.experiments.methods.custom import build_custom_method, is_custom_name
from icl.experiments.sampler_spec import parse_sampler
from icl.models.encoder import Encoder
from icl.progress import create_progress_bar
from icl.samplers.base import ExcludedIndices, Sampler
from icl.samplers.custom import CustomSampler
from icl.samplers.registry import SAMPLERS
from icl.samplers.topk import TopK
from icl.selector.options import SharedOptions
from icl.tasks.task import Example

EMBEDDING_CHUNK_SIZE = 2048
SAMPLER_NAMES = [name for name, spec in SAMPLERS.items() if not spec.is_trained and "lm" not in spec.parameters]
"""The samplers that need neither training nor a language model."""


class Pool:
    """`vectors` are those of the `examples` under `encoder`."""

    def __init__(self, examples: Sequence[Example], vectors: Floats, encoder: Encoder, options: SharedOptions) -> None:
        self.examples = examples
        self.vectors = vectors
        self.encoder = encoder
        self._options = options
        self._samplers: dict[str, Sampler] = {}

    @cached_property
    def targets(self) -> Indices:
        """The index of each example's label."""
        label_indices = {label: index for index, label in enumerate(self.examples[0].choices)}
        return np.array([label_indices[example.answer] for example in self.examples])

    def take(self, indices: list[int]) -> "Pool":
        return Pool([self.examples[index] for index in indices], self.vectors[indices], self.encoder, self._options)

    def select(
        self, sampler_name: str, queries: Sequence[Example], k: int, excluded_indices: ExcludedIndices | None = None
    ) -> list[list[int]]:
        """Return `k` indices for each query, or all that are not among its `excluded_indices` if those are fewer."""
        sampler = self._get_sampler(sampler_name)
        texts = [query.key for query in queries]
        excluded_indices = excluded_indices or [[]] * len(texts)
        counts = [min(k, len(self.examples) - len(excluded)) for excluded in excluded_indices]
        if all(count == k for count in counts):
            return list(sampler.select(texts, k, excluded=excluded_indices).tolist())
        return [
            sampler.select([text], count, excluded=[excluded])[0].tolist()
            for text, count, excluded in zip(texts, counts, excluded_indices, strict=True)
        ]

    def _get_sampler(self, name: str) -> Sampler:
        if name not in self._samplers:
            sampler = build_sampler_factory(name, self._options, self.encoder)(self.examples)
            if isinstance(sampler, TopK):
                sampler.vectors = self.vectors
            self._samplers[name] = sampler
        return self._samplers[name]


def embed_texts(encoder: Encoder, texts: list[str]) -> Floats:
    """Return the vectors of `texts`. Many texts get a progress bar."""
    if len(texts) <= EMBEDDING_CHUNK_SIZE:
        return encoder.embed(texts)
    with create_progress_bar(len(texts), "embedding") as bar:
        return encoder.embed(texts, lambda batch: bar.update(len(batch)))


def build_sampler_factory(
    name: str, options: SharedOptions, encoder: Encoder
) -> Callable[[Sequence[Example]], Sampler]:
    """Validate the sampler `name`, and return its constructor. It may select an example with the query's own input."""
    parsed = parse_sampler(name)
    if is_custom_name(parsed.name):
        method = build_custom_method(parsed.target, parsed.options, options.seed)
        return partial(CustomSampler, factory=method.factory, title=str(method), keep_repeats=True)
    spec = SAMPLERS[check_name("sampler", parsed.name, SAMPLER_NAMES)]
    shared = {"seed": options.seed, "scale": options.scale, "encoder": encoder}
    arguments = {key: value for key, value in shared.items() if key in spec.parameters}
    for key, value in parsed.options.items():
        arguments[key] = spec.parse_option(parsed.name, check_name(f"{parsed.name} option", key, spec.options), value)
    return partial(spec.factory, keep_repeats=True, **arguments)
