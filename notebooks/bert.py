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
# # BERT: pre-training and fine-tuning (Devlin et al. 2019)
#
# Before 2018, each language task had its own architecture, trained mostly on its own small data set. Can one network,
# **pre-trained** on unlabelled text, be adapted to all of these **downstream tasks** by adding a single output layer?
#
# **The paper's answer.** Yes. [Devlin, Chang, Lee and Toutanova (2019)](https://aclanthology.org/N19-1423/) pre-trained
# a Transformer encoder to predict masked tokens. That makes its representations **bidirectional**: conditioned on both
# the left and the right context. After fine-tuning, it set the state of the art on eleven tasks. They credit
# bidirectionality most, and also a second objective, next sentence prediction.
#
# **Our answer.** One output layer is enough. A single run on a CPU comes close to the published dev scores on the small
# GLUE tasks, though two of those dev sets are too small to decide. It falls a little short on named entities. Next
# sentence prediction hardly notices when two segments are swapped. In a miniature ablation, bidirectionality helps only
# where a label depends on the right context, but that is one pre-training run of a tiny model.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** 레이블이 없는 텍스트로 사전 학습한 모델 하나에 출력층만 더해서 여러 다운스트림 과제를 풀 수 있을까요?
#
# **방법.** BERT는 양방향 트랜스포머 인코더를 마스크 언어 모델(MLM)과 다음 문장 예측(NSP)으로 사전 학습합니다. 이
# 장에서는 공개된 모델을 GLUE, SWAG, SQuAD, 개체명 인식에 미세 조정하고, 아주 작은 모델을 직접 사전 학습해 목적 함수를
# 비교합니다.
#
# **결과.** 작은 GLUE 과제의 검증 점수는 발표된 값에 가깝지만, MRPC와 RTE는 표본이 작아 판정을 보류합니다. 개체명 인식은
# 논문보다 조금 낮습니다. NSP는 두 구간의 순서를 바꿔도 거의 알아채지 못합니다. 소형 모델의 제거 실험은 한 번만 사전
# 학습한 결과이므로 논문을 입증하지도 반박하지도 못합니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram shows the two stages. Pre-training happens once, and each downstream task starts from a copy of its
# weights, with a new output layer.
#
# <!-- diagram: pretrain-finetune -->
#
# This chapter assumes that you know PyTorch, and nothing about BERT.
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores that have
# bfloat16; allow twice as long on others. A whole run can take 10 GB of memory. Costly steps are cached on disk, and a
# training run that is interrupted resumes from its last few minutes.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. `standard` trains on all the data of five tasks, and
#   on subsets of the rest. `full` downloads the complete sets, and needs a GPU.
# - `MODEL`: the hub name or directory of another encoder. Only the sections that fine-tune it apply.
# - `TEXT`: a CSV or TSV file with `text` and `label` columns, for the section "A first fine-tuning".

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]
MODEL = ""  # @param {type: "string"}
TEXT = ""  # @param {type: "string"}

# %% tags=["hide-cell"]
# @title Imports
import copy
import dataclasses
import functools
import re

import numpy as np
import pandas as pd
import seaborn as sns
import torch

import bertprobe as bp
from bertprobe.data import devlin
from bertprobe.data.conll import read_chunk_tags, read_entities
from bertprobe.data.glue import CLASSES, read_glue
from bertprobe.data.sources import fetch
from bertprobe.data.squad import read_squad
from bertprobe.data.swag import read_swag
from bertprobe.data.treebanks import read_dependencies
from bertprobe.data.wikitext import read_wikitext
from bertprobe.errors import InputError
from bertprobe.methods import answering, pretraining, tagging
from bertprobe.methods.classification import as_row, choice_examples, decisions, score, text_examples
from bertprobe.methods.reach import influence
from bertprobe.methods.splitting import make_split
from bertprobe.models.cache import cached, reused_steps
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below, within
from bertprobe.report.figures import PALETTE, interval_rows, panels, shared_legend, show, show_table
from bertprobe.report.intervals import Estimate
from bertprobe.training.bodies import Features, StoredLayers, WithBiLstm
from bertprobe.training.examples import Example, Row
from bertprobe.training.heads import fine_tune, fit, how_much, which_class, which_place
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.ready import Ready
from bertprobe.training.tiny import TinyTransformer, from_bert

figures.use_style()

# %%
AS_PUBLISHED, COMPLETE = not (MODEL or TEXT), SCALE == "full"
PAPER, UNCASED, CASED = "Devlin et al. 2019", "google-bert/bert-base-uncased", "google-bert/bert-base-cased"
findings = Findings("bert", SCALE, as_published=AS_PUBLISHED)

model = findings.uses(bp.load(MODEL or UNCASED))
if model.is_decoder:
    raise InputError(f"{MODEL} is a decoder, and this chapter fine-tunes an encoder.")
tokenizer = model.plain_tokenizer
print(model)

# %% tags=["hide-cell"]
# @title Helpers
PART = "replication" if COMPLETE else "scaled"  # the kind of claim, for a task that we have only in part


def some(table, smoke, standard=None):
    """A fixed random sample of a size that suits the scale. `full` takes every row."""
    size = findings.sized(smoke, standard, None)
    return table if size is None or size >= len(table) else table.sample(size, random_state=0)


def recipe_for(rate, epochs, batch_size):
    return Recipe(rate, 1 if SCALE == "smoke" else epochs, batch_size)


def tuned_scores(model, n_outputs, criterion, examples, recipe, held_out):
    """Fine-tune, and keep only the scores on each held-out set: a network would take 400 MB of the cache."""
    network, _ = fine_tune(model, n_outputs, criterion, examples, recipe)
    return [predict(network, part) for part in held_out]


def if_published(figure):
    return figure if AS_PUBLISHED else None


@functools.cache
def cased_model():
    return model if MODEL else findings.uses(bp.load(CASED))


# %% [markdown] tags=["not-with-model", "not-with-text"]
# ## The input: WordPiece tokens and three embeddings
#
# *This section takes a few seconds.*
#
# A **tokenizer** splits text into **tokens** from a fixed vocabulary. BERT's has about 30,000 **subword tokens**,
# called **WordPieces** ("piece" in the tables). A frequent word is one token. A rarer one is split greedily into the
# longest subwords that match, from the left, and `##` marks a token that continues a word. Three special tokens matter
# here. `[CLS]` comes first, and its output represents the whole sequence. `[SEP]` ends each **segment**, so that one
# sequence can hold a pair, such as a question and a passage. `[MASK]` replaces a token that the model must predict.

# %%
pair = tokenizer.encode("My dog is unflappable.", "He likes playing.")
show_table(pd.DataFrame({"piece": pair.tokens, "id": pair.ids, "segment": pair.type_ids}).T, index=True)

# %% [markdown]
# **Your turn.** See how BERT tokenizes a sentence of your own, and what it predicts at `[MASK]`. In the notebook, this
# is a form.

# %% [markdown] tags=["form"]
# ```python
# SENTENCE = "The unflappable [MASK] delivered our letters."  # @param {type: "string"}
# print(*model.tokenizer.tokenize(SENTENCE))
# show_table(model.fill(SENTENCE)[["word", "probability"]])
# ```

# %% [markdown]
# An **embedding** is a learned vector, looked up in a table. The layers above treat every position alike, so word order
# and segment must be encoded in the input. Token $t_i$, in segment $s_i$ at position $i$, starts as the sum of a token
# embedding, a segment embedding and a position embedding:
#
# $$x_i = \text{LayerNorm}\big(E_\text{token}[t_i] + E_\text{segment}[s_i] + E_\text{position}[i]\big)$$
#
# **Layer normalisation** (LayerNorm) standardises a vector by the mean $\mu$ and the standard deviation $\sigma$ of its
# own components, and then applies a learned scale $\gamma$ and shift $\beta$:
#
# $$\text{LayerNorm}(x) = \gamma \odot \frac{x - \mu}{\sigma} + \beta$$
#
# In the diagram, see how the three embeddings are added at each position, and where the segment changes from A to B.
#
# <!-- diagram: bert-input -->
#
# **Claim.** Computed by hand, this differs from the model's embedding output, which we call layer 0, by less than
# 0.0001. A claim is *reproduced* if its whole 95% interval obeys its rule, *differs* if none of it does, and is
# otherwise *inconclusive*. This one has no sampling error. It holds for any weights, so it checks our formula and not
# the paper's results.

# %%
bert = model.network.bert
tables = bert.embeddings
ids, segments = (torch.tensor([values], device=model.device) for values in (pair.ids, pair.type_ids))
with torch.no_grad():
    summed = (
        tables.word_embeddings.weight[ids]
        + tables.token_type_embeddings.weight[segments]
        + tables.position_embeddings.weight[: len(pair)]
    )
    standardised = (summed - summed.mean(-1, keepdim=True)) / summed.std(-1, correction=0, keepdim=True)
    by_hand = standardised * tables.LayerNorm.weight + tables.LayerNorm.bias
    layers = bert(input_ids=ids, token_type_ids=segments, output_hidden_states=True).hidden_states
print(len(layers), "layers, each", tuple(layers[0].shape))

# %% tags=["hide-input"]
# @title Verdict
gap = Estimate.exact((by_hand - layers[0]).abs().max().item(), by_hand.numel())
statement = "The input is the normalised sum of token, segment and position embeddings."
findings.claim("input", statement, "Largest difference", gap, below(1e-4), source=f"{PAPER}, Figure 2")

