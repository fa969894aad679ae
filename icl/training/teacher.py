"""The teacher's preferences: the cached log-probability of an instance's gold answer after some demonstrations."""

from collections.abc import Iterator, Sequence

import numpy as np

from icl.arrays import Floats, Indices
from icl.models.checkpoint import Checkpoint
from icl.models.executor import Executor
from icl.progress import track_batches
from icl.prompt import build_continuations, build_prompt
from icl.samplers.training_config import TrainingConfig
from icl.storage import versions
from icl.storage.format1 import serialize_values
from icl.storage.hashing import compute_hash
from icl.tasks.task import DEFAULT_FORMAT, Example, PromptFormat, Task

PROMPT_CHUNK_SIZE = 4096


class Teacher:
    def __init__(self, executor: Executor, task: Task, config: TrainingConfig) -> None:
        self._executor = executor
        self._checkpoint = executor.resolve_checkpoint(config.teacher)
        self._dtype = config.dtype
        self._layout = task.layout
        self.table_name = get_table_name(self._checkpoint, config.dtype, task.name, task.layout)

    def rank_subsets(self, examples: Sequence[Example], subsets: Indices) -> Indices:
        """Sort `subsets`, of shape (instances, candidates, subset size), so that each instance's best comes first."""
        order = np.argsort(-self.compute_scores(examples, subsets), axis=1, kind="stable")
        return np.take_along_axis(subsets, order[..., None], axis=1)

    def compute_scores(self, examples: Sequence[Example], subsets: Indices, first_instance: int = 0) -> Floats:
        """Return the mean log-probability of the answer's tokens after each subset.

        `subsets[i]` are those of the instance `examples[first_instance + i]`.
        """
        pairs = []
        for query, candidates in zip(examples[first_instance:], subsets.tolist(), strict=False):
            pairs += [(query, [examples[index] for index in subset]) for subset in candidates]
        keys = [compute_hash(query.id, [example.id for example in subset]) for query, subset in pairs]
        table = self._executor.cache.get_table("preferences", self.table_name)
        pairs_by_key = dict(zip(keys, pairs, strict=True))
        keys_by_subset = sorted(pairs_by_key, key=lambda key: [example.id for example in pairs_by_key[key][1]])
        scores = table.load_or_compute_all(
            {key: pairs_by_key[key] for key in keys_by_subset},  # Prompts in one chunk share their common prefix.
            lambda missing: track_batches(self._score_batches(missing), len(missing), "the teacher's scores"),
        )
        return np.reshape([scores[key] for key in keys], subsets.shape[:2])

    def _score_batches(self, pairs: Sequence[tuple[Example, list[Example]]]) -> Iterator[dict[int, float]]:
        model = self._executor.load_scorer(self._checkpoint, self._dtype)
        for start in range(0, len(pairs), PROMPT_CHUNK_SIZE):
            requests = [self._build_request(*pair) for pair in pairs[start : start + PROMPT_CHUNK_SIZE]]
            prompts, golds = zip(*requests, strict=True)
            for batch in model.score_batches(prompts, golds, trajectories=False, whole_sequence=False):
                means = {index: score.logprobs[0] / score.lengths[0] for index, score in batch.items()}
                yield {start + index: float(np.float32(mean)) for index, mean in means.items()}

    def _build_request(self, query: Example, demonstrations: Sequence[Example]) -> tuple[str, list[str]]:
        codec = self._executor.load_prompt_tokenizer(self._checkpoint)
        gold_index = query.choices.index(query.answer) if query.choices else 0
        gold = build_continuations(query, codec, self._layout)[gold_index]
        gold_length = len(next(codec.tokenize([gold])))
        return build_prompt(demonstrations, query, codec, reserved_tokens=gold_length, layout=self._layout).text, [gold]


def get_table_name(teacher: Checkpoint, dtype: str, source: str, layout: PromptFormat) -> str:
    layouts = [] if layout == DEFAULT_FORMAT else [serialize_values("prompt_format", vars(layout))]
    return compute_hash(teacher.revision, dtype, source, *layouts, *versions.get_protocol_suffix())
