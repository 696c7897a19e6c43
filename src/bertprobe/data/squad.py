"""SQuAD 1.1 and 2.0."""

import gzip
import json
from typing import Literal

import pandas as pd

from bertprobe.data.hub import read_hub
from bertprobe.data.sources import fetch

_FILES = {
    (1, "train"): "squad-v1.1/train_subset.json",
    (2, "train"): "squad-v2.0/train_first10.json",
    (2, "dev"): "squad-v2.0/dev_half.json",
}
_COLUMNS = ["title", "context", "question", "answers", "start"]


def read_squad(version: Literal[1, 2], split: Literal["train", "dev"], complete: bool = False) -> pd.DataFrame:
    """`title`, `context`, `question`, the gold `answers`, and the character at which the first of them `start`s.

    A question with no answer has no `answers` and a `start` of -1. Unless `complete`, these are parts of the official
    files, and 1.1's dev set has neither titles nor starts.
    """
    if complete:
        hub = read_hub(f"rajpurkar/squad{'_v2' * (version == 2)}", None, "train" if split == "train" else "validation")
        starts = [next(iter(answers["answer_start"]), -1) for answers in hub["answers"]]
        return hub.assign(answers=[list(answers["text"]) for answers in hub["answers"]], start=starts)[_COLUMNS]
    if (version, split) == (1, "dev"):
        with gzip.open(fetch("squad-v1.1/dev_mrqa.jsonl.gz"), "rt", encoding="utf-8") as lines:
            _, *paragraphs = map(json.loads, lines)
        rows = [(each["context"], qa["question"], qa["answers"]) for each in paragraphs for qa in each["qas"]]
        return pd.DataFrame(rows, columns=["context", "question", "answers"])
    questions = [
        (article["title"], paragraph["context"], qa["question"], [answer["text"] for answer in qa["answers"]])
        + (qa["answers"][0]["answer_start"] if qa["answers"] else -1,)
        for article in json.loads(fetch(_FILES[version, split]).read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    return pd.DataFrame(questions, columns=_COLUMNS)
