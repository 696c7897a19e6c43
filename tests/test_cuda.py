"""The GPU paths against the CPU's, on random weights, so that no hub is needed."""

import numpy as np
import pytest
import torch
import transformers

import bertprobe as bp
from bertprobe.errors import InputError
from bertprobe.methods.neighbours import nearest
from bertprobe.methods.saliency import saliency
from bertprobe.methods.tpdn import decompose
from bertprobe.models.gating import switched_off
from bertprobe.training.ready import Ready

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SENTENCES = [f"the cat sat {'by a river ' * count}and the dog ran" for count in range(12)]


@pytest.mark.parametrize("precision, tolerance", [("float32", 1e-3), ("float16", 0.05), ("bfloat16", 0.4)])
def test_vectors_and_scores(tiny, tiny_folder, precision, tolerance):
    model = bp.load(tiny_folder, precision=precision)
    assert model.device.type == "cuda"
    np.testing.assert_allclose(model.word_vectors(SENTENCES)[3], tiny.word_vectors(SENTENCES)[3], atol=tolerance)
    ours, expected = (each.fill("the [MASK]", candidates=["cat", "zebra"])["probability"] for each in (model, tiny))
    np.testing.assert_allclose(ours, expected, rtol=tolerance)


def test_vectors_from_many_batches_reach_their_rows(tiny, tiny_folder):
    """The copy of each batch to the host overlaps the next batch."""
    generator = np.random.default_rng(0)
    sentences = [" ".join(generator.choice(list("abcdefgh"), generator.integers(1, 40))) for _ in range(4_000)]
    model = bp.load(tiny_folder)
    np.testing.assert_allclose(model.sentence_vectors(sentences), tiny.sentence_vectors(sentences), atol=1e-3)
    actual, expected = (np.concatenate(item.word_vectors(sentences, [3, 1]), axis=1) for item in (model, tiny))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_pairs_and_a_token_without_an_embedding(tiny, tiny_folder):
    model = bp.load(tiny_folder)
    model.tokenizer.add_tokens(["zebra"])
    with pytest.raises(InputError, match="resize_token_embeddings"):
        model.word_vectors("the zebra")
    actual, expected = (item.fill("the cat [SEP] a [MASK]")["probability"] for item in (model, tiny))
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_contextuality(tiny, tiny_folder):
    ours, expected = (
        bp.contextuality(model, SENTENCES, occurrences=8, standardise=True).table.iloc[1:]
        for model in (bp.load(tiny_folder), tiny)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["linear", "mlp"])
def test_probes(kind):
    labels = np.arange(400) % 2
    vectors = np.random.default_rng(0).normal(size=(2, 400, 8)) + np.array([0, 3])[:, None, None] * labels[:, None]
    table = bp.probe(vectors, labels, kind=kind, control=np.arange(400) % 9, description_length=True).table
    assert table["accuracy"][0] < 70 and table["accuracy"][1] > 95


def test_attention(tiny, tiny_folder):
    np.testing.assert_allclose(bp.load(tiny_folder).attention(SENTENCES)[3], tiny.attention(SENTENCES)[3], atol=1e-4)


def test_tpdn():
    generator = np.random.default_rng(0)
    embeddings, tokens = generator.normal(size=(20, 4)), generator.integers(20, size=(500, 3))
    targets, splits = embeddings[tokens].reshape(1, 500, -1), np.resize(["train", "train", "dev", "test"], 500)
    assert decompose(targets, embeddings, tokens.tolist(), [[0, 1, 2]] * 500, splits).value[0] < 0.05


def test_neighbours():
    keys, queries = torch.randn(3_000, 16, generator=torch.Generator().manual_seed(0)).split([2_980, 20])
    found, expected = nearest(queries.cuda(), keys.cuda(), 5)[0], torch.cdist(queries, keys).square().sort().values
    np.testing.assert_allclose(found.cpu(), expected[:, :5], atol=1e-3)


def test_saliency_and_gates(tiny_folder, tmp_path):
    transformers.AutoModelForSequenceClassification.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    found = []
    for device in ("cuda", "cpu"):
        classifier = Ready(str(tmp_path), "SequenceClassification", device)
        with switched_off(classifier, [(0, 1)]):
            found.append(list(saliency(classifier, SENTENCES[1], steps=16)[0].scores.values()))
    np.testing.assert_allclose(*found, atol=1e-3)
