"""File tasks, in the formats and encodings that users' tools write."""

import csv
import gzip
import io
import json
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl.models.tokenizer import ApproximateTokenizer
from icl.tasks.file_tasks import readers
from icl.tasks.file_tasks.readers import TableFile

ROWS = [
    ["Café card lost, help", "card lost"],
    ['He said "no"\nand left', "card"],
    ["NA", "007"],
    ["None", "1.0"],
    ["{text} costs $5; <b>really</b>", "card lost"],
    ["where is my card", "card"],
    ["007", "007"],
    ["1.0", "1.0"],
    ["a new card", "card"],
]
HEADER = ["text", "team"]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def format_csv(rows=(HEADER, *ROWS), **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def build_workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def load_file(tmp_path):
    def write_and_load(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return icl.load_task(tmp_path / name, **{"input": "text", "output": "team"} | options)

    return write_and_load


CONTENT_BY_FILE_NAME = {
    "bom.csv": format_csv().encode("utf-8-sig"),
    "utf16.txt": format_csv(delimiter="\t").encode("utf-16"),
    "windows.CSV": format_csv(delimiter=";").replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": format_csv().replace("\n", "\r").replace("é", "e\u0301"),
    "title.csv": "Tickets, May\n\n" + format_csv([HEADER, ["", ""], *ROWS[::-1], []]),
    "spaces.csv": format_csv([[" Text ", "TEAM\u00a0"], *ROWS[:-1], [" a new\u00a0card ", " Card. "]]),
    "columns.tsv": format_csv(
        [["", "team", "text"], *([index, *row[::-1]] for index, row in enumerate(ROWS))], delimiter="\t"
    ),
    "array.json": json.dumps(RECORDS, indent=2).replace('"1.0"', "1.0"),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)).replace('"team"', '"Team"', 2),
    "table.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "book.xlsx": build_workbook([["notes"]], [["Tickets"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_task_is_independent_of_file_format(load_file, name):
    expected = load_file(format_csv())
    task = load_file(CONTENT_BY_FILE_NAME[name], name)
    assert (task.kind, task.pool, task.queries) == ("labels", expected.pool, expected.pool)
    assert sorted([example.key, example.answer] for example in task.pool) == sorted(ROWS)
    assert task.pool[0].choices == ("007", "1.0", "card", "card lost")


@given(st.lists(st.text(",;\t\"'\n{}\\é|x", min_size=1, max_size=6), min_size=3, max_size=5), st.sampled_from(",;\t"))
def test_csv_values_round_trip(tmp_path_factory, texts, delimiter):
    rows = [[f"{index}{text}.", f"<{text}>"] for index, text in enumerate(texts)]
    path = tmp_path_factory.mktemp("f") / "a.csv"
    path.write_text(format_csv([HEADER, *rows], delimiter=delimiter), encoding="utf-8")
    task = icl.load_task(path, input="text", output="team", kind="text")
    assert sorted([example.key, example.answer] for example in task.pool) == rows


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", {}, "is empty"),
        (format_csv(), {"output": "teams"}, "no column 'teams'. Did you mean 'team'"),
        (format_csv(), {"output": "Text"}, "both an input and the output"),
        ("text,team,Team\na,b,c", {}, "two columns named 'team'"),
        ("text,team\na,b\nhello, world,b", {}, "Line 3 .* 3 values under 2"),
        ("text,team,\na,b,\nhello, world,b", {}, "Line 3 .* 3 values under 2"),
        ('text,team\na,b\n"open,b\nc,d', {}, "row at line 3 .* must end with one"),
        (format_csv().encode("utf-16-le"), {}, "no byte order mark"),
        ("text,team\na,x\nb,x\nc,x\nd,x", {}, "1 distinct answer"),
        ("text,team\na,x\nb,", {}, "1 usable rows.*no answer"),
        ("text,team\n" + "a" * 100_001 + ",x", {}, "over 100,000 characters"),
        ("text,team\n" + "a" * 200_000 + ",x", {}, "100,000 characters"),
        (format_csv(), {"words": "crad=x"}, "Did you mean 'card'"),
        (format_csv(), {"words": "007=card"}, "the same word"),
        (format_csv(), {"template": "{txt}: {team}"}, "Did you mean 'text'"),
        (format_csv(), {"template": "{team} is for {text}"}, "must end with {team}"),
        (format_csv(), {"inputs": "text"}, "Did you mean 'input'"),
        (format_csv(), {"name": "a.doc"}, "Cannot infer the format"),
        (format_csv(), {"name": "a.xlsx"}, "as a workbook"),
        (format_csv(), {"name": "a.parquet"}, "as Parquet"),
        (build_workbook([HEADER, *ROWS], [HEADER]), {"name": "a.xlsx"}, "Name a `sheet`"),
        ('{"text": "a", "team": "b"}\n{"text": ', {"name": "a.jsonl"}, "not JSON.*line 2"),
        ("text,a,b,team\nq,x,y,1\nr,x,y,1\ns,x,y,1", {"choices": ["a", "b"]}, "from 0 or from 1"),
        ("text,a,b,team\nq,x,y,x\nr,x,y,y\ns,x,y,z", {"choices": ["a", "b"]}, "'z' at line 4"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_load_task_raises_on_invalid_file_or_options(load_file, content, options, expected_message):
    with pytest.raises(icl.IclError, match=expected_message):
        load_file(content, **options)


def test_size_limit_applies_to_compressed_and_uncompressed_files(load_file, monkeypatch):
    monkeypatch.setattr(readers, "MAX_UNCOMPRESSED_BYTES", 1000)
    for content, name in (("a" * 2000, "a.csv"), (gzip.compress(b"a" * 2000), "a.csv.gz")):
        with pytest.raises(icl.IclError, match="the limit"):
            load_file(content, name)


def test_skipped_and_conflicting_rows_are_logged_with_line_numbers(load_file, caplog):
    task = load_file(
        format_csv([HEADER, *ROWS, ["no label", ""], ["a new  card", "CARD"], ["where is my card", "007"]])
    )
    assert len(task.pool) == len(ROWS) - 1
    assert caplog.messages == [
        "a.csv: left out 1 row(s) with no answer (line 12).",
        "a.csv: left out 1 row(s) repeating an earlier row (line 13).",
        "a.csv: left out 2 rows that give one input different answers: 'where is my card' (lines 8, 14).",
    ]


def test_braces_in_data_are_not_fields(load_file):
    task = load_file(format_csv(), template='Ticket {"id": 1}: {Text}\\nTeam: {team}', words="007=spies")
    demonstrations = [example.demonstration for example in task.pool]
    assert 'Ticket {"id": 1}: {text} costs $5; <b>really</b>\nTeam: card lost' in demonstrations
    assert "spies" in task.pool[0].choices


@pytest.mark.parametrize("answers", [("x", "y", "x"), ("p", "q", "p"), ("A", "B", "a"), (0, 1, 0), (1, 2, 1)])
def test_answer_identifies_choice_by_text_column_letter_or_index(load_file, answers):
    rows = [[text, "x", "y", answer] for text, answer in zip("rst", answers, strict=True)]
    task = load_file(format_csv([["text", "p", "q", "team"], *rows]), choices=["p", "q"])
    assert sorted((example.key, example.answer, example.choices) for example in task.pool) == [
        (text, answer, ("x", "y")) for text, answer in zip("rst", "xyx", strict=True)
    ]


def test_stop_sequence_does_not_occur_in_multiline_answers(load_file):
    task = load_file(format_csv([HEADER, ["a", "one\n\ntwo"], ["b", "x\n### y"], ["c", "z"]]))
    assert (task.kind, task.layout.stop) == ("generation", "\n####")


def test_parquet_columns_are_cast_to_strings(tmp_path):
    columns = {"bytes": ["é".encode(), b"b"], "integer": [1, None], "short": np.float32([0.1, 2.5])}
    pd.DataFrame(columns | {"nested": [{"on": date(2020, 1, 2)}, None]}).to_parquet(path := tmp_path / "a.parquet")
    rows = [row for _, row in TableFile(path).read_columns([*columns, "nested"])]
    assert rows == [("é", "1", "0.1", '{"on": "2020-01-02"}'), ("b", "", "2.5", "")]


@pytest.mark.parametrize(
    ("content", "names", "expected"),
    [
        ('{"a": 1}\n\n{"a": 2}', [], [(1, {"a": "1"}), (3, {"a": "2"})]),
        ('[{"a": 1}, {"a": 2}]', [], [(1, {"a": "1"}), (2, {"a": "2"})]),
        ('{"data": [{"a": 1}]}', ["a"], [(1, {"a": "1"})]),
        ('{"data": [{"a": 1}]}', [], [(1, {"data": [{"a": "1"}]})]),
    ],
)
def test_read_json_records_unwraps_single_array(tmp_path, content, names, expected):
    (path := tmp_path / "a.json").write_text(content)
    assert TableFile(path).read_json_records(names) == expected


def test_only_equivalent_label_spellings_are_merged_and_logged(load_file, caplog):
    labels = ["rm -f", "rm -F", "kW", "KW", "s²", "s2", "Refund", "REFUND", "refund."]
    task = load_file(
        format_csv([HEADER, *([f"row {index}", label] for index, label in enumerate([*labels * 2, "Refund"]))])
    )
    assert set(task.pool[0].choices) == {*labels[:7]}
    assert "read 'refund.', 'REFUND' as 'Refund'" in caplog.text


def test_distinct_inputs_are_all_kept(load_file):
    inputs = ["sí", "si", "a ∉ b", "a ∈ b", "Polish", "polish", "x1", "x 1"]
    assert len(
        load_file(format_csv([HEADER, *([text, "ab"[index % 2]] for index, text in enumerate(inputs))])).pool
    ) == len(inputs)
    rows = [["Which is red?", "rose", "sky", "rose"], ["Which is red?", "sea", "ruby", "ruby"], ["q", "x", "y", "x"]]
    assert len(load_file(format_csv([["text", "p", "q", "team"], *rows]), choices=["p", "q"]).pool) == 3


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8"}])
def test_invalid_utf8_byte_raises_with_line_number(load_file, options):
    content = "text,team\r\n«été»,né\r\nà,né\r\n".encode() + b"na\xefve,x\r\nb,x"
    with pytest.raises(icl.IclError, match=r"Line 4 .* 0xEF"):
        load_file(content, **options)


def test_charset_declaration_in_data_is_ignored(load_file):
    task = load_file('text,team\n<meta charset=koi8-r>,a\n"Gruß“ été à",b\nc,a\nd,b'.encode("cp1252"))
    assert "Gruß“ été à" in [example.key for example in task.pool]


@pytest.mark.parametrize(
    ("answers", "expected_message"),
    [
        ([f"{index / 7:.2f}" for index in range(15)], "does not measure a regression"),
        (["a|b", "b | a", "c"], "sets of tags"),
    ],
)
def test_scores_and_tag_sets_raise_unless_kind_is_set(load_file, answers, expected_message):
    content = format_csv([HEADER, *([f"row {index}", answer] for index, answer in enumerate(answers * 3))])
    with pytest.raises(icl.IclError, match=f"{expected_message}.*`kind`"):
        load_file(content)
    assert len(load_file(content, kind="labels").pool[0].choices) == len(answers) - ("a|b" in answers)


def test_load_task_raises_on_file_that_would_exhaust_memory(load_file):
    with pytest.raises(icl.IclError, match="nested too deeply"):
        load_file('{"text": ' + "[" * 900 + "]" * 900 + ', "team": "a"}', "a.jsonl")
    with pytest.raises(icl.IclError, match="over 50 MB uncompressed"):
        load_file(gzip.compress(b"text,team\n" + b"a,b\n" * 15_000_000), "a.csv.gz")
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active["AB900000"] = "outlier"
    book.save(content := io.BytesIO())
    with pytest.raises(icl.IclError, match="column AB and row 900,000"):
        load_file(content.getvalue(), "a.xlsx")


def test_build_prompt_defaults_to_instruction_of_file_task(load_file):
    task = load_file(format_csv(), instruction="Route it.")
    prompt = icl.build_prompt(task.pool[1:2], task.pool[0], ApproximateTokenizer())
    assert prompt.text.startswith("Route it.\n\ntext: ")


@pytest.mark.parametrize("value", [pd.DataFrame(RECORDS), RECORDS])
def test_in_memory_rows_raise_with_instruction_to_save(value):
    for call in (icl.load_task, icl.BM25):
        with pytest.raises(icl.IclError, match=r"[Ss]ave the"):
            call(value)
