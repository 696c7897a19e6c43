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
# # GPT: from fine-tuning to in-context learning (Radford et al., Brown et al. 2020)
#
# BERT is bidirectional. GPT is **autoregressive**: a **decoder** whose causal mask lets each token attend only to
# earlier ones. That sounds like a handicap. Why, then, did the future belong to GPT?
#
# **The papers' answer.** Because a model that continues text can be given a task in that text, its **prompt**. GPT-1
# ([Radford et al. 2018](https://cdn.openai.com/research-covers/language-unsupervised/language_understanding_paper.pdf))
# was fine-tuned for each task, as BERT was. GPT-2
# ([Radford et al. 2019](https://cdn.openai.com/better-language-models/language_models_are_unsupervised_multitask_learners.pdf))
# did some tasks **zero-shot**, with no training on them. GPT-3 ([Brown et al. 2020](https://arxiv.org/abs/2005.14165))
# learned new ones **in context**, from a few examples in its prompt.
#
# **Our answer.** GPT-2's scores match third-party measurements to the last digit, and are near the paper's own without
# matching them. At this size, prompting is fragile: our one prompt that names the task does worse than no prompt at
# all. Examples raise the probability of the correct answer, mostly by showing its format. The skills that made GPT-3
# famous are barely there in models a thousand times smaller.
#
# <details><summary>한국어 요약 (Korean summary, model-written)</summary>
#
# **질문.** 자기회귀 언어 모델은 미세 조정 없이 프롬프트만으로 무엇을 할 수 있을까요?
#
# **방법.** GPT-1을 미세 조정하고, GPT-2를 LAMBADA와 WikiText에서 제로샷으로 평가합니다. GPT-3의 퓨샷 과제를 작은 모델에
# 주고 레이블을 섞은 예시와 비교하며, 희소 어텐션 패턴도 적용해 봅니다.
#
# **결과.** GPT-2의 점수는 제3자의 측정값과 일치하고, 논문의 값과는 조금 다릅니다. LAMBADA 정확도는 마지막 서브워드만
# 채점하느냐 단어 전체를 채점하느냐에 따라 크게 달라집니다. 작은 모델에서 문맥 내 학습으로 얻는 로그 확률의 이득은
# 대부분 답의 형식을 보여 주는 데서 나옵니다.
#
# *이 요약은 언어 모델이 작성했으며, 한국어 화자의 검수를 거치지 않았습니다.*
#
# </details>
#
# In the diagram, compare BERT with GPT, where "bank" can use only itself and the tokens before it.
#
# <!-- diagram: bert-gpt-elmo -->
#
# <!-- summary -->

# %% [markdown]
# ## Set-up
#
# Run the cells of this section, and then any other section on its own. Each states its time on two CPU cores that have
# bfloat16. Costly steps are cached on disk.
#
# - `SCALE`: `smoke` runs every cell on a small sample of the data. `standard` scores all of LAMBADA and WikiText, and
#   samples the rest. `full` fine-tunes on all of SST-2, and asks ten times as many few-shot questions.
# - `MODEL`: an autoregressive model to replace GPT-2. Our models have a thousandth of GPT-3's parameters, and some
#   effects need a larger one.

# %% tags=["parameters"]
SCALE = "standard"  # @param ["smoke", "standard", "full"]
MODEL = ""  # @param {type: "string"}

# %% tags=["hide-cell"]
# @title Imports
import numpy as np
import pandas as pd

import bertprobe as bp
from bertprobe.data.glue import CLASSES, read_glue
from bertprobe.data.prompts import read_lambada, read_puzzles
from bertprobe.data.wikitext import read_plain_articles, read_raw_test
from bertprobe.errors import InputError
from bertprobe.methods import facts, sparse
from bertprobe.methods.classification import decisions
from bertprobe.methods.generative_tuning import GenerativeClassifier, framed_examples
from bertprobe.methods.prompting import choose, complete, with_demonstrations
from bertprobe.models.cache import cached, reused_steps
from bertprobe.models.continuing import score_endings, token_ids, windows
from bertprobe.report import figures, intervals
from bertprobe.report.claims import Findings, above, below, within
from bertprobe.report.figures import PAPER_MARK, interval_rows, panels, shared_legend, show, show_table
from bertprobe.report.intervals import Estimate, percentage
from bertprobe.training.loop import Recipe, predict, seeded, train

