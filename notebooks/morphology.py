# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% tags=["remove-cell"]
import importlib.util
import subprocess
import sys

REPOSITORY = ""  # the published notebook has the project's address here
if importlib.util.find_spec("bertprobe") is None:
    if not REPOSITORY:
        raise RuntimeError("Install bertprobe first, or set REPOSITORY in this cell to its git address.")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", f"git+{REPOSITORY}"], check=True)
    importlib.invalidate_caches()
# %% [markdown]
# # Morphology: derivation with DagoBERT (Hofmann et al. 2020)
#
# "This jacket is ___", and the word *wear*. You might say *wearable*, or *unwearable*, even if you had never met
# either. That is **derivation**: forming a new word, a **derivative**, from a **base** and **affixes**, which are
# prefixes and suffixes. BERT never sees these units of meaning, or **morphemes**, only WordPiece tokens. Can it
# generate derivatives anyway?
#
# **The paper's answer.** Yes.
# [Hofmann, Pierrehumbert and Schütze (2020)](https://aclanthology.org/2020.emnlp-main.316/) fine-tuned BERT into
# *DagoBERT*, which predicts affixes far better than an LSTM, even for bases that it was not trained on. Its errors
# follow part of speech and meaning. And WordPiece segmentation, which ignores morpheme boundaries, holds it back.
#
# **Our answer.** BERT does predict affixes far better than an LSTM, and its errors do follow part of speech and
# meaning. But for unseen bases, nearly all of that skill is there before any fine-tuning, and the high scores on seen
# ones are largely memorisation. Whether WordPiece hurts is *inconclusive*. The paper's best segmentation is not the
# best on our words, which are far more frequent than the paper's.
#
# The authors' 124 million sentences are not available to us, and we could not check their tables. So we mine a small
# corpus of our own, and every claim is about the sign of an effect, not its size.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** BERT는 문맥과 어기(base)가 주어졌을 때 알맞은 접사를 골라 파생어를 만들 수 있을까요?
#
# **방법.** Reddit 말뭉치에서 파생어를 추출하고 접사를 마스킹한 뒤, DagoBERT, BERT+, BERT, LSTM의 평균 역순위(MRR)를
# 비교합니다. 문장을 나누는 SHARED 설정과 어기를 나누는 SPLIT 설정을 모두 씁니다.
#
# **결과.** 처음 보는 어기에서 BERT는 미세 조정 없이도 LSTM을 크게 앞섭니다. SHARED의 높은 점수는 상당 부분 암기에서
# 나옵니다. WordPiece 분절이 해로운지는 판정하지 못했습니다. 시드가 하나이고 단어가 논문보다 훨씬 흔하므로, 논문과 다른
# 결과가 곧 반박은 아닙니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram shows the task. BERT gets the context and the base, and ranks the affixes at each `[MASK]`.
#
# <!-- diagram: dagobert -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores that have
# bfloat16. Costly steps are cached on disk.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. To suit a CPU, `standard` **keeps six words on each
#   side of the derivative, and trains only BERT's top three layers**. `full` does neither, and needs a GPU.
# - `TEXT`: a file of your own to mine, with a sentence or a paragraph on each line. It needs 100 derivatives with a
#   prefix and 100 with a suffix, and many more for firm verdicts.

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]
TEXT = ""  # @param {type: "string"}

# %% tags=["hide-cell"]
# @title Imports
import copy
import functools

import numpy as np
import pandas as pd
import seaborn as sns

import bertprobe as bp
from bertprobe.data import hofmann
from bertprobe.data.reddit import read_reddit
from bertprobe.errors import InputError
from bertprobe.methods import affix_models, confusion, mining
from bertprobe.methods.affix_ranking import (
    affix_scores,
    candidates,
    derive,
    fit_projection,
    gap_examples,
    gold,
    mrr,
    reciprocal_ranks,
    with_projection,
)
from bertprobe.methods.derivation import Lexicon
from bertprobe.methods.wellformed import Judge, Judgements
from bertprobe.models.cache import cached, reused_steps
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above
from bertprobe.report.figures import PALETTE, interval_rows, panels, shared_legend, show, show_table
from bertprobe.report.intervals import Estimate
from bertprobe.training.bodies import Pretrained
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.masked_words import MaskedWords

figures.use_style()

# %%
PAPER = "Hofmann et al. 2020"
findings = Findings("morphology", SCALE, as_published=False)
CONTEXT, FROZEN = findings.sized((3, 11), (6, 9), (100, 0))

lexicon = Lexicon(*hofmann.read_lists())
mined = cached(mining.mine)(lexicon, bp.read_sentences(TEXT) if TEXT else read_reddit())
found = [mined.loc[mined["shape"] == shape, "word"].nunique() for shape in ("P", "S")]
if min(found) < 100:
    raise InputError(
        f"The text has {mined['word'].nunique()} derivatives in sentences of 10 to 100 words: {found[0]} with a prefix "
        f"alone and {found[1]} with a suffix alone. This chapter needs 100 of each. Give it more text."
    )
model = findings.uses(bp.load("google-bert/bert-base-uncased"))
tokenizer = model.plain_tokenizer
print(model)

# %% tags=["hide-cell"]
# @title The data, and the five models
SETTINGS, SIDES = ("SHARED", "SPLIT"), ("train", "dev", "test")
data = mining.with_splits(mined)
data["left"] = [" ".join(text.split()[-CONTEXT:]) for text in data["left"]]
data["right"] = [" ".join(text.split()[:CONTEXT]) for text in data["right"]]
if SCALE == "smoke":
    data = data.groupby(["shape", *SETTINGS]).head(3)
by_shape = {shape: data[data["shape"] == shape] for shape in ("P", "S", "PS")}
SHAPES = [shape for shape, table in by_shape.items() if table[list(SETTINGS)].nunique().min() == len(SIDES)]
start = MaskedWords(model, FROZEN)  # its copies share the stored lower layers


def side_of(shape, setting, side):
    return by_shape[shape][by_shape[shape][setting] == side]


