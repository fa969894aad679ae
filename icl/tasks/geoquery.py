"""GeoQuery has no copy in the form of Shaw et al. (2021), so a download converts the original questions and FunQL.

Entities become placeholders, numbered from the longest name, and implicit operators are written out.
"""

import ast
import re
from collections.abc import Iterator

from icl.tasks.sources import GitHub, Record

FILES = GitHub("berlino/grammar-prompting", "cf22412bfab62ee0ad07f479d2ef92f1831aabb9", "data/geoquery/iid_split")
CLASSES = {"capital", "city", "lake", "major", "mountain", "place", "river", "state"}
UNNESTED_LEVELS = {"largest_one": 1, "smallest_one": 1, "most": 2, "fewest": 2}
"""Operators that take as arguments what the original nests inside them, and how many levels."""
COUNTRY = "(?:continental )?(?:united states|usa|us|america)|country"


def fetch_geoquery(split: str) -> Iterator[Record]:
    """Yield the records of `split` in the standard split of the dataset."""
    for part in ["train", "dev"] if split == "train" else ["test"]:
        for question, program in zip(FILES.fetch_lines(f"{part}.src"), FILES.fetch_lines(f"{part}.tgt"), strict=True):
            yield convert_record(question, program)


def convert_record(question: str, program: str) -> Record:
    tree = ast.parse(program.strip(), mode="eval").body
    entities = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("id")]
    entities.sort(key=lambda entity: (-len(ast.unparse(entity.args[0])), entity.col_offset))
    mentions = list(dict.fromkeys(map(_build_mention_pattern, entities)))

    def format_node(node: ast.expr) -> str:
        if not isinstance(node, ast.Call):
            return ast.unparse(node)
        name = ast.unparse(node.func)
        arguments = node.args
        if name.endswith("id"):
            return f"m{mentions.index(_build_mention_pattern(node))}"
        outer: list[str] = []
        while len(outer) < UNNESTED_LEVELS.get(name, 0) and isinstance(arguments[0], ast.Call):
            outer.append(ast.unparse(arguments[0].func))
            arguments = arguments[0].args
        inner = ",".join([*outer, *map(format_node, arguments)])
        if inner == "all":
            return name
        return f"intersection({name},{inner})" if name in CLASSES else f"{name}({inner})"

    funql = format_node(tree)
    if "mountain" in question:  # One program of this copy says `place` where the original has `mountain`.
        funql = re.sub(r"\bplace\b", "mountain", funql)
    question = question.replace(" 's", "s").rstrip(" ?.")
    for mention in sorted(mentions, key=len, reverse=True):
        question = re.sub(rf"\b(?:{mention})\b", f"m{mentions.index(mention)}", question)
    return {"question": question, "funql": funql}


def _build_mention_pattern(entity: ast.Call) -> str:
    """Return a regex for `entity` in the question. That of a city such as `cityid('erie', pa)` includes its state."""
    name, *state = (ast.unparse(argument).strip("'") for argument in entity.args)
    if ast.unparse(entity.func) == "countryid":
        return COUNTRY
    if state and state != ["_"]:
        return rf"{re.escape(name)}(?: (?={state[0][0]})(?:(?:new|north|south|west|rhode) )?\w+)?"
    return re.escape(name)
