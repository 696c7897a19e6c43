"""Sentences with syntax: CoNLL-2000 chunks, SNLI's binary parses, and Universal Dependencies."""

from itertools import groupby

import pandas as pd
from nltk import Tree
from nltk.chunk import conlltags2tree

from bertprobe.data.conll import read_chunk_tags
from bertprobe.data.sources import fetch, read_lines
from bertprobe.data.treebank_files import read_conllu


def read_chunks() -> pd.DataFrame:
    """Every span of CoNLL-2000's training set: `words`, `start`, `stop` and `label`. A run outside any chunk is "O"."""
    rows = []
    for words, tags in read_chunk_tags("train").itertuples(index=False):
        tagged, start = [(word, "", tag) for word, tag in zip(words, tags, strict=True)], 0
        for is_chunk, run in groupby(conlltags2tree(tagged), key=lambda child: isinstance(child, Tree)):
            for label, size in [(chunk.label(), len(chunk)) for chunk in run] if is_chunk else [("O", len(list(run)))]:
                rows.append((words, start, start + size, label))
                start += size
    return pd.DataFrame(rows, columns=["words", "start", "stop", "label"])


def read_premises() -> pd.DataFrame:
    """SNLI's distinct premises as binary `tree`s with their `words`, from dev, test and a 1% sample of train."""
    parses: dict[str, str] = {}
    for part in ("train_0.01", "dev", "test"):
        rows = read_lines(f"snli/snli_1.0_{part}.jsonl.gz")
        parses.update(zip(rows["sentence1"], rows["sentence1_binary_parse"], strict=True))
    # NLTK wants a label after each opening bracket, and brackets round a lone word.
    bracketed = (parse if parse.startswith("(") else f"( {parse} )" for parse in dict.fromkeys(parses.values()))
    trees = [Tree.fromstring(parse.replace("(", "(X")) for parse in bracketed]
    brackets = {"-LRB-": "(", "-RRB-": ")"}
    words = [[brackets.get(word, word) for word in tree.leaves()] for tree in trees]
    return pd.DataFrame({"words": words, "tree": pd.Series(trees, dtype=object)})


def read_dependencies(split: str) -> pd.DataFrame:
    """UD English EWT, "dev" or "test": each sentence's `words`, `tags`, `relations` and `heads` (-1 for the root)."""
    table = read_conllu(fetch(f"ud-english-ewt/en_ewt-ud-{split}.conllu"))
    columns = {"words": table["word"], "tags": table["upos"], "relations": table["deprel"], "heads": table["head"] - 1}
    return pd.DataFrame(columns).groupby(table["sentence_index"]).agg(pd.Series.tolist).reset_index(drop=True)
