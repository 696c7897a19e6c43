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
# # Facts: LAMA and knowledge bases (Petroni et al. 2019)
#
# Ask BERT to complete "Dante was born in [MASK]" and it names a city. Nobody gave it a table of birthplaces. Could a
# language model serve as a knowledge base?
#
# **The papers' answer.** In part. [Petroni et al. (2019)](https://aclanthology.org/D19-1250/) built the LAMA probe, and
# found that BERT recalls almost a third of a large set of Wikidata facts, with no fine-tuning. Later papers qualified
# that figure. Some answers can be guessed from the surface form of a name, and many change when the prompt is
# paraphrased.
#
# **Our answer.** LAMA's published figures hold, nearly to the digit, on the three of its four parts that we can repeat.
# But they overstate what BERT knows. In over a third of the relations it loses to always predicting the most frequent
# object. Its score falls by nearly a third without helpful names, and two paraphrases of one prompt get different
# predictions about two times in five.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** 사전 학습된 언어 모델을 지식 베이스로 쓸 수 있을까요?
#
# **방법.** LAMA는 (주어, 관계, 목적어) 트리플을 빈칸 채우기 프롬프트로 바꾸고 상위 1개 정밀도(P@1)를 잽니다. 여기에
# 이름으로 추측할 수 있는 사실을 뺀 LAMA-UHN, 표현을 바꿔 묻는 ParaRel과 LPAQA, T5의 클로즈드북 질의응답을 더합니다.
#
# **결과.** LAMA의 T-REx, Google-RE, SQuAD 점수는 거의 그대로 재현됩니다. 그러나 이름이 답을 알려 주는 사실을 빼면
# 점수가 크게 떨어지고, 같은 사실도 표현을 바꾸면 예측이 자주 달라집니다. 여러 관계에서는 가장 흔한 답만 내는 기준선에도
# 못 미칩니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# The diagram follows one fact through the probe: from a triple, to a prompt with its object masked, to the model's
# ranking.
#
# <!-- diagram: lama -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores. Costly
# steps are cached on disk.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. `standard` scores all of T-REx, Google-RE and SQuAD,
#   and samples the rest. `full` scores everything.
# - `MODEL`: any masked or autoregressive language model, to put beside BERT in the section "Another model".

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]
MODEL = "openai-community/gpt2"  # @param {type: "string"}

# %% tags=["hide-cell"]
# @title Imports
import functools

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import bertprobe as bp
from bertprobe.data import lama, questions
from bertprobe.data.wikitext import read_plain_articles
from bertprobe.methods import consistency, facts
from bertprobe.methods.answering import match_and_f1
from bertprobe.methods.facts import ask, macro
from bertprobe.models.cache import cached, reused_steps
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below, within
from bertprobe.report.figures import PAPER_MARK, interval_rows, panels, shared_legend, show, show_table
from bertprobe.report.intervals import Estimate, percentage
from bertprobe.training.loop import Recipe, train
from bertprobe.training.text_to_text import TextToText

figures.use_style()

# %%
findings = Findings("facts", SCALE)
bert = findings.uses(bp.load("google-bert/bert-base-cased"))
vocabulary = lama.read_vocabulary()
print(bert, f"will choose among {len(vocabulary):,} words")


def sample(table, smoke, standard=None):
    """So many facts of each relation, or all of them."""
    size = findings.sized(smoke, standard, None)
    return table.sample(frac=1, random_state=0).groupby("relation").head(size or len(table)).sort_index()


def asked(table):
    """BERT's answers, for the facts whose answer is in the vocabulary."""
    answered = cached(ask)(bert, table, vocabulary).dropna(subset="rank")
    mismatched = answered.groupby("relation")["guess"].transform(
        lambda each: np.random.default_rng(0).permutation(each)
    )
    return answered.assign(right=answered["rank"] == 1, lucky=mismatched == answered["answer"])


@functools.cache
def trex():
    return asked(sample(lama.read_trex(), 4))


def whole(estimate, n):
    """A score on a whole benchmark has no sampling error."""
    return Estimate.exact(estimate.value, n)


# %% [markdown]
# ## Knowledge bases and cloze prompts
#
# **Run this section live.** It takes a few seconds.
#
# A **knowledge base** is a set of **triples**: subject, relation and object. To query a language model instead, we turn
# the relation into a **template**, such as `[X] was born in [Y] .`, and replace `[X]` by the subject and `[Y]` by
# `[MASK]`. The result is a **cloze prompt**. Here are the same queries put to both. The last two subjects are made up.
# The tables and figures call the object the "answer", and the model's top prediction its "guess".

# %%
table = lama.read_trex()
examples = table.groupby("relation").nth([1, 2]).query("relation in ['P19', 'P36', 'P103']")
invented = pd.DataFrame({"relation": ["P19", "P36"], "subject": ["Ottavio Brelnardi", "Upper Varnovia"]})
examples = pd.concat([examples, invented.merge(lama.read_relations()).assign(answer="(no entry)")], ignore_index=True)
answered = ask(bert, examples, vocabulary).assign(prompt=facts.cloze(examples))
show_table(answered[["prompt", "answer", "guess", "probability"]].set_axis(["prompt", "table", "BERT", "p"], axis=1), 2)

