from collections import Counter, defaultdict

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import bertprobe as bp
from bertprobe.errors import InputError
from bertprobe.methods.distance_probes import GoldTree
from bertprobe.methods.structural_probe import evaluate_distances
from bertprobe.methods.tree_distances import compute_tree_distances
from bertprobe.methods.treebank_vectors import extract_treebank_vectors, index_words
from bertprobe.models.alignment import Tokenized
from bertprobe.models.encoder import Encoder


def make_treebank(sentence_count=80, seed=0):
    """Sentences such as "the cat ran on a xyz.", in which the last noun is random letters."""
    generator, rows = np.random.default_rng(seed), []
    for sentence_index in range(sentence_count):
        noun, verb, preposition = (generator.choice(words) for words in (["cat", "dog"], ["sat", "ran"], ["by", "on"]))
        forms = ["the", str(noun), str(verb), str(preposition), "a", "".join(generator.choice([*"xyzqk"], 4)), "."]
        tags, text, start = ["DET", "NOUN", "VERB", "ADP", "DET", "NOUN", "PUNCT"], " ".join(forms[:-1]) + ".", 0
        for word_id, (form, tag, head) in enumerate(zip(forms, tags, [2, 3, 0, 6, 6, 3, 3], strict=True), 1):
            start = text.index(form, start)
            feats = {"the": "Definite=Def|PronType=Art", "a": "Definite=Ind|PronType=Art"}.get(form)
            rows.append((sentence_index, word_id, form, tag, feats, head, text, start, start := start + len(form)))
    return pd.DataFrame(rows, columns=["sentence_index", "id", "word", "upos", "feats", "head", "text", "start", "end"])


