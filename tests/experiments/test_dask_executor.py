"""A real scheduler and worker processes, on loopback."""

import os
import signal

import pytest

from icl.experiments.dask_executor import connect_to_dask
from icl.storage.sqlite_table import SqliteTable
from tests.grids import assert_same_rows, run_grid


@pytest.fixture
def grid(build_grid):
    return build_grid(["toy_errands", "toy_commands"], ["random", "dpp"], queries=40, trajectories=3)


def test_workers_give_the_rows_of_one_process_after_a_kill_and_an_interrupt(grid, tmp_path, monkeypatch):
    expected, write, batches = run_grid(grid), SqliteTable.write_bytes, []
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "workers"))
    with connect_to_dask(workers=2) as local, connect_to_dask(scheduler=local.client.scheduler.address) as executor:
        assert all(
            "//127.0.0.1:" in address for address in [executor.client.scheduler.address, *executor.client.nthreads()]
        )
        worker_pid = next(iter(executor.client.run(os.getpid).values()))

        def write_and_interrupt(table, entries):
            write(table, entries)
            batches.extend([1] * (table.path.parent.name == "rows"))
            if table.path.parent.name == "rows" and len(batches) == 3:
                os.kill(worker_pid, signal.SIGKILL)
            if len(batches) == 12:  # One worker alone makes 16 batches.
                batches.append(1)
                raise KeyboardInterrupt

        monkeypatch.setenv("ICL_HOME", str(tmp_path / "client"))
        monkeypatch.setattr("icl.storage.table.MIN_WRITE_SECONDS", 0)  # Each batch is then a write.
        monkeypatch.setattr(SqliteTable, "write_bytes", write_and_interrupt)
        monkeypatch.delattr("icl.models.checkpoint.Checkpoint.load_weights")  # The client loads no model.
        with pytest.raises(KeyboardInterrupt):
            run_grid(grid, executor)
        executor.client.wait_for_workers(2)
        executor.client.retire_workers(n=1, close_workers=True)
        assert len(executor.client.nthreads()) == 1
        assert_same_rows(run_grid(grid, executor), expected)
    assert not (tmp_path / "workers").exists()
