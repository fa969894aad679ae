"""BERT's forward pass for one short text on a CPU, in NumPy.

At this size, transformers spends as long on dispatch as on arithmetic, and NumPy's products are the faster ones.
The states are a matrix with a column for each token, so that the weights are read in place.
"""

import math
from typing import Any

import numpy as np

from icl.arrays import Floats

MAX_TOKEN_COUNT = 128
COLUMN_MULTIPLE = 8
"""The width of BLAS's kernel. Columns are padded to a multiple of it."""
TAIL_SCALE = 0.2316419
TAIL_COEFFICIENTS = [
    value / math.sqrt(2 * math.pi) for value in (0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
]
MAX_SQUARE = 100
"""Beyond it, the normal tail is negligible, and would be a subnormal number, which is slow."""


def is_plain_bert(model: Any) -> bool:
    config = model.config
    is_absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    is_bert = config.model_type == "bert" and config.hidden_act == "gelu" and not config.is_decoder
    return is_bert and is_absolute and model.device.type == "cpu"


class NumpyBert:
    """Shares the weights of `model`, a transformers `BertModel` in float32."""

    def __init__(self, model: Any) -> None:
        self._weights: dict[str, Floats] = {name: weight.detach().numpy() for name, weight in model.named_parameters()}
        self._config = model.config

    def compute_states(self, tokens: list[int]) -> Floats:
        """Return the last hidden states, of shape (len(tokens), width)."""
        token_count = len(tokens)
        embeddings = (
            self._weights["embeddings.word_embeddings.weight"][tokens]
            + self._weights["embeddings.position_embeddings.weight"][:token_count]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        states = np.pad(embeddings.T, [(0, 0), (0, -token_count % COLUMN_MULTIPLE)])
        states = self._normalize("embeddings.LayerNorm", np.ascontiguousarray(states))
        for index in range(self._config.num_hidden_layers):
            layer = f"encoder.layer.{index}"
            context = self._attend(f"{layer}.attention.self", states, token_count)
            states += self._project(f"{layer}.attention.output.dense", context)
            states = self._normalize(f"{layer}.attention.output.LayerNorm", states)
            hidden = self._project(f"{layer}.intermediate.dense", states)
            states += self._project(f"{layer}.output.dense", compute_gelu(hidden))
            states = self._normalize(f"{layer}.output.LayerNorm", states)
        return states.T[:token_count]

    def _attend(self, name: str, states: Floats, token_count: int) -> Floats:
        shape = self._config.num_attention_heads, -1, states.shape[1]
        queries, keys, values = (
            self._project(f"{name}.{part}", states).reshape(shape) for part in ("query", "key", "value")
        )
        scores = keys[:, :, :token_count].transpose(0, 2, 1) @ queries * queries.shape[1] ** -0.5
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        context: Floats = values[:, :, :token_count] @ weights
        return context.reshape(states.shape)

    def _project(self, name: str, states: Floats) -> Floats:
        product: Floats = self._weights[f"{name}.weight"] @ states
        product += self._weights[f"{name}.bias"][:, None]
        return product

    def _normalize(self, name: str, states: Floats) -> Floats:
        averaging = np.full(len(states), 1 / len(states), dtype=states.dtype)  # A product is faster than `mean`.
        centered = states - averaging @ states
        centered /= np.sqrt(averaging @ centered**2 + self._config.layer_norm_eps)
        return centered * self._weights[f"{name}.weight"][:, None] + self._weights[f"{name}.bias"][:, None]


def compute_gelu(x: Floats) -> Floats:
    """Return x * Phi(x), by Abramowitz and Stegun's formula 26.2.17. Its error of 7.5e-8 is float32's rounding."""
    magnitude = np.abs(x)
    t = 1 / (1 + TAIL_SCALE * magnitude)
    tail = TAIL_COEFFICIENTS[-1] * t
    for coefficient in TAIL_COEFFICIENTS[-2::-1]:
        tail += coefficient
        tail *= t
    tail *= np.exp(-0.5 * np.minimum(x * x, MAX_SQUARE))
    result: Floats = np.maximum(x, 0) - magnitude * tail
    return result
