"""How an encoder turns token states into one vector, as a sentence-transformers directory declares it.

The library itself is not used, since importing it takes longer than most jobs. A test checks that the vectors agree.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from icl.arrays import Floats
from icl.errors import IclError
from icl.models.checkpoint import BERT, Checkpoint
from icl.models.engine.bert import MAX_TOKEN_COUNT, NumpyBert, is_plain_bert

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_MAX_TOKENS = 512
MODE_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
"""The key by which older directories select each mode."""
E5_NAME = re.compile(r"(?:^|/)(?:multilingual-)?e5-(?:small|base|large)(?:-v2)?$")
"""These models need the prefix "query: " for symmetric tasks, and only their model cards say so."""


@dataclass(frozen=True)
class PoolingConfig:
    """The defaults are for an encoder that declares none: the mean over at most 512 tokens, special ones included."""

    modes: tuple[str, ...] = ("mean",)
    max_tokens: int | None = DEFAULT_MAX_TOKENS
    """None for the limit of the tokenizer and the model."""
    prefix: str = ""
    pools_prefix: bool = True
    lowercases: bool = False
    later_modules: tuple[tuple[str, str], ...] = ()
    """The type and directory of each Dense or Normalize module after the pooling, except a final Normalize."""
    dimension_count: int | None = None
    """How many leading dimensions are kept. None keeps all."""


def read_pooling_config(checkpoint: Checkpoint) -> PoolingConfig:
    declared_modules = None if checkpoint.name == BERT else checkpoint.read_json("modules.json")
    if not declared_modules:
        return PoolingConfig()
    modules = [(module["type"].rpartition(".")[2], module["path"]) for module in declared_modules]
    types = [module_type for module_type, _ in modules]
    if types[:2] != ["Transformer", "Pooling"] or modules[0][1] or set(types[2:]) - {"Dense", "Normalize"}:
        raise IclError(
            f"The encoder {checkpoint.name!r} has the modules {', '.join(types)}. Only a Transformer in the top "
            "directory is supported, followed by Pooling and any Dense and Normalize modules."
        )
    if (pooling := checkpoint.read_json(f"{modules[1][1]}/config.json")) is None:
        raise IclError(f"The encoder {checkpoint.name!r} declares a Pooling module and has no configuration for it.")
    transformer = checkpoint.read_json("sentence_bert_config.json") or {}
    general = checkpoint.read_json("config_sentence_transformers.json") or {}
    modes = pooling.get("pooling_mode") or [mode for mode, flag in MODE_FLAGS.items() if pooling.get(flag)] or "mean"
    prefix = (general.get("prompts") or {}).get(general.get("default_prompt_name") or "query")
    return PoolingConfig(
        modes=(modes,) if isinstance(modes, str) else tuple(modes),
        max_tokens=transformer.get("max_seq_length"),
        prefix=prefix or ("query: " if E5_NAME.search(checkpoint.name) else ""),
        pools_prefix=pooling.get("include_prompt", True),
        lowercases=transformer.get("do_lower_case", False),
        later_modules=tuple(modules[2:-1] if types[-1] == "Normalize" else modules[2:]),
        dimension_count=general.get("truncate_dim"),
    )


class PooledModel:
    """An encoder's tokenizer, transformer and pooling. The vectors are not scaled to length 1."""

    def __init__(self, checkpoint: Checkpoint, device: Any) -> None:
        import torch

        from icl.models.engine.linear import swap_linears

        self.config = read_pooling_config(checkpoint)
        self.model = swap_linears(checkpoint.load_weights("AutoModel", dtype=torch.float32)).to(device)
        self._numpy_bert = NumpyBert(self.model) if is_plain_bert(self.model) else None
        self._tokenizer = checkpoint.load_tokenizer()
        self._layers = [_load_layer(checkpoint, *module, device) for module in self.config.later_modules]
        limits = [self._tokenizer.model_max_length, getattr(self.model.config, "max_position_embeddings", None)]
        self._max_tokens = min(filter(None, [self.config.max_tokens, *limits]))
        self._first_pooled_token = 0
        if self.config.prefix and not self.config.pools_prefix:
            (tokens,) = self.tokenize([""])
            self._first_pooled_token = len(tokens) - (tokens[-1] in self._tokenizer.all_special_ids)

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        texts = [self.config.prefix + text for text in texts]
        texts = [text.lower() for text in texts] if self.config.lowercases else texts
        return list(self._tokenizer(texts, truncation=True, max_length=self._max_tokens)["input_ids"])

    def compute_vectors(self, token_lists: list[list[int]], is_single_query: bool = False) -> "Tensor":
        """Return a vector for each token list. Lists of different lengths are padded on the right.

        `is_single_query` says that there is one list, and no other batch before or after it. NumPy may then serve it,
        whose threads would slow torch's down if the two took turns.
        """
        import torch

        if is_single_query and self._numpy_bert and len(token_lists[0]) <= MAX_TOKEN_COUNT:
            states = torch.from_numpy(self._numpy_bert.compute_states(token_lists[0]))[None]
            mask = torch.ones(states.shape[:2], dtype=torch.long)
        else:
            inputs = self._tokenizer.pad({"input_ids": token_lists}, padding_side="right", return_tensors="pt")
            tokens, mask = (inputs[name].to(self.model.device) for name in ("input_ids", "attention_mask"))
            states = self.model(input_ids=tokens, attention_mask=mask).last_hidden_state
        mask = mask * (torch.arange(mask.shape[1], device=mask.device) >= self._first_pooled_token)
        vectors = torch.cat([_pool_states(mode, states, mask) for mode in self.config.modes], dim=1)
        for layer in self._layers:
            vectors = layer(vectors)
        return vectors[:, : self.config.dimension_count]

    def compute_token_states(self, token_lists: list[list[int]], layer: int) -> Floats:
        """Return the hidden states at `layer`, scaled to length 1, of token lists of one length."""
        import torch

        with torch.inference_mode():
            tokens = torch.tensor(token_lists, device=self.model.device)
            states = self.model(input_ids=tokens, output_hidden_states=True).hidden_states
            if not -len(states) <= layer < len(states):
                raise IclError(f"`layer` must be at most {len(states) - 1} for this encoder, got {layer}.")
            return torch.nn.functional.normalize(states[layer], dim=2).cpu().numpy()

    def find_ordinary_tokens(self, tokens: list[int]) -> list[int]:
        """Return the indices of the `tokens` that the tokenizer did not add."""
        added_tokens = set(self._tokenizer.all_special_ids) - {self._tokenizer.unk_token_id}
        return [index for index, token in enumerate(tokens) if token not in added_tokens]