def scores_of(network, table):
    """(row, candidate), for rows of one shape."""
    if isinstance(network, affix_models.ContextLstm):
        return np.concatenate(predict(network, examples_for(network, table)))
    return affix_scores(network, tokenizer, lexicon, table["shape"].iloc[0], examples_for(network, table))


def examples_for(network, table):
    if isinstance(network, affix_models.ContextLstm):
        return affix_models.lstm_examples(tokenizer, table, gold(lexicon, table))
    return gap_examples(tokenizer, table)


def outcome(scores, table):
    """The table, with each row's `reciprocal` rank, and its right `answer` and its best `guess`."""
    labels = np.array(["".join(pair) for pair in candidates(lexicon, table["shape"].iloc[0])])
    right = gold(lexicon, table)
    return table.assign(
        reciprocal=reciprocal_ranks(scores, right), answer=labels[right], guess=labels[scores.argmax(1)]
    )


def mrr_of(table):
    return mrr(table["reciprocal"].to_numpy(), table)


def trained(network, taught, dev, test, recipe):
    """What the checkpoint that is best on dev makes of dev and test, and the weights that it learned."""

    def merit(checkpoint):
        return outcome(scores_of(checkpoint, dev), dev).groupby(["prefix", "suffix"])["reciprocal"].mean().mean()

    best = affix_models.best_checkpoint(network, examples_for(network, taught), recipe, merit)
    held_out = pd.concat([dev, test])
    learned = {name: weight.detach().cpu() for name, weight in best.named_parameters() if weight.requires_grad}
    return outcome(scores_of(best, held_out), held_out), learned


@functools.cache
def untrained(shape):
    """BERT+ before any training, which is BERT, with the top vectors at every mask in hand."""
    vectors = cached(affix_models.vectors_at_masks)(start.body, gap_examples(tokenizer, by_shape[shape]))
    return affix_models.HeadOnly(model, vectors)


RECIPES = {
    "DagoBERT": findings.sized(Recipe(1e-4, 1), Recipe(1e-4, 2, 32), Recipe(1e-5, 8, 16)),
    "BERT+": findings.sized(Recipe(1e-3, 1), Recipe(1e-3, 4, 64), Recipe(1e-4, 8, 16)),
    "LSTM": findings.sized(Recipe(3e-3, 1), Recipe(3e-3, 8, 64), Recipe(3e-3, 40, 64)),
}
MODELS = ("DagoBERT", "BERT+", "BERT", "LSTM", "random")


def run(name, shape, setting):
    taught, dev, test = (side_of(shape, setting, side) for side in SIDES)
    held_out, n_labels = pd.concat([dev, test]), len(candidates(lexicon, shape))
    seen = np.bincount(gold(lexicon, taught), minlength=n_labels) > 0
    if name == "random":
        shuffled = np.where(seen, np.random.default_rng(0).random((len(held_out), n_labels)), -np.inf)
        return outcome(shuffled, held_out), None
    if name == "BERT":
        return outcome(scores_of(untrained(shape), held_out), held_out), None
    if name == "LSTM":
        with seeded(0):
            network = affix_models.ContextLstm(model, seen).to(model.device)
    else:
        network = copy.deepcopy(start if name == "DagoBERT" else untrained(shape))
    return cached(trained)(network, taught, dev, test, RECIPES[name])


@functools.cache
def held_out_by(name, shape, setting):
    return run(name, shape, setting)[0]


def tested(name, shape, setting):
    return held_out_by(name, shape, setting).query(f"{setting} == 'test'")


def suggestions(networks, sentence, base):
    ranked = {
        shape: derive(network, tokenizer, lexicon, sentence, base, shape)[:5] for shape, network in networks.items()
    }
    return pd.DataFrame({shape: [f"{word} ({p:.2f})" for word, p in each.items()] for shape, each in ranked.items()})


def mean_of(estimates):
    return Estimate.stack(estimates).apply(lambda values: values.mean(0))


def claim(id, statement, measure, estimate, source):
    findings.claim(id, statement, measure, estimate, above(0), source=f"{PAPER}, {source}")


# %% [markdown]
# ## Derivation as a cloze task
#
# **Run this section live.** It takes a few seconds.
#
# The paper's **derivational classification layer** is BERT's masked language modelling (MLM) head, from the first
# chapter. We put the base in the sentence, with a `[MASK]` for each affix, and rank the affixes by their logits. There
# are three **conditions** (`shape` in the code and tables):
#
# | Condition | Input for *wear* | Ranked |
# |---|---|---|
# | P, a prefix | `[MASK] - wear` | 48 prefixes, as word-initial tokens |
# | S, a suffix | `wear [MASK]` | 44 suffixes, as `##` subword tokens |
# | PS, one of each | `[MASK] - wear [MASK]` | every pair, by the sum of the two log-probabilities |
#
# Spelling rules then join the parts. Type your own sentence, with `___` for the derivative, and your own base.

# %%
SENTENCE = "This jacket is so tight that it is ___."  # @param {type: "string"}
BASE = "wear"  # @param {type: "string"}
show_table(suggestions(dict.fromkeys(SHAPES, start), SENTENCE, BASE))

# %% [markdown]
# The numbers are probabilities within a column. To score a whole ranking, take the **reciprocal rank** of the affix
# that the writer used, the **gold** affix: 1 if it comes first, ½ if second, and 0 beyond tenth place.
#
# <!-- source: bertprobe.methods.affix_ranking.reciprocal_ranks -->
#
# A few affixes make up most of any corpus. So the paper's metric, macro-averaged **mean reciprocal rank** (macro MRR),
# first takes the mean over the sentences $D_a$ of each affix $a$, and then the mean over the affixes $A$:
#
# $$\text{MRR} = \frac{1}{|A|} \sum_{a \in A} \frac{1}{|D_a|} \sum_{i \in D_a} \frac{1}{\text{rank}_i}$$
#
# **Micro MRR** is the plain mean over sentences. It has less variance, and rewards predicting the frequent affixes.

