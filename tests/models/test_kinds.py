"""Chat templates, encoder-decoders, recordings, and out-of-memory recovery."""

import json
import weakref

import numpy as np
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

import icl
from icl.models.engine.eager import EagerEngine
from icl.models.executor import Executor
from icl.models.resolver import resolve_checkpoint
from tests import tiny

PROMPTS = ["Ada has 5 pens and finds 2.", "The soup", "turn on the lamp in the hall at 5 and tidy the attic"]


def test_chat_prompt_is_one_user_turn_in_template(tmp_path, model_directory):
    lm = icl.load_model(tiny.save_chat_model(tmp_path))
    assert lm.generate(["hi"], 5, chat=True) == lm.generate(["user: hi<|end|>\nassistant: "], 5)
    assert lm.codec.end_of_turn == "<|end|>"
    with pytest.raises(icl.IclError, match="no chat template"):
        icl.load_model(model_directory).generate(["hi"], chat=True)


def test_seq2seq_matches_transformers_and_samples_by_seed(tmp_path):
    model = tiny.build_seq2seq_model()
    tokenizer = tiny.build_tokenizer()
    lm = icl.load_model(tiny.save_model(model, tmp_path))
    expected_tokens = [
        model.generate(torch.tensor([tokenizer.encode(prompt)]), max_new_tokens=6)[0] for prompt in PROMPTS
    ]
    assert lm.generate(PROMPTS, 6) == tokenizer.batch_decode(expected_tokens, skip_special_tokens=True)
    samples = lm.sample(PROMPTS, n=4, temperature=5, max_new_tokens=6)
    assert len(set(samples[1])) > 1
    assert lm.sample(PROMPTS[1:2], n=2, temperature=5, max_new_tokens=6) == [samples[1][:2]]


def test_seq2seq_matches_transformers_when_sequences_finish_early():
    name = "google/flan-t5-base"
    prompts = ["Is snow cold?", "Translate to German: My house is old.", "Count to three:"]
    lm = icl.load_model(name, device="cpu")
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    inputs = [lm.codec.tokenizer(prompt, return_tensors="pt") for prompt in prompts]
    expected_tokens = [model.generate(**encoded, max_new_tokens=9)[0] for encoded in inputs]
    assert len(set(map(len, expected_tokens))) > 1
    assert lm.generate(prompts, 9) == lm.codec.tokenizer.batch_decode(expected_tokens, skip_special_tokens=True)


def test_recorded_model_returns_only_recorded_responses(tmp_path):
    path = tmp_path / "responses.jsonl"
    path.write_text(json.dumps({"question": "Why? ", "outputs": {"a/cot": [{"response": "1"}, {"response": "2"}]}}))
    lm = icl.load_model(f"{path}#a/cot")
    assert (lm.generate(["Why?"]), lm.sample(["Why?"], n=3)) == (["1"], [["1", "2"]])
    with pytest.raises(icl.IclError, match="can only generate text"):
        lm.score(["Why?"], ["1", "2"])
    with pytest.raises(icl.IclError, match="no response to 'How"):
        lm.generate(["How?"])
    with pytest.raises(icl.IclError, match="Did you mean 'a/cot'"):
        icl.load_model(f"{path}#a/coot")


def test_out_of_memory_halves_batch_and_preserves_results(monkeypatch):
    lm = tiny.build_model()
    texts, choices = tiny.build_prompts(shots=(3, 0, 3, 2, 4, 1))
    expected_logprobs = [score.logprobs for score in lm.score(texts, choices)]
    samples = lm.sample(texts, 2, max_new_tokens=5)
    run_jobs = lm.engine.run_jobs
    max_prefill_count = 2

    def run_with_memory_limit(jobs):
        if sum(len(job.prefix) > 1 for job in jobs) > max_prefill_count:
            raise torch.OutOfMemoryError
        return run_jobs(jobs)

    monkeypatch.setattr(lm.engine, "run_jobs", run_with_memory_limit)
    np.testing.assert_allclose([score.logprobs for score in lm.score(texts, choices)], expected_logprobs, atol=1e-3)
    assert lm.max_batch_tokens < 1024
    lm.max_batch_tokens = 1024
    assert lm.sample(texts, 2, max_new_tokens=5) == samples
    max_prefill_count = 0
    with pytest.raises(icl.IclError, match="One prompt alone does not fit"):
        lm.score(texts, choices)


def test_sharded_model_uses_eager_engine_and_matches_unsharded(model_directory):
    texts, choices = tiny.build_prompts(shots=(3, 0))
    sharded = icl.load_model(model_directory, device="spread", dtype="float32")
    assert isinstance(sharded.engine, EagerEngine)
    expected = [score.logprobs for score in icl.load_model(model_directory, dtype="float32").score(texts, choices)]
    np.testing.assert_allclose([score.logprobs for score in sharded.score(texts, choices)], expected, atol=1e-3)


def test_executor_keeps_one_model_in_memory(model_directory, tmp_path):
    executor = Executor()
    checkpoint = resolve_checkpoint(model_directory)
    model_reference = weakref.ref(executor.load_model(checkpoint, "float32"))
    assert executor.load_model(checkpoint, "float32") is model_reference()
    executor.load_model(resolve_checkpoint(tiny.save_chat_model(tmp_path)), "float32")
    assert model_reference() is None
