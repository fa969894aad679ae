"""A local encoder-decoder, such as Flan-T5. It generates text, and does not score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.modeling_outputs import BaseModelOutput

from icl.models.base import Model, Response, ResponseBatches, SamplingParams
from icl.models.checkpoint import Checkpoint
from icl.models.engine.decoding import sample_tokens
from icl.models.engine.layers import swap_layers
from icl.models.tokenizer import PromptTokenizer

MAX_BATCH_SEQUENCES = 64


class Seq2SeqModel(Model):
    def __init__(self, model: Any, codec: PromptTokenizer, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.codec = codec
        self._model = swap_layers(model.eval())
        self.output_layer = self._model.get_output_embeddings()

    def generate_batches(self, prompts: Sequence[str], sampling_params: SamplingParams) -> ResponseBatches:
        self.codec.encode_within_context(prompts, reserved_tokens=2)
        order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        batch_size = max(1, MAX_BATCH_SEQUENCES // sampling_params.n)
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            responses = iter(self._generate_batch([prompts[index] for index in indices], sampling_params))
            yield {index: [next(responses) for _ in range(sampling_params.n)] for index in indices}

    @torch.inference_mode()
    def _generate_batch(self, prompts: list[str], params: SamplingParams) -> list[Response]:
        tokenizer = self.codec.tokenizer
        seeds = [seed for prompt in prompts for seed in params.compute_seeds(prompt)]
        encoded = {"input_ids": tokenizer(prompts, verbose=False)["input_ids"]}
        inputs = tokenizer.pad(encoded, padding_side="right", return_tensors="pt")  # It changes no shared setting.
        tokens, mask = (inputs[name].to(self._model.device) for name in ("input_ids", "attention_mask"))
        states = self._model.get_encoder()(input_ids=tokens, attention_mask=mask).last_hidden_state
        states, mask = (tensor.repeat_interleave(params.n, dim=0) for tensor in (states, mask))
        config = self._model.generation_config  # Only token ids are read: beams and penalties would not be greedy.
        eos_tokens = np.atleast_1d(config.eos_token_id).tolist()
        start_token = config.bos_token_id if config.decoder_start_token_id is None else config.decoder_start_token_id
        sequences = [[start_token] for _ in seeds]
        active = list(range(len(seeds)))
        cache = None
        for step in range(params.max_new_tokens):
            last_tokens = tokens.new_tensor([sequences[index][-1:] for index in active])
            encoder_arguments = {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}
            output = self._model(**encoder_arguments, decoder_input_ids=last_tokens, cache=cache, use_cache=True)
            logits = output.logits[:, 0].float()
            cache = output.cache
            if params.temperature:
                next_tokens = sample_tokens(logits, params.temperature, [(seeds[index], step) for index in active])
            else:
                next_tokens = logits.argmax(dim=-1)
            is_forced = step == 0 and config.forced_bos_token_id is not None
            for index, token in zip(active, next_tokens.tolist(), strict=True):
                sequences[index].append(config.forced_bos_token_id if is_forced else token)
            unfinished = [slot for slot, index in enumerate(active) if sequences[index][-1] not in eos_tokens]
            if not unfinished:
                break
            if len(unfinished) < len(active):  # transformers' `generate` would run all until the longest ends.
                active = [active[slot] for slot in unfinished]
                states, mask = states[unfinished], mask[unfinished]
                cache.batch_select_indices(tokens.new_tensor(unfinished))
        texts = [params.truncate_at_stop(text) for text in tokenizer.batch_decode(sequences, skip_special_tokens=True)]
        return [Response(text, len(ids) + 1) for text, ids in zip(texts, self.codec.tokenize(texts), strict=True)]