# %% [markdown]
# The knowledge base either answers or has no entry, and each triple can be read, traced and corrected. But someone had
# to build it, and it takes only the queries that its schema allows. The model learned from raw text and takes any
# wording. The model also *always* answers, with a word of the right type, whether or not the subject exists. Try a
# prompt of your own.

# %%
PROMPT = "The theory of relativity was developed by [MASK] ."  # @param {type: "string"}
show_table(bert.fill(PROMPT))

# %% [markdown] tags=["not-with-model"]
# ## The LAMA probe
#
# *This section takes about eight minutes.*
#
# **LAMA** (LAnguage Model Analysis) queries facts whose object is one token, and ranks only the vocabulary that all the
# paper's models share. Its largest part is **T-REx**, a set of Wikidata triples in 41 relations. **Precision at 1**
# (P@1) is the fraction of facts whose object is ranked first. It is **macro-averaged**: computed within each relation
# $r$, over its facts $F_r$, and then averaged over the relations $R$:
#
# $$\text{P@1} = \frac{1}{|R|} \sum_{r \in R} \frac{1}{|F_r|} \sum_{f \in F_r} [\text{rank}_f = 1]$$
#
# If BERT gets 9 of 10 capitals and 10 of 1,000 occupations, P@1 is the mean of 90% and 1%. P@10 counts an object
# anywhere in the top ten, and the **mean reciprocal rank** is the mean of 1 / rank.
#
# <!-- source: bertprobe.methods.facts.ask -->
#
# A score needs a baseline. The **frequency baseline** ("commonest answer") always predicts the relation's most frequent
# object. A second control gives BERT's prediction for a different subject of the same relation, which keeps its prior
# and removes its knowledge of the subject.
#
# **Claims.** On T-REx, P@1 is within 0.05 of the published figure. BERT minus each control is above 0. A claim is
# *reproduced* if its whole 95% interval obeys its rule, *differs* if none of it does, and is otherwise *inconclusive*.
# A score on a whole benchmark is exact; other intervals are over relations. The cards and figures write "A minus B" as
# "A less B".

# %%
found = trex()
scores = {
    "BERT": macro(found, found["right"]),
    "commonest answer": macro(found, facts.commonest_answer(found) == found["answer"]),
    "another subject": macro(found, found["lucky"]),
}
rows = {
    "P@1": (scores["BERT"].value, 31.10),
    "P@10": (macro(found, found["rank"] <= 10).value, 59.49),
    "mean reciprocal rank": (macro(found, 1 / found["rank"]).value, 40.27),
    "P@1, other true answers removed": (macro(found, found["filtered_rank"] == 1).value, np.nan),
}
print(f"{len(found):,} facts kept, {len(sample(lama.read_trex(), 4)) - len(found)} dropped as outside the vocabulary")
show_table(pd.DataFrame(rows, ["ours", "published"]).T, 2, index=True)

# %% tags=["hide-input"]
# @title Verdicts
LAMA = "Petroni et al. 2019, Table 2"
statement, source = "BERT recalls 31.1% of T-REx.", f"{LAMA}; to two decimals in Shin et al. 2020, Table 4"
exact = whole(scores["BERT"], len(found))
findings.claim("trex-p1", statement, "P@1", exact, within(0.05, of=31.10), source=source, published=31.10)
statements = {
    ("trex-p1-frequency", "commonest answer"): "BERT beats always giving the commonest answer.",
    ("trex-p1-subject", "another subject"): "BERT's answer depends on the subject.",
}
for (name, control), statement in statements.items():
    findings.claim(name, statement, "Points of P@1", scores["BERT"] - scores[control], above(0), source=LAMA)
is_held = found[found["probability"] > 0.5].groupby(["relation", "subject"])["right"].any()
false = (~is_held).groupby("relation")
statement = "Answers that BERT gives with a probability over one half, and that the table does not hold."
findings.claim(
    "trex-p1-confident", statement, "Percent", intervals.mean(100 * false.mean(), false.size()), source="our measure"
)

# %% [markdown]
# The paper says that it removes a subject's other valid objects from the ranking. Its released evaluation code does
# not. Our unfiltered score matches the published figure, so we infer that the figure is unfiltered too. The mean also
# hides great variation between relations. The paper groups them as one-to-one (1-1), many-to-one (N-1) and many-to-many
# (N-M).

