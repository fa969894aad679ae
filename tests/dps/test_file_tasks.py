"""DPS on a file task, with custom prototypes."""

import re

import pytest

import icl
from icl.dps.questions import Question
from tests.server import get_prompt, run_mock_server

RIVERS = {"Egypt": "Nile", "Austria": "Danube", "India": "Ganges", "Brazil": "Amazon", "England": "Thames"}


@pytest.fixture
def task(tmp_path):
    (tmp_path / "a.csv").write_text("country,river\n" + "".join(f"{pair[0]},{pair[1]}\n" for pair in RIVERS.items()))
    options = {"instruction": "Name its main river.", "template": "Country => {country}\\nRiver => {river}"}
    return icl.load_task(tmp_path / "a.csv", input="country", output="river", **options)


def answer_in_a_sentence(question):
    country = re.findall(r"Country => (\w+)", question)[-1]
    return f"The main river of {country} is the {RIVERS.get(country, 'Seine')}."


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Nile", True),
        ("The longest river in Egypt is the Nile.", True),
        ("The Nile is the longest river in Egypt.", True),
        ("The Nile flows in Egypt.", True),
        ("It is **Nile**.", True),
        ("The longest river in Egypt is not the Nile.", False),
        ("The Nile or the Congo.", False),
        ("The longest river in Egypt is the Blue Nile.", False),
    ],
)
def test_is_correct_accepts_an_answer_inside_a_sentence(response, expected):
    question = Question("What is the longest river in Egypt?", "", "text", (), "Nile", expects_phrase=True)
    assert question.is_correct(*question.extract_conclusions([response])) == expected


def test_file_template_formats_bank_and_new_questions(task, encoder_directory):
    def build_reply(body):
        return answer_in_a_sentence(get_prompt(body)) if "Be exact." in get_prompt(body) else f"Unsure {body['seed']}"

    with run_mock_server(build_reply) as (url, requests):
        prototypes = [icl.Prototype(f"{url}#m", prompt="Be exact."), answer_in_a_sentence]
        method = icl.DPS(task, prototypes, f"{url}#m", encoder=encoder_directory, bank_samples=1, responses=1)
        (answer,) = method.answer_all(["France"])
        with_choices = method.answer("France", choices=["Seine", "Po"])
    assert (sorted(answer.scores.values()), list(answer.votes)) == ([0, 1, 1], ["the seine"])
    assert "(B) Po" in with_choices.prompt
    prompts = [get_prompt(body) for body in requests if "Question:" in get_prompt(body)]
    assert all(prompt.startswith("Name its main river.\n\nQuestion: Country => ") for prompt in prompts)


def test_prompt_has_top_voted_responses_with_the_best_last(encoder_directory):
    def build_prototype(final_answer):
        def generate_response(question):
            matches = [example for example in task.pool if example.key == question]
            return f"The answer is {matches[0].answer if matches else final_answer}."

        return generate_response

    task = icl.load_task("toy_sums", pool_size=4)
    prototypes = map(build_prototype, [10, 20, 30, 30, 30, 20])
    with run_mock_server(lambda body: f"Unsure {body['seed']}") as (url, _):
        answer = icl.DPS(task, prototypes, f"{url}#m", encoder=encoder_directory, responses=1, shots=4).answer("New?")
    assert re.findall(r"Answer: The answer is (\d+)", answer.prompt) == ["20", "30", "30", "30"]
