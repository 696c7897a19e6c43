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
# # Injection: ERNIE and WKLM (Zhang et al., Sun et al., Xiong et al.)
#
# BERT acquires facts as a side effect of masked language modelling (MLM). Could we inject knowledge into its parameters
# on purpose?
#
# **The papers' answer.** Yes, in at least three ways. [Zhang et al. (2019)](https://aclanthology.org/P19-1139/), at
# Tsinghua, fuse entity embeddings from a knowledge graph into BERT.
# [Xiong et al. (2020)](https://arxiv.org/abs/1912.09637) train it to detect replaced entities, in WKLM.
# [Sun et al. (2019)](https://arxiv.org/abs/1904.09223), at Baidu, mask whole phrases and entities in place of single
# tokens. Confusingly, the first and the last are both called ERNIE.
#
# **Our answer.** In our miniature, entity embeddings help: Tsinghua's ERNIE recalls facts that are in the graph, and
# gains a little on facts that the graph lacks. Our other two runs are too small to test their papers. Each model learns
# its training objective, and neither shows a gain in factual recall.
#
# Each paper pre-trained for days on many GPUs. We build the same systems, and train each for a minute or so, with one
# seed. A small run that misses an effect does not refute a paper.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** 언어 모델의 매개변수에 지식을 의도적으로 주입할 수 있을까요?
#
# **방법.** 세 가지 방법을 축소해서 구현합니다. 칭화대 ERNIE는 TransE 개체 임베딩을 은닉 상태에 융합하고, WKLM은 같은
# 유형의 다른 개체로 바뀐 이름을 판별하며, 바이두 ERNIE는 구와 개체명 전체를 마스킹합니다. 각각을 같은 양만큼 학습한
# 대조 조건과 비교합니다.
#
# **결과.** 개체 임베딩은 그래프에 있는 사실의 회상을 높이고, 그래프에서 뺀 사실에도 조금 도움이 됩니다. WKLM과 개체
# 마스킹에서는 사실 회상의 향상이 보이지 않았습니다. 다만 시드 하나로 아주 짧게 학습한 결과이므로 논문에 대한 반박은
# 아닙니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram shows the simplest of the three, Baidu's. It changes only what is masked, so that the rest of a name
# cannot give a token away.
#
# <!-- diagram: ernie-baidu -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores that have
# bfloat16. Costly steps are cached on disk.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. To suit a CPU, `standard` **trains only BERT's top
#   three layers, on short sentences, with one seed**. `full` trains six layers for longer, with three seeds.

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]

# %% tags=["hide-cell"]
# @title Imports
import copy
import functools

import numpy as np
import pandas as pd
import torch

import bertprobe as bp
from bertprobe.data import lama, linked
from bertprobe.data.conll import read_chunk_tags
from bertprobe.methods import ernie, mentions, span_masking, tagging, transe, wklm
from bertprobe.methods.mentions import answers_hidden, hidden_token_scores, hiding
from bertprobe.models.cache import cached, reused_steps
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below
from bertprobe.report.figures import PAPER_MARK, interval_rows, panels, shared_legend, show, show_table
from bertprobe.training.heads import fine_tune, which_class
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.masked_words import MaskedWords

figures.use_style()

# %%
findings = Findings("injection", SCALE, as_published=False)
FROZEN, LONGEST, SEEDS = findings.sized((11, 32, [0]), (9, 40, [0]), (6, 128, [0, 1, 2]))
model = findings.uses(bp.load("google-bert/bert-base-cased"))
MASK = model.tokenizer.mask_token_id
start = MaskedWords(model, FROZEN)  # its copies share the stored lower layers
print(model)

# %% [markdown]
# Our facts are triples from eight relations of T-REx, from the facts chapter. Each comes with Wikipedia sentences that
# mention its subject and its object (the "answer" in the tables). We split by *subject*, so no test subject occurs in
# training. Subjects that the knowledge graph CoDEx-M also covers form the `withheld` split, for a harder test.

