"""`fine_tune`, `load_classifier` and the classifier's calls, against plain Transformers and a synthetic effect."""

import copy
import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import BERT, GPT2, available
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import bertprobe as bp
from bertprobe.errors import InputError, LoadError
from bertprobe.models.loading import explaining

FILLER_WORDS = ["the", "a", "bank", "river", "sat", "ran", "by", "on", "mat", "and", "is", "it"]
TEXTS = ["the cat sat on the mat by the river", "a dog ran", "it is a dog"]


def make_table(row_count=60):
    """The label is determined by one word, at a random position. A third of the rows are feline."""
    generator, rows = np.random.default_rng(0), []
    for index in range(row_count):
        keyword, label = ("dog", "Canine") if index % 3 else ("cat", "feline")
        words = [keyword, *generator.choice(FILLER_WORDS, generator.integers(4, 8))]
        rows.append((" ".join(generator.permutation(words)), label))
    return pd.DataFrame(rows, columns=["text", "label"])


def assert_saved_copies_agree(classifier, directory, texts, batch_size=1):
    classifier.save(directory)
    predictions = classifier.predict(texts)
    pipeline = transformers.pipeline("text-classification", str(directory), device="cpu")
    expected = pd.DataFrame(pipeline(texts, batch_size=batch_size))
    assert predictions["label"].tolist() == expected["label"].tolist()
    np.testing.assert_allclose(predictions["probability"], expected["score"], atol=1e-5)
    pd.testing.assert_frame_equal(bp.load_classifier(directory, "cpu").predict(texts), predictions, atol=1e-5)
    return pipeline


@pytest.fixture(scope="module")
def classifier(tiny_folder):
    return bp.fine_tune(bp.load(tiny_folder, "cpu"), make_table(240), learning_rate=3e-3, epochs=8)


def test_a_synthetic_effect_is_learned_and_scored_as_in_scikit_learn(classifier):
    data, scores = make_table(240), classifier.scores
    assert scores.accuracy.value > 95 and scores.margin.low > 0 and scores.baseline == pytest.approx(200 / 3, abs=1)
    assert scores.accuracy.low < scores.accuracy.value <= scores.accuracy.high and "baseline" in repr(classifier)
    test_rows = data.iloc[scores.split.test]
    predictions = classifier.predict(test_rows["text"])
    assert predictions.columns.tolist() == ["text", "label", "probability"] and classifier.predict([]).empty
    assert (predictions["label"] == test_rows["label"]).mean() == pytest.approx(scores.accuracy.value / 100)


def test_random_labels_with_repeated_variants_score_at_chance(tiny):
    data = make_table(80).assign(label=np.random.default_rng(1).integers(2, size=80))
    variants = [data["text"], data["text"].str.upper() + "!", data["text"].str.replace("a", "á")]
    data = pd.concat([data.assign(text=texts) for texts in variants])
    classifier = bp.fine_tune(tiny, data, learning_rate=3e-3, epochs=10, batch_size=32)
    split, labels = classifier.scores.split, data["label"].astype(str).to_numpy()
    train_ids, dev_ids, test_ids = (set(data.index[indices]) for indices in split[:3])
    assert not (train_ids & dev_ids or train_ids & test_ids or dev_ids & test_ids)
    predictions = classifier.predict(data["text"])["label"].to_numpy()
    assert accuracy_score(labels[split.train], predictions[split.train]) > 0.85
    assert classifier.scores.accuracy.low < 50 < classifier.scores.accuracy.high
    for row, indices in zip(classifier.scores.table.itertuples(), (split.dev, split.test), strict=True):
        assert row.accuracy == pytest.approx(100 * accuracy_score(labels[indices], predictions[indices]))
        expected = balanced_accuracy_score(labels[indices], predictions[indices])
        assert row.balanced_accuracy == pytest.approx(100 * expected)


def test_rows_that_are_left_out_are_counted(tiny):
    data = make_table()
    data = pd.concat([data, data.iloc[:30], pd.DataFrame({"text": ["a mat"], "label": ["rare"]})])
    groups = np.arange(len(data)) // 3
    with pytest.warns(UserWarning) as records:
        scores = bp.fine_tune(tiny, data, groups=groups, epochs=1).scores
    messages = " ".join(str(record.message) for record in records)
    assert "['rare']" in messages and f"{scores.split.removed} rows of data are left out" in messages
    assert "1 left out in rare classes" in scores.note
    for values in (groups, data["text"].to_numpy()):
        assert not set(values[scores.split.train]) & set(values[scores.split.test])


def test_a_held_out_label_that_is_not_in_train_counts_as_an_error(tiny):
    data = make_table()
    data.loc[50:, "label"] = "new"
    with pytest.warns(UserWarning, match=r"held-out labels \['new'\]"):
        classifier = bp.fine_tune(tiny, data, splits=["train"] * 50 + ["test"] * 10, epochs=1)
    assert classifier.classes == ["Canine", "feline"] and classifier.scores.accuracy.value == 0


