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
# # Retrieval: kNN-LM and REALM (Khandelwal et al. 2020, Guu et al. 2020)
#
# A fact in a model's parameters is hard to find, to trace and to change. A fact in a text is easy. What if a language
# model retrieved text, as a **non-parametric memory**?
#
# **The papers' answer.** It does better, and can show its sources.
# [Khandelwal et al. (2020)](https://arxiv.org/abs/1911.00172) improve a language model with no further training, by a
# nearest-neighbour search over stored contexts. [Guu et al. (2020)](https://arxiv.org/abs/2002.08909) go further: their
# REALM *learns* what to retrieve, from masked language modelling alone, and beats a T5 thirty times its size at
# open-domain question answering.
#
# **Our answer.** Each mechanism works in miniature. A fact that is edited in the datastore changes the prediction, and
# masked language modelling does train a retriever. But a small datastore barely lowers perplexity, and our trained
# retriever stays well behind an off-the-shelf one. A retrieved passage in the prompt greatly improves question
# answering. The three experiments use different models, tasks and metrics, so they do not rank the methods.
#
# The papers searched a hundred million tokens and thirteen million passages. Our collections are about a thousand times
# smaller, so every claim is about the sign of an effect, not its size.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** 지식을 매개변수에 넣는 대신 필요할 때 검색하면 언어 모델이 나아질까요?
#
# **방법.** kNN-LM은 데이터 저장소에서 찾은 최근접 이웃의 분포를 GPT-2의 분포와 보간합니다. REALM은 주변 가능도를
# 최대화하면서 검색기와 판독기를 함께 학습합니다. 끝으로 검색한 지문을 Flan-T5의 프롬프트에 넣어 봅니다.
#
# **결과.** 저장소의 사실을 고치면 예측도 바뀌지만, 작은 저장소는 퍼플렉서티를 아주 조금만 낮춥니다. 축소한 REALM은
# 마스크 언어 모델 학습만으로 검색기를 개선합니다(시드 하나). 검색한 지문은 질의응답의 정확도를 크게 높입니다. 세 실험은
# 모델, 과제, 지표가 달라 서로 비교할 수 없습니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram shows the first method, the kNN-LM. The stored contexts nearest to the current one vote on the next token,
# and their vote is mixed with the model's own prediction.
#
# <!-- diagram: knn-lm -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores that have
# bfloat16. Costly steps are cached on disk.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. `full` uses all the text and questions that we hold,
#   and trains for longer, with three seeds.

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]

# %% tags=["hide-cell"]
# @title Imports
import copy
import itertools
import re

import numpy as np
import pandas as pd
import torch

import bertprobe as bp
from bertprobe.data import lama, linked, questions
from bertprobe.data.wikitext import read_plain_articles
from bertprobe.methods import mentions, realm
from bertprobe.methods.answering import match_and_f1
from bertprobe.methods.facts import single_tokens
from bertprobe.methods.knn_lm import Store, look_up, mixed, store_of
from bertprobe.methods.neighbours import nearest
from bertprobe.models.cache import cached, reused_steps
from bertprobe.models.continuing import Ending, endings, score_endings, token_ids, windows
from bertprobe.models.predicting import Query, predictions
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below
from bertprobe.report.figures import interval_rows, panels, shared_legend, show, show_table
from bertprobe.report.intervals import Estimate, percentage
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.text_to_text import TextToText

figures.use_style()

# %%
findings = Findings("retrieval", SCALE, as_published=False)
gpt2 = findings.uses(bp.load("openai-community/gpt2"))
encoder = findings.uses(bp.load("sentence-transformers/all-MiniLM-L6-v2"))
natural = questions.read_natural_passages()[: findings.sized(40, None, None)]
print(gpt2, encoder, sep="\n")

# %% tags=["hide-cell"]
# @title Helpers
KNN, GUU = "Khandelwal et al. 2020", "Guu et al. 2020"


def embedded(texts):
    """(text, dim): the encoder's mean vector for each text, at unit length."""
    vectors = cached(encoder.sentence_vectors)(list(texts), encoder.n_layers)[0]
    return torch.nn.functional.normalize(torch.tensor(vectors, device=encoder.device))


def next_token(store, prompts, temperature):
    """(prompt, token): the store's probabilities, and GPT-2's."""
    rows = token_ids(gpt2, prompts)
    own = dict(predictions(gpt2, [Query(row, [len(row) - 1]) for row in rows]))
    keys = store_of(gpt2, [Ending((*row, 0), 1) for row in rows]).keys
    return look_up(store, keys).distribution(gpt2.n_tokens, temperature), torch.cat(
        [own[at] for at in sorted(own)]
    ).exp()


