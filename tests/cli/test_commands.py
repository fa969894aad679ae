import re

import pytest

from icl.cli import commands, main
from icl.reporting.chapters import list_chapters, load_chapter
from tests.data import write_sst5


@pytest.fixture
def run_icl(model_directory, encoder_directory, results_directory, capsys, tmp_path, monkeypatch):
    """Run a command on the tiny models, and give its exit code and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        name, *rest = line.split()
        tiny = f"--profile quick -p model {model_directory} -p encoder {encoder_directory} -p shots 3".split()
        return main([name, *tiny, *rest]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("chapter q1_correlation", "Did you mean 'q1_correlations'"),
        ("book --profile quik", "Did you mean 'quick'"),
        ("book --config absent.yml", "Cannot read .*absent.yml"),
        ("chapter q1_correlations -p shot 4", "Did you mean 'shots'"),
        ("chapter q1_correlations -p shots four", "'shots' cannot be 'four'.*integer"),
        ("chapter q1_correlations -p shots 1", "greater than or equal to 2"),
        ("chapter q1_correlations -p shots 201", "201.*200"),
        ("chapter q1_correlations -p tasks toy_reviews,SST-5", "Did you mean 'sst5'"),
        ("chapter q1_correlations -p tasks toy_reviews,swag", "ICL_DATA.*toy_reviews"),
        ("chapter q1_correlations -p tasks toy_reviews,toy_sums -p max_new_tokens 1020", "context.* 1024"),
        ("chapter q1_correlations -p tasks sst5 -p shots 9", "9.* 8"),
        ("chapter q1_correlations -p model ./no/such/directory", "Cannot find the model"),
        ("chapter q3_geometry -p tasks toy_sums", "needs a task with labels or choices"),
        ("chapter q1_correlations --out .", "something other than a book"),
    ],
)
def test_bad_input_stops_before_any_work_with_one_line(
    run_icl, line, message, evaluated_prompts, tmp_path, monkeypatch
):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, range(9), [3])
    code, _, error = run_icl(line)
    assert (code, error.count("\n"), evaluated_prompts) == (2, 1, [])
    assert re.search(message, error)


def test_a_dry_run_prints_the_work_and_does_none(run_icl, evaluated_prompts):
    code, out, _ = run_icl("measure --chapter q1_correlations -p tasks toy_sums -p queries 5 --dry-run")
    assert (code, evaluated_prompts) == (0, [])
    assert "toy_sums, dpp 0.05, 3 shots" in out
    assert re.search(r"25 rows in 5 of 5 experiments, about [\d,]+ tokens and \d+ s", out)


def test_a_dry_run_names_all_that_is_unavailable_and_estimates_the_rest(run_icl, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    code, out, error = run_icl(
        "measure --chapter dps_benchmarks -p prototypes ./no/a,./no/b -p tasks gsm8k,piqa --dry-run"
    )
    assert (code, "toy_sums, prompting" in out) == (2, True)
    assert all(name in error for name in ("./no/a", "./no/b", "gsm8k", "piqa"))


def test_a_book_does_not_start_long_work_without_confirmation(run_icl, evaluated_prompts, model_directory, monkeypatch):
    monkeypatch.setattr(commands, "MAX_UNCONFIRMED_SECONDS", 0)
    code, _, error = run_icl(f"book -p prototypes {model_directory}")
    assert (code, evaluated_prompts) == (2, [])
    assert "Add --yes" in error


def test_list_names_every_parameter_of_every_chapter(capsys):
    assert main(["list"]) == 0
    output = capsys.readouterr().out
    for name in list_chapters():
        assert load_chapter(name).descriptions.keys() <= set(output.partition(f"Chapter {name}")[2].split())
