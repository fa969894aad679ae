"""Run chapters with papermill and render them with Jupyter Book. A failure leaves the last good book in place."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from icl.errors import IclError
from icl.reporting.profiles import PageConfig
from icl.storage.paths import BOOK

MARKER_FILE = ".icl-book"
MAX_KERNEL_COUNT = 4
REQUIRED_MODULES = ["jupyter_book", "jupytext", "papermill", "seaborn"]


def prepare_output_directory(directory: Path) -> None:
    if not all(map(find_spec, REQUIRED_MODULES)):
        raise IclError("The book's tools are not installed. Run `pip install '.[book]'` in a clone of the project.")
    if (
        directory.exists()
        and not (directory / MARKER_FILE).exists()
        and (directory.is_file() or any(directory.iterdir()))
    ):
        raise IclError(
            f"{directory} holds something other than a book, and would be overwritten. Choose another --out."
        )
    directory.mkdir(parents=True, exist_ok=True)


def build_book(pages: Mapping[str, PageConfig], output_directory: Path) -> None:
    """Write the manual and `pages` as HTML into `output_directory`."""
    import nbformat

    notebooks = execute_notebooks(pages)
    print("Rendering", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="icl-book-") as temporary_directory:
        source = Path(temporary_directory) / "source"
        shutil.copytree(BOOK, source, ignore=shutil.ignore_patterns("_build", "results", "reported"))
        for name, text in _generate_sources(notebooks).items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text, encoding="utf-8")
        command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(source)]
        process = subprocess.run([*command, "--all", "-W", "-n", "--keep-going", "-q"], capture_output=True, text=True)
        if process.returncode:
            raise IclError(
                f"The book did not render, and {output_directory} is unchanged.\n{process.stderr or process.stdout}"
            )
        site = source / "_build" / "html"
        for name, notebook in notebooks.items():  # A page's download is the notebook as it ran.
            nbformat.write(notebook, site / "_sources" / f"{name}.ipynb")
        (output_directory / MARKER_FILE).touch()
        shutil.copytree(site, output_directory, dirs_exist_ok=True)


def _generate_sources(notebooks: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each file that the book's directory lacks, or holds only as a template, by path."""
    import nbformat

    from icl.reporting.figure_export import format_svg
    from icl.reporting.forest import draw_forest_plot
    from icl.reporting.front_page import format_front_page, list_sections
    from icl.reporting.reference_pages import format_chapter_parameters, format_status
    from icl.reporting.rendering import FIGURE_DIRECTORY, render_page

    pages = {name: render_page(name, notebook) for name, notebook in notebooks.items()}
    records = [page.record for name, page in pages.items() if "-" not in name]  # A rerun stays on its own page.
    prompt = next((page.prompt for page in pages.values() if page.prompt), "")
    forest_plot = draw_forest_plot(list_sections([claim for record in records for claim in record.claims]))
    files = {
        "_toc.yml": _format_contents(list(pages)),
        "index.md": format_front_page((BOOK / "index.md").read_text(encoding="utf-8"), records, prompt),
        "_made/status.md": format_status(),
        "_made/parameters.md": format_chapter_parameters(),
        f"{FIGURE_DIRECTORY}/claims.svg": format_svg(forest_plot),
    }
    for name, page in pages.items():
        files |= {f"{name}.ipynb": nbformat.writes(page.notebook), **page.figures}
    return files


def _format_contents(page_names: list[str]) -> str:
    """Return the table of contents, with the chapters at the start of the first part, and a part for each rerun."""
    contents = yaml.safe_load((BOOK / "_toc.yml").read_bytes())
    study, *other_parts = contents["parts"]
    parts = defaultdict(list)
    for name in page_names:
        rerun_title = name.partition("-")[2]
        parts[f"Again on {rerun_title}" if rerun_title else study["caption"]].append({"file": name})
    parts[study["caption"]] += study["chapters"]
    contents["parts"] = [{"caption": caption, "chapters": files} for caption, files in parts.items()] + other_parts
    return yaml.safe_dump(contents)


def execute_notebooks(pages: Mapping[str, PageConfig]) -> dict[str, Any]:
    """Run several kernels at a time. After an error or an interrupt, no further one starts."""
    for module in ("jupytext", "papermill"):  # Threads that import them at once can see a partial module.
        import_module(module)

    def execute_page(name: str) -> Any:
        sys.stderr.write(f"Running {name}\n")
        return _execute_notebook(pages[name])

    with ThreadPoolExecutor(min(MAX_KERNEL_COUNT, os.cpu_count() or 1)) as pool:
        return dict(zip(pages, pool.map(execute_page, pages), strict=True))


def _execute_notebook(page: PageConfig) -> Any:
    """Return the chapter's notebook with its outputs. Its one `parameters` cell holds the values of `page`."""
    import jupytext
    import papermill

    notebook = jupytext.read(page.chapter.path)
    (parameter_cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameter_cell.source = page.chapter.format_parameter_cell(page.parameters)
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    try:  # At the level ERROR, a kernel logs the interrupt that shuts it down.
        notebook = papermill.execute_notebook(
            notebook, None, progress_bar=False, extra_arguments=["--log-level=CRITICAL"]
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == IclError.__name__:
            raise IclError(error.evalue) from error
        raise
    for cell in notebook.cells:
        if cell.cell_type == "code":  # Progress bars and library notices are no part of a page.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook
