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
# # Heads: attention analysis and pruning (Clark et al. 2019, Michel et al. 2019)
#
# BERT-base has 144 attention heads, each of which decides for every token which other tokens to attend to. Nobody told
# them what to do. What patterns did they learn, and are they all needed?
#
# **The papers' answer.** [Clark et al. (2019)](https://arxiv.org/abs/1906.04341) found that some heads have simple
# surface patterns, and a few track single syntactic relations. [Michel et al. (2019)](https://arxiv.org/abs/1905.10650)
# found that many can be pruned. And [Press et al. (2020)](https://aclanthology.org/2020.acl-main.270/) found that even
# the standard order of the sublayers is not the best one.
#
# **Our answer.** The surface patterns and the syntactic heads are there, and the very heads that the paper names still
# work on another treebank. Pruning by importance beats pruning at random, but our test set is too small to decide
# whether 40% of the heads can go at little cost. In our tiny models, a sandwich order cannot be distinguished from the
# standard one, though an inverted sandwich is clearly worse.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** 어텐션 헤드는 무엇에 주목하며, 그 헤드가 모두 필요할까요?
#
# **방법.** 헤드별 어텐션 패턴을 재고, 가장 크게 주목한 단어를 지배소로 보아 의존 관계를 예측합니다. 그래디언트로 구한
# 중요도 순서로 헤드를 가지치기하고, 작은 언어 모델에서 서브레이어의 순서를 바꿔 봅니다.
#
# **결과.** 바로 앞뒤 토큰이나 `[SEP]`에 주목하는 헤드가 있고, 논문이 지목한 통사 헤드는 다른 트리뱅크에서도 작동합니다.
# 중요도 순 가지치기는 무작위보다 낫습니다. 헤드의 40%를 거의 손실 없이 제거할 수 있는지와 샌드위치 순서에 이득이
# 있는지는 이 규모에서 판정하지 못했습니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram recalls what one head computes. This chapter studies its attention weights: here, how much "bank" draws on
# each token.
#
# <!-- diagram: self-attention -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on one CPU core that has
# bfloat16. Costly steps are cached on disk. On this page, layers and heads count from 1.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data, and `full` on all that we hold, with more seeds.
# - `MODEL`: a model of your own. Any encoder or decoder can replace the default in the section on attention patterns,
#   an encoder in the one on syntax, and a sentence classifier in the one on pruning.

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]
MODEL = ""  # @param {type: "string"}

# %% tags=["hide-cell"]
# @title Imports
import itertools

import numpy as np
import pandas as pd
import seaborn as sns

import bertprobe as bp
from bertprobe.data.glue import CLASSES, read_glue
from bertprobe.data.treebanks import read_dependencies
from bertprobe.data.wikitext import read_plain_articles, read_wikitext
from bertprobe.methods import pretraining, pruning, sandwich
from bertprobe.methods.asking import classify
from bertprobe.methods.classification import text_examples
from bertprobe.methods.heads import HABITS, attention_map, habits, parents_found
from bertprobe.models.cache import cached, reused_steps
from bertprobe.models.gating import head_grid, switched_off
from bertprobe.models.kinds import suiting
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below
from bertprobe.report.figures import PAPER_MARK, interval_rows, panels, shared_legend, show
from bertprobe.report.intervals import Estimate, percentage
from bertprobe.training.loop import Recipe, seeded, train
from bertprobe.training.ready import Ready

figures.use_style()

# %%
BERT, CLARK = "google-bert/bert-base-uncased", "Clark et al. 2019"
findings = Findings("heads", SCALE, as_published=False)
model = findings.uses(bp.load(MODEL or BERT))
print(model)


def claim(id, statement, measure, estimate, source, rule=None):
    findings.claim(id, statement, measure, estimate, rule or above(0), source=source)


# %% [markdown]
# ## Attention patterns
#
# **Run this section live.** It takes about half a minute.
#
# For each token $i$, a head compares that token's *query* with the *key* of every token $j$, and turns the results into
# **attention weights** that sum to 1:
#
# $$a_{ij} = \text{softmax}_j \left( q_i \cdot k_j / \sqrt{d} \right)$$
#
# A word can have several subword tokens. So we sum the attention *to* a word's tokens, and average the attention *from*
# them, which keeps each row's sum at 1. In the **attention map**, each row is a query and each column a key. Pick a
# layer and a head: in BERT, try layer 3 with head 1, and layer 8 with head 10.

