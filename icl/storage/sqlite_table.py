"""A table of the working store, as one SQLite file.

A write is one transaction, so it is atomic and several processes may share a file. Small separate files keep any
corruption local. The default rollback journal is used because WAL does not work on network file systems. Values hold
users' text, so only their owner can read the files. The SQL table `checksums` is optional in format 1.
"""

import itertools
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from icl.errors import IclError
from icl.storage.format1 import FORMAT
from icl.storage.table import READ_CHUNK_SIZE, Encoding, Table


def create_private_directory(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    directory.chmod(0o700)


class SqliteTable(Table):
    def __init__(self, path: Path, encoding: Encoding) -> None:
        super().__init__(str(path), encoding)
        self.path = path

    def read_bytes(self, keys: Iterable[str] | None) -> Iterator[tuple[str, bytes]]:
        if not self.path.exists():
            return
        with self._connect() as database:
            select = "SELECT key, value, NULL FROM entries"
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'checksums'").fetchone():
                select = "SELECT key, value, checksum FROM entries LEFT JOIN checksums USING (key)"
            remaining = iter([key for (key,) in database.execute("SELECT key FROM entries")] if keys is None else keys)
            while chunk := list(itertools.islice(remaining, READ_CHUNK_SIZE)):
                placeholders = ",".join("?" * len(chunk))
                entries = database.execute(f"{select} WHERE key IN ({placeholders})", chunk).fetchall()
                for key, value, checksum in entries:
                    if not isinstance(value, bytes) or checksum not in (None, zlib.crc32(value)):
                        raise self.build_corruption_error(f"the value of {key} does not match its checksum")
                    yield key, value

    def write_bytes(self, entries: Mapping[str, bytes]) -> None:
        checksums = [(key, zlib.crc32(value)) for key, value in entries.items()]
        with self._connect(for_writing=True) as database:
            database.execute("CREATE TABLE IF NOT EXISTS checksums (key TEXT PRIMARY KEY, checksum INTEGER NOT NULL)")
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())
            database.executemany("INSERT OR REPLACE INTO checksums VALUES (?, ?)", checksums)

    @contextmanager
    def _connect(self, for_writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if for_writing:
                create_private_directory(self.path.parent)
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                (page_size,) = database.execute("PRAGMA page_size").fetchone()
                if self.path.stat().st_size % page_size:  # SQLite would read the missing bytes as zeros.
                    raise self.build_corruption_error("it ends in the middle of a page")
                if for_writing:
                    self.path.chmod(0o600)
                if version > FORMAT:
                    raise IclError(
                        f"{self.path} has store format {version}, and this version of icl reads up to {FORMAT}. "
                        "Upgrade icl, or set ICL_HOME to another directory."
                    )
                if version == 0:
                    database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            raise IclError(
                f"Cannot use {self.path}: {error}. Check that its disk has free space and is writable, or set "
                "ICL_HOME to another directory. What was stored before is kept."
            ) from error
        except sqlite3.DatabaseError as error:
            raise self.build_corruption_error(error) from error
