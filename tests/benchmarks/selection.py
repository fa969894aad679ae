"""The samplers compared with their peers, and how time and memory grow with the number of queries."""

import time
from statistics import median

import numpy as np

import icl
from icl.samplers.vectors import normalize_vectors
from tests.benchmarks import backends
from tests.benchmarks.cases import Case

VECTOR_SIZE = 768


def time_call(call, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        output = call()
        seconds.append(time.perf_counter() - start)
    return output, median(seconds)


def build_record(workload, peer, peer_seconds, our_seconds, outputs_agree):
    times = {
        "peer s": f"{peer_seconds:.3f}",
        "our s": f"{our_seconds:.3f}",
        "ratio": f"{peer_seconds / our_seconds:.1f}",
    }
    return {"work": workload, "peer": peer, **times, "outputs": "equal" if outputs_agree else "DIFFER"}


def sample_sentences():
    """Return 100,020 sentences of 8 to 30 words, drawn by Zipf's law from 50,000."""
    generator = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 50_001)
    word_ids = generator.choice(len(frequencies), (100_020, 30), p=frequencies / frequencies.sum())
    return [" ".join(f"w{word}" for word in ids[: generator.integers(8, 31)]) + "." for ids in word_ids]


class RandomEncoder(icl.Encoder):
    """Gives vectors of MiniLM's size at no cost, so that only selection is timed."""

    def __init__(self):
        self.device = "cpu"

    def embed(self, texts):
        return normalize_vectors(np.random.default_rng(0).standard_normal((len(list(texts)), 384), dtype=np.float32))


def benchmark_coverage(repeats):
    """Each answer is a small program that copies three words of its input. Queries come one at a time."""
    texts = sample_sentences()
    queries = texts[:20]
    for pool_size in (2000, 100_000):
        answers = ("[call_{} [when {} ] [where {} {} ] ]".format(*text.split()) for text in texts[20:])
        pool = [
            icl.Example(text, answer, "") for text, answer in zip(texts[20 : 20 + pool_size], answers, strict=False)
        ]
        sampler = icl.Coverage(pool, encoder=RandomEncoder())
        _, index_seconds = time_call(lambda s=sampler: s.select(queries[:1], 8), 1)
        _, seconds = time_call(lambda s=sampler: [s.select([query], 8) for query in queries], repeats)
        yield {
            "rows": f"{pool_size:,}",
            "index, s": f"{index_seconds:.1f}",
            "a query, ms": f"{1000 * seconds / len(queries):.1f}",
        }


def benchmark_bm25(repeats):
    from rank_bm25 import BM25Okapi

    texts = sample_sentences()
    pool = [icl.Example(text, "", "") for text in texts[20:]]
    queries = texts[:20]
    peer, peer_index_seconds = time_call(
        lambda: BM25Okapi([icl.OkapiBM25.tokenize(example.key) for example in pool]), 1
    )
    sampler, our_index_seconds = time_call(lambda: icl.OkapiBM25(pool), 1)
    _, peer_seconds = time_call(
        lambda: [np.argsort(peer.get_scores(icl.OkapiBM25.tokenize(query)))[::-1][:50] for query in queries], repeats
    )
    _, our_seconds = time_call(lambda: sampler.select(queries, 50), repeats)
    outputs_agree = all(
        np.allclose(sampler.scores(query), peer.get_scores(icl.OkapiBM25.tokenize(query))) for query in queries[:5]
    )
    yield build_record("BM25: 20 queries, 100,000 rows", "rank_bm25", peer_seconds, our_seconds, outputs_agree)
    yield build_record("BM25: building that index", "rank_bm25", peer_index_seconds, our_index_seconds, outputs_agree)


def sample_unit_vectors(count, seed):
    """Return vectors with a shared direction and unequal variances, so that cosines are about those of BERT."""
    vectors = np.random.default_rng(seed).standard_normal((count, VECTOR_SIZE), dtype=np.float32)
    vectors *= np.arange(1, VECTOR_SIZE + 1, dtype=np.float32) ** -0.5
    vectors[:, -1] = 4
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors


def select_reference_dpp(query, pool, k, scale):
    """Select for one query, as the method is usually implemented."""
    cosines = pool @ query
    neighbors = np.argpartition(-cosines, 100)[:100]
    neighbors = neighbors[np.argsort(-cosines[neighbors])]
    relevance = (cosines[neighbors].astype(float) + 1) / 2
    quality = np.exp((relevance - relevance.max()) / (2 * scale))
    vectors = pool[neighbors]
    kernel = quality[:, None] * ((vectors @ vectors.T + 1) / 2) * quality
    residuals = kernel.diagonal().copy()
    factors = np.zeros((k, 100))
    selected = []
    for step in range(k):
        selected.append(index := residuals.argmax())
        factors[step] = (kernel[index] - factors[:step, index] @ factors[:step]) / np.sqrt(residuals[index])
        residuals -= factors[step] ** 2
        residuals[index] = -np.inf
    return neighbors[np.sort(selected)]


def benchmark_dpp(repeats):
    for pool_size in (2000, 10_000):
        queries = sample_unit_vectors(1000, 1)
        pool = sample_unit_vectors(pool_size, 2)
        expected, peer_seconds = time_call(
            lambda q=queries, p=pool: [select_reference_dpp(query, p, 50, 0.05) for query in q], repeats
        )
        selected, our_seconds = time_call(lambda q=queries, p=pool: icl.greedy_dpp(q, p, 50, 0.05), repeats)
        match_rate = np.mean([set(a) == set(b) for a, b in zip(selected, expected, strict=True)])  # Near ties can flip.
        workload = f"DPP: 1,000 queries, {pool_size:,} rows, k = 50"
        yield build_record(workload, "a NumPy loop", peer_seconds, our_seconds, match_rate >= 0.99)


def _time_dpp(query_count):
    query_vectors = sample_unit_vectors(query_count, 1)
    pool = sample_unit_vectors(400_000, 2)
    backends.reset_peak_memory()
    baseline_gb = backends.read_memory_gb("VmRSS")
    _, seconds = time_call(lambda: icl.greedy_dpp(query_vectors, pool, 50, 0.05), 1)
    return seconds, backends.read_memory_gb() - baseline_gb


def _time_scoring(name, query_count):
    """Time scoring with 50 demonstrations of a built-in task, two to a line, which fill the 1,600-token budget."""
    backend = backends.IclBackend(name)
    task = icl.load_task("toy_errands")
    queries = task.queries[:query_count]
    pairs = zip(task.pool[:50], task.pool[50:100], strict=True)
    demonstrations = [icl.Example(a.key, f"{a.answer} {b.demonstration}", a.prompt_prefix) for a, b in pairs]
    prompts = [icl.build_prompt(demonstrations, query, backend.lm.codec).text for query in queries]
    case = Case("choices", "", 50, prompts, [list(map(query.continuation, query.choices)) for query in queries])
    backends.reset_peak_memory()
    return time_call(lambda: backend.score(case), 1)[1], backends.read_memory_gb()


def benchmark_query_scaling(model):
    jobs = [("DPP from 400,000 rows (memory beyond the vectors)", count, _time_dpp, ()) for count in (2000, 20_000)]
    jobs += [(f"50-shot scoring, {model} (whole process)", count, _time_scoring, (model,)) for count in (2, 20)]
    for workload, query_count, job, arguments in jobs:
        with backends.start_process() as process:
            seconds, memory = process.submit(job, *arguments, query_count).result()
        yield {"work": workload, "queries": f"{query_count:,}", "seconds": f"{seconds:.1f}", "peak GB": f"{memory:.2f}"}
