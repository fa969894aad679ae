import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from icl.models.tokenizer import PromptTokenizer
from tests import plain, tiny


def encode_choices(codec, prompt, choices):
    ((prefix, continuations),) = codec.encode_choices([prompt], [choices])
    return list(prefix), [list(tokens) for tokens in continuations]


def test_boundary_space_may_belong_to_prompt_or_choice():
    codec = PromptTokenizer(tiny.build_tokenizer(), 100)
    assert encode_choices(codec, "It is ", ["good", "bad"]) == encode_choices(codec, "It is", [" good", " bad"])


def test_token_spanning_boundary_is_scored_for_every_choice():
    tokenizer = tiny.build_tokenizer()
    assert len(tokenizer.encode(" kitchen")) == 1
    (score,) = tiny.build_model().score(["in the kit"], [["chen", "e"]])
    expected = plain.compute_choice_logprobs(
        tiny.build_reference_model("gpt_neo"), tokenizer, "in the", [" kitchen", " kite"]
    )
    np.testing.assert_allclose(score.logprobs, expected, atol=1e-3)


def test_prompt_has_one_bos_and_no_eos():
    text_tokens = tiny.build_tokenizer().encode("It is")
    assert tiny.build_tokenizer(bos=True).encode("It is") == [0, *text_tokens, 0]
    with_bos = PromptTokenizer(tiny.build_tokenizer(bos=True), 100)
    without_bos = PromptTokenizer(tiny.build_tokenizer(), 100)
    assert [list(tokens) for tokens in with_bos.encode(["It is", tiny.EOS_TOKEN + "It is"])] == [[0, *text_tokens]] * 2
    assert list(next(without_bos.encode(["It is"]))) == text_tokens
    assert encode_choices(with_bos, "It is", [" good"])[1] == encode_choices(without_bos, "It is", [" good"])[1]


def test_sentencepiece_preserves_leading_spaces_of_choices_and_outputs():
    backend = Tokenizer(models.BPE({"▁": 0, "a": 1, "b": 2, "▁a": 3, "▁b": 4}, [("▁", "a"), ("▁", "b")]))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    codec = PromptTokenizer(PreTrainedTokenizerFast(tokenizer_object=backend), 100)
    assert encode_choices(codec, "a", ["b", " b"]) == ([3], [[2], [4]])
    assert codec.decode_continuation([4, 2]) == " bb"