# %% tags=["hide-input"]
# @title Figure and table
found = found.assign(baseline=facts.commonest_answer(found) == found["answer"])
by_relation = dict(sorted(found.groupby(["label", "type"]), key=lambda each: -each[1]["right"].mean()))
figure, (ax,) = panels(height=8)
figure.set_figwidth(8.4)
rows = {f"{label} ({kind})": percentage(rows["right"]) for (label, kind), rows in by_relation.items()}
interval_rows(ax, rows, markersize=4, label="BERT")
baselines = [100 * rows["baseline"].mean() for rows in by_relation.values()]
ax.plot(baselines, range(len(rows)), "x", label="commonest answer")
ax.set(xlabel="P@1 (%)", ylabel="Relation")
shared_legend(figure)
show(figure, "P@1 of BERT and of the commonest answer, for each of the 41 relations of T-REx.")

by_type = found.groupby(["type", "relation"])[["right", "baseline"]].mean().groupby("type").mean() * 100
by_type["paper (recalled, unverified)"] = [68.0, 32.4, 24.7]
show_table(by_type.rename(columns={"right": "BERT", "baseline": "commonest answer"}).reset_index(), 1)

# %% [markdown]
# BERT is best where a relation is one-to-one, or where the subject gives a hint. At the bottom it is far below the
# frequency baseline. Some of that is the template's fault: "[X] is [Y] citizen" calls for *a* or *French*, and the gold
# object is *France*. On these 41 relations BERT beats that baseline on average. The verdict is *inconclusive* only
# because its interval resamples relations: they differ so much that we cannot be sure it would on others.
#
# LAMA has three more parts. **Google-RE** holds places and dates of birth and death. **SQuAD** has questions rewritten
# as cloze prompts. **ConceptNet** holds common sense, such as what a thing is for. LAMA asked each of those facts in a
# sentence of its own, which we do not have. We use one template for each relation, so our figure is **not comparable**.
#
# **Claims.** P@1 on Google-RE and on SQuAD is within 0.5 of the published figure.

# %%
parts = {
    "googlere": ("Google-RE", sample(lama.read_google_re(), 8), 9.8),
    "squad": ("SQuAD", sample(lama.read_squad_cloze(), 8), 14.1),
    "conceptnet": ("ConceptNet", sample(lama.read_conceptnet(), 2, 150), None),
}
rows = []
for label, table, _ in parts.values():
    answered = asked(table)
    baseline = macro(answered, facts.commonest_answer(answered) == answered["answer"]).value
    rows.append([label, len(answered), len(table) - len(answered), macro(answered, answered["right"]).value, baseline])
show_table(pd.DataFrame(rows, columns=["part", "kept", "outside the vocabulary", "P@1", "commonest answer"]), 1)

# %% tags=["hide-input"]
# @title Verdicts
for name, (label, table, published) in parts.items():
    answered = asked(table)
    score = macro(answered, answered["right"])
    if published is None:
        findings.claim(name, f"BERT on {label}, with templates only.", "P@1", score, source="our templates")
    else:
        statement, rule = f"BERT recalls {published}% of {label}.", within(0.5, of=published)
        findings.claim(name, statement, "P@1", whole(score, len(answered)), rule, source=LAMA, published=published)

# %% [markdown] tags=["not-with-model"]
# ## LAMA-UHN: guessing from the name
#
# *This section takes about three minutes after LAMA.*
#
# You need not have heard of Jean Marais to guess his native language, or know anything about the Fiat Multipla to say
# who makes it. [Poerner et al. (2020)](https://aclanthology.org/2020.findings-emnlp.71/) removed such facts, to leave
# those with **unhelpful names** (UHN). The first filter drops a fact if the object is a substring of the subject. The
# second asks BERT about each part of a person's name alone:

# %%
NAMES = "Jean Marais Giovanni Kim Petrov"  # @param {type: "string"}
prompts = {(name, noun): facts.name_prompt(name, noun) for name in NAMES.split() for noun in ("language", "country")}
guesses = bert.fill(prompts.values(), top_k=3).groupby("prompt")["word"].agg(", ".join)
print(facts.name_prompt("Jean", "language"))
show_table(pd.Series(prompts).map(guesses).unstack().reset_index(names="name"))

# %% [markdown]
# <!-- source: bertprobe.methods.facts.guessed_from_name -->
#
# The second filter drops facts *because* BERT guesses them, so it lowers BERT's score almost by design. The first uses
# no model, and we test it against removing just as many facts from each relation at random.
#
# **Claims.** Our filters and the authors' stored subset agree on more than 99% of the facts about people. After both
# filters, P@1 is within 0.5 of the published figure, on T-REx and on Google-RE. On T-REx, P@1 after the first filter
# minus that after random removal is below 0.


# %%
def filtered(answered):
    spelled = facts.spelled_in_subject(answered)
    guessed = cached(facts.guessed_from_name)(bert, answered.loc[~spelled, ["relation", "subject", "answer"]])
    table = answered.assign(spelled=spelled, kept=~guessed.reindex(answered.index, fill_value=True))
    shuffled = table.groupby("relation")["spelled"].transform(lambda each: np.random.default_rng(0).permutation(each))
    return table.assign(random=shuffled)


