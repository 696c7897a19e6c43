"""Tagged sentences from the CoNLL shared tasks: chunks (2000) and named entities (2003)."""

import zipfile

import pandas as pd
from nltk.chunk import conlltags2tree, tree2conlltags

from bertprobe.data.sources import fetch

_ENTITY_FILES = {"train": "eng.train", "dev": "eng.testa", "test": "eng.testb"}


def read_entities(split: str) -> pd.DataFrame:
    """CoNLL-2003's "train", "dev" or "test": each sentence's `document`, `words` and `tags`, in IOB2."""
    rows, document = [], -1
    for fields in _sentences(fetch(f"conll2003/{_ENTITY_FILES[split]}").read_text(encoding="utf-8")):
        if fields[0][0] == "-DOCSTART-":
            document += 1
        else:  # in the files, an entity starts with B- only where it touches another of its type
            tagged = tree2conlltags(conlltags2tree([(word, part, tag) for word, part, _, tag in fields]))
            rows.append((document, [word for word, _, _ in tagged], [tag for _, _, tag in tagged]))
    return pd.DataFrame(rows, columns=["document", "words", "tags"])


def read_chunk_tags(split: str) -> pd.DataFrame:
    """CoNLL-2000's "train" or "test": each sentence's `words` and `tags`, in IOB2."""
    text = zipfile.Path(fetch("conll2000/conll2000.zip"), f"conll2000/{split}.txt").read_text(encoding="utf-8")
    rows = [([row[0] for row in fields], [row[2] for row in fields]) for fields in _sentences(text)]
    return pd.DataFrame(rows, columns=["words", "tags"])


def _sentences(text: str) -> list[list[list[str]]]:
    return [[line.split() for line in block.split("\n")] for block in text.strip().split("\n\n")]