figures.use_style()

# %%
findings = Findings("gpt", SCALE, as_published=not MODEL)
model = findings.uses(bp.load(MODEL or "openai-community/gpt2"))
if not model.is_decoder:
    raise InputError(f"{MODEL} does not read left to right. Choose a decoder, such as HuggingFaceTB/SmolLM2-135M.")
NAME, GPT1, GPT2, GPT3 = model.name.split("/")[-1], "Radford et al. 2018", "Radford et al. 2019", "Brown et al. 2020"
reviews = read_glue("sst2", "dev").sample(frac=1, random_state=0)[: findings.sized(8, None, None)]
print(model)

# %% tags=["hide-cell"]
# @title Helpers


def claim(id, statement, measure, estimate, source, rule=None):
    findings.claim(id, statement, measure, estimate, rule or above(0), source=source, kind="scaled")


def replicate(id, statement, measure, value, n, source, published):
    """A score on a whole benchmark. Another model has no published figure to match."""
    rule, published = (None, None) if MODEL else (within(0.3, of=published), published)
    findings.claim(id, statement, measure, Estimate.exact(value, n), rule, source=source, published=published)


def sentiment(table, frame):
    """Reviews as a task whose completion is "positive" or "negative"."""
    contexts = [frame.format(text.strip()) for text in table["first"]]
    return pd.DataFrame({"context": contexts, "completion": [f" {CLASSES['sst2'][label]}" for label in table["label"]]})


# %% [markdown]
# ## Masked and autoregressive language models
#
# **Run this section live.** It takes about half a minute.
#
# A masked language model learns $p(w_i \mid \text{all the other tokens})$. An autoregressive, or left-to-right, one
# learns $p(w_i \mid w_1 \dots w_{i-1})$. The first has more context. But by the chain rule, the second's predictions
# multiply into the probability of the whole text:
#
# $$p(w_1 \dots w_n) = \prod_i p(w_i \mid w_1 \dots w_{i-1})$$
#
# So it can *generate* text. It also gets a training signal from every token, where BERT gets one from 15% of them.

# %%
PROMPT = "She put the [MASK] in the oven and waited for it to rise."  # @param {type: "string"}
bert = findings.uses(bp.load("google-bert/bert-base-cased"))
both = {"BERT": bert, NAME: model}
show_table(pd.DataFrame({name: each.fill(PROMPT)["word"] for name, each in both.items()}))

# %% [markdown]
# We mask one word at a time (the "gap" in the figure) in sentences from Wikipedia, and keep the words that are one
# token for both models. The two differ in more than their objectives: for one thing, BERT was trained on Wikipedia and
# GPT-2 was not. So the control is the **last word** of each sentence, where BERT has nothing more to see than the full
# stop.
#
# **Claims.** Inside a sentence, BERT's accuracy minus the autoregressive model's is above 0. That lead, minus the lead
# at the last word, is above 0. A claim is *reproduced* if its whole 95% interval obeys its rule, *differs* if none of
# it does, and is otherwise *inconclusive*. Intervals are over articles. The cards write "A minus B" as "A less B".

