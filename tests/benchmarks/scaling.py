"""Scaling with the number of workers, and with the size of a file."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import icl
from icl.experiments.dask_executor import connect_to_dask
from icl.tasks.load import load_file_task, parse_task
from tests.benchmarks.selection import time_call


def benchmark_workers(model):
    """Time a complete run from an empty store: embedding, selection, prompts and writes."""
    durations = []
    for count in (1, 2):
        with connect_to_dask(workers=count) as executor, tempfile.TemporaryDirectory() as directory:
            executor.client.run(lambda: torch.set_num_threads(1))
            os.environ["ICL_HOME"] = f"{directory}/warm"
            run = partial(icl.run_experiments, models=model, executor=executor)
            run("toy_sums", "topk", shots=1, queries=16, pool_size=16)
            os.environ["ICL_HOME"] = f"{directory}/timed"
            timed_run = partial(run, ["toy_errands", "toy_commands"], "random", queries="all", seed=7)
            rows, seconds = time_call(timed_run, 1)
        durations.append(seconds)
        record = {"one-thread workers": str(count), "rows": str(len(rows)), "seconds": f"{seconds:.1f}"}
        yield record | {"speed-up": f"{durations[0] / seconds:.2f}"}


def benchmark_files():
    """Time reading, checking and deduplicating a whole file, as `icl compare` does."""
    generator = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for count in (1000, 100_000, 1_000_000):
            word_lists = generator.integers(9999, size=(count, 10)).tolist()
            texts = [" ".join(f"w{word}" for word in words) for words in word_lists]
            frame = pd.DataFrame({"input": texts, "output": generator.choice(list("abcde"), count)})
            writers = {"csv": frame.to_csv, "parquet": frame.to_parquet}
            writers["jsonl"] = partial(frame.to_json, orient="records", lines=True)
            record = {"rows": f"{count:,}"}
            for suffix, write in writers.items():
                write(path := Path(directory, f"{count}.{suffix}"))
                spec = parse_task({"file": path, "leave_one_out": True})
                record[f"{suffix} s"] = f"{time_call(partial(load_file_task, spec, 2000, 500), 1)[1]:.2f}"
            yield record
