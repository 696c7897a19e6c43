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
# # Structure: probing BERT's layers (Jawahar et al. 2019)
#
# BERT was pre-trained only on masked language modelling and next sentence prediction. Nobody told it about phrases,
# tense or parse trees. Do its hidden states encode them anyway, and in which layers?
#
# **The paper's answer.** [Jawahar, Sagot and Seddah (2019)](https://aclanthology.org/P19-1356/) found phrase-level
# information in the lower layers, and a hierarchy: surface features at the bottom, syntactic features in the middle and
# semantic features at the top. Long-distance subject-verb agreement needs deeper layers, and sentence representations
# are composed in a tree-like way.
#
# **Our answer.** The probing curves have the published shapes, and tree roles do fit the upper layers best. Surface
# features clearly come first, but syntax and semantics overlap. The lower layers' span clusters follow words more than
# phrase types. At the masked verb, BERT is far better at agreement than the paper reports; the authors' released code
# reads another token, which may be why. And the paper's attention head does not give us the paper's tree, though other
# heads recover some syntax.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** BERT의 각 층은 구, 통사, 의미에 관해 어떤 정보를 담고 있을까요?
#
# **방법.** 동결된 은닉 상태로 스팬 표현을 군집화하고, SentEval의 프로빙 과제 열 개와 주어-동사 일치 과제에 프로브를
# 학습합니다. 텐서곱 분해 네트워크(TPDN)로 문장 표현의 구조를 살피고, 어텐션 가중치에서 의존 트리를 유도합니다.
#
# **결과.** 층별 프로빙 곡선의 모양은 논문과 같습니다. 표층 정보는 하위 층에서 정점에 이르지만, 통사와 의미의 순서는
# 뚜렷하지 않습니다. 하위 층의 군집은 구의 종류보다 단어 자체를 더 반영합니다. 주어-동사 일치는 마스크된 동사 위치에서
# 훨씬 잘 읽힙니다. 저자의 공개 코드는 그 앞의 토큰을 읽는데, 이것이 논문의 표에 영향을 주었다는 것은 추론입니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram shows the main tool, a probe: a small classifier that predicts a linguistic label from a frozen encoder's
# hidden states. A second probe, trained on random labels, shows how much it could do by memorising.
#
# <!-- diagram: probe-control -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores, and
# costly steps are cached on disk, in about 7 GB.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. `standard` uses about a tenth of the paper's probing
#   data, and `full` downloads all of it.
# - `MODEL`: the hub name or directory of another encoder.
# - `TEXT`: a CSV or TSV file with `text` and `label` columns. The next section probes it, with an encoder or a decoder.
#   The others do not use it, and need an encoder.

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]
MODEL = ""  # @param {type: "string"}
TEXT = ""  # @param {type: "string"}

# %% tags=["hide-cell"]
# @title Imports
import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd
import seaborn as sns
from nltk import Tree

import bertprobe as bp
from bertprobe.data import jawahar
from bertprobe.data.agreement import read_gulordava, read_linzen
from bertprobe.data.senteval import read_probing_task
from bertprobe.data.treebanks import read_chunks, read_dependencies, read_premises
from bertprobe.errors import InputError
from bertprobe.methods import agreement, spans, tpdn, trees
from bertprobe.methods.probing import balanced_accuracy, probe
from bertprobe.models.attention import word_attention
from bertprobe.models.cache import cached, reused_steps
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below
from bertprobe.report.figures import PALETTE, PUBLISHED, layer_curve, panels, shared_legend, show, show_table
from bertprobe.report.intervals import Estimate

figures.use_style()

# %%
AS_PUBLISHED = not (MODEL or TEXT)
PAPER = "Jawahar et al. 2019"
findings = Findings("structure", SCALE, as_published=AS_PUBLISHED)

NAME = MODEL or "google-bert/bert-base-uncased"
model = findings.uses(bp.load(NAME))
if model.is_decoder and not TEXT:
    raise InputError(f"{NAME} is a decoder, and these experiments need an encoder. Only --text takes a decoder.")
LAYERS = list(range(1, model.n_layers + 1))  # as in the paper, the embeddings are layer 0
print(model)

# %% tags=["hide-cell"]
# @title Helpers for the ten probing tasks
GROUPS = {
    "surface": ["SentLen", "WC"],
    "syntactic": ["TreeDepth", "TopConst", "BShift"],
    "semantic": ["Tense", "SubjNum", "ObjNum", "SOMO", "CoordInv"],
}
TASKS = [task for group in GROUPS.values() for task in group]
POOLS = ("first", "mean")
KIND = findings.sized("scaled", "scaled", "replication")


def sample_rows(table, train, held_out, words):
    """The first rows of each split or, for WC, all the rows of its first few words."""
    if table["label"].nunique() > 100:
        return table[table["label"].isin(table["label"].unique()[:words])]
    return table[table.groupby("split").cumcount() < np.where(table["split"] == "train", train, held_out)]


@functools.cache
def rows_of(task):
    table = read_probing_task(task, complete=SCALE == "full")
    return (sample_rows(table, 30, 10, words=3) if SCALE == "smoke" else table).reset_index(drop=True)


def both_poolings(model, texts):
    """(layer, sentence, pooling, dim) from one pass. Centred, so that half precision keeps what a probe needs."""
    encoded = model.encode(texts, "sentence")
    both = [each._replace(spans=tuple(each.whole(pool).spans[0] for pool in POOLS)) for each in encoded]
    vectors = model.span_vectors(both, LAYERS)
    vectors -= vectors.mean(1, keepdims=True)
    return vectors.astype(np.float16)


def probe_rows(model, table, pool, kept=None, **options):
    """Probe a task, or the rows of it that are `kept`. The complete tasks' vectors are too large to cache."""
    vectors = (both_poolings if SCALE == "full" else cached(both_poolings))(model, list(table["text"]))
    kept = slice(None) if kept is None else kept
    table, vectors = table.iloc[kept], vectors[:, kept, POOLS.index(pool)]
    return probe(vectors, table["label"], splits=table["split"], layers=LAYERS, **options)


def kind_for(task):
    return "linear" if task == "WC" or SCALE == "smoke" else "mlp"


@functools.cache
def probed(task, pool="first"):
    return cached(probe_rows)(model, rows_of(task), pool, kind=kind_for(task))


def heat_map(ax, table, colours, title, **options):
    """A row per layer, with the top layer at the top."""
    options = {"cmap": "Blues", "cbar": False, "annot_kws": {"size": 7.5}, **options}
    sns.heatmap(colours[::-1], annot=table[::-1].round().astype(int), fmt="d", ax=ax, **options)
    ax.set(title=title, ylabel="Layer", xlabel="Task")
    ax.tick_params(axis="y", rotation=0)


# %% [markdown]
# ## A first probe
#
# **Run this section live.** It takes under a minute.
#
# A **probe**, or probing classifier, is a small classifier trained to predict one property from a frozen model's hidden
# states. If it succeeds on held-out sentences, the property is decodable from them. The simplest is linear, a logistic
# regression on a representation $x$:
#
# $$p(y \mid x) = \text{softmax}(W x + b)$$
#
# Is a sentence in the past tense or the present? We take some labelled sentences, or your own file, and represent each
# at each layer by **mean pooling**: the mean of its tokens' hidden states.

# %%
data = bp.read_labelled(TEXT) if TEXT else read_probing_task("Tense")[: findings.sized(100, 2_000, 10_000)]
if SCALE == "smoke":
    data = data.drop_duplicates("text").groupby("label").head(50)