def claim(id, statement, measure, estimate, source, rule=None):
    findings.claim(id, statement, measure, estimate, rule or above(0), source=source)


# %% [markdown]
# ## kNN-LM: an editable datastore
#
# **Run this section live.** It takes about half a minute.
#
# The $k$-nearest-neighbour language model (**kNN-LM**) keeps a **datastore** ("store" in the figures). For each token
# of a corpus, the datastore holds a *key*, the model's representation of the context before that token, and a *value*,
# the token itself. That representation is the input to the last feed-forward sublayer. To predict, the model retrieves
# the $k$ keys nearest to the current context's representation. A neighbour at squared distance $d_i$ votes for its
# value $y_i$, with a weight that falls with $d_i$ at a rate set by the **temperature** $T$. The neighbours'
# distribution is **interpolated** with the language model's own distribution, with weight $\lambda$:
#
# $$p_\text{kNN}(y) \propto \sum_{i : \, y_i = y} e^{-d_i / T}$$
#
# $$p(y) = \lambda \, p_\text{kNN}(y) + (1 - \lambda) \, p_\text{LM}(y)$$
#
# If the neighbours give *Rome* 0.9 and the model gives it 0.1, then with $\lambda = 0.25$ it gets 0.3. Nothing is
# trained. So to change the prediction, edit the datastore.

# %%
STORED = "The capital of France is Paris. The capital of Italy is Rome."  # @param {type: "string"}
CHANGED = "The capital of France is Lyon. The capital of Italy is Rome."  # @param {type: "string"}
PROMPT = "The capital of France is"  # @param {type: "string"}
SHARE, TEMPERATURE = 0.65, 1  # the paper's values, for a store from another domain
for name, text in {"stored": STORED, "changed": CHANGED}.items():
    store = store_of(gpt2, windows(token_ids(gpt2, [text])[0], 512))
    from_store, from_model = next_token(store, [PROMPT], TEMPERATURE)
    best = mixed(from_store, from_model, SHARE)[0].topk(3)
    print(f"{name}:", *(f"{gpt2.tokenizer.decode(at)!r} {p:.2f} " for p, at in zip(*best, strict=True)))
print("GPT-2 alone:", repr(gpt2.tokenizer.decode(from_model[0].argmax())))

# %% [markdown]
# That was easy, as the prompt was the stored context itself. A useful edit should also hold when the prompt is
# paraphrased, and should leave other facts alone. So we store a sentence for each of many capitals, and then give half
# of them another's answer. We query both halves, as stored and paraphrased ("in other words").
#
# **Claim.** With paraphrased prompts, the fraction of edited facts that get their new answer, minus that fraction
# before the edit, is above 0. A claim is *reproduced* if its whole 95% interval obeys its rule, *differs* if none of it
# does, and is otherwise *inconclusive*. The figures write "A minus B" as "A less B".

# %%
capitals = lama.read_trex().query("relation == 'P36'").drop_duplicates("subject").drop_duplicates("answer")
capitals = capitals[capitals["answer"].isin(single_tokens(gpt2, capitals["answer"].tolist()))][
    : findings.sized(12, 200, None)
]
true = np.array(token_ids(gpt2, " " + capitals["answer"]))[:, 0]
is_changed = np.arange(len(true)) % 2 == 0
new = true.copy()
new[is_changed] = np.roll(true[is_changed], 1)
wordings = {"as stored": "The capital of {} is", "in other words": "{} has its capital in"}
prompts = {name: [wording.format(subject) for subject in capitals["subject"]] for name, wording in wordings.items()}

keys = store_of(gpt2, endings(gpt2, prompts["as stored"], " " + capitals["answer"])).keys
answers = {
    (name, when): mixed(*next_token(Store(keys, torch.tensor(tokens).to(keys.device)), asked, TEMPERATURE), SHARE)
    .argmax(1)
    .cpu()
    .numpy()
    for name, asked in prompts.items()
    for when, tokens in {"before": true, "after": new}.items()
}

# %% tags=["hide-input"]
# @title Table and verdict
gives_new = {key: percentage((said == new)[is_changed]) for key, said in answers.items()}
keeps_true = {key: percentage((said == true)[~is_changed]) for key, said in answers.items()}
table = {"changed facts: new answer (%)": gives_new, "other facts: true answer (%)": keeps_true}
show_table(pd.DataFrame(table).map(lambda each: each.value).reset_index(names=["asked", "the change"]), 0)
gain = gives_new["in other words", "after"] - gives_new["in other words", "before"]
claim("knnlm-edit", "A fact changed in the store changes the answer to a reworded prompt.", "Points", gain, "our test")

