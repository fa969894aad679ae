import csv
import io
import re

import numpy as np
import pandas as pd
import pytest

import icl
from icl import reporting
from icl.reporting.figure_export import describe_plotted_data
from icl.reporting.tables import Table, flatten_columns
from tests.grids import run_grid

INTERVALS = pd.DataFrame(
    {"estimate": [-1.23, -0.01, np.nan], "ci_low": [-3, -1, np.nan], "ci_high": [0.5, 1, np.nan]},
    pd.MultiIndex.from_tuples([("sst5", "topk"), ("sst5", "dpp"), ("mrpc", "topk")], names=["task", "method"]),
)


def read_csv(table):
    return list(csv.reader(io.StringIO(table.format_csv(), newline="")))


def test_text_stays_text_in_html_csv_and_latex():
    table = Table(pd.DataFrame([["=1+1", "<b>$x$</b> & 5%", "a\r@b", "-5 cats"]], columns=["<i>", *"bcd"]), "<i>")
    assert read_csv(table)[1:] == [["'=1+1", "<b>$x$</b> & 5%", "a\r@b", "'-5 cats"]]
    assert "%5C%24x%5C%24" in table._repr_html_()  # \$x\$
    assert not re.search("<[bi]>", table._repr_html_())


def test_numbers_stay_numbers_in_csv_of_a_pivoted_table():
    table = Table(flatten_columns({"gain": INTERVALS, "paper": INTERVALS["ci_high"]}), "", "+.1f", pivot="method")
    assert table.cells.to_numpy().tolist() == [
        ["sst5", "-1.2 [-3.0, +0.5] (+0.5)", "+0.0 [-1.0, +1.0] (+1.0)"],
        ["mrpc", "n/a", ""],
    ]
    assert read_csv(table)[:2] == [
        ["task", "method", "gain", "gain_low", "gain_high", "paper"],
        ["sst5", "topk", "-1.23", "-3", "0.5", "0.5"],
    ]


def test_titles_name_the_encoder_and_the_options():
    page = reporting.Page({"encoder": "org/mini", "__annotations__": {"encoder": str}})
    names = ["sst5", "topk", "dpp(scale=0.5)", "dir/mine.py:Mine(weight=1)", "t (2).csv"]
    assert [*map(page.get_title, names)] == [
        "SST-5",
        "TopK-mini",
        "DPP-mini (scale=0.5)",
        "Mine (weight=1)",
        "t (2).csv",
    ]


def test_page_converts_parameters_and_rejects_unknown_ones():
    namespace = {"tasks": "sst5, mrpc", "__annotations__": {"tasks": reporting.TaskList}}
    reporting.Page(namespace)
    assert namespace["tasks"] == ["sst5", "mrpc"]
    with pytest.raises(icl.IclError, match="Did you mean 'tasks'"):
        reporting.Page(namespace | {"In": ["# Parameters\ntask = 'sst5'", "page = Page(globals())"]})


@pytest.mark.parametrize(
    "plot",
    [
        lambda ax, y: ax.plot([1, 2], y),
        lambda ax, y: ax.scatter([1, 2], y),
        lambda ax, y: ax.hlines([1, 2], 0, y),
        lambda ax, y: ax.fill_between([1, 2], y),
        lambda ax, y: ax.pcolormesh([y]),
        lambda ax, y: ax.bar([1, 2], y),
        lambda ax, y: ax.set_ylim(y),
    ],
)
def test_plotted_data_shows_a_negation(plot):
    descriptions = set()
    for sign in (1, -1):
        figure, (ax,) = reporting.create_figure()
        plot(ax, sign * np.array([3, 4]))
        descriptions.add(describe_plotted_data(figure))
    assert len(descriptions) == 2


def test_fingerprint_changes_with_one_value_and_not_with_the_time(build_grid):
    rows = run_grid(build_grid())
    changed = rows.copy()
    changed.at[3, "logprobs"] = rows.at[3, "logprobs"] + np.float32(1e-4)
    assert reporting.compute_fingerprint(rows) == reporting.compute_fingerprint(rows.assign(seconds=0))
    assert reporting.compute_fingerprint(rows) != reporting.compute_fingerprint(changed)
