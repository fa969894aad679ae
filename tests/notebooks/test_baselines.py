"""What holds for the source of every chapter."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import jupytext
import nbformat
import papermill
import pytest

from icl.reporting.chapters import list_chapters, load_chapter


def read_code_cells(name):
    return [cell for cell in jupytext.read(load_chapter(name).path).cells if cell.cell_type == "code"]


def read_baseline(name):
    return nbformat.read(Path(__file__).with_name(f"{name}.ipynb"), as_version=4)


@pytest.mark.parametrize("name", list_chapters())
def test_baseline_has_the_chapters_current_code(name):
    expected = [cell.source for cell in read_code_cells(name)]
    assert [cell.source for cell in read_baseline(name).cells] == expected, "Run `make baselines`."


@pytest.mark.parametrize("name", list_chapters())
def test_chapter_uses_only_public_names(name):
    modules = {"icl": "icl", "analysis": "icl.analysis", "reporting": "icl.reporting"}
    used_names = []
    for node in ast.walk(ast.parse(load_chapter(name).path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("icl"):
            used_names += [(node.module, alias.name) for alias in node.names]
        elif isinstance(node, ast.Import):
            assert not any(alias.name.startswith("icl.") for alias in node.names)
        elif isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            used_names += [(modules[node.value.id], node.attr)] if ast.unparse(node.value) in modules else []
    assert used_names
    for module, attribute in used_names:
        assert module in modules.values()
        assert attribute in import_module(module).__all__


@pytest.mark.parametrize("name", list_chapters())
def test_most_code_cells_are_visible_and_no_text_needs_sphinx(name):
    is_hidden = [
        bool({"hide-input", "remove-input", "remove-cell"} & set(cell.metadata.get("tags", ())))
        for cell in read_code_cells(name)
    ]
    assert sum(is_hidden) <= 0.3 * len(is_hidden)
    source = load_chapter(name).path.read_text(encoding="utf-8")
    assert not any(markup in source for markup in ("{glue", "{cite", ":::", "```{"))


@pytest.mark.parametrize("name", list_chapters())
def test_papermill_finds_the_type_and_meaning_of_every_parameter(name, tmp_path):
    jupytext.write(jupytext.read(load_chapter(name).path), tmp_path / "chapter.ipynb")
    parameters = papermill.inspect_notebook(tmp_path / "chapter.ipynb")
    assert {key: value["help"] for key, value in parameters.items()} == load_chapter(name).descriptions
    assert all(value["inferred_type_name"] != "None" and value["help"] for value in parameters.values())


def test_nbval_fails_on_an_inverted_figure(tmp_path):
    notebook = read_baseline("your_task")
    (index,) = (index for index, cell in enumerate(notebook.cells) if "plot_intervals(ax, gains)" in cell.source)
    notebook.cells[index].source = notebook.cells[index].source.replace("(ax, gains)", "(ax, -gains)")
    nbformat.write(notebook, tmp_path / "inverted.ipynb")
    (tmp_path / "conftest.py").write_text("from tests.notebooks.conftest import pytest_collectstart")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval",
        "-q",
        "-rf",
        "-p",
        "no:cacheprovider",
        tmp_path / "inverted.ipynb",
    ]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert f"inverted.ipynb::Cell {index}" in output
    assert "1 failed" in output