# %% tags=["hide-input"]
# @title The facts, the sentences and the graph
TRIPLE = ["head", "relation", "tail"]
evidence, types = linked.read_evidence(), linked.read_types()
codex = {split: linked.read_codex(split) for split in ("train", "valid", "test")}
all_codex, subjects = pd.concat(codex.values()), evidence["head"].drop_duplicates()
sides = pd.Series(np.random.default_rng(0).choice(["train", "dev", "test"], len(subjects), p=[0.7, 0.1, 0.2]), subjects)
sides[sides.index.isin({*all_codex["head"], *all_codex["tail"]})] = "withheld"
evidence = evidence.assign(side=evidence["head"].map(sides))[:: findings.sized(90, 1, 1)]
known = evidence.drop_duplicates(TRIPLE)[[*TRIPLE, "subject", "answer", "side"]].merge(lama.read_relations())

statements = mentions.located(model, mentions.as_statements(known), 128).query("unusable == ''")
sentences = mentions.located(model, evidence, LONGEST)
print("Sentences:", sentences["unusable"].replace("", "usable").value_counts().to_dict())
sentences = (
    mentions.unshared(sentences)
    .query("unusable == ''")
    .sort_values("tokens", key=lambda rows: rows.map(len), kind="stable")
)
sentences = sentences.groupby(TRIPLE).head(findings.sized(1, 1, 10))
counts = {"facts in a template": statements["side"].value_counts(), "sentences used": sentences["side"].value_counts()}
show_table(pd.DataFrame(counts).fillna(0).astype(int).reset_index())
taught = sentences.query("side == 'train'")

graph = transe.Graph(pd.concat([all_codex, known]))
withheld = {*evidence.query("side == 'withheld'")[TRIPLE].itertuples(index=False, name=None)}
offered = pd.concat([codex["train"][:: findings.sized(50, 1, 1)], known[TRIPLE]])
triples = graph.numbered(offered[[triple not in withheld for triple in offered.itertuples(index=False, name=None)]])
print(f"{len(withheld)} withheld facts are kept out of the graph, even where CoDEx-M holds them too")


def fitted_transe(graph, triples, recipe):
    with seeded(0):
        network = transe.TransE(graph).to(model.device)
    train(network, transe.triple_examples(triples), recipe)
    return network


@functools.cache
def graph_model():
    recipe = Recipe(2e-2, findings.sized(1, 20, 100), 2_048, weight_decay=0, precision="float32")
    return cached(fitted_transe)(graph, triples, recipe)


def over(units, values, average=intervals.percentage):
    """A mean whose interval resamples `units`. `values` has a row for each seed."""
    groups = pd.Series(np.mean(values, axis=0)).groupby(np.asarray(units))
    return average(groups.mean(), groups.size())


def claim(id, statement, measure, estimate, source, rule=None):
    findings.claim(id, statement, measure, estimate, rule or above(0), source=source)


# %% [markdown]
# ## Knowledge graph embeddings: TransE
#
# **Run this section live.** It takes about a minute.
#
# A **knowledge graph** has entities as nodes and triples as edges. To feed it to a neural network, we first learn an
# **entity embedding** for each node.
# [TransE](https://papers.nips.cc/paper/5071-translating-embeddings-for-modeling-multi-relational-data) models a
# relation as a *translation*: the embedding of Dante, plus that of "born in", should be near that of Florence.
#
# In the diagram, one relation vector leads from each country to its capital.
#
# <!-- diagram: transe -->
#
# A triple has a head $h$ (its subject), a relation $r$ and a tail $t$ (its object). A **corrupted** triple has a random
# tail $t'$ instead. The **margin ranking loss** is
#
# $$\max(0,\; \gamma + \lVert h + r - t \rVert - \lVert h + r - t' \rVert)$$
#
# With a margin $\gamma$ of 0.5, a true distance of 0.9 and a corrupted one of 1.2 cost 0.2. Heads are corrupted
# likewise.
#
# <!-- source: bertprobe.methods.transe.TransE.loss -->
#
# We train on CoDEx-M together with our facts, apart from the withheld ones. The test is **link prediction**: remove
# the head or the tail of an unseen triple and rank all the entities, filtering out other true answers. The metrics are
# the mean reciprocal rank (MRR), the mean of 1 / rank, and Hits@10, the fraction ranked in the top ten. The
# **popularity** baseline ranks entities by how often each fills that slot of the relation.
#
# **Claim.** TransE's MRR minus the baseline's is above 0. A claim is *reproduced* if its whole 95% interval obeys its
# rule, *differs* if none of it does, and is otherwise *inconclusive*.

