"""SWAG: which of four endings continues a video caption?"""

import os
import re
from typing import Literal

import pandas as pd

from bertprobe.data.hub import read_hub
from bertprobe.data.sources import fetch, read_lines

_TRAINING_ROWS = 550


def read_swag(split: Literal["train", "dev"], complete: bool = False) -> pd.DataFrame:
    """The `context` sentence, four continuations as `choices`, and the right one's index as `label`.

    Unless `complete`, both splits are blocks of 1,100 validation items: neighbours often come from one video.
    """
    if complete:
        hub = read_hub("allenai/swag", "regular", "train" if split == "train" else "validation")
        choices = [[f"{row['sent2']} {row[f'ending{at}']}" for at in range(4)] for row in hub.to_dict("records")]
        return pd.DataFrame({"context": hub["sent1"], "choices": choices, "label": hub["label"]})
    early = read_lines("swag/val_first500.jsonl").to_dict("records")
    items = [([f"{row['startphrase']} {end}" for end in row["choices"]], row["answer"]) for row in early]
    later = [line.split("\x01") for line in fetch("swag/val_cats.txt").read_text(encoding="utf-8").splitlines()]
    items = items[:99] + [(texts, int(label)) for label, *texts in later]  # the other 401 are in both files
    table = pd.DataFrame([(*_apart(texts), label) for texts, label in items], columns=["context", "choices", "label"])
    return (table[:_TRAINING_ROWS] if split == "train" else table[_TRAINING_ROWS:]).reset_index(drop=True)


def _apart(texts: list[str]) -> tuple[str, list[str]]:
    """The files do not mark the context. It ends at the last sentence end that all four share, or else last word."""
    shared = os.path.commonprefix(texts)
    ends = [match.end() for match in re.finditer(r"[.!?]\W* ", shared)] or [shared.rfind(" ") + 1]
    return shared[: ends[-1]].strip(), [text[ends[-1] :] for text in texts]
