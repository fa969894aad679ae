"""One book of the `paper` profile's whole grid of methods, on tiny models and sizes, with a file among the tasks."""

import csv
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import nbformat
import pytest
import yaml

from icl.cli import main
from icl.reporting.chapters import list_chapters
from icl.reporting.papers import load_reported_table
from icl.storage.paths import ROOT
from tests.paper_profile import build_small_paper_profile
from tests.reporting.site_checks import find_page_errors, find_unlinked_numbers, open_page, read_article

HOSTILE = "<script>window.ran = 1</script> $x^2$ {glue:text}`a` \\(y\\)"


@pytest.fixture(scope="module")
def site(tmp_path_factory, model_directory, encoder_directory):
    directory = tmp_path_factory.mktemp("book")
    with (directory / "a$^$b.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["input", "output"], *([f"{HOSTILE} {n}", ["<b>", "$", "`"][n % 3]] for n in range(18))]
        )
    profile = build_small_paper_profile(directory, model_directory, encoder_directory, directory / "a$^$b.csv")
    profile["dtype"] = profile["recipe"]["dtype"] = "float32"
    profile["reruns"] = {"Another": {"queries": 2, "chapters": {"q1_correlations": None}}}
    (directory / "tiny.yml").write_text(yaml.safe_dump(profile))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICL_HOME", str(directory / "home"))
        assert main(["book", "--config", str(directory / "tiny.yml"), "--out", str(directory / "site")]) == 0
    return directory / "site"


def test_every_chapter_renders_and_the_front_page_has_every_claim(site):
    pages = {
        name: (site / f"{name}.html").read_text() for name in [*list_chapters(), "index", "q1_correlations-Another"]
    }
    for name in set(list_chapters()) - {"walkthrough"}:
        findings, _ = re.findall(">What we find<.*?</ul>", pages[name])  # They are under the title too.
        assert 1 <= findings.count("<li>") <= 3, name
    assert all(name in pages["lrpg_tables"] for name in ("+LRPG-REV", "padded, batches of 12"))
    assert all(
        name in pages["dps_benchmarks"]
        for name in ("KNN (second encoder)", "AutoCoT", "self-consistency, CoT (responses=40)")
    )
    outcomes = re.findall("<strong>(?:holds|reversed|negligible|unresolved)<", pages["index"])
    assert len(outcomes) == len(load_reported_table("claims")) - 4  # It has one model size, and no recordings.
    assert pages["index"].count(">not run<") == 4
    assert "(not measured)" not in pages["index"]


def test_each_number_of_the_front_page_links_to_a_table_row_that_shows_it(site):
    assert not find_unlinked_numbers(site)


def test_each_chapter_leads_with_a_figure_and_each_figure_has_an_svg(site):
    for name in list_chapters():
        article = read_article(site / f"{name}.html")
        assert article.select_one("figure, h2, .admonition")["id"] == "leading-figure", name
        for figure in article.select(".icl-figure"):
            assert ElementTree.parse(site / figure.select_one("a[download]")["href"]).getroot().tag.endswith("svg")


def test_reference_has_defaults_and_spells_out_keyword_options(site):
    text = " ".join(read_article(site / "reference/selector.html").get_text().split())
    assert "minutes \N{EN DASH} (default 5) the time budget" in text
    assert "--minutes" in read_article(site / "reference/commands.html").get_text()


def test_a_failed_chapter_leaves_the_last_good_book(site, capsys):
    before = {path: path.read_bytes() for path in site.glob("*.html")}
    options = [
        "--config",
        str(site.parent / "tiny.yml"),
        "-p",
        "budget",
        "1",
        "-p",
        "tasks",
        "toy_sums",
        "--out",
        str(site),
    ]
    assert main(["chapter", "q1_correlations", *options]) == 2
    assert capsys.readouterr().err.endswith("Raise `budget`.\n")
    assert before == {path: path.read_bytes() for path in site.glob("*.html")}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_on_a_phone_nothing_is_clipped_the_menu_opens_and_data_stays_text(site):
    with open_page(width=390) as page:
        assert not find_page_errors(site, page)
        page.goto((site / "your_task.html").as_uri())
        assert HOSTILE in page.text_content("article")


def run_papermill(site, output_path, *options):
    command = [
        sys.executable,
        "-m",
        "papermill",
        site / "_sources/q1_correlations-Another.ipynb",
        output_path,
        *options,
    ]
    environment = os.environ | {"ICL_HOME": str(site.parent / "home"), "JUPYTER_PREFER_ENV_PATH": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_download_has_its_pages_values_and_obeys_papermill(site, tmp_path):
    download = nbformat.read(site / "_sources/q1_correlations-Another.ipynb", as_version=4)
    (cell,) = (cell for cell in download.cells if any("parameters" in tag for tag in cell.metadata["tags"]))
    assert "\nqueries: IntOrAll = 2  # " in cell.source
    assert "```{" not in nbformat.writes(download)
    assert run_papermill(site, tmp_path / "rerun.ipynb", "-p", "queries", "1").returncode == 0
    assert "computed from 12 rows" in (tmp_path / "rerun.ipynb").read_text()


def test_rerun_that_showed_progress_passes_plain_nbval(site, tmp_path):
    notebook = nbformat.read(site / "_sources/q1_correlations.ipynb", as_version=4)
    (cell,) = (cell for cell in notebook.cells if "icl.run_experiments(" in cell.source)
    cell.outputs.append(nbformat.v4.new_output("stream", name="stderr", text="50% so far"))
    nbformat.write(notebook, tmp_path / "rerun.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "rerun.ipynb"]
    environment = os.environ | {"ICL_HOME": str(site.parent / "home")}
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_unknown_papermill_parameter_is_an_error(site, tmp_path):
    process = run_papermill(site, tmp_path / "rerun.ipynb", "-p", "shot", "2")
    assert process.returncode == 1
    assert "Unknown parameter 'shot'. Did you mean 'shots'?" in process.stderr


def test_the_wheel_builds_a_chapter_in_an_empty_directory(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "installed", ROOT]
    subprocess.run(pip, check=True, capture_output=True)
    (tmp_path / "empty").mkdir()
    code = "import icl.cli; assert 'installed' in icl.__file__; assert not icl.cli.main(['chapter', 'q1_correlations'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed"), "ICL_DATA": str(tmp_path / "none")}
    subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path / "empty", env=environment, check=True, capture_output=True
    )
    assert "SST-5" in (tmp_path / "empty/book/_build/q1_correlations/q1_correlations.html").read_text()
