import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl.dps.questions import Question
from icl.tasks.answers.extract import is_same_answer
from icl.tasks.answers.text import normalize_answer
from icl.tasks.metrics import METRICS

DPS_TASKS = [
    *["gsm8k", "math", "svamp", "asdiv", "math_qa"],
    *["commonsense_qa", "openbookqa", "piqa", "commonsense_qa2", "com2sense"],
    *["anli", "mnli", "qnli"],
]
LOCATIONS = ["bank", "a library", "department store", "store", "bank"]


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("It costs $1,000.00.", "number", "1000"),
        ("3 + 4 = 7, so 7 pens cost $29.00", "number", "29"),
        ("Well, , hmm.", "number", None),
        ("The answer is 5. Q: next\nThe answer is 12 in 3 days.", "number", "12"),
        ("\\boxed{2} and so \\boxed{\\text{about } 1{,}200 \\text{ km}} in 3 days", "number", "1200"),
        ("\\boxed{2 + 9 = 11}", "number", "11"),
        ("The answer is -$40.", "number", "-40"),
        ("pages 10-15", "number", None),
        ("#### .50", "number", "0.5"),
        ("\\boxed{\\frac{2}{6}}", "number", "1/3"),
        ("1/0", "number", None),
        ("The answer is 9 (apples).", "short", "9"),
        ("The answer is Harry.", "short", "harry"),
        ("The answer is 3:5.", "short", "3:5"),
        ("so \\boxed{\\frac{1}{2}}", "latex", "0.5"),
        ("The answer is $0.5$.", "latex", "0.5"),
        ("I do not know", "latex", None),
        ("Not (A), so the answer is (C) department store.", "letter", "C"),
        ("B", "letter", "B"),
        ("D. store", "letter", "D"),
        ("The answer is a department store.", "letter", "C"),
        ("A library has books.", "letter", "B"),
        ("A cat sat. Every dog did.", "letter", None),
        ("It is not (B). \\boxed{none of the above}", "letter", None),
        ("\\boxed{E}", "letter", "A"),
        ("Yes, there is no way.", "yes_no", "yes"),
        ("Yes? The answer is **false**.", "yes_no", "no"),
        ("I know nothing.", "yes_no", None),
        ("store", "label", "store"),
        ("Department  Store.", "label", "department store"),
        ("Bank, store, or a library.", "label", None),
        ("The answer is bank or store", "label", None),
        ("Bank, store.\nThe answer is store.", "label", "store"),
        ("Bank, store signs aside.", "label", "bank"),
        ("It could be the bank or the store.", "label", None),
    ],
)
def test_extracts_answer_of_each_kind(text, kind, expected):
    assert icl.extract_answer(text, kind, LOCATIONS if kind in ("letter", "label") else ()) == expected


CITIES = ["Oslo", "Lima", "New York", "Quito"]
INTENTS = ["refund_late", "refund", "pin_blocked", "ls -r", "ls -R", "退款"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>The answer is 3? No.</think> That leaves 8 cats.", "8"),
        ("The answer is 3? No.</think>\n9", "9"),
        ("<think>The answer is 3, or", None),
        ("[THINK]\\boxed{1}[/THINK]2", "2"),
        ("#### 1. Add\nWe get 31 pens.", "31"),
        ("#### Step 2\nWe get 31 pens.", "31"),
        ('{"steps": 3, "final_answer": "-4", "score": 1}', "-4"),
        ("<answer> 6 </answer> after 2 tries", "6"),
        ("The answer is 8 since 8 - 3 = 5.", "8"),
        ("The answer is 8 (8 + 1 = 9).", "8"),
        ("The answer is 3 * 4 = 12.", "12"),
        ("The answer is not 5, but 6.", "6"),
        ("The answer is 3 or 4.", None),
        ("The answer is 1/2 or 0.5.", "0.5"),
        ("A row has \\boxed{4}. So the final answer is 20.", "20"),
        ("\\boxed{4}. This answer is based on 2 facts.", "4"),
        ("Er zahlt 7,25 Euro.", "7.25"),
        ("The answer is 12.345.678,9.", "12345678.9"),
        ("The answer is 1,20,000.", "120000"),
        ("The answer is 1\u202f200\u202f000.", "1200000"),
        ("The answer is 1,2,3.", None),
        ("\\boxed{-\\tfrac{1}{8}}", "-0.125"),
        ("\\boxed{\\frac{3}{-8}}", "-0.375"),
        ("\\boxed{\\frac12}", "0.5"),
        ("The answer is -3 1/4.", "-3.25"),
        ("It takes 2¾ hours.", "2.75"),
        ("The answer is \u2212€3.", "-3"),
        ("It fell to -2 degrees.", "-2"),
        ("The answer is negative seven.", "-7"),
        ("The answer is two hundred and forty-one.", "241"),
        ("The answer is two thirds.", None),
        ("No one knows.", None),
        ("The answer is 1.5 million.", "1500000"),
        ("The answer is 2E-3.", "0.002"),
        ("The answer is 4.2 \u00d7 10³.", "4200"),
        ("\\boxed{5 \\cdot 10^{-2}}", "0.05"),
        ("\\boxed{12 \\, 500 \\, \\text{m}}", "12500"),
        ("\\boxed{3^4}", "81"),
        ("\\boxed{9^{9999999}}", None),
        ("\\boxed{2\\sqrt{3}}", None),
        ("\\boxed{45^\\circ}", "45"),
        ("It holds 27 cm³.", "27"),
        ("It holds 27 \\text{ cm}^{3} of CO2.", "27"),
        ("**Answer:** __15__%", "15"),
    ],
)
def test_extracts_number(text, expected):
    assert icl.extract_answer(text, "number") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The best choice would be D.", "D"),
        ("Option A is wrong. Option B is correct. Option C is far away.", "B"),
        ("I'll go with C", "C"),
        ("答案为A。", "A"),
        ("The answer is A since Lima is south.", "A"),
        ("The answer is **B** as Oslo is cold.", "B"),
        ("The answer is New York.", "C"),
        ("It is (D) rather than (A).", "D"),
        ("Oslo is cold.\n\n**C**", "C"),
        ("## Answer\n\nB", "B"),
        ("A: (D) Quito", "D"),
        ("(B) Lima. Option A lies north.", "B"),
        ("It has vitamin C.", None),
        ("Q: Where?\nA: Far away.", None),
        ("(A) Oslo\n(B) Lima\n(C) New York", None),
        ("The answer is (A) Oslo or (B) Lima.", None),
        ("The answer is not (A).", None),
    ],
)
def test_extracts_letter(text, expected):
    assert icl.extract_answer(text, "letter", CITIES) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Pin blocked.", INTENTS, "pin_blocked"),
        ("`refund-late`", INTENTS, "refund_late"),
        ("The answer is *refund\\_late*.", INTENTS, "refund_late"),
        ("refund_early", INTENTS, None),
        ("Use ls -R.", INTENTS, "ls -R"),
        ("Use LS -R.", INTENTS, None),
        ("这是退款问题", INTENTS, "退款"),
        ("It's not a refund, it is pin blocked.", INTENTS, "pin_blocked"),
        ("This is not spam.", ["spam", "not spam"], "not spam"),
        ("That is not true.", ["True", "False"], "False"),
        ("There is no evidence for it.", ["Yes", "Maybe", "No"], None),
        ("No it is not.", ["Yes", "Maybe", "No"], "No"),
        ('End with "The answer is" and one of: Yes, Maybe, No.', ["Yes", "Maybe", "No"], None),
    ],
)
def test_extracts_label(text, options, expected):
    assert icl.extract_answer(text, "label", options) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Top Up.", "top  up", True),
        ("\uff22illing", "BILLING", True),
        ("No", "NO", True),
        ("PayPal", "paypal", True),
        ("grep -I", "grep -i", False),
        ("5 Mb", "5 MB", False),
        ("mHz", "MHz", False),
        ("x³", "x3", False),
        ("git add .", "git add", False),
        ("if a:\n  b\nc", "if a:\n  b\n  c", False),
        ("f(X)", "f(x)", False),
    ],
)
def test_free_text_matches_only_if_the_meaning_is_equal(first, second, expected):
    assert (normalize_answer(first) == normalize_answer(second)) == expected
    assert not expected or all(METRICS["text"].could_match(first[:end], [second]) for end in range(len(first) + 1))


