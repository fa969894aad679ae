"""The public interface as JSON values."""

import inspect

import icl
from icl.cli.arguments import build_parser
from icl.reporting.chapters import list_chapters, load_chapter


def describe_parameters(function):
    return [
        [parameter.name, parameter.kind.name, None if parameter.default is parameter.empty else repr(parameter.default)]
        for parameter in inspect.signature(function).parameters.values()
    ]


def describe_signatures():
    """Return the name, kind and default of each parameter of the exported callables and their public methods."""
    signatures = {}
    for name in set(icl.__all__) - {"IclError", "analysis", "reporting"}:
        exported = getattr(icl, name)
        signatures[name] = describe_parameters(exported)
        for method_name, method in inspect.getmembers(exported, inspect.isroutine):
            if not method_name.startswith("_") and not inspect.ismethoddescriptor(method):
                signatures[f"{name}.{method_name}"] = describe_parameters(method)
    return dict(sorted(signatures.items()))


def describe_options():
    """Return the flags of each command, and the parameters of each chapter."""
    commands = build_parser()._subparsers._group_actions[0].choices
    flags = {f"icl {name}": sorted(command._option_string_actions) for name, command in commands.items()}
    return flags | {name: sorted(load_chapter(name).descriptions) for name in list_chapters()}