# %% [markdown]
# ### Self-attention and the Transformer block
#
# BERT-base is an **encoder**: a stack of twelve **Transformer blocks**, or layers. Each block maps one vector per token
# to a new one. These vectors are the **hidden states**, and their 768 dimensions are the **hidden size** (`width` in
# the code). Unlike an embedding, a hidden state depends on the other tokens, so it is also called a **contextual
# representation**.
#
# **Self-attention** is the only step in which tokens exchange information. Stack the hidden states as the rows of a
# matrix $X$. Three linear projections give each token a **query**, a **key** and a **value**:
#
# $$Q = X W_Q \qquad K = X W_K \qquad V = X W_V$$
#
# The dot product of token $i$'s query with token $j$'s key scores how much $i$ should attend to $j$. The **softmax**
# exponentiates each row of scores and normalises it to sum to 1. The output is the mean of the values under those
# **attention weights**:
#
# $$\text{Attention}(Q, K, V) = \text{softmax}\left(\frac{Q K^\top}{\sqrt{d}}\right) V$$
#
# Queries and keys have $d$ dimensions. Dividing by $\sqrt{d}$ keeps the scores from growing with $d$, which would
# saturate the softmax.
#
# The diagram follows one query, that of "bank", through these steps. Its output draws mostly on "river".
#
# <!-- diagram: self-attention -->
#
# That is one **attention head**. **Multi-head attention** runs twelve in parallel, each with its own projections and
# $d = 64$. It concatenates their outputs and projects them by $W_O$:
#
# $$\text{MultiHead}(X) = [\text{head}_1, \dots, \text{head}_{12}] \, W_O$$
#
# In the code, `allowed` is the **attention mask**. It excludes padding and, in an autoregressive model, later
# positions.
#
# <!-- source: bertprobe.training.tiny.SelfAttention -->
#
# A block's second sublayer is a **feed-forward network** (FFN), applied to each position separately. It expands the
# hidden state to four times its size, applies GELU, a smooth version of ReLU, and projects it back:
#
# $$\text{FFN}(z) = \text{GELU}(z W_1 + b_1) \, W_2 + b_2$$
#
# Each sublayer has a **residual connection**, which adds its input to its output, followed by LayerNorm. So one block
# maps $X$ to $X'$ by
#
# $$Z = \text{LayerNorm}\big(X + \text{MultiHead}(X)\big)$$
#
# $$X' = \text{LayerNorm}\big(Z + \text{FFN}(Z)\big)$$
#
# In the diagram, follow the hidden states through the two sublayers, and see how each residual connection bypasses one.
#
# <!-- diagram: transformer-block -->
#
# <!-- source: bertprobe.training.tiny.Block -->
#
# Those two classes belong to the tiny Transformer that we pre-train below. To check that they omit nothing, build one
# of BERT's size, copy BERT's weights into it, and compare the last hidden states.
#
# **Claim.** They differ by less than 0.001.

# %%
with torch.no_grad():
    top = from_bert(bert)([as_row(pair)])
gap = Estimate.exact((top - layers[-1]).abs().max().item(), top.numel())
statement = "BERT is those embeddings under twelve plain Transformer blocks."
findings.claim("input-blocks", statement, "Largest difference", gap, below(1e-3), source=f"{PAPER}, section 3")

# %% [markdown]
# ## A first fine-tuning
#
# **Run this section live.** It takes about a minute.
#
# To **fine-tune** is to add a **classification head**, one new linear layer, to the pre-trained encoder, and go on
# training all the parameters on a task's labels with a low **learning rate**. This head is an output layer, and has
# nothing to do with attention heads. It maps $C$, the last hidden state of `[CLS]`, to one score per class. Those
# scores are the **logits**, and the softmax turns them into probabilities:
#
# $$p(y \mid \text{text}) = \text{softmax}(W C + b)$$
#
# Training minimises the **cross-entropy** loss, $-\log p(y \mid \text{text})$ for the correct label $y$. In the code,
# `body` is the encoder, which is also called the backbone.
#
# <!-- source: bertprobe.training.heads.Headed -->
#
# Our task is SST-2, from the Stanford Sentiment Treebank: is this phrase from a film review positive or negative? We
# train on a small subset of it, or on your own file.

# %%
if TEXT:
    data = bp.read_labelled(TEXT).rename(columns={"text": "first"})
    split = make_split(data["label"], pd.factorize(data["first"])[0], None, None, seed=0)
    data["label"], names = pd.factorize(data["label"])
    taught, held_out = data.iloc[[*split.train, *split.dev]], data.iloc[split.test]
else:
    taught, held_out, names = some(read_glue("sst2", "train"), 32, 4_000), read_glue("sst2", "dev"), CLASSES["sst2"]
if SCALE == "smoke":
    taught, held_out = some(taught, 32), some(held_out, 16)

LENGTH = min(512, model.max_tokens) if TEXT else 128
(examples, n_cut), (questions, more_cut) = (text_examples(tokenizer, part, LENGTH) for part in (taught, held_out))
print(f"{len(examples):,} to train on, {len(questions):,} held out, {n_cut + more_cut} cut to {LENGTH} tokens")
print(examples[0])

# %% [markdown]
# An `Example` holds sequences of token ids, the positions whose hidden states go to the head, and the targets. Every
# task in this chapter has that form, and uses the same training loop. The optimiser is AdamW. The learning rate **warms
# up** from zero and then decays to zero, and each batch holds sequences of similar length. A `Recipe` holds the
# **hyperparameters**: the learning rate (`rate`), the number of **epochs**, or passes over the data, and the batch
# size.
#
# **Claim.** Accuracy on the held-out texts, minus that of always predicting the **majority class**, is above 0. That
# shows that the model learns, and does not test the published score. At `full`, accuracy is also within 2 points of the
# paper's. The cards below write a difference "A minus B" as "A less B".

# %%
epochs = 3 if TEXT or COMPLETE else 1
recipe = recipe_for(rate=2e-5 if COMPLETE else 5e-5, epochs=epochs, batch_size=16 if TEXT else 32)
classifier, history = cached(fine_tune)(model, len(names), which_class, examples, recipe)
guesses = decisions(cached(predict)(classifier, questions))
accuracy = score("accuracy", held_out["label"], guesses)
print(f"{len(history.losses)} steps, {history.tokens:,} tokens. Accuracy: {accuracy}")

# %% tags=["hide-input"]
# @title Figure and verdict
figure, (ax,) = panels(height=2.6)
losses = pd.Series(history.losses, range(1, len(history.losses) + 1))
ax.plot(losses, color=PALETTE[0], alpha=0.35, label="each batch")
ax.plot(losses.rolling(15, center=True, min_periods=1).mean(), color=PALETTE[0], label="running mean")
ax.axhline(np.log(len(names)), color="0.4", linestyle=":", label="an even guess")
ax.set(xlabel="Step", ylabel="Training loss", ylim=(0, None))
shared_legend(figure)
show(figure, "The training loss at each step of fine-tuning, beside that of an even guess.")

gain = accuracy - score("accuracy", held_out["label"], np.full(len(held_out), taught["label"].mode()[0]))
statement = f"Fine-tuned on {len(taught):,} texts, the model learns {'your labels' if TEXT else 'sentiment (SST-2)'}."
options = {"source": "your file" if TEXT else f"{PAPER}, section 4.1", "kind": PART}
findings.claim("own-file" if TEXT else "glue-sst2", statement, "Points above the majority", gain, above(0), **options)
if COMPLETE and AS_PUBLISHED:
    statement, published = "SST-2 dev accuracy is as published.", devlin.GLUE_DEV["sst2"]
    options = {"source": published.source, "published": published.value}
    findings.claim("glue-sst2-published", statement, "Accuracy", accuracy, within(2, published.value), **options)

# %% [markdown]
# Try it on sentences of your own. This cell ends by freeing the network's memory: delete its last line to try more than
# once.

# %%
trials = pd.DataFrame({"first": ["A warm and funny film.", "I expected to love it.", "Not bad, not bad at all."]})
trials = held_out[["first"]][:3] if TEXT else trials
chances = torch.tensor(np.concatenate(predict(classifier, text_examples(tokenizer, trials, LENGTH).examples))).softmax(
    1
)
show_table(trials.assign(guess=np.array(names)[chances.argmax(1).numpy()], probability=chances.amax(1).numpy()), 2)
del classifier

# %% [markdown] tags=["not-with-model", "not-with-text"]
# ## Bidirectionality: BERT, GPT and ELMo
#
# *This section takes about a minute.*
#
# An **autoregressive**, or left-to-right, language model predicts the next token, so it must not see it. OpenAI GPT is
# a Transformer with a **causal mask**, which blocks attention to later positions. ELMo runs a forward and a backward
# **LSTM**, a recurrent network, and concatenates their hidden states. BERT has no causal mask, so every layer is
# bidirectional.
#
# In the diagram, compare which tokens can reach "bank" in each model.
#
# <!-- diagram: bert-gpt-elmo -->
#
# The paper's Figure 3 draws this. We can measure bidirectionality: replace one word, and see which words' last hidden
# states change.
#
# <!-- source: bertprobe.methods.reach.influence -->
#
# The pattern follows from the architecture and not from the weights. So for ELMo we use the miniature that its makers
# publish for tests, and not the large download. The figure calls its forward LSTM "rightward", and its backward one
# "leftward".
#
# **Claim.** Only in BERT does one hidden state depend on words on both sides. We count the pairs of words that
# contradict the paper's figure, by changing when they should not or by not changing when they should. The count is
# below 1.