# %% [markdown]
# ## A corpus of derivatives
#
# *This section takes a few seconds.*
#
# The authors' bases are the 20,000 or so whole words of BERT's vocabulary. Here a derivative is any other word that can
# be reduced to a base by stripping affixes and undoing a few spelling changes. So BERT has no token for any of them.
#
# <!-- source: bertprobe.methods.derivation.Lexicon.segment -->

# %%
words = ["unwearable", "stoppable", "clarification", "applicability", "impolitely", "singal", "extents", "spotify"]
show_table(pd.DataFrame({"word": words, "analysis": [str(lexicon.segment(word)) for word in words]}))

# %% [markdown]
# The last three are **false analyses**. The segmenter knows spelling and nothing else, so a typing error, an inflected
# form or a name passes as well as a real derivative. The authors' method has no guard against them, and nor has ours:
# they are noise that no model can be expected to predict.
#
# We run it over four million words of Reddit, or over your text, and keep sentences of 10 to 100 words. The text is
# unmoderated, so this page shows none of its sentences.

# %% tags=["hide-input"]
# @title Table
sizes = mining.with_splits(mined).groupby(["shape", "bin"], observed=True)["word"].agg(["nunique", "size"])
cells = sizes.apply(lambda row: f"{row['nunique']:,} in {row['size']:,}", axis=1).unstack(fill_value="none")
print("Derivatives, and the sentences that hold them, by how often the derivative occurs:")
show_table(cells.reindex(["P", "S", "PS"]).rename_axis(columns=None).reset_index())
types = mined.drop_duplicates("word")
print("Left out as too common:", (types["count"] > max(mining.BINS.values())).sum())
commonest = types.nlargest(40, "count").groupby("shape").head(6)
print("Among the commonest:", ", ".join(f"{word} ({lexicon.segment(word)})" for word in commonest["word"]))

# %% [markdown]
# There are two settings, each with 60/20/20 train, dev and test sets. **SHARED** splits the *sentences*, so a test
# derivative may have been in training, in another sentence. **SPLIT** splits the *bases*, so every test derivative is
# unseen.
#
# <!-- source: bertprobe.methods.mining.with_splits -->

# %% tags=["hide-input"]
# @title Table and measurements
rows = []
for setting in SETTINGS:
    taught, test = (data[data[setting] == side] for side in ("train", "test"))
    rows.append([setting, *(100 * test[column].isin(taught[column]).mean() for column in ("base", "word"))])
show_table(pd.DataFrame(rows, columns=["test sentences (%) with", "a base from training", "a word from training"]), 1)

statement, count = "Distinct derivatives found in the corpus.", Estimate.exact(len(types), len(mined))
findings.claim("corpus", statement, "Derivatives", count, source="our corpus")
spelled = [lexicon.spell(*parts).replace("-", "") for parts in types[["prefix", "base", "suffix"]].to_numpy()]
statement = "Derivatives that our spelling rules write as the corpus does, with its typing errors and its -ise."
findings.claim(
    "corpus-spelling", statement, "Percent", intervals.percentage(spelled == types["word"]), source="our rules"
)

# %% [markdown]
# ## Segmenting a base after a prefix
#
# *This section takes about a minute.*
#
# In *unallowed*, the base should be the word-internal token `##allowed`, which is not in the vocabulary. Few bases have
# such a token. The paper compares four segmentation methods, with no fine-tuning:
#
# - **HYP** inserts a hyphen, so that the base is word-initial again.
# - **INIT** simply keeps the word-initial token.
# - **TOK** tokenizes the base into the `##` tokens that exist.
# - **PROJ** projects the embedding of `allowed` into one for `##allowed`, by a linear map.
#
# The diagram applies all four to another word, *unafraid*, whose WordPieces cross the morpheme boundary.
#
# <!-- diagram: dagobert-segmentations -->
#
# With $e$ the token embedding, PROJ's map $W$ is fitted by least squares, on the strings $w$ that are in the
# vocabulary in both forms, word-initial and word-internal (inner):
#
# $$\min_W \sum_w \lVert e(w) \, W - e(\text{inner } w) \rVert^2$$

# %%
vocabulary = tokenizer.get_vocab()
both_forms = sorted(token for token in vocabulary if token.isalpha() and f"##{token}" in vocabulary)
projection = fit_projection(model, both_forms)
print(f"{len(both_forms):,} strings have both forms, of which {len(lexicon.bases.keys() & both_forms):,} are bases")

METHODS = ("HYP", "INIT", "TOK", "PROJ")
toy = pd.DataFrame([{"left": "that is", "right": ".", "shape": "P", "prefix": "un", "base": "allowed", "suffix": ""}])
for method in METHODS:
    (((row,), _, _),) = gap_examples(tokenizer, toy, method)
    print(f"{method:5}", *(tokenizer.id_to_token(token) or "(projected)" for token in row.tokens))

# %% [markdown]
# The authors' cleaning deletes hyphens, as ours does. So where the writer typed *anti-war*, HYP only puts back what was
# there. As a control, we also score the words that were written solid, with no hyphen.
#
# **Claims.** On the SHARED test set, HYP's macro MRR minus that of the best other method is above 0. So it is on the
# words that had no hyphen. A claim is *reproduced* if its whole 95% interval obeys its rule, *differs* if none of it
# does, and is otherwise *inconclusive*. All the intervals of MRR are over bases. The cards write "A minus B" as "A less
# B".


# %%
def segmented(model, projection, method, table):
    network = with_projection(model, projection) if method == "PROJ" else MaskedWords(model)
    return outcome(affix_scores(network, tokenizer, lexicon, "P", gap_examples(tokenizer, table, method)), table)


test = side_of("P", "SHARED", "test")
results = {method: cached(segmented)(model, projection, method, test) for method in METHODS}

# %% tags=["hide-input"]
# @title Figure and verdicts
is_solid = test["written"] == test["word"]
parts = {"all": is_solid | True, "written solid": is_solid, "written with a hyphen": ~is_solid}
macro = {part: {name: mrr_of(table[kept])[0] for name, table in results.items()} for part, kept in parts.items()}
figure, (ax,) = panels(height=3)
for (part, rows), shift, marker in zip(macro.items(), (-0.22, 0, 0.22), "os^", strict=True):
    interval_rows(ax, rows, shift, marker=marker, label=part)
