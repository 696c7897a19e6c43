"""Nine benchmarks for static word vectors, lower-cased."""

import re

import pandas as pd

from bertprobe.data.sources import fetch

_SIMILARITY = {"SimLex999": "SIMLEX-999", "MEN": "MEN-TR-3k", "WS353": "WS-353-ALL", "RW": "RW-STANFORD"}


def read_word_benchmarks() -> dict[str, tuple[str, pd.DataFrame]]:
    """Each benchmark's kind and items, by name. The columns whose names start with `word` hold words."""
    found = {}
    for name, file in _SIMILARITY.items():
        items = _table(f"EN-{file}.txt", sep="\t", names=["word1", "word2", "rating"])
        found[name] = ("similarity", items)
    for name, file in {"Google": "google-analogies", "MSR": "msr"}.items():
        found[name] = ("analogy", _table(f"{file}.csv", index_col=0).rename(columns={"target": "word4"}))
    found["SemEval"] = ("relations", _semeval())
    for name in ("BLESS", "AP"):
        found[name] = ("categories", _table(f"{name.lower()}.csv", index_col=0).query("word != ''"))
    return {name: (kind, _lower(items)) for name, (kind, items) in found.items()}


def _table(file: str, **options: object) -> pd.DataFrame:
    return pd.read_csv(fetch(f"word-benchmarks/{file}"), keep_default_na=False, **options)


def _lower(items: pd.DataFrame) -> pd.DataFrame:
    words = items.filter(regex="^word")
    return items.assign(**{name: words[name].str.lower() for name in words}).reset_index(drop=True)


def _semeval() -> pd.DataFrame:
    """SemEval-2012 task 2: the rated pairs of 79 relations. A pair with no rating is one of the prototypes."""
    rows: list[tuple[object, ...]] = []
    for line in fetch("semeval-2012-2/subcategories-paradigms.txt").read_text(encoding="utf-8").strip().splitlines():
        number, letter, _, _, prototypes = (field.strip() for field in line.split(",", maxsplit=4))
        relation = number + letter
        rows += [(relation, *pair, None) for pair in re.findall(r"([\w-]+): ?([\w-]+)", prototypes)]
        for rated in fetch(f"semeval-2012-2/GoldRatings-{relation}.txt").read_text(encoding="utf-8").splitlines():
            if rated.strip() and not rated.startswith("#"):
                rating, pair = rated.split(maxsplit=1)
                rows.append((relation, *pair.strip('" ').split(":"), float(rating)))
    return pd.DataFrame(rows, columns=["relation", "word1", "word2", "rating"])