# %%
gpt = findings.uses(bp.load("openai-community/openai-gpt"))
fetch("elmo-fixtures/options.json")
elmo = bp.load_elmo(fetch("elmo-fixtures/lm_weights.hdf5").parent)
words, half = ["the", "bank", "of", "the", "river", "was", "steep"], elmo.width // 2
reach = {
    "BERT": influence(model, words),
    "OpenAI GPT": influence(gpt, words),
    "ELMo, rightward half": influence(elmo, words, dims=slice(half)),
    "ELMo, leftward half": influence(elmo, words, dims=slice(half, None)),
}

# %% tags=["hide-input"]
# @title Figure and verdict
ROUNDING = 1e-5  # a smaller change is the arithmetic's own noise
figure, axes = panels(4, height=2.7, sharey=True)
for ax, (name, moved) in zip(axes, reach.items(), strict=True):
    shades = pd.DataFrame(np.log10(np.where(moved > ROUNDING, moved, np.nan)), words, words)
    bar = {"cbar": ax is axes[-1], "cbar_kws": {"label": "Change (log10)"}}
    sns.heatmap(shades, vmin=-3, vmax=0, cmap="Blues", linewidths=0.5, xticklabels=True, ax=ax, **bar)
    ax.set(title=name, xlabel="Word replaced", ylabel="Vector of" if ax is axes[0] else "")
    ax.grid(False)
show(figure, "Which word's vector moves when each word is replaced: a full square for BERT, triangles for the rest.")

leftwards = np.tri(len(words), dtype=bool)
drawn = [np.ones_like(leftwards), leftwards, leftwards, leftwards.T]
broken = (np.array(list(reach.values())) > ROUNDING) != np.array(drawn)
statement = "Only BERT's vectors depend on both sides at once."
count = Estimate.exact(broken.sum(), broken.size)
findings.claim("direction-reach", statement, "Pairs unlike the drawing", count, below(1), source=f"{PAPER}, Figure 3")

# %% [markdown]
# A blank cell means no influence at all. GPT's hidden state for "bank" cannot depend on "river". ELMo's can, but only
# in the backward LSTM, which has not seen the words before it: no unit inside ELMo's LSTMs combines the two sides.
#
# ### Does the right context help?
#
# BERT-base was built to be GPT's size, for this comparison. We **freeze** both, so that their weights stay fixed, and
# train a linear classifier on a learned weighted sum of their layers. It tags each word with its part of speech, on web
# text from the Universal Dependencies treebank. A word is represented by its last subword token, so that GPT has seen
# all of it.
#
# **Claim.** BERT's accuracy minus GPT's is above 0.


# %%
def frozen_tags(model, taught, held_out, names, recipe):
    examples, questions = (
        tagging.tagging_examples(model.plain_tokenizer, part, names, 512, "last") for part in (taught, held_out)
    )
    every = range(1, model.n_layers + 1)
    body = Features(StoredLayers(model, every), every, weighted=True)
    network, _ = fit(lambda: body, len(names), which_class, examples, recipe, model.device)
    return tagging.best_tags(predict(network, questions), held_out, names)


taught, held_out = some(read_dependencies("dev"), 24), some(read_dependencies("test"), 16)
parts_of_speech = sorted(set(taught["tags"].explode()))
by_word = held_out[["words", "tags"]].explode(["words", "tags"])
for name, each in {"BERT": model, "GPT": gpt}.items():
    tags = cached(frozen_tags)(each, taught, held_out, parts_of_speech, recipe_for(5e-3, 5, 32))
    by_word[name] = np.concatenate(tags) == by_word["tags"]
del gpt, each

# %% tags=["hide-input"]
# @title Table and verdict
by_sentence = by_word.groupby(level=0)[["BERT", "GPT"]]
accuracy = intervals.percentage(by_sentence.mean(), by_sentence.size())
by_type = by_word.groupby(by_word["words"].str.lower())[["BERT", "GPT"]]
widest = (by_type.sum()["BERT"] - by_type.sum()["GPT"]).nlargest(6).index
table = (100 * by_type.mean()).assign(count=by_type.size()).loc[widest]
table.loc["all words"] = [*accuracy.value, len(by_word)]
show_table(table.astype({"count": int}).reset_index(names="accuracy (%) on"), digits=1)
statement, gain = "Frozen BERT tags parts of speech better than frozen GPT.", accuracy[0] - accuracy[1]
options = {"source": f"{PAPER}, section 1, with our task", "kind": "scaled"}
findings.claim("direction-tagging", statement, "Points of accuracy", gain, above(0), **options)

# %% [markdown]
# The table lists the words on which BERT gains most. Each has a tag that the *next* words settle: "to" before a verb or
# before a noun, "have" as an auxiliary or as the main verb. That points to bidirectionality as the cause. But the two
# models were also trained on different text, for different lengths of time, so it is no proof. The small models below
# remove those differences.

# %% [markdown] tags=["not-with-model", "not-with-text"]
# ## Pre-training objectives: MLM and NSP
#
# *This section takes about a minute.*
#
# A bidirectional model cannot be trained to predict the next token, which is in its input. So BERT masks some tokens
# and predicts those. This is **masked language modelling** (MLM), also called a **cloze** task. A second objective,
# **next sentence prediction** (NSP), is trained on the same input.
#
# In the diagram, see which hidden state each of the two heads reads.
#
# <!-- diagram: mlm-nsp -->
#
# The **MLM head** takes the last hidden state $T_i$ of a selected position through one dense layer. It then multiplies
# by the token embedding matrix, which it shares with the input, to give one logit per vocabulary entry:
#
# $$u_i = \text{LayerNorm}\big(\text{GELU}(W T_i + b)\big)$$
#
# $$p(t_i \mid \tilde{t}) = \text{softmax}(E_\text{token} \, u_i + b_\text{vocab})$$
#
# Here $t_i$ is the original token, and $\tilde{t}$ the corrupted input. With $M$ the selected positions, 15% of the
# tokens, the loss is their mean cross-entropy:
#
# $$L_\text{MLM} = -\frac{1}{|M|} \sum_{i \in M} \log p(t_i \mid \tilde{t})$$
#
# `[MASK]` never occurs in fine-tuning. To reduce that mismatch, only 80% of the selected tokens become `[MASK]`.
# Another 10% become a random token, and 10% stay unchanged. So the model must build a useful representation of every
# token.
#
# <!-- source: bertprobe.methods.pretraining.masked -->
#
# In NSP, segment B is the text that followed A half of the time (IsNext). Otherwise it comes from another document
# (NotNext). A "sentence" here is any span of contiguous text. The **NSP head** is a two-class classifier on $C$, the
# last hidden state of `[CLS]`, after a dense layer called the **pooler**:
#
# $$p(y \mid \tilde{t}) = \text{softmax}\big(W_N \tanh(W_P \, C + b_P) + b_N\big)$$
#
# The pre-training loss is the sum of the two cross-entropies, $L_\text{MLM} + L_\text{NSP}$.
#
# <!-- source: bertprobe.methods.pretraining.sentence_pairs -->

# %%
random = np.random.default_rng(1)
stories = [
    ["The ferry left the harbour at dawn.", "By noon the island was in sight.", "Gulls followed it all the way."],
    ["Knead the dough for ten minutes.", "Leave it to rise in a warm place.", "Bake until the crust is brown."],
]
for row, label in pretraining.sentence_pairs(tokenizer, pretraining.tokenized(tokenizer, stories), 40, random):
    (damaged,), _, targets = pretraining.masked(tokenizer, row, random)
    print(" ".join(map(tokenizer.id_to_token, damaged.tokens)))
    print(f"    {['IsNext', 'NotNext'][label]}; predict {[tokenizer.id_to_token(target) for target in targets]}")

# %% [markdown]
# How well does the released model do on its two objectives? WikiText is Wikipedia, so BERT has probably read it.
# Reuters news of 1996 was not in BERT's corpus. We try both.
#
# **Claims.** On news, accuracy at `[MASK]` minus that of always predicting the most frequent token is above 0. On
# Wikipedia, NSP accuracy is within a point of the paper's 97 to 98%.

# %%
news = read_entities("train").groupby("document")["words"].agg(lambda sentences: list(map(" ".join, sentences)))
corpora, pairs, damaged = {"Wikipedia": read_wikitext("valid"), "news": list(news)}, {}, {}
for name, articles in corpora.items():
    random = np.random.default_rng(0)
    every = pretraining.sentence_pairs(tokenizer, pretraining.tokenized(tokenizer, articles), 128, random)
    pairs[name] = some(pd.DataFrame(every), 6, 500)
    damaged[name] = [pretraining.masked(tokenizer, row, random) for row in pairs[name]["row"]]

pieces = {name: cached(pretraining.restored)(model, damaged[name]) for name in corpora}
next_sentence = Ready(UNCASED, "NextSentencePrediction")
at_cls = {name: [example._replace(reads=(0,)) for example in damaged[name]] for name in corpora}
judged = {name: decisions(cached(predict)(next_sentence, at_cls[name])) for name in corpora}