ax.set(xlabel="Macro MRR, with no training", ylabel="Input", xlim=(0, None))
shared_legend(figure)
show(figure, "Macro MRR of the four ways to write a base, on all words and on those written with and without a hyphen.")

statements = {
    ("segmentation", "all"): "A hyphen is the best way to give BERT a base after a prefix.",
    ("segmentation-solid", "written solid"): "The hyphen is best even for words that were written without one.",
}
for (name, part), statement in statements.items():
    hyphen, *others = macro[part].values()
    lead = hyphen - Estimate.stack(others).apply(np.max)
    claim(name, statement, "Macro MRR, HYP less the next best", lead, "on segmentation")

# %% [markdown]
# Here we differ from the paper. HYP wins only where the writer typed a hyphen. On the rest, and overall, TOK is far
# ahead. The likely reason is our corpus. Most of its derivatives are ordinary words, which BERT met in pre-training as
# a word-initial token and some `##` tokens, and TOK often gives it that very tokenization. The paper's derivatives are
# far rarer, so this does not refute it. We keep HYP below, as the paper does, so that the models stay comparable with
# theirs.

# %% [markdown]
# ## DagoBERT and four baselines
#
# *This section takes about thirteen minutes.*
#
# | Model | What is trained |
# |---|---|
# | **DagoBERT** | The encoder and the MLM head |
# | **BERT+** | The MLM head alone, on a frozen encoder |
# | **BERT** | Nothing: the pre-trained model ("no training" in the cards) |
# | **LSTM** | Three BiLSTMs from scratch: over the left context, the right context, and the base's characters |
# | **random** | Nothing. It shuffles the affixes that were in training. |
#
# The BERT models are trained as in pre-training, by cross-entropy over the whole vocabulary at each `[MASK]`. Each
# condition and setting gets its own model, and we keep the checkpoint with the best macro MRR on dev.
#
# <!-- source: bertprobe.methods.affix_models.ContextLstm.forward -->
#
# **Claims.** We take the mean of the macro MRR for P and for S, as PS has too few examples of each pair to decide
# anything. In each setting these differences are above 0: DagoBERT minus BERT+, BERT+ minus BERT, and DagoBERT minus
# the LSTM. Under SPLIT, BERT minus the LSTM is above 0. And to show that the LSTM learns at all, under SHARED its score
# minus random's is above 0. Each model is trained with one seed, which the intervals do not cover.

# %%
scores = {
    (name, shape, setting): mrr_of(tested(name, shape, setting))
    for shape in SHAPES
    for setting in SETTINGS
    for name in MODELS
}

# %% tags=["hide-input"]
# @title Figure
figure, axes = panels(len(SHAPES), rows=2, height=2.4, sharex=True, sharey=True)
for ax, (setting, shape) in zip(axes, [(setting, shape) for setting in SETTINGS for shape in SHAPES], strict=True):
    for index, (label, shift, marker) in enumerate([("macro", -0.15, "o"), ("micro", 0.15, "s")]):
        rows = {name: scores[name, shape, setting][index] for name in MODELS}
        interval_rows(ax, rows, shift, marker=marker, markersize=4, label=label)
    recalled = hofmann.RECALLED_MRR[setting, shape]
    ax.plot(recalled, np.arange(4) - 0.15, "|", color="0.25", ms=9, label="the paper's macro (recalled, unverified)")
    ax.set(title=f"{shape}, {setting}", xlim=(0, 1), xlabel="MRR" if setting == "SPLIT" else "")
    ax.set_ylabel("Model" if shape == "P" else "")
shared_legend(figure)
show(figure, "Macro and micro MRR of the five models, for each shape, under SHARED and under SPLIT.")

# %% tags=["hide-input"]
# @title Table and verdicts
table = pd.Series({key: f"{each.value[0]:.2f} / {each.value[1]:.2f}" for key, each in scores.items()}).unstack([2, 1])
table.columns = [f"{shape}, {setting}" for setting, shape in table.columns]
show_table(table.reindex(MODELS).reset_index(names="macro / micro"))

comparisons = [
    (setting, statement, first, second)
    for setting in SETTINGS
    for statement, first, second in [
        ("Fine-tuning BERT beats training its head alone", "DagoBERT", "BERT+"),
        ("Training the head beats no training", "BERT+", "BERT"),
        ("DagoBERT beats the LSTM", "DagoBERT", "LSTM"),
    ]
]
comparisons += [("SPLIT", "BERT with no training beats the LSTM", "BERT", "LSTM")]
comparisons += [("SHARED", "The LSTM beats a random ranking", "LSTM", "random")]
for setting, statement, first, second in comparisons:
    gain = mean_of([(scores[first, shape, setting] - scores[second, shape, setting])[0] for shape in ("P", "S")])
    name = f"models-{setting}-{first}-{second}".lower().replace("+", "plus")
    claim(name, f"{statement}, under {setting}.", f"Macro MRR, {first} less {second}", gain, "main results")

# %% [markdown]
# Under SHARED, for P and S, the order is the paper's: the more of BERT that is fine-tuned, the better. Even the LSTM
# does well there, as most test words were in its training set. The second exercise shows that a look-up table does too.
#
# SPLIT is the test of generalisation. The LSTM loses more than half of its macro MRR, and BERT with no fine-tuning is
# far ahead of it. Fine-tuning adds little. It raises micro MRR for prefixes, by teaching which ones are common, but on
# the macro mean the head alone gains nothing, and may lose a little: that *differs* is marginal, comes from one seed
# and one learning rate, and refutes nothing. That loss also accounts for about half of DagoBERT's lead over BERT+.
# DagoBERT is ahead of BERT only for prefixes. With so few examples, and three layers to train, we would not expect the
# paper's gains. PS has too little data to rank the BERT models.
#
# Here is DagoBERT on a sentence of your own.

