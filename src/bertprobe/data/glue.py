"""GLUE's eight tasks, each as a table of `first`, `second` (in a pair) and `label`."""

import csv
import re
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from bertprobe.data.hub import read_hub
from bertprobe.data.sources import fetch, read_lines
from bertprobe.data.squad import read_squad
from bertprobe.errors import InputError, check_choice

Task = Literal["cola", "mnli", "mrpc", "qnli", "qqp", "rte", "sst2", "stsb"]
Split = Literal["train", "dev", "test"]

#: What labels 0, 1 and so on mean. STS-B's label is a score from 0 to 5.
CLASSES = {
    "cola": ["unacceptable", "acceptable"],
    "mnli": ["entailment", "neutral", "contradiction"],
    "mrpc": ["different", "paraphrase"],
    "qnli": ["entailment", "not_entailment"],
    "qqp": ["different", "duplicate"],
    "rte": ["entailment", "not_entailment"],
    "sst2": ["negative", "positive"],
}
_HUB_COLUMNS = {"mnli": ["premise", "hypothesis"], "qnli": ["question", "sentence"], "qqp": ["question1", "question2"]}
_MNLI_WRAPPER = re.compile(r'For the statement, "(.*)", does the hypothesis "(.*)" represent entailment, ', re.DOTALL)
_QQP_DEV_ROWS = 4_000


def read_glue(task: Task, split: Split, complete: bool = False) -> pd.DataFrame:
    """GLUE's own split of five tasks. For MNLI, QNLI and QQP only `complete` is, and comes from the hub.

    Otherwise MNLI trains on 10,000 pairs without full stops, so they are deleted from dev too. QNLI trains on pairs
    rebuilt from SQuAD. QQP is a sample of the same Quora release, in which no question is on both sides of our split.
    """
    check_choice("task", task, Task)
    check_choice("split", split, Split)
    if split == "test" and task not in ("mrpc", "stsb"):
        raise InputError(f"The test labels of {task} are not public. Only mrpc and stsb have a test split.")
    if complete and task in _HUB_COLUMNS:
        part = "train" if split == "train" else "validation_matched" if task == "mnli" else "validation"
        first, second = _HUB_COLUMNS[task]
        return _table(read_hub("nyu-mll/glue", task, part), first, second, "label")
    table = _read(task, split).reset_index(drop=True)
    if task in ("mnli", "qnli", "rte"):
        return table.assign(label=table["label"].map(CLASSES[task].index))
    return table.astype({"label": float if task == "stsb" else int})


def _read(task: Task, split: Split) -> pd.DataFrame:
    match task, split:
        case "cola", _:
            parts = ["in_domain_train"] if split == "train" else ["in_domain_dev", "out_of_domain_dev"]
            return _table(pd.concat(_tabs(f"CoLA/{part}.tsv", header=None) for part in parts), 3, None, 1)
        case "mnli", "train":
            table = pd.read_csv(fetch("glue/MNLI/train_subset_prompted.csv")).drop_duplicates("Question")
            return _table(table.join(table["Question"].str.extract(_MNLI_WRAPPER)), 0, 1, "Answer")
        case "mnli", "dev":
            table = read_lines("glue/MNLI/dev_matched.jsonl")
            return _table(table.replace(r"\.", "", regex=True), "premise", "hypothesis", "label")
        case "mrpc", _:
            name = "msr_paraphrase_test.txt" if split == "test" else f"{split}.tsv"
            return _table(_tabs(f"MRPC/{name}"), "#1 String", "#2 String", "Quality")
        case "qnli", "train":
            return _qnli_from_squad()
        case "qnli", "dev":
            return _table(_tabs("QNLI/dev.tsv"), "question", "sentence", "label")
        case "qqp", _:
            return _qqp(split)
        case "rte", _:
            return _table(_tabs(f"RTE/{split}.tsv"), "sentence1", "sentence2", "label")
        case "sst2", _:
            return _table(_tabs(f"SST-2/{split}.tsv"), "sentence", None, "label")
    return _table(pd.read_csv(fetch(f"glue/STS-B/{split}.csv"), header=None, keep_default_na=False), 0, 1, 2)


def _tabs(name: str, header: int | None = 0) -> pd.DataFrame:
    # With CSV quoting on, an unbalanced quote would merge rows in silence.
    return pd.read_csv(fetch(f"glue/{name}"), sep="\t", header=header, quoting=csv.QUOTE_NONE, na_filter=False)


def _table(table: pd.DataFrame, first: str | int, second: str | int | None, label: str | int) -> pd.DataFrame:
    columns = {"first": first, "second": second, "label": label}
    return pd.DataFrame({name: table[column] for name, column in columns.items() if column is not None})


def _qqp(split: Split) -> pd.DataFrame:
    table = _table(pd.read_csv(fetch("glue/QQP/quora_sample.tsv"), sep="\t"), "sentence1", "sentence2", "is_duplicate")
    dev, train = table.dropna()[:_QQP_DEV_ROWS], table.dropna()[_QQP_DEV_ROWS:]
    return (
        dev if split == "dev" else train[~train[["first", "second"]].isin({*dev["first"], *dev["second"]}).any(axis=1)]
    )


def _qnli_from_squad() -> pd.DataFrame:
    """Each question with the sentence that answers it, and with the most similar sentence that lacks the answer."""
    questions, rows = read_squad(1, "train"), []
    vectorizer = TfidfVectorizer().fit(questions["context"].unique())
    for context, group in questions.groupby("context", sort=False):
        sentences = re.split(r"(?<=[a-z)\d]{2}[.?!])(?=\s+[A-Z])", str(context))
        ends = np.cumsum([len(sentence) for sentence in sentences])
        likeness = (vectorizer.transform(group["question"]) @ vectorizer.transform(sentences).T).toarray()
        for question, answers, start, scores in zip(
            group["question"], group["answers"], group["start"], likeness, strict=True
        ):
            right = ends.searchsorted(start, "right")
            if others := [at for at in np.argsort(-scores) if at != right and answers[0] not in sentences[at]]:
                rows += [(question, sentences[right].strip(), "entailment")]
                rows += [(question, sentences[others[0]].strip(), "not_entailment")]
    return pd.DataFrame(rows, columns=["first", "second", "label"])
