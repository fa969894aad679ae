"""A Sphinx extension that completes the `Args` of a docstring: it adds defaults, and spells out `**options`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from sphinx.application import Sphinx

from icl.dps.context import DpsConfig
from icl.experiments.options import ExperimentOptions
from icl.samplers.training_config import TrainingConfig
from icl.selector.options import CompareOptions, SelectorOptions
from icl.tasks.file_tasks.spec import FileSpec

ARGUMENT = re.compile(r"    (\w+): (.*)")
OPTIONS = re.compile(r"    \*\*\w+: .*the fields of `(\w+)`\.")
OPTION_CLASSES = {
    options_class.__name__: options_class
    for options_class in (CompareOptions, DpsConfig, ExperimentOptions, FileSpec, SelectorOptions, TrainingConfig)
}


def format_argument(name: str, default: object, description: str) -> str:
    if default is None or default is inspect.Parameter.empty or len(repr(default)) > 90:
        return f"    {name}: {description}"
    return f"    {name}: (default ``{default!r}``) {description}"


def list_fields(options_class: Any) -> Iterator[str]:
    if issubclass(options_class, BaseModel):
        fields = [(name, field.default, field.description) for name, field in options_class.model_fields.items()]
    else:
        fields = [(field.name, field.default, field.metadata["help"]) for field in dataclasses.fields(options_class)]
    return (format_argument(name, default, f"{text.rstrip('.')}.") for name, default, text in fields if text)


def complete_arguments(app: Sphinx, what: str, name: str, target: Any, options: Any, lines: list[str]) -> None:
    if "Args:" not in lines:
        return
    parameters = inspect.signature(target).parameters
    completed_lines = []
    for line in lines:
        if match := OPTIONS.fullmatch(line):
            completed_lines += list_fields(OPTION_CLASSES[match[1]])
        elif (match := ARGUMENT.fullmatch(line)) and match[1] in parameters:
            completed_lines.append(format_argument(match[1], parameters[match[1]].default, match[2]))
        else:
            completed_lines.append(line)
    lines[:] = completed_lines


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", complete_arguments, priority=400)  # Before napoleon.
    return {"parallel_read_safe": True, "parallel_write_safe": True}
