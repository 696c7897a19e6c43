"""LAMA and its follow-ups, against published figures and brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import BERT, GPT2, UNCASED, available, real

from bertprobe.data import lama
from bertprobe.errors import InputError
from bertprobe.methods import consistency, facts
from bertprobe.models.cache import digest
from bertprobe.training.loop import Recipe, train
from bertprobe.training.text_to_text import TextToText

WORDS = ["cat", "dog", "bank", "river", "mat"]


def test_the_readers_give_the_published_counts():
    trex = available(lama.read_trex)
    assert (len(trex), trex["relation"].nunique(), len(lama.read_vocabulary())) == (34_017, 41, 21_018)
    assert facts.macro(trex, facts.commonest_answer(trex) == trex["answer"]).value == pytest.approx(22.0, abs=0.05)
    assert len(lama.read_conceptnet()) == 15_734 and lama.read_pararel()[0]["relation"].nunique() == 31
    for table in (trex, lama.read_google_re(), lama.read_squad_cloze(), lama.read_conceptnet()):
        assert all(prompt.count("[MASK]") == 1 for prompt in facts.cloze(table))


def test_one_relation_scores_as_published():
    capitals = available(lama.read_trex).query("relation == 'P1376'")
    answered = facts.ask(real(BERT), capitals, lama.read_vocabulary())
    assert 100 * (answered["rank"] == 1).mean() == pytest.approx(73.93, abs=0.2)


def test_the_filters_keep_the_authors_facts():
    people = available(lama.read_trex).query("relation == 'P103'")[:80]
    kept = ~facts.spelled_in_subject(people) & ~facts.guessed_from_name(real(BERT), people)
    assert 10 < kept.sum() < 70 and set(people["subject"][kept]) == set(people.merge(lama.read_uhn())["subject"])


def test_ranks_against_a_plain_pass(tiny):
    table = pd.DataFrame(
        {"relation": "r", "subject": "it", "answer": [*WORDS[:3], "zebra"], "template": "[X] is a [Y] ."}
    )
    inputs = tiny.tokenizer("it is a [MASK] .", return_tensors="pt")
    with torch.no_grad():
        scores = tiny.network(**inputs).logits[0, 4, tiny.tokenizer.convert_tokens_to_ids(WORDS)].numpy()
    found = facts.ask(tiny, table, WORDS)
    assert set(found["guess"]) == {WORDS[scores.argmax()]} and np.isnan(found["rank"].iloc[3])
    assert list(found["rank"][:3]) == [1 + (scores > score).sum() for score in scores[:3]]
    assert list(found["filtered_rank"][:3]) == [1 + (scores[3:] > score).sum() for score in scores[:3]]


def test_an_ensemble_sums_weighted_log_probabilities(tiny):
    table = pd.DataFrame({"relation": ["b", "a", "b"], "subject": ["it", "the cat", "a dog"]}, index=[7, 3, 5])
    rows = [
        (relation, template, weight)
        for relation in "ab"
        for template, weight in [("[X] is [Y]", 0.3), ("[Y] by [X] ran", 0.7)]
    ]
    templates = pd.DataFrame(rows, columns=["relation", "template", "weight"])
    found = facts.ensemble_guesses(tiny, table, templates, ["weight"], WORDS)["weight"]
    for label, subject in table["subject"].items():
        first, second = (
            tiny.fill(prompt, 5, WORDS).set_index("word")["probability"]
            for prompt in (f"{subject} is [MASK]", f"[MASK] by {subject} ran")
        )
        assert found[label] == (0.3 * np.log(first) + 0.7 * np.log(second)).idxmax()


def test_models_share_only_whole_unambiguous_tokens():
    words = ["Paris", "paris", "Rome", "unwearable"]
    assert facts.single_tokens(real(UNCASED), words) == ["Rome"] and "Paris" in facts.single_tokens(real(GPT2), words)


def test_consistency_counts_agreeing_pairs():
    guesses = np.random.default_rng(0).choice(["a", "b", "c"], size=(20, 4))
    table = pd.DataFrame({"relation": "r", "fact": np.repeat(range(20), 4), "guess": guesses.ravel(), "answer": "a"})
    agreeing = np.mean([first == second for row in guesses for first, second in itertools.combinations(row, 2)])
    expected = [(guesses[:, 0] == "a").mean(), agreeing, (guesses == "a").all(1).mean()]
    np.testing.assert_allclose(consistency.consistency(table).iloc[0], expected)


def test_a_paraphrase_with_the_wrong_article_is_skipped():
    table = pd.DataFrame({"relation": "r", "subject": "s", "answer": ["actor", "poet"]})
    templates = pd.DataFrame({"relation": "r", "template": ["[X] is a [Y].", "[X] is an [Y].", "[X] : [Y]."]})
    assert consistency.paraphrased(table, templates).groupby("answer")["pattern"].agg(list).tolist() == [[1, 2], [0, 2]]


def test_t5_writes_as_transformers_does_and_learns():
    t5 = available(TextToText, "google-t5/t5-small", device="cpu")
    texts = ["translate English to German: Good morning, my dear friend.", "translate English to French: Thank you."]
    for text, ours in zip(texts, t5.write(texts), strict=True):
        plain = t5.network.generate(torch.tensor([t5.tokenizer.encode(text).ids]), max_new_tokens=16)
        assert ours == t5.tokenizer.decode(plain[0].tolist()).strip()
    before = digest(t5)
    train(t5, t5.examples(texts, ["walk left", "run"]), Recipe(2e-3, 15))
    assert t5.write(texts) == ["walk left", "run"] and digest(t5) != before
    with pytest.raises(InputError, match="limit is 512"):
        t5.write("dog " * 600)


def test_single_tokens_normalizes_decomposed_words():
    words = ["cafe\u0301", "unwearable"]
    assert facts.single_tokens(real(BERT), words) == words[:1]
