"""The systems whose responses others recorded and published. `book/manual/dps.md` credits them."""


def _list_systems(file: str, models: list[str], prompts: list[str]) -> list[str]:
    return [f"model_outputs/{file}.jsonl.gz#{model}{prompt}" for model in models for prompt in prompts]


_CHAT = ["text-davinci-003", "gpt-3.5-turbo", "gpt-4o-mini"], ["/vanilla", "/cot", "/vanilla+re2", "/cot+re2"]
_FEW_SHOT = ["code-davinci-001", "code-davinci-002", "text-davinci-002", "text-davinci-003", "gpt-3.5-turbo", "gpt-4"]

RECORDINGS = {
    "gsm8k": [
        *_list_systems("gsm8k_openai", ["6b", "175b"], ["_finetuning", "_verification"]),
        *_list_systems("gsm8k_chat", *_CHAT),
        *_list_systems("gsm8k_chat", ["gpt-4"], ["/cot1", "/cot2"]),
        *_list_systems("gsm8k_fewshot", _FEW_SHOT, ["/standard", "/cot", "/least_to_most"]),
    ],
    "commonsense_qa": _list_systems("commonsense_qa_chat", *_CHAT),
}