# %% tags=["hide-input"]
# @title Figure
MASK = tokenizer.token_to_id("[MASK]")


def rate(hits, table):
    by_pair = hits.groupby(table["example"])
    return intervals.percentage(by_pair.mean(), by_pair.size())


results = {name: {} for name in corpora}
for name, table in pieces.items():
    shown = np.select([table["shown"] == MASK, table["shown"] == table["target"]], ["[MASK]", "itself"], "a wrong word")
    for kind in ("[MASK]", "a wrong word", "itself"):
        results[name][f"Piece shown as {kind}"] = rate((table["guess"] == table["target"])[shown == kind], table)
    results[name]["Next sentence"] = score("accuracy", pairs[name]["label"], judged[name])
figure, (ax,) = panels(height=2.8)
for shift, marker, (name, rows) in zip((-0.13, 0.13), "os", results.items(), strict=True):
    interval_rows(ax, rows, shift, marker=marker, label=name)
ax.set(xlabel="Accuracy (%)", ylabel="Task", xlim=(0, 102))
shared_legend(figure)
show(figure, "The released model's accuracy on its two pre-training tasks, on Wikipedia and on news.")

# %% [markdown]
# One more control. What does it take to spot a passage from another document? Perhaps only its topic. We swap A and B
# in the true pairs, so that the topic is right and the order is wrong, and count how many still pass.

# %%
true_rows = pairs["Wikipedia"].query("label == @pretraining.IS_NEXT")["row"]
swapped = [Row((tokens[0], *tokens[at:], *tokens[1:at]), len(tokens) - at + 1) for tokens, at in true_rows]
passing = {}
for name, rows in {"in order": true_rows, "swapped": swapped}.items():
    answers = cached(predict)(next_sentence, [Example((row,), (0,)) for row in rows])
    passing[name] = intervals.percentage([each.argmax() == pretraining.IS_NEXT for each in answers])
    print(f"True pairs, {name}: {passing[name]} percent pass")
del next_sentence

# %% tags=["hide-input"]
# @title Verdicts
hidden = pieces["news"].query("shown == @MASK")
gain = results["news"]["Piece shown as [MASK]"] - rate(hidden["target"] == hidden["target"].mode()[0], hidden)
statement, options = (
    "BERT restores masked pieces of unseen text.",
    {"source": f"{PAPER}, section 3.1", "kind": "scaled"},
)
findings.claim("mlm-news", statement, "Points above the commonest piece", gain, above(0), **options)
by_pair = pieces["Wikipedia"].groupby("example")["loss"]
perplexity = intervals.mean(by_pair.mean(), by_pair.size()).apply(np.exp)
statement = "The masked model's perplexity on WikiText, in passages of 128 tokens."
findings.claim("mlm-perplexity", statement, "Perplexity", perplexity, source=f"{PAPER}, Table 6", published=3.99)
statement, accuracy = "BERT tells the next passage from a random one 97 to 98% of the time.", results["Wikipedia"]
findings.claim("nsp", statement, "Accuracy", accuracy["Next sentence"], within(1.5, 97.5), published=97.5, **options)
statement = "True pairs that still pass as IsNext when their order is reversed."
findings.claim("nsp-order", statement, "Percent", passing["swapped"], source="our control")

# %% [markdown]
# BERT recovers over half of the masked tokens of Wikipedia, and about half on news. It nearly always keeps a token that
# was left unchanged, and often corrects a random one. **Perplexity** is the exponential of the mean cross-entropy, so
# lower is better. Ours is well above the paper's, but the text, its spacing and the sequence length all differ, so that
# is a measurement and not a test. NSP accuracy is near the published figure, but the sample is too small for the rule,
# and the verdict is *inconclusive*. On news, where many reports look alike, it is clearly worse.
#
# The control is the striking part. Put B before A, and nearly every pair is still classified as IsNext. The NSP head
# mostly detects whether two segments come from one document.

# %% [markdown] tags=["not-with-model", "not-with-text"]
# ## Ablating the objectives in a tiny model
#
# *This section takes about twenty minutes.*
#
# BERT differs from GPT in its data and hyperparameters, as well as in bidirectionality. An **ablation** removes one
# factor and holds the rest fixed. The paper's Table 5 pre-trains one architecture in three ways: with MLM and NSP, with
# MLM alone, and left to right. We do the same, from scratch, with a model of about a hundredth of the size, on about a
# ten-thousandth as many tokens.
#
# A vocabulary of 30,000 would take most of such a model's parameters, so we keep the 4,000 most frequent WordPieces. A
# masked language model this small is also slow to get beyond predicting by token frequency. So in every run, and in the
# baseline with no pre-training, each attention head is initialised to attend to a nearby position that its mask allows.

# %%
articles = (read_wikitext("train") + read_wikitext("test"))[: findings.sized(2, None, None)]
N_TOKENS, PAIR_LENGTH = 4_000, 64
WIDTH, DEPTH = findings.sized((32, 1), (128, 3), (256, 4))
small = pretraining.smaller_vocabulary(tokenizer, [sentence for each in articles for sentence in each], N_TOKENS)
documents = pretraining.tokenized(small, articles)
print(f"{len(documents)} articles, {sum(len(sentence) for each in documents for sentence in each):,} pieces")
print(small.encode("My dog is unflappable.").tokens)

# %% [markdown]
# The three runs see the same pairs and get **equal compute**. A left-to-right model predicts every token, where MLM
# predicts 15%. That gives it more training signal in each step, and also makes the step more expensive, so it gets
# fewer steps. We count the multiplications for one token.


# %%
def cost(objective):
    blocks = DEPTH * (12 * WIDTH**2 + 2 * PAIR_LENGTH * WIDTH)
    return blocks + (1 if objective == "left-to-right" else 0.15) * WIDTH * (WIDTH + N_TOKENS)


def fresh(causal, seed):
    with seeded(seed):
        return TinyTransformer(small.get_vocab_size(), WIDTH, DEPTH, causal=causal, dropout=0).to(model.device)


def pre_train(objective, epochs, seed):
    with seeded(seed):
        network = pretraining.Pretrainer(fresh(objective == "left-to-right", seed), objective).to(model.device)
    corpus = pretraining.Corpus(small, documents, objective, PAIR_LENGTH, seed)
    recipe = Recipe(3e-3, epochs * cost("MLM") / cost(objective), batch_size=32, seed=seed)
    return train(network, corpus, recipe, snapshots=(0.1, 0.4, 1), label=objective)


OBJECTIVES, epochs = ("MLM + NSP", "MLM", "left-to-right"), findings.sized(3, 8, 30)
pre_seeds = range(findings.sized(1, 1, 8))
runs = {name: [cached(pre_train)(name, epochs, seed) for seed in pre_seeds] for name in OBJECTIVES}

# %% tags=["hide-input"]
# @title Figure
figure, (ax,) = panels(height=2.9)
for (name, (history, *_)), style in zip(runs.items(), ("-", "--", "-."), strict=True):
    losses = pd.Series(history.losses, range(1, len(history.losses) + 1))
    ax.plot(losses.rolling(60, min_periods=1).mean(), linestyle=style, label=name)
ax.set(xlabel="Pre-training step", ylabel="Training loss (running mean)")
shared_legend(figure)
show(figure, "The training loss of the three tiny models. The left-to-right run has fewer steps.")

# %% [markdown]
# Those losses belong to different objectives, and cannot be compared. What counts is downstream performance after
# fine-tuning. The paper's widest gap was on a token-level task, SQuAD, which is beyond a model of this size. We use
# **chunking**: find the noun phrases, verb groups and so on in a sentence of CoNLL-2000. The metric is **F1**, the
# harmonic mean of precision and recall, over whole chunks.
#
# Two tagging schemes encode the same chunks with one tag per word. `B-` can mark where each one begins, or `E-` where
# it ends. `I-` is any other word inside one.

# %%
starts = ["B-NP", "I-NP", "I-NP", "B-VP", "B-PP", "B-NP", "I-NP"]
words = ["The", "old", "dog", "slept", "by", "the", "fire"]
show_table(pd.DataFrame([starts, tagging.ends_marked(starts)], ["starts", "ends"], words), index=True)

# %% [markdown]
# To know that "dog" ends its chunk, you need the next word. To know that "The" begins one, you do not. Marking starts
# is standard, and in a pilot on other sentences the left-to-right model won at it. We added the second scheme after
# that pilot, because a SQuAD model must find both a start and an end. The claims use the mean of the two.
#
# As in the paper, the left-to-right model keeps its causal mask in fine-tuning, and is also tried with a bidirectional
# LSTM (**BiLSTM**) on top. Each random **seed** has its own few hundred sentences to train on, and its own part of the
# test set.

# %%
chunks, chunk_tests = read_chunk_tags("train"), read_chunk_tags("test")
n_seeds, n_taught, n_tested = findings.sized((2, 8, 8), (8, 500, 250), (8, 500, 250))
SCHEMES = {"starts": (list, list), "ends": (tagging.ends_marked, tagging.starts_marked)}


