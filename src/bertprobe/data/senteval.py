"""The ten probing tasks of Conneau et al. (2018)."""

import csv
from collections import Counter

import pandas as pd

from bertprobe.data.sources import fetch, fetch_unpinned
from bertprobe.errors import LoadError

FILES = {
    "SentLen": "sentence_length",
    "WC": "word_content",
    "TreeDepth": "tree_depth",
    "TopConst": "top_constituents",
    "BShift": "bigram_shift",
    "Tense": "past_present",
    "SubjNum": "subj_number",
    "ObjNum": "obj_number",
    "SOMO": "odd_man_out",
    "CoordInv": "coordination_inversion",
}
COMPLETE_ROOT = "https://raw.githubusercontent.com/facebookresearch/SentEval/5d6dc117d1ac30357ddaeb7347fb5684e9b87015"
_SPLITS = {"tr": "train", "va": "dev", "te": "test"}
# SentEval documents 100,000, 10,000 and 10,000 rows. Balancing the classes changes a count by a few, so allow 1%.
MIN_ROW_COUNTS = {"tr": 99_000, "va": 9_900, "te": 9_900}


def read_probing_task(task: str, complete: bool = False) -> pd.DataFrame:
    """`split`, `label` and `text`: a sample of about a tenth of SentEval's task, or its complete file.

    There is no sample of WC, so X-Probe's remake on Wikipedia stands in for it.
    """
    if complete:
        return _complete(FILES[task])
    if task == "WC":
        return _word_content()
    table = _read(f"senteval-probing/{FILES[task]}.txt", ["split", "label", "text"], csv.QUOTE_MINIMAL)
    return table.assign(split=table["split"].map(_SPLITS))


def get_complete_url(file_stem: str) -> str:
    return f"{COMPLETE_ROOT}/data/probing/{file_stem}.txt"


def _read(name: str, columns: list[str], quoting: int) -> pd.DataFrame:
    return pd.read_csv(fetch(name), sep="\t", names=columns, quoting=quoting, dtype=str, keep_default_na=False)


def _word_content() -> pd.DataFrame:
    """Of each word's ten sentences in X-Probe's dev file, nine train and one is dev."""
    first, test = (
        _read(f"xprobe-en/word_content_{part}.txt", ["text", "label"], csv.QUOTE_NONE) for part in ("va", "te")
    )
    first["split"] = first.duplicated("label").map({True: "train", False: "dev"})
    return pd.concat([first, test.assign(split="test")], ignore_index=True)[["split", "label", "text"]]


def _complete(name: str) -> pd.DataFrame:
    path = fetch_unpinned(get_complete_url(name), f"senteval-complete/{name}.txt")
    # The file has no published checksum, so check its structure and the size of each split.
    try:
        *lines, unterminated_line = path.read_text(encoding="utf-8").split("\n")
    except UnicodeDecodeError:
        raise _build_damage_error(path, "it is not UTF-8 text") from None
    rows = [line.split("\t") for line in lines]
    if unterminated_line or any(len(row) < 3 or row[0] not in _SPLITS for row in rows):
        raise _build_damage_error(path, "a line is truncated, or lacks a split, a label and a text")
    row_counts = Counter(row[0] for row in rows)
    if any(row_counts[split] < minimum for split, minimum in MIN_ROW_COUNTS.items()):
        raise _build_damage_error(path, f"its splits have {dict(row_counts)} rows, expected at least {MIN_ROW_COUNTS}")
    return pd.DataFrame([(_SPLITS[row[0]], row[1], row[-1]) for row in rows], columns=["split", "label", "text"])


def _build_damage_error(path: object, cause: str) -> LoadError:
    return LoadError(f"{path} is damaged: {cause}. Delete it, and the complete SentEval file is downloaded again.")
