"""Attention maps, switching heads off, and reordered sublayers."""

import copy

import numpy as np
import pytest
import torch
from conftest import FAMILIES, GPT2, UNCASED, real
from test_behaviour import SENTIMENT, ready

from bertprobe.errors import InputError
from bertprobe.methods import pruning, sandwich
from bertprobe.methods.heads import HABITS, attention_map, habits, parents_found
from bertprobe.models.gating import gated, head_grid, switched_off
from bertprobe.training.examples import Example, Row
from bertprobe.training.heads import which_class
from bertprobe.training.loop import Recipe, seeded, train
from bertprobe.training.tiny import TinyTransformer


@pytest.mark.parametrize("name", [UNCASED, GPT2])
def test_a_map_has_every_word_and_rows_that_sum_to_one(name):
    picture = attention_map(real(name), ["An", "unwearable", "<script>", "$x$"])
    assert [word for word in picture.words if word[0] != "["] == ["An", "unwearable", "<script>", "$x$"]
    np.testing.assert_allclose(picture.weights.sum(-1), 1, atol=1e-4)
    page = picture.at(2, 3)._repr_html_()
    assert page.count("<script>") == 1 and "&lt;script&gt;" in page and "$x$" not in page and "http" not in page
    with pytest.raises(InputError, match="1 to 12"):
        picture.at(0, 1)


def test_habits_and_parents_against_the_raw_weights(tiny):
    words = ["the", "cat", "sat", "on", "it"]
    (weights,), (found,) = tiny.attention([words]), habits(tiny, tiny.encode([words]))
    np.testing.assert_allclose(
        found[HABITS.index("next")], np.mean([weights[..., at, at + 1] for at in range(6)], 0), atol=1e-6
    )
    np.testing.assert_allclose(found[HABITS.index("entropy")], -(weights * np.log(weights)).sum(3).mean(2), atol=1e-5)
    for direction, between in enumerate([weights[1, 2, 1:-1, 1:-1], weights[1, 2, 1:-1, 1:-1].T]):
        parents = [
            max((other for other in range(5) if other != word), key=row.__getitem__) for word, row in enumerate(between)
        ]
        hits = parents_found(tiny, [words], [parents])
        assert hits[:, direction, 1, 2].all() and not hits.all()


def test_the_papers_head_finds_objects():
    hits = parents_found(
        real(UNCASED), [["The", "farmer", "sold", "his", "old", "horse", "."]], [[1, 2, -1, 5, 5, 2, 2]]
    )
    assert hits[5, 0, 7, 9] and not hits[2].any()


@pytest.mark.parametrize("name", FAMILIES)
def test_switching_off_is_scoped(name):
    model, text = real(name), ["The cat sat on the mat."]
    before = model.sentence_vectors(text, 1)
    with pytest.raises(KeyError), switched_off(model, [(0, head) for head in range(head_grid(model)[1])]):
        assert np.abs(model.sentence_vectors(text, 1) - before).max() > 0.01
        raise KeyError
    np.testing.assert_array_equal(model.sentence_vectors(text, 1), before)


def test_switching_off_a_head_is_zeroing_its_values(tiny):
    with switched_off(tiny, [(1, 2)]):
        ours = tiny.sentence_vectors("the cat sat")
    with pytest.raises(InputError, match="layers 0 to 2"):
        switched_off(tiny, [(3, 0)])
    value = tiny.network.bert.encoder.layer[1].attention.self.value
    value.weight.data[16:24], value.bias.data[16:24] = 0, 0
    np.testing.assert_allclose(ours, tiny.sentence_vectors("the cat sat"), atol=1e-5)


def test_importance_is_the_mean_size_of_each_examples_slope():
    classifier = ready(SENTIMENT)
    texts = ["not bad at all", "a fine mess , and a long one", "so so"]
    examples = [Example((Row(tuple(classifier.tokenizer.encode(text).ids)),), (0,), (0,)) for text in texts]
    slopes = []
    for example in examples:
        gates = torch.ones(6, 12, requires_grad=True)
        with gated(classifier, gates):
            slopes.append(torch.autograd.grad(which_class(classifier([example]), [example]), gates)[0].abs())
    np.testing.assert_allclose(pruning.importance(classifier, examples), np.mean(slopes, 0), atol=1e-3)

    idle = copy.deepcopy(classifier)
    idle.network.distilbert.transformer.layer[3].attention.out_lin.weight.data[:, 64:128] = 0
    order = pruning.pruning_order(idle, examples, [1, 4])
    assert order[0] == (3, 1) and len(set(order)) == 4


def test_orders_share_their_weights_and_the_usual_one_is_the_tiny_transformer():
    assert [sandwich.sandwich(3, k) for k in range(3)] == ["sfsfsf", "ssfsff", "sssfff"]
    networks = []
    for build in (
        lambda: TinyTransformer(20, 64, 2, 2, causal=True),
        lambda: sandwich.Reordered(20, "sfsf"),
        lambda: sandwich.Reordered(20, "ssff"),
    ):
        with seeded(0):
            networks.append(build().eval())
    networks[0].load_state_dict(networks[1].state_dict())
    plain, usual, other = (network([Row((1, 2, 3))]) for network in networks)
    assert torch.equal(plain, usual) and not torch.allclose(usual, other, atol=1e-3)
    assert all(map(torch.equal, networks[1].parameters(), networks[2].parameters()))


def test_a_reordered_model_learns_a_cycle_but_cannot_see_ahead():
    noise, scores = np.random.default_rng(0).integers(8, size=4_000).tolist(), []
    for tokens in (list(range(8)) * 500, noise):
        with seeded(0):
            network = sandwich.NextToken(sandwich.Reordered(8, "ssff"))
        train(network, sandwich.next_token_examples(tokens[:3_000], 15), Recipe(5e-3, 3))
        scores.append(sandwich.perplexity(network, sandwich.next_token_examples(tokens[3_000:], 15)))
    assert scores[0] < 1.2 and scores[1] > 7.5