encoded = model.encode(data["text"], "sentence", truncate=True)
vectors = cached(model.sentence_vectors)(encoded)
print("layers, sentences, dimensions:", vectors.shape)
print(f"texts cut to the model's {model.max_tokens} tokens:", sum(each.is_cut for each in encoded))
show_table(data["label"].value_counts().head(10).reset_index())

# %% [markdown]
# `bp.probe` splits the sentences into three sets. It fits on *train*, chooses the strength of its **L2 regularisation**
# on *dev*, and reports on *test*, for every layer at once. Duplicate sentences always go to the same split.
#
# **Claim.** The label is decodable: at the layer that does best on dev, test accuracy minus that of the majority class
# is above 0. A claim is *reproduced* if its whole 95% interval obeys its rule, *differs* if none of it does, and is
# otherwise *inconclusive*. The cards and figures write "A minus B" as "A less B".

# %%
result = bp.probe(vectors, data["label"])
print(result.note)
show(result.plot(), "Test accuracy of a linear probe by layer, with its interval and the majority baseline.")

# %% tags=["hide-input"]
# @title Table and verdict
show_table(result.table[["layer", "accuracy", "low", "high", "baseline", "balanced_accuracy", "near_best"]], digits=1)
statement = f"{'Your labels' if TEXT else 'Tense'} can be read from the sentence vectors by a linear probe."
measure = f"Points above the majority class, at layer {result.best_layer}"
margin = result.margin[result.best_layer]
findings.claim("probing-first", statement, measure, margin, above(0), source="our example", kind="scaled")

# %% [markdown]
# Look at the width of the confidence band before the shape of the curve. With a few hundred dev sentences, even the
# choice of a best layer is noisy, and dev and test need not agree on it. The circles mark each layer that the test does
# not show to be worse than dev's choice, so "the best layer" is often a large set. And look at layer 0, the embedding
# output, which has no context: whatever it scores comes from the words alone.

# %% [markdown]
# **Your turn.** Make your own sentence the only test item, and see what each layer's probe says of it. In the notebook,
# this is a form.

# %% [markdown] tags=["form"]
# ```python
# SENTENCE = "Yesterday they put the letter in a drawer ."  # @param {type: "string"}
# with_yours = np.concatenate([cached(model.sentence_vectors)(encoded), model.sentence_vectors(SENTENCE)], axis=1)
# labelled = [*data["label"], data["label"].iloc[0]]  # a test item's label is not learned from
# yours = bp.probe(with_yours, labelled, splits=["train"] * len(data) + ["test"])
# print("by layer:", *yours.predictions[:, 0])
# ```

# %% [markdown] tags=["not-with-text"]
# ## Phrasal syntax: clustering span representations
#
# *This section takes about three minutes.*
#
# The CoNLL-2000 corpus divides sentences into **chunks**: noun phrases (NP), verb groups (VP), prepositions (PP) and so
# on. As in the paper, we sample 3,000 chunks, and 500 spans that lie outside any chunk (O). Let $a$ be the hidden state
# of a span's first subword token, and $b$ that of its last. The **span representation** concatenates them with their
# element-wise product and their difference:
#
# $$[\, a, \; b, \; a \odot b, \; a - b \,]$$
#
# The diagram builds one for a noun phrase. The whole sentence is encoded, but only the span's two ends are used.
#
# <!-- diagram: span-representations -->
#
# <!-- source: bertprobe.methods.spans.span_features -->

# %%
words = ["The", "old", "dog", "slept", "by", "the", "fire"]
(one,) = spans.span_ends(model, [(words, 0, 3)])[1]
print(words[0:3], "at layer 1: two ends", one.shape, "make one vector", spans.span_features(one).shape)

# %%
every_span = read_chunks()
is_chunk, (n_chunks, n_others) = every_span["label"] != "O", findings.sized((90, 15), (3_000, 500), (3_000, 500))
chunks = pd.concat(
    [every_span[is_chunk].sample(n_chunks, random_state=0), every_span[~is_chunk].sample(n_others, random_state=0)]
)
ends = cached(spans.span_ends)(model, list(zip(chunks["words"], chunks["start"], chunks["stop"], strict=True)))

# %% [markdown]
# **t-SNE** projects those representations onto a plane, keeping near neighbours together. The paper shows four layers.
# We add layer 0, the embeddings, as the control: there a span's representation encodes its first and last tokens and
# their positions, and nothing else.