# %%
articles, rows = read_plain_articles("test")[: findings.sized(2, None, None)], []
for article, text in enumerate(articles):
    sentences = [words for words in (f"{each} .".split() for each in text.split(". ")) if 12 <= len(words) <= 22]
    for words in sentences[: findings.sized(1, 4, 20)]:
        places = {"third word": 2, "middle": len(words) // 2, "last word": len(words) - 2}
        rows += [
            (article, place, words[at], " ".join([*words[:at], "[MASK]", *words[at + 1 :]]))
            for place, at in places.items()
        ]
gaps = pd.DataFrame(rows, columns=["article", "place", "word", "prompt"])
usable = facts.single_tokens(
    model, facts.single_tokens(bert, sorted({word for word in gaps["word"] if word.isalpha()}))
)
is_usable = gaps["word"].isin(usable)
print(f"{is_usable.sum()} gaps kept, {(~is_usable).sum()} dropped as not one token for both models")
gaps = gaps[is_usable]
hits = {
    name: cached(each.fill)(list(gaps["prompt"]), 1)["word"].to_numpy() == gaps["word"] for name, each in both.items()
}


# %% tags=["hide-input"]
# @title Figure and verdicts
def by_article(values, kept):
    groups = (100.0 * values).where(kept).groupby(gaps["article"])
    return intervals.mean(groups.mean(), groups.count())


figure, (ax,) = panels()
for (name, right), marker in zip(hits.items(), "os", strict=True):
    by_place = Estimate.stack([by_article(right, gaps["place"] == place) for place in places])
    figures.curve(ax, list(places), by_place, marker=marker, label=name)
ax.set(xlabel="Place of the gap in the sentence", ylabel="Words guessed (%)", ylim=(0, None))
shared_legend(figure)
show(figure, "The share of hidden words guessed by each model, at the third word, the middle and the last word.")

lead, is_last = hits["BERT"].astype(float) - hits[NAME], gaps["place"] == "last word"
inside, at_end = by_article(lead, ~is_last), by_article(lead, is_last)
claim("direction", "A masked model fills a gap better.", "Points of accuracy", inside, "Devlin et al. 2019")
claim(
    "direction-right",
    "That is because it sees the right side.",
    "Lead inside, less at the end",
    inside - at_end,
    "our control",
)
both.clear()  # to free BERT's memory
bert = None

# %% [markdown]
# BERT is far better at this cloze task, and about half of its lead goes when there is no right context. The rest has
# other causes: BERT has read Wikipedia, and even a full stop tells it that the sentence ends here. The comparison is
# ours: Devlin et al. argue for bidirectionality, but do not run it.

# %% [markdown] tags=["not-with-model"]
# ## GPT-1: generative pre-training and fine-tuning
#
# *This section takes about five minutes.*
#
# GPT-1 came before BERT, and has the same plan: pre-train, then add a linear classification head and fine-tune. Only
# the last token has seen the whole text, so the input ends with a new *extract* token, and the head reads its last
# hidden state. Language modelling continues during fine-tuning, as an **auxiliary loss**:
#
# $$L = L_\text{task} + 0.5 \, L_\text{language model}$$
#
# <!-- source: bertprobe.methods.generative_tuning.GenerativeClassifier.loss -->
#
# We fine-tune the released GPT-1 on sentiment classification (SST-2), with and without that loss, and from random
# weights.
#
# **Claim.** Accuracy from pre-trained weights minus that from random ones is above 0, with an interval over sentences.
# The auxiliary loss matters too little for one run to decide, so we only measure it.


# %%
def fine_tuned(untrained, weight, taught, tested, recipe):
    gpt1 = bp.load("openai-community/openai-gpt", untrained=untrained)
    with seeded(recipe.seed):
        network = GenerativeClassifier(gpt1, 2, weight).to(gpt1.device)
    train(network, framed_examples(gpt1, taught), recipe)
    return decisions(predict(network, framed_examples(gpt1, tested))) == tested["label"].to_numpy()


findings.uses(bp.load("openai-community/openai-gpt"))
taught = read_glue("sst2", "train").sample(frac=1, random_state=0)[: findings.sized(4, 2_000, None)]
recipe = Recipe(6.25e-5, findings.sized(1, 1, 3), 32)
starts = {"pre-trained": (False, 0.5), "no auxiliary loss": (False, 0), "random weights": (True, 0.5)}
scores = {name: percentage(cached(fine_tuned)(*start, taught, reviews, recipe)) for name, start in starts.items()}

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=2.2)
interval_rows(ax, scores, label=f"ours, on {len(taught):,} phrases")
ax.plot([91.3, 92.0, 84.0], range(3), **PAPER_MARK)
ax.axvline(50, color="0.4", linestyle=":", label="chance")
ax.set(xlabel="Accuracy on SST-2 (%)", ylabel="GPT-1")
shared_legend(figure)
show(figure, "GPT-1's accuracy on SST-2 with the full recipe, with no auxiliary loss, and from random weights.")

whole, plain, blank = scores.values()
claim("finetune", "Pre-training helps.", "Points of accuracy", whole - blank, GPT1)
findings.claim("finetune-auxiliary", "What the auxiliary loss adds, in one run.", "Points", whole - plain, source=GPT1)

# %% [markdown]
# With so few examples, pre-training is the whole difference between a useful model and chance. Our difference is much
# larger than the paper's, as their random weights got the whole training set and ours have had no time to learn. So
# this shows how much *faster* a pre-trained model learns. It does not test the paper's ablation. In our one run the
# auxiliary loss helps a little, which may be the noise of a single seed; on this task the paper found that it did not.