# %%
SENTENCE = "This jacket is so tight that it is ___."  # @param {type: "string"}
BASE = "wear"  # @param {type: "string"}
dagobert = {shape: copy.deepcopy(start) for shape in SHAPES}
for shape, network in dagobert.items():
    network.load_state_dict(run("DagoBERT", shape, "SPLIT")[1], strict=False)
show_table(suggestions(dagobert, SENTENCE, BASE))
del dagobert, network

# %% [markdown]
# ## Effects of affix type and frequency
#
# *This section takes seconds after the last one, and about seven minutes alone.*
#
# A suffix often sets the part of speech, which the sentence gives away: after *is so*, an adjective. A prefix mostly
# changes the meaning, and *pre-war*, *post-war* and *anti-war* fit the same frame.
#
# Frequency should matter for a duller reason. Under SHARED, a frequent word has been in training many times. Under
# SPLIT it never has, though BERT may have met it in pre-training.
#
# Frequent words have only the common affixes, which are easier. So we compare three frequency bins on the affixes that
# occur in all three, and pool dev and test to have enough of them.
#
# **Claims**, all on DagoBERT's macro MRR. Under SPLIT, S minus P is above 0. Under SHARED, the top frequency bin minus
# the words that occur once is above 0, as a mean of P and S. And that difference minus the same difference under SPLIT
# is above 0.


# %%
def by_bin(name, setting):
    curves = []
    for shape in ("P", "S"):
        table = held_out_by(name, shape, setting)
        table = table[table.groupby("answer")["bin"].transform("nunique") == len(mining.BINS)]
        curves.append([mrr(table["reciprocal"].where(table["bin"] == bin), table)[0] for bin in mining.BINS])
    return [mean_of(both) for both in zip(*curves, strict=True)]


curves = {(name, setting): by_bin(name, setting) for setting in SETTINGS for name in ("DagoBERT", "BERT")}

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, axes = panels(2, height=3, sharey=True)
for ax, setting in zip(axes, SETTINGS, strict=True):
    for name, marker in {"DagoBERT": "o", "BERT": "s"}.items():
        figures.layer_curve(ax, Estimate.stack(curves[name, setting]), marker=marker, label=name)
    ax.set(title=setting, xticks=range(3), xticklabels=list(mining.BINS), xlabel="The derivative occurs", ylim=(0, 1))
axes[0].set_ylabel("Macro MRR, mean of P and S")
shared_legend(figure)
show(figure, "Macro MRR against the derivative's frequency, for DagoBERT and BERT, under SHARED and under SPLIT.")

prefixes, suffixes = (mrr_of(tested("DagoBERT", shape, "SPLIT"))[0] for shape in ("P", "S"))
claim("suffixes", "Suffixes are easier than prefixes.", "Macro MRR, S less P", suffixes - prefixes, "main results")
shared, split = (curves["DagoBERT", setting][-1] - curves["DagoBERT", setting][0] for setting in SETTINGS)
statement = "Under SHARED, frequent derivatives are easier."
claim("frequency-shared", statement, "Macro MRR, top bin less once", shared, "main results")
statement = "Frequency helps less under SPLIT, where nothing can be memorised."
claim("frequency-gap", statement, "That gap under SHARED, less under SPLIT", shared - split, "main results")
statement = "What is left of the advantage of frequency under SPLIT."
findings.claim("frequency-split", statement, "Macro MRR, top bin less once", split, source=f"{PAPER}, main results")

# %% [markdown]
# Suffixes are much easier, but the input format confounds this. A base followed by a `##` token is often just how
# WordPiece tokenizes the word, while a prefix with a hyphen is not.
#
# Frequent words are easier, but not only under SHARED. There the rise is steep, and is mostly memorisation of our
# training set: a look-up table would pass both frequency rules. Under SPLIT about a third of the rise remains. BERT
# with no fine-tuning shows a similar slope, so that part is probably memorisation too, from pre-training.

# %% [markdown]
# ## Affix confusions
#
# *This section takes seconds after "DagoBERT and four baselines", and about six minutes alone.*
#
# A model's errors show which affixes it treats as similar. Row $a$ of the **confusion matrix** gives the distribution
# of DagoBERT's top predictions ("first guesses") when the gold affix is $a$. We use SPLIT's dev and test sets together,
# count each derivative once however many sentences it has, and leave out the affixes that have under five derivatives
# there.

# %%
GROUPS = {"P": hofmann.PREFIX_MEANINGS, "S": hofmann.SUFFIX_CLASSES}


def weighted(table):
    return table.assign(weight=1 / table.groupby("word")["word"].transform("size"))


guesses, matrices, graphs = {}, {}, {}
for shape, groups in GROUPS.items():
    guesses[shape] = weighted(held_out_by("DagoBERT", shape, "SPLIT"))
    n_words = guesses[shape].groupby("answer")["word"].nunique()
    enough = [affix for affix in hofmann.group_of(groups) if n_words.get(affix, 0) >= min(5, n_words.max())]
    matrices[shape] = confusion.confusion_matrix(guesses[shape], enough)
    graphs[shape] = confusion.confusion_graph(matrices[shape])

# %% tags=["hide-input"]
# @title Figure
figure, axes = panels(2, height=4.6)
for ax, (shape, matrix) in zip(axes, matrices.items(), strict=True):
    bar = {"cbar": shape == "S", "cbar_kws": {"label": "Share of the row", "shrink": 0.6}}
    sns.heatmap(matrix, vmin=0, vmax=0.5, cmap="Blues", xticklabels=True, yticklabels=True, ax=ax, **bar)
    group = matrix.index.map(hofmann.group_of(GROUPS[shape]))
    for edge in np.flatnonzero(group[1:] != group[:-1]) + 1:
        ax.axhline(edge, color="0.5", linewidth=0.6), ax.axvline(edge, color="0.5", linewidth=0.6)
    ax.set(title={"P": "Prefixes", "S": "Suffixes"}[shape], xlabel="First guess", ylabel="Right affix")
    ax.tick_params(labelsize=7.5, pad=0)
