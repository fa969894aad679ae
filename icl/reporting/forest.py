"""The front page's forest plot, which has a line for each claim, and a horizontal axis for each section of claims.

On the page it is HTML, so that its text wraps on a phone and its numbers are links. Its download is a figure.
"""

import html
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from icl.analysis.intervals import COLUMNS
from icl.reporting.claims import Claim
from icl.reporting.figures import GRID_COLOR, create_figure, plot_intervals


class Line(NamedTuple):
    label: str
    claim: Claim | None
    """None if the claim was not run."""


Sections = Mapping[str, Sequence[Line]]
"""By title."""


def format_forest_plot(sections: Sections) -> str:
    rows = []
    for title, lines in sections.items():
        ticks = _compute_ticks([line.claim for line in lines if line.claim])
        labels = "".join(f'<text x="{_locate(tick, ticks)}" y="70%">{tick:g}</text>' for tick in ticks)
        rows.append(f'<div class="icl-forest-section"><strong>{html.escape(title)}</strong><svg>{labels}</svg></div>')
        rows += [_format_line(line, ticks) for line in lines]
    return f'<div class="icl-forest">{"".join(rows)}</div>'


def draw_forest_plot(sections: Sections) -> Figure:
    measured = {title: [(label, claim) for label, claim in lines if claim] for title, lines in sections.items()}
    heights = [max(1, len(lines)) for lines in measured.values()]
    figure, axes = create_figure(len(measured), columns=1, height=0.55 + 0.19 * float(np.mean(heights)))
    if grid := axes[0].get_gridspec():
        grid.set_height_ratios(heights)
    for (title, lines), ax in zip(measured.items(), axes, strict=True):
        for index, (_, claim) in enumerate(lines):
            ax.barh(index, 2 * claim.margin, 1, claim.threshold - claim.margin, color=GRID_COLOR, linewidth=0)
            ax.vlines(claim.threshold, index - 0.5, index + 0.5, color="gray", linewidth=0.6)
        if lines:
            intervals = [claim.intervals[claim.unit] for _, claim in lines]
            plot_intervals(ax, pd.DataFrame(intervals, [label for label, _ in lines], COLUMNS))
        ax.use_sticky_edges = False
        ax.set_title(title, weight="bold", loc="right")
    return figure


def _compute_ticks(claims: Sequence[Claim]) -> list[float]:
    """The first and the last tick enclose every interval and margin."""
    values = [0.0]
    for claim in claims:
        values += [*claim.intervals[claim.unit], claim.threshold - claim.margin, claim.threshold + claim.margin]
    finite_values = np.array(values)[np.isfinite(values)]
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(finite_values.min(), max(finite_values.max(), 0.01))
    return [round(float(tick), 6) + 0.0 for tick in ticks]


def _locate(value: float, ticks: Sequence[float]) -> str:
    return f"{np.interp(value, [ticks[0], ticks[-1]], [0, 100]):.1f}%"


def _format_line(line: Line, ticks: Sequence[float]) -> str:
    label = f"<span>{html.escape(line.label)}</span>"
    if not (claim := line.claim):
        return f'<div class="icl-forest-line">{label}<svg></svg><span></span><span>not run</span></div>'

    def format_segment(name: str, start: float, end: float, top: int = 50, bottom: int = 50) -> str:
        ends = f'x1="{_locate(start, ticks)}" x2="{_locate(end, ticks)}" y1="{top}%" y2="{bottom}%"'
        return f'<line class="icl-{name}" {ends}/>' if np.isfinite([start, end]).all() else ""

    estimate, low, high = claim.intervals[claim.unit]
    marks = [
        format_segment("margin", claim.threshold - claim.margin, claim.threshold + claim.margin),
        format_segment("threshold", claim.threshold, claim.threshold, 0, 100),
        format_segment("interval", low, high),
        format_segment("estimate", estimate, estimate),
    ]
    link = f'<a class="icl-number" href="{claim.anchor}">{claim.format_intervals()[claim.unit]}</a>'
    cells = f'{label}<svg aria-hidden="true">{"".join(marks)}</svg>{link}<strong>{claim.outcome}</strong>'
    return f'<div class="icl-forest-line icl-{claim.outcome}">{cells}</div>'
