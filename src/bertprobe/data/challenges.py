"""Test sets built to catch a model out: HANS, adversarial SQuAD and ANLI."""

import json

import pandas as pd

from bertprobe.data.sources import fetch, read_lines

_ANLI_LABELS = {"e": "entailment", "n": "neutral", "c": "contradiction"}


def read_hans_seeds() -> pd.DataFrame:
    """For each of 100 BERTs that differ only in their seed: percent right on "MNLI", and on each of HANS's subcases."""
    runs = pd.read_csv(fetch("hans/berts_of_a_feather_accuracies_by_run.csv"), encoding="utf-8-sig")
    runs = runs[runs["Run"].str.match(r"Run \d", na=False)].rename(columns={"MNLI dev acc.": "MNLI"})
    return 100 * runs[["MNLI", *runs.columns[-30:]]].astype(float)


def read_hans() -> pd.DataFrame:
    """A tenth of HANS: `first`, `second`, `heuristic`, `subcase`, `entailed`, and `bert`: the paper's model says so."""
    rows = read_lines("hans/sampled.jsonl")
    pairs = rows["content"].str.extract(r"Premise: (?P<first>.*) Hypothesis: (?P<second>.*)")
    official = rows["index"] - 1  # the file counts from 1, and its subcases come in blocks of 1,000
    said = pd.read_csv(fetch("hans/bert_preds.txt"), index_col="pairID")["gold_label"]  # they are predictions
    return pairs.assign(
        heuristic=rows["bias_type"].str.replace("_", " "),
        subcase=read_hans_seeds().columns[1:][official // 1_000],
        entailed=rows["label"] == 0,
        bert=("ex" + official.astype(str)).map(said) == "entailment",
    )


def read_addsent() -> pd.DataFrame:
    """Each question's `id`, `context`, `question` and `answers`, first alone and then with each `distractor` added."""
    rows = [
        (
            qa["id"].split("-")[0],
            "-" in qa["id"],
            paragraph["context"],
            qa["question"],
            [each["text"] for each in qa["answers"]],
        )
        for article in json.loads(fetch("adversarial-squad/addsent.json").read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    table = pd.DataFrame(rows, columns=["id", "is_attacked", "context", "question", "answers"])
    plain = table[~table["is_attacked"]].set_index("id")["context"]
    added = [text[len(plain[key]) :].strip() for key, text in zip(table["id"], table["context"], strict=True)]
    return table.assign(context=table["id"].map(plain), distractor=added).drop(columns="is_attacked")


def read_anli() -> pd.DataFrame:
    """The dev sets: `round`, `first`, `second`, `label`, the writer's `reason`, and what four models said."""
    models = ["bert-r1", "roberta-from-r2", "roberta-from-r3", "anli-bart-large"]
    names = {"context": "first", "statement": "second", "gold_label": "label", "reason": "reason"}
    names |= {f"preds-{model}PredLabel": model for model in models}
    rounds = [
        pd.read_csv(fetch(f"anli/ANLI_analysis_r{n}_dev.csv"), usecols=list(names)).assign(round=n) for n in (1, 2, 3)
    ]
    table = pd.concat(rounds, ignore_index=True).rename(columns=names)
    return table.assign(**{column: table[column].map(_ANLI_LABELS) for column in ["label", *models]})
