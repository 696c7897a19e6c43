"""All-layer word vectors on the CPU, against minicons and a length-sorted Transformers loop.

The peers run without gradients and return only token states: they are not charged for finding and pooling words.
"""

import argparse
import random

import numpy as np
import torch
import transformers
from minicons import cwe
from timing import describe_machine, product_limit, race

import bertprobe as bp
from bertprobe.data.sts import read_sts
from bertprobe.models import kernels

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="google-bert/bert-base-cased")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--seed", type=int, default=0, help="which texts are drawn")
options = parser.parse_args()

ours = bp.load(options.model, device="cpu")
quick = bp.load(options.model, device="cpu", precision="bfloat16") if kernels.has_onednn("bfloat16") else None
peer = cwe.CWE(options.model, dtype=torch.float32)
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
network = transformers.AutoModel.from_pretrained(options.model, dtype=torch.float32).eval()


@torch.inference_mode()
def with_minicons(texts, size=32):
    return [peer.encode_text(texts[start : start + size], layer="all")[1] for start in range(0, len(texts), size)]


@torch.inference_mode()
def sorted_loop(texts, size=32):
    lengths = [len(ids) for ids in tokenizer(texts)["input_ids"]]
    order, found = np.argsort(lengths), {}
    for start in range(0, len(texts), size):
        batch = order[start : start + size]
        inputs = tokenizer([texts[index] for index in batch], padding=True, return_tensors="pt")
        states = torch.stack(network(**inputs, output_hidden_states=True).hidden_states, dim=1)
        found.update({index: states[row, :, : lengths[index]].numpy() for row, index in enumerate(batch)})
    return [found[index] for index in range(len(texts))]


@torch.inference_mode()
def plain(text):
    return network(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states


def compare(label, texts):
    contenders = {
        "minicons": lambda: with_minicons(texts),
        "sorted loop": lambda: sorted_loop(texts),
        "float32": lambda: ours.word_vectors(texts),
        **({"bfloat16": lambda: quick.word_vectors(texts)} if quick else {}),
    }
    seconds, results = race(contenders, options.rounds)
    encoded, gap = ours.encode(texts), 0
    for sentence, mine, states in zip(encoded, results["float32"], results["sorted loop"], strict=True):
        expected = np.stack([states[:, start:end].mean(1) for start, end in sentence.spans], axis=1)
        gap = max(gap, (np.linalg.norm(mine - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max())
    tokens = sum(len(sentence.tokens) for sentence in encoded)
    print(f"\n{label}: {len(texts)} distinct texts, {tokens:,} tokens; the largest relative difference is {gap:.0e}")
    for name, taken in seconds.items():
        line = f"  {name:<12}{tokens / taken:>7,.0f} tokens/s"
        if name in ("float32", "bfloat16"):
            line += f"{seconds['minicons'] / taken:6.1f}x minicons{seconds['sorted loop'] / taken:6.2f}x the loop"
            line += f"{tokens / taken / product_limit(network, name):6.0%} of the limit"
        print(line)
    assert gap < 1e-3, "the vectors differ from the loop's"


describe_machine()
draw = random.Random(options.seed)
sentences = list(dict.fromkeys(read_sts()))
compare("Sentences", draw.sample(sentences, 640))
compare("Paragraphs", [" ".join(draw.sample(sentences, draw.randint(4, 22))) for _ in range(64)])

one = "The old man sat on the bank of the river."
seconds, _ = race({"Transformers": lambda: plain(one), "bertprobe": lambda: ours.word_vectors(one)}, rounds=30)
print("\nOne warm sentence: " + ", ".join(f"{name} {taken * 1e3:.1f} ms" for name, taken in seconds.items()))
