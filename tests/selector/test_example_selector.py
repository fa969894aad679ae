import copy
import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import icl
from icl.models.checkpoint import MINILM, MULTILINGUAL_MINILM
from icl.selector.defaults import choose_encoder
from icl.selector.regression import fit_regression
from icl.tasks.file_tasks.labels import spell_as_words
from tests.selector.conftest import ROWS, TEAMS

QUERIES = ["card question", "about loans", "card_lost?"]


def test_file_frame_and_dicts_give_the_same_rows_with_every_column(build_selector, tmp_path):
    frame = pd.DataFrame(ROWS, columns=["text", "team"]).assign(id=lambda rows: "n" + rows.index.astype(str))
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    sources = [frame[::-1], frame.to_dict("records"), *tmp_path.glob("t.*")]
    first, *others = (build_selector(source).select_examples(ROWS[4][0], k=3) for source in sources)
    assert first[0] == {"text": ROWS[4][0], "team": ROWS[4][1], "id": "n4"}
    assert others == [first] * 5


def test_predictions_have_the_type_and_spelling_of_the_labels(build_selector):
    assert build_selector().predict([text for text, _ in ROWS[:3]]) == TEAMS
    frame = pd.DataFrame({"text": [text for text, _ in ROWS], "team": np.arange(len(ROWS)) % 2})
    assert {type(label) for label in build_selector(frame, words="0=no,1=yes").predict(QUERIES)} == {int}


@pytest.mark.parametrize("predictor", ["regression", "vote", "model", "shortlist", "blend"])
def test_each_predictor_gives_a_label(build_selector, model_directory, predictor):
    selector = build_selector(predictor=predictor, model=model_directory, sampler="random")
    assert set(selector.predict(QUERIES)) <= set(TEAMS)
    assert selector.predict([]) == []


def test_blend_adds_a_quarter_of_the_model_to_the_regression(build_selector, model_directory, encoder_directory):
    selector = build_selector(predictor="blend", model=model_directory, sampler="balanced", regularization=0.01)
    encoder = icl.Encoder(encoder_directory)
    texts, teams = zip(*ROWS, strict=True)
    queries = [f"{text} again" for text in texts]
    regression = LogisticRegression(C=100, max_iter=300).fit(encoder.embed(texts), teams)
    logprobs = regression.predict_log_proba(encoder.embed(queries))
    scores = icl.load_model(model_directory).score(
        map(selector.build_prompt, queries), [" card\n", " card lost\n", " loans\n"]
    )
    blended = logprobs + np.array([score.logprobs for score in scores]) / 4
    assert selector.predict(queries) == regression.classes_[blended.argmax(axis=1)].tolist()
    assert (blended.argmax(axis=1) != logprobs.argmax(axis=1)).any()


@pytest.mark.parametrize("present_labels", [[1], [0, 3], [0, 1, 3]])
def test_regression_equals_scikit_learn_and_never_predicts_an_absent_label(present_labels):
    vectors = np.random.default_rng(0).normal(size=(30, 5))
    targets = np.resize(present_labels, 30)
    probabilities = np.exp(fit_regression(vectors, targets, 4, 0.1).compute_logprobs(vectors))
    expected = LogisticRegression(C=10).fit(vectors, targets).predict_proba(vectors) if len(present_labels) > 1 else 1
    assert probabilities[:, present_labels] == pytest.approx(expected, abs=1e-5)


def test_prompt_and_messages_put_the_most_relevant_example_last(build_selector):
    selector = build_selector(instruction="Route it.", sampler="bm25")
    query = "card_lost question 4!"
    second, best = reversed(selector.select_examples(query, k=2))
    assert selector.build_prompt(query, k=2) == (
        f"Route it.\n\ntext: {second['text']}\nteam: card lost\n\n"
        f"text: {best['text']}\nteam: card lost\n\ntext: {query}\nteam:"
    )
    messages = selector.build_messages(query, k=2)
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert "card; card lost; loans" in messages[0]["content"]
    assert [message["content"] for message in messages[3:5]] == [f"text: {best['text']}\nteam:", "card lost"]
    assert [*map(selector.parse_reply, [" Card lost\ntext: loans", "no idea"])] == ["card_lost", None]


def test_added_rows_are_found_at_once_and_replace_their_input(build_selector):
    selector = build_selector()
    selector.predict(QUERIES)
    earlier = copy.deepcopy(selector)
    selector.add_examples([{"text": "zebra crossing", "team": "roads"}, {"text": ROWS[0][0], "team": "loans"}])
    assert selector.select_examples("a zebra crossing", k=1) == [{"text": "zebra crossing", "team": "roads"}]
    assert selector.predict(["zebra crossing", ROWS[0][0]]) == ["roads", "loans"]
    assert (len(selector), len(earlier)) == (len(ROWS) + 1, len(ROWS))


