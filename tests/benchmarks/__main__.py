"""`make bench`: time this package and its peers on the same workloads. It fails if their outputs differ."""

import argparse
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from icl.errors import IclError
from icl.models.device import describe_device, measure_matmul_peak, resolve_device, resolve_dtype
from tests.benchmarks import cases, language, study, weights

MODELS = ["EleutherAI/gpt-neo-125m", "HuggingFaceTB/SmolLM2-135M"]
OTHER_WORKLOADS = ["samplers", "coverage", "selector", "llama.cpp", "growth", "workers", "files"]


def generate_sections(arguments):
    device = resolve_device()
    dtype = resolve_dtype("auto", device)
    libraries = ["torch", "transformers", *(["lm_eval"] if language.PEER.title == "lm-eval" else [])]
    versions = ", ".join(f"{library} {version(library)}" for library in libraries)
    yield (
        f"Measured on {describe_device(device)}, in {dtype}, with {versions}. "
        f"Matrix-product peak: {measure_matmul_peak(device, dtype, repeats=30) / 1e9:,.0f} GFLOP/s. "
        f"Runs of each: {arguments.repeats}."
    )
    if workloads := [workload for workload in arguments.work if workload in cases.TASKS_BY_WORKLOAD]:
        for name in arguments.models:
            title = f"Random weights in the shape of {name}" if name in weights.RANDOM_MODEL_CONFIGS else name
            records = language.benchmark_model(name, workloads, arguments.shots, arguments.size, arguments.repeats)
            yield format_table(title, records)
    for name in arguments.models:
        if name in weights.RANDOM_MODEL_CONFIGS and "measure" in arguments.work:
            yield format_table(f"A chapter's measurement, in the shape of {name}", study.benchmark_measure(name))
        if name in weights.RANDOM_MODEL_CONFIGS and "batched" in arguments.work:
            records = study.benchmark_batched_generation(name, arguments.repeats)
            yield format_table(f"Batched generation, in the shape of {name}", records)
    if set(OTHER_WORKLOADS) & set(arguments.work):
        from tests.benchmarks import scaling, selection

        if "samplers" in arguments.work:
            records = [*selection.benchmark_bm25(arguments.repeats), *selection.benchmark_dpp(arguments.repeats)]
            yield format_table("Samplers", records)
        if "coverage" in arguments.work:
            yield format_table("Coverage, given the vectors", selection.benchmark_coverage(arguments.repeats))
        if "selector" in arguments.work:
            from tests.benchmarks.selector import benchmark_selector

            yield format_table("One query, embedding included", benchmark_selector(arguments.repeats))
        if "llama.cpp" in arguments.work and shutil.which("llama-server"):
            from tests.benchmarks.llama_cpp import benchmark_llama_cpp

            yield format_table("SmolLM2-135M beside llama.cpp", benchmark_llama_cpp(arguments.repeats))
        elif "llama.cpp" in arguments.work:
            print("Skipping llama.cpp, which is not on the PATH. conda-forge has it.", file=sys.stderr)
        if "growth" in arguments.work:
            yield format_table("Ten times the queries", selection.benchmark_query_scaling(arguments.models[0]))
        if "workers" in arguments.work:
            yield format_table(f"Dask workers, {arguments.models[0]}", scaling.benchmark_workers(arguments.models[0]))
        if "files" in arguments.work:
            yield format_table("Reading a user's file", scaling.benchmark_files())


def log_record(record):
    """Show `record` at once, since a table takes minutes, and return it."""
    print(*record.values(), sep=" | ", file=sys.stderr, flush=True)
    return record


def format_table(title, records):
    records = [*map(log_record, records)]
    rows = [records[0], ["---"] * len(records[0]), *(record.values() for record in records)]
    return f"**{title}**\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(prog="make bench P=", description=__doc__)
    random_models = " or ".join(weights.RANDOM_MODEL_CONFIGS)
    parser.add_argument("--models", nargs="+", default=MODELS, help=f"names, or {random_models} for random weights")
    workloads = [*cases.TASKS_BY_WORKLOAD, *OTHER_WORKLOADS, "measure", "batched"]
    parser.add_argument("--work", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--shots", nargs="+", type=int, choices=[8, 50], default=[8, 50])
    parser.add_argument("--size", type=int, default=1, help="multiply the number of prompts")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--save", type=Path, help="also write the report here")
    arguments = parser.parse_args()
    report = []
    try:
        for section in generate_sections(arguments):
            print(section, end="\n\n", flush=True)
            report.append(section)
    except IclError as error:
        sys.exit(str(error))
    if arguments.save:
        arguments.save.write_text("\n\n".join(report) + "\n", encoding="utf-8")
    if any("DIFFER" in section for section in report):
        sys.exit("Some outputs differ from the peer's.")


if __name__ == "__main__":
    main()