# %%
SENTENCE = "The old farmer quickly sold his horse to a neighbour."  # @param {type: "string"}
picture = attention_map(model, SENTENCE)
picture if MODEL else picture.at(layer=8, head=10)

# %% [markdown]
# Many heads do the same thing in any sentence. We measure four such surface patterns (`habits` in the code) on passages
# of Wikipedia: attention to the previous token, to the next, to the first (`[CLS]`) and to the last (`[SEP]`). We also
# measure how broadly a head attends, by the **entropy** of its weights. That is 0 if it attends to one token, and
# $\log n$ if it attends to $n$ tokens equally.
#
# <!-- source: bertprobe.methods.heads.habits -->
#
# **Claims.** Some head gives over half of its attention to the next token, and some head to the previous one. Layers 6
# to 10 of 12 together give over half of theirs to the last token. The first layer's entropy minus that of the next
# broadest is above 0. A claim is *reproduced* if its whole 95% interval obeys its rule, *differs* if none of it does,
# and is otherwise *inconclusive*. Intervals are over passages, each from its own article. The cards and figures write
# "A minus B" as "A less B".

# %%
articles = [text for split in ("valid", "test") for text in read_plain_articles(split)][: findings.sized(3, None, None)]
passages = [" ".join(text.split()[:100]).rpartition(". ")[0] + "." for text in articles]
measured = intervals.mean(cached(habits)(model, model.encode(passages, "sentence")))
habit = {name: measured[at] for at, name in enumerate(HABITS)}

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, axes = panels(2, rows=2, height=2.3, sharex=True)
titles = {
    "previous": "To the previous token",
    "next": "To the next token",
    "last": "To the last token",
    "entropy": "Breadth",
}
n_layers, n_heads = head_grid(model)
for ax, (name, title) in zip(axes, titles.items(), strict=True):
    layers = np.arange(1, n_layers + 1)
    ax.plot(np.repeat(layers, n_heads), habit[name].value.ravel(), "o", markersize=3, alpha=0.6, label="one head")
    figures.layer_curve(ax, habit[name].apply(lambda values: values.mean(1)), layers, label="the layer's mean")
    ax.set(title=title, ylabel="Entropy" if name == "entropy" else "Share of attention")
    ax.set_xlabel("Layer" if ax in axes[2:] else "")
shared_legend(figure)
show(figure, "For each head, by layer: attention to the previous, next and last token, and the entropy of attention.")

for name in ("next", "previous"):
    print(
        f"Heads that give over half to the {name} token:",
        *(f"{layer}-{head}" for layer, head in np.argwhere(habit[name].value > 0.5) + 1),
    )
for name in ("previous",) if model.is_decoder else ("next", "previous"):
    claim(
        f"attention-{name}",
        f"Some head mostly reads the {name} token.",
        "Its share",
        habit[name].apply(np.max),
        CLARK,
        above(0.5),
    )
