"""Reference implementations: one unpadded transformers forward pass, with no KV cache."""

import torch


@torch.inference_mode()
def compute_token_logprobs(model, tokens):
    """Return the log-probability of each token after the first."""
    ids = torch.tensor([tokens], device=model.device)
    logprobs = model(ids, use_cache=False).logits[0, :-1].double().log_softmax(dim=-1)
    return logprobs.gather(1, ids[0, 1:, None])[:, 0].cpu().numpy()


def compute_choice_logprobs(model, tokenizer, prompt, choices):
    start = len(tokenizer.encode(prompt)) - 1
    return [compute_token_logprobs(model, tokenizer.encode(prompt + choice))[start:].sum() for choice in choices]


@torch.inference_mode()
def compute_trajectory(model, tokenizer, prompt):
    hidden = model(torch.tensor([tokenizer.encode(prompt)]), output_hidden_states=True).hidden_states
    return torch.stack([layer[0].mean(dim=0) for layer in hidden]).numpy()


@torch.inference_mode()
def generate_greedy_text(model, tokenizer, prompt, max_new_tokens, stop=()):
    tokens = tokenizer.encode(prompt)
    generated = []
    for _ in range(max_new_tokens):
        token = int(model(torch.tensor([tokens + generated]), use_cache=False).logits[0, -1].argmax())
        if token == tokenizer.eos_token_id:
            break
        generated.append(token)
        text = tokenizer.decode(generated)
        if any(string in text for string in stop):
            return text[: min(text.index(string) for string in stop if string in text)]
    return tokenizer.decode(generated)
