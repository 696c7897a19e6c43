"""A knowledge graph, and text whose names are linked to entities."""

import json
from collections import defaultdict

import pandas as pd

from bertprobe.data.lama import read_by_relation
from bertprobe.data.sources import fetch


def read_codex(split: str) -> pd.DataFrame:
    """CoDEx-M's "train", "valid" or "test" triples of Wikidata ids: `head`, `relation` and `tail`."""
    return pd.read_csv(fetch(f"codex-m/{split}.txt"), sep="\t", names=["head", "relation", "tail"])


def read_evidence() -> pd.DataFrame:
    """T-REx facts (`head`, `relation`, `tail`, `subject`, `answer`), with a row for each Wikipedia sentence.

    A `sentence` has `[MASK]` where the answer was. `subject_written` and `answer_written` are as it spells them.
    """
    facts = read_by_relation("trex-evidence/P*").explode("evidences", ignore_index=True)
    names = {"sub_surface": "subject_written", "obj_surface": "answer_written", "masked_sentence": "sentence"}
    written = pd.DataFrame(facts["evidences"].tolist()).rename(columns=names)[list(names.values())]
    facts = facts.rename(columns={"sub_uri": "head", "obj_uri": "tail"})
    return facts[["head", "relation", "tail", "subject", "answer"]].join(written).drop_duplicates(ignore_index=True)


def read_types() -> dict[str, list[str]]:
    """What each entity is an instance of, in words."""
    lines = fetch("trex-evidence/TREx_instanceof.txt").read_text(encoding="utf-8").splitlines()
    return {
        entity: [kind.partition(",")[2] for kind in kinds] for entity, *kinds in (line.split("\t") for line in lines)
    }


def read_docred() -> pd.DataFrame:
    """Re-DocRED's sentences: `document`, `words`, and the `entities` (names, dates and numbers) as word ranges."""
    rows = []
    for index, document in enumerate(json.loads(fetch("re-docred/dev_revised.json").read_bytes())):
        ranges = defaultdict(set)
        for mention in (mention for entity in document["vertexSet"] for mention in entity):
            ranges[mention["sent_id"]].add(tuple(mention["pos"]))
        rows += [(index, words, sorted(ranges[at])) for at, words in enumerate(document["sents"])]
    return pd.DataFrame(rows, columns=["document", "words", "entities"])
