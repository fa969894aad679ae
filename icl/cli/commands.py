"""The commands of `icl`. Each takes the parsed arguments, and returns its exit status or None for 0."""

import random
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from icl.errors import ErrorCollector, IclError, check_name
from icl.experiments.cost import CostEstimate, describe_costs, estimate_costs, format_duration
from icl.experiments.methods.dps import DPS_METHODS
from icl.experiments.methods.intervention import INTERVENTIONS
from icl.experiments.options import ExperimentOptions
from icl.experiments.plan import Plan
from icl.experiments.planner import Planner
from icl.experiments.publishing import publish_rows
from icl.experiments.runner import execute_plans
from icl.experiments.verification.verify import verify_rows
from icl.experiments.volumes import add_rand_mc_volumes
from icl.models.executor import Executor
from icl.reporting.book import build_book, prepare_output_directory
from icl.reporting.chapters import list_chapters, load_chapter
from icl.reporting.profiles import PageConfig, list_profiles, load_profile
from icl.samplers.registry import SAMPLERS
from icl.storage import paths
from icl.storage.cache import Cache, MemoryCache
from icl.tasks.catalog import CATALOG
from icl.tasks.file_tasks.readers import TableFile
from icl.tasks.metrics import METRICS

MAX_UNCONFIRMED_SECONDS = 20 * 60
VERBATIM_PARAMETERS = ("template", "instruction", "output", "sheet")


def run_measure(arguments: Namespace) -> None:
    """A dry run continues past what is unavailable, and reports it all at the end."""
    errors = ErrorCollector() if arguments.dry_run else None
    executor = Executor(arguments.device)
    plans = _build_plans(_load_pages(arguments), executor, errors)
    estimates = estimate_costs(plans, executor, errors)
    if errors and estimates:
        records = [
            (
                cost.plan.config.model,
                cost.plan.config,
                cost.row_count,
                f"{cost.token_count:,}",
                format_duration(cost.seconds),
            )
            for cost in estimates
        ]
        print(
            pd.DataFrame(records, columns=["model", "experiment", "rows", "tokens", "time"])
            .astype(str)
            .to_string(index=False)
        )
    if estimates or not (errors and errors.messages):
        print(describe_costs(plans, estimates), flush=True)
    if errors:
        errors.raise_errors()
    else:
        _execute_plans(plans, estimates, arguments)


def run_book(arguments: Namespace) -> None:
    """Measure what is missing, and build. Long work needs --yes, or a confirmation at the terminal."""
    pages = _load_pages(arguments)
    output_directory = arguments.out or Path("book/_build") / arguments.chapter
    executor = Executor(arguments.device)
    plans = _build_plans(pages, executor)
    estimates = estimate_costs(plans, executor)
    summary = describe_costs(plans, estimates)
    if not arguments.yes and sum(estimate.seconds for estimate in estimates) > MAX_UNCONFIRMED_SECONDS:
        answer = input(f"{summary} Start? [y/N] ") if sys.stdin.isatty() else ""
        if answer.strip().lower() not in ("y", "yes"):
            raise IclError(
                f"{summary} Nothing was started. Add --yes (with make, P=--yes) to go ahead, "
                "or run `icl measure` with the same profile first."
            )
    prepare_output_directory(output_directory)
    print(summary, flush=True)
    _execute_plans(plans, estimates, arguments)
    build_book(pages, output_directory)
    print(f"Open {output_directory / (arguments.chapter or 'index')}.html")


def run_publish(arguments: Namespace) -> None:
    executor = Executor()
    plans = _build_plans(_load_pages(arguments), executor)
    add_rand_mc_volumes(plans, executor.cache)
    row_count = publish_rows(plans, arguments.prune)
    missing_count = sum(len(plan.find_missing_positions()) for plan in plans)
    print(f"{paths.RESULTS} holds {row_count:,} rows. The profile lacks {missing_count:,} more.")


def run_reference(arguments: Namespace) -> None:
    from icl.reporting.reference import load_reference_options, reference_pool
    from icl.samplers.lrpg import ReferencePool

    profile = str(arguments.config or arguments.profile)
    changes = _parse_changes(arguments)
    if arguments.out and arguments.out.exists():
        ReferencePool.load(arguments.out)  # Only an earlier reference pool is replaced.
    executor = Executor(arguments.device)
    plans = list(Planner(executor).build_plans(load_reference_options(profile, changes).build_requests()).values())
    estimates = estimate_costs(plans, executor)
    print(describe_costs(plans, estimates), flush=True)
    if arguments.dry_run:
        return
    _execute_plans(plans, estimates, arguments)
    pool = reference_pool(profile, executor=executor, **changes)
    for task, (volume, sign) in pool.entries.items():
        print(f"{task}: log-volume {volume:.2f}, diversity {'helps' if sign > 0 else 'hurts'}")
    if arguments.out:
        pool.save(arguments.out)