# %% [markdown]
# With the stored prompt, every edit holds, and no other fact moves. With a paraphrase, fewer than half of the edits
# hold. That is about as often as the unchanged facts come out right, so the weak step is retrieving the entry. The
# datastore is easy to edit, but it matches contexts, and not meanings.

# %% [markdown]
# ## Does a datastore lower perplexity?
#
# *This section takes about five minutes.*
#
# The metric is **perplexity**: the exponential of the mean cross-entropy per token, where lower is better. We store
# some Wikipedia articles from WikiText, tune $\lambda$ and $T$ on others, and test on a third set. WikiText puts spaces
# round its punctuation, which GPT-2 is not used to. We take them out, or a datastore would win just by knowing that.
#
# <!-- source: bertprobe.methods.knn_lm.store_of -->
#
# The search is exact, with $k = 1024$. One control **shuffles** the values among the keys. The other interpolates with
# the stored text's **unigram** distribution ("word frequencies"). Each gets its own best $\lambda$.
#
# **Claims.** Perplexity with the datastore, minus that of GPT-2 alone, is below 0. So it is against the better control,
# and against a datastore one sixteenth the size. Intervals are over articles.


# %% tags=["hide-input"]
def true_token_probabilities(stored, read, sizes, temperatures):
    """For each token that is read, its probability under GPT-2, under each store, and under the controls."""
    store, queries = store_of(gpt2, stored), store_of(gpt2, read)
    found = {("GPT-2", 0): np.exp(np.concatenate([each.log_probabilities for each in score_endings(gpt2, read)]))}
    for size in sizes:
        neighbours = None  # free the last size's
        neighbours = look_up(store.first(size), queries.keys)
        found |= {(size, t): neighbours.probability(queries.tokens, t) for t in temperatures}
    shuffled = store.tokens[np.random.default_rng(0).permutation(len(store.tokens))]
    neighbours = neighbours._replace(tokens=shuffled[neighbours.entries])
    found |= {("shuffled", t): neighbours.probability(queries.tokens, t) for t in temperatures}
    frequencies = store.tokens.bincount(minlength=gpt2.n_tokens) / len(store.tokens)
    found["word frequencies", 0] = frequencies[queries.tokens].cpu().numpy()
    return pd.DataFrame(found), neighbours.entries[:, :5].cpu().numpy()