# %% [markdown]
# ## GPT-2: zero-shot transfer
#
# *This section takes about twenty minutes.*
#
# Some tasks already *are* next-word prediction. In **LAMBADA** the model must predict the last word of a passage from a
# novel. People can guess that word from the whole passage, but not from its last sentence. Our GPT-2 is the smallest of
# the paper's four models, and the paper's figures below are for that one.

# %%
lambada = read_lambada()[: findings.sized(10, None, None)]
print(f"{lambada['context'][1]} ___  ({lambada['completion'][1].strip()})")

# %% [markdown]
# What counts as correct? Many of the words are names, with several subword tokens ("pieces" in the figure). By one
# scoring rule the model must predict *every* token. By another it is given all but the last, which is much easier:
# after "Sh", "ane" is no great feat. Both are in use, and one forward pass gives both.
#
# <!-- source: bertprobe.methods.prompting.complete -->
#
# **Claims.** By each rule, accuracy is within 0.3 of the figure that a third party has measured for this model. By the
# rule for whole words, accuracy with the passage minus that with its last sentence alone is above 0.

# %%
found = cached(complete)(model, lambada)
last_sentences = lambada["context"].str.replace(r'(?s).*[.!?]["”]?\s+(?=\S)', "", regex=True)
some = slice(findings.sized(None, 1_000, None))
blinkered = cached(complete)(model, lambada.assign(context=last_sentences)[some])
scores = {
    "last piece": found["piece"],
    "whole word": found["word"],
    "whole word, last sentence only": blinkered["word"],
}
print(f"Perplexity of the last word: {np.exp(-found['log_probability'].mean()):.2f}")

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, (ax,) = panels(height=2.2)
interval_rows(ax, {name: percentage(right) for name, right in scores.items()}, label=NAME)
ax.plot(45.99, 0, **PAPER_MARK | {"label": "GPT-2's paper"})
ax.axvline(76.2, **figures.PUBLISHED, label="GPT-3, published")
ax.set(xlabel="Accuracy on LAMBADA (%)", ylabel="Rule", xlim=(0, None))
shared_legend(figure)
show(figure, "Accuracy on LAMBADA by the two rules, and with only the last sentence.")

for rule, what, published, source in [
    ("word", "the whole word", 32.56, "lm-evaluation-harness"),
    ("piece", "the last piece", 46.67, f"Bulatov's re-run of {GPT2}, who give 45.99"),
]:
    replicate(
        f"lambada-{rule}",
        f"Zero-shot LAMBADA, scored on {what}.",
        "Accuracy",
        100 * found[rule].mean(),
        len(found),
        source,
        published,
    )
gain = percentage(found["word"][some]) - percentage(blinkered["word"])
claim("lambada-context", "The model uses the earlier sentences.", "Points of accuracy", gain, GPT2)

# %% [markdown]
# Both figures match the third parties'. The same predictions score far apart by the two rules. The paper's own 45.99 is
# near the easier one, but outside our tolerance. With only the last sentence the model gets almost nothing, so the task
# does test long-range context.
#
# GPT-2's paper also reports its **perplexity** on WikiText-2, a corpus that it never trained on. That is the
# exponential of the mean cross-entropy: as if the model were choosing uniformly among so many tokens. The paper gives
# 29.41, by a protocol of its own that we cannot repeat, so we do not test that figure. We follow the common protocol,
# per subword token in windows of 1,024, for which the llm.c project measured 29.94.
#
# **Claim.** Perplexity is within 0.3 of that.

# %%
(tokens,) = token_ids(model, [read_raw_test()[: findings.sized(1_500, None, None)]])
scored = cached(score_endings)(model, windows(tokens, min(1_024, model.max_tokens)))
losses = -np.concatenate([each.log_probabilities for each in scored])
replicate(
    "wikitext", "Perplexity on WikiText-2.", "Perplexity", np.exp(losses.mean(dtype=float)), len(losses), "llm.c", 29.94
)

# %% [markdown]
# Other tasks must be *named* in the prompt. We put each review into a template, `FRAME`, and compare the probabilities
# of "positive" and "negative" as the next token. The control names no task. GPT-1's paper used the bare cue "very".
#
# **Claims.** With the task named, accuracy is above 50%, and that accuracy minus the control's is above 0.

