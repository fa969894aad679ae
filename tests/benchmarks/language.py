"""Scoring and generation, compared with the peer: lm-eval, or else the reference loop."""

from dataclasses import replace
from importlib.util import find_spec
from statistics import median

import numpy as np
import torch

from icl.models.device import measure_matmul_peak, resolve_device, resolve_dtype
from icl.models.dimensions import ModelDimensions, count_token_operations
from icl.models.tokenizer import PromptTokenizer
from icl.tasks.metrics import METRICS
from tests.benchmarks import cases, weights
from tests.benchmarks.backends import BackendProcess, IclBackend, LmEvalBackend, ReferenceBackend

PEER = LmEvalBackend if find_spec("lm_eval") else ReferenceBackend
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.25}
"""The largest difference in a choice's summed log-probability that counts as agreement."""


def benchmark_model(name, workloads, shot_counts, size, repeats):
    """Yield the report records of the model `name`."""
    device = resolve_device()
    dtype = resolve_dtype("auto", device)
    config = weights.load_config(name)
    codec = PromptTokenizer(weights.load_tokenizer(name), ModelDimensions.from_config(config).context_length)
    if name in weights.RANDOM_MODEL_CONFIGS:
        model_cases = [
            cases.build_synthetic_case(workload, size) for workload in workloads if workload in ("labels", "choices")
        ]
    else:
        model_cases = [
            cases.build_task_case(task, workload, shots, size * cases.PROMPT_COUNT, codec)
            for workload in workloads
            for task in cases.TASKS_BY_WORKLOAD[workload]
            for shots in ([cases.FIXED_SHOT_COUNT] if workload == "fixed" else shot_counts)
        ]
    peak_flops = measure_matmul_peak(device, dtype, repeats=30)
    ours = BackendProcess(IclBackend, name)
    peer = BackendProcess(PEER, name)
    with ours.executor, peer.executor:
        for case in model_cases:
            token_count = sum(map(len, codec.encode(case.prompts)))
            _warm_up_backends(case, ours, peer, device)
            for record, seconds in _benchmark_case(case, ours, peer, repeats, TOLERANCE[dtype]):
                utilization = token_count * count_token_operations(config) / seconds / peak_flops
                record |= {"tokens/s": f"{token_count / seconds:,.0f}", "of peak": f"{utilization:.0%}"}
                yield record


def _warm_up_backends(case, ours, peer, device):
    """Run the first call of a process, or of a GPU kernel's shape, which is slow."""
    if device.type == "cpu":
        case = replace(case, prompts=[case.prompts[0][-60:]], continuations=[["a", " a"]])
    ours.time_method("score", case)
    peer.time_method("score", case, 1)


def _benchmark_case(case, ours, peer, repeats, tolerance):
    """Alternate between the two backends on `case`, and yield each record with our median seconds."""
    method = "generate" if case.workload == "generation" else "score"
    variant = ("check_answers", case) if method == "generate" else ("score", case, True)
    batch_size, first_run = _find_best_batch_size(case, peer, method)
    peer_runs = [first_run]
    our_runs = []
    variant_runs = []
    for repeat in range(repeats):
        our_runs.append(ours.time_method(method, case))
        if case.workload in ("labels", "generation"):
            variant_runs.append(ours.time_method(*variant))
        if repeat:
            peer_runs.append(peer.time_method(method, case, batch_size))
    expected = first_run.output
    peer_title = f"{PEER.title}, batch {batch_size}"
    if method == "score":
        agreement = _describe_difference(our_runs[0].output, expected, tolerance)
        yield _build_record(case, case.workload, peer_title, peer_runs, our_runs, agreement)
        if variant_runs:
            agreement = _describe_difference(variant_runs[0].output, our_runs[0].output, tolerance)
            yield _build_record(case, "with trajectories", "our scores alone", our_runs, variant_runs, agreement)
    else:
        agreement = _describe_mismatches(our_runs[0].output, expected)
        yield _build_record(case, "greedy text", peer_title, peer_runs, our_runs, agreement)
        is_correct = [METRICS[case.metric].is_match(*pair) for pair in zip(expected, case.continuations, strict=True)]
        agreement = _describe_mismatches(variant_runs[0].output, is_correct)
        yield _build_record(case, "verdicts", peer_title, peer_runs, variant_runs, agreement)


def _find_best_batch_size(case, peer, method):
    """Increase the batch size until a run is slower. Return the best size and its run, the peer's first repeat."""
    request_count = sum(map(len, case.continuations)) if case.workload == "choices" else len(case.prompts)
    sizes = (1, 4, 16, 64) if PEER is LmEvalBackend else (1,)
    best_size = best_run = None
    for size in sorted({min(size, request_count) for size in sizes}):
        try:
            run = peer.time_method(method, case, size)
        except torch.OutOfMemoryError:
            break
        if best_run and run.seconds > best_run.seconds:
            break
        best_size, best_run = size, run
    return best_size, best_run


def _describe_difference(actual, expected, tolerance):
    difference = np.abs(np.subtract(actual, expected)).max()
    return f"{'within' if difference <= tolerance else 'DIFFER by'} {difference:.0e}"


def _describe_mismatches(actual, expected):
    mismatch_count = sum(a != b for a, b in zip(actual, expected, strict=True))
    return f"DIFFER in {mismatch_count}" if mismatch_count else "identical"


def _build_record(case, workload, peer_title, peer_runs, our_runs, agreement):
    peer_seconds, our_seconds = (median(run.seconds for run in runs) for runs in (peer_runs, our_runs))
    peer_gb, our_gb = (max(run.peak_gb for run in runs) for runs in (peer_runs, our_runs))
    shots = f", {case.shots} shots" if case.shots else ""
    record = {
        "work": workload,
        "prompts": f"{len(case.prompts)} of {case.title}{shots}",
        "peer": peer_title,
        "peer s": f"{peer_seconds:.2f}",
        "our s": f"{our_seconds:.2f}",
        "ratio": f"{peer_seconds / our_seconds:.2f}",
        "outputs": agreement,
        "GB, peer / ours": f"{peer_gb:.1f} / {our_gb:.1f}",
    }
    return record, our_seconds
