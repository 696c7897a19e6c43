"""TransE, the two ERNIEs and WKLM, on effects that are planted."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import available

from bertprobe.data import linked
from bertprobe.methods import ernie, mentions, span_masking, transe, wklm
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.masked_words import MaskedWords

ANSWERS = ["cat", "dog", "bank", "river"]


def stated(tiny, subjects, answers):
    table = pd.DataFrame(
        {"subject": subjects, "answer": answers, "tail": answers, "relation": "r", "template": "[X] is a [Y] ."}
    )
    table["head"] = [f"Q{at}" for at in range(len(table))]
    return mentions.located(tiny, mentions.as_statements(table), 20)


def test_the_readers_give_the_known_counts():
    assert len(available(linked.read_evidence).drop_duplicates(["head", "relation", "tail"])) == 7_657
    text = linked.read_docred()
    assert len(linked.read_codex("train")) == 185_584 and (len(text), text["document"].nunique()) == (4_110, 500)


def test_mentions_are_found_or_the_reason_is_given(tiny):
    rows = [
        ("the [MASK] by xy", "xy", "cat", "cat"),
        ("the [MASK] by xy", "xy", "cats", "cat"),
        ("the [MASK] by xy", "zz", "cat", "cat"),
        ("the [MASK]s by xy", "xy", "zebra", "zebra"),
        ("cat [MASK] xy", "xy", "cat", "cat"),
    ]
    found = mentions.located(
        tiny, pd.DataFrame(rows, columns=["sentence", "subject_written", "answer_written", "answer"]), 20
    )
    assert (found["subject_at"][0], found["answer_at"][0], found["unusable"][0]) == ((4, 6), 2, "")
    for reason, part in zip(found["unusable"][1:], ["another way", "not found", "not one token", "twice"], strict=True):
        assert part in reason


def test_a_sentence_on_two_sides_is_not_trained_on():
    rows = pd.DataFrame({"text": ["a", "a", "b"], "side": ["train", "test", "train"]})
    assert list(mentions.unshared(rows).index) == [1, 2]


def test_filtered_ranks_against_brute_force():
    generator = np.random.default_rng(0)
    known, scores = np.unique(generator.integers(6, size=(40, 3)), axis=0), generator.integers(3, size=(6, 6, 6)) * 1.0

    def nearness(given, relations, direction):
        return scores[given, relations] if direction > 0 else scores[:, relations, given].T

    true = set(map(tuple, known))
    for (head, relation, tail), ranks in zip(
        known[:15], transe.filtered_ranks(nearness, known[:15], known), strict=True
    ):
        for rank, rivals in zip(
            ranks, ([(head, relation, x) for x in range(6)], [(x, relation, tail) for x in range(6)]), strict=True
        ):
            assert rank == 1 + sum(
                (1 + np.sign(scores[each] - scores[head, relation, tail])) / 2 for each in rivals if each not in true
            )


def test_transe_infers_a_planted_rule():
    rows = [(f"p{n}", relation, f"{relation}{n % 5}") for n in range(200) for relation in ("born", "speaks")]
    table = pd.DataFrame(rows, columns=["head", "relation", "tail"])
    graph = transe.Graph(table)
    triples, is_hidden = graph.numbered(table), (np.arange(400) % 2 == 1) & (np.arange(400) < 80)
    with seeded(0):
        network = transe.TransE(graph, width=16)
    train(network, transe.triple_examples(triples[~is_hidden]), Recipe(5e-2, 60, 128, precision="float32"))
    (heads, relations, tails), languages = triples[is_hidden].T, np.unique(triples[1::2, 2])
    assert (languages[network.nearness(heads, relations, 1)[:, languages].argmax(1)] == tails).mean() > 0.8


def test_ernie_starts_as_bert_and_reads_what_only_the_entities_hold(tiny):
    answers = np.resize(ANSWERS, 240)
    rows, mask = stated(tiny, "it", answers), tiny.tokenizer.mask_token_id
    entities = pd.Index([*rows["head"], *ANSWERS])
    with seeded(0):
        vectors = torch.eye(8)[np.arange(244) % 4] + 0.05 * torch.randn(244, 8)
        network = ernie.Ernie(tiny, 1, vectors)
    tested = ernie.linked_examples(rows[200:], entities, mask)
    bert = predict(MaskedWords(tiny), mentions.answers_hidden(rows[200:201], mask), "float32")
    np.testing.assert_allclose(predict(network, tested[:1], "float32"), bert, atol=0.02)
    assert all(example.shown[1] == ernie.HIDDEN for example in tested)
    train(
        network,
        lambda epoch: ernie.linked_examples(rows[:200], entities, mask, epoch),
        Recipe(5e-3, 12, precision="float32"),
    )
    assert mentions.hidden_token_scores(network, tested)["right"].mean() > 0.9
    network.vectors = 0 * vectors
    assert mentions.hidden_token_scores(network, tested)["right"].mean() == 0.25


def test_wklm_learns_planted_facts_and_a_prior_cannot_pass_the_swap_test(tiny):
    rows, mask = stated(tiny, np.resize(list("bcdefghi"), 160), np.resize(ANSWERS, 160)), tiny.tokenizer.mask_token_id
    types = {"cat": ["pet"], "dog": ["pet"], "bank": ["place"], "river": ["place"]}
    swapped = wklm.replacements(rows, types, seed=0)
    assert tiny.tokenizer.convert_ids_to_tokens(swapped[:4]) == ["dog", "cat", "river", "bank"]
    assert len(set(wklm.replacements(rows, None, seed=0)[::4])) == 3
    pairs = wklm.swap_pairs(rows[:8], types)
    assert len(pairs) == 8 and set(wklm.swap_test(lambda _, answers: answers * 1.0, pairs)) == {0.5}
    with seeded(0):
        network = wklm.Wklm(MaskedWords(tiny))
    lessons = [
        each for answers in (wklm.answer_tokens(rows), swapped) for each in wklm.with_answers(rows, answers, mask, 0)
    ]
    train(network, lessons, Recipe(3e-3, 25, 32, precision="float32"))

    def score(table, answers):
        return np.concatenate(predict(network, wklm.with_answers(table, answers, mask)))[:, 0]

    assert wklm.swap_test(score, pairs).mean() == 1


@pytest.mark.parametrize("seed", range(20))
def test_spans_are_whole_and_their_controls_hide_as_much(tiny, seed):
    (sentence,), generator = tiny.encode("the zebra sat by a river and it is on the mat"), np.random.default_rng(seed)
    offered = span_masking.token_ranges(sentence, [(0, 2), (1, 2), (4, 6), (10, 12)])
    chosen = span_masking.some_spans(sentence, offered, generator)
    lengths = sorted(stop - start for start, stop in chosen)
    placed = span_masking.placed_at_random(sentence, lengths, generator)
    assert (
        set(chosen) <= set(offered) and sum(lengths) >= 3 and sorted(stop - start for start, stop in placed) == lengths
    )
    for spans in (chosen, placed):
        assert len(set(span_masking.covered(spans)) & set(range(1, len(sentence.tokens) - 1))) == sum(lengths)
