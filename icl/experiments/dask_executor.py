"""Run models on the workers of a Dask cluster. They get texts and give results: all else stays with the client."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from icl.arrays import Floats
from icl.errors import IclError, get_first_line, require_extra
from icl.models.base import Model, Response, SamplingParams, collect_in_order
from icl.models.capabilities import HiddenStateModel, Scorer
from icl.models.checkpoint import Checkpoint
from icl.models.encoder import Encoder, FineTunedWeights
from icl.models.executor import Executor
from icl.storage.cache import Cache

with require_extra("dask"):
    import dask
    from distributed import Client, Future, KilledWorker, Nanny, Scheduler, SpecCluster, as_completed

LOOPBACK = "127.0.0.1"
MAX_PROMPT_CHUNK_SIZE = 32
MAX_TEXT_CHUNK_SIZE = 1024
"""The size of one Dask task, which is the most work that the death of a worker can lose."""

LOW_OVERHEAD_CONFIG = {
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
"""By default a worker returns freed memory at once, so that each tensor costs page faults, and every process samples
itself many times a second. Both take time from the model."""

_WORKER_EXECUTOR = Executor()
_WORKER_LOCK = threading.Lock()


def _run_on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """A worker process has one executor, so it loads a model once. Its threads are serialized."""
    with _WORKER_LOCK:
        return function(_WORKER_EXECUTOR, *arguments)


def _call_model(
    executor: Executor, checkpoint: Checkpoint, dtype: str, method: str, columns: list[Any], options: dict[str, Any]
) -> list[Any]:
    results = getattr(executor.load_model(checkpoint, dtype), method)(*columns, **options)
    return list(results) if isinstance(results, np.ndarray) else collect_in_order(results)


def _embed_texts(
    executor: Executor, encoder: tuple[Checkpoint, FineTunedWeights | None], texts: list[str]
) -> list[Any]:
    return collect_in_order(executor.load_encoder(*encoder).compute_batches(texts))


class DaskExecutor(Executor):
    def __init__(self, client: Client, cache: Cache | None = None) -> None:
        super().__init__(cache=cache)
        self.client = client

    def resolve_dtype(self, dtype: str) -> str:
        if dtype != "auto":
            return dtype
        worker_dtypes = self._run_on_all_workers(Executor.resolve_dtype, dtype)
        return worker_dtypes.pop() if len(worker_dtypes) == 1 else "float32"

    def describe_hardware(self) -> str:
        return "; ".join(sorted(self._run_on_all_workers(Executor.describe_hardware)))

    def map_chunks(
        self, item_count: int, max_chunk_size: int, build_task: Callable[[slice], tuple[Any, ...]]
    ) -> Iterator[dict[int, Any]]:
        """Submit `build_task(chunk)` for each chunk of `range(item_count)`, and yield its results by item index.

        One task per worker is in flight. The chunk size decreases from `max_chunk_size` to balance the load.
        """
        chunk_starts: dict[Future[Any], int] = {}
        futures = as_completed()
        submitted_count = 0

        def submit_chunks() -> None:
            nonlocal submitted_count
            worker_count = max(1, len(self.client.nthreads()))
            while submitted_count < item_count and len(chunk_starts) < worker_count:
                size = min(max_chunk_size, -(-(item_count - submitted_count) // (2 * worker_count - 1)))
                task = build_task(slice(submitted_count, submitted_count + size))
                future = self.client.submit(_run_on_worker, *task, pure=False)
                chunk_starts[future] = submitted_count
                submitted_count += size
                futures.add(future)

        try:
            submit_chunks()
            for future in futures:
                results = dict(enumerate(future.result(), chunk_starts.pop(future)))
                submit_chunks()
                yield results
        except KilledWorker as error:
            raise IclError(
                "Several workers died on one batch. Check their memory; the same command resumes."
            ) from error
        finally:
            self.client.cancel(list(chunk_starts))

    def _create_model(self, checkpoint: Checkpoint, dtype: str) -> Model:
        """Servers and recordings stay with the client, so that an API key is never sent to a worker."""
        if checkpoint.kind != "weights":
            return super()._create_model(checkpoint, dtype)
        return (RemoteCausalModel if self.load_prompt_tokenizer(checkpoint).is_causal else RemoteModel)(
            self, checkpoint, dtype
        )

    def _create_encoder(self, checkpoint: Checkpoint, weights: FineTunedWeights | None) -> Encoder:
        return RemoteEncoder(self, checkpoint, weights)

    def _run_on_all_workers(self, method: Callable[..., str], *arguments: str) -> set[str]:
        if not self.client.nthreads():
            print("Waiting for a worker to join.", file=sys.stderr)
        self.client.wait_for_workers(1)
        return set(self.client.run(_run_on_worker, method, *arguments).values())


class RemoteModel(Model):
    def __init__(self, executor: DaskExecutor, checkpoint: Checkpoint, dtype: str) -> None:
        self.checkpoint = checkpoint
        self.codec = executor.load_prompt_tokenizer(checkpoint)
        self._executor = executor
        self._dtype = dtype

    def generate_batches(
        self, prompts: Sequence[str], sampling_params: SamplingParams
    ) -> Iterator[dict[int, list[Response]]]:
        return self._map_method("generate_batches", [prompts], sampling_params=sampling_params)

    def _map_method(self, method: str, columns: Sequence[Any], **options: Any) -> Iterator[dict[int, Any]]:
        """Call `method` on chunks of `columns`, the arguments that have one item for each prompt."""

        def build_task(chunk: slice) -> tuple[Any, ...]:
            return _call_model, self.checkpoint, self._dtype, method, [column[chunk] for column in columns], options

        return self._executor.map_chunks(len(columns[0]), MAX_PROMPT_CHUNK_SIZE, build_task)


class RemoteCausalModel(RemoteModel, Scorer, HiddenStateModel):
    def trajectories(self, prompts: Iterable[str]) -> Floats:
        return np.array(collect_in_order(self._map_method("trajectories", [list(prompts)])))

    def score_batches(self, *columns: Any, **options: Any) -> Iterator[dict[int, Any]]:
        return self._map_method("score_batches", columns, **options)

    def generate_batches_with_reference(self, *columns: Any, **options: Any) -> Iterator[dict[int, Any]]:
        return self._map_method("generate_batches_with_reference", columns, **options)


class RemoteEncoder(Encoder):
    def __init__(self, executor: DaskExecutor, checkpoint: Checkpoint, weights: FineTunedWeights | None) -> None:
        super().__init__(checkpoint, cache=executor.cache, fine_tuned_weights=weights)
        self._executor = executor

    def compute_batches(self, texts: Sequence[str]) -> Iterator[dict[int, Floats]]:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))  # A batch holds texts of one length.
        encoder = self._executor.client.submit(tuple, [self.checkpoint, self.fine_tuned_weights], pure=False)
        for batch in self._executor.map_chunks(
            len(texts), MAX_TEXT_CHUNK_SIZE, lambda chunk: (_embed_texts, encoder, [texts[i] for i in order[chunk]])
        ):
            yield {order[index]: vector for index, vector in batch.items()}


@contextmanager
def connect_to_dask(
    scheduler: str | None = None, workers: int = 1, cache: Cache | None = None
) -> Iterator[DaskExecutor]:
    """Use the scheduler at the address `scheduler`, or else start `workers` processes here, on loopback."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LOW_OVERHEAD_CONFIG))
        try:
            client = stack.enter_context(Client(scheduler or stack.enter_context(_start_local_cluster(workers))))
        except (OSError, ValueError) as error:
            raise IclError(f"Cannot reach the scheduler {scheduler or ''}: {get_first_line(error)}.") from error
        if not scheduler:
            client.wait_for_workers(workers)
            client.register_worker_callbacks(partial(_set_thread_count, max(1, torch.get_num_threads() // workers)))
        yield DaskExecutor(client, cache)


def _set_thread_count(count: int) -> None:
    torch.set_num_threads(count)


def _start_local_cluster(worker_count: int) -> SpecCluster:
    """Each worker gets one GPU, if there are any."""
    gpu_count = torch.cuda.device_count()
    if 0 < gpu_count < worker_count:
        raise IclError(f"Each worker needs a GPU, so `workers` must be at most {gpu_count}, got {worker_count}.")
    gpu_ids = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpu_count)))).split(",")
    specs = {}
    for index in range(worker_count):
        environment = {"CUDA_VISIBLE_DEVICES": gpu_ids[index]} if gpu_count else {}
        options = {"host": LOOPBACK, "nthreads": 1, "memory_limit": 0, "dashboard_address": f"{LOOPBACK}:0"}
        specs[index] = {"cls": Nanny, "options": options | {"env": environment, "silence_logs": logging.ERROR}}
    scheduler = {"host": LOOPBACK, "port": 0, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    return SpecCluster(specs, {"cls": Scheduler, "options": scheduler}, silence_logs=logging.ERROR)