def stages(table):
    kept = {"all facts": table["right"] | True, "first filter": ~table["spelled"]}
    kept |= {"as many removed at random": ~table["random"], "both filters": table["kept"]}
    return {name: macro(table, table["right"].where(rows)) for name, rows in kept.items()}


uhn = {"T-REx": filtered(trex()), "Google-RE": filtered(asked(sample(lama.read_google_re(), 8)))}
scores = {name: stages(table) for name, table in uhn.items()}
print(", ".join(f"{name}: {table['kept'].sum():,} of {len(table):,} facts kept" for name, table in uhn.items()))

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=2.4)
interval_rows(ax, scores["T-REx"], label="ours")
ax.plot([31.1, 21.8], [0, 3], **PAPER_MARK)
ax.set(xlabel="P@1 on T-REx (%)", ylabel="Facts", xlim=(0, None))
shared_legend(figure)
show(figure, "P@1 on T-REx before and after each filter, and after removing as many facts at random.")

stored, UHN = lama.read_uhn().assign(theirs=True), "Poerner et al. 2020"
people = uhn["T-REx"].query("relation in @stored.relation").merge(stored, how="left")
agreement = whole(percentage(people["kept"] == people["theirs"].notna()), len(people))
findings.claim("uhn-filters", "Our filters keep the authors' facts.", "Percent alike", agreement, above(99), source=UHN)
for name, label, published in [("uhn-trex", "T-REx", 21.8), ("uhn-googlere", "Google-RE", 4.7)]:
    score, rule = whole(scores[label]["both filters"], uhn[label]["kept"].sum()), within(0.5, of=published)
    statement = f"With unhelpful names, BERT recalls {published}% of {label}."
    findings.claim(name, statement, "P@1", score, rule, source=f"{UHN}, as in Wang et al. 2021", published=published)
drop = scores["T-REx"]["first filter"] - scores["T-REx"]["as many removed at random"]
findings.claim("uhn-drop", "Subjects that spell the answer inflate the score.", "Points", drop, below(0), source=UHN)

# %% [markdown]
# Our filters keep exactly the authors' facts, and the score falls as they said. Most of the fall comes from the first
# filter, so a good part of LAMA can be answered by copying from the prompt. On Google-RE, what is left is about what
# the frequency baseline scores on the whole set.

# %% [markdown] tags=["not-with-model"]
# ## Long-tail facts, and recent ones
#
# *This section takes a few seconds after LAMA.*
#
# A model can only know what its pre-training corpus says, and it should know best what is said most often, as
# [Kandpal et al. (2023)](https://arxiv.org/abs/2211.08411) found for large models. We do not have BERT's corpus. **Our
# proxy** for frequency is the number of times that a subject or an object occurs in the million words of WikiText that
# we hold, which also come from Wikipedia. It is coarse: most subjects never occur.
#
# Some relations have both famous subjects and easy objects, so we compare facts *within* a relation. We also leave out
# those whose subject contains the object. And a model that merely preferred frequent words would seem to know frequent
# objects. So we subtract from BERT's P@1 that of its prediction for another subject, and call the rest **earned** P@1.
#
# **Claims.** Earned P@1 for subjects that occur, minus that for the rest, is above 0. So it is for objects that occur
# at least ten times. Each is a mean over the relations with at least ten facts in both groups.

# %%
text = [article for split in ("train", "valid", "test") for article in read_plain_articles(split)]
found = trex()[~facts.spelled_in_subject(trex())]
split_words = CountVectorizer(lowercase=False, token_pattern=r"\w+").build_analyzer()
for column in ("subject", "answer"):
    names = found[column].map(lambda name: " ".join(split_words(name)))
    counter = CountVectorizer(vocabulary=set(names), ngram_range=(1, 5), lowercase=False, token_pattern=r"\w+")
    counts = counter.transform([" ".join(text)]).toarray()[0]
    found = found.assign(**{f"{column} count": counts[names.map(counter.vocabulary_)]})

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, axes = panels(2, sharey=True)
earned = found["right"].astype(float) - found["lucky"]
gain = earned - earned.groupby(found["relation"]).transform("mean")
for ax, column in zip(axes, ("subject", "answer"), strict=True):
    bins = pd.cut(found[f"{column} count"], [-1, 0, 9, 99, np.inf], labels=["0", "1–9", "10–99", "100+"])
    by_bin = gain.groupby([found["relation"], bins], observed=False).agg(["mean", "size"]).unstack()
    curve = Estimate.stack(
        [intervals.mean(100 * by_bin["mean", name], by_bin["size", name]) for name in bins.cat.categories]
    )
    figures.layer_curve(ax, curve)
    ax.set(xticks=range(4), xticklabels=bins.cat.categories, xlabel=f"Times that the {column} occurs")
axes[0].set_ylabel("Earned P@1 less the relation's")
show(figure, "P@1, relative to each relation's own, against how often the subject and the answer occur in WikiText.")

