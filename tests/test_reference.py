"""The reference is complete, and its examples and the tutorial run."""

import doctest
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import icl
from icl.cli import main
from icl.cli.arguments import EXAMPLES
from icl.storage.paths import BOOK

MODULES = [icl, icl.analysis, icl.reporting]
PUBLIC_NAMES = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
CALLABLES = {name: value for name, value in PUBLIC_NAMES.items() if inspect.isfunction(value) or inspect.isclass(value)}
del CALLABLES["icl.reporting.TrainingConfig"]  # `icl.train_sampler` lists its fields.
del CALLABLES["icl.analysis.estimate_contrasts"]  # It is `icl.estimate_contrasts`.


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def empty_directory(tmp_path, monkeypatch, shared_home):
    monkeypatch.setenv("ICL_HOME", str(shared_home))
    monkeypatch.setenv("ICL_DATA", str(tmp_path / "none"))
    monkeypatch.chdir(tmp_path)


def test_every_public_name_is_in_the_reference():
    text = "".join(path.read_text(encoding="utf-8") for path in (BOOK / "reference").glob("*.md"))
    assert set(re.findall(r"auto(?:class|function):: (\S+)", text)) >= CALLABLES.keys()
    constants = {name for name, value in PUBLIC_NAMES.items() if name not in CALLABLES and not inspect.ismodule(value)}
    assert not [name for name in constants if not re.search(rf"\b{name.rpartition('.')[2]}\b", text)]


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_describes_every_parameter_and_its_example_runs(name, empty_directory):
    docstring = inspect.getdoc(CALLABLES[name])
    parameters = [] if name == "icl.IclError" else list(inspect.signature(CALLABLES[name]).parameters)
    assert sorted(re.findall(r"^    \**(\w+): ", docstring, re.MULTILINE)) == sorted(parameters)
    example = doctest.DocTestParser().get_doctest(docstring, {"icl": icl}, name, None, None)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("command", sorted(EXAMPLES.keys() - {"compare", "predict"}))
def test_command_example_runs(command, empty_directory, monkeypatch, tmp_path):
    """The tutorial runs the other two. `test_book.py` renders, and the committed rows must not be written."""
    monkeypatch.setattr("icl.cli.commands.build_book", lambda *_: None)
    monkeypatch.setattr("icl.storage.paths.RESULTS", shutil.copytree(BOOK / "results", tmp_path / "results"))
    assert main(shlex.split(EXAMPLES[command])[1:]) == 0


def test_tutorial_prints_what_it_shows(empty_directory):
    Path("book").symlink_to(BOOK)
    text = (BOOK / "manual/tutorial.md").read_text(encoding="utf-8")
    steps = re.findall(r"```(sh|python)\n(.*?)```\n\n```text\n(.*?)```", text, re.DOTALL)
    assert len(steps) == text.count("```text")
    assert all(EXAMPLES[command] in text for command in ("compare", "predict"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code, expected in steps:
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
        assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), output
