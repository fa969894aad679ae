"""LaTeX expressions, through math-verify."""

import os
import threading
from functools import lru_cache
from typing import Any

MAX_LENGTH = 500
MAX_EXPONENT = 1000
TIMEOUT_SECONDS = 5
_PARSER_LOCK = threading.Lock()


@lru_cache(maxsize=4096)
def parse_latex(latex: str) -> Any:
    """Return math-verify's list of a SymPy expression and its text. It has only the text, or nothing, on failure."""
    from math_verify import parse

    if len(latex) > MAX_LENGTH:
        return []
    with _PARSER_LOCK:
        parsed = parse(f"\\boxed{{{latex}}}", parsing_timeout=_get_timeout())
    return parsed[1:] if parsed and _is_too_large(parsed[0]) else parsed


def is_same_latex(first: str, second: str) -> bool:
    from math_verify import verify

    return first == second or bool(verify(parse_latex(first), parse_latex(second), timeout_seconds=_get_timeout()))


def _get_timeout() -> int | None:
    """math-verify's timeout needs SIGALRM: it raises in other threads, and makes every call fail on Windows."""
    has_alarm = os.name == "posix" and threading.current_thread() is threading.main_thread()
    return TIMEOUT_SECONDS if has_alarm else None


def _is_too_large(expression: Any) -> bool:
    """Return whether evaluating a power or factorial in `expression` could take unbounded time."""
    import sympy

    if not isinstance(expression, sympy.Basic):
        return False
    for node in sympy.postorder_traversal(expression):  # An exponent is checked before the power that contains it.
        if isinstance(node, sympy.Pow | sympy.factorial | sympy.binomial) and node.args[-1].is_number:
            magnitude = abs(node.args[-1].evalf())
            if magnitude.is_comparable and magnitude > MAX_EXPONENT:
                return True
    return False
