"""A labeled experiment: choices scored **wrongly**, as the CEIL code scores them, to see what that does to a result.

Each choice index is a batch of its own, padded on the left with no position ids. A model with absolute positions then
sees one prompt at a different offset for each choice, and the whole-sequence loss carries that into the ranking.
Only an experiment with `padded_batch` uses this module.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from icl.arrays import Floats
from icl.experiments.config import EvaluationConfig
from icl.experiments.outcomes import describe_choice
from icl.experiments.prompts import EvaluationRequest
from icl.models.checkpoint import Checkpoint
from icl.models.device import DTYPES, resolve_device
from icl.models.engine.layers import swap_layers
from icl.models.engine.packed import supports_packing
from icl.models.executor import Executor
from icl.models.tokenizer import Tokens
from icl.storage import versions
from icl.storage.hashing import compute_hash
from icl.storage.rows import Row
from icl.storage.table import Table

IGNORE_INDEX = -100


def compute_padded_outcomes(
    executor: Executor, checkpoint: Checkpoint, config: EvaluationConfig, requests: Sequence[EvaluationRequest]
) -> Iterator[dict[int, Row]]:
    """Yield outcomes by request index. `logprobs` and `lengths` are those of whole sequences, prompt included."""
    load_model = cache(partial(_load_unpacked_model, executor, checkpoint, config.dtype))
    codec = executor.load_prompt_tokenizer(checkpoint)
    table_name = compute_hash("padded", checkpoint.revision, config.dtype, versions.PROTOCOL)
    table = executor.cache.get_table("prompts", table_name)
    batch_size = config.padded_batch or 1
    for start in range(0, len(requests), batch_size):
        start_time = time.perf_counter()
        batch = requests[start : start + batch_size]
        texts = [[request.prompt.text + continuation for continuation in request.continuations] for request in batch]
        scores = []
        for choice_index in range(max(map(len, texts))):
            sequences = codec.encode([choices[choice_index % len(choices)] for choices in texts])
            scores.append(_load_or_score_batch(table, load_model, list(sequences), codec.tokenizer.eos_token_id or 0))
        seconds = (time.perf_counter() - start_time) / len(batch)
        outcomes = {}
        for index, request in enumerate(batch):
            logprobs, lengths = np.array(scores)[: len(request.continuations), :, index].T
            outcome = {"logprobs": logprobs.tolist(), "lengths": lengths.astype(int).tolist(), "seconds": seconds}
            outcomes[start + index] = outcome | describe_choice(request.query, int(np.argmax(logprobs / lengths)))
        yield outcomes


def _load_unpacked_model(executor: Executor, checkpoint: Checkpoint, dtype: str) -> Any:
    executor.release_model()
    model = checkpoint.load_weights("AutoModelForCausalLM", dtype=DTYPES[dtype]).to(resolve_device(executor.device))
    if supports_packing(model.config):  # The faster layers are tested on these architectures.
        swap_layers(model)
    return model


def _load_or_score_batch(
    table: Table, load_model: Callable[[], Any], sequences: Sequence[Tokens], pad_token: int
) -> Floats:
    """Return the summed log-probability of each sequence, and its length.

    A sequence's batch matters only through its width, which two batch sizes often share.
    """
    lengths = [*map(len, sequences)]
    width = max(lengths)
    keys = [compute_hash(width, list(tokens)) for tokens in sequences]

    def compute_batches(missing: list[Tokens]) -> Iterator[dict[int, float]]:
        yield dict(enumerate(_score_padded_sequences(load_model(), missing, width, pad_token)))

    logprobs = table.load_or_compute_all(dict(zip(keys, sequences, strict=True)), compute_batches)
    return np.array([[logprobs[key] for key in keys], lengths])


@torch.inference_mode()
def _score_padded_sequences(model: Any, sequences: Sequence[Tokens], width: int, pad_token: int) -> list[float]:
    tokens = torch.tensor([[pad_token] * (width - len(ids)) + list(ids) for ids in sequences], device=model.device)
    mask = torch.tensor([[0] * (width - len(ids)) + [1] * len(ids) for ids in sequences], device=model.device)
    logits = model(input_ids=tokens, attention_mask=mask, use_cache=False).logits
    targets = tokens.masked_fill(mask == 0, IGNORE_INDEX)  # A padded sequence's first token is scored too, from a pad.
    sums = [
        -torch.nn.functional.cross_entropy(scores[:-1].float(), ids[1:], ignore_index=IGNORE_INDEX, reduction="sum")
        for scores, ids in zip(logits, targets, strict=True)
    ]
    return list(torch.stack(sums).tolist())