# %%
tested, true = (
    graph.numbered(codex["test"][:: findings.sized(100, 1, 1)]),
    graph.numbered(pd.concat([all_codex, known])),
)
rankers = {"TransE": graph_model().nearness, "popularity": transe.popularity(triples, len(graph.entities))}
ranks = {name: transe.filtered_ranks(nearness, tested, true) for name, nearness in rankers.items()}
print(f"{len(graph.entities):,} entities, {len(triples):,} triples to train on, {len(tested):,} to test")

# %% tags=["hide-input"]
# @title Figure and verdict
mrr = {name: intervals.mean((1 / each).mean(1)) for name, each in ranks.items()}
hits = {name: intervals.percentage((each <= 10).mean(1)) for name, each in ranks.items()}
figure, axes = panels(2, height=1.9, sharey=True)
for ax, (label, rows, published) in zip(axes, [("MRR", mrr, 0.303), ("In the top ten (%)", hits, 45.4)], strict=True):
    interval_rows(ax, rows, label="ours")
    ax.plot(published, 0, **PAPER_MARK)
    ax.set(xlabel=label, xlim=(0, 1.1 * published))
shared_legend(figure)
show(figure, "MRR and hits at ten on CoDEx-M, for TransE and for ranking by popularity.")
statement = "TransE predicts unseen triples better than popularity does."
claim("transe", statement, "MRR", mrr["TransE"] - mrr["popularity"], "Bordes et al. 2013")

# %% [markdown]
# TransE beats popularity, so its embeddings encode something about each entity. It falls well short of the published
# figure, which comes from a wide search over losses and hyperparameters. Ours has the original loss, and trains for
# under a minute.
#
# What are the nearest neighbours of an entity? Try a city, a country, a language or an occupation.

# %%
ENTITY = "Vienna"  # @param {type: "string"}
names = linked.read_evidence().drop_duplicates("answer").set_index("answer")["tail"]
names = names[names.isin(graph.entities)]
vectors = pd.DataFrame(graph_model().vectors().detach().cpu().numpy(), graph.entities).loc[names].set_axis(names.index)
if ENTITY in names:
    print(", ".join((vectors @ vectors.loc[ENTITY]).nlargest(7).index[1:]))
else:
    print(f"{ENTITY} is not among our answers. Try one of: {', '.join(names.index[:8])}")

# %% [markdown]
# ## Tsinghua's ERNIE: fusing entity embeddings
#
# *This section takes about four minutes.*
#
# ERNIE splits BERT in two. The lower layers, the textual encoder or **T-encoder**, are unchanged. In the upper ones,
# the knowledgeable encoder or **K-encoder**, a second stream holds the embeddings of the entities that the text
# mentions. Each of its layers, called an **aggregator**, runs self-attention on each stream separately. Then an
# **information fusion** layer combines them, at the first token of each mention:
#
# $$h = \text{GELU}(W_t \, w + W_e \, e + b)$$
#
# Here $w$ is the token's hidden state and $e$ the entity's. Both streams compute their next hidden state from $h$. A
# token with no entity lacks the second term. We initialise $W_e$ to zero, so that ERNIE starts exactly as BERT.
#
# In the diagram, follow the two streams, and see where an entity meets the first token of its mention.
#
# <!-- diagram: ernie-tsinghua -->
#
# <!-- source: bertprobe.methods.ernie.Aggregator.forward -->
#
# Training masks the object, both its token and its entity, so the model gets only the subject's entity embedding. It
# also has the paper's **denoising entity auto-encoder** objective: 15% of the entities are masked, 5% are replaced by a
# random one, and each mention must predict its true entity.
#
# <!-- source: bertprobe.methods.ernie.Ernie.loss -->
#
# Fine-tuning alone teaches which objects are frequent, so the controls are trained in just the same way: one with the
# entity embeddings ("vectors" in the figure) **shuffled** among the entities, and one with **none**. There are two
# tests. For `test` subjects the triple is **in the graph**, so TransE has encoded it, and the question is only whether
# fusion can decode it. For `withheld` subjects the graph has other triples about them, but not this one.
#
# **Claims.** The metric is precision at 1 (P@1) on cloze prompts. On facts in the graph, P@1 with true embeddings minus
# that with each control is above 0. On withheld facts, it is above 0 against the better control. Intervals are over
# subjects.


