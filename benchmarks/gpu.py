"""Vectors and cloze on a GPU in float16, against sentence-transformers, a length-sorted loop and the pipeline.

Every contender starts from strings and ends with float32 NumPy arrays in input order. The loop is not charged for
finding and pooling words.
"""

import argparse
import random

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from timing import describe_machine, race

import bertprobe as bp
from bertprobe.data.sts import read_sts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="google-bert/bert-base-cased")
parser.add_argument("--sentences", type=int, default=20_000, help="word vectors and fill take a quarter of them")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seed", type=int, default=0, help="which sentences are drawn")
options = parser.parse_args()

BATCH_SIZES = (128, 512)  # each peer is timed at both, and the faster counts
model = bp.load(options.model, device="cuda", precision="float16")
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
network = transformers.AutoModel.from_pretrained(options.model, dtype=torch.float16).cuda().eval()
sentence_model = SentenceTransformer(options.model, device="cuda").half()
pipeline = transformers.pipeline("fill-mask", options.model, device="cuda", dtype=torch.float16)


@torch.inference_mode()
def run_sorted_loop(texts, batch_size, pool):
    lengths = [len(ids) for ids in tokenizer(texts)["input_ids"]]
    order, results = np.argsort(lengths), [None] * len(texts)
    for start in range(0, len(texts), batch_size):
        indices = order[start : start + batch_size]
        inputs = tokenizer([texts[index] for index in indices], padding=True, return_tensors="pt").to("cuda")
        states = torch.stack(network(**inputs, output_hidden_states=True).hidden_states, dim=1)
        if pool:
            mask = inputs["attention_mask"][:, None, :, None]
            states = (states * mask).sum(2, dtype=torch.float32) / mask.sum(2)
        for index, vectors in zip(indices, states.float().cpu().numpy(), strict=True):
            results[index] = vectors if pool else vectors[:, : lengths[index]]
    return np.stack(results, axis=1) if pool else results


def compare(label, run_library, peer_name, run_peer, compute_error):
    contenders = {"bertprobe": run_library, **{size: lambda size=size: run_peer(size) for size in BATCH_SIZES}}
    seconds, results = race(contenders, options.rounds)
    batch_size = min(BATCH_SIZES, key=seconds.get)
    error = compute_error(results["bertprobe"], results[batch_size])
    print(
        f"{label}: {seconds['bertprobe']:.2f} s; {peer_name} {seconds[batch_size]:.2f} s in batches of {batch_size}; "
        f"{seconds[batch_size] / seconds['bertprobe']:.1f}x; largest relative difference {error:.0e}",
        flush=True,
    )
    assert error < 0.05, "the results differ by more than float16 rounding"


def compute_relative_error(actual, expected):
    return (np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


def compare_sentence_means(layers, expected):
    """The peers also average the special tokens, so the check pools the same positions."""
    encoded = [item._replace(spans=((0, len(item.tokens)),)) for item in model.encode(sentences, "sentence")]
    return compute_relative_error(model.span_vectors(encoded, layers)[:, :, 0], expected)


def compare_word_means(actual, token_states):
    return max(
        compute_relative_error(vectors, np.stack([states[:, start:end].mean(1) for start, end in item.spans], axis=1))
        for item, vectors, states in zip(model.encode(subset), actual, token_states, strict=True)
    )


describe_machine()
sentences = random.Random(options.seed).sample(list(dict.fromkeys(read_sts())), options.sentences)
subset = sentences[: len(sentences) // 4]
prompts = [f"{text.rpartition(' ')[0]} [MASK]." for text in subset]
compare(
    f"Last-layer sentence vectors, {len(sentences):,}",
    lambda: model.sentence_vectors(sentences, model.n_layers),
    "sentence-transformers",
    lambda size: sentence_model.encode(sentences, batch_size=size).astype(np.float32),
    lambda _, expected: compare_sentence_means(model.n_layers, expected),
)
compare(
    f"All-layer sentence vectors, {len(sentences):,}",
    lambda: model.sentence_vectors(sentences),
    "sorted loop",
    lambda size: run_sorted_loop(sentences, size, pool=True),
    lambda _, expected: compare_sentence_means(None, expected),
)
compare(
    f"All-layer word vectors, {len(subset):,}",
    lambda: model.word_vectors(subset),
    "sorted loop",
    lambda size: run_sorted_loop(subset, size, pool=False),
    compare_word_means,
)
options.rounds = 1  # the pipeline is slow
compare(
    f"fill, {len(prompts):,}",
    lambda: model.fill(prompts)["probability"].to_numpy().reshape(-1, 5),
    "pipeline",
    lambda size: np.array([[item["score"] for item in items] for items in pipeline(prompts, batch_size=size)]),
    compute_relative_error,
)
