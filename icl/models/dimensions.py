"""The dimensions, cost and class of a model, from its configuration alone."""

from dataclasses import dataclass
from typing import Any

import torch

from icl.errors import IclError
from icl.models.checkpoint import GPT_NEO
from icl.models.transformers_guard import guard_transformers


@dataclass(frozen=True)
class ModelDimensions:
    layers: int
    hidden_size: int
    context_length: int
    cache_elements_per_token: int

    @classmethod
    def from_config(cls, config: Any) -> "ModelDimensions":
        config = config.get_text_config()
        layer_count = config.num_hidden_layers
        head_count = getattr(config, "num_attention_heads", None) or 1
        head_size = getattr(config, "head_dim", None) or config.hidden_size // head_count
        kv_head_count = getattr(config, "num_key_value_heads", None) or head_count
        context_length = getattr(config, "max_position_embeddings", None) or 2**31  # Some models have no limit.
        return cls(layer_count, config.hidden_size, context_length, 2 * layer_count * kv_head_count * head_size)


def count_token_operations(config: Any) -> int:
    """Return the FLOPs of one token in a model's weight matrices. Attention and logits are not counted."""
    modules = (module for module in _build_meta_model(config).modules() if not isinstance(module, torch.nn.Embedding))
    weight_count = sum(weight.numel() for module in modules for weight in module.parameters(recurse=False))
    return weight_count if config.is_encoder_decoder else 2 * weight_count  # A token passes through one half only.


def count_weights(config: Any) -> int:
    return int(_build_meta_model(config).num_parameters())


def _build_meta_model(config: Any) -> Any:
    with guard_transformers(), torch.device("meta"):
        from transformers import AutoModel

        return AutoModel.from_config(config, trust_remote_code=False)


def find_auto_class(name: str, config: Any) -> str:
    """Return the name of the transformers class that loads the model for generation.

    An encoder raises `IclError`: transformers would load BERT as a causal model that attends to the answer.
    """
    with guard_transformers():
        import transformers

        config_class = type(config)
        is_decoder = getattr(config, "is_decoder", False)
        is_masked = config_class in transformers.MODEL_FOR_MASKED_LM_MAPPING and not is_decoder
        if config.is_encoder_decoder:
            if config_class in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
                return "AutoModelForSeq2SeqLM"
        elif config_class in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_masked:
            return "AutoModelForCausalLM"
        elif config_class in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return "AutoModelForImageTextToText"
    raise IclError(f"{name!r} is a {config.model_type} model, not a causal language model such as {GPT_NEO}.")
