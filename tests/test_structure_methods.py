import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import BERT, GPT2, available, real
from nltk import Tree

from bertprobe.data import senteval
from bertprobe.data.agreement import read_gulordava, read_linzen
from bertprobe.data.treebanks import read_chunks, read_dependencies, read_premises
from bertprobe.methods import agreement, spans, tpdn, trees
from bertprobe.models.alignment import Encoded
from bertprobe.models.attention import word_attention


@pytest.mark.parametrize("name", [BERT, GPT2])
def test_attention_of_a_default_model_equals_eager_transformers(name):
    model, sentences = real(name), ["Hamsters like it", "The keys to the cabinet are here"]
    eager = transformers.AutoModel.from_pretrained(name, attn_implementation="eager").eval()
    for sentence, ours in zip(sentences, model.attention(sentences), strict=True):
        with torch.no_grad():
            expected = eager(**model.tokenizer(sentence, return_tensors="pt"), output_attentions=True).attentions
        np.testing.assert_allclose(ours, torch.cat(expected), atol=1e-4)
        np.testing.assert_allclose(ours.sum(-1), 1, atol=1e-5)
    assert model.network.config._attn_implementation == "sdpa"


def test_word_attention_sums_over_keys_and_averages_over_queries(tiny):
    (tokens,), ((_, words),) = tiny.attention("the yak"), word_attention(tiny, "the yak")  # [CLS] the y ##a ##k [SEP]
    np.testing.assert_allclose(words[..., 0, 1], tokens[..., 1, 2:5].sum(-1), atol=1e-6)
    np.testing.assert_allclose(words[..., 1, 0], tokens[..., 2:5, 1].mean(-1), atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_trees_equal_networkx(seed):
    generator = np.random.default_rng(seed)
    n = generator.integers(2, 10)
    weights, root = generator.random((n, n)), generator.integers(n)
    weights += weights.T * generator.random((n, n))  # mutual attention makes cycles
    graph = nx.DiGraph((j, i, {"weight": weights[i, j]}) for i in range(n) for j in range(n) if i not in (j, root))
    expected = {word: head for head, word in nx.maximum_spanning_arborescence(graph).edges}
    assert trees.best_tree(weights, root).tolist() == [expected.get(word, -1) for word in range(n)]


def test_links_count_in_either_direction():
    gold = np.array([1, 3, 1, -1])
    assert trees.chain(4, 2).tolist() == [1, 2, -1, 2] and trees.best_tree(np.ones((1, 1)), 0).tolist() == [-1]
    assert [trees.links_found(heads, gold) for heads in (gold, trees.chain(4, 3), np.array([3, 3, 3, -1]))] == [3, 2, 1]


def test_a_head_is_scored_on_its_own_weights(tiny):
    words = ["the", "cat", "sat", "on", "a", "mat", "by", "it"]
    own = trees.best_tree(tiny.attention([words])[0][1, 2, 1:-1, 1:-1], 2)
    (found,) = trees.head_links(tiny, [words], [own], [(2, 3), (3, 2)])
    assert found[0] == 7 > found[1]


def test_span_ends_are_the_outer_pieces(tiny):
    words = ["the", "yak", "sat", "zebra", "."]
    ends = spans.span_ends(tiny, [(words, 1, 4), (words, 0, 1)])
    np.testing.assert_allclose(ends[:, 0, 0], tiny.word_vectors([words], pool="first")[0][:, 1], atol=1e-5)
    np.testing.assert_allclose(ends[:, 0, 1], tiny.word_vectors([words], pool="last")[0][:, 3], atol=1e-5)


def test_clusters_recover_planted_labels_and_not_others():
    generator = np.random.default_rng(0)
    labels, others = generator.integers(3, size=(2, 700))
    ends = generator.normal(size=(2, 700, 2, 4))
    ends[1] += 10 * np.eye(3, 4)[labels][:, None]
    scores = spans.cluster_agreement(ends, [labels, others], seeds=2, starts=3).mean(0)
    assert scores[0, 1] > 0.95 and max(scores[0, 0], *scores[1]) < 0.08


def test_roles_by_hand():
    tree = Tree.fromstring("(X (X the yak) sat)")
    sentence = Encoded(tuple(range(6)), ("the", "yak", "sat"), ((1, 2), (2, 4), (4, 5)))
    found = {scheme: tpdn.roles(scheme, sentence, tree, np.random.default_rng(0)) for scheme in tpdn.SCHEMES}
    assert found["tree"] == ["start", "LL", "LR", "LR", "R", "end"]
    assert [len(set(roles)) for roles in found.values()] == [6, 6, 1, 6, 5, 5]
    assert found["bidirectional"][1] == (1, 4)


def random_tree(n, generator):
    left = generator.integers(1, n) if n > 1 else 0
    return Tree("X", [random_tree(left, generator), random_tree(n - left, generator)]) if left else "w"


def test_tpdn_finds_the_scheme_that_built_the_vectors():
    """Each layer is built from one scheme. Its own scheme must fit it, and none that knows less."""
    generator, embeddings = np.random.default_rng(0), np.random.default_rng(1).normal(size=(30, 6))
    tokens = [tuple(generator.integers(30, size=n)) for n in generator.integers(3, 7, size=2_000)]
    parsed = [
        (
            Encoded(row, ("w",) * len(row), tuple((at, at + 1) for at in range(len(row)))),
            random_tree(len(row), generator),
        )
        for row in tokens
    ]
    roles = {scheme: [tpdn.roles(scheme, *each, generator) for each in parsed] for scheme in tpdn.SCHEMES}
    layers = []
    for rows in roles.values():
        vectors = {role: generator.normal(size=3) for row in rows for role in row}
        bound = [
            sum(np.outer(vectors[r], embeddings[t]) for t, r in zip(*both, strict=True))
            for both in zip(tokens, rows, strict=True)
        ]
        layers.append(np.reshape(bound, (len(tokens), -1)) @ generator.normal(size=(18, 24)))
    splits = ["train"] * 1_600 + ["dev"] * 200 + ["test"] * 200
    errors = {s: tpdn.decompose(np.array(layers), embeddings, tokens, roles[s], splits).value for s in tpdn.SCHEMES}
    for layer, built in enumerate(tpdn.SCHEMES):
        special_case_of = {
            "bag of words": tpdn.SCHEMES,
            "left-to-right": ["bidirectional"],
            "right-to-left": ["bidirectional"],
        }
        rivals = [errors[s][layer] for s in tpdn.SCHEMES if s not in (built, *special_case_of.get(built, []))]
        assert errors[built][layer] < 0.05 and min(rivals, default=1) > 0.2


def test_corpora_have_their_known_sizes():
    assert available(read_chunks)["label"].value_counts()[["NP", "O", "UCP"]].tolist() == [55_081, 24_728, 2]
    assert sum(map(len, available(read_dependencies, "test")["heads"])) == 25_094
    premises = available(read_premises)
    assert len(premises) == 12_032 and len(tpdn.tree_paths(premises["tree"][0])) == len(premises["words"][0])
    linzen, nonce = available(read_linzen), available(read_gulordava)
    singular = (linzen["number"] == "singular").groupby(linzen["attractors"]).mean()
    assert len(linzen) == 7_481 and singular.round(2).tolist() == [0.67, 0.41, 0.21, 0.14, 0.05]
    assert all(row.words[row.position] == row.right for row in linzen.itertuples())
    assert (len(nonce), nonce["nonce"].sum(), nonce["source"].nunique()) == (410, 369, 41)


def test_quoted_sentences_keep_the_length_that_their_label_says():
    table = available(senteval.read_probing_task, "SentLen")
    bins = np.searchsorted([8, 12, 16, 20, 25], table["text"].str.split().map(len))
    assert (bins == table["label"].astype(int)).all() and not table["text"].str.contains('""').any()
    sizes = available(senteval.read_probing_task, "WC").groupby(["split", "label"]).size()
    assert sizes.groupby("split").unique().map(list).to_dict() == {"train": [9], "dev": [1], "test": [10]}


def test_the_verb_is_read_at_its_mask_and_where_the_authors_read(tiny):
    items = pd.DataFrame({"words": [["the", "yak", "by", "a", "dog", "eats"]], "position": [5]})
    inputs = tiny.tokenizer("the yak by a dog [MASK]", return_tensors="pt")  # [CLS] the y ##a ##k by a dog [MASK]
    with torch.no_grad():
        expected = tiny.network.bert(**inputs).last_hidden_state[0, [8, 5]]
    np.testing.assert_allclose(agreement.verb_vectors(tiny, items)[-1, 0], expected, atol=1e-5)


def test_verb_forms_are_compared_only_as_single_tokens():
    words = ["The", "keys", "to", "the", "cabinet", "?", "on", "the", "table", "."]
    forms = {"right": ["are", "is", "are"], "wrong": ["is", "are", "overflowers"]}
    found = agreement.prefers_right_form(real(BERT), pd.DataFrame({"words": [words] * 3, "position": 5, **forms}))
    np.testing.assert_array_equal(found, [1, 0, np.nan])
