"""The cache of all computed results: the working store on disk, or its in-memory form."""

import os
import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import platformdirs

from icl.storage.sqlite_table import SqliteTable
from icl.storage.table import JSON, Encoding, MemoryTable, NullTable, Table


class Cache:
    """The working store, in the directory `ICL_HOME` or else in the user's cache directory."""

    @property
    def directory(self) -> Path:
        return Path(os.environ.get("ICL_HOME") or platformdirs.user_cache_dir("icl")).expanduser().absolute()

    def get_table(self, kind: str, name: str, encoding: Encoding = JSON) -> Table:
        """Return the table in the file `<kind>/<name>.sqlite`. The file is created by the first write."""
        return SqliteTable(self.directory / kind / f"{name}.sqlite", encoding)


class DirectoryCache(Cache):
    """A store in `directory`, whatever `ICL_HOME` is."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @property
    def directory(self) -> Path:
        return self._directory


class NullCache(Cache):
    """A cache that keeps nothing, so that serving queries neither writes nor grows."""

    def get_table(self, kind: str, name: str, encoding: Encoding = JSON) -> Table:
        return NullTable("The null cache", encoding)


class MemoryCache(Cache):
    """A cache that starts empty and ends with this object. Trained weights, which are files, are temporary."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[str, dict[str, bytes]]] = defaultdict(dict)

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="icl-")

    @property
    def directory(self) -> Path:
        return Path(self._temporary_directory.name)

    def get_table(self, kind: str, name: str, encoding: Encoding = JSON) -> Table:
        return MemoryTable(self._tables[kind].setdefault(name, {}), encoding)

    def clear_tables(self, *kinds: str) -> None:
        for kind in kinds:
            self._tables[kind].clear()
