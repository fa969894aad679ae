"""`make baselines`: run each published chapter, keep its text for nbval, and update the README's results."""

import re
from pathlib import Path

import nbformat

from icl.reporting.book import execute_notebooks
from icl.reporting.front_page import format_findings
from icl.reporting.profiles import load_profile
from icl.reporting.rendering import render_page
from icl.storage.paths import BOOK, ROOT

DIRECTORY = Path(__file__).parent


def update_readme(pages):
    claims = [claim for page in pages.values() for claim in page.record.claims]
    findings = format_findings(claims, lambda value: value.text)
    readme = ROOT / "README.md"
    text = re.sub(r"(?s)(?<=<!-- findings -->\n).*(?=\n<!-- end -->)", lambda _: findings, readme.read_text("utf-8"))
    readme.write_text(text, "utf-8")
    (BOOK / "_static/interventions.svg").write_text(next(iter(pages["interventions"].figures.values())), "utf-8")


def write_baseline(name, notebook):
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code_cells for output in cell.outputs if "data" in output]
    for output in outputs:
        output.data = {"text/plain": output.data["text/plain"]}
        output.metadata = {}
    cells = [  # nbval skips a cell that has no execution count.
        nbformat.v4.new_code_cell(cell.source, id=str(count), outputs=cell.outputs, execution_count=count)
        for count, cell in enumerate(code_cells, start=1)
    ]
    baseline = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": notebook.metadata.kernelspec})
    nbformat.write(baseline, DIRECTORY / f"{name}.ipynb")


if __name__ == "__main__":
    notebooks = execute_notebooks(load_profile("published"))
    update_readme({name: render_page(name, notebook) for name, notebook in notebooks.items()})
    for name, notebook in notebooks.items():
        write_baseline(name, notebook)
