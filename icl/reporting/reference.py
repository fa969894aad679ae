"""`icl.reference_pool`: LRPG's reference pool under a profile's parameters for the chapter `q3_geometry`."""

from collections.abc import Mapping
from typing import Any

from icl.experiments.runner import run_requests
from icl.models.executor import Executor
from icl.reporting.profiles import DEFAULT_PROFILE, load_profile
from icl.samplers.lrpg import ReferencePool
from icl.selector.reference_pool import ReferencePoolOptions, format_reference_command, load_reference_pool

CHAPTER = "q3_geometry"


def reference_pool(
    profile: str = DEFAULT_PROFILE, *, measure: bool = False, executor: Executor | None = None, **changes: Any
) -> ReferencePool:
    """Return the reference pool that `icl.LRPG` takes.

    Args:
        profile: the name or YAML file of a profile.
        measure: whether to measure missing rows. Otherwise they are an error.
        executor: runs the models and holds the cache. The default uses this process.
        **changes: parameters of the chapter `q3_geometry`, such as `model`, `shots` and `tasks`.

    Example:
        >>> icl.reference_pool().model.name
        'EleutherAI/gpt-neo-125m'
    """
    options = load_reference_options(profile, changes)
    executor = executor or Executor()
    if measure:
        run_requests(options.build_requests(), executor)
    command = format_reference_command(changes, None if profile == DEFAULT_PROFILE else profile)
    return load_reference_pool(options, executor, command)


def load_reference_options(profile: str, changes: Mapping[str, Any]) -> ReferencePoolOptions:
    """A model that the profile has on its ladder, or in a rerun of the chapter, starts from the sizes it has there."""
    pages = load_profile(profile)
    starting_points = [page.parameters for name, page in pages.items() if name.partition("-")[0] == CHAPTER]
    if ladder := pages.get("model_ladder"):
        query_count = ladder.parameters["queries"]
        starting_points += [{"model": name, "queries": query_count} for name in ladder.parameters["models"]]
    start = next((parameters for parameters in starting_points if parameters["model"] == changes.get("model")), {})
    parameters = load_profile(profile, CHAPTER, {**start, **changes})[CHAPTER].parameters
    return ReferencePoolOptions(
        **{name: parameters[name] for name in parameters.keys() & ReferencePoolOptions.model_fields}
    )