# %%
FRAME = "Review: {}\nIs this review positive or negative? It is"  # @param {type: "string"}
frames = {"task named": FRAME, "the cue “very”": "{} very", "no task": "{}"}
scores = {
    name: percentage(cached(choose)(model, sentiment(reviews, frame), CLASSES["sst2"])["exact"])
    for name, frame in frames.items()
}
show_table(pd.DataFrame({"prompt": list(frames), "accuracy (%)": [each.value for each in scores.values()]}), 1)

# %% tags=["hide-input"]
# @title Verdicts
claim("zeroshot", "The model judges sentiment with no training.", "Accuracy", scores["task named"], GPT2, above(50))
claim("zeroshot-named", "Naming the task helps.", "Points of accuracy", scores["task named"] - scores["no task"], GPT2)

# %% [markdown]
# Our question leaves GPT-2 at chance. With no prompt at all, the same two words separate the reviews quite well, since
# “positive” is simply likelier after praise. So the model has the information, and this prompt fails to elicit it. The
# *differs* comes from one prompt, with no **calibration** for its bias towards either label, so it does not refute
# zero-shot transfer. We keep the prompt that we wrote first; try your own in `FRAME`, and count your tries.

# %% [markdown]
# ## GPT-3: few-shot in-context learning
#
# *This section takes about five minutes.*
#
# In **few-shot** prompting, $K$ solved examples, or **demonstrations**, come before the query. $K = 1$ is one-shot, and
# $K = 0$ zero-shot. No parameter is updated, and the model just continues the pattern. The paper calls this
# **in-context learning**.
#
# The diagram shows the paper's three settings. Only the number of demonstrations changes.
#
# <!-- diagram: few-shot-prompts -->
#
# We use sentiment, and GPT-3's own arithmetic and word-scrambling tasks. To compare one step with several, we also
# ask for the bracket alone from each two-step expression. Unlike the diagram's, our prompts have no task description.
# Beside GPT-2 we run SmolLM2, a decoder of 2024.

# %%
two_steps = read_puzzles("single_digit_three_ops")
brackets = two_steps["context"].str.extract(r"\((\d) (.) (\d)\)").drop_duplicates()
OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply}
rows = [
    (f"\n\nQ: What is {a} {sign} {b}?\n\nA:", f" {OPERATIONS[sign](int(a), int(b))}")
    for a, sign, b in brackets.to_numpy()
]
phrases = read_glue("sst2", "train").query("30 < first.str.len() < 70").drop_duplicates("first")
TASKS = {
    "sentiment": sentiment(phrases, "\n\nReview: {}\nSentiment:").drop_duplicates("context"),
    "one step": pd.DataFrame(rows, columns=["context", "completion"]),
    "two steps": two_steps,
    "two-digit sums": read_puzzles("two_digit_addition"),
    "cycled letters": read_puzzles("cycle_letters_in_word"),
    "inserted signs": read_puzzles("random_insertion_in_word"),
}
show_table(
    pd.concat({name: table[3:4] for name, table in TASKS.items()})
    .droplevel(1)
    .map(lambda text: " ".join(text.split())),
    index=True,
)

# %% [markdown]
# Demonstrations teach two things at once: the *format* of an answer, and the *mapping* from input to label. So the
# control, from [Min et al. (2022)](https://aclanthology.org/2022.emnlp-main.759/), **shuffles** the labels among them,
# which keeps only the format. The choice of demonstrations matters a lot, so we sample several sets, each with its own
# queries. A set's demonstrations are run through the model once, for all its queries.
#
# <!-- source: bertprobe.methods.prompting.with_demonstrations -->
#
# Small models get few of these right, so beside accuracy we use the log-probability of the correct answer.
#
# **Claims**, for each model. As a mean over the tasks, that log-probability with 16 demonstrations minus that with none
# is above 0, and so it is against 16 shuffled ones. With 16 demonstrations, accuracy on one step minus that on two is
# above 0. Intervals are over the sets of demonstrations.


