import gzip
import json
import zipfile
from functools import cache

import datasets
import pytest
from transformers import AutoTokenizer

import icl
from icl.models.checkpoint import BERT
from icl.tasks.catalog import BUILT_IN, CATALOG
from icl.tasks.geoquery import convert_record
from icl.tasks.load import load_splits
from icl.tasks.sources import GitHub
from icl.tasks.task import get_deduplication_key
from tests.data import write_sst5

BENCHMARKS = [name for name in CATALOG if name not in BUILT_IN]
load_benchmark = cache(icl.load_task)
SENTENCE_PAIR = {
    "sentence1": "A {b}.",
    "sentence2": "C.",
    "sentence": "A.",
    "question": "Why?",
    "premise": " A. ",
    "hypothesis": "B.",
}


@pytest.mark.parametrize(
    ("name", "record", "key", "demonstration"),
    [
        ("sst5", {"text": "fine .", "label": 2}, "fine .", "fine . It is OK"),
        ("mrpc", SENTENCE_PAIR | {"label": 0}, "A {b}. C.", 'A {b}. Can we say "C."? No'),
        ("qnli", SENTENCE_PAIR | {"label": 0}, "A. Why?", 'A. Can we know "Why?"? Yes'),
        ("mnli", SENTENCE_PAIR | {"label": 1}, "A. B.", 'A. Can we say "B."? Maybe'),
        (
            "commonsense_qa",
            {"question": "Where?", "answerKey": "B", "choices": {"label": ["A", "B"], "text": ["here", "up there"]}},
            "Where?",
            "Q: Where?\tA: up there",
        ),
        (
            "swag",
            {"startphrase": "He", "label": 3} | {f"ending{index}": f"ran {index}." for index in range(4)},
            "He",
            "He ran 3.",
        ),
        ("web_questions", {"question": "who?", "answers": ["Ada", "Ben"]}, "who?", "who? Ada"),
        ("geoquery", {"question": "where is m0", "funql": "loc_1(m0)"}, "where is m0", "where is m0\tloc_1(m0)"),
        ("nl2bash", {"nl": "List", "bash": "find  ."}, "List", "List\tfind  ."),
        (
            "break",
            {"question_text": "cheap  pens ", "decomposition": "return pens ;return #1 if  cheap"},
            "cheap pens",
            "cheap pens\t1#) return pens 2#) return #1 if cheap",
        ),
        ("mtop", {"question": "hi", "logical_form": "[IN:HI ]"}, "hi", "hi\t[IN:HI ]"),
        ("smcalflow", {"user_utterance": "hi", "lispress": "(Hi)"}, "hi", "hi\t(Hi)"),
    ],
)
def test_templates_follow_the_protocol(name, record, key, demonstration):
    example = CATALOG[name].build_example(record)
    assert (example.key, example.demonstration) == (key, demonstration)
    assert example.question + example.continuation(example.answer) == demonstration
    assert not example.question.endswith(" ")


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "pool_size", "query_count"),
    [
        ("sst5", 8534, 1101),
        ("mrpc", 3668, 408),
        ("commonsense_qa", 9740, 1221),
        ("web_questions", 3778, 2032),
        ("geoquery", 404, 280),
        ("nl2bash", 7441, 609),
    ],
)
def test_complete_benchmarks_have_the_papers_sizes(name, pool_size, query_count):
    assert (len(load_benchmark(name).pool), len(load_benchmark(name).queries)) == (pool_size, query_count)


@pytest.mark.data
@pytest.mark.parametrize("name", BENCHMARKS)
def test_deduplication_matches_bert_token_ids(name):
    train, _ = load_splits(name)
    token_ids = AutoTokenizer.from_pretrained(BERT)([example.key for example in train])["input_ids"]
    first = {}
    for example, ids in zip(train, token_ids, strict=True):
        first.setdefault(tuple(ids), example)
    assert set(load_benchmark(name).pool) == set(first.values())


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_task_is_titled_synthetic_and_has_disjoint_splits(name):
    task = icl.load_task(name)
    assert "synthetic" in CATALOG[name].title
    assert len({get_deduplication_key(example.key) for example in task.pool + task.queries}) == 300
    assert all(example.answer in example.choices for example in task.queries if task.kind != "generation")


def test_example_order_and_pool_sample_are_independent_of_file_order(tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, range(40), range(40, 60))
    task = icl.load_task("sst5", pool_size=10)
    write_sst5(tmp_path, range(39, -1, -1), range(59, 39, -1))
    assert icl.load_task("sst5", pool_size=10) == task
    assert icl.load_task("sst5").pool[:10] == task.pool