# %%
def ernie_scores(untrained, vectors, rows, tested, recipe):
    network = copy.deepcopy(untrained)
    network.vectors = vectors
    train(network, lambda epoch: ernie.linked_examples(rows, graph.entities, MASK, noise=epoch), recipe)
    return hidden_token_scores(network, ernie.linked_examples(tested, graph.entities, MASK))["right"]


rows = pd.concat([taught[:: findings.sized(1, 6, 1)], statements.query("side == 'train'")])
tested, vectors = statements.query("side in ['test', 'withheld']"), graph_model().vectors().detach()
with seeded(0):
    untrained = ernie.Ernie(model, FROZEN, vectors).to(model.device)
    tables = {"true vectors": vectors, "shuffled": vectors[torch.randperm(len(vectors))], "none": 0 * vectors}
recipes = [Recipe(findings.sized(5e-4, 5e-4, 1e-4), findings.sized(1, 2, 6), 32, seed=seed) for seed in SEEDS]
right = {
    name: [cached(ernie_scores)(untrained, table, rows, tested, recipe) for recipe in recipes]
    for name, table in tables.items()
}
right["untouched BERT"] = [cached(hidden_token_scores)(start, answers_hidden(tested, MASK))["right"]]

# %% tags=["hide-input"]
# @title Figure and verdicts
scores, (figure, axes) = {}, panels(2, height=2.4, sharex=True, sharey=True)
for ax, (side, title) in zip(
    axes, {"test": "The fact is in the graph", "withheld": "It is withheld"}.items(), strict=True
):
    kept = (tested["side"] == side).to_numpy()
    scores[side] = {name: over(tested["head"][kept], np.array(runs)[:, kept]) for name, runs in right.items()}
    interval_rows(ax, scores[side])
    ax.set(title=title, xlabel="P@1 (%)")
axes[0].set(ylabel="Entity vectors", xlim=(0, None))
show(figure, "P@1 of ERNIE with true, shuffled and no entity vectors, and of BERT, for facts in and out of the graph.")

ZHANG, (true, shuffled, none, _) = "Zhang et al. 2019", scores["test"].values()
claim("ernie-shuffled", "ERNIE reads facts from true entity vectors.", "Points over shuffled", true - shuffled, ZHANG)
claim("ernie-none", "Entity vectors beat the same training without them.", "Points of P@1", true - none, ZHANG)
true, *controls, _ = scores["withheld"].values()
lead = true - intervals.Estimate.stack(controls).apply(np.max)
claim("ernie-withheld", "Entity vectors help with facts that the graph lacks.", "Points of P@1", lead, ZHANG)

# %% [markdown]
# The controls matter. With no entities at all, fine-tuning lifts BERT a long way, just by teaching it our templates and
# their frequent objects. A comparison with unmodified ("untouched") BERT would have credited all that to the graph.
# Shuffled embeddings add nothing more, and true ones add a good deal.
#
# They also help, by less, when the triple is withheld. The graph may not say which language someone spoke, but it may
# say where they lived. Still, fusion decodes only part of what the embeddings hold, as the first exercise shows. This
# is one seed, and it tests factual recall, where the paper tests entity typing and relation classification.

# %% [markdown]
# ## WKLM: entity replacement detection
#
# *This section takes about five minutes.*
#
# The Weakly Supervised Knowledge-Pretrained Language Model (**WKLM**) needs no entity embeddings and no change to the
# encoder. It replaces an entity mention by another **of the same type**, and trains the model to detect the
# replacement. A city in place of a city reads perfectly well, so only knowledge can tell.
#
# In the diagram, see which hidden states the classifier reads: those on either side of the mention.
#
# <!-- diagram: wklm -->

# %%
swaps = {"same type": wklm.replacements(taught, types, seed=0), "any type": wklm.replacements(taught, None, seed=0)}
usable = swaps["same type"] >= 0
rows, swaps = taught[usable], {name: tokens[usable] for name, tokens in swaps.items()}
print(f"{usable.sum():,} sentences kept, {(~usable).sum()} dropped, as no other answer shares a type with theirs")
words = {name: model.tokenizer.convert_ids_to_tokens(tokens) for name, tokens in swaps.items()}
show_table(rows[["sentence", "answer"]].assign(**words).groupby(rows["relation"]).head(1)[:5])

