"""This package and its peers behind one interface. Each runs in a separate process, to isolate its peak memory."""

import logging
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import torch

from icl.models.local import LocalModel
from icl.tasks.metrics import METRICS
from tests import plain
from tests.benchmarks import weights
from tests.benchmarks.cases import MAX_NEW_TOKENS


class IclBackend:
    def __init__(self, name):
        self.lm = LocalModel(weights.load_model(name), weights.load_tokenizer(name))

    def score(self, case, trajectories=False):
        scores = self.lm.score(case.prompts, case.continuations, trajectories=trajectories)
        return [logprob for score in scores for logprob in score.logprobs]

    def generate(self, case):
        return self.lm.generate(case.prompts, MAX_NEW_TOKENS, ["\n"])

    def check_answers(self, case):
        metric = METRICS[case.metric]
        answers = [answer + "\n" for (answer,) in case.continuations]
        attempts = self.lm.attempt(
            case.prompts,
            answers,
            MAX_NEW_TOKENS,
            ["\n"],
            could_match=lambda index, text: metric.could_match(text, case.continuations[index]),
        )
        return [
            not attempt.abandoned and metric.is_match(attempt.text, gold)
            for attempt, gold in zip(attempts, case.continuations, strict=True)
        ]


class LmEvalBackend:
    """lm-eval's transformers back end, called directly: its task machinery is not timed."""

    title = "lm-eval"

    def __init__(self, name):
        from lm_eval.models.huggingface import HFLM

        logging.disable(logging.WARNING)
        self.lm = HFLM(weights.load_model(name), tokenizer=weights.load_tokenizer(name), softmax_dtype="float32")

    def score(self, case, batch_size):
        pairs = zip(case.prompts, case.continuations, strict=True)
        requests = [(prompt, choice) for prompt, choices in pairs for choice in choices]
        return [logprob for logprob, _ in self._run_requests("loglikelihood", requests, batch_size)]

    def generate(self, case, batch_size):
        options = {"until": ["\n"], "max_gen_toks": MAX_NEW_TOKENS, "do_sample": False}
        return self._run_requests("generate_until", [(prompt, options) for prompt in case.prompts], batch_size)

    def _run_requests(self, request_type, requests, batch_size):
        from lm_eval.api.instance import Instance

        self.lm.batch_size_per_gpu = batch_size
        return getattr(self.lm, request_type)(
            [Instance(request_type, {}, request, 0) for request in requests], disable_tqdm=True
        )


class ReferenceBackend:
    """One transformers pass for each choice: the peer where lm-eval is not installed."""

    title = "plain loop"

    def __init__(self, name):
        self.model = weights.load_model(name)
        self.tokenizer = weights.load_tokenizer(name)

    def score(self, case, batch_size):
        pairs = zip(case.prompts, case.continuations, strict=True)
        return [
            logprob for pair in pairs for logprob in plain.compute_choice_logprobs(self.model, self.tokenizer, *pair)
        ]

    def generate(self, case, batch_size):
        return [
            plain.generate_greedy_text(self.model, self.tokenizer, prompt, MAX_NEW_TOKENS, ["\n"])
            for prompt in case.prompts
        ]


def reset_peak_memory():
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def read_memory_gb(field="VmHWM"):
    """Return the memory `field` of this process in GB (by default the peak), or NaN outside Linux."""
    status = Path("/proc/self/status")
    return int(re.search(rf"{field}:\s+(\d+)", status.read_text())[1]) * 1024 / 1e9 if status.exists() else float("nan")


def start_process(**options):
    return ProcessPoolExecutor(1, get_context("spawn"), **options)


class TimedRun(NamedTuple):
    output: list
    seconds: float
    peak_gb: float


_backend = None


def _load_backend(backend_class, name):
    global _backend
    _backend = backend_class(name)


def _time_method(method, arguments):
    reset_peak_memory()
    start = time.perf_counter()
    output = getattr(_backend, method)(*arguments)
    seconds = time.perf_counter() - start
    peak_gb = torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_available() else read_memory_gb()
    return TimedRun(output, seconds, peak_gb)


class BackendProcess:
    def __init__(self, backend_class, name):
        self.executor = start_process(initializer=_load_backend, initargs=(backend_class, name))

    def time_method(self, method, *arguments):
        return self.executor.submit(_time_method, method, arguments).result()