show(figure, "DagoBERT's confusion matrices for prefixes and suffixes, with lines between groups of like affixes.")

# %% [markdown]
# Now join two affixes if either is taken for the other more than 8% of the time, and cluster that graph by the
# **Girvan-Newman algorithm**, which repeatedly removes the edge that the most shortest paths cross.
#
# <!-- source: bertprobe.methods.confusion.clusters -->
#
# In the figure, each ring is one cluster, and each colour one of our groups: meanings for prefixes, and the part of
# speech formed for suffixes. The groups are model-labelled, and were fixed before the run. The clustering does not see
# them.

# %% tags=["hide-input"]
# @title Figure
figure, axes = panels(2, height=5.4)
for ax, (shape, graph) in zip(axes, graphs.items(), strict=True):
    figures.cluster_rings(ax, graph, confusion.clusters(graph), hofmann.group_of(GROUPS[shape]))
    ax.set_title({"P": "Prefixes, by meaning", "S": "Suffixes, by the word that they make"}[shape])
show(figure, "The confusion graphs, with each Girvan-Newman cluster as a ring, and affixes coloured by group.")

# %% [markdown]
# Any clustering invites a story. So we count: what fraction of the errors stay in the gold affix's group, and what
# fraction would if the same wrong predictions were assigned at random ("blind")?
#
# BERT with no fine-tuning has another kind of error: it overpredicts a few affixes, its "favourites" in the table. We
# find the three prefixes and three suffixes that it overpredicts most on dev, and measure them on test.
#
# **Claims.** For suffixes and for prefixes, the fraction of errors within the group minus the random fraction is
# above 0. The favourites are a larger fraction of the predictions than of the gold affixes. Any model overpredicts
# something, so the claim is that BERT's excess, minus the random baseline's, is above 0. That rule is weak, as a
# constant prediction would pass it.


# %% tags=["hide-input"]
# @title Table and verdicts
def favourites_of(name, shape):
    """Their shares of the guesses and of the answers on test, and the excess of the first over the second."""
    dev, test = (weighted(held_out_by(name, shape, "SPLIT").query(f"SPLIT == '{side}'")) for side in ("dev", "test"))
    guessed, wanted = (dev.groupby(column)["weight"].sum() for column in ("guess", "answer"))
    favourites = guessed.sub(wanted, fill_value=0).nlargest(3).index
    hits = test[["guess", "answer"]].isin(favourites).mul(test["weight"], axis=0).groupby(test["base"]).sum()
    sizes = test.groupby("base")["weight"].sum()
    return favourites, intervals.mean(100 * hits.div(sizes, axis=0), sizes)


rows, excess = [], {}
for name in ("BERT", "DagoBERT", "random"):
    for shape, mark in {"P": "{}-", "S": "-{}"}.items():
        favourites, shares = favourites_of(name, shape)
        rows.append([name, ", ".join(map(mark.format, favourites)), *shares.value])
        excess[name, shape] = shares[0] - shares[1]
show_table(pd.DataFrame(rows, columns=["model", "favourites", "of its guesses (%)", "of the answers (%)"]), digits=1)
gain = mean_of([excess["BERT", shape] - excess["random", shape] for shape in GROUPS])
statement = "With no training, BERT overpredicts a few affixes."
claim("confusion-favourites", statement, "Points of excess, less a random guesser's", gain, "on confusions")

for shape, (name, kind) in {"S": ("suffixes", "part of speech"), "P": ("prefixes", "meaning")}.items():
    shares = confusion.errors_within_groups(guesses[shape], hofmann.group_of(GROUPS[shape]))
    statement, excess = f"Confusions between {name} follow {kind}.", shares[0] - shares[1]
    claim(f"confusion-{name}", statement, "Points of errors in the group, above blind", excess, "on confusions")

# %% [markdown]
# Suffix errors follow the part of speech well beyond chance. The small rings are easy to read: *-ness*, *-ity* and
# *-ism* all make abstract nouns, and *-ite*, *-ian* and *-ling* all make people. The larger rings are mixed, as a
# common suffix such as *-er* or *-y* attracts wrong predictions from everywhere.
#
# For prefixes, meaning counts too, but much less. There are telling pairs, such as *pro-* with *anti-* and *super-*
# with *mini-*: opposites fit the same sentence. But the largest ring is simply everything that gets taken for *un-*,
# *in-* or *re-*.
#
# BERT with no fine-tuning leans hard on a few prefixes, led by *non-*, which is often written with a hyphen. Its bias
# among suffixes is mild.

# %% [markdown]
# ## Productivity
#
# *This section takes seconds after "DagoBERT and four baselines", and about six minutes alone.*
#
# *-ness* makes new words every day, and *-dom* hardly ever. A usual measure of an affix's **productivity** is its
# number of **hapaxes**: derivatives that occur just once in the corpus, many of them made up on the spot.
#
# The paper finds that productive affixes are predicted better. For DagoBERT that may only mean that it had more
# examples of them. BERT with no fine-tuning had none of ours, so it is the cleaner test, and can be scored on every
# hapax. For DagoBERT there are too few held-out hapaxes, so we use all of SPLIT's held-out derivatives.
#
# Are productive affixes also the ones predicted wrongly? For DagoBERT they are almost bound to be, as it learns to
# predict what was frequent in training. So we measure that, and make the claim for BERT.
#
# **Claims.** Over the affixes with at least five such derivatives, Spearman's correlation between hapaxes and MRR is
# above 0, for each model. So is that between hapaxes and how often the affix is BERT's wrong top prediction. These
# intervals are over affixes.