for column, least in {"subject": 1, "answer": 10}.items():
    is_common = pd.Categorical(found[f"{column} count"] >= least, [False, True])
    sides = earned.groupby([found["relation"], is_common], observed=False).agg(["mean", "size"]).unstack()
    means = sides["mean"][sides["size"].min(axis=1) >= 10]
    statement, lead = (
        f"Facts with a common {column} are recalled better.",
        intervals.mean(100 * (means[True] - means[False])),
    )
    findings.claim(
        f"rare-{column}", statement, "Points of P@1", lead, above(0), source="Kandpal et al. 2023", kind="scaled"
    )

# %% [markdown]
# Frequent objects are recalled better, even after we allow for lucky guesses. Subjects that occur at all do a little
# better too, but there the curve does not go on rising. Our proxy is poor for subjects: the most frequent are often
# ordinary words that happen to be the title of something.
#
# BERT's corpus ends in 2018. These few model-written prompts each ask about an earlier year and a later one.

# %%
events = [
    ("The [X] FIFA World Cup was won by [Y] .", "2010", "Spain", "2022", "Argentina"),
    ("The [X] FIFA Women's World Cup was won by [Y] .", "2011", "Japan", "2023", "Spain"),
    ("The [X] Cricket World Cup was won by [Y] .", "2011", "India", "2019", "England"),
    ("The Eurovision Song Contest [X] was won by [Y] .", "2012", "Sweden", "2022", "Ukraine"),
    ("In [X], [Y] was elected President of the United States .", "1980", "Reagan", "2024", "Trump"),
    ("In [X], [Y] joined NATO .", "1982", "Spain", "2023", "Finland"),
]
rows = [(template, *pair) for template, *both in events for pair in (both[:2], both[2:])]
dated = pd.DataFrame(rows, columns=["template", "subject", "answer"]).assign(relation=lambda rows: rows["template"])
dated = ask(bert, dated, list(dict.fromkeys([*vocabulary, *dated["answer"]]))).assign(prompt=facts.cloze(dated))
show_table(dated[["prompt", "answer", "guess", "probability"]], 2)

# %% tags=["hide-input"]
# @title Measurement
later, statement = percentage(dated["rank"][1::2] == 1), "Six facts from after BERT was trained."
findings.claim("rare-later", statement, "P@1", later, source="our prompts")

# %% [markdown]
# Six pairs prove nothing, and a later fact can be guessed by luck. But look at the probabilities. Nothing in them tells
# you which year BERT could have read about.

# %% [markdown] tags=["not-with-model"]
# ## Prompt sensitivity: ParaRel and LPAQA
#
# *This section takes about six minutes.*
#
# A knowledge base gives one answer however you ask. [Elazar et al. (2021)](https://aclanthology.org/2021.tacl-1.60/)
# wrote **ParaRel**, a set of paraphrased templates for each relation, and restricted the candidates to that relation's
# objects.

# %%
pararel, paraphrases = lama.read_pararel()
answers = pararel.groupby("relation")["answer"].agg(lambda words: sorted(set(words)))
one_fact = consistency.paraphrased(pararel.query("relation == 'P19'")[1:2], paraphrases)[:6]
answered = consistency.ask_among_answers(bert, one_fact, answers)
show_table(answered.assign(prompt=facts.cloze(answered))[["prompt", "answer", "guess"]])

# %% [markdown]
# **Consistency** is the fraction of pairs of paraphrases that get the same prediction, correct or not. Three
# predictions *A*, *A* and *B* make three pairs, of which one agrees. A model that always says the same thing is
# perfectly consistent, so we also give **consistent accuracy**, the fraction of facts that are correct under *every*
# paraphrase. Plain accuracy uses only each relation's first template.
#
# <!-- source: bertprobe.methods.consistency.consistency -->
#
# **Claims.** Accuracy and consistency are each within 3 points of the published figure. These intervals are over the
# facts that we sample, with the relations fixed, as the published figures are for those very relations.

# %%
chosen = consistency.paraphrased(sample(pararel, 1, 60), paraphrases)
answered = cached(consistency.ask_among_answers)(bert, chosen, answers)
constant = chosen.assign(guess=chosen["relation"].map(pararel.groupby("relation")["answer"].agg(lambda a: a.mode()[0])))


def by_fact(table):
    """Each measure as a mean over the relations, with the facts of each resampled."""
    each = consistency.consistency(table.assign(relation=table["fact"])) * 100
    groups = enumerate(each.groupby(table.groupby("fact")["relation"].first()))
    return Estimate.stack([intervals.mean(rows, seed=seed) for seed, (_, rows) in groups]).apply(lambda v: v.mean(0))


measures = {"BERT": by_fact(answered), "commonest answer": by_fact(constant)}

