"""Whether a model gives one answer to paraphrases of one question, as ParaRel measures it."""

import re

import pandas as pd

from bertprobe.methods.facts import ask
from bertprobe.models.transformer import Model


def paraphrased(facts: pd.DataFrame, templates: pd.DataFrame) -> pd.DataFrame:
    """Each fact in each of its relation's templates, less those whose "a" or "an" does not suit the answer."""
    numbered = templates.assign(pattern=templates.groupby("relation").cumcount())
    asked = facts.assign(fact=range(len(facts))).merge(numbered, on="relation")
    articles = [re.search(r"\b(an?) \[Y\]", template, re.IGNORECASE) for template in asked["template"]]
    suits = [
        article is None or (article[1].lower() == "an") == (answer[0].lower() in "aeiou")
        for article, answer in zip(articles, asked["answer"], strict=True)
    ]
    return asked[suits]


def ask_among_answers(model: Model, asked: pd.DataFrame, answers: pd.Series) -> pd.DataFrame:
    """As `ask`, choosing only among `answers[relation]`."""
    return pd.concat([ask(model, rows, answers[relation]) for relation, rows in asked.groupby("relation")])


def consistency(answered: pd.DataFrame) -> pd.DataFrame:
    """By relation: `accuracy` in the first template, `consistency`, and `consistent accuracy`, right in all of them."""
    is_right = (answered["guess"] == answered["answer"]).groupby([answered["relation"], answered["fact"]])
    # Of n templates, n(n - 1) ordered pairs can agree, and a guess given k times makes k(k - 1) of them do so.
    asked, alike = (answered.groupby(["relation", "fact", *more]).size() for more in ([], ["guess"]))
    pairs, agreeing = ((count * (count - 1)).groupby("relation").sum() for count in (asked, alike))
    first, every = (hits.groupby("relation").mean() for hits in (is_right.first(), is_right.all()))
    return pd.DataFrame({"accuracy": first, "consistency": agreeing / pairs, "consistent accuracy": every})