def compute_reference_vectors(directory, words):
    tokenizer, network = (
        loader.from_pretrained(directory) for loader in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    vectors = []
    for (_, text), sentence in words.groupby(["sentence_index", "text"]):
        inputs = tokenizer(text, return_tensors="pt")
        with torch.no_grad():
            states = torch.cat(network(**inputs, output_hidden_states=True).hidden_states)
        for start, end in zip(sentence["start"], sentence["end"], strict=True):
            vectors.append(states[:, sorted({inputs.char_to_token(index) for index in range(start, end)})].mean(1))
    return torch.stack(vectors, 1).numpy()


def test_word_probes_equal_plain_transformers_and_scikit_learn(tiny, tiny_folder):
    treebank = make_treebank()
    treebank["label"] = np.where(np.random.default_rng(0).random(len(treebank)) < 0.3, "X", treebank["upos"])
    result = bp.probe_words(tiny, treebank, "label", penalties=[10])
    vectors, (train, _, test) = compute_reference_vectors(tiny_folder, treebank), result.split[:3]
    np.testing.assert_allclose(
        extract_treebank_vectors(tiny, index_words(treebank, []), None, "mean").vectors, vectors, atol=1e-4
    )
    labels, forms = treebank["label"].to_numpy(), treebank["word"].to_numpy()
    is_seen = np.isin(forms[test], forms[train])
    for features, predictions, row in zip(vectors, result.predictions, result.table.itertuples(), strict=True):
        fit = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(features[train], labels[train])
        assert (fit.predict(features[test]) == predictions).mean() > 0.97
        assert row.unseen_accuracy == pytest.approx(100 * (predictions == labels[test])[~is_seen].mean())
    assert result.is_seen.tolist() == is_seen.tolist() and 0 < is_seen.mean() < 1
    assert (result.seen_type_count, result.test_type_count) == (
        len({*forms[test]} & {*forms[train]}),
        len({*forms[test]}),
    )
    label_counts = defaultdict(lambda: Counter(labels[train]))
    label_counts.update({form: Counter(labels[train][forms[train] == form]) for form in forms[train]})
    lookup = [label_counts[form].most_common(1)[0][0] for form in forms[test]]
    assert result.table["type_baseline"][0] == pytest.approx(100 * (lookup == labels[test]).mean(), abs=1)


@pytest.mark.parametrize("sentence_count", [12, 60])
def test_a_sentence_and_its_repeats_stay_in_one_split(tiny, sentence_count):
    treebank = make_treebank(sentence_count)
    repeated = pd.concat([treebank, treebank, treebank.assign(text=treebank["text"].str.upper())])
    result = bp.probe_words(tiny, repeated.sample(frac=1, random_state=0), layers=[0])
    texts = result.words["text"].str.lower().to_numpy()
    assert len(result.words) == len(repeated) and len(result.folds) == (5 if sentence_count == 12 else 1)
    for fold in result.folds:
        assert sum(len(set(texts[indices])) for indices in fold[:3]) == len(set(texts))
    assert result.accuracy.n == len(set(texts[result.split.test]))
    assert result.table["accuracy"][0] > 95 and result.table["selectivity"][0] > 0


def test_given_splits_drop_training_copies_of_test_sentences(tiny):
    first, second = make_treebank(40), make_treebank(10, seed=1)
    treebank = pd.concat([first.assign(part="train"), second.assign(part="train"), second.assign(part="test")])
    words, structure = (
        bp.probe_words(tiny, treebank, layers=1, splits="part"),
        bp.probe_structure(tiny, treebank, layers=1, rank=2, splits=treebank["part"]),
    )
    assert words.words.iloc[words.split.test].equals(second.assign(part="test")) and words.split.removed == len(second)
    assert structure.split.test.tolist() == list(range(50, 60)) and structure.split.removed == 10


def test_a_decoder_keeps_first_words_that_have_equal_vectors(save_tiny, tmp_path):
    save_tiny(transformers.AutoModelForCausalLM, "gpt2")
    result = bp.probe_words(bp.load(tmp_path), make_treebank(40), control=False)
    assert result.split.removed == 0 and "control_accuracy" not in result.table


def test_a_feature_is_probed_on_the_words_that_have_it(tiny):
    result = bp.probe_words(tiny, make_treebank(40), "Definite", layers=[0, 2])
    assert set(result.words["word"]) == {"the", "a"} and result.unlabelled_count == 200 and "200 words" in result.note
    assert result.table["layer"].tolist() == [0, 2] and set(result.predictions[0]) == {"Def", "Ind"}
    assert result.table["accuracy"][0] == 100


def test_regression_on_a_table_without_text(tiny):
    treebank = make_treebank(40)[["sentence_index", "word"]].assign(length=lambda table: table["word"].str.len())
    result = bp.probe_words(tiny, treebank, "length", task="regression", layers=0)
    vectors = np.concatenate(tiny.word_vectors(treebank.groupby("sentence_index")["word"].agg(list), 0), 1)
    splits = np.select([np.isin(treebank.index, indices) for indices in result.split[:3]], ["train", "dev", "test"], "")
    expected = bp.probe(vectors, treebank["length"], task="regression", splits=splits, texts=treebank.index)
    np.testing.assert_allclose(result.predictions, expected.predictions, atol=1e-3)
    assert result.table["r2"][0] > 0.9 and "Seen in training" in repr(result)


@pytest.mark.parametrize("probe", [bp.probe_words, bp.probe_structure])
def test_sentences_that_cannot_run_are_reported_and_change_nothing(tiny, probe):
    treebank = make_treebank(32)[["sentence_index", "word", "upos", "head"]]
    invalid = pd.DataFrame({"sentence_index": [-1] * 600 + [-2] * 2, "word": ["cat"] * 601 + ["\u200b"], "upos": "X"})
    invalid["head"] = invalid.groupby("sentence_index").cumcount()
    with pytest.warns(UserWarning, match=r"2 of 34 sentences .*deletes: sentence_index \[-2\]; longer than 512"):
        result = probe(tiny, pd.concat([invalid, treebank]), layers=1)
    assert result.skipped["sentence_index"].tolist() == [-1, -2] and "Sentences skipped: 2" in result.note
    pd.testing.assert_frame_equal(result.table, probe(tiny, treebank, layers=1).table)
    with pytest.raises(InputError, match="cannot run 1 of 1 sentences"):
        probe(tiny, invalid[600:].assign(upos=["X", "SYM"]))


def replace_value(column, row, value):
    return lambda table: table.assign(**{column: table[column].mask(table.index == row, value)})


@pytest.mark.parametrize(
    "probe, modify, options, message",
    [
        (bp.probe_words, lambda table: "mine.conllu", {}, "treebank='mine.conllu' must be .*read_conllu"),
        (bp.probe_words, None, {"target": "Case"}, r"target='Case' is neither .*\['Definite', 'PronType'\]"),
        (bp.probe_words, None, {"target": "PronType"}, r"target='PronType' needs two .*\['Art'\]"),
        (bp.probe_words, None, {"task": "regression"}, "target='upos' holds 'DET' in row 0"),
        (bp.probe_words, None, {"splits": ["train"] * 69 + ["test"]}, r"splits .* row 69 \(sentence_index=9"),
        (bp.probe_words, None, {"splits": "part"}, "no column 'part'"),
        (bp.probe_words, replace_value("end", 8, 99), {}, r"end=99 in row 8 \(sentence_index=1"),
        (bp.probe_structure, replace_value("head", 8, None), {}, r"no 'head' in row 8 \(sentence_index=1"),
        (bp.probe_structure, replace_value("head", 8, 1), {}, r"row 7 .* not a complete tree.*head=\[2, 1, 0"),
        (bp.probe_structure, replace_value("head", 8, 0), {}, "row 7 .* not a complete tree"),
        (bp.probe_structure, lambda table: table.drop(index=4), {}, r"id=\[1, 2, 3, 4, 6, 7\]"),
        (bp.probe_structure, lambda table: table[:14], {}, "need 3 distinct items, but got 2"),
        (bp.probe_structure, None, {"rank": 0}, "rank=0"),
    ],
)
def test_invalid_input_names_the_row_the_parameter_and_the_value(tiny, probe, modify, options, message):
    treebank = make_treebank(10)
    with pytest.raises(InputError, match=message):
        probe(tiny, modify(treebank) if modify else treebank, **options)


def draw_tree(generator, word_count):
    """Return the heads of a random tree, from 1, and the tree as a graph on the positions from 0."""
    order, heads = generator.permutation(word_count), np.zeros(word_count, int)
    graph = nx.empty_graph(word_count)
    for count, word in enumerate(order[1:], 1):
        graph.add_edge(word, parent := order[generator.integers(count)])
        heads[word] = parent + 1
    return heads, graph


def test_uuas_and_spearman_equal_networkx_and_scipy():
    generator, trees, predictions, is_scored = np.random.default_rng(0), [], [], []
    correct_counts, edge_count, correlations_by_length = np.zeros(2), 0, defaultdict(list)
    for word_count in [1, 2, 4, 5, 5, 5, 9, 9, 20, 50, 51]:
        heads, graph = draw_tree(generator, word_count)
        gold, noise = nx.floyd_warshall_numpy(graph), generator.uniform(0, 2, (word_count, word_count))
        np.testing.assert_array_equal(compute_tree_distances(heads), gold)
        scored = [word for word in graph if graph.degree[word] > 1 or generator.random() < 0.7]
        predicted, gold_edges = gold + noise + noise.T, graph.subgraph(scored)
        complete = nx.from_numpy_array(predicted).subgraph(scored)
        for index, edges in enumerate(
            [zip(scored, scored[1:], strict=False), nx.minimum_spanning_tree(complete).edges]
        ):
            correct_counts[index] += sum(gold_edges.has_edge(*edge) for edge in edges)
        edge_count += gold_edges.number_of_edges()
        if 5 <= word_count <= 50:
            correlations_by_length[word_count] += [spearmanr(*rows)[0] for rows in zip(predicted, gold, strict=True)]
        trees.append(GoldTree(slice(len(is_scored), len(is_scored) + word_count), gold))
        predictions.append(predicted[None])
        is_scored += [word in scored for word in graph]
    uuas, spearman = evaluate_distances(predictions, trees, np.array(is_scored), np.arange(len(trees)), seed=0)
    np.testing.assert_allclose(uuas.value, 100 * correct_counts / edge_count)
    assert spearman.value[1] == pytest.approx(np.mean([np.mean(values) for values in correlations_by_length.values()]))


class LookupEncoder(Encoder):
    """A model whose words are indices into `vectors` (layer, word, dim)."""

    name, max_tokens = "lookup", 99

    def __init__(self, vectors):
        self.vectors, self.network = torch.tensor(vectors, dtype=torch.float32), nn.Linear(1, 1)
        self.n_layers, self.width = len(vectors) - 1, vectors.shape[2]

    def _tokenize(self, texts, unit):
        return [Tokenized(list(map(int, text.split())), 0, len(ranges), ranges) for text, ranges in texts]

    def _states(self, rows, depth):
        return self.vectors[:, nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)]