# %% tags=["hide-input"]
# @title Figure and verdicts
names = ["accuracy", "consistency", "consistent accuracy"]
figure, (ax,) = panels(height=2.3)
for (label, each), shift, marker in zip(measures.items(), (-0.12, 0.12), "os", strict=True):
    interval_rows(ax, {name: each[at] for at, name in enumerate(names)}, shift, marker=marker, label=label)
ax.plot([45.8, 58.5], [-0.12, 0.88], **PAPER_MARK)
ax.set(xlabel="Percent", ylabel="Measure", xlim=(0, 103))
shared_legend(figure)
show(figure, "Accuracy, consistency and consistent accuracy on ParaRel, for BERT and for a constant answer.")

statements = ["BERT gets 45.8% of ParaRel's facts.", "BERT agrees with itself on only 58.5% of pairs of paraphrases."]
for at, published in enumerate([45.8, 58.5]):
    name, rule = names[at], within(3, of=published)
    about = {"source": "Elazar et al. 2021", "kind": findings.sized("scaled", "scaled", "replication")}
    findings.claim(
        f"pararel-{name}", statements[at], name.title(), measures["BERT"][at], rule, **about, published=published
    )

# %% [markdown]
# Both figures are close to the published ones, though our sample is too small to decide the rule for accuracy. By
# consistent accuracy, BERT is only a little ahead of the frequency baseline.
#
# If wording matters so much, LAMA's score is only a lower bound.
# [Jiang et al. (2020)](https://aclanthology.org/2020.tacl-1.28/) made many more templates (**LPAQA**), by paraphrase
# and by mining Wikipedia. On separate training facts they chose the best single one. They also learned a weight $w_t$
# for each mined template $t$, to join them in an **ensemble** that scores each candidate object $y$ for a subject $x$:
#
# $$\text{score}(y) = \sum_t w_t \log p(y \mid x, t)$$
#
# We use their templates and weights. At `standard` we keep the five heaviest mined templates of each relation.
#
# **Claims.** P@1 with the best single template minus P@1 with LAMA's is above 0, and so is the weighted ensemble's
# minus that of its heaviest template alone.

# %%
chosen, templates = sample(lama.read_trex(), 1, 50), lama.read_lpaqa()
mined = templates.query("kind == 'mined'").sort_values("weight", ascending=False, kind="stable")
mined = mined.groupby("relation").head(findings.sized(2, 5, 100)).assign(equal=1.0)
best = chosen.drop(columns="template").merge(templates.query("kind == 'best'")[["relation", "template"]])
mined["heaviest"] = 1.0 * ~mined["relation"].duplicated()
combined = cached(facts.ensemble_guesses)(bert, chosen, mined, ["heaviest", "equal", "weight"], vocabulary)
scores = {name: macro(table, asked(table)["right"]) for name, table in {"LAMA's": chosen, "best single": best}.items()}
scores["heaviest mined"] = macro(chosen, combined["heaviest"] == chosen["answer"])
scores["ensemble, equal weights"] = macro(chosen, combined["equal"] == chosen["answer"])
scores["ensemble, learned weights"] = macro(chosen, combined["weight"] == chosen["answer"])
show_table(mined.query("relation == 'P19'")[["template", "weight"]])

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=2.4)
interval_rows(ax, scores, label="ours, on a sample")
ax.plot([31.1, 34.1, 39.6], [0, 1, 4], **PAPER_MARK)
ax.set(xlabel="P@1 on T-REx (%)", ylabel="Template", xlim=(0, None))
shared_legend(figure)
show(figure, "P@1 with LAMA's template, two of LPAQA's templates, and two ensembles.")

original, single, heaviest, _, weighted = scores.values()
gains = {
    "lpaqa-single": ("A template chosen on training facts beats LAMA's.", single - original),
    "lpaqa-ensemble": ("A weighted ensemble beats its heaviest template.", weighted - heaviest),
}
for name, (statement, gain) in gains.items():
    findings.claim(name, statement, "Points of P@1", gain, above(0), source="Jiang et al. 2020", kind="scaled")

# %% [markdown]
# The ensemble helps, and the learned weights matter. The best single template gains about what the paper says, but the
# gain differs so much between relations that its interval includes 0, and the verdict is *inconclusive*. Look at the
# mined templates for *born in*, though. One of the heaviest is *died in*. So the ensemble may partly have learned that
# people tend to die where they were born.

# %% [markdown] tags=["not-with-model"]
# ## Closed-book question answering
#
# *This section takes about six minutes.*
#
# `[MASK]` stands for only one token. **T5** is an encoder-decoder that generates whole answers, so
# [Roberts et al. (2020)](https://aclanthology.org/2020.emnlp-main.437/) fine-tuned it on real questions with no passage
# to read. This is **closed-book** question answering. Whatever it gets right must come from its parameters, and larger
# models got more. An answer is an **exact match** if it equals a reference answer, apart from case, punctuation and
# articles.
#
# We fine-tune the smallest T5 on WebQuestions. Its control gives each question the answer that it generated for
# another. [Lewis et al. (2021)](https://aclanthology.org/2021.eacl-main.86/) warned that such models mostly repeat
# answers from fine-tuning, so we also split the test questions by that. To compare sizes we take two released Flan-T5
# checkpoints, on Natural Questions. They were instruction-tuned on many tasks, probably this one too, so that is not
# the paper's setting.
#
# **Claims.** These differences in exact match are above 0: T5 minus its control; questions with an answer seen in
# fine-tuning minus the rest, each net of that control; Flan-T5-base minus Flan-T5-small.