# %%
def few_shot(model, task, table, settings, n_sets, n_questions):
    rows = []
    for seed in range(n_sets):
        drawn = table.sample(16 + n_questions, random_state=seed)
        for k, is_shuffled in settings:
            asked = with_demonstrations(drawn[16:], drawn[:k], shuffle=seed if is_shuffled else None)
            found = choose(model, asked, CLASSES["sst2"]) if task == "sentiment" else complete(model, asked)
            rows.append(
                (
                    "shuffled" if is_shuffled else str(k),
                    seed,
                    found["log_probability"].mean(),
                    100 * found["exact"].mean(),
                )
            )
    return pd.DataFrame(rows, columns=["K", "set", "log-probability", "accuracy"])


SETTINGS = [*((k, False) for k in findings.sized((0, 16), (0, 1, 4, 16), (0, 1, 4, 16))), (16, True)]
models = {NAME: model} | {"SmolLM2-135M": findings.uses(bp.load("HuggingFaceTB/SmolLM2-135M"))}
sizes = findings.sized((1, 2), (6, 16), (20, 50))
results = (
    pd.concat(
        {
            (name, task): cached(few_shot)(each, task, table, SETTINGS, *sizes)
            for name, each in models.items()
            for task, table in TASKS.items()
        },
        names=["model", "task"],
    )
    .reset_index()
    .set_index(["model", "task", "K", "set"])
    .sort_index()
)

# %% tags=["hide-input"]
# @title Figure and verdicts
PUBLISHED = {"two steps": (9.8, 14.3, 21.3), "two-digit sums": (76.9, 99.6, 100), "cycled letters": (3.66, 21.7, 37.9)}
PUBLISHED["inserted signs"] = (8.26, 45.4, 67.2)
figure, axes = panels(3, rows=2, height=2.4, sharex=True, sharey=True)
shots = [str(k) for k, _ in SETTINGS[:-1]]
for ax, task in zip(axes, TASKS, strict=True):
    for name, colour, marker in zip(models, figures.PALETTE, "os", strict=False):
        by_set = results.loc[name, task]["accuracy"].unstack("K")
        figures.curve(ax, range(len(shots)), intervals.mean(by_set[shots]), color=colour, marker=marker, label=name)
        ax.plot(len(shots), by_set["shuffled"].mean(), marker, color=colour, fillstyle="none")
    if task in PUBLISHED:
        ax.plot([0, 1, len(shots) - 1], PUBLISHED[task], **figures.PUBLISHED, label="GPT-3: zero-, one- and few-shot")
    ax.set(title=task, xticks=range(len(shots) + 1), xticklabels=[*shots, "16\nshuffled"])
    ax.set(xlabel="Examples" if ax in axes[3:] else "", ylabel="Accuracy (%)" if ax in axes[::3] else "")
shared_legend(figure)
show(figure, "Accuracy on six tasks against the number of examples, for both models, with GPT-3's published figures.")

for name, suffix in zip(models, ("", "-smollm2"), strict=False):
    sure, right = results.loc[name, "log-probability"].groupby(["K", "set"]).mean(), results.loc[name, "accuracy"]
    for id, statement, measure, gain in [
        ("fewshot", f"Examples help {name}.", "Log-probability", sure["16"] - sure["0"]),
        (
            "fewshot-task",
            f"{name} gains from the examples being right.",
            "Log-probability",
            sure["16"] - sure["shuffled"],
        ),
        (
            "fewshot-steps",
            f"{name} finds one step easier than two.",
            "Points",
            right["one step", "16"] - right["two steps", "16"],
        ),
    ]:
        claim(id + suffix, statement, measure, intervals.mean_of_runs(gain), GPT3)

# %% [markdown]
# Demonstrations make the correct answer much likelier, but shuffled ones give most of that gain, and would pass the
# first rule too. So here they mostly teach the format. GPT-2 solves almost none of the arithmetic or word tasks, so its
# comparison of one step with two is *inconclusive*. SmolLM2, which is the same size and five years newer, can do one
# step of arithmetic, and does as well after wrong demonstrations as after correct ones: it knew how already. A second
# step defeats it, and even GPT-3 gets few of those.

# %% [markdown]
# ## Sparse attention
#
# *This section takes about three minutes.*
#
# Long prompts are costly, as $n$ tokens make about $n^2 / 2$ query-key pairs to score. **Sparse attention** lets each
# query attend to only some keys. GPT-3 alternates dense layers with sparse ones, after
# [Child et al. (2019)](https://arxiv.org/abs/1904.10509). A **local** pattern allows the last $w$ positions, and a
# **strided** one every $w$-th position back. A **fixed** one allows the query's own block of $w$, and the end of each
# earlier block. With $w$ near $\sqrt n$, each has about $n \sqrt n$ pairs.
#
# In the diagram, each row shows the keys that one query may attend to.
#
# <!-- diagram: sparse-attention -->
#
# <!-- source: bertprobe.methods.sparse.pattern -->

