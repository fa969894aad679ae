"""The manual's examples work, and its tables are complete."""

import re
import shlex

import pytest

import icl
from icl.cli import main
from icl.experiments.config import SETTING_NAMES
from icl.reporting.profiles import load_profile
from icl.samplers.training_config import TrainingConfig
from icl.storage.paths import BOOK, ROOT
from icl.storage.rows import SCHEMA
from icl.tasks.catalog import CATALOG


def read_code_blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)


def list_programs(page):
    """Return the Python examples of a page as one program, and those of the released page if they differ."""
    current = "\n".join(read_code_blocks(BOOK / f"manual/{page}.md", "python"))
    released = (ROOT / f"tests/released/manual/{page}.txt").read_text(encoding="utf-8")
    return list(dict.fromkeys([current, released]))


def test_the_python_examples_run():
    for program in list_programs("python"):
        names = {}
        exec(program, names)
        assert len(names["samples"][1]) == 3
        assert names["guided"].scale in (0.005, 0.5)


@pytest.mark.parametrize("page", ["yours", "training", "dps"])
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tickets.csv").write_text("text,team\n" + "".join(f"ticket {n},{'ab'[n % 2]}\n" for n in range(30)))
    for program in list_programs(page):
        exec(program, {})
        assert capsys.readouterr().out
    for profile in read_code_blocks(BOOK / f"manual/{page}.md", "yaml"):
        (tmp_path / "mine.py").write_text(read_code_blocks(BOOK / f"manual/{page}.md", "python")[-1])
        (tmp_path / "mine.yml").write_text(profile.replace("- sst5", "- toy_reviews"))
        assert main(["measure", "--dry-run", "--config", "mine.yml", "--chapter", "q1_correlations"]) == 0
        assert "tickets.csv, Mine, 8 shots" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["compare", "selector"])
def test_selector_pages_run_with_the_real_libraries(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"cards": "My card was {}", "loans": "Can I borrow money that is {}"}
    words = ["lost", "stolen", "eaten", "cheap", "new", "blocked", "late", "broken", "free", "old", "bent", "gone"]
    rows = "".join(f"{text.format(word)},{team}\n" for word in words for team, text in texts.items())
    (tmp_path / "tickets.csv").write_text(f"text,team\n{rows}")
    namespace = {}
    for program in read_code_blocks(BOOK / f"manual/{page}.md", "python"):
        exec(program, namespace)
    if page == "compare":
        assert namespace["result"].selector.predict(["My card is lost"]) == ["cards"]
        return
    nearest = namespace["selector"].select_examples("My card is lost", k=1)[0]["text"]
    assert namespace["prompt"].endswith(f"{nearest} -> cards\n\nMy card is lost ->")

    import dspy

    with dspy.context(lm=(lm := dspy.utils.DummyLM([{"team": "cards"}]))):
        assert namespace["program"].deepcopy()(text="My card is lost").team == "cards"
    assert nearest in lm.history[-1]["messages"][-3]["content"]

    (document,) = namespace["task"].eval_docs.select([0])
    context = namespace["task"].fewshot_context(doc=document, num_fewshot=4)
    assert (context.count(document["text"]), context.count(f"Team: {document['team']}")) == (1, 4)
    assert "acc,none" in namespace["scores"]["results"]["tickets"]


def test_coverage_example_runs(capsys):
    exec(*read_code_blocks(BOOK / "manual/coverage.md", "python"), {})
    assert capsys.readouterr().out


def test_the_example_profile_is_valid(tmp_path):
    (tmp_path / "mine.yml").write_text(*read_code_blocks(BOOK / "manual/running.md", "yaml"))
    assert load_profile(tmp_path / "mine.yml")["q1_correlations"].parameters["queries"] == 50


def test_the_readmes_chapters_need_no_dataset(monkeypatch):
    monkeypatch.setenv("ICL_DATA", "/no/such/directory")
    examples = re.findall(r'make chapter NAME=(\w+) P="(.*?)"', "".join(read_code_blocks(ROOT / "README.md", "sh")))
    assert examples
    for name, options in examples:
        assert main(["measure", "--dry-run", "--chapter", name, *shlex.split(options)]) == 0


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("rows", [*SCHEMA.names, *SETTING_NAMES]),
        ("tasks", CATALOG),
        ("training", TrainingConfig.model_fields),
    ],
)
def test_every_column_and_task_is_described(page, names):
    assert set(names) <= set(re.findall(r"`(\w+)`", (BOOK / f"manual/{page}.md").read_text(encoding="utf-8")))


def test_experiments_page_runs_in_under_20_lines(tmp_path, monkeypatch, model_directory, encoder_directory):
    """The example measures for minutes, so here it gets the tiny models and fewer queries."""
    monkeypatch.chdir(tmp_path)
    programs = read_code_blocks(BOOK / "manual/experiments.md", "python")
    assert programs[0].count("\n") < 20
    namespace = {}
    with monkeypatch.context() as patch:
        changes = {"models": model_directory, "encoder": encoder_directory, "queries": 2}
        run_experiments = icl.run_experiments
        patch.setattr(icl, "run_experiments", lambda *axes, **options: run_experiments(*axes, **options | changes))
        exec(programs[0], namespace)
    assert len(namespace["contrasts"]) == 3 * 3 * 2
    assert (tmp_path / "contrasts.png").exists()
    exec("\n".join(programs[1:]), namespace)
