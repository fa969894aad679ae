"""The models to time: pretrained ones by name, or random weights in a large model's shape, which need no download."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from icl.models.device import DTYPES, resolve_device, resolve_dtype
from icl.models.resolver import resolve_checkpoint
from tests import tiny

RANDOM_MODEL_CONFIGS = {
    "tiny": {"model_type": "gpt2", "n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 2048, "vocab_size": 2000},
    "gpt-neo-2.7b": {
        "model_type": "gpt_neo",
        "hidden_size": 2560,
        "num_layers": 32,
        "num_heads": 20,
        "attention_types": [[["global", "local"], 16]],
        "initializer_range": 0.005,  # Its attention is not scaled, and larger random weights make it chaotic.
    },
    "llama-3-8b": {
        "model_type": "llama",
        "vocab_size": 128256,
        "intermediate_size": 14336,
        "num_key_value_heads": 8,
        "max_position_embeddings": 8192,
        "initializer_range": 0.005,
    },
}


def load_config(name):
    if name not in RANDOM_MODEL_CONFIGS:
        return resolve_checkpoint(name).load_config()
    return AutoConfig.for_model(**RANDOM_MODEL_CONFIGS[name])


def load_tokenizer(name):
    if name not in RANDOM_MODEL_CONFIGS:
        return resolve_checkpoint(name).load_tokenizer()
    backend = Tokenizer(models.WordLevel({"a": 0} | {f"w{word}": word for word in range(1, 1000)}, "a"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="a", pad_token="a")


def load_model(name):
    device = resolve_device()
    dtype = DTYPES[resolve_dtype("auto", device)]
    if name not in RANDOM_MODEL_CONFIGS:
        return resolve_checkpoint(name).load_weights("AutoModelForCausalLM", dtype=dtype).to(device)
    torch.manual_seed(0)
    with device:
        return AutoModelForCausalLM.from_config(load_config(name), dtype=dtype).eval()


def save_random_models(name, directory):
    """Save a model in the shape `name` and an encoder in BERT's, with the tests' tokenizer. Return their paths."""
    tokens = {"vocab_size": tiny.VOCABULARY_SIZE, "bos_token_id": 0, "eos_token_id": 0}
    device = resolve_device()
    with device:
        config = AutoConfig.for_model(**RANDOM_MODEL_CONFIGS[name] | tokens)
        model = AutoModelForCausalLM.from_config(config, dtype=DTYPES[resolve_dtype("auto", device)])
    encoder = tiny.build_encoder() if name == "tiny" else AutoModel.from_config(AutoConfig.for_model("bert", **tokens))
    return tiny.save_model(model, directory / "model"), tiny.save_model(encoder, directory / "encoder")
