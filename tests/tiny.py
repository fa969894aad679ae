"""Tiny random models and a tokenizer, built without any download."""

import copy
import itertools
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

from icl.models.local import LocalModel
from icl.tasks.load import load_task

VOCABULARY_SIZE = 600
TASKS = ["toy_reviews", "toy_errands", "toy_commands", "toy_sums"]
EOS_TOKEN = "<|end|>"
COMMON_CONFIG = {"vocab_size": VOCABULARY_SIZE, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
COMMON_CONFIG |= {"max_position_embeddings": 1024, "initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 0}
LLAMA_CONFIG = {"intermediate_size": 64, "num_key_value_heads": 2}
QWEN3_NEXT_CONFIG = {"layer_types": ["linear_attention", "full_attention"], "head_dim": 16, "mlp_only_layers": [0, 1]}
QWEN3_NEXT_CONFIG |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
QWEN3_NEXT_CONFIG |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
PACKED_ARCHITECTURES = {
    "gpt2": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "gpt_neo": ("gpt_neo", {"num_layers": 2, "attention_types": [[["local", "global"], 1]], "window_size": 256}),
    "gpt_neo_local_last": (
        "gpt_neo",
        {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 7},
    ),
    "gpt_neox": ("gpt_neox", {"intermediate_size": 64}),
    "llama": ("llama", LLAMA_CONFIG),
    "qwen2": ("qwen2", LLAMA_CONFIG | {"use_sliding_window": True, "sliding_window": 24, "max_window_layers": 1}),
    "qwen3": ("qwen3", LLAMA_CONFIG | {"head_dim": 16}),
    "mistral": ("mistral", LLAMA_CONFIG | {"sliding_window": 24}),
    "gemma": ("gemma", LLAMA_CONFIG | {"head_dim": 16}),
    "gemma3": (
        "gemma3_text",
        LLAMA_CONFIG | {"head_dim": 16, "sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "phi3": ("phi3", LLAMA_CONFIG | {"pad_token_id": 0, "sliding_window": 24}),
    "olmo2": ("olmo2", LLAMA_CONFIG),
}
EAGER_ARCHITECTURES = {
    "gemma2": ("gemma2", LLAMA_CONFIG | {"head_dim": 16, "sliding_window": 24, "final_logit_softcapping": 3.0}),
    "opt": ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2}),
    "mamba": ("mamba", {"state_size": 4}),
    "lfm2": ("lfm2", LLAMA_CONFIG | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 16}),
    "qwen3_next": ("qwen3_next", LLAMA_CONFIG | QWEN3_NEXT_CONFIG),
}
ENGINE_CASES = [
    *itertools.product(PACKED_ARCHITECTURES, (True, False)),
    *itertools.product(EAGER_ARCHITECTURES, (True,)),
]
"""Pairs of an architecture and the `packed` argument of `LocalModel`."""


@cache
def build_tokenizer(bos=False):
    """Return a byte-level BPE tokenizer like GPT-2's, trained on the built-in tasks."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE, special_tokens=[EOS_TOKEN], initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator([example.demonstration for name in TASKS for example in load_task(name).pool], trainer)
    if bos:
        backend.post_processor = processors.TemplateProcessing(
            single=f"{EOS_TOKEN} $A {EOS_TOKEN}", special_tokens=[(EOS_TOKEN, 0)]
        )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token=EOS_TOKEN, eos_token=EOS_TOKEN, pad_token=EOS_TOKEN
    )


@cache
def build_reference_model(name, seed=0, **overrides):
    """Return an unmodified transformers model. It is cached, so callers must not mutate it."""
    model_type, options = (PACKED_ARCHITECTURES | EAGER_ARCHITECTURES)[name]
    torch.manual_seed(seed)
    config = AutoConfig.for_model(model_type, **COMMON_CONFIG | options | overrides)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for key, weight in model.named_parameters():
        if weight.ndim == 1 and "mixer" not in key:  # Norms and biases start as ones and zeros, which hide bugs.
            weight.data += 0.1 * torch.randn_like(weight)
    return model


def build_model(name="gpt_neo", *, packed=True, device="cpu", dtype=torch.float32):
    return LocalModel(copy.deepcopy(build_reference_model(name)).to(device, dtype), build_tokenizer(), packed=packed)


def save_model(model, directory):
    model.save_pretrained(directory)
    build_tokenizer().save_pretrained(directory)
    return str(directory)


def build_encoder():
    torch.manual_seed(0)
    return AutoModel.from_config(AutoConfig.for_model("bert", **COMMON_CONFIG, intermediate_size=64))


def build_prompts(task="toy_errands", shots=(30, 0, 3, 12)):
    """Return prompts with `shots` demonstrations, and their continuations. By default the first exceeds 256 tokens."""
    data = load_task(task)
    queries = data.queries[: len(shots)]
    texts = [
        "\n".join([*(example.demonstration for example in data.pool[:count]), query.question])
        for count, query in zip(shots, queries, strict=True)
    ]
    return texts, [[query.continuation(choice) for choice in query.choices or [query.answer]] for query in queries]


CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>\n{% endfor %}"
CHAT_TEMPLATE += "{% if add_generation_prompt %}assistant: {% endif %}"


def save_chat_model(directory):
    """Save a model with a chat template. Its generation config is greedy."""
    save_model(build_reference_model("llama"), directory)
    (directory / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return str(directory)


def build_seq2seq_model():
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "vocab_size": VOCABULARY_SIZE}
    config = AutoConfig.for_model("t5", **sizes, decoder_start_token_id=0, eos_token_id=1, initializer_factor=3.0)
    return AutoModelForSeq2SeqLM.from_config(config).eval()