def chunking_f1(body, with_lstm, scheme, taught, held_out, recipe):
    write, read_back = SCHEMES[scheme]
    taught = taught.assign(tags=taught["tags"].map(write))
    names = sorted(set(taught["tags"].explode()))
    examples, questions = (tagging.tagging_examples(small, part, names, 256, "last") for part in (taught, held_out))

    def make_body():
        return WithBiLstm(copy.deepcopy(body), body.width) if with_lstm else copy.deepcopy(body)

    network, _ = fit(make_body, len(names), which_class, examples, recipe, body.tokens.weight.device)
    tags = map(read_back, tagging.best_tags(predict(network, questions), held_out, names))
    return tagging.span_f1(tagging.span_counts(list(tags), held_out)).value


def over_seeds(bodies, with_lstm=False):
    """F1 when starts are marked, when ends are, and their mean."""
    scores = []
    for seed in range(n_seeds):
        data = chunks[seed * n_taught :][:n_taught], chunk_tests[seed * n_tested :][:n_tested]
        body, recipe = bodies[seed % len(bodies)], dataclasses.replace(recipe_for(2e-3, 6, 16), seed=seed)
        both = [cached(chunking_f1)(body, with_lstm, scheme, *data, recipe) for scheme in SCHEMES]
        scores.append([*both, np.mean(both)])
    return intervals.mean_of_runs(scores)


def checkpoints(objective, index=-1):
    return [list(history.snapshots.values())[index].body for history in runs[objective]]


# %% [markdown]
# **Claims.** Each of these differences in mean F1 is above 0:
#
# - MLM minus no pre-training, which checks that the set-up can detect an effect.
# - MLM minus left-to-right.
# - Left-to-right with the BiLSTM minus without it.
# - MLM minus left-to-right with the BiLSTM.
# - MLM and NSP minus MLM alone.
#
# The intervals are over the fine-tuning seeds. At `standard` each model is pre-trained once, so they omit the variance
# of pre-training, and a difference of about a point should not be trusted.

# %%
f1 = {name: over_seeds(checkpoints(name)) for name in OBJECTIVES}
f1["left-to-right + BiLSTM"] = over_seeds(checkpoints("left-to-right"), with_lstm=True)
f1["no pre-training"] = over_seeds([fresh(False, seed) for seed in pre_seeds])

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (left, right) = panels(2, height=3.2, sharey=True, width_ratios=(3, 2))
for column, (label, shift, marker) in enumerate([("starts", -0.22, "<"), ("ends", 0.22, ">"), ("mean", 0, "o")]):
    interval_rows(left, {name: each[column] for name, each in f1.items()}, shift, marker=marker, label=label)
left.set(title="Ours: tiny models", xlabel="Chunking F1", ylabel="Pre-training")
right.plot(devlin.TABLE_5_SQUAD, range(4), "D", color="0.25")
right.set(title="The paper: BERT-base", xlabel="SQuAD F1")
shared_legend(figure)
show(figure, "F1 after fine-tuning, for each way of pre-training and each tag scheme, beside the paper's Table 5.")

comparisons = {
    "pretraining": ("Masked pre-training helps a tiny model.", "MLM", "no pre-training"),
    "direction": ("A masked model beats a left-to-right one on a token-level task.", "MLM", "left-to-right"),
    "bilstm": ("A BiLSTM on top helps the left-to-right model.", "left-to-right + BiLSTM", "left-to-right"),
    "bilstm-gap": ("Even with the BiLSTM, it stays behind the masked model.", "MLM", "left-to-right + BiLSTM"),
    "nsp": ("Adding the next-sentence task helps.", "MLM + NSP", "MLM"),
}
for name, (statement, first, second) in comparisons.items():
    options = {"source": f"{PAPER}, Table 5", "kind": "scaled"}
    gain, measure = (f1[first] - f1[second])[-1], f"Chunking F1, {first} less {second}"
    findings.claim(f"ablation-{name}", statement, measure, gain, above(0), **options)

# %% [markdown]
# Pre-training helps, and on the mean MLM beats the left-to-right model, as in the paper. But look at the two schemes.
# Where tags mark starts, the left-to-right model is the *better* one, perhaps because it had a training signal at every
# token. Where they mark ends, it is no better than a bidirectional model with no pre-training. So the verdict rests on
# the scheme that we added, and on one pre-training run. It illustrates why the right context matters for some labels.
# It does not confirm the paper's result at the paper's scale.
#
# The BiLSTM supplies the missing right context, and helps only with the ends. In the paper that model stays behind MLM.
# Here the comparison is *inconclusive*. So is the effect of NSP, and this is a weak test of it: chunking has no
# sentence pairs, and the paper found its largest gain on a pair task, QNLI.

# %% [markdown]
# ### Number of pre-training steps
#
# The paper's Figure 5 fine-tunes **checkpoints**, weights saved during pre-training. It finds that more steps keep
# helping, and that MLM, though it predicts fewer tokens in a step, is ahead almost from the start. We saved checkpoints
# at 10% and 40% of each run's compute.
#
# **Claims.** MLM's mean F1 at the end, minus that at 40% of the run, is above 0. At 10% of the run, its mean F1 minus
# the left-to-right model's is above 0.

# %%
along = {name: [over_seeds(checkpoints(name, at))[-1] for at in range(3)] for name in ("MLM", "left-to-right")}

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=3)
for (name, points), marker, colour in zip(along.items(), "os", PALETTE[1:], strict=False):
    steps = list(runs[name][0].snapshots)
    figures.layer_curve(ax, Estimate.stack(points), steps, marker=marker, color=colour, label=name)
ax.axhline(f1["no pre-training"].value[-1], color="0.4", linestyle=":", label="no pre-training")
ax.set(xlabel="Pre-training steps", ylabel="Mean chunking F1", xlim=(0, None))
shared_legend(figure)
show(figure, "Chunking F1 against the number of pre-training steps, for the masked and the left-to-right model.")

options, (early, middle, end) = {"source": f"{PAPER}, Figure 5", "kind": "scaled"}, along["MLM"]
statement = "Longer pre-training keeps helping."
findings.claim("steps-more", statement, "F1 at the end less F1 at 40%", end - middle, above(0), **options)
statement, lead = "The masked model is ahead from early on.", early - along["left-to-right"][0]
findings.claim("steps-early", statement, "F1 at 10%, MLM less left-to-right", lead, above(0), **options)

# %% [markdown]
# Both rules are met, but neither is strong evidence. The late gain is about as small as the noise of one pre-training
# run, and the 40% checkpoint precedes most of the learning-rate decay. And the early lead need not come from the
# objective: with no pre-training at all, a bidirectional model already beats the first left-to-right checkpoint.

# %% [markdown] tags=["not-with-text"]
# ## GLUE: single sentences and sentence pairs
#
# *This section takes about forty minutes. Take tasks out of `RECIPES` to shorten it.*
#
# Back to the released BERT. The paper casts every downstream task in one of four forms, each with one new output layer:
#
# | Form | Input | The head reads | Tasks |
# |---|---|---|---|
# | Single-sentence classification | `[CLS] text [SEP]` | `[CLS]` | SST-2, CoLA |
# | Sentence-pair classification | `[CLS] A [SEP] B [SEP]` | `[CLS]` | the rest of GLUE, SWAG |
# | Span extraction | `[CLS] question [SEP] passage [SEP]` | each passage token | SQuAD |
# | Sequence tagging | `[CLS] text [SEP]` | each word's first subword token | CoNLL-2003 |
#
# In the diagram, see which hidden states go to the head in each form.
#
# <!-- diagram: task-heads -->
#
# The General Language Understanding Evaluation (**GLUE**) is a benchmark of tasks in the first two forms. Each has a
# training set, a development (**dev**) set and a test set. Four tasks are small, and we train on all of each:
#
# - **CoLA**: is this sentence acceptable English? The metric is the Matthews correlation, which is 0 for any constant
#   prediction.
# - **MRPC**: are two news sentences paraphrases?
# - **RTE**: does the first text entail the second?
# - **STS-B**: how similar are two sentences, from 0 to 5? This is regression: the loss is the mean squared error, and
#   the metric is Spearman's rank correlation.
#
# Three are large. `standard` trains on a few thousand pairs of each, so **their scores are not comparable with the
# published ones**:
#
# - **MNLI**: does a premise entail a hypothesis, contradict it, or neither?
# - **QNLI**: does this sentence answer this question? We rebuild its training pairs from SQuAD.
# - **QQP**: are two questions duplicates? We split a sample of it ourselves.
#
# The paper tries four learning rates for each task and keeps the best on dev. We fixed the hyperparameters for each in
# advance, and run one seed. The paper has no dev scores for CoLA, RTE or STS-B, so their published scores here are
# those of Transformers' example script, with the cased model.

# %%
WHOLE = {"cola": "Matthews", "mrpc": "accuracy", "rte": "accuracy", "stsb": "Spearman"}
SUBSETS = {"mnli": 4_000, "qnli": 2_500, "qqp": 3_000}
RECIPES = {task: recipe_for(3e-5, epochs=3, batch_size=32 if task == "cola" else 16) for task in WHOLE}
RECIPES |= {task: recipe_for(*((2e-5, 3, 32) if COMPLETE else (5e-5, 1, 16))) for task in SUBSETS}


