import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import UNCASED, available, real
from hypothesis import given, settings
from hypothesis import strategies as st

from bertprobe.data import hofmann
from bertprobe.data.reddit import read_reddit
from bertprobe.errors import InputError
from bertprobe.methods import affix_models, affix_ranking, confusion, mining
from bertprobe.methods.derivation import Lexicon
from bertprobe.methods.wellformed import Judge, Judgements
from bertprobe.training.bodies import Pretrained
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.masked_words import MaskedWords

FILLER = "one two three four five six seven eight nine"


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon(*available(hofmann.read_lists))


@pytest.fixture(scope="module")
def corpus(lexicon):
    return mining.with_splits(mining.mine(lexicon, available(read_reddit)))


def rows(*parts, left="that is", right="."):
    table = pd.DataFrame(parts, columns=["prefix", "base", "suffix"]).assign(left=left, right=right)
    return table.assign(shape=["P" * bool(prefix) + "S" * bool(suffix) for prefix, _, suffix in parts])


@pytest.mark.parametrize(
    "word, parts",
    {
        "unwearable": "un + wear + able",
        "unallowed": "un + allowed",
        "undatable": "un + date + able",
        "stoppable": "stop + able",
        "clarification": "clarify + ation",
        "applicability": "applicable + ity",
        "demonise": "demon + ize",
        "irrelevantly": "irrelevant + ly",
        "impolitely": "in + politely",
        "muddiness": "muddy + ness",
        "happiness": "happiness",
        "unbelievably": "None",
        "": "None",
    }.items(),
)
def test_segmenting(lexicon, word, parts):
    assert str(lexicon.segment(word)) == parts


@pytest.mark.parametrize(
    "parts, word",
    {
        "un,forget,able": "unforgettable",
        ",visit,able": "visitable",
        ",notice,able": "noticeable",
        ",agree,able": "agreeable",
        ",scale,able": "scalable",
        ",stop,er": "stopper",
        ",symbol,ise": "symbolize",
        ",happy,ly": "happily",
        ",play,ful": "playful",
        ",gentle,ly": "gently",
        ",basic,ly": "basically",
        ",full,ly": "fully",
        ",readable,ity": "readability",
        ",purify,ation": "purification",
        ",create,ation": "creation",
        ",colony,ize": "colonize",
        ",prefer,able": "preferable",
        ",shy,ness": "shyness",
        ",true,ly": "truly",
        ",vague,ly": "vaguely",
        ",curious,ity": "curiosity",
        ",apply,ation": "application",
        ",tolerate,able": "tolerable",
        ",date,able": "datable",
        ",noble,ity": "nobility",
        ",panic,y": "panicky",
        ",mile,age": "mileage",
        "in,possible,": "impossible",
        "im,legal,": "illegal",
        "anti,intellectual,": "anti-intellectual",
    }.items(),
)
def test_spelling(lexicon, parts, word):
    assert lexicon.spell(*parts.split(",")) == word


def test_the_affix_groups_hold_each_label_once(lexicon):
    for groups, affixes in [(hofmann.PREFIX_MEANINGS, lexicon.prefixes), (hofmann.SUFFIX_CLASSES, lexicon.suffixes)]:
        assert sorted(" ".join(groups.values()).split()) == sorted(set(affixes) - {"im", "il", "ir", "ise"})


def test_mining_keeps_what_the_paper_keeps(lexicon):
    texts = [
        f"Too short, so unwearable. {FILLER} Anti-Slavery, e.g. this.",
        f"{FILLER} anti-slavery, e.g. this.",  # a repeat
        f"{FILLER} unwearable and unwearable.",
        f"{FILLER} unwearable at http://example.org now.",
        f"{FILLER * 13} unwearable.",
        f"{FILLER} antislavery or scalable.",
    ]
    table = mining.mine(lexicon, texts)
    assert table[["written", "shape", "base", "right", "count"]].to_numpy().tolist() == [
        ["anti-slavery", "P", "slavery", ", e.g. this.", 2],
        ["antislavery", "P", "slavery", " or scalable.", 2],
        ["scalable", "S", "scale", ".", 1],
    ]
    assert mining.mine(lexicon, ["Nothing here."]).empty


def test_the_corpus_has_the_expected_size_and_no_base_crosses_split(corpus):
    sizes = corpus.groupby("shape")["word"].nunique()
    assert sizes[["P", "S", "PS"]].tolist() == pytest.approx([3_353, 3_120, 396], rel=0.03)
    assert corpus.groupby("base")["SPLIT"].nunique().max() == 1 < corpus.groupby("base")["SHARED"].nunique().max()
    assert (corpus["SHARED"] == "train").mean() == pytest.approx(0.6, abs=0.01)
    assert not corpus.duplicated(["word", "left", "right"]).any()