# %% [markdown]
# A linear classifier reads the hidden states of the tokens just before and after the mention, and gives the probability
# $p$ that it is the original. The loss is the binary cross-entropy: $-\log p$ for an original mention and
# $-\log(1 - p)$ for a replaced one. An MLM loss with a low masking rate is added.
#
# <!-- source: bertprobe.methods.wklm.Wklm.loss -->
#
# One control substitutes an entity of **any type**, which grammar alone can often detect. The other is **plain MLM**
# training for as many steps, on the same sentences, with the object masked in one of each two copies.
#
# Ranking candidates would reward a model that merely prefers frequent objects. So we use a **swap test**. Take two
# facts, such as "Dante was born in Florence" and "Kant was born in Königsberg", and exchange the objects. The model
# passes if the true pair of statements scores above the swapped pair.
#
# <!-- source: bertprobe.methods.wklm.swap_test -->
#
# **Claims.** On held-out subjects, WKLM passes more than 50% of the pairs. Its score minus that of each control is
# above 0. On the facts that it was trained on, WKLM minus plain MLM training is above 0. Intervals are over pairs.


# %%
def passed(network, pairs):
    def score(rows, answers):
        if isinstance(network, wklm.Wklm):
            return np.concatenate(predict(network, wklm.with_answers(rows, answers, MASK)))[:, 0]
        scores = predict(network, answers_hidden(rows, MASK))
        return np.array([each[0, answer] for each, answer in zip(scores, answers, strict=True)])

    return {name: wklm.swap_test(score, table) for name, table in pairs.items()}


def trained_and_tested(start, is_wklm, examples, pairs, recipe):
    with seeded(recipe.seed):
        network = wklm.Wklm(copy.deepcopy(start)).to(model.device) if is_wklm else copy.deepcopy(start)
    train(network, examples, recipe)
    return passed(network, pairs)


