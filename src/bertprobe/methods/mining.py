"""Finding derived words in text, and splitting them for training and testing."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

from bertprobe.methods.derivation import Lexicon

BINS = {"once": 1, "2 to 7 times": 7, "8 to 127 times": 127}
_SHAPES = {(1, 0): "P", (0, 1): "S", (1, 1): "PS"}
_SIDES = np.array(["test", "train", "dev", "train", "train"])
_WORD = re.compile(r"\w+(?:[-'’]\w+)*")
_LINK = re.compile(r"https?:|www\.|\burl_\d|\]\(")
_ABBREVIATIONS = {"e.g", "i.e", "vs", "mr", "mrs", "ms", "dr", "st", "u.s"}


def mine(lexicon: Lexicon, texts: Iterable[str]) -> pd.DataFrame:
    """A row for each derivative in each distinct sentence of 10 to 100 words that holds it once, and holds no link.

    The columns are `word` (without hyphens), `written`, its `shape` (P, S or PS), `prefix`, `base` and `suffix`, the
    lower-cased text to its `left` and `right`, and its `count` among these rows.
    """

    @functools.cache
    def parts(written: str) -> tuple[str, ...] | None:
        word = written.replace("-", "")
        analysis = lexicon.segment(word) if word.isalpha() and word not in lexicon.prefixes else None
        if analysis and (shape := _SHAPES.get((len(analysis.prefixes), len(analysis.suffixes)))):
            return word, written, shape, "".join(analysis.prefixes), analysis.base, "".join(analysis.suffixes)
        return None

    lines = (line for text in texts for line in text.splitlines())
    promising = (line for line in lines if any(map(parts, _WORD.findall(line.lower()))))  # splitting is the slow part
    rows = []
    for sentence in dict.fromkeys(_sentences(promising)):
        words = list(_WORD.finditer(sentence))
        if sum(word[0][0].isalpha() for word in words) >= 10 and len(words) <= 100 and not _LINK.search(sentence):
            found = [(each, word) for word in words if (each := parts(word[0]))]
            times = Counter(each[0] for each, _ in found)
            rows += [(*each, sentence[: at.start()], sentence[at.end() :]) for each, at in found if times[each[0]] == 1]
    table = pd.DataFrame(rows, columns=["word", "written", "shape", "prefix", "base", "suffix", "left", "right"])
    return table.assign(count=table.groupby("word")["word"].transform("size"))


def _sentences(lines: Iterable[str]) -> Iterator[str]:
    parameters = PunktParameters()
    parameters.abbrev_types = set(_ABBREVIATIONS)
    splitter = PunktSentenceTokenizer(parameters)
    for line in lines:
        yield from (" ".join(sentence.lower().split()) for sentence in splitter.tokenize(line))


def with_splits(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The rows in random order, each with its frequency `bin`, and its side, 60/20/20, under `SHARED` and `SPLIT`.

    SHARED deals out the sentences of each shape and bin. SPLIT deals out the bases. The commonest words are left out.
    """
    table = table.assign(bin=pd.cut(table["count"], [0, *BINS.values()], labels=list(BINS))).dropna(subset="bin")
    table = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    by_sentence = table.groupby(["shape", "bin"], observed=True).cumcount().to_numpy()
    by_base = pd.factorize(table["base"])[0]
    return table.assign(SHARED=_SIDES[by_sentence % 5], SPLIT=_SIDES[by_base % 5])
