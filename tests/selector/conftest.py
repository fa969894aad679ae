import csv

import pytest

import icl

TEAMS = ["card", "card_lost", "loans"]
ROWS = [[f"{TEAMS[n % 3]} question {n}", TEAMS[n % 3]] for n in range(36)]


def write_csv(path, rows, header=("text", "team")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture
def compare(tmp_path, model_directory, encoder_directory, results_directory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "t.csv", ROWS)
    small = {"input": "text", "output": "team", "model": model_directory, "encoder": encoder_directory, "shots": 2}
    return lambda file="t.csv", **options: icl.compare(file, **small | options)


@pytest.fixture
def build_selector(encoder_directory):
    records = [{"id": index, "text": text, "team": team} for index, (text, team) in enumerate(ROWS)]
    defaults = {"input": "text", "output": "team", "encoder": encoder_directory}
    return lambda rows=records, **options: icl.ExampleSelector(rows, **defaults | options)
