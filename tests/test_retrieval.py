"""Neighbour search, the kNN-LM and REALM."""

from functools import partial

import numpy as np
import pytest
import torch
from conftest import GPT2, real
from hypothesis import given, settings
from hypothesis import strategies as st

from bertprobe.errors import InputError
from bertprobe.methods import knn_lm, realm
from bertprobe.methods.neighbours import nearest
from bertprobe.models.continuing import token_ids, windows
from bertprobe.training.loop import Recipe, predict, seeded, train


@given(st.integers(1, 3_000), st.integers(1, 600), st.floats(0, 1))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_search_is_exact(n_keys, n_queries, share):
    generator, k = torch.Generator().manual_seed(n_keys), max(1, int(share**3 * n_keys))
    keys, queries = torch.randn(n_keys, 6, generator=generator), torch.randn(n_queries, 6, generator=generator)
    distances, indices = nearest(queries, keys, k)
    every = torch.cdist(queries.double(), keys.double()).square()
    np.testing.assert_allclose(distances, every.topk(k, largest=False).values, atol=1e-4)
    np.testing.assert_allclose(distances, every.gather(1, indices), atol=1e-4)


def test_too_many_neighbours_are_refused():
    with pytest.raises(InputError, match="1 to 3"):
        nearest(torch.ones(1, 2), torch.ones(3, 2), 4)


def test_a_store_keys_on_the_last_feed_forward_input_and_recalls_its_text():
    model, seen = real(GPT2), []
    (tokens,) = token_ids(model, ["The moon of Zorblax is made of purple cheese and old socks."])
    store = knn_lm.store_of(model, windows(tokens, 99))
    with (
        model.network.transformer.h[-1].ln_2.register_forward_hook(lambda *args: seen.append(args[2])),
        torch.no_grad(),
    ):
        model.network(torch.tensor([tokens]))
    np.testing.assert_allclose(store.keys, seen[0][0, :-1], atol=1e-3)
    neighbours = knn_lm.look_up(store, store.keys)
    assert store.tokens.tolist() == list(tokens[1:]) and (neighbours.probability(store.tokens, 1) > 0.99).all()
    spread = neighbours.distribution(model.n_tokens, 100)
    np.testing.assert_allclose(spread.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(
        spread[range(len(spread)), store.tokens], neighbours.probability(store.tokens, 100), atol=1e-6
    )


def texts(ids, states, vectors):
    ids = torch.cat([ids, -torch.ones_like(ids[:1])])
    places = torch.arange(ids.numel()).view_as(ids).clamp(max=len(states) - 1)
    return realm.Texts(ids, places, states.half(), torch.nn.functional.normalize(torch.cat([vectors, 0 * vectors[:1]])))


def planted(n=400, dim=24):
    """A query is a noisy copy of one document, which alone holds its answer."""
    topics, answers = torch.randn(n, dim), torch.arange(n) + 10
    corpus = texts(torch.stack([0 * answers, answers], 1), torch.eye(dim)[:2].repeat(n, 1), topics)
    queries = texts(torch.ones(n, 1).long(), torch.eye(dim)[2].repeat(n, 1), topics + 0.2 * torch.randn(n, dim))
    return realm.Task(queries, torch.zeros(n).long(), corpus), answers.tolist()


def test_marginal_likelihood_alone_teaches_the_retriever():
    with seeded(0):
        task, answers = planted()
        retriever = realm.Retriever(24)
        train(
            realm.InverseCloze(retriever, task.queries.vectors, task.corpus.vectors),
            realm.numbered(answers, range(16)),
            Recipe(1e-2, 10),
        )
        network = realm.Realm(retriever, realm.Reader(24, torch.tensor([0])), task)
    tested = torch.arange(300, 400)

    def first_is_right():
        network.rebuild_index()
        return (network.retrieve(tested)[:, 0] == tested).float().mean()

    before = first_is_right()
    train(network, realm.numbered(answers, range(300)), Recipe(1e-2, 15, 32, precision="float32"))
    assert before < 0.4 and first_is_right() > before + 0.3
    assert (np.concatenate(predict(network, realm.numbered(answers, tested)))[:, 0] == answers[300:]).mean() > 0.6
    np.testing.assert_allclose(network.joint(tested)[0].detach().exp().sum((1, 2)), 1, atol=1e-4)


def test_both_projections_get_their_float32_gradients_in_mixed_precision():
    """With `refresh=1`, each projection is first called under `no_grad`."""
    with seeded(0):
        task, answers = planted(8)
        network = realm.Realm(realm.Retriever(24), realm.Reader(24, torch.tensor([0])), task, k=8, refresh=1)
    examples = realm.numbered(answers, range(8))
    projections = [network.retriever.query_map.weight, network.retriever.document_map.weight]
    expected, gradients = torch.autograd.grad(network.loss(examples), projections), {}
    for index, weight in enumerate(projections):
        weight.register_hook(partial(gradients.__setitem__, index))
    train(network, examples, Recipe(epochs=1, precision="bfloat16"))
    for index, gradient in enumerate(expected):
        assert torch.cosine_similarity(gradients[index].flatten(), gradient.flatten(), 0) > 0.99


@pytest.mark.parametrize("refresh, is_stale", [(1, False), (10**6, True)])
def test_the_index_changes_only_when_refreshed(refresh, is_stale):
    with seeded(0):
        task, answers = planted(20)
        network = realm.Realm(realm.Retriever(24), realm.Reader(24, torch.tensor([0])), task, refresh=refresh)
    before = network.index.clone()
    train(network, realm.numbered(answers, range(20)), Recipe(1e-2, 2, precision="float32"))
    assert torch.equal(network.index, before) == is_stale


def test_a_query_cannot_retrieve_its_own_sentence_or_a_copy():
    with seeded(0):
        task, _ = planted(20)
    task.corpus.vectors[1] = task.corpus.vectors[0]
    scores, first = task.corpus.vectors[:1] @ task.corpus.vectors[:-1].T, torch.tensor([0])
    assert set(realm.best_documents(scores, task, first, 2)[0].tolist()) == {0, 1}
    assert not {0, 1} & set(
        realm.best_documents(scores, task._replace(sources=torch.arange(20)), first, 18)[0].tolist()
    )