def run_glue(task):
    """The training table and, for each held-out split, its table with the model's `guess`."""
    taught = some(read_glue(task, "train", COMPLETE), 8, SUBSETS.get(task))
    splits = ["dev", "test"] if task in devlin.GLUE_TEST else ["dev"]
    held_out = [some(read_glue(task, split, COMPLETE), 8, 1_500 if task in SUBSETS else None) for split in splits]
    prepared = [text_examples(tokenizer, table, 128) for table in (taught, *held_out)]
    examples, *questions = (part.examples for part in prepared)
    head = (1, how_much) if task == "stsb" else (len(CLASSES[task]), which_class)
    scores = cached(tuned_scores)(model, *head, examples, RECIPES[task], questions)
    sizes = " and ".join(f"{len(table):,} {split}" for split, table in zip(splits, held_out, strict=True))
    print(f"{task}: {len(taught):,} to train on, {sizes}; {sum(part.n_cut for part in prepared)} cut to 128 tokens")
    return taught, *(table.assign(guess=decisions(each)) for table, each in zip(held_out, scores, strict=True))


# %% [markdown]
# **Claims.** On the four small tasks, the dev score is above a threshold that we set at the low end of published runs:
# 50 for CoLA, 83 for MRPC, 62 for RTE and 86 for STS-B. MRPC and STS-B have public test labels, and there our score is
# within 2.5 of the paper's Table 1, which gives MRPC as F1. On the three subsets, accuracy minus that of the majority
# class is above 0.

# %%
glue = {task: run_glue(task) for task in RECIPES}

# %% tags=["hide-input"]
# @title Figure
BARS = {"cola": 50, "mrpc": 83, "rte": 62, "stsb": 86}
NAMES = {"cola": "CoLA", "mrpc": "MRPC", "rte": "RTE", "stsb": "STS-B", "mnli": "MNLI", "qnli": "QNLI", "qqp": "QQP"}
ours, trivial = {}, {}
for task, (taught, dev, *_) in glue.items():
    metric, commonest = WHOLE.get(task, "accuracy"), np.full(len(dev), taught["label"].mode()[0])
    ours[task] = score(metric, dev["label"], dev["guess"])
    trivial[task] = score(metric, dev["label"], commonest) if metric == "accuracy" else Estimate.exact(0, len(dev))
comparable = [task for task in glue if AS_PUBLISHED and (task in WHOLE or COMPLETE)]
labels = {task: f"{NAMES[task]}, {WHOLE.get(task, 'accuracy' if COMPLETE else 'accuracy (subset)')}" for task in glue}
figure, (ax,) = panels(height=3.4)
interval_rows(ax, {labels[task]: ours[task] for task in glue}, label="ours")
ax.plot([each.value for each in trivial.values()], range(len(glue)), "x", color="0.4", label="a constant guess")
places = [list(glue).index(task) + 0.25 for task in comparable]
ax.plot([devlin.GLUE_DEV[task].value for task in comparable], places, "D", color="0.25", ms=4, label="published")
ax.set(xlabel="Dev score", ylabel="Task", xlim=(-3, 100))
shared_legend(figure)
show(figure, "Dev scores on seven GLUE tasks with their intervals, beside a constant guess and published scores.")

# %% tags=["hide-input"]
# @title Verdicts
for task, (taught, _, *test) in glue.items():
    name, published, measure = NAMES[task], devlin.GLUE_DEV[task], f"Dev {WHOLE.get(task, 'accuracy')}"
    options = {"source": published.source, "published": if_published(published.value)}
    if task in WHOLE:
        statement = f"Fine-tuning reaches the published range on {name}."
        findings.claim(f"glue-{task}", statement, measure, ours[task], above(BARS[task]), **options)
    elif COMPLETE:
        statement = f"{name} dev accuracy is as published."
        findings.claim(f"glue-{task}", statement, measure, ours[task], within(2, published.value), **options)
    else:
        statement, gain = f"A subset of {len(taught):,} pairs teaches {name}.", ours[task] - trivial[task]
        options = {"source": f"{PAPER}, section 4.1", "kind": "scaled"}
        findings.claim(f"glue-{task}", statement, "Points above the majority", gain, above(0), **options)
    for table in test:
        metric, figure_1 = devlin.GLUE_TEST[task]
        statement, on_test = f"The {name} test score is as in Table 1.", score(metric, table["label"], table["guess"])
        options = {"source": f"{PAPER}, Table 1", "published": if_published(figure_1)}
        findings.claim(f"glue-{task}-test", statement, f"Test {metric}", on_test, within(2.5, figure_1), **options)

# %% [markdown]
# On all four small tasks the estimate is above its threshold, and close to the published dev score. Yet MRPC and RTE
# are *inconclusive*. Their dev sets are so small that the interval reaches below the threshold, and a published score
# on them is just as uncertain. MRPC's larger test set agrees with Table 1. On STS-B's test set we score lower than the
# paper, which took the best of four learning rates, and that verdict is *inconclusive* too.
#
# The subsets show how few examples it takes to beat the majority class. They do not test the published scores.

# %% [markdown] tags=["not-with-text"]
# ## SWAG: multiple choice
#
# *This section takes about three minutes.*
#
# SWAG gives a video caption and four possible continuations, or endings. Each forms a pair with the caption. The head
# gives each pair one logit, and the softmax runs across the four pairs. The next section uses the same loss to find the
# ends of an answer.
#
# <!-- source: bertprobe.training.heads.which_place -->
#
# The paper trains on some 73,000 items. `standard` has only a small part of the validation set, and splits it in two.
# So it shows that the head works, and does not test the published score.
#
# **Claim.** Accuracy is above the 25% of chance. At `full`, it is within 2 points of the paper's.

# %%
taught, held_out = (some(read_swag(split, COMPLETE), 4) for split in ("train", "dev"))
(examples, n_cut), (questions, more_cut) = (choice_examples(tokenizer, table, 128) for table in (taught, held_out))
recipe = recipe_for(*((2e-5, 3, 16) if COMPLETE else (4e-5, 2, 8)))
(scores,) = cached(tuned_scores)(model, 1, which_place, examples, recipe, [questions])
print(f"{len(taught):,} items to train on, {len(held_out):,} held out, {n_cut + more_cut} pairs cut. The first:")
print(held_out["context"].iloc[0])
is_right = np.arange(4) == held_out["label"].iloc[0]
show_table(pd.DataFrame({"ending": held_out["choices"].iloc[0], "score": scores[0][:, 0], "right": is_right}), 2)

# %% tags=["hide-input"]
# @title Verdict
accuracy = score("accuracy", held_out["label"], decisions(scores))
rule, published = (within(2, devlin.SWAG), if_published(devlin.SWAG)) if COMPLETE else (above(25), None)
statement = f"Fine-tuned on {len(taught):,} items, the model picks SWAG's endings."
findings.claim(
    "swag", statement, "Accuracy", accuracy, rule, source=f"{PAPER}, Table 4", kind=PART, published=published
)

# %% [markdown] tags=["not-with-text"]
# ## SQuAD: extractive question answering
#
# *This section takes about fifteen minutes.*
#
# In the Stanford Question Answering Dataset (SQuAD), the answer to a question is a **span** of a Wikipedia paragraph.
# The head is a start vector $S$ and an end vector $E$. With $T_i$ the last hidden state of token $i$, the span from $i$
# to $j$ scores the sum of a start logit and an end logit:
#
# $$S \cdot T_i + E \cdot T_j$$
#
# <!-- source: bertprobe.methods.answering.best_span -->
#
# A long paragraph is split into overlapping **windows**, each with the question in front. For a window that lacks the
# answer, the target is `[CLS]`. Here is a short passage in very small windows, with each one's target.

# %%
passage = "The lighthouse on Skerry Point was built in 1871. Its first keeper, Ada Marsh, stayed for thirty years."
toy = pd.DataFrame({"question": ["Who kept it?"], "context": passage, "answers": [["Ada Marsh"]]})
for window in answering.windows(tokenizer, toy.assign(start=passage.index("Ada")), length=20, stride=6):
    (row,), reads, (first, last) = window.example
    target = tokenizer.decode(row.tokens[reads[first] : reads[last] + 1], skip_special_tokens=False)
    print(tokenizer.decode(row.tokens, skip_special_tokens=False), "→", target)

# %% [markdown]
# There are two standard metrics. **Exact match** compares the answer with a reference, ignoring case, punctuation and
# articles. **F1** gives partial credit for shared words. Our baseline answers with the whole sentence that shares most
# words with the question. Our `standard` run trains on about 3% of the questions, so its F1 is far below the published
# 88.5, and does not test it.
#
# **Claim.** F1 minus the baseline's is above 0. At `full`, F1 is within 2 of the paper's. Questions on one paragraph
# are not independent, so the interval is over paragraphs.


# %%
def paragraphs(table, smoke, standard):
    """All the questions on a sample of the paragraphs, or a single one from each at `smoke`."""
    kept = table[table["context"].isin(some(table["context"].drop_duplicates(), smoke, standard))]
    return kept.drop_duplicates("context") if SCALE == "smoke" else kept


def examples_for(table):
    return [window.example for window in answering.windows(tokenizer, table)]


def answers_of(network, table):
    windows = answering.windows(tokenizer, table)
    return answering.best_answers(cached(predict)(network, [each.example for each in windows]), windows, table)


def squad_scores(answers, table):
    by_paragraph = pd.DataFrame(answering.match_and_f1(answers, table)).groupby(table["context"].to_numpy())
    return intervals.percentage(by_paragraph.mean(), by_paragraph.size())


