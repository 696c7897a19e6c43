"""Exact neighbour search, against faiss's flat index, on random vectors of GPT-2's width."""

import faiss
import torch
from timing import describe_machine, product_rate, race

from bertprobe.methods.neighbours import nearest

describe_machine()
torch.manual_seed(0)
for n_keys, n_queries, k in [(100_000, 2_000, 1_024), (100_000, 1, 1_024), (5_000, 2_000, 5)]:
    keys, queries = torch.randn(n_keys, 768), torch.randn(n_queries, 768)
    index = faiss.IndexFlatL2(768)
    index.add(keys.numpy())  # not charged to faiss
    contenders = {
        "faiss": lambda: index.search(queries.numpy(), k)[1],  # noqa: B023  (each is called before the next turn)
        "ours": lambda: nearest(queries, keys, k)[1].numpy(),  # noqa: B023
    }
    seconds, found = race(contenders, rounds=2)
    same = sum(len({*ours} & {*theirs}) for ours, theirs in zip(*found.values(), strict=True)) / (n_queries * k)
    times = f"faiss {seconds['faiss']:.3f} s, ours {seconds['ours']:.3f} s, {seconds['faiss'] / seconds['ours']:.1f}x"
    times += f", {n_keys * n_queries * 768 / seconds['ours'] / product_rate():.0%} of the limit"
    print(f"{n_keys:,} keys, {n_queries:,} queries, k = {k}: {times}; {same:.3%} of the neighbours are the same")
