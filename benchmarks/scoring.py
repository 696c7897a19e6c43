"""Sentence scores on the CPU, against minicons at its best batch size, on short and on long texts."""

import argparse
import random
from functools import partial

import numpy as np
from minicons import scorer
from timing import describe_machine, product_limit, race

import bertprobe as bp
from bertprobe.data.sts import read_sts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="which texts are drawn")
options = parser.parse_args()


def compare(label, model, score_with_minicons, texts, batch_sizes):
    def run_minicons(batch_size):
        batches = (texts[start : start + batch_size] for start in range(0, len(texts), batch_size))
        return [score for batch in batches for score in score_with_minicons(batch)]

    contenders = {size: lambda size=size: run_minicons(size) for size in batch_sizes}
    seconds, scores = race({"bertprobe": lambda: model.score_sentences(texts), **contenders}, rounds=1)
    batch_size, lengths = (
        min(batch_sizes, key=seconds.get),
        np.array([len(item.tokens) for item in model.encode(texts)]),
    )
    token_count = lengths.sum() if model.is_decoder else lengths @ (lengths - 2)
    fraction = token_count / seconds["bertprobe"] / product_limit(model.network.base_model)
    error = np.abs(scores["bertprobe"] / scores[batch_size] - 1).max()
    print(
        f"{label}, {len(texts)} texts: {seconds['bertprobe']:.1f} s; minicons {seconds[batch_size]:.1f} s in batches "
        f"of {batch_size}; {seconds[batch_size] / seconds['bertprobe']:.1f}x; {fraction:.0%} of the limit of the "
        f"backbone alone; largest relative difference {error:.0e}",
        flush=True,
    )
    assert error < 1e-3, "the scores differ from minicons'"


def draw_paragraphs(count, sentence_count):
    return [" ".join(generator.sample(sentences, sentence_count)) for _ in range(count)]


def sum_scores(scores):
    return scores.sum().item()


describe_machine()
generator, sentences = random.Random(options.seed), list(dict.fromkeys(read_sts()))
name = "google-bert/bert-base-cased"
encoder, masked_scorer = bp.load(name, device="cpu"), scorer.MaskedLMScorer(name, "cpu")
masked_scorer.tokenizer.batch_encode_plus = masked_scorer.tokenizer  # minicons calls it, and Transformers 5 removed it
for label, texts, sizes in [
    ("Pseudo-log-likelihood, sentences", generator.sample(sentences, 32), (1, 8)),
    ("Pseudo-log-likelihood, paragraphs", draw_paragraphs(2, 5), (1,)),
]:
    score_batch = partial(masked_scorer.sequence_score, reduction=sum_scores, PLL_metric="within_word_l2r")
    compare(label, encoder, score_batch, texts, sizes)

name = "openai-community/gpt2"
decoder, causal_scorer = bp.load(name, device="cpu"), scorer.IncrementalLMScorer(name, "cpu")
for label, texts, sizes in [
    ("Decoder, sentences", generator.sample(sentences, 256), (4, 16)),
    ("Decoder, paragraphs", draw_paragraphs(32, 8), (1, 4)),
]:
    compare(label, decoder, partial(causal_scorer.sequence_score, reduction=sum_scores, bos_token=True), texts, sizes)