def test_the_four_segmentations():
    tokenizer, table = real(UNCASED).plain_tokenizer, rows(("un", "allowed", ""))
    for method, middle in {"HYP": "[MASK] - allowed", "INIT": "[MASK] allowed", "TOK": "[MASK] ##all ##owed"}.items():
        (((row,), reads, targets),) = affix_ranking.gap_examples(tokenizer, table, method)
        assert " ".join(map(tokenizer.id_to_token, row.tokens)) == f"[CLS] that is {middle} . [SEP]"
        assert (reads, targets) == ((3,), (tokenizer.token_to_id("un"),))
    with pytest.raises(InputError, match="BERT reads 512"):
        affix_ranking.gap_examples(tokenizer, rows(("un", "allowed", ""), left="so " * 600))


@torch.no_grad()
def test_a_projected_base_is_its_embedding_times_the_least_squares_map():
    model, words = real(UNCASED), ["able", "house", "land", "time"]
    table, ids = model.network.get_input_embeddings().weight, model.plain_tokenizer.get_vocab()
    projection = affix_ranking.fit_projection(model, words)
    torch.testing.assert_close(table[ids["house"]] @ projection, table[ids["##house"]], atol=1e-5, rtol=0)
    examples = affix_ranking.gap_examples(model.plain_tokenizer, rows(("un", "allowed", "")), "PROJ")
    embedded = table[model.tokenizer("that is [MASK] allowed.")["input_ids"]]
    embedded[4] = embedded[4] @ projection
    (ours,) = predict(affix_ranking.with_projection(model, projection), examples, "float32")
    np.testing.assert_allclose(ours[0], model.network(inputs_embeds=embedded[None]).logits[0, 3], atol=1e-3)


@torch.no_grad()
def test_pair_scores_are_plain_transformers_log_probabilities(lexicon):
    model = real(UNCASED)
    tokenizer, table = model.plain_tokenizer, rows(("un", "wear", "able"))
    examples = affix_ranking.gap_examples(tokenizer, table)
    (ours,) = affix_ranking.affix_scores(MaskedWords(model), tokenizer, lexicon, "PS", examples, "float32")
    logits = model.network(**model.tokenizer("that is [MASK] - wear [MASK].", return_tensors="pt")).logits[0]
    first, second = logits[[3, 6]].log_softmax(-1)
    labels, ids = affix_ranking.candidates(lexicon, "PS"), tokenizer.get_vocab()
    expected = np.array([first[ids[prefix]] + second[ids[f"##{suffix}"]] for prefix, suffix in labels])
    np.testing.assert_allclose(ours - ours.max(), expected - expected.max(), atol=1e-3)
    assert len(labels) == 48 * 44 and labels[affix_ranking.gold(lexicon, table)[0]] == ("un", "able")


def test_lower_precision_and_stored_layers_hardly_move_the_score(lexicon, corpus):
    model, table = real(UNCASED), corpus[corpus["shape"] == "S"][:200]
    examples, means = affix_ranking.gap_examples(model.plain_tokenizer, table), []
    for frozen, precision in [(0, "float32"), (8, None)]:
        network = MaskedWords(model, frozen)
        scores = affix_ranking.affix_scores(network, model.plain_tokenizer, lexicon, "S", examples, precision)
        means.append(affix_ranking.reciprocal_ranks(scores, affix_ranking.gold(lexicon, table)).mean())
    assert means[0] > 0.25 and means[1] == pytest.approx(means[0], abs=0.01)


def test_derive_spells_a_readers_word_and_refuses_a_bad_gap(lexicon):
    model = real(UNCASED)
    arguments = MaskedWords(model), model.plain_tokenizer, lexicon
    ranked = affix_ranking.derive(*arguments, "She smiled _____ at him.", " Happy ", "S")
    assert ranked.index[0] == "happily" and ranked.sum() == pytest.approx(1) and ranked.index.is_unique
    for sentence, base in [("No gap.", "wear"), ("___ and ___", "wear"), ("A ___.", "two words")]:
        with pytest.raises(InputError, match="one ___"):
            affix_ranking.derive(*arguments, sentence, base, "S")


def test_a_random_ranking_scores_what_arithmetic_says():
    scores = np.random.default_rng(0).random((40_000, 45))
    assert affix_ranking.reciprocal_ranks(scores, np.zeros(40_000, int)).mean() == pytest.approx(2.929 / 45, abs=0.003)
    assert affix_ranking.reciprocal_ranks(np.array([[1, -np.inf]]), np.array([1])) == [0]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz"), st.floats(0, 1)), min_size=1, max_size=20))
def test_mrr_is_the_mean_over_affixes_and_over_sentences(items):
    table = pd.DataFrame(items, columns=["prefix", "base", "value"]).assign(suffix="")
    expected = [table.groupby("prefix")["value"].mean().mean(), table["value"].mean()]
    assert affix_ranking.mrr(table["value"].to_numpy(), table).value == pytest.approx(expected)


