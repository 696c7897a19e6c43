"""LAMA's facts, and the prompts that ParaRel and LPAQA wrote for them.

A table of facts has a `relation`, a `subject`, an `answer` and a `template`, in which `[X]` and `[Y]` stand for those.
"""

from pathlib import PurePosixPath

import pandas as pd

from bertprobe.data.sources import fetch, listed, read_lines

_NAMES = {"sub": "subject", "obj": "answer", "sub_label": "subject", "obj_label": "answer", "pattern": "template"}
_FACT = ["relation", "subject", "answer"]
_GOOGLE_RE = {
    "place_of_birth": "[X] was born in [Y] .",
    "date_of_birth": "[X] (born [Y]).",
    "place_of_death": "[X] died in [Y] .",
}
_MANY_ANSWERS = ["P39", "P47", "P108", "P190", "P463", "P530", "P1303"]  # ParaRel leaves these out of consistency


def read_by_relation(pattern: str) -> pd.DataFrame:
    """The files that match, each of which is named after its relation, or lies in a folder that is."""
    tables = []
    for name in listed(pattern):
        path = PurePosixPath(name)
        tables.append(read_lines(name).assign(relation=path.stem if path.stem[0] == "P" else path.parent.name))
    return pd.concat(tables, ignore_index=True).rename(columns=_NAMES)


def read_vocabulary() -> list[str]:
    """The words that every model in the paper had as one token."""
    return fetch("lama/common_vocab_cased.txt").read_text(encoding="utf-8").split()


def read_relations() -> pd.DataFrame:
    """Each Wikidata `relation`, with its `template`, `label` and `type`."""
    return read_lines("lama/relations.jsonl")[["relation", "template", "label", "type"]]


def read_trex() -> pd.DataFrame:
    """T-REx, each fact once."""
    return read_by_relation("lama/trex/*").drop_duplicates(_FACT).merge(read_relations())


def read_google_re() -> pd.DataFrame:
    """Google-RE, each fact once."""
    facts = read_by_relation("lama/google_re/*").drop_duplicates(_FACT, ignore_index=True)
    return facts.assign(template=facts["relation"].map(_GOOGLE_RE))


def read_conceptnet() -> pd.DataFrame:
    """ConceptNet, each fact once, with its relation's first template in place of the sentence that LAMA used."""
    rows = read_by_relation("lama/conceptnet/*")
    templates = rows.groupby("relation")["template"].first()
    facts = rows.dropna(subset="subject").drop_duplicates(_FACT, ignore_index=True)
    return facts.assign(template=facts["relation"].map(templates))


def read_squad_cloze() -> pd.DataFrame:
    """SQuAD questions rewritten as statements. Each is its own template, with no subject.

    Three hide their answer twice. Their second gap is filled with "something".
    """
    rows = read_lines("lama/squad.jsonl")
    templates = rows["masked_sentences"].str[0].str.replace("[MASK]", "[Y]", n=1).str.replace("[MASK]", "something")
    return pd.DataFrame({"relation": "SQuAD", "subject": "", "answer": rows["obj_label"], "template": templates})


def read_uhn() -> pd.DataFrame:
    """What both of LAMA-UHN's filters leave of the five T-REx relations whose subjects are people."""
    return read_by_relation("lama-uhn/*")[_FACT].drop_duplicates()


def read_pararel() -> tuple[pd.DataFrame, pd.DataFrame]:
    """ParaRel's facts and templates, for the relations that have one answer. A relation's first template is LAMA's."""
    facts, templates = (read_by_relation(f"pararel/{part}/*") for part in ("facts", "patterns"))
    facts, templates = (table[~table["relation"].isin(_MANY_ANSWERS)] for table in (facts, templates))
    return facts[_FACT].reset_index(drop=True), templates[["relation", "template"]].drop_duplicates()


def read_lpaqa() -> pd.DataFrame:
    """LPAQA's templates, by `kind`: the "best" single one, and those "mined", with the `weight` learned for each."""
    best = read_lines("lpaqa/LPAQA_relations.jsonl").assign(weight=1.0, kind="best")
    return pd.concat([best, read_by_relation("lpaqa/mine/*").assign(kind="mined")], ignore_index=True)
