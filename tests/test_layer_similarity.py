import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import bertprobe as bp
from bertprobe.errors import InputError
from bertprobe.methods import layer_similarity


def compute_cka_from_gram_matrices(first, second):
    """The U-centered Gram matrices of Székely and Rizzo (2014), in float64."""

    def center(vectors):
        gram, count = vectors.astype(float) @ vectors.astype(float).T, len(vectors)
        np.fill_diagonal(gram, 0)
        gram += gram.sum() / ((count - 1) * (count - 2)) - (gram.sum(0) + gram.sum(1)[:, None]) / (count - 2)
        np.fill_diagonal(gram, 0)
        return gram / np.linalg.norm(gram)

    return (center(first) * center(second)).sum()


def test_streamed_cka_equals_the_gram_matrix_definition(tiny, tiny_folder, monkeypatch):
    monkeypatch.setattr(layer_similarity, "_WORDS_AT_ONCE", 25)
    other, generator = bp.load(tiny_folder, untrained=True, seed=1), np.random.default_rng(0)
    sentences = [
        list(generator.choice(["the", "cats", "yak", "sat", "a"], generator.integers(1, 9))) for _ in range(30)
    ]
    result = bp.compare_layers(tiny, other, sentences, second_layers=[3, 1])
    first, second = (np.concatenate(model.word_vectors(sentences), axis=1) for model in (tiny, other))
    expected = [[compute_cka_from_gram_matrices(layer, second[index]) for index in (3, 1)] for layer in first]
    np.testing.assert_allclose(result.matrix, expected, atol=1e-4)
    assert result.table.iloc[3].tolist() == [1, 1, result.matrix[1, 1]] and result.word_count == first.shape[1]
    figure = Figure()
    assert result.plot(figure.subplots()) is figure and result.plot().axes[0].images


def test_rotation_scale_and_shift_give_one_and_independent_vectors_give_zero():
    generator = torch.Generator().manual_seed(0)
    vectors, independent = torch.randn(2, 1, 100, 60, generator=generator)
    rotation = torch.linalg.qr(torch.randn(100, 100, generator=generator)).Q
    accumulator = layer_similarity.CkaAccumulator()
    accumulator.add(vectors + 1_000, torch.cat([7 * rotation @ vectors, independent]))
    np.testing.assert_allclose(accumulator.compute(), [[1, 0]], atol=0.06)


def test_too_few_words_are_refused(tiny):
    with pytest.raises(InputError, match="holds 2 words"):
        bp.compare_layers(tiny, tiny, "the cat")