LENGTH, SIZE = findings.sized((64, 1_024), (512, 128_000), (1_024, 208_000))
by_article = [windows(tokens, LENGTH + 1) for tokens in token_ids(gpt2, read_plain_articles("valid"))]
stored = [window for rank in itertools.zip_longest(*by_article) for window in rank if window and window.size == LENGTH]
stored, sizes = stored[: SIZE // LENGTH], [SIZE // 64, SIZE // 16, SIZE // 4, SIZE]
articles = token_ids(gpt2, read_plain_articles("test")[: findings.sized(6, None, None)])
read = [windows(tokens, LENGTH + 1)[0] for tokens in articles]
probabilities, entries = cached(true_token_probabilities)(stored, read, sizes, [1, 3, 10, 30, 100])

article = np.repeat(range(len(read)), [window.size for window in read])
is_test, SHARES = article % 4 > 0, np.array([0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5])


def losses(name, temperature, share):
    return -np.log(mixed(probabilities[name, temperature], probabilities["GPT-2", 0], share))


def best_setting(name):
    grid = itertools.product(probabilities[name].columns, SHARES)
    return min(grid, key=lambda setting: losses(name, *setting)[~is_test].mean())


def perplexity(name, temperature, share):
    groups = losses(name, temperature, share)[is_test].groupby(article[is_test])
    return intervals.mean(groups.mean(), groups.size()).apply(np.exp)


settings = {name: best_setting(name) for name in [*sizes, "shuffled", "word frequencies"]}
alone, scores = perplexity("GPT-2", 0, 0), {name: perplexity(name, *setting) for name, setting in settings.items()}
rows = [["GPT-2 alone", np.nan, 0, alone.value], *([name, *settings[name], scores[name].value] for name in settings)]
show_table(pd.DataFrame(rows, columns=["store", "T", "λ", "perplexity"]).replace({"T": {0: np.nan}}), 2)

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (left, right) = panels(2, height=3)
for name, label, marker in [
    (SIZE, "kNN-LM", "o"),
    ("shuffled", "shuffled", "s"),
    ("word frequencies", "word frequencies", "^"),
]:
    curve = Estimate.stack([perplexity(name, settings[name][0], share) - alone for share in SHARES[:-2]])
    figures.curve(left, SHARES[:-2], curve, marker=marker, label=label)
figures.curve(right, sizes, Estimate.stack([scores[size] - alone for size in sizes]))
left.set(xlabel="λ", ylabel="Perplexity less GPT-2's")
right.set(xlabel="Tokens in the store", xscale="log", xticks=sizes, xticklabels=[f"{size:,}" for size in sizes])
right.set_xticks([], minor=True)
for ax in (left, right):
    ax.axhline(0, color="0.4", linestyle=":")
shared_legend(figure)
show(
    figure, "The change in perplexity against λ, for the store and its two controls, and against the size of the store."
)

control = Estimate.stack([scores["shuffled"], scores["word frequencies"]]).apply(np.min)
for name, statement, other in [
    ("knnlm", "A datastore lowers perplexity, with no training.", alone),
    ("knnlm-controls", "The gain comes from matching contexts.", control),
    ("knnlm-size", "A larger store helps more.", scores[sizes[1]]),
]:
    claim(name, statement, "Difference in perplexity", scores[SIZE] - other, KNN, below(0))

# %% [markdown]
# The datastore helps, by less than 1%, and only with a small λ. The paper's datastore is a thousand times larger and
# gains over 10%, and our curve is still falling at its right-hand end. Both controls and the two smallest datastores do
# best with λ = 0, which is GPT-2 alone. That is why the three claims have the same figure: they are one measurement,
# and not three findings.
#
# Unlike parameters, a datastore can show its evidence. Here is the word that it helped most, and the neighbours behind
# it.

# %%
read_tokens = np.concatenate([window.tokens[1:] for window in read])
is_word = [text[:1] == " " and text[1:].isalpha() for text in gpt2.tokenizer.batch_decode(read_tokens[:, None])]
has_context = np.concatenate([np.arange(window.size) >= 12 for window in read])
helped = (losses("GPT-2", 0, 0) - losses(SIZE, *settings[SIZE]))[is_test & is_word & has_context].idxmax()
texts = {"predicted": [read_tokens[: helped + 1]]}
texts["neighbour"] = [stored[at // LENGTH].tokens[: at % LENGTH + 2] for at in entries[helped]]
decode = gpt2.tokenizer.decode
rows = [(kind, decode(list(text[-13:-1])), decode(text[-1])) for kind in texts for text in texts[kind]]
show_table(pd.DataFrame(rows, columns=["", "context", "next token"]))

# %% [markdown]
# ## REALM: retrieval-augmented pre-training
#
# *This section takes about six minutes.*
#
# REALM has two parts. A **retriever** scores each document $z$ for a masked sentence $x$ by the inner product of their
# embeddings, and a softmax over the scores gives $p(z \mid x)$. A **reader**, which the paper calls the
# knowledge-augmented encoder, takes $x$ and $z$ together and predicts the masked token $y$. The document is a **latent
# variable**: no label says which one is right. Training maximises the **marginal likelihood**, summed over the top few
# documents:
#
# $$p(y \mid x) = \sum_z p(z \mid x) \, p(y \mid z, x)$$
#
# In the diagram, follow one masked sentence through the retriever and the reader. One loss trains both.
#
# <!-- diagram: realm -->
#
# Say two documents each have $p(z \mid x) = 0.5$, and the reader gives the answer 0.8 with one and 0.2 with the other.
# The sum is 0.5, and the way to raise it is to favour the first. So a document is promoted exactly when it helps more
# than the average one.
#
# <!-- source: bertprobe.methods.realm.Realm.joint -->
#
# <!-- source: bertprobe.methods.realm.Realm.loss -->
#
# Four more things make it work:
#
# - **Salient span masking.** Mask named entities, which need world knowledge, and not words like "of", which do not.
# - **The null document.** One candidate is always empty, to take the credit when no retrieval is needed.
# - **A warm start.** A random retriever finds nothing useful, so the reader learns to ignore it, and neither improves.
#   So the retriever first learns the **inverse cloze task** (ICT): retrieve the passage that a sentence was removed
#   from.
# - **Index refresh.** Maximum inner product search uses an index of precomputed document embeddings. They go stale as
#   the retriever trains, so they are recomputed at intervals.
#
# In our version one small frozen encoder, MiniLM, encodes every text once. The retriever is two randomly initialised
# projections of its embeddings. The reader is one new Transformer block over both texts. The corpus is Wikipedia
# sentences about the facts of the injection chapter. A query is such a sentence with its object masked ("hidden" in the
# figure), and may not retrieve itself or a near duplicate.

# %% tags=["hide-input"]
# @title The corpus and the queries
TRIPLE, MASK, SEEDS = ["head", "relation", "tail"], encoder.tokenizer.mask_token_id, findings.sized([0], [0], [0, 1, 2])
evidence = linked.read_evidence().groupby("relation").head(findings.sized(60, 10**6, 10**6))
subjects = evidence["head"].drop_duplicates()
sides = pd.Series(np.random.default_rng(0).choice(["train", "dev", "test"], len(subjects), p=[0.7, 0.1, 0.2]), subjects)
sentences = mentions.located(encoder, evidence.assign(side=evidence["head"].map(sides)), 48)
print("Sentences:", sentences["unusable"].replace("", "usable").value_counts().to_dict())
sentences = sentences.query("unusable == ''")
documents = sentences.drop_duplicates("tokens")
corpus = cached(realm.read_texts)(encoder, list(documents["tokens"]))


def task_of(examples, sources=None):
    """A task, and the right token for each of its queries."""
    queries = cached(realm.read_texts)(encoder, [example.rows[0].tokens for example in examples])
    gaps = torch.tensor([example.reads[0] for example in examples], device=encoder.device)
    return realm.Task(queries, gaps, corpus, sources), np.array([example.targets[0] for example in examples])


repeated = sentences[sentences.groupby(TRIPLE)["tokens"].transform("nunique") > 1]
repeated = mentions.unshared(repeated).groupby(TRIPLE).head(3)
number_of = {tokens: at for at, tokens in enumerate(documents["tokens"])}
sources = torch.tensor([number_of[tokens] for tokens in repeated["tokens"]], device=encoder.device)
taught, tested = (np.flatnonzero(repeated["side"] == side) for side in ("train", "test"))
salient, salient_answers = task_of(mentions.answers_hidden(repeated, MASK), sources)
generator = np.random.default_rng(0)
anywhere = [
    mentions.hiding(tokens, [generator.integers(1, len(tokens) - 1)], MASK)
    for tokens in repeated["tokens"].iloc[taught]
]
random_task, random_answers = task_of(anywhere, sources[taught])
print(f"{len(documents):,} documents; {len(taught):,} queries to train on, and {len(tested):,} to test")

# %% [markdown]
# The warm start uses other text, the passages of Natural Questions. One time in ten the sentence is left in its
# passage, so that lexical matching is learned too.


# %%
def warmed(sentences, passages, recipe):
    with seeded(recipe.seed):
        retriever = realm.Retriever(encoder.width).to(encoder.device)
    train(
        realm.InverseCloze(retriever, sentences, passages),
        realm.numbered([0] * len(passages), range(len(passages))),
        recipe,
    )
    return retriever


generator, cut, rest = np.random.default_rng(0), [], []
for parts in (re.split(r"(?<=\.) +(?=[A-Z])", passage) for passage in natural["passage"].unique()):
    if len(parts) > 1:
        at = generator.integers(len(parts))
        cut.append(parts[at])
        rest.append(" ".join(parts if generator.random() < 0.1 else parts[:at] + parts[at + 1 :]))
warm = cached(warmed)(embedded(cut), embedded(rest), Recipe(3e-3, 5, 256, precision="float32"))
with seeded(0):
    cold = realm.Retriever(encoder.width).to(encoder.device)

# %% [markdown]
# Now we train REALM, and three ablations that each lack one component. As in the paper, **recall at 5** is the fraction
# of test queries for which one of the top five documents contains the answer. Any sentence with "French" in it would
# pass for many of them, so we also ask whether one of the five is about the right *subject*.
#
# **Claims.** REALM's recall at 5, minus that of the warm start alone, is above 0. So it is against each of the three
# ablations. It also finds the right subject more often than the warm start does. Intervals are over subjects, and at
# `standard` each variant is trained with one seed.


# %%
def new_realm(retriever, task, seed, **options):
    words = torch.tensor(np.unique([*salient_answers[taught], *random_answers]) if task is random_task else WORDS)
    with seeded(seed):
        return realm.Realm(
            copy.deepcopy(retriever), realm.Reader(encoder.width, words).to(encoder.device), task, **options
        )


def learned(network, examples, recipe):
    train(network, examples, recipe)
    return network.retriever, network.reader


WORDS = np.unique(sentences.query("side == 'train'").apply(lambda row: row["tokens"][row["answer_at"]], axis=1))
lessons, random_lessons = realm.numbered(salient_answers, taught), realm.numbered(random_answers, range(len(taught)))
variants = {
    "REALM": (warm, salient, lessons, 10),
    "random tokens hidden": (warm, random_task, random_lessons, 10),
    "index never refreshed": (warm, salient, lessons, 10**9),
    "no warm start": (cold, salient, lessons, 10),
}
recipes = [Recipe(3e-3, findings.sized(1, 5, 10), 32, seed=seed) for seed in SEEDS]
trained = {
    name: [cached(learned)(new_realm(retriever, task, each.seed, refresh=refresh), examples, each) for each in recipes]
    for name, (retriever, task, examples, refresh) in variants.items()
}


# %% tags=["hide-input"]
# @title Figure and verdicts
def by_subject(subjects, hits):
    groups = pd.Series(np.mean(hits, axis=0)).groupby(np.asarray(subjects))
    return percentage(groups.mean(), groups.size())


@torch.no_grad()
def top_five(retriever):
    queries, vectors = salient.queries.vectors[tested], corpus.vectors[:-1]
    scores = retriever.query(queries) @ retriever.document(vectors).T if retriever else queries @ vectors.T
    return realm.best_documents(scores, salient, tested, 5).cpu().numpy()


retrievers = {"random start": [cold], "warm start alone": [warm]}
retrievers |= {name: [retriever for retriever, _ in runs] for name, runs in trained.items()} | {
    "MiniLM as it comes": [None]
}
about, heads = sentences.groupby("tokens")["head"].agg(set), repeated["head"].iloc[tested].tolist()
about, ids, recall, on_subject = [about[tokens] for tokens in documents["tokens"]], corpus.ids.cpu().numpy(), {}, {}
for name, runs in retrievers.items():
    found = [top_five(retriever) for retriever in runs]
    recall[name] = by_subject(heads, [(ids[each] == salient_answers[tested, None, None]).any((1, 2)) for each in found])
    hits = [[any(head in about[at] for at in five) for head, five in zip(heads, each, strict=True)] for each in found]
    on_subject[name] = by_subject(heads, hits)

figure, axes = panels(2, height=3, sharex=True, sharey=True)
for ax, (title, rows) in zip(
    axes, {"holds the answer": recall, "is about the subject": on_subject}.items(), strict=True
):
    interval_rows(ax, rows)
    ax.set(title=f"One of five {title}", xlabel="Test queries (%)")
axes[0].plot(
    [13.9, 38.5, 24.2, 15.1],
    range(1, 5),
    **figures.PAPER_MARK
    | {"label": "published, for Natural Questions (its stale index is refreshed 30 times less often)"},
)
axes[0].set_ylabel("Retriever")
shared_legend(figure)
show(figure, "Recall at five for each retriever, by holding the answer and by being about the right subject.")

for name, other, statement in [
    ("realm-recall", "warm start alone", "Filling gaps teaches the retriever."),
    ("realm-salient", "random tokens hidden", "Hiding names teaches it more than hiding any token."),
    ("realm-refresh", "index never refreshed", "A stale index holds it back."),
    ("realm-warm", "no warm start", "It needs the warm start."),
]:
    gain = recall["REALM"] - recall[other]
    findings.claim(name, statement, "Points of recall at 5", gain, above(0), source=GUU)
gain = on_subject["REALM"] - on_subject["warm start alone"]
claim("realm-subject", "It also learns to find the right subject.", "Points, in the top five", gain, "our test")

# %% [markdown]
# The retriever improves with no retrieval labels, and each ablation lowers its recall. Masking random tokens teaches it
# nothing useful, though the test queries are masked as in REALM's own training, which favours REALM. With no warm start
# it learns to retrieve some sentence with a likely answer in it, and almost never one about the subject. But see the
# last row. Unmodified MiniLM, which was trained on a billion pairs of related texts, is far ahead of anything that our
# few thousand masked sentences teach.
#
# The downstream task is question answering. We turn each fact into a question, by a model-written template, and
# fine-tune on the training subjects. As in the paper, the document embeddings are now frozen, and the top five
# documents are read. One control has the warm start and a new reader, like the paper's baseline ORQA, so it lacks
# REALM's pre-training of both parts. The other is in effect **closed-book**: REALM's own reader, with a retriever that
# is random and frozen.
#
# **Claims.** On held-out subjects, REALM's exact match minus that of each control is above 0.

# %%
QUESTIONS = {
    "P19": "Where was [X] born?",
    "P20": "Where did [X] die?",
    "P27": "Of which country is [X] a citizen?",
    "P103": "What is the native language of [X]?",
    "P106": "What is the occupation of [X]?",
    "P740": "Where was [X] founded?",
    "P937": "Where did [X] work?",
    "P1412": "Which language did [X] use?",
}
quiz = sentences.drop_duplicates(TRIPLE).assign(template=lambda rows: rows["relation"].map(QUESTIONS) + " [Y]")
quiz = mentions.located(encoder, mentions.as_statements(quiz), 48).query("unusable == ''")
quiz_task, quiz_answers = task_of(mentions.answers_hidden(quiz, MASK))
quiz_taught, quiz_tested = (
    realm.numbered(quiz_answers, np.flatnonzero(quiz["side"] == side)) for side in ("train", "test")
)


def examined(network, taught, tested, recipe):
    network.retriever.document_map.requires_grad_(False)
    train(network, taught, recipe)
    return np.concatenate(predict(network, tested))[:, 0] == [example.targets[0] for example in tested]


right = {"REALM": [], "warm start alone": [], "closed-book": []}
for seed, (retriever, reader) in zip(SEEDS, trained["REALM"], strict=True):
    networks = [realm.Realm(copy.deepcopy(retriever), copy.deepcopy(reader), quiz_task, k=5)]
    networks += [new_realm(warm, quiz_task, seed, k=5)]
    networks += [realm.Realm(copy.deepcopy(cold), copy.deepcopy(reader), quiz_task, k=5)]
    networks[2].retriever.query_map.requires_grad_(False)
    for runs, network in zip(right.values(), networks, strict=True):
        runs.append(
            cached(examined)(network, quiz_taught, quiz_tested, Recipe(3e-3, findings.sized(1, 2, 6), 32, seed=seed))
        )

# %% tags=["hide-input"]
# @title Figure and verdicts
scores = {name: by_subject(quiz.query("side == 'test'")["head"], runs) for name, runs in right.items()}
figure, (ax,) = panels(height=1.9)
interval_rows(ax, scores)
ax.set(xlabel="Exact match after fine-tuning (%)", ylabel="Start", xlim=(0, None))
show(figure, "Exact match on questions about new subjects, for REALM and its two controls.")
ours, orqa, closed = scores.values()
claim(
    "realm-questions", "REALM's pre-training helps it answer questions.", "Points over the warm start", ours - orqa, GUU
)
claim("realm-closed", "REALM beats a closed book.", "Points of exact match", ours - closed, GUU)

# %% [markdown]
# With the warm start alone, the model does hardly better than the closed-book control: in this short fine-tuning, its
# new reader does not learn to use what it is given. So REALM's lead may come from its pre-trained reader as much as
# from its retriever.

# %% [markdown]
# ## Open-book question answering
#
# *This section takes about three minutes.*
#
# Today the two parts are seldom trained jointly. In **retrieval-augmented generation**, an off-the-shelf retriever
# finds a passage, which goes into a generator's prompt. We do that with MiniLM and Flan-T5-base, on real questions from
# Natural Questions. Our corpus is just the questions' annotated (**gold**) passages, pooled, which makes retrieval far
# easier than in all of Wikipedia. Flan-T5 has probably been tuned on this data set's training questions. The cards cite
# Guu et al. for the idea, but no REALM is involved.
#
# **Claims.** Exact match with the retrieved passage is above that with none, and above that with a random one. With the
# gold passage it is higher still. Intervals are over questions.

# %%
natural = natural.assign(text=natural["title"] + ": " + natural["passage"])
passages, exam = natural["text"].unique(), natural.sample(frac=1, random_state=0)[: findings.sized(4, 200, None)]
_, best = nearest(embedded(exam["question"]), embedded(passages), k=1)
given = {
    "none": "",
    "random": np.random.default_rng(0).choice(passages, len(exam)) + "\n\n",
    "retrieved": passages[best[:, 0].cpu().numpy()] + "\n\n",
    "gold": exam["text"] + "\n\n",
}
t5 = findings.uses(TextToText("google/flan-t5-base"))
prompts = [
    prompt for passage in given.values() for prompt in passage + ("Answer the question: " + exam["question"] + "?")
]
written = dict(zip(given, np.reshape(cached(t5.write)(prompts), (len(given), -1)).tolist(), strict=True))
print(f"Of {len(passages):,} passages, the gold one comes first for {np.mean(given['retrieved'] == given['gold']):.0%}")
show_table(
    exam[["question"]].assign(answer=exam["answers"].str[0], **{name: written[name] for name in ("none", "retrieved")})[
        :4
    ]
)

# %% tags=["hide-input"]
# @title Figure and verdicts
scores = {name: percentage(match_and_f1(answers, exam)[:, 0]) for name, answers in written.items()}
figure, (ax,) = panels(height=2.1)
interval_rows(ax, scores)
ax.set(xlabel="Exact match (%)", ylabel="Passage", xlim=(0, None))
show(figure, "Exact match of Flan-T5-base with no passage, a random one, the retrieved one and the gold one.")
for name, statement, first, second in [
    ("openbook", "A retrieved passage beats a closed book.", "retrieved", "none"),
    ("openbook-random", "It matters which passage is read.", "retrieved", "random"),
    ("openbook-gold", "Better retrieval would help further.", "gold", "retrieved"),
]:
    claim(name, statement, "Points of exact match", scores[first] - scores[second], GUU)

# %% [markdown]
# A passage turns a model that knows few of the answers into one that gets most of them. A random passage does nothing,
# so the gain is from its content. Our retriever has an easy job, and perfect retrieval would add only a little. Most of
# the remaining errors are the reader's, or the metric's: “four seasons” does not match “four”.

# %% [markdown]
# ## Critiques and questions
#
# A lower perplexity need not mean better generated text:
# [Wang et al. (2023)](https://aclanthology.org/2023.emnlp-main.929/) found that a kNN-LM helps a few tokens greatly and
# hurts most a little. A datastore is also large, with a key for every token. And a system that believes its documents
# is only as true as they are, as our false capitals showed.
#
# **Where we depart from the papers.** Our kNN-LM has a tuned temperature, and its model never trained on the stored
# text. In REALM both encoders are one frozen MiniLM, which was itself trained for retrieval, so the random
# initialisation is random only in its projections. Answers are one token. The reader can copy that token or predict a
# word that it has learned, in both stages, where the paper's predicts from the vocabulary and later extracts a span.
# The null document has a learned score and no embedding. The stale index is never refreshed, where the paper's is
# refreshed less often. REALM's learning rate was checked on `dev` subjects, and at `standard` the intervals do not
# cover the seed.
#
# **For a group.**
#
# 1. A person asks to be forgotten. What must happen in a closed-book model, a kNN-LM and REALM?
# 2. Why must a query not retrieve its own sentence? What would the retriever learn if it could?
# 3. REALM's documents are promoted for being *useful*, not for being *relevant*. When do the two part ways?
# 4. If retrieval works so well, what is left for the parameters to know?

# %% [markdown]
# ## Exercises
#
# **1. Who gains?** In the kNN-LM's test, what fraction of the tokens got a *higher* probability with the datastore? Run
# the section on perplexity first.

# %% tags=["solution"]
# @title Solution
gains = (losses("GPT-2", 0, 0) - losses(SIZE, *settings[SIZE]))[is_test]
print(f"{(gains > 0).mean():.0%} of tokens gain, by {gains[gains > 0].mean():.2f} each")
print(f"The rest lose {-gains[gains <= 0].mean():.2f} each")

# %% [markdown]
# **2. A counterfactual passage.** Give Flan-T5 a passage that contradicts what it knows. Which does it believe?

# %% tags=["solution"]
# @title Solution
question = "Answer the question: who wrote Romeo and Juliet?"
print(t5.write([question, f"Romeo and Juliet is a tragedy that was written by Jane Austen.\n\n{question}"]))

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
# slide: kNN-LM
# diagram: knn-lm
# text: For each token of a corpus
# text: The neighbours' distribution is ... p(y) =
#
# slide: Editing the datastore
# table: asked the change
# text: With the stored prompt ... With a paraphrase
# text: The datastore is easy
# claims: knnlm-edit
#
# slide: Does a datastore lower perplexity?
# figure: The change in perplexity
# text: The datastore helps, by ... The paper's datastore
# claims: knnlm
#
# slide: A datastore shows its evidence
# table: context next token
# text: Unlike parameters ...
#
# slide: REALM
# diagram: realm
# text: A retriever scores each
# text: The document is a latent ... p(y
#
# slide: What REALM needs
# text: - Salient span ...
#
# slide: Our miniature REALM
# points: In our version one small ... The corpus is
# points: As in the paper, recall at 5
#
# slide: Does the retriever learn?
# figure: Recall at five
# text: The retriever improves with
# text: Unmodified MiniLM
# claims: realm-recall realm-warm
#
# slide: Question answering with REALM
# figure: Exact match on questions
# text: With the warm start alone, the model ...
# claims: realm-questions realm-closed
#
# slide: Retrieval-augmented generation
# figure: Exact match of Flan-T5-base
# text: In retrieval-augmented generation
# text: Our corpus is just
# claims: openbook openbook-gold
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: A lower perplexity need ...
#
# slide: Discussion
# text: 1. A person asks ...
