"""Run a chapter's code cells in this process, to get its variables."""

import contextlib
import io
from unittest.mock import patch

import jupytext

from icl.reporting.profiles import load_profile


def run_chapter(name, profile="published", *, stop_before=None, **changes):
    """Return the variables of the page `name`. Figures are drawn and not rendered. `stop_before` is a heading."""
    page = load_profile(profile, name, changes)[name] if changes else load_profile(profile)[name]
    namespace = {}
    with patch("icl.reporting.Page.show_figure"), contextlib.redirect_stdout(io.StringIO()) as output:
        for cell in jupytext.read(page.chapter.path).cells:
            if cell.cell_type == "markdown" and stop_before and stop_before in cell.source:
                break
            if cell.cell_type == "code":
                exec(cell.source, namespace)
                namespace |= page.parameters if "parameters" in cell.metadata.get("tags", ()) else {}
    return namespace | {"output": output.getvalue()}