middle = slice(n_layers * 5 // 12, n_layers * 10 // 12)
to_last = habit["last"].apply(lambda values: values[middle].mean())
if not model.is_decoder:
    claim(
        "attention-sep",
        "The middle layers mostly read the last token, [SEP].",
        "Their share",
        to_last,
        CLARK,
        above(0.5),
    )
broader = habit["entropy"].apply(lambda values: values[0].mean() - values[1:].mean(1).max())
claim("attention-broad", "The first layer attends most broadly.", "Entropy, less the next layer's", broader, CLARK)

# %% [markdown]
# All of these patterns are there. Two heads in layer 3 attend to the next token and almost nothing else. From layer 5
# to layer 10, about half of all attention goes to `[SEP]`, which carries no information about the text. A head's
# weights must sum to 1, so Clark et al. suggest that attending to `[SEP]` is a **no-op**, for when the head's function
# does not apply.

# %% [markdown] tags=["for-encoder"]
# ## Heads that track syntactic relations
#
# *This section takes about three minutes.*
#
# In a **dependency tree** each word has a syntactic head, which we call its **parent** to avoid confusion with
# attention heads. In "sold his horse", *horse* is the direct object of *sold*, and *his* is the possessor of *horse*.
# Treat an attention head as a classifier that needs no training: it predicts that a word's parent is the other word
# that it attends to most. We can also transpose the attention map, which makes 288 predictors.
#
# <!-- source: bertprobe.methods.heads.parents_found -->
#
# Parents are often adjacent, so one baseline predicts a **fixed offset**, such as "two words back". The other control
# is an **untrained** model, as the best of 288 predictors can look good by chance. For each relation we choose the best
# predictor and the best offset on a treebank's dev set, and score them on its test set. We also score the very heads
# that the paper names. They were found on newspaper text with Stanford dependencies, and ours is web text with
# Universal Dependencies. The figure uses its labels, such as `det` for a determiner, `obj` for an object, `nsubj` for a
# subject, `case` for a preposition and `ccomp` for a complement clause.
#
# **Claims.** As a mean over the relations, the chosen heads' accuracy minus each control's is above 0, and so is that
# of the paper's heads minus the offsets'. The paper's head for direct objects finds more than 75% of their parents. No
# head captures all of syntax: the best single one finds under half of all parents. Intervals are over sentences.

# %% tags=["hide-input"]
# For each relation, the paper's layer, head and accuracy. `case` stands for its objects of prepositions.
PAPER = {
    "det": (8, 11, 94.3), "obj": (8, 10, 86.8), "case": (9, 6, 76.3), "compound": (4, 10, 70.4),
    "nsubj": (8, 2, 58.5), "amod": (4, 10, 75.6), "advmod": (7, 6, 48.8), "aux": (4, 10, 81.1),
    "nmod:poss": (7, 6, 80.5), "aux:pass": (4, 10, 94.1), "ccomp": (8, 1, 48.8), "mark": (8, 2, 50.7),
    "compound:prt": (6, 7, 99.1),
}  # fmt: skip
name = suiting(MODEL, BERT, "encoder")
encoders = {
    "best head": model if name == (MODEL or BERT) else bp.load(name),
    "untrained": bp.load(name, untrained=True),
}
OFFSETS = np.array([*range(-5, 0), *range(1, 6)])


def guessers(split, size):
    """A row for each word that has a parent, and whether each of the guessers finds it."""
    table = read_dependencies(split).sample(frac=1, random_state=0)[:size].reset_index(drop=True)
    words = table.explode(["relations", "heads"]).reset_index(names="sentence")
    steps = words["heads"].to_numpy(int) - words.groupby("sentence").cumcount().to_numpy()
    hits = {name: cached(parents_found)(each, table["words"], table["heads"]) for name, each in encoders.items()}
    hits["offset"], kept = steps[:, None] == OFFSETS, words["heads"].to_numpy(int) >= 0
    return words[kept], {name: each.reshape(len(words), -1)[kept] for name, each in hits.items()}


(dev, on_dev), (test, on_test) = (
    guessers("dev", findings.sized(20, 1_000, None)),
    guessers("test", findings.sized(20, None, None)),
)


scores = {}
for relation in [*PAPER, "all"]:
    in_dev, in_test = ((each["relations"] == relation).to_numpy() | (relation == "all") for each in (dev, test))
    hits = {name: on_test[name][:, on_dev[name][in_dev].sum(0).argmax()] for name in on_dev}
    if relation in PAPER and name == BERT:
        layer, head, _ = PAPER[relation]
        hits["the paper's head"] = on_test["best head"][:, (layer - 1) * 12 + head - 1]
    for guesser, found in hits.items():
        by_sentence = pd.Series(100.0 * found).where(in_test).groupby(test["sentence"].to_numpy())
        scores.setdefault(guesser, {})[relation] = intervals.mean(by_sentence.mean(), by_sentence.count())

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=5.6)
for (guesser, rows), shift, marker in reversed(
    list(zip(scores.items(), (-0.27, 0.27, 0.09, -0.09), "o^sD", strict=False))
):
    interval_rows(ax, rows, shift, marker=marker, markersize=3.5, label=guesser)
ax.plot([*(each[2] for each in PAPER.values()), 34.7], np.arange(len(PAPER) + 1) - 0.09, **PAPER_MARK)
ax.set(xlabel="Parents found (%)", ylabel="Relation", xlim=(0, 102))
shared_legend(figure, columns=3)
show(figure, "For each relation, the share of parents found by the best head, the paper's head and two controls.")

