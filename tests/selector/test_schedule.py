from types import SimpleNamespace

import pytest

from icl.selector import schedule
from icl.storage.cache import MemoryCache


@pytest.fixture
def run_stages(monkeypatch):
    """Runs two stages against a simulated clock, and returns their counts and the seconds that they took."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: clock.now))
    table = MemoryCache().get_table("runs", "comparisons")

    def run(row_seconds, key="key", given_counts=(), stage_count=2):
        def work(chunk):
            clock.now += row_seconds * len(chunk)

        clock.now = 0.0
        stages = schedule.Schedule(0, 100, table, key, given_counts)
        for share in (0.5, 1)[:stage_count]:
            stages.run_stage("", range(1000), share, work, max_chunk_size=32)
        return stages.counts, clock.now

    return run


@pytest.mark.parametrize("row_seconds", [0.1, 1, 7])
def test_stages_fill_the_budget_and_stay_within_it(run_stages, row_seconds):
    assert 80 < run_stages(row_seconds)[1] <= 100 * (1 - schedule.RESERVED_SHARE) + 1e-6


def test_recorded_counts_repeat_at_any_speed(run_stages):
    counts, _ = run_stages(1)
    assert run_stages(0)[0] == run_stages(9)[0] == run_stages(9, "other machine", counts)[0] == counts
    assert run_stages(0, "other options")[0] == [1000, 1000]


def test_stopped_run_keeps_its_finished_stages(run_stages):
    (first_count,), _ = run_stages(1, stage_count=1)
    assert run_stages(0)[0] == [first_count, 1000]