# %% tags=["hide-input"]
# @title Figure
common = ["NP", "VP", "PP", "O", "ADVP"]
shown = chunks["label"].where(chunks["label"].isin(common), "other chunks").to_numpy()
figure, axes = panels(3, rows=2, height=2.7)
for ax, layer in zip(axes, sorted({0, *LAYERS[:2], *LAYERS[-2:]}), strict=False):
    points = cached(spans.plane)(ends[layer])
    for label, marker in zip([*common, "other chunks"], "os^DvP", strict=True):
        ax.scatter(*points[shown == label].T, s=6, marker=marker, alpha=0.7, linewidths=0, label=label)
    ax.set(title=f"Layer {layer}", xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
axes[-1].axis("off")
axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", markerscale=3)
show(figure, "t-SNE maps of span vectors at five layers, with a colour for each kind of chunk.")

# %% [markdown]
# To quantify this, cluster the representations with k-means and compare the clusters $C$ with the labels $Y$. Their
# **normalised mutual information** (NMI) divides the mutual information $I$ by the entropies $H$. It is 1 if they agree
# perfectly, and 0 if they are independent:
#
# $$\text{NMI} = \frac{I(C; Y)}{\sqrt{H(C) \, H(Y)}}$$
#
# We add two more controls. One labels each span by its *first word*, if that is among the most frequent, with as many
# classes as there are chunk labels. The other is a linear probe for the chunk label, which can find information that
# does not dominate the distances between vectors.
#
# **Claims.** Clusters match phrase types better in the lower layers: NMI at layer 1 minus NMI at the last layer is
# above 0. The lower layers build that structure: NMI at layer 1 minus NMI at layer 0 is above 0. These intervals cover
# only the noise of k-means on this sample: they are over seeds, each with its own held-out spans. And phrase
# information fades: the probe's accuracy at the last layer minus that at layer 1 is below 0.

# %%
first_words = pd.Series([words[at].lower() for words, at in zip(chunks["words"], chunks["start"], strict=True)])
commonest = first_words.value_counts().index[: chunks["label"].nunique() - 1]
labelings = [list(chunks["label"]), list(first_words.where(first_words.isin(commonest), "any other"))]
seeds, starts = findings.sized((2, 1), (8, 3), (20, 10))
nmi = intervals.mean(cached(spans.cluster_agreement)(ends, labelings, seeds, starts))

sentence_ids = pd.factorize(chunks["words"].map(" ".join))[0]
sides = np.array(["train", "train", "train", "dev", "test"])[sentence_ids % 5]
span_probe = cached(probe)(ends.reshape(*ends.shape[:2], -1), labelings[0], splits=sides, groups=sentence_ids)

# %% tags=["hide-input"]
# @title Figure
figure, (left, right) = panels(2, height=3.2)
layer_curve(left, nmi[0], label="chunk label")
layer_curve(left, nmi[1], label="first word", marker="s")
left.plot(jawahar.table_1(), **PUBLISHED, label="Table 1 (recalled, unverified)")
left.set(title="k-means clusters", ylabel="NMI", ylim=(0, None))
layer_curve(right, span_probe.accuracy)
right.axhline(span_probe.table["baseline"][0], color="0.4", linestyle=":", label="majority class")
right.set(title="Linear probe for the chunk label", ylabel="Test accuracy (%)")
shared_legend(figure)
show(figure, "By layer: how well clusters match chunk labels and first words, and how well a probe reads the label.")

# %% tags=["hide-input"]
# @title Verdicts
source, by_label = f"{PAPER}, Table 1", nmi[0]
recalled = (
    {"published": jawahar.table_1()[1] - jawahar.table_1()[12], "published_checked": False} if AS_PUBLISHED else {}
)
statement, fall = "Spans cluster by phrase type better in low layers than at the top.", by_label[1] - by_label[-1]
findings.claim("spans-nmi", statement, "NMI at layer 1 less the top", fall, above(0), source=source, **recalled)
statement, gain = "The first layer clusters phrases better than the bare embeddings do.", by_label[1] - by_label[0]
findings.claim(
    "spans-layer0",
    statement,
    "NMI at layer 1 less layer 0",
    gain,
    above(0),
    source=f"{source}, with our control",
    kind="scaled",
)
statement, change = (
    "Information about phrase type fades in the upper layers.",
    span_probe.accuracy[-1] - span_probe.accuracy[1],
)
findings.claim(
    "spans-probe",
    statement,
    "Probe accuracy at the top less layer 1",
    change,
    below(0),
    source=f"{source}, with our control",
    kind="scaled",
)

# %% [markdown]
# The paper's curve is there: clusters match chunk labels in the low layers, and less so higher up. The controls change
# its meaning. Layer 0 has no context, and its NMI cannot be distinguished from layer 1's. In those layers the clusters
# match a span's first word better than its label, which is no surprise when most PP chunks are one preposition and most
# O spans one punctuation mark.
#
# Nor does phrase information fade for a probe, which predicts the label a little *better* at the last layer. That
# *differs* is about our control, and does not contradict Table 1, which measures clustering. What fades seems to be
# word identity, which k-means was picking up.

# %% [markdown] tags=["not-with-text"]
# ## The ten SentEval probing tasks
#
# *This section takes about 30 minutes.*
#
# The paper's main experiment uses the ten probing tasks of
# [Conneau and colleagues (2018)](https://aclanthology.org/P18-1198/), from the **SentEval** toolkit, on sentences from
# novels.
#
# | Group | Task | The probe must predict | Classes |
# |---|---|---|---|
# | Surface | SentLen | the sentence's length | 6 |
# | Surface | WC (word content) | which of a thousand words it contains | 1,000 |
# | Syntactic | TreeDepth | the depth of its parse tree | 7 |
# | Syntactic | TopConst | the top constituents, just under the root | 20 |
# | Syntactic | BShift (bigram shift) | whether two adjacent words were swapped | 2 |
# | Semantic | Tense | whether the main verb is past or present | 2 |
# | Semantic | SubjNum, ObjNum | whether the subject, or the object, is plural | 2 each |
# | Semantic | SOMO (semantic odd man out) | whether a noun or verb was replaced by another | 2 |
# | Semantic | CoordInv (coordination inversion) | whether two coordinated clauses were swapped | 2 |
#
# The sentence representation is the hidden state of `[CLS]`. The probe is a **multilayer perceptron** (MLP) with one
# hidden layer of 50 sigmoid units. For WC it is linear, as 50 units would be a bottleneck for 1,000 classes. Here is
# what BShift asks of one sentence: how far does swapping two words move `[CLS]`, compared with a different sentence?

# %%
trio = ["She opened the door slowly .", "She the opened door slowly .", "Prices rose again last year ."]
original, swapped, unrelated = model.sentence_vectors(trio, LAYERS, pool="first").swapaxes(0, 1)
ratio = np.linalg.norm(swapped - original, axis=1) / np.linalg.norm(unrelated - original, axis=1)
print("distance moved by the swap, as a share of the other, by layer:", ratio.round(2))

# %% [markdown]
# At `standard` we have 10,000 training sentences a task, a tenth of the paper's. WC is a remake on Wikipedia, with nine
# training sentences a word against the paper's hundred. So compare the shapes of the curves, more than their levels.
#
# **Claims.** First, the set-up works: on every task, the best layer on dev beats the majority class. Second, our curves
# follow those of Table 2: the mean of the ten correlations over layers is above 0.7. The intervals resample test
# sentences.

# %%
accuracy = pd.DataFrame({task: probed(task).accuracy.value for task in TASKS}, index=LAYERS)

# %% tags=["hide-input"]
# @title Figure
figure, axes = panels(2, height=4.4)
for ax, (title, table) in zip(axes, {"Ours": accuracy, "The paper's Table 2": jawahar.table_2()}.items(), strict=True):
    heat_map(ax, table, (table - table.min()) / (table.max() - table.min()).clip(lower=1), title)
figure.suptitle("Test accuracy (%). In each column, the darker the better.")
show(figure, "Heat maps of probe accuracy for ten tasks at each layer: ours on the left, the paper's on the right.")


# %% tags=["hide-input"]
# @title Table and verdicts
def follows(task):
    """The correlation of our curve with the paper's, read at the same relative depths."""
    theirs = np.interp(np.linspace(1, 12, len(LAYERS)), range(1, 13), jawahar.table_2()[task])
    return probed(task).accuracy.apply(lambda ours: np.corrcoef(ours, theirs)[0, 1] if np.ptp(ours) else 0.0)


fits = Estimate.stack([follows(task) for task in TASKS])
summary = {"correlation": fits.value, "low": fits.low, "high": fits.high, "our best": accuracy.max()}
summary |= {"the paper's best": jawahar.table_2().max(), "majority": [probed(t).table["baseline"][0] for t in TASKS]}
show_table(pd.DataFrame(summary), digits=2, index=True)

source = f"{PAPER}, Table 2"
margins = Estimate.stack([probed(task).margin[probed(task).best_layer - 1] for task in TASKS])
statement, measure = "All ten properties can be read from [CLS].", "Smallest margin over the majority class"
findings.claim("probing-baseline", statement, measure, margins.apply(np.min), above(0), source=source, kind=KIND)
statement, measure = "Accuracy rises and falls with depth as in Table 2.", "Mean correlation over the ten tasks"
findings.claim("probing-curves", statement, measure, fits.apply(np.mean), above(0.7), source=source, kind=KIND)

# %% [markdown]
# With a tenth of the data and our own implementation of the probe, every curve has the paper's shape. TreeDepth follows
# least well, as it is nearly flat and so mostly noise. Our accuracies are a little lower, and far lower for WC, with
# its few examples. The bootstrap is biased downwards here, because resampling adds noise to a curve that already has
# some. That is why the interval's upper end sits at the estimate.
#
# A probe can do well on a model that has learned nothing, because random layers still preserve much of their input. The
# control is the same architecture with random weights. Both models get the same sample of each task.
#
# **Claims.** Pre-training helps on the nine tasks other than length: the mean gain over those tasks and all layers is
# above 0. But at the last layer the untrained model is the better at SentLen: the gain there is below 0.

# %%
untrained, gains = findings.uses(bp.load(NAME, untrained=True)), {}
for task in TASKS:
    sample = sample_rows(rows_of(task), *findings.sized((15, 5, 2), (2_500, 500, 100), (20_000, 5_000, 200)))
    trained = cached(probe_rows)(model, rows_of(task), "first", sample.index.to_numpy(), kind=kind_for(task))
    gains[task] = trained.accuracy - cached(probe_rows)(untrained, sample, "first", kind=kind_for(task)).accuracy
del untrained

# %% tags=["hide-input"]
# @title Figure
table = pd.DataFrame({task: gain.value for task, gain in gains.items()}, index=LAYERS)
figure, (ax,) = panels(height=4.2)
heat_map(ax, table, table, "Trained less untrained, in points", cmap="RdBu", vmin=-45, vmax=45)
show(figure, "Heat map of the trained model's accuracy less the untrained model's, for ten tasks at each layer.")

# %% tags=["hide-input"]
# @title Verdicts
others = Estimate.stack([gains[task] for task in TASKS[1:]]).apply(np.mean)
statement, measure = "A trained model beats an untrained one on the tasks other than length.", "Mean gain in points"
findings.claim("probing-untrained", statement, measure, others, above(0), source=source, kind="scaled")
statement, measure = "At the top layer, an untrained model knows a sentence's length better.", "Gain in points"
findings.claim("probing-length", statement, measure, gains["SentLen"][-1], below(0), source=source, kind="scaled")

# %% [markdown]
# Pre-training matters most for word order and tense. Length goes the other way: random layers preserve it, and trained
# ones lose it. Word content does too, which the mean over tasks hides. So on both "surface" tasks, a good score is no
# evidence of learning. The paper credits training with a large gain on WC, as far as we recall its figures. Its
# untrained model is built differently from ours, which may be why.

# %% [markdown] tags=["not-with-text"]
# ## The hierarchy: surface, then syntax, then semantics?
#
# *This section takes about seven minutes after the last one, whose hidden states it uses.*
#
# The paper's best-known sentence rests on the layer at which each task peaks. But a peak is the maximum of twelve noisy
# scores. To see how stable it is, we **bootstrap** it: resample the test sentences with replacement and find the peak
# again, a thousand times.
#
# **Claims.** Take the mean peak layer of each group of tasks. The syntactic mean minus the surface mean is above 0, and
# so is the semantic mean minus the syntactic mean. We test both at `[CLS]`, as the paper does, and again with mean
# pooling.


# %%
def peaks(pool):
    return Estimate.stack([probed(task, pool).accuracy.apply(lambda curve: curve.argmax() + 1) for task in TASKS])


def step(layers, lower, upper):
    """How much later one group of tasks peaks than another."""
    by_task = dict(zip(TASKS, layers, strict=True))
    return np.mean([by_task[task] for task in GROUPS[upper]]) - np.mean([by_task[task] for task in GROUPS[lower]])


found = {pool: peaks(pool) for pool in POOLS}

# %% tags=["hide-input"]
# @title Figure
POOL_NAMES = {"first": "[CLS]", "mean": "the mean over tokens"}
published = jawahar.table_2().idxmax()
figure, axes = panels(2, sharey=True, height=3.8)
for ax, (pool, peak) in zip(axes, found.items(), strict=True):
    for colour, marker, (group, tasks) in zip(PALETTE, "osD", GROUPS.items(), strict=False):
        rows = [TASKS.index(task) for task in tasks]
        ax.hlines(rows, peak.low[rows], peak.high[rows], color=colour, linewidth=3, alpha=0.45)
        ax.scatter(peak.value[rows], rows, color=colour, marker=marker, label=group, zorder=3)
    ax.set(title=f"From {POOL_NAMES[pool]}", xlabel="Peak layer, with its 95% interval", xlim=(0.5, LAYERS[-1] + 0.5))
    ax.locator_params(axis="x", integer=True)
if AS_PUBLISHED:
    axes[0].scatter(published, np.arange(len(TASKS)) + 0.3, color="0.2", marker="^", s=14, label="the paper's peak")
axes[0].set(yticks=range(len(TASKS)), yticklabels=TASKS, ylabel="Task", ylim=(len(TASKS) - 0.3, -0.7))
shared_legend(figure)
show(figure, "The layer at which each task peaks, with its interval, from [CLS] and from the mean over tokens.")

# %% tags=["hide-input"]
# @title Verdicts
for pool, (lower, upper) in itertools.product(POOLS, itertools.pairwise(GROUPS)):
    as_in_paper = pool == "first"
    findings.claim(
        f"hierarchy-{upper}{'' if as_in_paper else '-mean'}",
        f"From {POOL_NAMES[pool]}, {upper} tasks peak above {lower} tasks.",
        "Difference in mean peak layer",
        found[pool].apply(functools.partial(step, lower=lower, upper=upper)),
        above(0),
        source=f"{PAPER}, Table 2",
        kind=KIND if as_in_paper else "scaled",
        published=step(published, lower, upper) if as_in_paper and AS_PUBLISHED else None,
    )

# %% [markdown]
# The first step is firm: both surface tasks peak low, with narrow intervals. The second is *inconclusive* in the
# paper's own setting. From `[CLS]`, the semantic tasks' intervals are several layers wide, and BShift, a syntactic
# task, peaks as late as most of them. With mean pooling the semantic group does come later, though narrowly. So
# "syntax, then semantics" is at best a tendency of group averages, and not a division of the layers.
#
# ### Pooling
#
# The curves behind those peaks show why the choice of pooling matters.

# %% tags=["hide-input"]
# @title Figure
figure, axes = panels(5, rows=2, height=2.2, sharex=True)
for ax, task in zip(axes, TASKS, strict=True):
    for pool, marker in zip(POOLS, "os", strict=True):
        layer_curve(ax, probed(task, pool).accuracy, LAYERS, label=POOL_NAMES[pool], marker=marker, markersize=2.5)
    ax.set(title=task, xticks=LAYERS[3::4], xlabel="")
figure.supylabel("Test accuracy (%)", size="medium")
for ax in axes[5:]:
    ax.set_xlabel("Layer")
shared_legend(figure)
show(figure, "Accuracy by layer on each of the ten tasks, from [CLS] and from the mean over tokens.")

# %% [markdown]
# `[CLS]` has the same embedding in every sentence, and needs a few layers of self-attention to gather anything. That
# delay is a property of the position, not of the model. With mean pooling, the surface tasks peak at the very first
# layer, and word order is decodable several layers sooner. Most tasks are easier with mean pooling.
#
# ### Minimum description length
#
# Accuracy says that a property can be decoded, not how easily.
# [Voita and Titov (2020)](https://aclanthology.org/2020.emnlp-main.14/) measure that by **minimum description length**
# (MDL), with an **online code**. Imagine sending the training labels to someone who has the representations. Send a
# small block uncompressed. Both of you train a probe on it, and use that probe to compress the next block, and so on.
# Let there be $K$ classes, let the blocks end at $t_1, t_2, \dots$, and let $p_i$ be the probe trained on the first
# $t_i$ labels. The codelength in bits is
#
# $$L = t_1 \log_2 K - \sum_i \log_2 p_i(\text{block } i + 1)$$
#
# <!-- source: bertprobe.methods.probe_fitting.online_code -->
#
# **Compression** is the length of a uniform code divided by this one: 1 means that the representations are no help. We
# use linear probes on `[CLS]`, and leave out WC, which has too few examples of each class to divide into blocks.

# %%
rows = {}
for task in findings.sized(["BShift"], TASKS, TASKS):
    if task != "WC":
        table = cached(probe_rows)(model, rows_of(task), "first", description_length=True).table.set_index("layer")
        rows[task] = (table["accuracy"].idxmax(), table["compression"].idxmax(), table["compression"].max())
columns = ["peak by accuracy", "peak by compression", "best compression"]
show_table(pd.DataFrame.from_dict(rows, orient="index", columns=columns), digits=2, index=True)

# %% [markdown]
# Description length keeps the broad picture and moves most of the peaks, some by several layers. It also tells apart
# tasks that accuracy lumps together: SOMO, CoordInv and TreeDepth beat their baselines, yet the representations barely
# shorten their code.
#
# ### Control tasks and selectivity
#
# A probe may also succeed by memorising. [Hewitt and Liang (2019)](https://aclanthology.org/D19-1275/) test for that
# with a **control task**: give every word type a fixed random label, and train the same probe on those. It can score
# only by recognising words that it has seen. **Selectivity** is real accuracy minus control accuracy, as in the
# chapter's opening diagram. This needs a task about words, so we tag parts of speech in the English Universal
# Dependencies treebank.
#
# **Claim.** Selectivity reorders the layers: for the linear probe, it peaks at a later layer than accuracy does.

# %%
n_train, n_test = findings.sized((25, 12), (900, 450), (2_001, 2_077))
train, test = (read_dependencies(part).sample(n, random_state=0) for part, n in (("dev", n_train), ("test", n_test)))
tagged = pd.concat([train.assign(split="train"), test.assign(split="test")], ignore_index=True)


def probe_tags(model, tagged):
    vectors, words = np.concatenate(model.word_vectors(tagged["words"]), axis=1), tagged.explode(["words", "tags"])
    options = {"splits": words["split"], "groups": words.index, "control": words["words"].str.lower()}
    return {kind: probe(vectors, words["tags"], kind=kind, **options) for kind in ("linear", "mlp")}


tagging = cached(probe_tags)(model, tagged)

# %% tags=["hide-input"]
# @title Figure and verdict
figure, axes = panels(3, height=3)
for (kind, result), marker in zip(tagging.items(), "os", strict=True):
    curves = {"Part of speech": result.accuracy, "Control task": result.accuracy - result.selectivity}
    for ax, (title, curve) in zip(axes, {**curves, "Selectivity": result.selectivity}.items(), strict=True):
        layer_curve(ax, curve, label={"linear": "linear probe", "mlp": "MLP probe"}[kind], marker=marker)
        ax.set(title=title, ylabel="Points" if title == "Selectivity" else "Test accuracy (%)")
shared_legend(figure)
show(figure, "Tagging accuracy, accuracy on the control task, and their difference, by layer, for two probes.")

later = tagging["linear"].selectivity.apply(np.argmax) - tagging["linear"].accuracy.apply(np.argmax)
statement, measure = "The most selective layer lies above the most accurate one.", "Difference in peak layer"
findings.claim(
    "hierarchy-selectivity", statement, measure, later, above(0), source="Hewitt and Liang 2019", kind="scaled"
)

# %% [markdown]
# Accuracy alone would put parts of speech in the middle layers. But at layer 0 the control task scores almost as well
# as the real one, so there the probe may simply be memorising word types. Word identity fades with depth faster than
# the tags do, and selectivity climbs nearly to the top. The MLP is a little less selective than the linear probe. Which
# layer is "best" depends on the question asked.

# %% [markdown] tags=["not-with-text"]
# ## Subject-verb agreement
#
# *This section takes about four minutes.*
#
# In "the **keys** to the cabinet **are** here", the verb agrees in number with its subject, *keys*, and not with the
# nearer *cabinet*. Such an intervening noun of the opposite number is an **attractor**. The paper masks the verb and
# trains a probe to predict its number, on the Wikipedia sentences of
# [Linzen, Dupoux and Goldberg (2016)](https://aclanthology.org/Q16-1037/). It reports that more attractors need deeper
# layers, and that with three or four no layer does much better than chance.
#
# But the [authors' released code](https://github.com/ganeshjawahar/interpret_bert), at commit `a085a57`, does not take
# the hidden state at `[MASK]`. It uses the verb's *word* index as an index into the *token* sequence, which begins with
# `[CLS]`. That selects the token before the mask or, if an earlier word has several subword tokens, one further left.
# We read that code and did not run it. Here are both positions in our implementation:
#
# <!-- source: bertprobe.methods.agreement.mask_verb -->

# %%
(sentence,) = model.encode("the keys to the cabinet are here")
masked = agreement.mask_verb(sentence, 5, model.tokenizer.mask_token_id)
for place, (at, _) in zip(masked.words, masked.spans, strict=True):
    print(f"{place}: token {at}, {model.tokenizer.decode(masked.tokens[at]).strip()!r}")

# %% [markdown]
# So it often reads the attractor itself. We probe both positions. As in natural text, nearly all of the training
# sentences have no attractor. Every sentence that is not trained on goes to the test set.

# %%
items = read_linzen().sample(frac=1, random_state=0)
if SCALE == "smoke":
    items = items.groupby(["attractors", "number"]).head(8)
quota = items["attractors"].map(findings.sized({0: 12}, *[{0: 1_300, 1: 80, 2: 25}] * 2)).fillna(0)
sides = np.where(items.groupby("attractors").cumcount() < quota, "train", "test")


def probe_number(model, items, sides):
    vectors = agreement.verb_vectors(model, items)
    return [probe(vectors[:, :, place], items["number"], splits=sides, kind="mlp") for place in (0, 1)]


at_mask, as_released = cached(probe_number)(model, items, sides)
tested = items.iloc[at_mask.split.test]
show_table(pd.crosstab(tested["number"], tested["attractors"]).rename_axis(index=None), index=True)

# %% [markdown]
# With many attractors nearly every subject is plural, so always answering "plural" would look excellent. We therefore
# report **balanced accuracy**: the mean of the accuracies on singular and on plural subjects, for which chance is 50.
#
# **Claims.** Harder sentences need deeper layers. Call a layer *sufficient* if it comes within 5 points of the best
# layer on the same sentences. At the mask, the first such layer for three or four attractors, minus that for none, is
# above 0. And the model does track the subject: at the last layer, with four attractors, balanced accuracy is above 50.


# %%
def balanced(hits, items):
    return balanced_accuracy(hits, items["number"].to_numpy())


def by_layer(result, attractors):
    asked = items.iloc[result.split.test]
    chosen = asked["attractors"].isin(attractors).to_numpy()
    return balanced((result.predictions == asked["number"].to_numpy()).T[chosen], asked[chosen])


# %% tags=["hide-input"]
# @title Figure
figure, axes = panels(3, sharey=True, sharex=True, height=3.3)
for count, marker in enumerate("os^Dv"):
    for ax, result in zip(axes, (at_mask, as_released), strict=False):
        layer_curve(ax, by_layer(result, [count]), label=f"{count} attractor{'s' * (count != 1)}", marker=marker)
    axes[2].plot(jawahar.table_3()[count], linestyle="--", marker=marker, markersize=3)
for ax, title in zip(
    axes, ("At the mask", "Where the authors' code reads", "Table 3 (recalled, unverified)"), strict=True
):
    ax.axhline(50, color="0.4", linestyle=":")
    ax.set(title=title, xlabel="Layer")
axes[0].set_ylabel("Balanced accuracy (%)")
axes[2].set_ylabel("Plain accuracy (%)")
shared_legend(figure, columns=5)
show(figure, "Agreement by layer and number of attractors: at the mask, where the code reads, and in the paper.")


# %% tags=["hide-input"]
# @title Verdicts
def enough(curve):
    return np.argmax(curve >= curve.max() - 5)


source = f"{PAPER}, Table 3"
deeper = by_layer(at_mask, [3, 4]).apply(enough) - by_layer(at_mask, [0]).apply(enough)
statement, measure = "Agreement across more attractors needs deeper layers.", "Extra layers needed"
findings.claim("agreement-depth", statement, measure, deeper, above(0), source=source, kind="scaled")
statement, measure = "At the mask, the top layer tracks the subject across four attractors.", "Balanced accuracy"
findings.claim(
    "agreement-mask",
    statement,
    measure,
    by_layer(at_mask, [4])[-1],
    above(50),
    source=f"{source}, read at the mask",
    kind="scaled",
)
statement = "The same probe and sentences, read where the authors' code reads."
findings.claim("agreement-position", statement, measure, by_layer(as_released, [4])[-1], source=source)

# %% [markdown]
# At the mask, the paper's claim about depth holds. With no attractor, the second or third layer is sufficient. With
# any, the lower half of the model is mostly *below* chance, as it follows the nearest noun, and then the subject takes
# over within three layers. The number of attractors matters much less than whether there is one. The second
# *reproduced* is our own claim and not the paper's, which reports about chance there. Its interval is wide because few
# sentences with four attractors have a singular subject.
#
# Where the authors' code reads, the same probe stays below chance at every layer once there is an attractor.
#
# **The middle and right panels do not match, and their measures differ.** Ours is balanced accuracy. Table 3 is plain
# accuracy, on a different sample of sentences. With one attractor, Table 3 peaks at about 76%, whereas our curve never
# reaches 50%. The measure alone is unlikely to explain so large a gap, and we have not found its cause. The panels
# share only two features: attractors lower the score sharply, and the curves peak near layer 8.
#
# So it is an inference that Table 3 describes the token before the verb. The released code may differ from the code
# that made the table. The table's figures are also recalled, not checked against the paper, and they decide no verdict.
#
# ### Agreement without a probe
#
# [Goldberg (2019)](https://arxiv.org/abs/1901.05287) trains nothing. He compares the probabilities that the masked
# language modelling head gives to the two forms of the verb, keeping the items in which each form is a single token. To
# rule out help from meaning, he also uses the **nonce** sentences of
# [Gulordava and colleagues (2018)](https://aclanthology.org/N18-1108/), in which content words are replaced by random
# ones with the same morphology.
#
# **Claims.** The model prefers the correct form more often than chance, with three or four attractors and on nonce
# sentences. Nine nonce sentences are made from each original one, so that interval resamples the originals.

# %%
if model.has_head:
    show_table(model.fill("the keys to the cabinet [MASK] on the table .", candidates=["are", "is"]), digits=5)
    generated = read_gulordava()[: findings.sized(40, None, None)]
    choices = pd.concat([tested.assign(nonce=False, source=-1), generated], ignore_index=True)
    choices["hit"] = cached(agreement.prefers_right_form)(model, choices)
    print(f"{choices['hit'].count():,} kept, {choices['hit'].isna().sum()} dropped as a form is not one token")
    choices = choices.dropna(subset="hit")
else:
    print("This checkpoint has no language-model head, so it cannot choose between forms.")

# %% tags=["hide-input"]
# @title Table and verdicts
if model.has_head:
    wikipedia, scores = choices.query("source < 0"), {}
    for count, group in wikipedia.groupby("attractors"):
        scores[f"Wikipedia, attractors: {count}"] = balanced(group["hit"].to_numpy(), group)
    for name, is_nonce in {"Treebank, real": False, "Treebank, nonce": True}.items():
        by_source = choices[(choices["source"] >= 0) & (choices["nonce"] == is_nonce)].groupby("source")["hit"]
        scores[name] = intervals.percentage(by_source.mean(), by_source.size())
    rows = {name: [score.value, score.low, score.high] for name, score in scores.items()}
    show_table(pd.DataFrame(rows, index=["right (%)", "low", "high"], dtype=float).T, digits=1, index=True)

    hard, options = wikipedia.query("attractors >= 3"), {"source": "Goldberg 2019", "kind": "scaled"}
    statement = "With no probe, the model picks the right verb form across three or four attractors."
    findings.claim(
        "agreement-forms", statement, "Balanced accuracy", balanced(hard["hit"].to_numpy(), hard), above(50), **options
    )
    statement = "It picks the right form in nonce sentences too."
    findings.claim("agreement-nonce", statement, "Accuracy", scores["Treebank, nonce"], above(50), **options)

# %% [markdown]
# The model's own predictions agree with the probe at the mask: attractors cost it very little. Nonce sentences are
# harder, so meaning helps, but it is right on most of those too.

# %% [markdown] tags=["not-with-text"]
# ## Compositional structure: tensor product decomposition
#
# *This section takes about six minutes.*
#
# One way to encode a sentence in a vector is to bind each word's vector, the **filler** $f_i$, to a vector $r_i$ for
# its structural **role**, and sum the results. The binding is an outer, or tensor, product. The **Tensor Product
# Decomposition Network** (TPDN) of [McCoy and colleagues (2019)](https://arxiv.org/abs/1812.08718) turns this into a
# test. Choose a **role scheme**, and fit
#
# $$v \approx W \, \text{flatten} \left( \sum_i r_i f_i^{\top} \right) + b$$
#
# to the model's own sentence representation $v$, learning $W$, $b$ and a six-dimensional embedding for each role. The
# scheme that fits best is a hypothesis about how the model composes.
#
# In the diagram, see how the same words get different roles under each scheme, while the target stays the same.
#
# <!-- diagram: tpdn -->
#
# <!-- source: bertprobe.methods.tpdn.bind -->
#
# The paper tries six role schemes. Left-to-right and right-to-left roles are a token's index from either end, and
# bidirectional roles are the pair of both. A bag of words has one role for all. A tree role is the path of left and
# right branches from the root of the parse tree, and a random tree is the control for that.

# %%
tree = Tree.fromstring("(X (X A dog) (X chased (X the ball)))")
(sentence,) = model.encode([tree.leaves()])
roles = {scheme: tpdn.roles(scheme, sentence, tree, np.random.default_rng(1)) for scheme in tpdn.SCHEMES}
tokens = [model.tokenizer.decode(token).strip() for token in sentence.tokens]
show_table(pd.DataFrame(roles, index=tokens).T, index=True)

# %% [markdown]
# The sentences are premises from SNLI, a natural language inference corpus that comes with parses, and $v$ is the
# hidden state of `[CLS]`. The paper reports the **mean squared error** (MSE), which is tiny in the lower layers only
# because `[CLS]` barely varies there. We divide by the MSE of always predicting the mean vector. That gives the
# fraction of variance unexplained, so 1 is useless and 0 is perfect.
#
# **Claims.** In the upper half of the layers, the tree's mean error minus that of the best other scheme is below 0. In
# the lowest quarter, the better of left-to-right and right-to-left beats the tree. The intervals resample test
# sentences. Each scheme is fitted once, so they omit the seed.

# %%
premises = read_premises()[: findings.sized(150, None, None)]
sides = np.resize(["train", "test", "train", "dev", *["train"] * 6], len(premises))
encoded = model.encode(premises["words"])
targets = cached(model.sentence_vectors)(encoded, LAYERS, pool="first")
embeddings = model.network.get_input_embeddings().weight.detach().cpu().numpy()
size = findings.sized((16, 10), (256, 300), (embeddings.shape[1], 1_500))  # filler width, updates

errors, generator = {}, np.random.default_rng(0)
for scheme in tpdn.SCHEMES:
    roles = [
        tpdn.roles(scheme, sentence, tree, generator) for sentence, tree in zip(encoded, premises["tree"], strict=True)
    ]
    errors[scheme] = cached(tpdn.decompose)(targets, embeddings, [each.tokens for each in encoded], roles, sides, *size)

# %% tags=["hide-input"]
# @title Figure
figure, (left, right) = panels(2, height=3.5)
for (scheme, error), marker in zip(errors.items(), "<>oDs*", strict=True):
    layer_curve(left, error, LAYERS, label=scheme, marker=marker)
    layer_curve(right, error - errors["bag of words"], LAYERS, marker=marker)
left.set(title="Test error", ylabel="Share of variance left unexplained")
right.set(title="Against a bag of words, paired", ylabel="Difference in error")
shared_legend(figure, columns=3)
show(figure, "Normalised error of six role schemes by layer, and the same relative to a bag of words.")


# %% tags=["hide-input"]
# @title Verdicts
def lead(table, layers, ours, rivals):
    """The error of the best of `ours` less that of the best of `rivals`, averaged over some layers."""
    error = dict(zip(errors, table[:, layers].mean(1), strict=True))
    return min(error[scheme] for scheme in ours) - min(error[scheme] for scheme in rivals)


every = dataclasses.replace(Estimate.stack(list(errors.values())), n=errors["tree"].n)  # one set of sentences
upper, lowest = slice(len(LAYERS) // 2, None), slice(max(1, len(LAYERS) // 4))
options = {"source": f"{PAPER}, Table 4", "kind": "scaled"}
gap = every.apply(lambda table: lead(table, upper, ["tree"], set(errors) - {"tree"}))
statement = "Tree roles fit the upper layers' sentence vectors best."
findings.claim("tpdn-tree", statement, "Tree's error less the next best", gap, below(0), **options)
gap = every.apply(lambda table: lead(table, lowest, ["left-to-right", "right-to-left"], ["tree"]))
statement = "In the lowest layers, word order fits better than a tree."
findings.claim("tpdn-linear", statement, "Best one-way order's error less the tree's", gap, below(0), **options)

# %% [markdown]
# Both claims hold. Linear order fits the lower layers, where bidirectional roles do best. The tree takes over in the
# upper half, and a random tree does not, so the gain comes from the parse and not from having many roles.
#
# Keep the scale in mind. The gaps between schemes are small beside what all of them miss: at the top, even the tree
# leaves about half of the variance unexplained. A parse also gives away each word's grammatical category, which could
# help without any tree-like composition.

# %% [markdown] tags=["not-with-text"]
# ## Dependency trees from attention
#
# *This section takes about a minute.*
#
# In a **dependency tree**, every word but the root depends on one other word, its **syntactic head** or parent. An
# attention head gives each word $i$ a weight $A_{ij}$ on each word $j$. Read that as a score for "$j$ is the parent of
# $i$", and find the **maximum spanning tree** $h$:
#
# $$\hat{h} = \operatorname{argmax}_h \sum_i A_{i, h(i)}$$
#
# The Chu-Liu-Edmonds algorithm solves this exactly. As in the paper, the gold root is given.
#
# The diagram shows why an algorithm is needed: taking each row's maximum can make a cycle, which is no tree.
#
# <!-- diagram: attention-trees -->
#
# <!-- source: bertprobe.methods.trees.best_tree -->
#
# The paper shows one sentence under one attention head: head 11 of layer 2, both counted from 1.
#
# **Claim.** Under that head, each of the three determiners depends on its noun, and *keys* on *are*. This claim scores
# **directed** links: a link with its parent and dependent reversed does not count.
#
# The figure below draws an arrow from each parent to its dependent. Read each link by its arrow: a dashed link is
# wrong, and so is any link that joins the right two words in the wrong direction.

# %%
words = ["The", "keys", "to", "the", "cabinet", "are", "on", "the", "table"]
gold = [1, 5, 4, 4, 1, -1, 8, 8, 5]  # each word's head: a model-written parse, with the paper's root
((_, weights),) = word_attention(model, [words])
PAPERS_HEAD = layer, head = min(2, weights.shape[0]), min(11, weights.shape[1])
induced = trees.best_tree(weights[layer - 1, head - 1], root=5)

# %% tags=["hide-input"]
# @title Figure and verdict
drawn = {"A dependency parse": gold, f"Layer {layer}, head {head}. Dashed links are wrong.": induced}
if AS_PUBLISHED:
    drawn[f"The numbers swapped: layer {head}, head {layer}"] = trees.best_tree(weights[head - 1, layer - 1], root=5)
figure, axes = panels(rows=len(drawn), height=1.7)
for ax, (title, heads) in zip(axes, drawn.items(), strict=True):
    figures.arc_diagram(ax, words, heads, gold)
    ax.set_title(title)
show(figure, "Arc diagrams of one sentence: a dependency parse, and trees read from attention heads.")

if AS_PUBLISHED:
    right_links = Estimate.exact(sum(induced[word] == gold[word] for word in (0, 1, 3, 7)), 4)
    statement = "One head finds the determiners' and the subject's links in the paper's sentence."
    findings.claim(
        "trees-example",
        statement,
        "Links found, of four",
        right_links,
        above(3.5),
        source=f"{PAPER}, Figure 2",
        published=4,
    )

# %% [markdown]
# The claim does not hold. Under this attention head the first *The* is the parent of the next four words. *The* and
# *keys* are joined, but in the wrong direction. The other three links are missing. Our
# attention weights equal those of plain Transformers, and giving each word its highest-scoring parent yields the same
# tree, so the authors' greedier algorithm cannot be the cause. Having seen that, we tried the two indices swapped.
# Layer 11, head 2 finds the three determiners, and joins *keys*, *cabinet* and *table* as the paper describes, but
# misses the link from *keys* to *are*. The paper's indices may be transposed, or that may be a coincidence.
#
# One sentence under one of many heads could be luck. So we score every head on the dev sentences of the English
# Universal Dependencies treebank. From here on the score is **undirected**: the percentage of gold links that the
# induced tree contains in either direction, known as the **undirected unlabelled attachment score** (UUAS). The
# baseline needs no model: link each word to its neighbour.
#
# **Claims.** On the test sentences, the paper's head beats that baseline. So does the head that is best on dev. Both
# claims are ours, as the paper gives no corpus score.


# %%
def score_heads(treebank, heads):
    """The percentage of true links found by each of `heads`, and last by the baseline."""
    treebank = treebank[treebank["words"].map(len) > 1]
    found = cached(trees.head_links)(model, list(treebank["words"]), list(treebank["heads"]), heads)
    by_chain = [
        trees.links_found(trees.chain(len(tree), np.argmin(tree)), np.array(tree)) for tree in treebank["heads"]
    ]
    links = treebank["words"].map(len).to_numpy() - 1
    return intervals.mean(100 * np.column_stack([found, by_chain]) / links[:, None], links)


all_heads = list(itertools.product(LAYERS, range(1, weights.shape[1] + 1)))
on_dev = score_heads(read_dependencies("dev").sample(findings.sized(8, 600, 2_001), random_state=0), all_heads)
best_head = all_heads[on_dev.value[:-1].argmax()]
on_test = score_heads(read_dependencies("test")[: findings.sized(20, None, None)], [PAPERS_HEAD, best_head])

# %% tags=["hide-input"]
# @title Figure
table = pd.DataFrame(on_dev.value[:-1].reshape(len(LAYERS), -1), index=LAYERS).rename(columns=lambda at: at + 1)
figure, (ax,) = panels(height=4.2)
heat_map(ax, table, table, f"True links found on dev (%). The baseline finds {on_dev.value[-1]:.0f}.")
ax.set_xlabel("Head")
show(figure, "Heat map of the share of true dependency links found by each attention head.")

# %% tags=["hide-input"]
# @title Table and verdicts
names = [f"The paper's head, {PAPERS_HEAD}", f"The best head on dev, {best_head}", "Neighbouring words"]
show_table(pd.DataFrame({"on test (%)": on_test.value, "low": on_test.low, "high": on_test.high}, names), 1, index=True)
options = {"source": f"{PAPER}, Figure 2, with our baseline", "kind": "scaled"}
for index, (name, who) in enumerate({"paper": "The paper's head", "best": "The best head"}.items()):
    statement, gain = f"{who} builds better trees than linking neighbours does.", on_test[index] - on_test[-1]
    findings.claim(f"trees-{name}", statement, "Points above the baseline", gain, above(0), **options)

# %% [markdown]
# Over a treebank, the paper's head does worse than linking neighbours, as most heads do. A few, mostly in the middle
# layers, do clearly better, and the best of them holds up on test. Even that one misses nearly half of the links, with
# the root given. Some heads track some relations, and none is a parser.

# %% [markdown] tags=["not-with-text"]
# ## Critiques and questions
#
# [Niu, Lu and Penn (2022)](https://aclanthology.org/2022.coling-1.278/) re-examined this paper and found no conclusive
# support for a pipeline from surface to syntax to semantics. The grouping is itself open to doubt: in English, tense
# and number are mostly a matter of word endings, yet they count as semantic. And what a probe can decode is not always
# what the model uses. [Elazar and colleagues (2021)](https://aclanthology.org/2021.tacl-1.10/) remove a property from
# the hidden states (amnesic probing), and ask whether the model's predictions then change.
#
# **Where we depart from the paper.** Features are standardised, and our MLP keeps the checkpoint that is best on dev,
# where the authors' released code, as we read it, always stops after four epochs. WC uses a linear probe. The untrained
# model is freshly initialised, where theirs keeps the pre-trained LayerNorm parameters. At `standard`, k-means has
# fewer initialisations, and more seeds. The agreement sentences are a published subset of theirs. The TPDNs use far
# fewer sentences, principal components of the embeddings as fillers, random trees over words, and a last exact solve
# for $W$. Trees are found exactly, between whole words.
#
# **For a group.**
#
# 1. If a probe reads a property at layer 9 and less well at layer 12, has the model forgotten it? What else could have
#    happened?
# 2. `[CLS]` was trained for next sentence prediction. Is it a fair place to look for a sentence's length?
# 3. Tree roles carry more information than positions do. What control would show that their advantage is about syntax?
# 4. The agreement result changes completely with a shift of one token. What check would have caught that?

# %% [markdown] tags=["not-with-text"]
# ## Exercises
#
# **1. Leak the labels.** Give 300 sentences random labels, and copy each sentence five times. Probe the last layer with
# scikit-learn and an ordinary random split, and then with `bp.probe`. Which one is fooled, and why?

# %% tags=["solution"]
# @title Solution
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

texts = list(read_probing_task("Tense")["text"][: findings.sized(40, 300, 300)])
noise = np.tile(np.random.default_rng(0).integers(2, size=len(texts)), 5)
(top,) = model.sentence_vectors(texts * 5, layers=[model.n_layers])
train_x, test_x, train_y, test_y = train_test_split(top, noise, random_state=0)
print(f"random split: {100 * LogisticRegression(max_iter=500).fit(train_x, train_y).score(test_x, test_y):.0f}")
print("bp.probe:", bp.probe(top, noise).accuracy[0])
print("A random split puts copies of a test sentence in the training set, where the probe learns them by heart.")

# %% [markdown]
# **2. Which tasks need context?** The mean of layer 0 is little more than a bag of words. Guess whether it can solve
# Tense and BShift, then find out. Asking for layer 0 alone skips the Transformer, so this is quick.

# %% tags=["solution"]
# @title Solution
for task in ("Tense", "BShift"):
    table = rows_of(task)
    bag = model.sentence_vectors(table["text"], layers=[0])
    print(task, bp.probe(bag, table["label"], splits=table["split"]).accuracy[0])

# %% [markdown]
# **3. Fool the model.** Write a sentence with so many attractors that the model picks the wrong verb. Does a comma or a
# relative clause make a difference?

# %% tags=["solution"]
# @title Solution
attempts = [
    "the key to the cabinets near the windows of the offices [MASK] lost .",
    "the key that the men who guard the doors keep [MASK] lost .",
    "the students that the teacher [MASK] are here .",
]
if model.has_head:
    show_table(model.fill(attempts[:2], candidates=["is", "are"]), digits=5)
    show_table(model.fill(attempts[2], candidates=["knows", "know"]), digits=5)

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
# slide: The method: probing
# diagram: probe-control
# text: A probe, or probing classifier ... p(y
#
# slide: Span representations
# diagram: span-representations
# text: Let a be the hidden ... \, a,
#
# slide: Do spans cluster by phrase type?
# figure: By layer: how well clusters
# text: The paper's curve is there ... Layer 0 has
# claims: spans-nmi spans-layer0
#
# slide: The ten SentEval probing tasks
# text: | Group
#
# slide: Probing accuracy by layer
# figure: Heat maps of probe accuracy
# text: The sentence representation is
# text: With a tenth of the data
# claims: probing-curves
#
# slide: The control: an untrained model
# figure: Heat map of the trained
# text: Pre-training matters most ... Length goes
# claims: probing-untrained probing-length
#
# slide: Surface, then syntax, then semantics?
# figure: The layer at which each
# text: The first step is firm ... The second is
# text: So "syntax, then semantics"
# claims: hierarchy-syntactic hierarchy-semantic
#
# slide: Control tasks and selectivity
# figure: Tagging accuracy
# text: Selectivity is real
# text: Accuracy alone would ... But at layer 0
# claims: hierarchy-selectivity
#
# slide: Subject-verb agreement
# text: In "the keys to the cabinet are here" ... The paper masks
# text: But the authors' released code ... We read that code
#
# slide: Agreement at two positions
# figure: Agreement by layer
# text: The middle and right panels
# text: So it is an inference
# claims: agreement-mask agreement-position
#
# slide: Tensor product decomposition
# diagram: tpdn
# text: One way to encode ... The binding
# text: Choose a role scheme ... The scheme that fits
#
# slide: Which roles fit best?
# figure: Normalised error
# text: The tree takes over
# text: The gaps between schemes
# claims: tpdn-tree
#
# slide: Dependency trees from attention
# diagram: attention-trees
# text: An attention head gives ... As in the paper, the gold
#
# slide: Scoring every head
# figure: Heat map of the share
# text: Over a treebank
# text: Some heads track some
# claims: trees-paper trees-best
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: Niu, Lu ...
#
# slide: Discussion
# text: 1. If a probe reads ...