def test_callers_cannot_change_the_rows(build_selector):
    records = [{"text": text, "team": team} for text, team in ROWS]
    selector = build_selector(records)
    records[0]["team"] = "changed"
    selector.select_examples(ROWS[0][0])[0]["team"] = "changed"
    assert selector.select_examples(ROWS[0][0])[0]["team"] == "card"


def test_several_input_columns_take_a_dict_and_k_is_capped(build_selector):
    selector = build_selector(input=["id", "text"])
    assert len(selector.select_examples({"id": 1, "text": "a", "other": object()}, k=99)) == len(ROWS)
    with pytest.raises(icl.IclError, match="a dict with the keys"):
        selector.select_examples("a")


def test_threads_get_the_results_of_one_thread_while_rows_are_added(build_selector, model_directory):
    selector = build_selector(predictor="shortlist", model=model_directory, sampler="topk")

    def answer(text):
        return selector.select_examples(text, k=2), selector.predict([text])

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(answer, QUERIES * 8)) == [*map(answer, QUERIES)] * 8
        additions = [threads.submit(selector.add_examples, [{"text": f"new {n}", "team": f"t{n}"}]) for n in range(8)]
        assert len(list(threads.map(answer, QUERIES * 4))) == 12
    assert [addition.exception() for addition in additions] == [None] * 8
    assert len(selector) == len(ROWS) + 8


def test_serving_writes_nothing_and_does_not_grow(build_selector, model_directory, home):

    def measure_growth(start):
        tracemalloc.start()
        for number in range(start, start + 40):
            selector.predict([f"query {number} " + "x" * 400])
        gc.collect()
        sys._clear_type_cache()  # It is bounded, and holds the names of attributes.
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    selector = build_selector(predictor="blend", model=model_directory, shots=2)
    selector.predict(QUERIES)
    measure_growth(0)
    assert measure_growth(100) < 40 * 400
    assert not home.exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda build: build(42), "`rows` must be a DataFrame or a list of dicts, got int"),
        (lambda build: build([{"text": "a", "tean": "b"}]), r"`rows\[0\]` has no column 'team'. Did you mean 'tean'"),
        (lambda build: build([]), "no usable rows"),
        (lambda build: build(shots=-1), "'shots' cannot be -1"),
        (lambda build: build(sampler="mdl"), "Unknown sampler 'mdl'"),
        (lambda build: build(sampler="coverage(decay=7)"), "`decay` must be from 0 to 1"),
        (lambda build: build(kind="text", predictor="regression"), "`predictor` cannot be 'regression'"),
        (lambda build: build().predict("one text"), "`texts` must be a list"),
        (lambda build: build().predict(["a", None]), "must be a string, got 'None'"),
        (lambda build: build().select_examples(" "), "has no input"),
        (lambda build: build().select_examples("a", k="3"), "`k`.*got '3'"),
        (lambda build: build().add_examples([{"text": "a", "team": None}]), "Row 1 of `rows` needs one 'team'"),
        (lambda build: build().add_examples({"text": "a", "team": "b"}), "list of dicts, got dict"),
    ],
)
def test_bad_input_names_the_parameter(build_selector, call, message):
    with pytest.raises(icl.IclError, match=message):
        call(build_selector)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Where is my new card?", "I was charged twice for one payment"] * 10, MINILM),
        (["Wo bleibt meine neue Karte?", "Die Zahlung wurde doppelt abgebucht"], MULTILINGUAL_MINILM),
        (["我的卡还没有到", "我被扣了两次钱"], MULTILINGUAL_MINILM),
        ((["I was charged twice for one payment"] * 3 + ["¿Dónde está mi tarjeta nueva?"]) * 10, MULTILINGUAL_MINILM),
    ],
)
def test_encoder_is_multilingual_where_the_text_needs_it(texts, expected):
    assert choose_encoder([icl.Example(text, "", "") for text in texts]) == expected


def test_labels_are_spelled_as_words_unless_two_would_merge():
    assert list(spell_as_words(["card_lost", "CardFee", "iPhone", "_x"]).values()) == [
        "card lost",
        "Card Fee",
        "iPhone",
        "_x",
    ]
    assert spell_as_words(["card_lost", "card lost"]) == {}