# %% tags=["hide-input"]
# @title Figure and table
KINDS = ("dense", "local", "strided", "fixed")
figure, axes = panels(4, height=2.3, sharey=True)
for ax, kind in zip(axes, KINDS, strict=True):
    ax.imshow(sparse.pattern(kind, 36, 6), cmap="Blues", vmax=1.3)
    ax.set(title=kind, xlabel="Key")
    ax.grid(False)
axes[0].set_ylabel("Query")
show(figure, "Which keys each of 36 queries may see, under dense, local, strided and fixed attention of width 6.")
pairs = {
    f"{n:,} tokens": {kind: f"{sparse.pattern(kind, n, int(n**0.5)).sum():,}" for kind in KINDS}
    for n in (256, 1_024, 4_096)
}
show_table(pd.DataFrame(pairs).reset_index(names="pairs scored"))

# %% [markdown]
# What does a pattern cost in quality? We apply each pattern as an attention mask to our model, which was trained with
# dense attention. So this shows what it relies on, and not what a model trained with sparse attention could do. One
# control has as many pairs, at **random**. And decoders put much of their attention on the first token, an **attention
# sink**, so we try each pattern again with that token unmasked ("in view").
#
# **Claims**, at a width of 16 in windows of 256 tokens. For local attention, the loss with the first token in view
# minus that without it is below 0. With it in view, local attention's loss is below random attention's, and above dense
# attention's. Intervals are over articles.

# %%
decoder = model
if not sparse.accepts_patterns(model):
    print(f"{NAME} cannot be given a pattern, so this section uses GPT-2.")
    decoder = findings.uses(bp.load("openai-community/gpt2"))
LENGTH, WIDTHS = findings.sized((64, [16]), (256, [4, 16, 64]), (256, [4, 8, 16, 32, 64]))
texts = [windows(each, LENGTH + 1)[0] for each in token_ids(decoder, read_plain_articles("test")) if len(each) > LENGTH]
texts = texts[: findings.sized(2, 12, None)]
masks = {(kind, width): sparse.pattern(kind, LENGTH, width) for kind in KINDS[1:] for width in WIDTHS}
masks |= {("random", width): sparse.scattered(masks["local", width]) for width in WIDTHS}
masks = {
    (view, *key): change(mask)
    for view, change in [("as it is", np.copy), ("first token in view", sparse.with_first)]
    for key, mask in masks.items()
}
dense = sparse.pattern("dense", LENGTH, 1)
losses = {
    key: intervals.mean(cached(sparse.losses_under)(decoder, texts, mask))
    for key, mask in (masks | {"dense": dense}).items()
}

# %% tags=["hide-input"]
# @title Figure and verdicts
figure, axes = panels(2, height=3, sharey=True)
for ax, view in zip(axes, ("as it is", "first token in view"), strict=True):
    for kind, marker in zip((*KINDS[1:], "random"), "os^x", strict=True):
        shares = [100 * masks[view, kind, width].sum() / dense.sum() for width in WIDTHS]
        figures.curve(
            ax,
            shares,
            Estimate.stack([losses[view, kind, width] for width in WIDTHS]).apply(np.exp),
            marker=marker,
            label=kind,
        )
    ax.axhline(np.exp(losses["dense"].value), color="0.4", linestyle=":", label="dense")
    ax.set(title=view.capitalize(), xlabel="Pairs allowed (%)", yscale="log")
    ax.yaxis.set(major_formatter="{x:,.0f}", minor_formatter="")
axes[0].set_ylabel("Perplexity")
shared_legend(figure, columns=5)
show(
    figure, "Perplexity against the share of pairs allowed, for each pattern, without and with the first token in view."
)

local, bare, random = (
    losses[view, kind, 16]
    for view, kind in [("first token in view", "local"), ("as it is", "local"), ("first token in view", "random")]
)
claim("sparse-first", "A dense model needs its first token.", "Loss", local - bare, "Xiao et al. 2024", below(0))
claim(
    "sparse-local", "Near tokens matter more than random ones.", "Loss", local - random, "Child et al. 2019", below(0)
)
claim("sparse-cost", "Sparsity that was not trained for has a price.", "Loss", local - losses["dense"], "our test")