def test_the_structural_probe_recovers_synthetic_trees_only_in_the_layer_that_encodes_them():
    generator, rows, embeddings = np.random.default_rng(0), [], []
    for sentence_index in range(150):
        heads, graph = draw_tree(generator, generator.integers(5, 11))
        for word, path in sorted(nx.shortest_path(graph, heads.argmin()).items()):
            rows.append((sentence_index, str(len(rows)), "X", heads[word]))
            embeddings.append(np.isin(np.arange(10), path))  # squared distances between these are tree distances
    vectors = generator.normal(size=(2, len(rows), 24))
    vectors[1, :, :10] = embeddings
    model = LookupEncoder(vectors @ np.linalg.qr(generator.normal(size=(24, 24)))[0])
    treebank = pd.DataFrame(rows, columns=["sentence_index", "word", "upos", "head"])
    with torch.inference_mode():
        result = bp.probe_structure(model, treebank)
    noise, signal = result.table.itertuples()
    assert list(result.table)[:6] == ["layer", "uuas", "spearman", "low", "high", "baseline"]
    assert signal.uuas > 97 and signal.spearman > 0.93 and result.best_layer == 1 and result.margin.low[1] > 50
    assert result.margin.low[0] < 0 < result.margin.high[0] and noise.low < noise.uuas < noise.high < 45
    assert result.uuas.n == len(result.split.test) == 30
    assert result.plot().axes[0].lines[0].get_ydata().tolist() == result.table["uuas"].tolist()
    alone = bp.probe_structure(model, treebank, layers=1)
    assert alone.table["dev_loss"][0] == pytest.approx(signal.dev_loss, rel=0.05)
