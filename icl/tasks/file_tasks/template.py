"""The prompt template of a file task. Only the template is searched for fields, so braces in data are literal."""

import re
from collections.abc import Sequence

from icl.errors import IclError, suggest_name
from icl.tasks.task import normalize_case

OUTPUT_INDEX = -1


def compile_template(template: str | None, inputs: Sequence[str], output: str) -> str:
    """Return a format string that takes the values of the columns `inputs`, and gives the text before the answer.

    `template` ends with the field of the column `output`, or at the position of the answer.
    """
    names = [normalize_case(name) for name in inputs]
    if template is None:
        literals = [f"{names[0]}: ", *(f"\n{name}: " for name in [*names[1:], normalize_case(output)])]
        return _join_fields(literals, range(len(names)))
    fields = {"input": 0} if len(names) == 1 else {}
    fields |= dict.fromkeys(["output", normalize_case(output)], OUTPUT_INDEX)
    fields |= {name: index for index, name in enumerate(names)}
    parts = re.split(r"\{([^{}\"':]+)\}", template.replace("\\n", "\n").replace("\\t", "\t"))
    literals = parts[::2]
    indices = []
    for name in map(normalize_case, parts[1::2]):
        if name not in fields:
            valid = ", ".join(f"{{{field}}}" for field in fields)
            raise IclError(f"`template` has the unknown field {{{name}}}.{suggest_name(name, fields)} Use: {valid}.")
        indices.append(fields[name])
    if indices[-1:] == [OUTPUT_INDEX] and not literals[-1].strip():
        del indices[-1], literals[-1]
    elif not literals[-1][-1:].isspace():
        literals[-1] += " "
    if OUTPUT_INDEX in indices:
        raise IclError(f"`template` must end with {{{output}}}, since the model sees only the text before it.")
    if missing := [name for index, name in enumerate(inputs) if index not in indices]:
        raise IclError(f"`template` omits the input {{{missing[0]}}}.")
    return _join_fields(literals, indices)


def _join_fields(literals: Sequence[str], indices: Sequence[int]) -> str:
    first, *rest = (literal.replace("{", "{{").replace("}", "}}") for literal in literals)
    return first + "".join(f"{{{index}}}{literal}" for index, literal in zip(indices, rest, strict=True))
