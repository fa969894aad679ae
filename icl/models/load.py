"""Loading a model of any kind, or only its tokenizer."""

from pathlib import Path

from icl.models.base import Model
from icl.models.checkpoint import Checkpoint
from icl.models.resolver import resolve_checkpoint
from icl.models.tokenizer import ApproximateTokenizer, PromptTokenizer
from icl.models.transformers_guard import guard_transformers


def load_model(name: str | Path | Checkpoint, *, device: str | None = None, dtype: str = "auto") -> Model:
    """Load a language model. Every type has `generate` and `sample`.

    A local causal model has `score`, `attempt` and `trajectories`, and a server of vLLM or llama.cpp has `score`.

    Args:
        name: a Hub name, a directory, `http://server/v1#model` or `responses.jsonl#system`.
        device: a torch device, or "spread" to shard the weights over all GPUs. The default is a GPU, if there is one.
        dtype: "float32", "bfloat16", "float16", or "auto" for bfloat16 on a GPU that supports it and else float32.

    Example:
        >>> lm = icl.load_model("EleutherAI/gpt-neo-125m")
        >>> (score,) = lm.score(["Monday, Tuesday,"], [" Wednesday", " cheese"])
        >>> score.best("sum")
        0
    """
    checkpoint = name if isinstance(name, Checkpoint) else resolve_checkpoint(name)
    if checkpoint.kind == "server":
        from icl.models.server import ServerModel

        return ServerModel(checkpoint)
    if checkpoint.kind == "recorded":
        from icl.models.recorded import RecordedModel

        return RecordedModel(checkpoint)
    with guard_transformers():
        return _load_local_model(checkpoint, device, dtype)


def load_prompt_tokenizer(checkpoint: Checkpoint) -> PromptTokenizer:
    """Load the tokenizer and context length of `checkpoint`, without its weights."""
    if checkpoint.kind != "weights":
        return ApproximateTokenizer()
    config = checkpoint.load_config()
    from icl.models.dimensions import ModelDimensions, find_auto_class

    find_auto_class(checkpoint.name, config)
    context_length = ModelDimensions.from_config(config).context_length
    return PromptTokenizer(checkpoint.load_tokenizer(), context_length, is_causal=not config.is_encoder_decoder)


def _load_local_model(checkpoint: Checkpoint, device_name: str | None, dtype_name: str) -> Model:
    from icl.models.device import DTYPES, needs_sharding, resolve_device, resolve_dtype
    from icl.models.dimensions import count_weights, find_auto_class
    from icl.models.local import LocalModel
    from icl.models.seq2seq import Seq2SeqModel

    is_sharded = device_name == "spread"
    device = resolve_device(None if is_sharded else device_name)
    dtype = DTYPES[resolve_dtype(dtype_name, device)]
    codec = load_prompt_tokenizer(checkpoint)
    config = checkpoint.load_config()
    if not device_name:
        is_sharded = needs_sharding(device, lambda: count_weights(config) * dtype.itemsize)
    auto_class = find_auto_class(checkpoint.name, config)
    model = checkpoint.load_weights(auto_class, dtype=dtype, device_map="auto" if is_sharded else None)
    model = model if is_sharded else model.to(device)
    if not codec.is_causal:
        return Seq2SeqModel(model, codec, checkpoint)
    return LocalModel(model, codec.tokenizer, checkpoint, packed=not is_sharded)
