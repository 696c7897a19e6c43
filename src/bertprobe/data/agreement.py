"""Sentences that test subject-verb agreement."""

import pandas as pd

from bertprobe.data.sources import fetch


def read_linzen() -> pd.DataFrame:
    """Wikipedia sentences: `words`, the verb's `position`, its `right` and `wrong` forms, `number`, `attractors`.

    Eight rows are left out, whose two forms are equal or capitalised.
    """
    columns = ["position", "right", "wrong", "attractors"]
    table = pd.read_csv(fetch("linzen-agreement/subj_agr_filtered.gold"), sep="\t", names=columns, na_filter=False)
    lines = fetch("linzen-agreement/subj_agr_filtered.text").read_text(encoding="utf-8").strip().split("\n")
    table["words"] = [_words(line) for line in lines]
    table = table[(table["right"] != table["wrong"]) & table["right"].str.islower()].reset_index(drop=True)
    # The singular is the form that ends in -s or, as with "passes" and "pass", the longer of two that do.
    marks = [[(form.endswith("s"), len(form)) for form in table[column]] for column in ("right", "wrong")]
    return table.assign(number=["singular" if right > wrong else "plural" for right, wrong in zip(*marks, strict=True)])


def read_gulordava() -> pd.DataFrame:
    """The same columns for 41 treebank sentences, each also in nine `nonce` versions that share its `source`."""
    table = pd.read_csv(fetch("gulordava-agreement/generated.tab"), sep="\t", na_filter=False)
    right, wrong = (table[table["class"] == kind].reset_index(drop=True) for kind in ("correct", "wrong"))
    return pd.DataFrame(
        {
            "position": right["len_prefix"],
            "right": right["form"],
            "wrong": wrong["form"],
            "attractors": right["n_attr"],
            "words": right["sent"].map(_words),
            "number": right["correct_number"].map({"sing": "singular", "plur": "plural"}),
            "nonce": right["type"] == "generated",
            "source": right.groupby(["pattern", "constr_id"]).ngroup(),
        }
    )


def _words(line: str) -> list[str]:
    return [word for word in line.split() if word != "<eos>"]