# %%
def fine_tuned_answers(t5, taught, test, recipe):
    train(t5, t5.examples("question: " + taught["question"], [each[0] for each in taught["answers"]]), recipe)
    return t5.write("question: " + test["question"])


taught, test = (questions.read_web_questions(split)[: findings.sized(24, None, None)] for split in ("train", "test"))
recipe = Recipe(1e-3, findings.sized(1, 3, 20), 64)
written = cached(fine_tuned_answers)(findings.uses(TextToText("google-t5/t5-small")), taught, test, recipe)
test = test.assign(written=written, right=match_and_f1(written, test)[:, 0])
show_table(test.assign(answer=[each[0] for each in test["answers"]])[["question", "answer", "written"]][:6])

# %%
natural = questions.read_natural_questions().sample(frac=1, random_state=0)[: findings.sized(8, 1_000, None)]
flan = {}
for size in ("small", "base"):
    written = cached(findings.uses(TextToText(f"google/flan-t5-{size}")).write)(
        "Answer the question: " + natural["question"] + "?"
    )
    flan[f"Flan-T5-{size}"] = percentage(match_and_f1(written, natural)[:, 0])

# %% tags=["hide-input"]
# @title Figure and verdicts
known = {each[0] for each in taught["answers"]}
is_seen = test["answers"].map(lambda accepted: not known.isdisjoint(accepted))
lucky = pd.Series(match_and_f1(np.random.default_rng(0).permutation(test["written"]), test)[:, 0])
rows = {
    "all questions": percentage(test["right"]),
    "control": percentage(lucky),
    "answer seen in tuning": percentage(test["right"].where(is_seen)),
    "answer not seen": percentage(test["right"].where(~is_seen)),
}
figure, axes = panels(2, height=2.4, sharex=True)
panel_contents = [("T5-small on WebQuestions", rows, 29.1), ("Natural Questions", flan, 27.0)]
for ax, (title, estimates, published) in zip(axes, panel_contents, strict=True):
    interval_rows(ax, estimates)
    ax.axvline(published, **figures.PUBLISHED, label="published, for a fine-tuned T5-base")
    ax.set(title=title, xlabel="Exact match (%)")
shared_legend(figure)
show(figure, "Closed-book exact match of T5-small on WebQuestions, and of two Flan-T5s on Natural Questions.")

(everything, control, *_), (small, base) = rows.values(), flan.values()
seen, unseen = (intervals.mean(100 * (test["right"] - lucky).where(side)) for side in (is_seen, ~is_seen))
for name, statement, lead, source in [
    ("closedbook", "T5 answers questions with no passage.", everything - control, "Roberts et al. 2020"),
    ("closedbook-seen", "It does better on answers seen in fine-tuning.", seen - unseen, "Lewis et al. 2021"),
    ("closedbook-size", "A larger model answers more.", base - small, "Roberts et al. 2020"),
]:
    findings.claim(name, statement, "Points of exact match", lead, above(0), source=source, kind="scaled")

# %% [markdown]
# Even the smallest T5 answers some questions from its parameters, and the larger Flan-T5 answers more. But nearly all
# of T5's correct answers are ones that it saw in fine-tuning. When it does not know, it generates a plausible answer of
# the right type. The retrieval chapter gives a model a passage to read.

# %% [markdown]
# ## Another model
#
# *This section takes about a minute.*
#
# Two models can be compared only on facts that both can answer. So we keep the words that are one token for both, and
# the facts that have such an object. An autoregressive model sees only the text before `[Y]`. That is a handicap: it
# cannot know that the sentence ends one word later, and "was born in" may well go on with a year.

# %%
other = findings.uses(bp.load(MODEL))
shared = facts.single_tokens(other, vocabulary)
chosen = sample(lama.read_trex(), 2, 100)
both = chosen[chosen["answer"].isin(shared)]
print(f"{len(shared):,} shared words; {len(both):,} facts kept, {len(chosen) - len(both):,} dropped as outside them")
ranks = {"BERT": cached(ask)(bert, both, shared)["rank"], other.name: cached(ask)(other, both, shared)["rank"]}

# %% tags=["hide-input"]
# @title Figure and measurement
figure, (ax,) = panels(height=1.9)
for top, shift, marker in [(1, -0.12, "o"), (10, 0.12, "s")]:
    rows = {name: macro(both, rank <= top) for name, rank in ranks.items()}
    interval_rows(ax, rows, shift, marker=marker, label=f"P@{top}")