# %% [markdown]
# Every pattern wrecks the model, and most of the damage comes from masking one token, the first. With that in view, a
# local window does far better than as many random pairs, and a wide one comes near to dense attention. The fixed
# pattern's line doubles back because it has the fewest pairs at a middling width. Strided attention alone is the worst,
# as it masks the previous token.

# %% [markdown]
# ## Critiques and questions
#
# "Zero-shot" means that *we* did no training. A model that has read much of the web may have met the task, or the test
# set itself, which is called **contamination**. And SmolLM2's text included mathematics on purpose. A prompt that is
# chosen by trying several on the test set is training by another name, so ours were each written once.
#
# **Where we depart from the papers.** At `standard`, GPT-1 gets one epoch on 2,000 phrases of SST-2, with one seed, and
# is scored on the dev set. Few-shot prompts have at most 16 demonstrations, and are scored without generating: an
# answer is correct if each of its tokens is the likeliest. Child et al. use their patterns in pairs, and train with
# them. Our masks save no time, as the pairs are still computed.
#
# **For a group.**
#
# 1. Two rules give LAMBADA scores far apart. Which would you report, and what must go with the number?
# 2. If shuffled demonstrations help almost as much as correct ones, what is learned in context?
# 3. A model adds two-digit numbers but not five-digit ones. Has it learned addition?
# 4. You have a thousand labelled examples and a small budget. Would you fine-tune, or prompt?

# %% [markdown]
# ## Exercises
#
# **1. Your own task.** Write a few demonstrations of a new task, and see whether the model picks it up.

# %% tags=["solution"]
# @title Solution
for examples in ("", "hot: cold\nbig: small\nup: down\nfast: slow\n"):
    print(f"{examples.count(':')} examples:", list(model.fill(f"{examples}good: [MASK]", top_k=3)["word"]))

# %% [markdown]
# **2. Where the two rules part.** Score LAMBADA separately for last words of one subword token, and of several.

# %% tags=["solution"]
# @title Solution
lambada = read_lambada()[: findings.sized(10, None, None)]
pieces = pd.Series([min(len(each), 3) for each in token_ids(model, lambada["completion"])], name="pieces, up to 3")
show_table((100 * cached(complete)(model, lambada)[["piece", "word"]].groupby(pieces).mean()).reset_index(), 1)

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
# slide: Masked and autoregressive language models
# diagram: bert-gpt-elmo
# text: A masked language model learns ... So it can
#
# slide: What the right context is worth
# figure: The share of hidden words
# text: BERT is far better at ... The rest has
# claims: direction direction-right
#
# slide: GPT-1: pre-train, then fine-tune
# text: GPT-1 came before ... L =
#
# slide: What pre-training adds
# figure: GPT-1's accuracy
# text: Our difference is much ... It does not test
# claims: finetune
#
# slide: GPT-2: zero-shot LAMBADA
# points: In LAMBADA the model ... People can guess
# points: Many of the words are names ... By another
#
# slide: One benchmark, two scores
# figure: Accuracy on LAMBADA
# text: Both figures match ... The paper's own
# claims: lambada-word lambada-piece
#
# slide: Naming the task in a prompt
# table: prompt accuracy
# text: Our question leaves
# text: The differs comes from
# claims: zeroshot zeroshot-named
#
# slide: GPT-3: in-context learning
# diagram: few-shot-prompts
# text: In few-shot prompting ... No parameter
# text: Demonstrations teach two ... So the control
#
# slide: Few-shot accuracy in small models
# figure: Accuracy on six tasks
# text: Demonstrations make the correct ... So here
# claims: fewshot fewshot-task
#
# slide: Sparse attention
# diagram: sparse-attention
# text: Long prompts are costly ... GPT-3 alternates
# text: With w near
#
# slide: Sparse masks on a dense model
# figure: Perplexity against the share
# text: We apply each pattern ... So this shows what it relies
# text: Every pattern wrecks
# claims: sparse-first sparse-local
#
# slide: Our answer
# points: Our answer ...
#
# slide: Critiques
# points: "Zero-shot" means ...
#
# slide: Discussion
# text: 1. Two rules give ...