generator, originals = np.random.default_rng(0), wklm.with_answers(rows, wklm.answer_tokens(rows), MASK, seed=0)
lessons = {f"WKLM, {name}": originals + wklm.with_answers(rows, new, MASK, seed=0) for name, new in swaps.items()}
anywhere = [generator.choice(range(1, len(each) - 1), 1 + len(each) // 8, replace=False) for each in rows["tokens"]]
plain = [hiding(tokens, places, MASK) for tokens, places in zip(rows["tokens"], anywhere, strict=True)]
lessons["plain masked LM"] = answers_hidden(rows, MASK) + plain

groups = {
    "trained facts": statements.merge(rows[TRIPLE].drop_duplicates()),
    "held-out facts": statements.query("side == 'test'"),
}
pairs = {name: wklm.swap_pairs(table, types) for name, table in groups.items()}
recipes = [Recipe(findings.sized(2e-4, 2e-4, 5e-5), findings.sized(1, 1, 6), 32, seed=seed) for seed in SEEDS]
outcomes = {
    name: [cached(trained_and_tested)(start, name.startswith("WKLM"), examples, pairs, recipe) for recipe in recipes]
    for name, examples in lessons.items()
}
outcomes["untouched BERT"] = [cached(passed)(start, pairs)]

# %% tags=["hide-input"]
# @title Figure and verdicts
scores, (figure, axes) = {}, panels(2, height=2.4, sharex=True, sharey=True)
for ax, group in zip(axes, pairs, strict=True):
    scores[group] = {
        name: intervals.percentage(np.mean([run[group] for run in runs], 0)) for name, runs in outcomes.items()
    }
    interval_rows(ax, scores[group])
    ax.axvline(50, color="0.4", linestyle=":", label="chance")
    ax.set(title=group.capitalize(), xlabel="Pairs passed (%)")
axes[0].set_ylabel("Training")
shared_legend(figure)
show(figure, "Share of swap tests passed after each kind of training, on trained and on held-out facts.")

XIONG, (same, any_type, masked, _) = "Xiong et al. 2020", scores["held-out facts"].values()
claim("wklm-chance", "WKLM tells true statements from false ones.", "Percent of pairs", same, XIONG, above(50))
claim("wklm-types", "Swaps within a type teach more than any swaps.", "Points", same - any_type, XIONG)
claim("wklm-masked", "WKLM beats masked-LM training on held-out facts.", "Points", same - masked, XIONG)
same, _, masked, _ = scores["trained facts"].values()
claim("wklm-trained", "WKLM learns the facts of its text better than a masked LM.", "Points", same - masked, XIONG)

# %% [markdown]
# The new classifier soon passes most of the tests. But unmodified BERT passes more of them with its MLM head, so the
# first verdict is no evidence that WKLM adds knowledge. Neither objective does measurably better on its training facts
# than on held-out ones. So one epoch stored few facts, and the classifier has probably learned only to use what BERT
# knew already.
#
# **The *differs* verdicts do not refute the paper.** They come from one seed and one epoch, in which a newly
# initialised head competes with a pre-trained one. The lead of any-type replacement is marginal, and may only mean that
# the easier task is learned sooner. The paper trains all the layers for a million steps, with ten corrupted copies of
# each text.

# %% [markdown]
# ## Baidu's ERNIE: phrase and entity masking
#
# *This section takes about four minutes.*
#
# Mask one token of "Harry Potter", and the other gives it away. Nothing about wizards is needed.

# %%
prompts = ["Harry [MASK] is a series of novels by J. K. Rowling .", "[MASK] is a series of novels by J. K. Rowling ."]
show_table(pd.concat([model.fill(prompts[0], candidates="Potter"), model.fill(prompts[1], candidates="Harry Potter")]))

# %% [markdown]
# So this ERNIE changes only the masking strategy, which the paper calls **knowledge masking**. It trains in the three
# stages of the chapter's opening diagram: **basic-level** masking of single tokens, then **phrase-level** masking, then
# **entity-level** masking.
#
# Our text is Re-DocRED, a set of Wikipedia introductions whose entity mentions are annotated. To find phrases we first
# train a small chunker, as the first chapter trained a tagger.


# %%
def chunked(taught, test, table, recipe):
    """The chunker's F1, and the phrases that it finds in the table's sentences."""
    names = sorted({tag for tags in taught["tags"] for tag in tags})
    table = table[["words"]].assign(tags=[["O"] * len(words) for words in table["words"]])
    examples = [
        tagging.tagging_examples(model.plain_tokenizer, each, names, 512, "first") for each in (taught, test, table)
    ]
    chunker, _ = fine_tune(model, len(names), which_class, examples[0], recipe, frozen=11)
    tested, found = (
        tagging.best_tags(predict(chunker, examples[at]), each, names) for at, each in [(1, test), (2, table)]
    )
    phrases = [sorted(span[1:] for span in tagging.tagged_spans(tags) if span[2] - span[1] > 1) for tags in found]
    return tagging.span_f1(tagging.span_counts(tested, test)), phrases


text = linked.read_docred()[:: findings.sized(60, 1, 1)]
encoded = pd.Series(list(model.try_encode(text["words"])), text.index)
is_usable = encoded.map(lambda each: hasattr(each, "tokens")) & text["entities"].map(bool)
print(f"{is_usable.sum():,} sentences kept, {(~is_usable).sum()} dropped for having no entity, or an unreadable word")
text = text.assign(encoded=encoded)[is_usable]
lessons, held_out = text.query("document < 400").sample(frac=1, random_state=0), text.query("document >= 400")
size = len(lessons) // 3
stages = [lessons[at * size : (at + 1) * size] for at in range(3)]
chunks = [read_chunk_tags(split)[: findings.sized(10, most, None)] for split, most in [("train", 800), ("test", 200)]]
f1, phrases = cached(chunked)(*chunks, stages[1], Recipe(1e-3, 2, 16))
print(f"The chunker's F1 is {f1.value:.0f}")

# %% [markdown]
# In each sentence we mask spans until 15% of its tokens are covered. Longer spans are harder whatever they hold, so one
# control masks **random spans** of the very same lengths. The other masks as many **single tokens**.
#
# <!-- source: bertprobe.methods.span_masking.placed_at_random -->


# %%
def masked_three_ways(sentence, word_ranges, generator):
    spans = span_masking.token_ranges(sentence, word_ranges)
    tokens = [(at, at + 1) for at in range(1, len(sentence.tokens) - 1)]
    chosen = span_masking.some_spans(sentence, spans or tokens, generator)
    lengths = [stop - begin for begin, stop in chosen]
    ways = [
        chosen,
        *(span_masking.placed_at_random(sentence, each, generator) for each in (lengths, [1] * sum(lengths))),
    ]
    return [hiding(sentence.tokens, span_masking.covered(way), MASK) for way in ways]


generator, WAYS = np.random.default_rng(0), ("ERNIE's stages", "random spans", "single tokens")
by_stage = [
    [masked_three_ways(sentence, ranges, generator) for sentence, ranges in zip(stage["encoded"], units, strict=True)]
    for stage, units in zip(stages, [[[]] * size, phrases, stages[2]["entities"]], strict=True)
]
by_stage[0] = [[ways[0]] * 3 for ways in by_stage[0]]  # the first stage is the same for all
short = min(by_stage[2], key=lambda ways: (len(ways[0].reads) < 3, abs(ways[0].length - 18)))
for name, example in zip(WAYS, short, strict=True):
    print(f"{name:15}", model.tokenizer.decode(example.rows[0].tokens[1:-1]).replace("[MASK]", "▁"))

# %% [markdown]
# We test on 100 other documents, with one whole entity masked in each sentence, or with single tokens masked. The first
# is ERNIE's own training objective, so it is bound to favour ERNIE. The harder test is whether the model then recalls
# more *facts*.
#
# **Claims.** On masked entities, ERNIE's loss minus that of each control is below 0, with intervals over documents. On
# our facts, its P@1 minus that of random spans is above 0, with an interval over subjects.


# %%
def after_stages(start, stages, tests, recipe):
    network = copy.deepcopy(start)
    if recipe:
        train(network, lambda epoch: stages[epoch * 3 // recipe.epochs], recipe)
    return {name: hidden_token_scores(network, examples) for name, examples in tests.items()}


generator, tested = np.random.default_rng(1), statements.query("side == 'test'")
marked = list(zip(held_out["encoded"], held_out["entities"], strict=True))
entities = [generator.choice(span_masking.token_ranges(sentence, ranges)) for sentence, ranges in marked]
tests = {
    "entities": [
        hiding(sentence.tokens, range(*span), MASK) for (sentence, _), span in zip(marked, entities, strict=True)
    ],
    "tokens": [masked_three_ways(sentence, [], generator)[0] for sentence, _ in marked],
    "facts": answers_hidden(tested, MASK),
}
recipes = [Recipe(findings.sized(1e-4, 1e-4, 5e-5), findings.sized(3, 3, 6), 16, seed=seed) for seed in SEEDS]
outcomes = {
    name: [
        cached(after_stages)(start, [[ways[at] for ways in stage] for stage in by_stage], tests, recipe)
        for recipe in recipes
    ]
    for at, name in enumerate(WAYS)
}
outcomes["untouched BERT"] = [cached(after_stages)(start, [], tests, None)]

# %% tags=["hide-input"]
# @title Figure and verdicts
scores, (figure, axes) = {}, panels(3, height=2.4, sharey=True)
labels = {"entities": "Loss on whole entities", "tokens": "Loss on single tokens", "facts": "P@1 on facts (%)"}
for ax, (test, label) in zip(axes, labels.items(), strict=True):
    units, column, average = held_out["document"], "loss", intervals.mean
    if test == "facts":
        units, column, average = tested["head"], "right", intervals.percentage
    scores[test] = {name: over(units, [run[test][column] for run in runs], average) for name, runs in outcomes.items()}
    interval_rows(ax, scores[test])
    ax.set_xlabel(label)
axes[0].set_ylabel("Trained on")
show(figure, "Loss on hidden entities and tokens, and P@1 on facts, after each kind of masking and for BERT.")

SUN, (staged, spans, single, _) = "Sun et al. 2019", scores["entities"].values()
claim(
    "masking-tokens",
    "Hiding phrases and names beats hiding tokens.",
    "Loss on entities",
    staged - single,
    SUN,
    below(0),
)
claim("masking-spans", "It beats random spans of the same lengths.", "Loss on entities", staged - spans, SUN, below(0))
staged, spans, *_ = scores["facts"].values()
claim("masking-facts", "It leaves the model recalling more facts.", "Points over random spans", staged - spans, SUN)

# %% [markdown]
# Compared with masking single tokens, knowledge masking lowers the loss on whole entities, and random spans of the same
# lengths give only a small part of that gain. That shows only that the model learns its objective. The middle panel
# shows the price: it is now *worse* than BERT at ordinary tokens. Much of what it has learned may be that a masked span
# is likely to be a name. On facts the comparison with random spans is *inconclusive*, and none of the three beats
# unmodified BERT. With one seed, and documents that are unrelated to those facts, this does not test the paper's
# downstream gains.

# %% [markdown]
# ## Critiques and questions
#
# BERT was pre-trained on Wikipedia, so none of our text is new to it, and training may only remind it. The papers judge
# their systems mostly by downstream tasks, such as entity typing and relation classification. There Tsinghua's ERNIE
# gains two to five points over BERT, and Baidu's stages less than one. We ask about facts directly, so our figures
# cannot be laid beside theirs. And we give ERNIE the gold entities. In use, an entity linker must find them, and it
# makes errors.
#
# **Where we depart from the papers.** At `standard` nine layers are frozen, and the intervals do not cover the seed.
# TransE's margin and the first two systems' learning rates were chosen on CoDEx-M's validation triples and our `dev`
# subjects. Our sentences link only two entities, so ERNIE's denoising picks among those of a batch, and its training
# text is mostly templates. It has no next sentence prediction, and its fusion has the residual form of the released
# code. WKLM replaces only the object, for another of one token, once. Every selected token becomes `[MASK]`. Baidu's
# ERNIE was Chinese.
#
# **For a group.**
#
# 1. A fact changes. What must be retrained in each of the three systems?
# 2. When the fact is in the graph, is ERNIE's right answer knowledge, or a look-up? Does the difference matter?
# 3. Why does WKLM read the tokens *beside* a mention, and not the mention's own?
# 4. Which control in this chapter would you most want added to the original papers?

# %% [markdown]
# ## Exercises
#
# **1. Why not just ask the graph?** Rank our objects by TransE alone, with no BERT, for the `test` and the `withheld`
# facts. How much of what the graph knows did ERNIE decode?

# %% tags=["solution"]
# @title Solution
for side in ("test", "withheld"):
    asked, hits = statements[statements["side"] == side], []
    for _, group in asked.groupby("relation"):
        heads, relations, tails = graph.numbered(group).T
        options = np.unique(tails)
        hits += list(options[graph_model().nearness(heads, relations, 1)[:, options].argmax(1)] == tails)
    print(f"{side}: {intervals.percentage(hits).value:.1f}% right, among each relation's answers")

# %% [markdown]
# **2. Symmetric relations.** If "is married to" is symmetric, then $h + r = t$ and $t + r = h$. What must $r$ be?
# Compare the norm of each relation's translation ("step") with how often its triples also hold in reverse.

# %% tags=["solution"]
# @title Solution
forwards = codex["train"]
mutual = forwards.merge(forwards.rename(columns={"head": "tail", "tail": "head"}))["relation"].value_counts()
steps = pd.Series(graph_model().relations.norm(dim=1).tolist(), graph.relations)
table = pd.DataFrame(
    {"holds in reverse": mutual / forwards["relation"].value_counts(), "length of step": steps}
).fillna(0)
show_table(table.groupby(table["holds in reverse"] > 0.5)["length of step"].agg(["size", "median"]).reset_index(), 2)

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
# slide: Our miniature
# points: Each paper pre-trained ...
# points: Our facts are triples ... We split by
#
# slide: TransE
# diagram: transe
# text: A knowledge graph has ...
#
# slide: Link prediction
# figure: MRR and hits
# text: TransE's MRR minus
# text: TransE beats popularity ... It falls well
# claims: transe
#
# slide: Tsinghua's ERNIE
# diagram: ernie-tsinghua
# text: ERNIE splits BERT ... h =
#
# slide: Testing the fusion
# points: Training masks the object
# points: Fine-tuning alone teaches ...
#
# slide: Do entity embeddings help?
# figure: P@1 of ERNIE
# text: With no entities at all
# text: This is one seed
# claims: ernie-shuffled ernie-withheld
#
# slide: WKLM
# diagram: wklm
# text: The Weakly Supervised ...
#
# slide: The swap test
# text: Ranking candidates would ...
# text: One control substitutes ...
#
# slide: Does WKLM add knowledge?
# figure: Share of swap tests
# text: The new classifier soon ... But unmodified BERT
# text: The differs verdicts ... They come from
# claims: wklm-chance wklm-masked
#
# slide: Baidu's ERNIE
# diagram: ernie-baidu
# text: Mask one token of
# text: So this ERNIE changes
# text: Longer spans are harder ...
#
# slide: Does knowledge masking help?
# figure: Loss on hidden entities
# text: Compared with masking single ... That shows only
# text: With one seed, and documents
# claims: masking-tokens masking-facts
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: BERT was pre-trained on Wikipedia ... We ask about
#
# slide: Discussion
# text: 1. A fact changes ...
