"""The progress bar of long work."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

from tqdm import tqdm

Batch = TypeVar("Batch", bound=Sized)


def create_progress_bar(total: float, title: str = "") -> "tqdm[Any]":
    """Return a bar that shows the remaining time: twice a second on a terminal, and twice a minute in a log."""
    return tqdm(
        total=total * (1 + 1e-9),  # Rounding must not carry the bar past its end.
        desc=title,
        bar_format="{percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left: {desc}",
        mininterval=0.5 if sys.stderr.isatty() else 30,
        miniters=0,
        smoothing=0.02,
        delay=0.5,
        leave=None,  # A nested bar is removed when it completes.
    )


def track_batches(batches: Iterable[Batch], item_count: int, title: str) -> Iterator[Batch]:
    """Yield `batches`, which hold `item_count` items in all, and show the progress."""
    with create_progress_bar(item_count, title) as bar:
        for batch in batches:
            yield batch
            bar.update(len(batch))