def likeliest_sentence(question, context):
    asked = set(re.findall(r"\w+", question.lower()))
    return max(re.split(r"(?<=[.?!]) ", context), key=lambda each: len(asked & set(re.findall(r"\w+", each.lower()))))


# %%
taught = some(read_squad(1, "train", COMPLETE), 4, 2_500)
held_out = paragraphs(read_squad(1, "dev", COMPLETE), 4, 200)
recipe = recipe_for(*((5e-5, 3, 32) if COMPLETE else (7e-5, 1, 8)))
reader, _ = cached(fine_tune)(model, 2, which_place, examples_for(taught), recipe)
scores = {
    "fine-tuned": squad_scores(answers_of(reader, held_out)["answer"], held_out),
    "likeliest sentence": squad_scores(
        list(map(likeliest_sentence, held_out["question"], held_out["context"])), held_out
    ),
}
print(f"{len(taught):,} questions to train on, {len(held_out):,} held out")
show_table(pd.DataFrame([each.value for each in scores.values()], list(scores), ["exact match", "F1"]), 1, index=True)

# %% tags=["hide-input"]
# @title Verdict
statement, f1 = f"Fine-tuned on {len(taught):,} questions, the model finds answers.", scores["fine-tuned"][1]
options, gain = {"source": f"{PAPER}, Table 2", "kind": PART}, f1 - scores["likeliest sentence"][1]
findings.claim("squad1", statement, "F1 above the likeliest sentence", gain, above(0), **options)
if COMPLETE and AS_PUBLISHED:
    statement, rule = "SQuAD 1.1 dev F1 is as published.", within(2, devlin.SQUAD_F1)
    findings.claim("squad1-published", statement, "F1", f1, rule, published=devlin.SQUAD_F1, **options)

# %% [markdown]
# ### SQuAD 2.0: unanswerable questions
#
# SQuAD 2.0 adds questions that look answerable and are not. Their target is `[CLS]`, whose start and end logits sum to
# the **null score**. The model answers only if its best span beats that by a **threshold** $\tau$:
#
# $$\max_{i \le j} \, (S \cdot T_i + E \cdot T_j) > S \cdot C + E \cdot C + \tau$$
#
# The threshold is tuned for F1, and the paper tunes it on the dev set that it reports. We tune and test on different
# articles. At `standard` we have few unanswerable training questions, so some dev articles are for training, and we
# start from the SQuAD 1.1 model ("reader") that we have just fine-tuned.
#
# **Claim.** About half of the questions have no answer, so never answering is a strong baseline. F1 minus that of never
# answering is above 0. The paper has no figure for BERT-base.

# %%
dev = read_squad(2, "dev", COMPLETE)
turn = pd.factorize(dev["title"])[0] % 4
taught = read_squad(2, "train", COMPLETE) if COMPLETE else some(dev[turn < 2], 4, 1_400)
tuning, held_out = paragraphs(dev[turn == 2], 4, 50), paragraphs(dev[(turn != 2) if COMPLETE else (turn == 3)], 4, 100)


def continued(network, examples, recipe):
    network = copy.deepcopy(network)
    return network, train(network, examples, recipe)


if COMPLETE:
    wary, _ = cached(fine_tune)(model, 2, which_place, examples_for(taught), Recipe(5e-5, 2, 48))
else:
    wary, _ = cached(continued)(reader, examples_for(taught), recipe_for(4e-5, 1, 8))
threshold = answering.best_threshold(answers_of(wary, tuning), tuning)
found = answers_of(wary, held_out)
print(f"{len(taught):,} to train on, {len(tuning):,} to choose the threshold, {len(held_out):,} held out")

# %% tags=["hide-input"]
# @title Figure and verdict
has_answer = (held_out["answers"].map(len) > 0).to_numpy()
if_answered, bars = answering.match_and_f1(found["answer"], held_out)[:, 1], np.sort(found["margin"])
by_bar = 100 * np.where(found["margin"].to_numpy() > bars[:, None], if_answered, ~has_answer)
figure, (ax,) = panels(height=3)
groups = {"all": has_answer | True, "answerable": has_answer, "unanswerable": ~has_answer}
for (name, kept), style in zip(groups.items(), ("-", "--", "-."), strict=True):
    ax.plot(bars, by_bar @ kept / max(1, kept.sum()), linestyle=style, label=name)
ax.axvline(np.clip(threshold, bars[0], bars[-1]), color="0.4", linestyle=":", label="chosen")
ax.set(xlabel="Threshold", ylabel="F1 on held-out questions")
shared_legend(figure)
show(figure, "F1 against the no-answer threshold, for answerable questions, unanswerable ones, and all.")

policies = {"always answer": -np.inf, "the chosen threshold": threshold, "never answer": np.inf}
scores = {
    name: squad_scores(found["answer"].where(found["margin"] > bar, ""), held_out) for name, bar in policies.items()
}
show_table(pd.DataFrame([each.value for each in scores.values()], list(scores), ["exact match", "F1"]), 1, index=True)
statement, gain = "The model learns when not to answer.", scores["the chosen threshold"][1] - scores["never answer"][1]
findings.claim(
    "squad2", statement, "F1 above never answering", gain, above(0), source=f"{PAPER}, Table 3", kind="scaled"
)

# %% [markdown]
# **This run does not learn when to abstain.** The margin over the null score carries some signal: as the threshold
# rises, unanswerable questions at first gain faster than answerable ones lose. But the curve for all questions levels
# off near the score of never answering, and on the tuning articles no threshold beat never answering. So the model
# equals its baseline exactly, and the rule returns *differs*. That is an artefact of training on about a hundredth of
# the paper's questions, and no evidence against the paper. `full` trains on all of them.
#
# Ask both models questions of your own, and again delete the last line to ask more than once. The first always answers,
# even when it should not. In the stored run, the second never does.

# %%
asked = pd.DataFrame({"question": ["When was it built?", "Who was the first keeper?", "Who painted the lighthouse?"]})
first, second = (answers_of(network, asked.assign(context=passage)) for network in (reader, wary))
careful = second["answer"].where(second["margin"] > threshold, "(no answer)")
show_table(asked.assign(**{"SQuAD 1.1 reader": first["answer"], "SQuAD 2.0 reader": careful}))
del reader, wary

# %% [markdown] tags=["not-with-text"]
# ## Named entity recognition
#
# *This section takes about twenty minutes, half of it for the frozen features, which need 8 GB of scratch space.*
#
# **Named entity recognition** (NER) is sequence tagging: each word gets a label. In CoNLL-2003, `B-PER` begins a
# person's name and `I-PER` continues it, and likewise for places, organisations and other names. `O` is any other word.
# Capitals matter here, so we use the cased model. As in the paper, each word is tagged from its first subword token,
# and a sentence comes with its neighbours in the document. An entity counts as correct only if both its span and its
# type are. There is no conditional random field (CRF) over the tags: each is predicted independently.

# %%
cased = cased_model()
entities = {split: read_entities(split) for split in ("train", "dev", "test")}
entity_names = sorted(set(entities["train"]["tags"].explode()))
entities = {split: table[: findings.sized(24, None, None)] for split, table in entities.items()}
WINDOW = min(cased.max_tokens, findings.sized(128, 256, 512))
tagged = {
    split: tagging.tagging_examples(cased.plain_tokenizer, table, entity_names, WINDOW, "first")
    for split, table in entities.items()
}


def entity_f1(scores, split):
    return tagging.span_f1(
        tagging.span_counts(tagging.best_tags(scores, entities[split], entity_names), entities[split])
    )


sentence = pd.DataFrame({"words": [["Ada", "Marsh", "left", "Skerry"]], "tags": [["B-PER", "I-PER", "O", "B-LOC"]]})
(((row,), reads, targets),) = tagging.tagging_examples(cased.plain_tokenizer, sentence, entity_names, WINDOW, "first")
tag_at = {at: entity_names[target] for at, target in zip(reads, targets, strict=True)}
table = pd.DataFrame({"piece": map(cased.plain_tokenizer.id_to_token, row.tokens)})
show_table(table.assign(tag=[tag_at.get(at, "") for at in table.index]).T, index=True)

# %% [markdown]
# **Claims.** Dev F1 is above 93. Test F1 is within 1.5 of the paper's. The intervals are over documents.

# %%
recipe = recipe_for(5e-5, epochs=findings.sized(1, 2, 4), batch_size=4)
held_out = [tagged["dev"], tagged["test"]]
scores = cached(tuned_scores)(cased, len(entity_names), which_class, tagged["train"], recipe, held_out)
on_dev, on_test = entity_f1(scores[0], "dev"), entity_f1(scores[1], "test")

# %% tags=["hide-input"]
# @title Verdicts
source, (dev_figure, test_figure) = f"{PAPER}, Table 7", devlin.NER_FINE_TUNED
statement = "Fine-tuning finds named entities, with no CRF."
findings.claim("ner", statement, "Dev F1", on_dev, above(93), source=source, published=if_published(dev_figure))
statement, rule = "Its test F1 is as published.", within(1.5, test_figure)
findings.claim("ner-test", statement, "Test F1", on_test, rule, source=source, published=if_published(test_figure))

