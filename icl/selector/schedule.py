"""A comparison's time budget. Each *stage* takes as many rows as its time allows, and that count is recorded.

Given the counts, nothing depends on the clock. So a stopped comparison resumes, and a finished one repeats exactly.
"""

import time
from collections.abc import Callable, Sequence

from icl.progress import create_progress_bar
from icl.storage.table import Table

RESERVED_SHARE = 0.12
"""Of the budget, for start-up, the last fit and the report."""


class Schedule:
    """The stages of the comparison `key`, recorded in `table`. Any `given_counts` replace the recorded ones."""

    def __init__(self, start_time: float, seconds: float, table: Table, key: str, given_counts: Sequence[int]) -> None:
        self.counts: list[int] = []
        """Of the stages so far."""
        self._deadline = start_time + seconds * (1 - RESERVED_SHARE)
        self._table = table
        self._key = key
        self._recorded_counts = list(given_counts) or table.read([key]).get(key, [])
        self.progress_bar = create_progress_bar(max(1, self._deadline - time.monotonic()))
        """It counts seconds, so what it shows as left is the rest of the budget."""
        self._bar_start_time = time.monotonic()

    def run_stage(
        self, title: str, rows: range, share: float, work: Callable[[range], object], max_chunk_size: int
    ) -> int:
        """Call `work` on chunks of `rows` for `share` of the remaining time, and return the index at which it stopped.

        The first chunk is one row. A later one is no larger than all before it, and fits in half the time left.
        """
        stage = len(self.counts)
        is_recorded = stage < len(self._recorded_counts)
        stop = min(rows.stop, max(rows.start + 1, self._recorded_counts[stage])) if is_recorded else rows.stop
        deadline = time.monotonic() + share * (self._deadline - time.monotonic())
        self.progress_bar.set_description_str(title, refresh=False)
        index = rows.start
        chunk_size = 1
        while index < stop and chunk_size:
            chunk = range(index, min(stop, index + chunk_size))
            chunk_start_time = time.monotonic()
            work(chunk)
            now = time.monotonic()
            self.progress_bar.update(max(0, min(now, self._deadline) - self._bar_start_time - self.progress_bar.n))
            index = chunk.stop
            chunk_size = min(index - rows.start, max_chunk_size)
            if not is_recorded:
                affordable_count = (deadline - now) * len(chunk) / max(now - chunk_start_time, 1e-9)
                chunk_size = min(chunk_size, max(0, int(affordable_count / 2 + 0.5)))
        self.counts.append(index)
        if not is_recorded:
            self._table.write({self._key: self.counts})
        return index