def run_verify(arguments: Namespace) -> int:
    tasks = [check_name("task", task, CATALOG) for task in arguments.tasks]
    seed = random.randrange(10**6) if arguments.seed is None else arguments.seed
    print(f"Drawing the sample with --seed {seed}.", file=sys.stderr)
    with _open_executor(arguments, MemoryCache()) as executor:
        report = verify_rows(arguments.rows, seed, tasks, arguments.trained, executor)
    for title, messages in {"Not checked": report.unchecked, "Tie": report.ties, "DIFFERS": report.differences}.items():
        for message in messages:
            print(f"{title}: {message}")
    print(f"Measured {report.row_count} published rows again, and found {len(report.differences)} difference(s).")
    return int(bool(report.differences) or not report.row_count)


def run_compare(arguments: Namespace) -> int:
    """The status is 1 if there is no winner to save."""
    from icl.selector.compare import compare
    from icl.selector.job import ComparisonJob
    from icl.selector.options import CompareOptions

    names = CompareOptions.model_fields
    options = {name: value for name, value in vars(arguments).items() if name in names and value is not None}
    if arguments.shots:
        options["shots"] = [count for counts in arguments.shots for count in counts]
    if arguments.dry_run:
        print(ComparisonJob(arguments.file, options, Executor(arguments.device)).format_preview())
        return 0
    options |= {name: getattr(arguments, name) for name in ("save", "unlabelled", "reference", "overwrite")}
    options["out"] = arguments.out or (arguments.unlabelled and Path("predictions.jsonl"))
    with _open_executor(arguments) as executor:
        result = compare(arguments.file, executor=executor, **options)
    print(result.format_json() if arguments.json else result.report)
    return int(bool(arguments.save) and result.selector is None)


def run_predict(arguments: Namespace) -> None:
    from icl.selector.example_selector import ExampleSelector
    from icl.selector.predictions_file import predict_file

    locations = {name: getattr(arguments, name) for name in ("device", "encoder", "model", "sampler")}
    selector = ExampleSelector.load(arguments.selector, **locations)
    file = TableFile(arguments.file.expanduser(), arguments.encoding, arguments.sheet)
    print(predict_file(selector, file, arguments.out.expanduser(), arguments.overwrite))


def run_list(arguments: Namespace) -> None:
    sections: dict[str, dict[str, Any]] = {
        "Tasks, besides a file of your own": {
            name: f"{task.title}: {task.kind}, {METRICS[task.metric].title}" for name, task in CATALOG.items()
        },
        "Samplers, besides your own as mine.py:Mine": {name: spec.title for name, spec in SAMPLERS.items()},
        "DPS and its baselines": DPS_METHODS,
        "Interventions, each with the option level=low or level=high": INTERVENTIONS,
        "Options of icl.run_experiments": {
            name: field.description for name, field in ExperimentOptions.model_fields.items()
        },
        "Profiles": dict.fromkeys(list_profiles(), ""),
    }
    sections |= {f"Chapter {name}": load_chapter(name).descriptions for name in list_chapters()}
    for title, entries in sections.items():
        print(title, *(f"  {name:<20}{description}".rstrip() for name, description in entries.items()), "", sep="\n")


@contextmanager
def _open_executor(arguments: Namespace, cache: Cache | None = None) -> Iterator[Executor]:
    if arguments.scheduler or arguments.workers:
        from icl.experiments.dask_executor import connect_to_dask

        with connect_to_dask(arguments.scheduler, arguments.workers or 1, cache) as executor:
            yield executor
    else:
        yield Executor(arguments.device, cache)


def _execute_plans(plans: list[Plan], estimates: list[CostEstimate], arguments: Namespace) -> None:
    """Workers are started only if there is something to measure."""
    if not estimates:
        return execute_plans(plans, estimates, Executor())
    with _open_executor(arguments) as executor:
        return execute_plans(plans, estimates, executor)


def _load_pages(arguments: Namespace) -> dict[str, PageConfig]:
    """`dtype: auto` is resolved for the device that will run the models, so that notebooks request the same rows."""
    pages = load_profile(
        arguments.config or arguments.profile, arguments.chapter, _parse_changes(arguments), arguments.profile
    )
    if auto_pages := [page for page in pages.values() if page.parameters["dtype"] == "auto"]:
        with _open_executor(arguments) as executor:
            for page in auto_pages:
                page.parameters["dtype"] = executor.resolve_dtype("auto")
    return pages


def _build_plans(pages: dict[str, PageConfig], executor: Executor, errors: ErrorCollector | None = None) -> list[Plan]:
    requests = [request for page in pages.values() for request in page.chapter.build_requests(page.parameters)]
    return list(Planner(executor).build_plans(requests, errors).values())


def _parse_changes(arguments: Namespace) -> dict[str, Any]:
    """Values are YAML, as in a profile: `4` is a number and `[a, b]` a list."""
    changes: dict[str, Any] = {"own_samplers": arguments.sampler} if arguments.sampler else {}
    for name, text in arguments.p:
        try:
            changes[name] = text if name in VERBATIM_PARAMETERS else yaml.safe_load(text)
        except yaml.YAMLError:
            changes[name] = text
    return changes
