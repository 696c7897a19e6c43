"""Threads that share one model."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np

from bertprobe.models.gating import switched_off


def test_concurrent_calls_equal_sequential_calls(tiny):
    def run_call(index):
        sentence = f"the cat {'sat ' * (index % 7)}{'abcdefghij'[index % 10]}"
        with switched_off(tiny, [(0, index % 4)]) if index % 5 == 0 else nullcontext():
            if index % 3 == 0:
                return tiny.sentence_vectors([sentence], layers=[1 + index % 2])
            return tiny.fill(f"{sentence} [MASK]")["probability"] if index % 3 == 1 else tiny.attention(sentence)[0]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run_call, range(120)))
    for index, actual in enumerate(results):
        np.testing.assert_allclose(actual, run_call(index), atol=1e-5)


def test_masked_heads_apply_to_the_current_thread_only(tiny):
    expected = tiny.sentence_vectors("the cat")
    with switched_off(tiny, [(0, 0)]), ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(tiny.sentence_vectors, "the cat").result(timeout=60), expected)
        assert not np.allclose(tiny.sentence_vectors("the cat"), expected)