def test_training_is_seeded_and_leaves_the_model_unchanged(tiny):
    state, config = copy.deepcopy(tiny.network.state_dict()), tiny.network.config.to_json_string()
    with torch.inference_mode():
        first, second, third = (bp.fine_tune(tiny, make_table(), epochs=1, seed=seed) for seed in (0, 0, 1))
    assert first.losses == second.losses != third.losses and len(first.losses) == 3
    torch.testing.assert_close(tiny.network.state_dict(), state, atol=0, rtol=0)
    assert tiny.network.config.to_json_string() == config and not tiny.network.training


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "convbert", "gpt2", "llama"])
def test_a_saved_classifier_opens_in_transformers_and_for_probing(save_tiny, tmp_path, family):
    is_decoder = family in ("gpt2", "llama")
    save_tiny(transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModelForMaskedLM, family)
    model = bp.load(tmp_path, "cpu")
    classifier = bp.fine_tune(model, make_table(), learning_rate=1e-3, epochs=1)
    pipeline = assert_saved_copies_agree(classifier, tmp_path / "saved", TEXTS)
    inputs = pipeline.tokenizer(TEXTS[0], return_tensors="pt")
    expected = torch.cat(pipeline.model(**inputs, output_hidden_states=True).hidden_states)[:, 1:-1].detach()
    np.testing.assert_allclose(bp.load(tmp_path / "saved", "cpu").word_vectors(TEXTS[0])[0], expected, atol=1e-4)
    assert not np.allclose(model.word_vectors(TEXTS[0])[0], expected, atol=1e-3)


@pytest.mark.parametrize("name, family", [(BERT, "bert"), (GPT2, "gpt2"), (GPT2, "qwen2")])
def test_added_tokens_and_edited_weights_carry_over(tmp_path, name, family):
    tokenizer = available(explaining(name)(transformers.AutoTokenizer.from_pretrained), name)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    sizes |= {"num_key_value_heads": 2} if family == "qwen2" else {}  # AutoTokenizer forces this family's own class
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), initializer_range=0.5, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    model = bp.load(tmp_path, "cpu")
    model.tokenizer.add_tokens(["wugly"])
    model.tokenizer.add_special_tokens(
        {"extra_special_tokens": ["<e1>"], "cls_token" if name == GPT2 else "mask_token": "<new>"}
    )
    model.network.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    model.network.get_input_embeddings().weight.data[-3:] = torch.arange(24.0).view(3, 8).sin()
    classifier = bp.fine_tune(model, make_table(20), learning_rate=1e-9, epochs=0.5)

    texts = ["a wugly <e1> dog <new>", f"a {tokenizer.unk_token} cat", unicodedata.normalize("NFD", "café"), *TEXTS]
    pipeline = assert_saved_copies_agree(classifier, tmp_path / "saved", texts, batch_size=3)
    assert pipeline.tokenizer(texts[0]).input_ids == model.tokenizer(texts[0]).input_ids
    vectors = bp.load(tmp_path / "saved", "cpu").sentence_vectors(texts)
    np.testing.assert_allclose(vectors, model.sentence_vectors(texts), atol=1e-4)


def test_a_transformers_classifier_is_loaded_and_its_heads_are_masked(save_tiny, tmp_path):
    network, tokenizer = save_tiny(transformers.AutoModelForSequenceClassification, "bert", num_labels=3)
    classifier, inputs = bp.load_classifier(tmp_path, "cpu"), tokenizer(TEXTS, padding=True, return_tensors="pt")
    unmasked = network(**inputs).logits.softmax(1).amax(1).detach()
    network.bert.encoder.layer[1].attention.output.dense.weight.data[:, 16:24] = 0
    masked = network(**inputs).logits.softmax(1).amax(1).detach()
    with classifier.mask_heads([(1, 2)]):
        np.testing.assert_allclose(classifier.predict(TEXTS)["probability"], masked, atol=1e-5)
    np.testing.assert_allclose(classifier.predict(TEXTS)["probability"], unmasked, atol=1e-5)
    assert not torch.allclose(masked, unmasked, atol=1e-4) and classifier.scores is None
    assert_saved_copies_agree(classifier, tmp_path / "saved", TEXTS)


@pytest.mark.parametrize("options", [{"num_labels": 1}, {"problem_type": "multi_label_classification"}])
def test_a_head_without_a_softmax_is_refused(save_tiny, tmp_path, options):
    save_tiny(transformers.AutoModelForSequenceClassification, "bert", **options)
    with pytest.raises(LoadError, match="problem_type="):
        bp.load_classifier(tmp_path)


def test_a_classifier_without_tokenizer_files_is_refused(save_tiny, tmp_path):
    save_tiny(transformers.AutoModelForSequenceClassification, "bert")[0].save_pretrained(tmp_path / "weights")
    with pytest.raises(LoadError, match="no tokenizer files"):
        bp.load_classifier(tmp_path / "weights")


