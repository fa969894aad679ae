"""The forms in which a figure leaves a notebook: SVG for wide and for narrow screens, and text for nbval."""

import copy
import io
import math

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from icl.reporting.figures import add_legend

NARROW_WIDTH = 4.0
"""In inches. Text keeps its size in points, so it is legible on a phone."""


def format_svg(figure: Figure) -> str:
    with rc_context({"svg.hashsalt": "icl"}):  # With no date and fixed ids, the same figure gives the same file.
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()


def build_narrow_figure(figure: Figure) -> Figure:
    """Return a copy of `figure` with its axes in one column, or in two if there are more than four."""
    figure = copy.deepcopy(figure)
    axes = figure.axes
    grid = axes[0].get_gridspec()
    assert grid
    column_count = 1 if len(axes) <= 4 else 2
    row_count = math.ceil(len(axes) / column_count)
    narrow_grid = figure.add_gridspec(row_count, column_count)
    for index, ax in enumerate(axes):
        ax.set_subplotspec(narrow_grid[index])
        ax.tick_params(labelleft=True, labelbottom=True)  # Inner axes may have left these to their neighbors.
        ax.set_xlabel(ax.get_xlabel() or axes[-1].get_xlabel())
        ax.set_ylabel(ax.get_ylabel() or axes[0].get_ylabel())
    height = figure.get_figheight() * row_count / grid.nrows
    if figure.legends:
        legend = figure.legends.pop()
        labels = [text.get_text() for text in legend.get_texts()]
        add_legend(figure, dict(zip(labels, legend.legend_handles, strict=True)), NARROW_WIDTH)
        height += 0.07 * len(labels)
    figure.set_size_inches(NARROW_WIDTH, height)
    return figure


def describe_plotted_data(figure: Figure) -> str:
    """Return the labels, directions and coordinates that `figure` shows, as the text that nbval compares."""
    lines = []
    for ax in figure.axes:
        lines.append(f"axes {ax.get_title()!r}")
        for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
            direction = "inverted" if axis.get_inverted() else "ascending"
            words = [text for label in axis.get_ticklabels() if any(map(str.isalpha, text := label.get_text()))]
            lines.append(f"  {name} {axis.get_label_text()!r}, {axis.get_scale()}, {direction} {words}")
        for line in ax.lines:
            lines.append(f"  line {_get_label(line)}{_format_numbers(line.get_xydata())}")
        for collection in ax.collections:
            arrays = [collection.get_offsets(), collection.get_array()]
            if len(collection.get_sizes() if hasattr(collection, "get_sizes") else ()) == 0 and arrays[1] is None:
                arrays = [path.vertices for path in collection.get_paths()]  # Segments and areas, and not markers.
            values = [np.ravel(np.ma.filled(array, np.nan)) for array in arrays if array is not None]
            lines.append(f"  collection {_get_label(collection)}{_format_numbers(np.concatenate([[], *values]))}")
        lines += [f"  bars {_format_numbers([bar.get_bbox().bounds for bar in bars])}" for bars in ax.containers]
        lines += [f"  texts {[text.get_text() for text in ax.texts]}"] if ax.texts else []
    return "\n".join(lines)


def _get_label(artist: Artist) -> str:
    label = str(artist.get_label())
    return "" if label.startswith("_") else f"{label!r} "


def _format_numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:z.3f}" for value in np.ravel(np.asarray(values, dtype=float)))