# %%
def by_affix(name, shape):
    if name == "BERT":
        table = outcome(scores_of(untrained(shape), by_shape[shape]), by_shape[shape]).query("count == 1")
    else:
        table = held_out_by(name, shape, "SPLIT")
    words = table.groupby(["answer", "word"])["reciprocal"].mean().groupby("answer").agg(["mean", "size"])
    once = mined[(mined["shape"] == shape) & (mined["count"] == 1)]
    wrong = table.assign(weight=1 / table["count"]).query("guess != answer").groupby("guess")["weight"].sum()
    columns = {"MRR": words["mean"], "hapaxes": (once["prefix"] + once["suffix"]).value_counts(), "wrong": wrong}
    result = pd.DataFrame(columns).fillna(0).loc[words.index[words["size"] >= min(5, words["size"].median())]]
    return result.rename(index=("{}-" if shape == "P" else "-{}").format).assign(shape=shape)


affixes = {name: pd.concat(by_affix(name, shape) for shape in ("P", "S")) for name in ("BERT", "DagoBERT")}

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, axes = panels(2, rows=2, height=2.6)
views = [(name, column) for column in ("MRR", "wrong") for name in affixes]
for ax, (name, column) in zip(axes, views, strict=True):
    for shape, label, marker, colour in zip("PS", ("prefixes", "suffixes"), "os", PALETTE, strict=False):
        table = affixes[name][affixes[name]["shape"] == shape]
        ax.scatter(table["hapaxes"], table[column], 14, marker=marker, color=colour, label=label)
        for affix, row in table.nlargest(2, "hapaxes").iterrows():
            ax.annotate(affix, (row["hapaxes"], row[column]), (-4, 3), textcoords="offset points", ha="right", size=8)
    ax.set_xscale("symlog", linthresh=3)
    ax.set(title=name, xlabel="Hapaxes", ylabel={"wrong": "Wrong first guesses"}.get(column, column))
    ax.set_xticks([1, 10, 100], ["1", "10", "100"])
shared_legend(figure)
show(figure, "Each affix's MRR under BERT and DagoBERT, and how often it is wrongly guessed, against its hapaxes.")

for name, column in views:
    rho = intervals.correlation(affixes[name]["hapaxes"].rank(), affixes[name][column].rank())
    verb = "predicts productive affixes better" if column == "MRR" else "wrongly guesses productive affixes more often"
    rule, source = None if (name, column) == views[-1] else above(0), f"{PAPER}, on productivity"
    measure = "Spearman's correlation with hapaxes"
    findings.claim(f"productivity-{name}-{column}".lower(), f"{name} {verb}.", measure, rho, rule, source=source)

# %% [markdown]
# Productive affixes are predicted somewhat better, with or without fine-tuning on our corpus. They are also, much more
# reliably, the ones predicted wrongly. One bias would explain both: when uncertain, the model predicts an affix that
# forms many words. That is a sensible prior, and it means that a high MRR for a productive affix is weak evidence that
# the model understands it.

# %% [markdown]
# ## WordPiece against morphological segmentation
#
# *This section takes about three minutes.*
#
# So far we have segmented each word at its morphemes. Left to itself, WordPiece greedily takes the longest token that
# matches, and that need not be a morpheme.

# %%
words = [("un", "allowed"), ("super", "bizarre"), ("anti", "slavery"), ("de", "clutter"), ("re", "imagine")]
rows = [[" ".join(tokenizer.encode(joint.join(word)).tokens[1:-1]) for joint in ("", "-")] for word in words]
show_table(pd.DataFrame(rows, columns=["WordPiece", "morphological"]))

# %% [markdown]
# To see whether that matters, train a **well-formedness** classifier to tell an attested derivative from the same base
# with another prefix, in the same sentence. Give it each of the two segmentations, with BERT frozen or fine-tuned. The
# bases are SPLIT, and we keep one sentence for each derivative. A swapped prefix can make a perfectly good word, so
# nothing will reach 100%.
#
# <!-- source: bertprobe.methods.wellformed.Judge -->
#
# **Claims.** Accuracy with morphological input minus that with WordPiece is above 0, frozen and fine-tuned. The worst
# of the four classifiers, minus the 50% of chance, is above 0.


# %%
def judged(body, learns, morphological, taught, test, recipe):
    """For each test sentence, the share of its two versions that are judged rightly."""
    with seeded(recipe.seed):
        network = Judge(copy.deepcopy(body).requires_grad_(learns)).to(model.device)
    train(network, Judgements(tokenizer, taught, morphological), recipe)
    real, false = np.concatenate(predict(network, Judgements(tokenizer, test, morphological)(0))).reshape(2, -1)
    return np.mean([real > 0, false <= 0], axis=0)


taught, test = (side_of("P", "SPLIT", side).drop_duplicates("word") for side in ("train", "test"))
body, epochs, accuracy = Pretrained(model, FROZEN), findings.sized(1, 2, 8), {}
for mode, rate in {"frozen": 3e-3, "fine-tuned": findings.sized(1e-4, 1e-4, 1e-5)}.items():
    for name in ("morphological", "WordPiece"):
        hits = cached(judged)(body, mode != "frozen", name != "WordPiece", taught, test, Recipe(rate, epochs, 32))
        by_base = pd.Series(hits).groupby(test["base"].to_numpy())
        accuracy[mode, name] = intervals.percentage(by_base.mean(), by_base.size())

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=2.2)
for name, shift, marker in [("morphological", -0.13, "o"), ("WordPiece", 0.13, "s")]:
    interval_rows(
        ax, {mode: accuracy[mode, name] for mode in ("frozen", "fine-tuned")}, shift, marker=marker, label=name
    )
ax.axvline(50, color="0.4", linestyle=":", label="chance")
ax.set(xlabel="Accuracy (%)", ylabel="BERT")
shared_legend(figure)
show(figure, "Accuracy of the well-formedness classifier with each kind of input, frozen and fine-tuned.")

for mode in ("frozen", "fine-tuned"):
    gain = accuracy[mode, "morphological"] - accuracy[mode, "WordPiece"]
    statement = f"With BERT {mode}, morphological input beats WordPiece."
    claim(f"wellformed-{mode}", statement, "Points of accuracy", gain, "on well-formedness")
worst = min(accuracy.values(), key=lambda each: each.value) - 50
claim(
    "wellformed-chance",
    "All four classifiers beat chance.",
    "Points above 50, for the worst",
    worst,
    "on well-formedness",
)

