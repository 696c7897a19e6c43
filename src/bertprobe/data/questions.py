"""Questions that people typed, each with its accepted `answers`."""

import pandas as pd

from bertprobe.data.sources import fetch, read_lines

_WEB_FILES = {"train": ("trainmodel", "val", "devtest"), "test": ("test",)}


def read_natural_questions() -> pd.DataFrame:
    """The papers' test set of open Natural Questions."""
    return read_lines("nq-open/NQ-open.dev.jsonl").rename(columns={"answer": "answers"})


def read_natural_passages() -> pd.DataFrame:
    """Those of the questions that have a gold `passage`, which holds an answer, with its `title`."""
    rows = read_lines("nq-open/nq-open-oracle.jsonl.gz")
    gold = pd.DataFrame([passages[0] for passages in rows["ctxs"]])
    return rows[["question", "answers"]].assign(title=gold["title"], passage=gold["text"])


def read_web_questions(split: str) -> pd.DataFrame:
    """WebQuestions' official "train" or "test" set."""
    rows = pd.concat([pd.read_json(fetch(f"webquestions/{name}.json")) for name in _WEB_FILES[split]])
    return rows.rename(columns={"qText": "question"})[["question", "answers"]].reset_index(drop=True)
