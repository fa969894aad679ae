"""What a notebook puts on its page. Every output is plain HTML and text, which Jupyter and the book both show."""

import ast
import base64
import html
import io
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from icl.analysis.outcomes import MARGINS
from icl.errors import check_name
from icl.experiments.methods.dps import DPS_METHODS
from icl.experiments.methods.intervention import INTERVENTIONS
from icl.experiments.options import ExperimentOptions
from icl.models.checkpoint import BERT, get_short_name
from icl.reporting.chapters import build_parameter_model
from icl.reporting.claims import Claim, LinkedValue, PageRecord, extract_intervals, load_claim_descriptions
from icl.reporting.tables import DEFAULT_FORMAT, Table, TableData, flatten_columns
from icl.samplers.registry import SAMPLERS
from icl.tasks.catalog import CATALOG
from icl.validation import validate_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAME_COLUMNS = {"task", "source", "target", "sampler", "method", "against", "intervention"}
"""The columns and index levels whose values are shown as titles."""
UNIT_MARGINS = {
    "nats": MARGINS["normalized_logprob"],
    "points": MARGINS["score"],
    "correlation": MARGINS["correlation"],
}
_OUTCOME = re.compile(r"(?<=: )(?:holds|reversed|negligible|unresolved)\b")


class Page:
    """Validates a notebook's parameters, converts them in place, and shows its outputs.

    Args:
        namespace: the notebook's `globals()`. Its annotated variables are the parameters.

    Example:
        >>> page = icl.reporting.Page({"shots": "8", "__annotations__": {"shots": icl.reporting.PositiveInt}})
        >>> page.options, page.get_title("dpp")
        ({'shots': 8}, 'DPP-BERT')
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        model = build_parameter_model(namespace, {})
        for name in _find_assigned_parameters(namespace.get("In", [])):
            check_name("parameter", name, model.model_fields)
        parameters = dict(validate_values(model, {name: namespace[name] for name in model.model_fields}))
        namespace |= parameters
        self.options = {name: value for name, value in parameters.items() if name in ExperimentOptions.model_fields}
        """The parameters that are also keywords of `icl.run_experiments`."""
        self._tables: list[Table] = []
        self._record = PageRecord()

    def get_title(self, name: object) -> str:
        """Return the title of `name`, a task or a value of the column `method`. Any other name stays as it is."""
        base_name, parenthesis, options = str(name).partition("(")
        if base_name in SAMPLERS:
            title = SAMPLERS[base_name].get_title(self.options.get("encoder") or BERT)
        elif base_name in CATALOG:
            title = CATALOG[base_name].title
        else:
            title = (DPS_METHODS | INTERVENTIONS).get(base_name) or re.sub(r"^.*\.py:", "", base_name)
        return f"{title.rstrip()} ({options}" if parenthesis else title

    def add_titles(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with titles in place of the names of tasks, methods and models, in its columns and index."""
        if "model" in frame.index.names:
            frame = frame.rename(index=get_short_name, level="model")
        for level in NAME_COLUMNS.intersection(frame.index.names):
            frame = frame.rename(index=self.get_title, level=level)
        return frame.assign(**{name: frame[name].map(self.get_title) for name in NAME_COLUMNS.intersection(frame)})

    def show_text(self, text: str) -> None:
        """Show `text`, a computed sentence, as a paragraph."""
        _display_html(f'<p class="icl-text mathjax_ignore tex2jax_ignore">{_format_sentence(text)}</p>', text)

    def show_table(
        self, data: TableData, caption: str, formats: str | Mapping[str, str] = DEFAULT_FORMAT, pivot: str | None = None
    ) -> None:
        """Show a table, with links to its numbers as CSV and to its text as LaTeX. An empty one is not shown.

        Args:
            data: a frame, or a mapping from column names to Series and frames of intervals, which share an index.
            caption: the text above the table.
            formats: the format of all floats, or of each column's.
            pivot: an index level whose values become the columns. Further columns of `data` go in parentheses.
        """
        from IPython.display import display

        if len(frame := flatten_columns(data)):
            table = Table(self.add_titles(frame), caption, formats, pivot, anchor=f"table-{len(self._tables) + 1}")
            self._tables.append(table)
            display(table)

    def show_prompt(self, prompt: str) -> None:
        """Show `prompt` verbatim. The book repeats it on its front page."""
        _display_html(f"<pre>{html.escape(prompt)}</pre>", prompt, {"prompt": prompt})

    def show_figure(self, figure: "Figure", caption: str, is_leading: bool = False) -> None:
        """Show a figure. Its plain-text form lists the plotted data, so that nbval checks them.

        Args:
            figure: a figure of `create_figure`.
            caption: the text below it, which says what to see.
            is_leading: whether the book moves it to the top of the page.
        """
        from IPython.display import display

        from icl.reporting.figure_export import build_narrow_figure, describe_plotted_data, format_svg

        metadata = {"caption": caption, "is_leading": is_leading, "narrow_svg": format_svg(build_narrow_figure(figure))}
        figure.savefig(image := io.BytesIO(), format="png")
        figure.set_layout_engine("none")  # The layout is done, and takes longer than the drawing.
        bundle = {"image/png": base64.b64encode(image.getvalue()).decode(), "text/plain": describe_plotted_data(figure)}
        display(bundle, raw=True, metadata={"icl": metadata | {"svg": format_svg(figure)}})
        markup = f'<p class="mathjax_ignore tex2jax_ignore">{html.escape(caption)}</p>'
        _display_html(markup, caption, {"is_caption": True})

    def record_claim(
        self,
        key: str,
        estimate: "pd.Series[Any]",
        model: str,
        query_counts: "int | pd.Series[int]",
        *,
        task: str = "",
        margin: float | None = None,
        threshold: float = 0,
    ) -> None:
        """Record a line of the front page's forest plot, with a link to the last table that showed its interval.

        Args:
            key: the claim's key in `book/reported/claims.csv`, which has its unit.
            estimate: a row of `Effects.summarize`, or an interval of `estimate_intervals` with an entry `outcome`.
            model: the model that it was measured on.
            query_counts: the number of queries, perhaps by task.
            task: the task's title, for a claim that is decided on each task separately.
            margin: the smallest effect of interest, if it is not that of the unit.
            threshold: the value above which the claim holds.
        """
        descriptions = load_claim_descriptions()
        unit = descriptions[check_name("claim", key, descriptions)]["unit"]
        claim = Claim(
            key=key,
            task=task,
            model=model,
            query_count=int(pd.Series(query_counts).max()),
            outcome=estimate["outcome"],
            intervals=extract_intervals(estimate, unit),
            margin=UNIT_MARGINS[unit] if margin is None else margin,
            threshold=threshold,
        )
        claim.anchor = self._find_row(claim.format_intervals()[unit])
        self._record.claims.append(claim)

    def record_value(self, name: str, text: str) -> None:
        """Record `text`, a number as a table has shown it, for the `{{name}}` of the front page."""
        self._record.values[name] = LinkedValue(text=text, anchor=self._find_row(text))

    def show_findings(self, sentences: Iterable[str]) -> None:
        """Show two or three `sentences` on what to believe now, and send what was recorded to the front page.

        The book repeats the sentences under the page's title.
        """
        sentences = list(sentences)
        items = "".join(f"<li>{_format_sentence(sentence)}</li>" for sentence in sentences)
        title = '<p class="admonition-title">What we find</p>'
        markup = f'<div class="admonition mathjax_ignore tex2jax_ignore">{title}<ul>{items}</ul></div>'
        lines = [f"{claim.key} | {claim.format_intervals()} | {claim.outcome}" for claim in self._record.claims]
        _display_html(markup, "\n".join([*sentences, *lines]), {"record": self._record.model_dump_json()})
        self._record = PageRecord()

    def _find_row(self, text: str) -> str:
        """Return the id of a row that shows `text` in the latest table that has one, or "" for the top of the page."""
        return next(filter(None, (table.find_row(text) for table in reversed(self._tables))), "")


def _find_assigned_parameters(executed_cells: list[str]) -> list[str]:
    """Return the names assigned by the cells that ran just before this one and that start with "# Parameters".

    Those are the notebook's own and the one that papermill injects, which only warns of an unknown name.
    """
    cells = itertools.takewhile(lambda source: source.startswith("# Parameters"), reversed(executed_cells[:-1]))
    statements = [statement for source in cells for statement in ast.parse(source).body]
    return [ast.unparse(statement.targets[0]) for statement in statements if isinstance(statement, ast.Assign)]


def _format_sentence(text: str) -> str:
    return _OUTCOME.sub(r"<strong>\g<0></strong>", html.escape(text))


def _display_html(markup: str, text: str, metadata: dict[str, Any] | None = None) -> None:
    from IPython.display import display

    display({"text/html": markup, "text/plain": text}, raw=True, metadata=metadata and {"icl": metadata})
