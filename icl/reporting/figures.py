"""The style of the book's figures, which is safe for color-blind readers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from icl.analysis.intervals import COLUMNS
from icl.analysis.outcomes import MARGINS

TEXT_COLOR = "#222222"
ACCENT_COLOR = "#d55e00"
"""For the papers' own values."""
GRID_COLOR = "#cccccc"
MARKERS = "osD^vPX*<>"


def create_figure(axes_count: int = 1, columns: int = 3, height: float = 2.5) -> tuple[Figure, list[Axes]]:
    """Return a figure of the page's width, and its axes.

    Args:
        axes_count: the number of axes.
        columns: the most axes in a row.
        height: of each row, in inches.

    Example:
        >>> figure, axes = icl.reporting.create_figure(6)
        >>> len(axes)
        6
    """
    style = {"axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False}  # A title may hold a $.
    sns.set_theme(context="paper", style="ticks", palette="colorblind", rc=style)
    columns = min(columns, axes_count)
    row_count = -(-axes_count // columns)
    figure = Figure(figsize=(7.5, height * row_count + 0.4), dpi=160)
    figure.set_layout_engine("constrained", h_pad=0.08)
    return figure, [figure.add_subplot(row_count, columns, index + 1) for index in range(axes_count)]


def plot_intervals(ax: Axes, intervals: pd.DataFrame, offset: float = 0, **style: Any) -> None:
    """Draw each interval as a point on a horizontal line.

    Args:
        ax: the axes to draw on.
        intervals: the columns `estimate`, `ci_low` and `ci_high`. The index labels the lines.
        offset: moves them down, as a share of the row height.
        **style: keywords of `Axes.scatter`.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> figure, (ax,) = icl.reporting.create_figure()
        >>> icl.reporting.plot_intervals(ax, icl.estimate_contrasts(results).set_index("task"))
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['sst5', 'mrpc']
    """
    style = {"color": TEXT_COLOR} | style
    positions = np.arange(len(intervals))
    ax.hlines(positions + offset, intervals["ci_low"], intervals["ci_high"], color=style["color"])
    ax.scatter(intervals["estimate"], positions + offset, zorder=3, **style)
    ax.set_yticks(positions, intervals.index)
    ax.set_ylim(len(intervals) - 0.5, -0.6)


def plot_effects(ax: Axes, effects: pd.DataFrame, unit: str = "nats") -> None:
    """Draw effects as intervals, with the margin around zero shaded.

    Args:
        ax: the axes to draw on.
        effects: tables of `Effects.summarize` under two index levels. The first, such as the model, sets the color, and
            the second the row.
        unit: "nats" or "points".

    Example:
        >>> import pandas as pd
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> effects = icl.analysis.bootstrap_effects(results, "topk", "random")
        >>> figure, (ax,) = icl.reporting.create_figure()
        >>> icl.reporting.plot_effects(ax, pd.concat({"GPT-Neo": effects.summarize()}))
        >>> ax.get_xlabel()
        'nats of log-probability'
    """
    margin = MARGINS["normalized_logprob" if unit == "nats" else "score"]
    ax.use_sticky_edges = False
    ax.axvspan(-margin, margin, color=GRID_COLOR, alpha=0.6, linewidth=0)
    intervals = effects[[unit, f"{unit}_low", f"{unit}_high"]].set_axis(COLUMNS, axis="columns")
    groups = intervals.groupby(level=0, sort=False)
    for index, (name, rows) in enumerate(groups):
        offset = 0.7 * ((index + 0.5) / len(groups) - 0.5)
        style = {"color": f"C{index}", "marker": MARKERS[index % len(MARKERS)], "s": 14, "label": name}
        plot_intervals(ax, rows.droplevel(0).reindex(effects.index.unique(1)), offset, **style)
    ax.set_xlabel({"nats": "nats of log-probability", "points": "points of score"}[unit])


def draw_effects(effects: pd.DataFrame) -> Figure:
    """Return a figure of some effects, with one axes for nats and one for points.

    Args:
        effects: a table of `Effects.summarize`, or one as for `plot_effects`.

    Example:
        >>> results = icl.run_experiments(["sst5", "mrpc"], ["random", "topk"], queries=50)
        >>> effects = icl.analysis.bootstrap_effects(results, "topk", "random")
        >>> len(icl.reporting.draw_effects(effects.summarize()).axes)
        2
    """
    has_groups = effects.index.nlevels > 1
    effects = effects if has_groups else pd.concat({"": effects})
    figure, axes = create_figure(2, height=0.6 + 0.3 * len(effects.index.unique(1)))
    for unit, ax in zip(("nats", "points"), axes, strict=True):
        plot_effects(ax, effects, unit)
        ax.label_outer()
    if has_groups:
        merge_legends(figure)
    return figure


def use_log_x_axis(ax: Axes) -> None:
    """Give axes a logarithmic x axis with plain numbers.

    Args:
        ax: the axes to change.

    Example:
        >>> figure, (ax,) = icl.reporting.create_figure()
        >>> lines = ax.plot([1, 1000], [0, 1])
        >>> icl.reporting.use_log_x_axis(ax)
        >>> ax.get_xscale()
        'log'
    """
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.minorticks_off()
    low, high = ax.get_xlim()
    if high / low < 100:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))


def merge_legends(figure: Figure) -> None:
    """Replace the legends of a figure's axes by one above them.

    Args:
        figure: a figure of `create_figure`.

    Example:
        >>> figure, (ax,) = icl.reporting.create_figure()
        >>> lines = ax.plot([1, 2], label="TopK")
        >>> icl.reporting.merge_legends(figure)
        >>> len(figure.legends)
        1
    """
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    add_legend(figure, entries, figure.get_figwidth())


def add_legend(figure: Figure, entries: Mapping[str, Any], width: float) -> None:
    """Put a legend above the axes, with as many columns as fit in `width` inches."""
    column_width = 0.5 + 0.062 * max(map(len, entries), default=0)
    column_count = max(1, min(len(entries), int(width / column_width)))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=column_count, frameon=False)
