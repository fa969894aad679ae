"""Profiles: YAML files that say which chapters a book has, and with what parameters.

A top-level parameter applies to every chapter that has it, and one under `chapters` to that chapter alone.
`extends` names a profile to start from. `reruns` repeats some chapters with other parameters, as further pages.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from icl.errors import IclError, check_name
from icl.reporting.chapters import Chapter, Parameters, list_chapters, load_chapter
from icl.storage.paths import PROFILES

DEFAULT_PROFILE = "published"
Layer = dict[str, Any]
"""The content of one profile file."""


@dataclass(frozen=True)
class PageConfig:
    """A chapter with the parameters of one page."""

    chapter: Chapter
    parameters: Parameters


def list_profiles() -> list[str]:
    return sorted(path.stem for path in PROFILES.glob("*.yml"))


def load_profile(
    profile: str | Path,
    chapter: str | None = None,
    changes: Mapping[str, Any] | None = None,
    base: str = DEFAULT_PROFILE,
) -> dict[str, PageConfig]:
    """Return the pages of a profile by name, in the book's order. A rerun's name is `chapter-title`.

    Reruns are not inherited, and are left out with `chapter` or `changes`, since they would only repeat the page.

    Args:
        profile: a name or a YAML file.
        chapter: the only chapter to return.
        changes: parameters that override the profile's.
        base: the profile that a file without `extends` extends.
    """
    layers = _read_layers(profile, base, ())
    names = [chapter] if chapter else list(dict.fromkeys(name for layer in layers for name in layer["chapters"]))
    for parameter in changes or {}:
        check_name("parameter", parameter, _list_parameters(names))
    pages = {name: _build_page(name, [*layers, dict(changes or {})]) for name in names}
    for title, rerun in ({} if chapter or changes else layers[-1]["reruns"]).items():
        pages |= {f"{name}-{title}": _build_page(name, [*layers, rerun]) for name in rerun["chapters"]}
    return pages


def _list_parameters(chapter_names: list[str]) -> list[str]:
    return list(dict.fromkeys(parameter for name in chapter_names for parameter in load_chapter(name).descriptions))


def _build_page(name: str, layers: list[Layer]) -> PageConfig:
    chapter = load_chapter(name)
    values: dict[str, Any] = {}
    for layer in layers:
        values |= {key: value for key, value in layer.items() if key in chapter.descriptions}
        values |= layer.get("chapters", {}).get(name) or {}
    return PageConfig(chapter, chapter.validate_parameters(values))


def _read_layers(profile: str | Path, base: str, descendants: tuple[Path, ...]) -> list[Layer]:
    """Return a profile's ancestors, the root first, and then the profile."""
    is_built_in = isinstance(profile, str) and not profile.lower().endswith((".yml", ".yaml"))
    if is_built_in:
        path = PROFILES / f"{check_name('profile', str(profile), list_profiles())}.yml"
    else:
        path = ((descendants[-1].parent if descendants else Path()) / Path(profile).expanduser()).resolve()
    if path in descendants:
        raise IclError(f"The profile {path} extends itself. Remove one `extends` from the loop.")
    layer = _read_layer(path)
    parent = layer.pop("extends", None) or (None if is_built_in else base)
    return [*(_read_layers(str(parent), base, (*descendants, path)) if parent else []), layer]


def _read_layer(path: Path) -> Layer:
    try:
        layer = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except (OSError, yaml.YAMLError) as error:
        raise IclError(f"Cannot read {path} as YAML in UTF-8: {' '.join(str(error).split())}") from error
    layer = _validate_layer(layer, path, ["extends", "reruns"])
    reruns = layer.get("reruns") or {}
    if not isinstance(reruns, dict) or not all(re.fullmatch(r"\w[\w-]*", str(title)) for title in reruns):
        raise IclError(f"In {path}, `reruns` must map titles of letters, digits and hyphens to `name: value` lines.")
    return layer | {"reruns": {title: _validate_layer(rerun, path, []) for title, rerun in reruns.items()}}


def _validate_layer(layer: object, path: Path, keywords: list[str]) -> Layer:
    if not isinstance(layer, dict):
        raise IclError(f"The profile {path} must hold lines of the form `name: value`.")
    for name in layer:
        check_name("profile setting", str(name), [*keywords, "chapters", *_list_parameters(list_chapters())])
    chapters = layer["chapters"] = layer.get("chapters") or {}
    if not isinstance(chapters, dict) or not all(isinstance(values, dict | None) for values in chapters.values()):
        raise IclError(f"In {path}, `chapters` must map each chapter's name to its `name: value` lines.")
    for name in chapters:
        check_name("chapter", str(name), list_chapters())
    return layer


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML silently keeps the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)
