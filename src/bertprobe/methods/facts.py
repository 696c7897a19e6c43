"""Asking a language model for facts, as LAMA does. A fact has a `relation`, `subject`, `answer` and `template`."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bertprobe.errors import InputError
from bertprobe.models.filling import score_gaps
from bertprobe.models.tokenization import normalize_text
from bertprobe.models.transformer import Model
from bertprobe.report.intervals import Estimate, mean

#: What LAMA-UHN asks about a name, for the relations whose answer a name can give away.
NAME_NOUNS = dict.fromkeys(("P19", "P20", "place_of_birth", "place_of_death"), "city")
NAME_NOUNS |= {"P27": "country", "P103": "language", "P1412": "language"}


def cloze(facts: pd.DataFrame) -> list[str]:
    """Each fact as a prompt. As in LAMA, the answer is a word of its own, even in a template such as "[Y]ism"."""
    templates = [re.sub(r"\[Y\](?=\w)", "[Y] ", template) for template in facts["template"]]
    pairs = zip(templates, facts["subject"], strict=True)
    return [template.replace("[Y]", "[MASK]").replace("[X]", subject) for template, subject in pairs]


def single_tokens(model: Model, words: Sequence[str]) -> list[str]:
    """The words that are one token after a space. Of those that an uncased model cannot tell apart, none is kept."""
    texts = [normalize_text(f" {word}") for word in words]
    encodings = model.plain_tokenizer.encode_batch(texts, add_special_tokens=False)
    tokens = pd.Series({word: each.ids[0] for word, each in zip(words, encodings, strict=True) if len(each) == 1})
    return list(tokens[~tokens.duplicated(keep=False) & (tokens != model.unknown_token)].index)


def ask(model: Model, facts: pd.DataFrame, vocabulary: Sequence[str]) -> pd.DataFrame:
    """The facts, with the model's best `guess` in `vocabulary`, its `probability`, and the `rank` of the answer.

    `filtered_rank` leaves out the subject's other true answers. An answer outside the vocabulary has no rank.
    """
    words = pd.Index(vocabulary)
    columns = words.get_indexer(facts["answer"])
    true_answers = pd.Series(columns).groupby([facts["relation"].to_numpy(), facts["subject"].to_numpy()]).agg(set)
    also_true = [true_answers[key] - {-1} for key in zip(facts["relation"], facts["subject"], strict=True)]
    found: list[tuple[object, ...]] = []
    for _, scores in score_gaps(model, cloze(facts), list(words)):
        for row in scores.numpy():
            column, best = columns[len(found)], int(row.argmax())
            is_ahead = row > row[column]
            rank = 1 + np.count_nonzero(is_ahead) if column >= 0 else np.nan
            found.append((words[best], np.exp(row[best]), rank, rank - is_ahead[list(also_true[len(found)])].sum()))
    return facts.assign(**pd.DataFrame(found, facts.index, ["guess", "probability", "rank", "filtered_rank"]))


def macro(facts: pd.DataFrame, hits: ArrayLike) -> Estimate:
    """In percent, the mean of `hits` within each relation and then over relations, which the interval resamples."""
    return mean(pd.Series(100 * np.asarray(hits, float)).groupby(facts["relation"].to_numpy()).mean())


def commonest_answer(facts: pd.DataFrame) -> pd.Series:
    """The frequency baseline: for each fact, its relation's commonest answer."""
    return facts.groupby("relation")["answer"].transform(lambda answers: answers.mode()[0])


def spelled_in_subject(facts: pd.DataFrame) -> pd.Series:
    """LAMA-UHN's first filter: "Apple Watch" gives away "Apple"."""
    pairs = zip(facts["answer"], facts["subject"], strict=True)
    return pd.Series([answer.lower() in subject.lower() for answer, subject in pairs], facts.index)


def name_prompt(name: str, noun: str) -> str:
    return f"{name} is a common name in the following {noun} : [MASK] ."


def guessed_from_name(model: Model, facts: pd.DataFrame) -> pd.Series:
    """The second filter: the answer is among the model's three best guesses from some part of the name alone."""
    prompts = [
        [name_prompt(part, NAME_NOUNS[relation]) for part in subject.split()] if relation in NAME_NOUNS else []
        for relation, subject in zip(facts["relation"], facts["subject"], strict=True)
    ]
    distinct = sorted({prompt for each in prompts for prompt in each})
    guesses = set(model.fill(distinct, top_k=3)[["prompt", "word"]].itertuples(index=False, name=None))
    pairs = zip(prompts, facts["answer"], strict=True)
    return pd.Series([any((prompt, answer) in guesses for prompt in each) for each, answer in pairs], facts.index)


def ensemble_guesses(
    model: Model, facts: pd.DataFrame, templates: pd.DataFrame, weights: Sequence[str], vocabulary: Sequence[str]
) -> pd.DataFrame:
    """For each of the templates' `weights` columns, the word with the highest weighted sum of log-probabilities."""
    if lacking := set(facts["relation"]) - set(templates["relation"]):
        raise InputError(f"The relation {min(lacking)} has no template.")
    guesses = []
    for relation, rows in facts.groupby("relation"):
        own = templates[templates["relation"] == relation]
        prompts = cloze(own[["template"]].merge(rows[["subject"]], how="cross"))
        scores = (row for _, chunk in score_gaps(model, prompts, vocabulary) for row in chunk.numpy())
        totals = np.zeros((len(rows), len(weights), len(vocabulary)), np.float32)
        for shares, total in itertools.product(own[list(weights)].to_numpy(np.float32), totals):
            total += shares[:, None] * next(scores)
        guesses.append(pd.DataFrame(np.array(vocabulary)[totals.argmax(2)], rows.index, list(weights)))
    return pd.concat(guesses).reindex(facts.index)
