"""The exceptions that a user can act on, and checks of arguments."""

import difflib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

MAX_FAILED_SHARE = 0.1


class IclError(ValueError):
    """An error in the input or the environment. The message names the cause and the remedy.

    Example:
        >>> issubclass(icl.IclError, ValueError)
        True
    """

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: a notebook shows the message without a traceback."""
        return [str(self)]


class PromptError(IclError):
    """Some prompts cannot be run, while others can. `reasons` has a message for the index of each, where known."""

    def __init__(self, message: str, reasons: Mapping[int, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = dict(reasons or {})

    @staticmethod
    def check_share(reasons: Collection[str], prompt_count: int) -> None:
        """Raise `IclError` if too many of `prompt_count` prompts failed for the cause to lie in single rows."""
        if len(reasons) > max(1, MAX_FAILED_SHARE * prompt_count) or len(reasons) == prompt_count:
            raise IclError(f"{len(reasons):,} of {prompt_count:,} prompts failed. {next(iter(reasons))}")


def suggest_name(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid` to `name`, or an empty string if none is close."""
    folded = {option.casefold(): option for option in valid}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def check_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """Return `name` if it is in `valid`. Otherwise raise `IclError`, calling it a `kind`, such as "task"."""
    options = list(valid)
    if name not in options:
        raise IclError(f"Unknown {kind} {name!r}.{suggest_name(name, options)} Choose from: {', '.join(options)}.")
    return name


def check_texts(argument: str, texts: Iterable[str]) -> list[str]:
    """Return `texts` as a list. A single string is rejected, since it would be iterated by character."""
    items = None if isinstance(texts, str) else list(texts)
    if items is None or not all(isinstance(text, str) for text in items):
        raise IclError(f'`{argument}` must be a list of strings, such as ["some text"].')
    return items


def check_path(argument: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike):
        raise IclError(
            f"`{argument}` must be a path, got {type(value).__name__}. Save the rows first, as in "
            '`pandas.DataFrame(rows).to_parquet("rows.parquet")`.'
        )


def get_first_line(error: BaseException) -> str:
    """Return the first line of a library's `error`, to embed in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an `IclError` that says how to install the package's `extra`."""
    try:
        yield
    except ImportError as error:
        raise IclError(f"This needs {error.name}. Run `pip install '.[{extra}]'` in a clone of the project.") from error


class ErrorCollector:
    """A context manager that suppresses and records each `IclError`, so that all can be reported at once."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        if isinstance(error, IclError):
            self.messages.append(str(error))
        return isinstance(error, IclError)

    def raise_errors(self) -> None:
        if self.messages:
            raise IclError("\n".join(dict.fromkeys(self.messages)))
