"""The papers' own tables."""

import pandas as pd

from icl.errors import check_name
from icl.storage.paths import REPORTED


def load_reported_table(name: str) -> pd.DataFrame:
    """Return a table of the papers. Its file's first line says which tables of which paper it holds.

    Args:
        name: a CSV file of `book/reported`, without its suffix.

    Example:
        >>> list(icl.reporting.load_reported_table("lrpg_table5"))
        ['task', 'sampler', 'relevance', 'diversity', 'score']
    """
    check_name("reported table", name, sorted(path.stem for path in REPORTED.glob("*.csv")))
    return pd.read_csv(REPORTED / f"{name}.csv", comment="#")
