"""SmolLM2-135M in float32 beside llama.cpp: prefill, decoding, and whole answers through its server."""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import openai
import torch

import icl
from icl.models.base import SamplingParams
from icl.models.checkpoint import SMOLLM
from icl.models.engine.decoding import GenerationRequest
from icl.models.engine.scoring import ScoringRequest
from tests.benchmarks import cases
from tests.benchmarks.selection import time_call
from tests.llama_server import run_llama_server, write_gguf

PREFILL_LENGTH = 400
PREFILL_PROMPT_COUNT = 16
DECODED_LENGTH = 48
ANSWERED_PROMPT_COUNT = 64
SERVER_SLOT_COUNT = 16


def measure_peer_rate(gguf_path, rate, prompt_length, sequence_count, repeats):
    """Return the `rate` of llama-batched-bench in tokens a second, with or without flash attention as is faster."""
    sizes = ["-npp", prompt_length, "-ntg", DECODED_LENGTH if rate == "speed_tg" else 1]
    sizes += ["-npl", ",".join([str(sequence_count)] * repeats), "--ctx-size", 8192]
    rates = []
    for flash_attention in ("on", "off"):
        options = ["--threads", torch.get_num_threads(), "--flash-attn", flash_attention, "--output-format", "jsonl"]
        command = map(str, ["llama-batched-bench", "--model", gguf_path, *sizes, *options])
        lines = subprocess.run(list(command), capture_output=True, text=True, check=True).stdout.splitlines()
        rates.append(median(json.loads(line)[rate] for line in lines if line.startswith("{")))
    return max(rates)


def sample_prompts(count, length):
    return np.random.default_rng(0).integers(100, 40_000, (count, length)).tolist()


def measure_prefill_rate(lm, repeats):
    requests = [ScoringRequest(prompt, [[1]]) for prompt in sample_prompts(PREFILL_PROMPT_COUNT, PREFILL_LENGTH)]
    return PREFILL_PROMPT_COUNT * PREFILL_LENGTH / time_call(lambda: list(lm._score_requests(requests)), repeats)[1]


def measure_decoding_rate(lm, sequence_count, repeats):
    """Sampling uses no drafts, so each pass gives one token a sequence. The prompts' one token counts as ours."""
    requests = [GenerationRequest(prompt) for prompt in sample_prompts(sequence_count, 1)]
    params = SamplingParams(DECODED_LENGTH, temperature=1)
    batches, seconds = time_call(lambda: list(lm._decode_requests(requests, params)), repeats)
    return sum(completion.tokens for batch in batches for (completion,) in batch.values()) / seconds


def time_served_answers(gguf_path, prompts):
    """A new server has no cached prompt. Its keys and values are in float16, its default."""
    options = [
        "--threads",
        torch.get_num_threads(),
        "--parallel",
        SERVER_SLOT_COUNT,
        "--ctx-size",
        1024 * SERVER_SLOT_COUNT,
    ]
    with run_llama_server(gguf_path, *map(str, options)) as url, ThreadPoolExecutor(SERVER_SLOT_COUNT) as threads:
        client = openai.OpenAI(base_url=url, api_key="none")

        def request_answer(prompt):
            limits = {"max_tokens": cases.MAX_NEW_TOKENS, "stop": ["\n"], "temperature": 0}
            return client.completions.create(model="m", prompt=prompt, **limits).choices[0].text

        return time_call(lambda: list(threads.map(request_answer, prompts)), 1)


def build_record(work, peer_rate, our_rate, outputs="not compared"):
    return {
        "work": work,
        "llama.cpp": f"{peer_rate:.3g}",
        "ours": f"{our_rate:.3g}",
        "ratio": f"{our_rate / peer_rate:.2f}",
        "outputs": outputs,
    }


def benchmark_llama_cpp(repeats):
    lm = icl.load_model(SMOLLM, device="cpu")
    lm.generate(["Warm up"], 4)
    with tempfile.TemporaryDirectory() as directory:
        write_gguf(SMOLLM, path := Path(directory, "model.gguf"))
        peer_rate = measure_peer_rate(path, "speed_pp", PREFILL_LENGTH, 1, repeats)
        yield build_record(
            f"prefill of {PREFILL_LENGTH} tokens, tokens/s", peer_rate, measure_prefill_rate(lm, repeats)
        )
        for count in (1, 32):
            peer_rate = measure_peer_rate(path, "speed_tg", 1, count, repeats)
            yield build_record(
                f"decoding {count} sequence(s), tokens/s", peer_rate, measure_decoding_rate(lm, count, repeats)
            )
        prompts = cases.build_task_case("mtop", "generation", 8, ANSWERED_PROMPT_COUNT, lm.codec).prompts
        runs = [time_served_answers(path, prompts) for _ in range(repeats)]
        texts, seconds = time_call(lambda: lm.generate(prompts, cases.MAX_NEW_TOKENS, ["\n"]), repeats)
        equal_count = sum(map(str.__eq__, texts, runs[0][0]))
        rates = len(prompts) / median(run_seconds for _, run_seconds in runs), len(prompts) / seconds
        yield build_record(f"{len(prompts)} 8-shot prompts of MTOP, answers/s", *rates, f"{equal_count} identical")