def _pool_states(mode: str, states: "Tensor", mask: "Tensor") -> "Tensor":
    """Reduce `states` of shape (texts, tokens, width) over the tokens where `mask` is 1."""
    import torch

    positions = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if mode in ("cls", "lasttoken"):
        return states[torch.arange(len(states)), (mask if mode == "cls" else positions).argmax(dim=1)]
    if mode == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1)
    weights = positions if mode == "weightedmean" else mask
    total_weight = weights.sum(dim=1, keepdim=True)
    divisor = total_weight.sqrt() if mode == "mean_sqrt_len_tokens" else total_weight
    return (states * weights[..., None]).sum(dim=1) / divisor


def _load_layer(checkpoint: Checkpoint, module_type: str, directory: str, device: Any) -> Any:
    import torch
    from safetensors.torch import load_file

    if module_type == "Normalize":
        return torch.nn.functional.normalize
    config = checkpoint.read_json(f"{directory}/config.json")
    path = checkpoint.find_file(f"{directory}/model.safetensors")
    if not config or not path or config.get("use_residual"):
        raise IclError(f"The Dense module of {checkpoint.name!r} needs safetensors weights and no residual connection.")
    weights = {name: weight.to(device, torch.float32) for name, weight in load_file(path).items()}
    activation = getattr(torch.nn, config.get("activation_function", "Tanh").rpartition(".")[2])()
    return lambda vectors: activation(vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0))