ax.set(xlabel="Percent of T-REx", ylabel="Model", xlim=(0, None))
shared_legend(figure)
show(figure, "P@1 and P@10 of BERT and of the other model, on the facts that both can answer.")

lead = macro(both, ranks[other.name] == 1) - macro(both, ranks["BERT"] == 1)
findings.claim("other-model", f"{other.name} less BERT, on T-REx.", "Points of P@1", lead, source="our comparison")

# %% [markdown]
# ## Critiques and questions
#
# LAMA holds only objects of one token, and in many relations a few objects cover most facts. Templates that are tuned
# on training facts can learn those few: [Zhong et al. (2021)](https://aclanthology.org/2021.naacl-main.398/) got
# "facts" even out of an untrained model in that way. So a higher score need not mean more knowledge. And a knowledge
# base has omissions and errors too. Some of the answers that we count as false are true.
#
# **Where we depart from the papers.** ConceptNet has templates in place of sentences. Three of SQuAD's statements have
# a second mask, which we fill with "something". At `standard`, ParaRel and LPAQA are sampled, and the ensemble is cut
# to five templates; the paper's best one also uses LAMA's template. ParaRel's consistency is averaged by fact, where
# the authors pool the pairs of a relation. T5 is the smallest, and is fine-tuned briefly, with one seed and a learning
# rate fixed in advance.
#
# **For a group.**
#
# 1. If you guess that Jean Marais spoke French, and he did, did you know it? What would a test of knowing need?
# 2. The second UHN filter uses the very model that it then scores. Which way does that bias the drop? Is the subset
#    fair to another model?
# 3. A hospital wants to look up drug doses. List what a knowledge base gives it that a model does not, and the reverse.
# 4. Which would you rather have: higher accuracy, or higher consistency?

# %% [markdown]
# ## Exercises
#
# **1. Negation.** If BERT knows where the Louvre is, it knows where the Louvre is not. Add "not" to some prompts, and
# see whether the answer moves.

# %% tags=["solution"]
# @title Solution
prompts = [
    f"{start} {word}{end} [MASK] ."
    for start, end in [("The Louvre is", "in"), ("A robin is", "a")]
    for word in ("", "not ")
]
show_table(bert.fill(prompts, top_k=1))

# %% [markdown]
# **2. Can BERT tell when it does not know?** Take some capitals, and answer only when the top prediction has a
# probability above a threshold. How do precision and the fraction of questions answered change?

# %% tags=["solution"]
# @title Solution
capitals = asked(sample(lama.read_trex().query("relation == 'P36'"), 20, 300))
for bar in (0, 0.25, 0.5, 0.75):
    kept = capitals["probability"] > bar
    print(f"above {bar}: answers {kept.mean():.0%}, and {capitals['right'][kept].mean():.0%} of those are right")

# %% [markdown]
# **3. The full stop.** Score the same capitals with no full stop after `[MASK]`. What does BERT predict?

# %% tags=["solution"]
# @title Solution
unfinished = capitals.assign(template=capitals["template"].str.rstrip(" ."))
print(bert.fill(facts.cloze(unfinished), top_k=1)["word"].value_counts()[:3].to_dict())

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
# slide: A fact as a cloze prompt
# diagram: lama
# text: A knowledge base is a set ... The result is
#
# slide: A knowledge base beside BERT
# table: prompt table BERT
# text: The last two subjects
# text: The model also always
#
# slide: The LAMA probe
# text: LAMA (LAnguage ... \text{P@1}
# claims: trex-p1
#
# slide: Precision by relation
# figure: P@1 of BERT and of the commonest
# text: A score needs a baseline ... The frequency baseline
# text: On these 41 relations ...
# claims: trex-p1-frequency
#
# slide: LAMA-UHN: guessing from the name
# table: name country language
# text: You need not have ... The second asks
#
# slide: Without helpful names
# figure: P@1 on T-REx before
# text: Most of the fall comes
# claims: uhn-trex uhn-drop
#
# slide: Long-tail facts
# figure: P@1, relative to
# text: Our proxy for frequency
# text: And a model that merely ... So we subtract from
# claims: rare-subject rare-answer
#
# slide: ParaRel: one fact, many prompts
# table: prompt answer guess Paul
# text: A knowledge base gives one ...
#
# slide: Consistency
# figure: Accuracy, consistency
# text: Consistency is the fraction
# text: A model that always says
# claims: pararel-consistency
#
# slide: LPAQA: better templates
# figure: P@1 with LAMA's template
# text: If wording matters ... Jiang et al
# claims: lpaqa-single lpaqa-ensemble
#
# slide: Closed-book question answering
# figure: Closed-book exact match
# text: Even the smallest T5 ... But nearly all
# claims: closedbook closedbook-seen
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: LAMA holds only ...
#
# slide: Discussion
# text: 1. If you guess that ...