def test_latex_gives_the_same_result_in_any_thread():
    def compare_roots(radicand):
        answer = icl.extract_answer(f"\\boxed{{\\sqrt{{{4 * radicand}}}}}", "latex")
        return is_same_answer(answer, f"2\\sqrt{{{radicand}}}", "latex"), is_same_answer("9^{9^{9^9}}", "1", "latex")

    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(compare_roots, [3, 5, 7, 11])) == [(True, False)] * 4


def test_equivalent_latex_answers_are_merged_without_gold_answer():
    question = Question("k", "k", "latex", (), "")
    answers = question.extract_conclusions(
        ["\\boxed{x+1}", "\\boxed{1 + x}", "\\boxed{\\sqrt{8}}", "The answer is 2\\sqrt{2}."]
    )
    assert [answers.index(answer) for answer in answers] == [0, 0, 2, 2]
    assert not is_same_answer("x+1", "x+2", "latex")


@pytest.mark.parametrize("kind", ["number", "short", "letter", "label", "yes_no", "text"])
@given(
    st.lists(st.sampled_from([*"{}()$,.-/=09AZ\u0131 \n\\", "\\boxed{", "answer is ", "9" * 5000]), max_size=9).map(
        "".join
    )
)
def test_extract_answer_never_raises_or_returns_empty_string(kind, text):
    assert icl.extract_answer(text, kind, LOCATIONS * 5) != ""


@pytest.mark.data
def test_extraction_agrees_with_the_publishers_flags():
    agreements = []
    for name in ("gsm8k_openai", "gsm8k_chat", "commonsense_qa_chat"):
        with gzip.open(Path(os.environ["ICL_DATA"], "model_outputs", f"{name}.jsonl.gz"), "rt") as lines:
            for record in map(json.loads, lines):
                options = tuple(record.get("choices", {}).get("text", ()))
                question = Question("", "", "letter" if options else "number", options, record["gold"])
                samples = chain.from_iterable(record["outputs"].values())
                flagged = [sample for sample in samples if sample["correct"] is not None]
                answers = question.extract_conclusions(sample["response"] for sample in flagged)
                for answer, sample in zip(answers, flagged, strict=True):
                    agreements.append(question.is_correct(answer) == sample["correct"])
    assert len(agreements) == 35_756
    assert sum(agreements) / len(agreements) >= 35_606 / 35_756  # The agreement of commit a064035.


@pytest.mark.data
@pytest.mark.parametrize("name", DPS_TASKS)
def test_gold_answers_are_correct_and_other_choices_incorrect(name):
    task = icl.load_task(name, pool_size=1)
    for example in task.queries[:60]:
        question = Question.from_example(example, task)
        assert question.is_correct(*question.extract_conclusions([question.build_demonstration().answer])), example
        for other in set(example.choices) - {example.answer}:
            stated = f"({'ABCDE'[example.choices.index(other)]})" if task.kind == "choices" else other
            assert not question.is_correct(*question.extract_conclusions([question.format_answer(stated)])), example
