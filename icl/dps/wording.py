"""All the text that DPS and its baselines add to a question. The paper prints no prompts."""

from icl.storage.hashing import compute_hash

INSTRUCTIONS = {
    "number": 'End with "The answer is" and a number.',
    "short": 'End with "The answer is" and a number or a few words.',
    "latex": 'End with "The answer is" and the result in \\boxed{}.',
    "letter": 'End with "The answer is" and the letter of an option.',
    "label": 'End with "The answer is" and one of: {labels}.',
    "text": 'End with "The answer is" and the answer.',
}
"""By the kind of answer. They serve every method."""
STEP_BY_STEP = "Think step by step."
ANALOGY = (
    "First recall three relevant problems that differ from this one and from one another. Write each after "
    '"Q:" and its solution after "A:". Then solve this problem.'
)
QUERY = "Question: {question}\n{instruction}\nAnswer:"
DEMONSTRATION = "Question: {question}\nAnswer: "
OPTION = "({letter}) {text}"
STATEMENT = "The answer is {answer}."
SEPARATOR = "\n\n"
STOP = "\nQuestion:"


def compute_wording_hash() -> str:
    """Return a hash of every constant of this module. It is part of the id of every live DPS experiment."""
    return compute_hash({name: value for name, value in globals().items() if name.isupper()})