means = {guesser: Estimate.across([rows[each] for each in PAPER], np.mean) for guesser, rows in scores.items()}
comparisons = [
    ("syntax-offset", "Single heads beat fixed offsets.", "best head", "offset"),
    ("syntax-untrained", "They beat the best heads of an untrained model.", "best head", "untrained"),
    ("syntax-paper", "The paper's own heads beat the offsets on new text.", "the paper's head", "offset"),
]
for id, statement, first, second in comparisons[: len(scores) - 1]:
    claim(id, statement, "Points, mean of the relations", means[first] - means[second], CLARK)
if "the paper's head" in scores:
    found = scores["the paper's head"]["obj"]
    findings.claim(
        "syntax-objects",
        "Head 8-10 finds the verbs of objects.",
        "Percent",
        found,
        above(75),
        source=CLARK,
        published=86.8,
    )
found = scores["best head"]["all"]
findings.claim(
    "syntax-all", "No one head does grammar as a whole.", "Percent", found, below(50), source=CLARK, published=34.7
)

# %% [markdown]
# For most relations, the head that we choose on web text scores just what the paper's head does, and near the paper's
# figure. That is strong evidence that these heads are no accident of one treebank. The offset baseline matters, though.
# For compounds and adverbs it gets nearly as far, so a high score there says little. The clear gains are on objects,
# determiners, subjects and clauses. And no single head gets even half of all the links, though an untrained model would
# pass that last rule too.

# %% [markdown] tags=["for-classifier"]
# ## Head pruning
#
# *This section takes about thirteen minutes.*
#
# An attention map does not show that the model *uses* a head. The direct test is to **ablate** it. We take a sentiment
# classifier, DistilBERT fine-tuned on SST-2, and multiply each head's output by a **mask variable** $\xi_h$, or gate,
# that is 1 or 0. The code and figures call a masked head "switched off".
#
# In the diagram, see where the gates sit: after each head, and before the output projection.
#
# <!-- diagram: head-pruning -->
#
# Here is your sentence, with all of one layer's heads masked at a time. After each `with` block, the model is restored.

# %%
SENTENCE = "This is not a bad film at all."  # @param {type: "string"}
name = suiting(MODEL, "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classifier")
classifier = findings.uses(Ready(name, "SequenceClassification"))
n_layers, n_heads = head_grid(classifier)
rows = {"nothing": classify(classifier, SENTENCE)}
for layer in range(n_layers):
    with switched_off(classifier, [(layer, head) for head in range(n_heads)]):
        rows[f"layer {layer + 1}"] = classify(classifier, SENTENCE)
figure, (ax,) = panels(height=0.9 + 0.25 * n_layers)
pd.concat(rows).droplevel(1)[::-1].plot.barh(stacked=True, ax=ax, legend=False, width=0.8)
ax.set(xlabel="Probability", ylabel="Switched off")
shared_legend(figure)
show(figure, "The probability of each class for the sentence, with each layer's heads switched off in turn.")

# %% [markdown]
# Trying every subset of heads is out of the question. Michel et al. define a head's **importance score** as the
# sensitivity of the loss $L$ to its mask variable, which one backward pass gives for all the heads:
#
# $$I_h = \text{mean over sentences of } \left| \partial L / \partial \xi_h \right|$$
#
# <!-- source: bertprobe.methods.pruning.importance -->
#
# We **prune** a tenth of the heads at a time, least important first, with no retraining. Before each step the scores
# are estimated again, and each layer's are divided by their L2 norm, so that layers can be compared. The controls prune
# in **random** orders, and in **reverse**. Then we take each layer in turn, and leave it only its most important head.
# Importance is estimated on one set of sentences, and accuracy on another.
#
# **Claims.** With 40% of the heads pruned, accuracy falls by less than 2 points. Over the whole curve, the order of
# importance beats the random ones, and they beat the reverse. Pruning a layer to one head costs less than 2 points, on
# average over the layers, and in the worst one. Intervals are over sentences.