# %% [markdown]
# All four classifiers beat chance, and fine-tuning helps. But both comparisons of the segmentations are *inconclusive*.
# With one seed, the intervals allow a gain or a loss of a few points, so this does not show that WordPiece is harmless.
# Our words may also favour it, as they favoured TOK. A real word that BERT has met looks familiar in its WordPieces,
# and an invented one does not. That cue would be missing for the paper's much rarer words.

# %% [markdown]
# ## Critiques and questions
#
# Only the affix that the writer used counts as correct, though *un-* and *non-* may both fit. SPLIT keeps base
# *strings* apart, so *watch* and *watched* can fall in different splits. And a word that is rare in our corpus need not
# be new to BERT: once in four million words is often an ordinary word. The authors'
# [follow-up (2021)](https://aclanthology.org/2021.acl-long.279/) turns from form to meaning, and finds that segmenting
# words at their morphemes helps there too.
#
# **Where we depart from the paper.** Our corpus is thousands of times smaller, and is not filtered by language or by
# the neighbouring sentences. So we pool their seven frequency bins into three, and train one model on all the bins
# together. Each model has one learning rate, fixed in advance, with warm-up and decay, and one run: the intervals do
# not cover the seed, and understate the noise of an affix with only one or two bases. At `standard` the contexts are
# cropped, the lowest nine layers are frozen, and training is short. BERT+ learns from cached hidden states, so without
# the encoder's dropout. The LSTM reads BERT's embeddings in place of GloVe's, and its last states are read before the
# padding, where the authors' code, as we read it, takes them after it. The confusion graph's threshold is recalled, not
# checked, and decides no verdict.
#
# **For a group.**
#
# 1. Which setting, SHARED or SPLIT, tests whether BERT can generate a new derivative? What is the other one good for?
# 2. BERT with no fine-tuning has never been told what a prefix is. Where in ordinary text could it have learned to fill
#    `[MASK] - war`?
# 3. Morphological input also hands the classifier the base as a whole word. Where it gains, as in the paper, is that
#    about morphology, or about vocabulary? Design a control.
# 4. Korean or Turkish words carry many more affixes than English ones. What would have to change in this set-up?

# %% [markdown]
# ## Exercises
#
# **1. A wug test.** Children who have never heard of *wugging* know that someone who does it is a *wugger*. Does BERT?
# Invent a base, and write sentences that call for a person, an adjective and an adverb.

# %% tags=["solution"]
# @title Solution
sentences = ["He is a professional ___.", "These old pipes are no longer ___.", "She walked ___ across the room."]
for sentence in sentences:
    print(sentence, list(derive(start, tokenizer, lexicon, sentence, "blick", "S").index[:3]))

# %% [markdown]
# **2. How far does a look-up table go?** Under SHARED, rank the suffixes by how often each came with this base in
# training, and break ties by how common the suffix is. Use no context and no network. Then try the same under SPLIT.

# %% tags=["solution"]
# @title Solution
for setting in SETTINGS:
    taught, test = (side_of("S", setting, side) for side in ("train", "test"))
    counts = pd.crosstab(taught["base"], taught["suffix"]).reindex(columns=lexicon.suffixes, fill_value=0)
    looked_up = counts.reindex(test["base"], fill_value=0) + counts.sum() / len(taught)
    macro, micro = mrr_of(outcome(looked_up.to_numpy(), test)).value
    print(f"{setting}: macro MRR {macro:.2f}, micro {micro:.2f}")

# %% [markdown]
# **3. How much comes from the sentence?** Score BERT on some suffixes with their context, and then with the base alone.

# %% tags=["solution"]
# @title Solution
test = side_of("S", "SPLIT", "test").drop_duplicates("word")[:400]
for name, table in {"in context": test, "alone": test.assign(left="", right=".")}.items():
    print(f"{name}: micro MRR {mrr_of(outcome(cached(scores_of)(start, table), table))[1]}")

# %% [markdown]
# ## Saving the results
#
# The last cell writes the verdicts to the results file, from which the scorecard is built.

# %%
findings.save(reused_steps())

# %% [markdown] tags=["slides"]
# slide: The paper's answer
# points: The paper's answer ...
#
# slide: Derivation as a cloze task
# diagram: dagobert
# text: The paper's derivational ... We put the base
# text: | Condition
#
# slide: The metric
# text: To score a whole ranking
# text: A few affixes make up ... \text{MRR}
#
# slide: Data, and two settings
# table: test sentences (%)
# text: There are two settings ...
# text: The authors' 124 million ...
#
# slide: Segmenting a base after a prefix
# diagram: dagobert-segmentations
# text: In unallowed ... - PROJ
#
# slide: Which segmentation is best?
# figure: Macro MRR of the four
# text: HYP wins only ... On the rest
# text: The paper's derivatives are far rarer
# claims: segmentation
#
# slide: DagoBERT and four baselines
# text: | Model
# text: Each condition and setting
#
# slide: The five models compared
# figure: Macro and micro MRR
# text: SPLIT is the test ... Fine-tuning adds little
# claims: models-split-dagobert-lstm models-split-bert-lstm
#
# slide: Frequency and memorisation
# figure: Macro MRR against
# text: Frequent words are easier, but ... Under SPLIT about
# claims: frequency-shared
#
# slide: Affix confusions
# figure: The confusion graphs
# text: In the figure, each ring
# claims: confusion-suffixes confusion-prefixes
#
# slide: Productivity
# figure: Each affix's MRR
# text: A usual measure of an
# claims: productivity-bert-mrr productivity-bert-wrong
#
# slide: WordPiece against morphological segmentation
# table: WordPiece morphological
# text: Left to itself
# text: To see whether that matters ... Give it each
#
# slide: Does WordPiece hurt?
# figure: Accuracy of the well-formedness
# text: All four classifiers beat ... With one seed
# claims: wellformed-frozen wellformed-fine-tuned
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: Only the affix that ...
#
# slide: Discussion
# text: 1. Which setting ...
