import subprocess
import sys

import pytest

import icl


def list_imported_modules(code):
    command = [sys.executable, "-c", f"import sys, icl, icl.cli\n{code}\nprint(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_importing_icl_and_its_command_line_loads_nothing_heavy():
    assert not list_imported_modules("icl.cli.arguments.build_parser()") & {"numpy", "pandas", "torch", "transformers"}


def test_reading_published_rows_loads_no_model_or_data_library():
    code = "icl.published(); assert icl.cli.main(['measure', '--dry-run']) == 0"
    assert not list_imported_modules(code) & {
        "torch",
        "transformers",
        "datasets",
        "huggingface_hub",
        "matplotlib",
        "jupytext",
    }


def test_every_public_name_resolves():
    assert [getattr(icl, name).__name__.removeprefix("icl.") for name in icl.__all__] == icl.__all__
    with pytest.raises(AttributeError):
        _ = icl.absent