# %%
reviews = read_glue("sst2", "dev").sample(frac=1, random_state=0)[: findings.sized(24, None, None)]
if [each.lower() for each in classifier.classes] != CLASSES["sst2"]:
    print("This model has other classes, so accuracy here is agreement with its own unpruned answers.")
    reviews["label"] = classify(classifier, reviews["first"]).to_numpy().argmax(1)
examples = text_examples(classifier.tokenizer, reviews, classifier.max_tokens).examples
measuring, testing = examples[: len(examples) // 4], examples[len(examples) // 4 :]
SHARES = np.array(findings.sized([0, 40, 80], range(0, 100, 10), range(0, 100, 10)))
counts, generator = SHARES * n_layers * n_heads // 100, np.random.default_rng(0)
every_head = list(itertools.product(range(n_layers), range(n_heads)))
orders = {
    "least important first": [cached(pruning.pruning_order)(classifier, measuring, counts[1:])],
    "random": [
        [every_head[at] for at in generator.permutation(len(every_head))] for _ in range(findings.sized(2, 4, 20))
    ],
    "most important first": [cached(pruning.pruning_order)(classifier, measuring, counts[1:], reverse=True)],
}


def right_without(heads):
    return cached(pruning.right_without)(classifier, testing, heads)


right = {name: [[right_without(order[:count]) for count in counts] for order in runs] for name, runs in orders.items()}
curves = {name: percentage(np.mean(runs, axis=0).T) for name, runs in right.items()}
best = cached(pruning.importance)(classifier, measuring).argmax(1)
alone = [right_without([(layer, head) for head in range(n_heads) if head != best[layer]]) for layer in range(n_layers)]
one_head = percentage(np.transpose(alone)) - percentage(np.transpose([right_without([])] * n_layers))

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (by_share, by_layer) = panels(2, height=3)
for (name, each), marker in zip(curves.items(), "os^", strict=True):
    figures.curve(by_share, SHARES, each, marker=marker, label=name)
by_share.set(xlabel="Heads switched off (%)", ylabel="Accuracy (%)")
interval_rows(by_layer, {str(layer + 1): one_head[layer] for layer in range(n_layers)}, color="0.3")
by_layer.axvline(0, color="0.4", linestyle=":")
by_layer.set(xlabel="Change in accuracy (points)", ylabel="Layer cut to one head")
shared_legend(figure)
show(figure, "Accuracy as heads are switched off in three orders, and its change when one layer keeps a single head.")

MICHEL, (wise, blind, reverse) = "Michel et al. 2019", (each.apply(np.mean) for each in curves.values())
by_order = intervals.mean_of_runs(100 * np.mean(right["random"], axis=(1, 2)))
blind = blind - (by_order - by_order.value)  # so that the interval covers the draw of orders too
at_40 = curves["least important first"].apply(lambda values: values[list(SHARES).index(40)] - values[0])
claim("pruning-40", "Two heads in five can go at little cost.", "Points of accuracy", at_40, MICHEL, above(-2))
claim("pruning-importance", "Importance picks better than chance.", "Points, over the curve", wise - blind, MICHEL)
claim(
    "pruning-reverse",
    "The most important heads are the worst to lose.",
    "Points, over the curve",
    blind - reverse,
    "our control",
)
claim(
    "pruning-one",
    "A typical layer can do with one head.",
    "Points of accuracy",
    one_head.apply(np.mean),
    MICHEL,
    above(-2),
)
claim("pruning-one-worst", "Every layer can.", "Points of accuracy", one_head.apply(np.min), MICHEL, above(-2))

# %% [markdown]
# At 40% the estimated cost is small, but our test set is too small to rule out 2 points, so that claim is
# *inconclusive*. The curve looks nearly flat some way further, and no verdict covers that part. Importance does rank
# the heads well: in reverse, pruning half of them takes the model down to chance. Random orders do about as well as
# importance up to 40%, which suggests plain redundancy. Keeping one head seems to cost more in the upper layers than in
# the lower ones, but both of those claims are *inconclusive* too.

# %% [markdown] tags=["not-with-model"]
# ## Sandwich Transformers: reordering the sublayers
#
# *This section takes about eighteen minutes.*
#
# A Transformer **interleaves** self-attention sublayers, `s`, with feed-forward sublayers, `f`. Press et al. tried
# other orders of the very same sublayers. The best had more self-attention at the bottom and more feed-forward at the
# top. With $n$ sublayers of each type and a **sandwich coefficient** $k$, the **sandwich Transformer** is
#
# $$s^k \, (sf)^{n-k} \, f^k$$
#
# With $n = 4$ and $k = 1$ that is `ssfsfsff`. On a large language model, a sandwich lowered perplexity by about 4%,
# with no extra parameters or computation.
#
# In the diagram, every order has the same sublayers, and only their positions differ.
#
# <!-- diagram: sandwich -->
#
# <!-- source: bertprobe.methods.sandwich.Reordered.through_blocks -->
#
# We train tiny language models from scratch: the interleaved baseline (the "usual order"), two sandwiches, and as a
# control the second one inverted. For a given seed they all start from the same weights and see the same batches, so
# the comparisons are paired by seed.
#
# **Claims.** The baseline beats a **bigram** model (a "table of word pairs"), which shows that it learned from context.
# The two sandwiches' mean perplexity minus the baseline's is below 0. The second sandwich's minus its inverse's is
# below 0. Intervals are over seeds.


# %%
def tiny_perplexity(order, taught, tested, recipe):
    with seeded(recipe.seed):
        network = sandwich.NextToken(sandwich.Reordered(N_TOKENS, order)).to(model.device)
    train(network, sandwich.next_token_examples(taught, 32), recipe)
    return sandwich.perplexity(network, sandwich.next_token_examples(tested, 32))


N_TOKENS = 2_000
text = {"train": read_wikitext("train") + read_wikitext("valid"), "test": read_wikitext("test")}
text = {split: articles[: findings.sized(1, None, None)] for split, articles in text.items()}
tokenizer = pretraining.smaller_vocabulary(
    (bp.load(BERT) if MODEL else model).plain_tokenizer, sum(text["train"], []), N_TOKENS
)
taught, tested = (
    [token for article in pretraining.tokenized(tokenizer, each) for line in article for token in line]
    for each in text.values()
)
tested = tested[: findings.sized(2_000, 60_000, None)]
ORDERS = [*(sandwich.sandwich(4, k) for k in range(3)), sandwich.sandwich(4, 2)[::-1]]
recipes = [Recipe(2e-3, findings.sized(1, 1, 10), 16, seed=seed) for seed in range(findings.sized(2, 4, 10))]
runs = pd.DataFrame(
    {order: [cached(tiny_perplexity)(order, taught, tested, each) for each in recipes] for order in ORDERS}
)

pairs = np.zeros((N_TOKENS, N_TOKENS))
np.add.at(pairs, (taught[:-1], taught[1:]), 1)
# Kneser-Ney smoothing: a discount from each pair goes to the tokens that follow many others.
is_seen = pairs > 0
smoothed = (
    pairs
    - 0.75 * is_seen
    + 0.75 * is_seen.sum(1, keepdims=True).clip(1) * (is_seen.sum(0) + 1) / (is_seen.sum() + N_TOKENS)
)
bigram = np.exp(-np.log((smoothed / smoothed.sum(1, keepdims=True))[tested[:-1], tested[1:]]).mean())
print(f"{len(taught):,} tokens to train on. A table of word pairs has a perplexity of {bigram:.1f}")

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (left, right) = panels(2, height=2.4, sharey=True)
sns.stripplot(runs, orient="h", ax=left, color=figures.PALETTE[0], jitter=False)
usual, *sandwiches, mirror = ORDERS
interval_rows(right, {order: intervals.mean_of_runs(runs[order] - runs[usual]) for order in ORDERS})
right.axvline(0, color="0.4", linestyle=":")
left.set(xlabel="Perplexity, for each seed", ylabel="Order")
right.set_xlabel("Less the usual order's")
show(figure, "Perplexity of four orders of sublayers for each seed, and each one's difference from the usual order.")

for id, statement, difference in [
    ("sandwich-learns", "The tiny model beats a table of word pairs.", runs[usual] - bigram),
    ("sandwich", "A sandwich beats the usual order.", runs[sandwiches].mean(axis=1) - runs[usual]),
    ("sandwich-mirror", "Attention belongs at the bottom, not the top.", runs[sandwiches[1]] - runs[mirror]),
]:
    claim(id, statement, "Difference in perplexity", intervals.mean_of_runs(difference), "Press et al. 2020", below(0))

# %% [markdown]
# The models beat the bigram model, so they have learned to use context. The comparison of the sandwiches with the
# baseline is *inconclusive*: the interval allows a small gain, though not one as large as the paper's. That does not
# refute a result on a model a thousand times larger. And the test can detect an effect of order: with self-attention at
# the top, every seed is clearly worse. Perhaps a model must gather its context before the feed-forward sublayers can
# use it.

# %% [markdown]
# ## Critiques and questions
#
# Attention weights show where a head attends, and not what it takes from there.
# [Kobayashi et al. (2020)](https://aclanthology.org/2020.emnlp-main.574/) multiplied each weight by the norm of the
# transformed value vector, and found that `[SEP]` contributes almost nothing. Above the first layer, too, a hidden
# state already mixes many words, so "attends to *horse*" means only "attends to the position where *horse* was".
#
# **Where we depart from the papers.** Our passages are single segments with one `[SEP]`, where Clark et al. use pairs.
# They give a possessor credit for its *'s*, and we do not. Our classifier has 6 layers, not 12, and a simpler task than
# Michel et al.'s. We take the absolute gradient for each sentence, as their paper does, and their code does so for each
# token. We keep the head with the most importance, on other sentences, which is a harder test than keeping the one that
# scores best. Masking saves no time: for that, the head's parameters must be removed. Our language models have a
# thousandth of the parameters of Press et al.'s, and one learning rate, which was checked on other text.
#
# **For a group.**
#
# 1. A head must put its weight somewhere. What would you build in, to spare it the detour through `[SEP]`?
# 2. A head finds objects, but can be pruned at no cost. Does the model "use" it?
# 3. If many heads can be pruned after training, why not train with few?
# 4. The paper's sandwich gains 4%. How many seeds would you ask for before believing that of a new architecture?

# %% [markdown] tags=["not-with-model"]
# ## Exercises
#
# **1. Fool the head for objects.** Open head 8-10 on a sentence whose object is far from its verb, or comes before it.

# %% tags=["solution"]
# @title Solution
attention_map(bp.load(BERT) if MODEL else model, "Which horse did the farmer who owns the field sell?").at(
    layer=8, head=10
)

# %% [markdown]
# **2. Where is a decoder's no-op?** GPT-2 has no `[SEP]`, and cannot attend to later tokens. Measure its attention
# patterns.

# %% tags=["solution"]
# @title Solution
gpt2 = bp.load("openai-community/gpt2")
(found,) = habits(gpt2, gpt2.encode(" ".join(read_plain_articles("test")[0].split()[:100]), "sentence"))
print("Share of attention to the first token, by layer:", found[HABITS.index("first")].mean(1).round(2))

# %% [markdown]
# ## Saving the results
#
# The last cell writes the verdicts to the results file, from which the scorecard is built.

# %%
findings.save(reused_steps())

# %% [markdown] tags=["slides"]
# slide: The papers' answer
# points: The papers' answer ...
#
# slide: One attention head
# diagram: self-attention
# text: For each token i, a head ... a_{ij}
#
# slide: Attention patterns
# figure: For each head, by layer
# text: A head's weights must
# claims: attention-next attention-sep
#
# slide: A head as a parser
# points: In a dependency tree ... Treat an attention
# points: Parents are often adjacent ... The other control
#
# slide: Heads that track syntactic relations
# figure: For each relation, the share
# text: For most relations, the head
# text: The offset baseline matters ... For compounds
# claims: syntax-paper syntax-objects
#
# slide: Head pruning
# diagram: head-pruning
# text: An attention map does not ... The direct test
# text: Michel et al. define ... I_h
#
# slide: How many heads can be pruned?
# figure: Accuracy as heads are switched
# text: At 40% the estimated
# text: Random orders do about
# claims: pruning-40 pruning-importance
#
# slide: Sandwich Transformers
# diagram: sandwich
# text: A Transformer interleaves ... s^k
#
# slide: Does the order of sublayers matter?
# figure: Perplexity of four orders
# text: The comparison of the sandwiches ... That does not refute
# claims: sandwich sandwich-mirror
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: Attention weights show where ...
#
# slide: Discussion
# text: 1. A head must put ...