def test_saliency_finds_the_word_that_determines_the_label(classifier):
    (result,) = classifier.compute_saliency(TEXTS[0], methods=["leave one out"])
    assert result.label == "feline" and result.table.set_index("word")["leave one out"].idxmax() == "cat"


def test_a_model_masks_heads_and_plots_attention(tiny):
    picture, weights = tiny.plot_attention(TEXTS[1]), tiny.attention(TEXTS[1])[0]
    assert picture.words == ("[CLS]", "a", "dog", "ran", "[SEP]")
    np.testing.assert_allclose(picture.weights, weights, atol=1e-6)
    with tiny.mask_heads([(0, 1)]):
        masked_vectors = tiny.sentence_vectors(TEXTS)
        with pytest.raises(InputError, match="outside mask_heads"):
            bp.fine_tune(tiny, make_table())
    tiny.network.bert.encoder.layer[0].attention.output.dense.weight.data[:, 8:16] = 0
    np.testing.assert_allclose(masked_vectors, tiny.sentence_vectors(TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    "column, value, message",
    [
        ("text", None, r"Row 7 of data\['text'\] \(None\) is not a string"),
        ("text", " ", r"Row 7 of data\['text'\] \(' '\) is empty"),
        ("text", "a " * 600, r"Row 7 of data\['text'\] .* 512 tokens .* truncate=True"),
        ("label", np.nan, r"Row 7 of data\['label'\] \(nan\)"),
        ("label", "", r"Row 7 of data\['label'\] \(''\)"),
    ],
    ids=["missing text", "empty text", "long text", "missing label", "empty label"],
)
def test_an_invalid_cell_is_named(tiny, column, value, message):
    data = make_table().astype(object)
    data.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        bp.fine_tune(tiny, data)


def test_an_invalid_argument_is_named(tiny):
    for name, value in {"learning_rate": 0, "epochs": np.nan, "batch_size": 2.5, "seed": -1, "data": "a.csv"}.items():
        with pytest.raises(InputError, match=f"{name}={value!r}"):
            bp.fine_tune(tiny, **{"data": make_table(), name: value})
    with pytest.raises(InputError, match=r"has \['text'\]"):
        bp.fine_tune(tiny, make_table()[["text"]])
    with pytest.raises(InputError, match="two classes"):
        bp.fine_tune(tiny, make_table().assign(label="same"))
    del tiny.network.bert.encoder.layer[-1]
    with pytest.raises(InputError, match="encoder.layer.2"):
        bp.fine_tune(tiny, make_table())


def test_truncation_and_unknown_words_are_reported(classifier):
    with pytest.warns(UserWarning, match="1 of 2 rows of texts were truncated to 512 tokens"):
        probabilities = classifier.predict(["a " * 510 + "cat " * 90, "a " * 510], truncate=True)["probability"]
    assert probabilities[0] == pytest.approx(probabilities[1], abs=1e-6)
    with pytest.warns(UserWarning, match="1 of 2 rows of texts hold the unknown token, for .'猫'."):
        classifier.predict(["a 猫", "a cat"])


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["notes.txt", "config.json", "bertprobe-manifest.json", "logs/run.txt"])
def test_save_never_overwrites_a_file_that_it_did_not_write(classifier, tmp_path, name):
    classifier.save(tmp_path / "saved")
    for directory in (tmp_path / "saved", tmp_path / "other"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("{}")
        expected = read_files(tmp_path)
        with pytest.raises(InputError, match=f"output_directory=.*{Path(name).parts[0]}"):
            classifier.save(directory)
        with pytest.raises(InputError, match="is a file"):
            classifier.save(directory / name)
        assert read_files(tmp_path) == expected


def test_save_replaces_its_own_output_atomically(classifier, tiny, tmp_path, monkeypatch):
    directory = tmp_path / "saved"
    bp.fine_tune(tiny, make_table().assign(label=[True, False] * 30), epochs=1).save(directory)
    expected, rename = read_files(tmp_path), Path.rename

    def raise_disk_error(*_):
        raise OSError("No space left on device")

    def rename_unless_new(path, target):
        return raise_disk_error() if path.suffix == ".part" else rename(path, target)

    for patch in [
        (transformers.PreTrainedTokenizerFast, "save_pretrained", raise_disk_error),
        (Path, "rename", rename_unless_new),
    ]:
        with monkeypatch.context() as context, pytest.raises(OSError, match="No space"):
            context.setattr(*patch)
            classifier.save(directory)
        assert read_files(tmp_path) == expected
    classifier.save(directory)
    assert json.loads((directory / "config.json").read_text())["label2id"] == {"Canine": 0, "feline": 1}
    assert list(tmp_path.iterdir()) == [directory]
    monkeypatch.chdir(directory)
    with pytest.raises(InputError, match="working directory"):
        classifier.save(".")


def test_a_copy_of_a_classifier_reads_special_tokens_as_plain_text(classifier):
    text = "the cat [SEP] sat"
    assert copy.deepcopy(classifier).predict(text).equals(classifier.predict(text))