def test_rare_affixes_do_not_pull_the_interval_away_from_the_estimate():
    """A plain bootstrap would often drop the ten one-base affixes, which all score 0."""
    table = pd.DataFrame({"prefix": [*"abcdefghij", *"yz" * 50], "base": range(110), "suffix": ""})
    macro = affix_ranking.mrr(np.array([0] * 10 + [1, 1, 0, 0] * 25), table)[0]
    assert macro.draws.mean() == pytest.approx(macro.value, abs=0.002) and macro.high > macro.low


def planted(n, seed):
    """The word on the left decides the prefix."""
    random = np.random.default_rng(seed)
    kinds = random.integers(2, size=n)
    parts = [("ab"[kind], base, "") for kind, base in zip(kinds, random.choice(["mat", "bank"], n), strict=True)]
    return rows(*parts, left=np.array(["the cat", "the dog"])[kinds]), kinds


def test_each_trained_model_finds_a_planted_rule(tiny):
    tokenizer, (taught, labels), (test, right) = tiny.plain_tokenizer, planted(200, 0), planted(40, 1)
    gaps = [affix_ranking.gap_examples(tokenizer, table, "INIT") for table in (taught, test)]
    letters = [affix_models.lstm_examples(tokenizer, *pair) for pair in [(taught, labels), (test, right)]]
    with seeded(0):
        contenders = [
            (MaskedWords(tiny, frozen=1), gaps),
            (affix_models.HeadOnly(tiny, affix_models.vectors_at_masks(Pretrained(tiny), sum(gaps, []))), gaps),
            (affix_models.ContextLstm(tiny, np.array([True, True, False]), width=8, layers=1), letters),
        ]
    for network, (examples, questions) in contenders:

        def accuracy(checkpoint, questions=questions):
            guesses = np.concatenate(predict(checkpoint, questions)).argmax(1)
            return (guesses == [each.targets[0] for each in questions]).mean()

        assert accuracy(affix_models.best_checkpoint(network, examples, Recipe(1e-2, 8), accuracy)) == 1


def test_the_checkpoint_kept_is_the_one_with_the_most_merit(tiny):
    examples, seen = affix_ranking.gap_examples(tiny.plain_tokenizer, planted(16, 0)[0], "INIT"), []

    def merit(checkpoint):
        seen.append(checkpoint)
        return len(seen) == 2

    assert affix_models.best_checkpoint(MaskedWords(tiny), examples, Recipe(1e-3, 3), merit) is seen[1]


def test_false_words_differ_only_in_the_prefix_and_a_judge_learns_them(tiny):
    tokenizer, table = tiny.plain_tokenizer, planted(200, 0)[0]
    examples = Judgements(tokenizer, table, morphological=False)(0)
    words = [tokenizer.decode([row.tokens[at] for at in reads]) for (row,), reads, _ in examples]
    assert words[:200] == list(table["prefix"] + table["base"])
    assert all(real[0] != false[0] and real[1:] == false[1:] for real, false in zip(words, words[200:], strict=False))
    with seeded(0):
        network = Judge(Pretrained(tiny))
    train(network, Judgements(tokenizer, table, False), Recipe(3e-3, 10))
    scores = np.concatenate(predict(network, Judgements(tokenizer, planted(40, 1)[0], False)(0)))
    assert (scores[:40] > 0).all() and (scores[40:] < 0).all()


@pytest.mark.parametrize("is_planted", [True, False])
def test_confusions_show_planted_groups_and_no_others(is_planted):
    random, labels = np.random.default_rng(0), np.array(list("abcdefgh"))
    right, guess = random.integers(8, size=(2, 3_000))
    guess = np.where(is_planted & (random.random(3_000) < 0.8), right // 4 * 4 + guess % 4, guess)
    table = pd.DataFrame({"answer": labels[right], "guess": labels[guess], "base": np.arange(3_000) % 500, "weight": 1})
    shares = confusion.errors_within_groups(table, {label: str(at // 4) for at, label in enumerate(labels)})
    excess = shares[0] - shares[1]
    assert excess.low > 30 if is_planted else excess.low < 0 < excess.high
    graph = confusion.confusion_graph(confusion.confusion_matrix(table, list(labels)))
    assert (confusion.clusters(graph) == [list("abcd"), list("efgh")]) == is_planted


def test_girvan_newman_cuts_a_bridge():
    graph = nx.barbell_graph(4, 0)
    assert confusion.clusters(graph) == [[0, 1, 2, 3], [4, 5, 6, 7]] and confusion.clusters(nx.empty_graph(2)) == [
        [0],
        [1],
    ]
