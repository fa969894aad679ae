"""The ways to name a method: `"dpp(scale=0.005)"`, `"mine.py:Mine(weight=0.9)"`, a class, or a class with options."""

import ast
import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from icl.errors import IclError, check_name
from icl.experiments.methods.custom import is_custom_name
from icl.experiments.methods.dps import DPS_METHODS
from icl.experiments.methods.intervention import INTERVENTIONS
from icl.samplers.registry import SAMPLERS

_CALL = re.compile(r"(?P<name>.+?)\((?P<arguments>[^/\\]*|\s*\w+\s*=.*)\)", re.DOTALL)


class ParsedSampler(NamedTuple):
    target: str | type
    """A name of the registry, a method of DPS, an intervention, a user's file or a user's class."""
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return self.target if isinstance(self.target, str) else self.target.__name__


def parse_sampler(value: object) -> ParsedSampler:
    """Parse a string, a class, `(class, options)` or `functools.partial(class, **options)`."""
    match value:
        case type():
            return ParsedSampler(value, {})
        case partial(func=type() as target, args=()):
            return ParsedSampler(target, value.keywords)
        case (type() | str() as target, Mapping() as options):
            parsed = parse_sampler(target)
            return ParsedSampler(parsed.target, parsed.options | dict(options))
        case str():
            call = _CALL.fullmatch(value.strip())
            name = (call["name"] if call else value).strip()
            if not is_custom_name(name):
                check_name("sampler", name, SAMPLERS | DPS_METHODS | INTERVENTIONS)
            return ParsedSampler(name, _parse_arguments(value, call["arguments"]) if call else {})
    raise IclError(f'A sampler must be a string such as "dpp(scale=0.5)", a class, or (class, options), got {value!r}.')


def format_call(name: str, options: Mapping[str, Any]) -> str:
    """The inverse of `parse_sampler`."""
    arguments = [
        f"{key}={value if isinstance(value, str) and value.isidentifier() else repr(value)}"
        for key, value in options.items()
    ]
    return f"{name}({', '.join(arguments)})" if arguments else name


def _parse_arguments(text: str, arguments: str) -> dict[str, Any]:
    """Values are Python literals, and a bare identifier is a string."""
    try:
        call = ast.parse(f"call({arguments})", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            values = {str(keyword.arg): keyword.value for keyword in call.keywords}
            return {
                key: node.id if isinstance(node, ast.Name) else ast.literal_eval(node) for key, node in values.items()
            }
    except (SyntaxError, ValueError):
        pass
    raise IclError(f"Cannot parse the options of {text!r}. Write them as name=value, with text in quotes.")


def _check_sampler_name(name: str) -> str:
    if parse_sampler(name).name in INTERVENTIONS:
        raise IclError(f"{name!r} is an intervention, not a sampler. Run it with `icl.run_experiments`.")
    return name


SamplerName = Annotated[str, AfterValidator(_check_sampler_name)]