# %% [markdown]
# ### The feature-based approach
#
# Fine-tuning makes a copy of the whole model for each task. The **feature-based approach**, which was ELMo's, keeps the
# encoder frozen: extract its hidden states once, and train a separate network on them. The paper's is a two-layer
# BiLSTM, and it compares six choices of layers as its input.
#
# **Claims.** The paper's best choice, the last four layers concatenated ("side by side" in the figure), is less than 1
# point behind fine-tuning. Its F1 minus that of the embeddings alone is above 0. And the second-to-last layer's F1
# minus the last layer's is above 0.

# %%
top = cased.n_layers
CHOICES = {  # the layers, and whether to sum them with learned weights
    "embeddings": (range(1), False),
    "second-to-last layer": (range(top - 1, top), False),
    "last layer": (range(top, top + 1), False),
    "last four, weighted sum": (range(max(1, top - 3), top + 1), True),
    "last four, side by side": (range(max(1, top - 3), top + 1), False),
    "all layers, weighted sum": (range(1, top + 1), True),
}


def feature_scores(stored, choice, width, examples, recipe, questions):
    def make_body():
        return WithBiLstm(Features(stored, *choice), width, layers=2, dropout=0.2)

    network, _ = fit(make_body, len(entity_names), which_class, examples, recipe, stored.model.device)
    return predict(network, questions)


stored, lstm_width = StoredLayers(cased, range(top + 1)), findings.sized(32, 768, 768)
recipe = recipe_for(2e-3, epochs=findings.sized(1, 2, 10), batch_size=8)
f1 = {
    name: entity_f1(cached(feature_scores)(stored, choice, lstm_width, tagged["train"], recipe, tagged["dev"]), "dev")
    for name, choice in CHOICES.items()
}
del stored

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=3.3)
interval_rows(ax, {**f1, "fine-tuned": on_dev}, label="ours")
if AS_PUBLISHED:
    ax.plot([*devlin.NER_FEATURES, dev_figure], np.arange(7) + 0.25, "D", color="0.25", ms=4, label="Table 7")
ax.set(xlabel="Dev F1", ylabel="Features")
shared_legend(figure)
show(figure, "Dev F1 for six choices of frozen layers and for fine-tuning, beside the paper's Table 7.")

f1["fine-tuned"], paper = on_dev, dict(zip([*CHOICES, "fine-tuned"], [*devlin.NER_FEATURES, dev_figure], strict=True))
comparisons = {
    "close": ("Frozen features come close to fine-tuning.", "fine-tuned", "last four, side by side", below(1)),
    "context": ("The upper layers beat the bare embeddings.", "last four, side by side", "embeddings", above(0)),
    "last": (
        "The second-to-last layer is a better feature than the last.",
        "second-to-last layer",
        "last layer",
        above(0),
    ),
}
for name, (statement, first, second, rule) in comparisons.items():
    options = {"source": source, "kind": PART, "published": if_published(paper[first] - paper[second])}
    findings.claim(f"features-{name}", statement, f"F1, {first} less {second}", f1[first] - f1[second], rule, **options)

# %% [markdown]
# Fine-tuning clears our threshold, but its intervals exclude the paper's dev and test figures, and the test verdict is
# *inconclusive*. The paper averages five runs, with more context and tuned hyperparameters. Our feature-based scores
# are all a few points under Table 7, probably because their BiLSTMs train for only two epochs, but the pattern is the
# paper's. The embeddings alone are far behind. The last layer is a little worse than the one below it, perhaps because
# it has specialised in MLM, though that difference comes from one seed. The other choices are hard to tell apart, and
# this run cannot say whether they come within a point of fine-tuning.

# %% [markdown] tags=["not-with-text"]
# ## Critiques and questions
#
# [Liu and colleagues (2019)](https://arxiv.org/abs/1907.11692) found that BERT was undertrained, and that dropping NSP
# does no harm if the input is one continuous text and not a pair.
# [Lan and colleagues (2020)](https://arxiv.org/abs/1909.11942) argued that NSP is mostly a test of topic, and replaced
# it with a test of order. [Dodge and colleagues (2020)](https://arxiv.org/abs/2002.06305) showed that on the small GLUE
# tasks the random seed alone moves the score by several points. And
# [Wettig and colleagues (2023)](https://aclanthology.org/2023.eacl-main.217/) found nothing special in 15%, or in the
# 80/10/10 rule.
#
# **Where we depart from the paper.** Each fine-tuning is one run with one set of hyperparameters, so our intervals
# cover the sample of test items and not the seed. Batches are grouped by length, and mostly smaller. Matrix products
# run in bfloat16 where the processor has it. The classification head reads `[CLS]` directly, as the paper says; the
# released code puts the pooler in between. SQuAD's softmax covers only `[CLS]` and the passage. At `standard`, the
# entity tagger has half the paper's context, and the BiLSTMs train briefly. The tiny models have fresh masks in each
# epoch and no dropout, and pre-train on 64 positions, which a few of the chunking sentences exceed.
#
# **For a group.**
#
# 1. Why can an autoregressive model classify a sentence well, and yet tag its words badly?
# 2. We gave the three tiny models equal compute, and the paper gave its models equal steps. Which is the fairer test,
#    and for what question?
# 3. RTE's dev set has under 300 items. How many points must separate two models before you believe in the difference?
# 4. If a reversed pair is still classified as IsNext, what has `[CLS]` learned? What would you train it on instead?

# %% [markdown] tags=["not-with-model", "not-with-text"]
# ## Exercises
#
# **1. Count the parameters.** With hidden size $w$, a block has four $w \times w$ matrices in its attention, and two of
# $w \times 4w$ in its feed-forward network. Add the three embedding tables, and compare your total with the model's.

# %% tags=["solution"]
# @title Solution
w, settings = model.width, model.network.config
embeddings = (settings.vocab_size + settings.max_position_embeddings + settings.type_vocab_size) * w
print(f"matrices: {embeddings + model.n_layers * 12 * w**2:,}")
print(f"the model, with its biases and norms: {model.network.bert.num_parameters():,}")

# %% [markdown]
# **2. How much does pre-training contribute?** Fine-tune BERT on a few hundred SST-2 phrases, and then the same
# architecture with random weights. Guess the second score first.

# %% tags=["solution"]
# @title Solution
taught, held_out = read_glue("sst2", "train")[: findings.sized(16, 800, 800)], some(read_glue("sst2", "dev"), 8, 400)
examples, questions = (text_examples(tokenizer, table, 128).examples for table in (taught, held_out))
for each in (model, bp.load(UNCASED, untrained=True)):
    (scores,) = cached(tuned_scores)(each, 2, which_class, examples, recipe_for(5e-5, 1, 16), [questions])
    print(each.name, score("accuracy", held_out["label"], decisions(scores)))

# %% [markdown]
# **3. Freeze the lower layers.** With `frozen=9`, the lowest nine layers run once for each text, and only the top three
# are trained. How much accuracy does that cost on the same phrases?


# %% tags=["solution"]
# @title Solution
def top_only(model, examples, recipe, questions):
    network, _ = fine_tune(model, 2, which_class, examples, recipe, frozen=9)
    return decisions(predict(network, questions))


print(score("accuracy", held_out["label"], cached(top_only)(model, examples, recipe_for(1e-4, 2, 16), questions)))

# %% [markdown]
# ## Saving the results
#
# The last cell writes the verdicts to the results file, from which the scorecard is built.

# %%
findings.save(reused_steps())

# %% [markdown] tags=["slides"]
# slide: The paper's answer
# diagram: pretrain-finetune
# text: The paper's answer ...
#
# slide: The input
# diagram: bert-input
# text: A tokenizer splits ... BERT's has
# text: Token t_i, in segment ... x_i =
#
# slide: Self-attention
# diagram: self-attention
# text: Self-attention is the only ... Q = X
# text: \text{Attention}
#
# slide: The Transformer block
# diagram: transformer-block
# text: BERT-base is an encoder
# text: Each sublayer has ... X' =
#
# slide: Bidirectionality: BERT, GPT and ELMo
# diagram: bert-gpt-elmo
# text: An autoregressive, or ...
#
# slide: Measuring bidirectionality
# figure: Which word's vector moves
# text: We can measure bidirectionality
# text: A blank cell ... GPT's hidden
# claims: direction-reach
#
# slide: Pre-training objectives
# diagram: mlm-nsp
# text: A bidirectional model cannot ...
# text: The pre-training loss
#
# slide: What NSP detects
# figure: The released model's accuracy
# text: Put B before A ...
# claims: nsp nsp-order
#
# slide: Ablating the objectives
# points: An ablation removes ...
# text: We use chunking
# text: Two tagging schemes ... B- can mark
# text: Marking starts is ... We added the second
#
# slide: The ablation's result
# figure: F1 after fine-tuning
# text: Where tags mark starts ... So the verdict rests
# text: It does not confirm
# claims: ablation-direction ablation-nsp
#
# slide: Fine-tuning
# diagram: task-heads
# text: To fine-tune is
# text: It maps C ... p(y
#
# slide: GLUE
# figure: Dev scores on seven
# text: On all four small ... Yet MRPC
# text: The subsets show ...
# claims: glue-cola glue-mrpc
#
# slide: SQuAD
# text: In the Stanford Question ... S \cdot
# text: Our standard run trains
# claims: squad1
#
# slide: Named entities: fine-tuning and frozen features
# figure: Dev F1 for six
# text: The feature-based approach, which
# text: Fine-tuning clears our
# claims: ner features-close
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: Liu and colleagues ...
#
# slide: Discussion
# text: 1. Why can an ...
