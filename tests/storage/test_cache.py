import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from icl import IclError
from icl.storage.cache import Cache, MemoryCache
from icl.storage.format1 import FORMAT
from icl.storage.table import Encoding

OPEN_TABLE = "from icl.storage.cache import Cache; table = Cache().get_table('rows', 'a')"


def get_table(name="a"):
    return Cache().get_table("rows", name, Encoding(bytes, bytes))


def test_many_entries_come_back_and_reading_makes_no_file(home):
    table, entries = get_table("a"), {str(number): bytes([number % 256]) for number in range(1200)}
    assert not list(table.read(entries))
    assert not home.exists()
    table.write(entries)
    assert dict(table.read([*entries, "absent"])) == entries


def test_a_write_is_all_or_nothing():
    table = get_table("a")
    table.write({"kept": b"1"})
    with pytest.raises(IclError):
        table.write({"kept": b"2", ("not", "text"): b""})
    assert dict(table.read(["kept", "broken"])) == {"kept": b"1"}


def test_two_processes_may_share_a_file():
    code = f"import sys; {OPEN_TABLE}\nfor n in range(60): table.write({{sys.argv[1] + str(n): 0}})"
    writers = [subprocess.Popen([sys.executable, "-c", code, name]) for name in "xy"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(list(get_table("a").read(f"{name}{n}" for name in "xy" for n in range(60)))) == 120


def test_a_newer_format_raises_and_is_not_modified():
    table = get_table("a")
    table.write({"a": b"1"})
    with closing(sqlite3.connect(table.path)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = table.path.read_bytes()
    with pytest.raises(IclError, match="Upgrade icl"):
        table.write({"b": b"2"})
    assert table.path.read_bytes() == before


def test_a_damaged_file_is_named_and_harms_no_other():
    damaged, other = get_table("a"), get_table("b")
    other.write({"a": b"1"})
    damaged.path.write_bytes(b"not a database" * 100)
    with pytest.raises(IclError, match=r"a\.sqlite is damaged"):
        list(damaged.read(["a"]))
    assert dict(other.read(["a"])) == {"a": b"1"}


def test_a_full_disk_is_named_and_loses_nothing():
    get_table("a").write({"a": b"1"})
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    code = f"{OPEN_TABLE}; {limit}; table.write({{'b': 'x' * 100_000}})"
    assert "has free space" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert get_table().read("ab") == {"a": b"1"}


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data.replace(b"1234", b"1235", 1)])
def test_a_truncated_or_altered_file_is_named(damage):
    table = get_table("a")
    table.write({str(key): b"1234" * 50 for key in range(50)})
    table.path.write_bytes(damage(table.path.read_bytes()))
    with pytest.raises(IclError, match=r"a\.sqlite is damaged"):
        table.read()


def test_only_the_owner_can_read_the_store():
    table = get_table("a")
    table.write({"key": b"private"})
    assert [path.stat().st_mode & 0o777 for path in (table.path.parent, table.path)] == [0o700, 0o600]


@pytest.mark.parametrize("cache_class", [Cache, MemoryCache])
def test_load_or_compute_computes_only_missing_or_unusable_values(cache_class, monkeypatch):
    monkeypatch.setattr("icl.storage.table.MIN_WRITE_SECONDS", 0)
    table = cache_class().get_table("rows", "a")
    table.write({"cached": 10, "unusable": -1})
    computed_inputs = []

    def compute_batches(inputs):
        computed_inputs.extend(inputs)
        return ({index: 2 * value} for index, value in enumerate(inputs))

    batches = table.load_or_compute({"cached": 1, "unusable": 2, "new": 3}, compute_batches, lambda _, value: value > 0)
    assert list(batches) == [{"cached": 10}, {"unusable": 4}, {"new": 6}]
    assert computed_inputs == [2, 3]
    assert table.read() == {"cached": 10, "unusable": 4, "new": 6}


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_fast_batches_share_a_transaction_and_survive_an_error(error, monkeypatch):
    def compute_batches(inputs):
        yield {0: inputs[0]}
        yield {1: inputs[1]}
        raise error

    monkeypatch.setattr("icl.storage.table.MIN_WRITE_SECONDS", 1000)
    table = Cache().get_table("rows", "merged")
    batches = table.load_or_compute({"a": 1, "b": 2, "c": 3}, compute_batches)
    assert next(batches) == table.read() == {"a": 1, "b": 2}
    with pytest.raises(error):
        next(batches)
