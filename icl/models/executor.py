"""The executor loads models and runs them. This one uses the current process; `DaskExecutor` uses workers."""

import copy
import functools
import gc
import threading
from typing import Self

from icl.errors import IclError
from icl.models.base import Model
from icl.models.capabilities import Scorer
from icl.models.checkpoint import Checkpoint
from icl.models.encoder import Encoder, FineTunedWeights
from icl.models.load import load_model, load_prompt_tokenizer
from icl.models.resolver import resolve_checkpoint
from icl.models.tokenizer import PromptTokenizer
from icl.storage.cache import Cache

MAX_ENCODER_COUNT = 3
"""CEIL uses two encoders, and its rows' relevance and diversity a third."""


class Executor:
    """Loads a model when it is first needed, and keeps one in memory at a time.

    Args:
        device: a torch device, or "spread" to shard a model over all GPUs. The default is the best available.
        cache: where results are stored. The default is the working store.
    """

    def __init__(self, device: str | None = None, cache: Cache | None = None) -> None:
        self.device = None if device == "spread" else device
        self.cache = cache or Cache()
        self._model_device = device
        self._models: dict[tuple[Checkpoint, str], Model] = {}
        self._encoders: dict[tuple[Checkpoint, FineTunedWeights | None], Encoder] = {}
        self._load_codec = functools.cache(load_prompt_tokenizer)
        self._server_can_score: dict[Checkpoint, bool] = {}
        self._lock = threading.RLock()

    def copy_with_cache(self, cache: Cache) -> Self:
        """Return an executor that shares this one's language model, and stores its results in `cache`."""
        executor = copy.copy(self)
        executor.cache = cache
        executor._encoders = {}
        return executor

    def resolve_checkpoint(self, name: str) -> Checkpoint:
        return resolve_checkpoint(name, cache=self.cache)

    def resolve_dtype(self, dtype: str) -> str:
        """Replace "auto" by the precision that suits the device on which models run."""
        if dtype != "auto":
            return dtype
        from icl.models.device import resolve_device, resolve_dtype

        return resolve_dtype(dtype, resolve_device(self.device))

    def can_score(self, checkpoint: Checkpoint, rule: str | None) -> bool:
        """Return whether the model can score choices by `rule`, or a free answer if `rule` is None."""
        if checkpoint.kind == "weights":
            return not (checkpoint.read_json("config.json") or {}).get("is_encoder_decoder")
        if checkpoint.kind != "server" or rule in (None, "sequence"):
            return False
        if checkpoint not in self._server_can_score:
            from icl.models.server_revision import can_score_continuations

            self._server_can_score[checkpoint] = can_score_continuations(checkpoint, self.cache)
        return self._server_can_score[checkpoint]

    def load_prompt_tokenizer(self, checkpoint: Checkpoint) -> PromptTokenizer:
        return self._load_codec(checkpoint)

    def load_model(self, checkpoint: Checkpoint, dtype: str) -> Model:
        with self._lock:
            if (checkpoint, dtype) not in self._models:
                self.release_model()
                self._models[checkpoint, dtype] = self._create_model(checkpoint, dtype)
            return self._models[checkpoint, dtype]

    def load_scorer(self, checkpoint: Checkpoint, dtype: str) -> Scorer:
        if not isinstance(model := self.load_model(checkpoint, dtype), Scorer):
            raise IclError(f"{checkpoint.name} gives no log-probabilities. Use a local causal model.")
        return model

    def release_model(self) -> None:
        with self._lock:
            has_weights = any(checkpoint.kind == "weights" for checkpoint, _ in self._models)
            self._models.clear()
        if has_weights:
            gc.collect()

    def load_encoder(self, checkpoint: Checkpoint, weights: FineTunedWeights | None = None) -> Encoder:
        with self._lock:
            if (checkpoint, weights) not in self._encoders:
                self._encoders = dict(list(self._encoders.items())[1 - MAX_ENCODER_COUNT :])
                self._encoders[checkpoint, weights] = self._create_encoder(checkpoint, weights)
            return self._encoders[checkpoint, weights]

    def describe_hardware(self) -> str:
        from icl.models.device import describe_device, resolve_device

        return describe_device(resolve_device(self.device))

    def _create_model(self, checkpoint: Checkpoint, dtype: str) -> Model:
        return load_model(checkpoint, device=self._model_device, dtype=dtype)

    def _create_encoder(self, checkpoint: Checkpoint, weights: FineTunedWeights | None) -> Encoder:
        return Encoder(checkpoint, device=self.device, cache=self.cache, fine_tuned_weights=weights)
