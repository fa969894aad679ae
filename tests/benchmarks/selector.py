"""`icl.ExampleSelector` beside LangChain's similarity selector, on the same encoder."""

import numpy as np

import icl
from icl.models.checkpoint import MINILM
from tests.benchmarks.selection import time_call

QUERY_COUNT = 100


def sample_requests(count):
    """Return distinct texts of 6 to 18 English words, drawn from those of the built-in tasks."""
    tasks = map(icl.load_task, ["toy_reviews", "toy_errands", "toy_commands"])
    words = sorted({word for task in tasks for example in task.pool for word in example.key.split() if word.isalpha()})
    generator = np.random.default_rng(0)
    return [" ".join(generator.choice(words, generator.integers(6, 19))) for _ in range(count)]


def build_peers(rows):
    from langchain_community.vectorstores import FAISS
    from langchain_core.example_selectors import SemanticSimilarityExampleSelector
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_huggingface import HuggingFaceEmbeddings

    embeddings = HuggingFaceEmbeddings(model_name=MINILM)
    for store in (FAISS, InMemoryVectorStore):
        peer = SemanticSimilarityExampleSelector.from_examples(rows, embeddings, store, k=8, input_keys=["input"])
        yield f"LangChain, {store.__name__}", lambda text, peer=peer: peer.select_examples({"input": text})


def benchmark_selector(repeats):
    """The sampler `topk` is the peer's method, so its selections are checked against the peer's."""
    for row_count in (1000, 10_000):
        texts = sample_requests(QUERY_COUNT + row_count)
        queries = texts[:QUERY_COUNT]
        rows = [{"input": text, "output": f"label {index % 77}"} for index, text in enumerate(texts[QUERY_COUNT:])]
        methods = dict(build_peers(rows))
        for sampler in ("topk", "hybrid", "coverage"):
            methods[f"icl, {sampler}"] = icl.ExampleSelector(rows, encoder=MINILM, sampler=sampler).select_examples
        selections = {}
        milliseconds = {}
        for name, select in methods.items():
            select(queries[0])
            selections[name], seconds = time_call(lambda select=select, texts=queries: [*map(select, texts)], repeats)
            milliseconds[name] = 1000 * seconds / QUERY_COUNT
        pairs = zip(selections["icl, topk"], selections["LangChain, FAISS"], strict=True)
        match_rate = np.mean([ours == theirs for ours, theirs in pairs])  # Near ties can flip.
        times = {f"{name}, ms": f"{value:.1f}" for name, value in milliseconds.items()}
        yield {"rows": f"{row_count:,}", **times, "topk's outputs": "equal" if match_rate >= 0.95 else "DIFFER"}