def test_the_hub_and_icl_data_give_the_same_task(tmp_path, monkeypatch):
    write_sst5(tmp_path, range(9), range(9, 12))

    def load_dataset(path, config, split):
        assert path == "SetFit/sst5"
        content = gzip.decompress((tmp_path / "sst5" / f"{split}.jsonl.gz").read_bytes())
        return datasets.Dataset.from_list(list(map(json.loads, content.splitlines())))

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.delenv("ICL_DATA", raising=False)
    downloaded = icl.load_task("sst5")
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    assert icl.load_task("sst5") == downloaded


def test_download_error_suggests_icl_data_and_built_in_tasks(monkeypatch):
    def raise_connection_error(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(GitHub, "fetch_lines", raise_connection_error)
    monkeypatch.delenv("ICL_DATA", raising=False)
    with pytest.raises(icl.IclError, match=r"Set ICL_DATA.*toy_reviews.*no route"):
        icl.load_task("mtop")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"plain", "Cannot read .*train.jsonl.gz"),
        (gzip.compress(b'{"text": "a", "label": 1}\n')[:-9], "Cannot read"),
        (gzip.compress(b'{"text": "a", "label": 1}\n{"text"\n'), "Line 2 of .*train.jsonl.gz"),
        (gzip.compress(b""), "has no rows"),
        (gzip.compress(b'{"text": "a", "label": 1}\n{"text": "b", "label": -1}'), r"Row 2 of the train .*\(-1\)"),
        (gzip.compress(b'{"sentence": "a", "label": 1}'), "Row 1 .*'text'"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,  # They hold the time, which differs by worker.
)
def test_load_task_raises_on_invalid_split_file(tmp_path, monkeypatch, content, expected_message):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, [0], [1])
    (tmp_path / "sst5" / "train.jsonl.gz").write_bytes(content)
    with pytest.raises(icl.IclError, match=expected_message):
        icl.load_task("sst5")


@pytest.mark.parametrize(
    ("question", "program", "expected_question", "funql"),
    [
        (
            "lakes in new york ?",
            "answer(lake(loc_2(stateid('new york'))))",
            "lakes in m0",
            "answer(intersection(lake,loc_2(m0)))",
        ),
        (
            "lakes in ohio and in north dakota",
            "answer(intersection(loc_2(stateid('ohio')), loc_2(stateid('north dakota'))))",
            "lakes in m1 and in m0",
            "answer(intersection(loc_2(m1),loc_2(m0)))",
        ),
        ("lowest mountain", "answer(lowest(place(all)))", "lowest mountain", "answer(lowest(mountain))"),
        ("area of the continental us", "answer(area_1(countryid('usa')))", "area of the m0", "answer(area_1(m0))"),
        ("size of erie pennsylvania .", "answer(size(cityid('erie', pa)))", "size of m0", "answer(size(m0))"),
        (
            "lakes of the united states",
            "answer(count(loc_2(countryid('usa'))))",
            "lakes of the m0",
            "answer(count(loc_2(m0)))",
        ),
        (
            "widest state",
            "answer(largest_one(area_1(state(all))))",
            "widest state",
            "answer(largest_one(area_1,state))",
        ),
        (
            "most lakes",
            "answer(most(state(loc_1(major(lake(all))))))",
            "most lakes",
            "answer(most(state,loc_1,intersection(major,lake)))",
        ),
    ],
)
def test_geoquery_is_converted_to_placeholders_and_explicit_operators(question, program, expected_question, funql):
    assert convert_record(question, program) == {"question": expected_question, "funql": funql}


def test_rare_malformed_record_is_skipped_and_logged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("ICL_DATA", str(tmp_path))
    write_sst5(tmp_path, range(300), [400])
    with gzip.open(tmp_path / "sst5/train.jsonl.gz", "at") as file:
        file.write('\n{"text": "b", "label": 9}')
    assert len(icl.load_task("sst5").pool) == 300
    assert "Row 301 of the train split" in caplog.text


def test_smcalflow_download_splits_by_dialogue(tmp_path, monkeypatch):
    def build_dialogue(index):
        turns = [{"user_utterance": {"original_text": f"{index}.{turn}"}, "lispress": "(Hi)"} for turn in "ab"]
        return json.dumps({"turns": turns})

    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("valid.jsonl", "\n".join(map(build_dialogue, range(5))))
    monkeypatch.setattr(datasets.DownloadManager, "download", lambda *_: tmp_path / "a.zip")
    monkeypatch.delenv("ICL_DATA", raising=False)
    task = icl.load_task("smcalflow")
    assert (len(task.pool), sorted(query.key for query in task.queries)) == (8, ["0.a", "0.b"])
