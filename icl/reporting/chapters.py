"""A chapter is one notebook in `notebooks/`, which is the only definition of its parameters and its experiments.

Its cell tagged `parameters` has a line `name: type = value  # meaning` for each parameter. Its cells tagged
`experiments` call `icl.run_experiments`, and are run without the others to find out what must be measured.
"""

import ast
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from icl.errors import check_name
from icl.experiments.config import ExperimentRequest
from icl.experiments.requests import capture_requests
from icl.storage.paths import NOTEBOOKS
from icl.validation import validate_values

Parameters = dict[str, Any]


def list_chapters() -> list[str]:
    return sorted(path.stem for path in NOTEBOOKS.glob("*.py"))


@cache
def load_chapter(name: str) -> "Chapter":
    return Chapter(check_name("chapter", name, list_chapters()))


def build_parameter_model(namespace: Mapping[str, Any], descriptions: Mapping[str, str]) -> type[BaseModel]:
    """Return a model with a field for each annotated variable of a notebook's `namespace`."""
    fields: dict[str, Any] = {
        name: (annotation, Field(namespace[name], description=descriptions.get(name)))
        for name, annotation in namespace["__annotations__"].items()
    }
    config = ConfigDict(validate_default=True, coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    return create_model("Parameters", __config__=config, **fields)


class Chapter:
    def __init__(self, name: str) -> None:
        self.path = NOTEBOOKS / f"{name}.py"
        cells = re.findall(r"^# %%(.*)\n((?:(?!# %%).*\n)*)", self.path.read_text(encoding="utf-8"), re.MULTILINE)
        self._cells = [
            (header, source.strip()) for header, source in cells if re.search('"(parameters|experiments)"', header)
        ]
        self._parameter_index = next(index for index, (header, _) in enumerate(self._cells) if "parameters" in header)
        self._parameter_source = self._cells[self._parameter_index][1]
        self._assignments = {
            ast.unparse(node.target): node
            for node in ast.parse(self._parameter_source).body
            if isinstance(node, ast.AnnAssign)
        }
        lines = self._parameter_source.splitlines()
        self.descriptions = {
            name: lines[(node.end_lineno or 0) - 1].rpartition("  # ")[2] for name, node in self._assignments.items()
        }
        """The meaning of each parameter."""
        self._model = build_parameter_model(self._run_through_parameters(), self.descriptions)

    def list_declarations(self) -> dict[str, tuple[str, str]]:
        """Return the source of each parameter's type and default."""
        return {
            name: (ast.unparse(node.annotation), ast.unparse(node.value or node))
            for name, node in self._assignments.items()
        }

    def validate_parameters(self, values: Mapping[str, Any]) -> Parameters:
        """Return every parameter, with the notebook's own value for those that are not in `values`."""
        return dict(validate_values(self._model, values))

    def build_requests(self, parameters: Parameters) -> list[ExperimentRequest]:
        namespace = self._run_through_parameters() | parameters
        with capture_requests() as requests:
            for _, source in self._cells[self._parameter_index + 1 :]:
                exec(compile(source, self.path, "exec"), namespace)
        return requests

    def format_parameter_cell(self, parameters: Parameters) -> str:
        """Return the source of the cell tagged `parameters`, with the values of `parameters`."""
        defaults = self.validate_parameters({})
        lines = self._parameter_source.splitlines()
        for name, node in reversed(self._assignments.items()):
            if parameters[name] != defaults[name]:
                assignment = f"{name}: {ast.unparse(node.annotation)} = {_convert_to_literal(parameters[name])!r}"
                lines[node.lineno - 1 : node.end_lineno] = [f"{assignment}  # {self.descriptions[name]}"]
        return "\n".join(lines)

    def _run_through_parameters(self) -> dict[str, Any]:
        namespace: dict[str, Any] = {}
        for _, source in self._cells[: self._parameter_index + 1]:
            exec(compile(source, self.path, "exec"), namespace)
        return namespace


def _convert_to_literal(value: object) -> object:
    if isinstance(value, list):
        return [*map(_convert_to_literal, value)]
    return value.model_dump(exclude_defaults=True) if isinstance(value, BaseModel) else value
