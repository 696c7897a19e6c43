"""Sentence scores, surprisal and minimal pairs, against plain Transformers run on one sequence at a time."""

import numpy as np
import pytest
import torch
from conftest import BERT, FAMILIES, GPT2, XLMR, real

import bertprobe as bp
from bertprobe.errors import InputError
from bertprobe.models import scoring

SENTENCES = ["An unwearable coat.", "Hi  뜨겁다"]


@torch.no_grad()
def score_tokens_plainly(model, sentence, method="within_word"):
    inputs = model.tokenizer(sentence)
    ids, word_ids = inputs["input_ids"], inputs.word_ids()
    if model.is_decoder:
        logits = model.network(torch.tensor([[model.tokenizer.bos_token_id, *ids]])).logits[0, :-1]
        return logits.log_softmax(1)[range(len(ids)), ids].tolist()
    scores = []
    for position in range(1, len(ids) - 1):
        masked = torch.tensor([ids])
        for later in range(position, position + 1 if method == "original" else len(ids)):
            if word_ids[later] == word_ids[position]:
                masked[0, later] = model.tokenizer.mask_token_id
        scores.append(model.network(masked).logits[0, position].log_softmax(0)[ids[position]].item())
    return scores


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize("name", [BERT, XLMR, GPT2, FAMILIES[-1]])
def test_scores_equal_plain_transformers(name):
    model = real(name)
    expected = [score_tokens_plainly(model, sentence) for sentence in SENTENCES]
    np.testing.assert_allclose(model.score_sentences(SENTENCES), list(map(sum, expected)), rtol=1e-4)
    table = model.compute_surprisal(SENTENCES)
    assert list(table["word"]) == " ".join(SENTENCES).split() and list(table["sentence_index"]) == [0, 0, 0, 1, 1]
    prefix_lengths = [len(model.tokenizer.tokenize(text)) for text in ("An", "An unwearable")]
    assert table["token_count"][1] == prefix_lengths[1] - prefix_lengths[0] > 1
    assert table["surprisal"][1] == pytest.approx(-sum(expected[0][slice(*prefix_lengths)]) / np.log(2), rel=1e-4)
    totals = table.groupby("sentence_index")["surprisal"].sum()
    np.testing.assert_allclose(totals, [-sum(scores) / np.log(2) for scores in expected], rtol=1e-4)


@pytest.mark.parametrize("method", ["within_word", "original"])
def test_methods_and_reductions_in_any_grouping(tiny, method, monkeypatch):
    monkeypatch.setattr(scoring, "_QUERY_TOKENS_AT_ONCE", 300)
    generator = np.random.default_rng(0)
    sentences = [" ".join(generator.choice(["the", "cats", "yak", "."], generator.integers(1, 6))) for _ in range(15)]
    expected = [np.mean(score_tokens_plainly(tiny, sentence, method)) for sentence in sentences]
    np.testing.assert_allclose(tiny.score_sentences(sentences, "mean", method), expected, rtol=1e-4)


def test_empty_and_invalid_inputs(tiny):
    assert tiny.score_sentences([]).shape == (0,) and tiny.compute_surprisal([]).shape == (0, 4)
    for options, message in [({"reduction": "max"}, "reduction='max'"), ({"method": "l2r"}, "method='l2r'")]:
        with pytest.raises(InputError, match=message):
            tiny.score_sentences("the cat", **options)
    with pytest.raises(InputError, match="grammatical has 1 sentences and ungrammatical has 2"):
        bp.evaluate_minimal_pairs(tiny, "the cat", ["a", "the"])
    with pytest.raises(InputError, match="In ungrammatical: Sentence 1 .* is empty"):
        bp.evaluate_minimal_pairs(tiny, ["the cat", "a dog"], ["cat the", ""])


def test_minimal_pairs_count_ties_as_incorrect_and_repeats_as_one_unit():
    grammatical = ["The keys are here.", "The keys are here.", "She were late.", "It rains."]
    ungrammatical = ["The keys is here.", "The keys is here.", "She was late.", "It rains."]
    result = bp.evaluate_minimal_pairs(real(GPT2), grammatical, ungrammatical)
    assert list(result.table["is_correct"]) == [True, True, False, False]
    assert (result.accuracy.value, result.accuracy.n) == (50, 3) and "1 tied" in repr(result)
    assert bp.evaluate_minimal_pairs(real(GPT2), grammatical, ungrammatical, groups=list("aabb")).accuracy.n == 2


def test_encoded_sentences_are_scored_in_full_or_refused(tiny):
    expected = sum(score_tokens_plainly(tiny, "the cats sat"))
    assert tiny.score_sentences(tiny.encode("the cats sat")) == pytest.approx([expected], rel=1e-4)
    with pytest.raises(InputError, match="do not match their token ids"):
        tiny.score_sentences(tiny.encode("the cats sat", "piece"))


def test_surprisal_accepts_an_iterator_of_words(tiny):
    words = ["the", "cats", "sat"]
    assert tiny.compute_surprisal([iter(words)]).equals(tiny.compute_surprisal([words]))


def test_unigram_special_tokens_in_a_sentence_are_plain_text():
    model = real(XLMR)
    with_markup, with_unknown = model.plain_tokenizer.encode_batch(["a <s>b</s> <mask> <pad>", "Straße 𓀀 北京"])
    assert set(with_markup.ids[1:-1]).isdisjoint(model.tokenizer.all_special_ids)
    assert with_unknown.ids == model.tokenizer("Straße 𓀀 北京")["input_ids"]
