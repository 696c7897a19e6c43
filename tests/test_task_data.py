"""The readers against the counts that the data sets' makers give, and the hub's complete sets on stand-ins."""

import pandas as pd
import pytest
from conftest import available

from bertprobe.data.conll import read_entities
from bertprobe.data.glue import read_glue
from bertprobe.data.squad import read_squad
from bertprobe.data.swag import read_swag
from bertprobe.data.wikitext import read_wikitext
from bertprobe.errors import InputError, LoadError
from bertprobe.methods.tagging import tagged_spans


@pytest.mark.parametrize(
    "task, split, counts",
    [
        ("cola", "dev", [324, 719]),
        ("mnli", "dev", [3479, 3123, 3213]),
        ("mrpc", "train", [1194, 2474]),
        ("mrpc", "dev", [129, 279]),
        ("mrpc", "test", [578, 1147]),
        ("qnli", "dev", [2702, 2761]),
        ("rte", "train", [1249, 1241]),
        ("sst2", "dev", [428, 444]),
    ],
)
def test_glue_loses_no_row(task, split, counts):
    table = available(read_glue, task, split)
    assert table["label"].value_counts().sort_index().tolist() == counts and table.notna().all(axis=None)


def test_our_own_splits_do_not_leak():
    train, dev = (set(available(read_glue, "qqp", split)[["first", "second"]].stack()) for split in ("train", "dev"))
    assert len(train) > 20_000 and not train & dev
    train, dev = (set(available(read_glue, "qnli", split)["second"]) for split in ("train", "dev"))
    assert len(train) > 5_000 and not train & dev
    items = pd.concat(available(read_swag, split) for split in ("train", "dev"))
    assert len(set(map(tuple, items["choices"]))) == 1_100 and items["context"].str.len().min() > 0
    with pytest.raises(InputError, match="not public"):
        read_glue("rte", "test")


def test_mnli_has_no_full_stop_on_either_side():
    for split, size in {"train": 9_888, "dev": 9_815}.items():
        table = available(read_glue, "mnli", split)
        assert len(table) == size and not (table["first"] + table["second"]).str.contains(".", regex=False).any()


def test_entities_are_in_iob2():
    table = available(read_entities, "dev")
    assert (len(table), table["document"].nunique()) == (3_250, 216)
    assert table["tags"].explode().str.startswith("B-").sum() == table["tags"].map(tagged_spans).map(len).sum() == 5_942


def test_squad_offsets_point_at_the_answers():
    table = available(read_squad, 2, "dev")
    assert (len(table), (table["start"] < 0).sum(), len(available(read_squad, 1, "dev"))) == (6_078, 3_168, 10_507)
    assert all(row.context[row.start :].startswith(row.answers[0]) for row in table.itertuples() if row.answers)


def test_wikitext_has_its_articles_and_no_markup():
    articles = available(read_wikitext, "train")
    assert [len(articles), len(available(read_wikitext, "test"))] == [155, 60]
    assert not any("@-@" in sentence or sentence.startswith("= =") for article in articles for sentence in article)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Writes a data set as the hub holds it: Parquet files, and a card that lists them."""
    import datasets

    monkeypatch.setenv("BERTPROBE_DATA", str(tmp_path))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def write(name, config, split, rows):
        folder = tmp_path / "hub" / name
        (folder / config).mkdir(parents=True)
        pd.DataFrame(rows).to_parquet(folder / config / f"{split}-00000-of-00001.parquet")
        files = f"  data_files:\n  - split: {split}\n    path: {config}/{split}-*"
        (folder / "README.md").write_text(f"---\nconfigs:\n- config_name: {config}\n{files}\n---\n")

    return write


@pytest.mark.parametrize(
    "task, split, part, columns",
    [
        ("mnli", "dev", "validation_matched", ("premise", "hypothesis")),
        ("qnli", "train", "train", ("question", "sentence")),
        ("qqp", "dev", "validation", ("question1", "question2")),
    ],
)
def test_complete_glue(stand_in, task, split, part, columns):
    stand_in("nyu-mll/glue", task, part, {columns[0]: ["One."], columns[1]: ["Two."], "label": [1], "idx": [0]})
    assert read_glue(task, split, complete=True).to_dict("records") == [{"first": "One.", "second": "Two.", "label": 1}]
    with pytest.raises(LoadError, match="Cannot load the .* split"):
        read_glue(task, "train" if split == "dev" else "dev", complete=True)


def test_complete_squad_and_swag(stand_in):
    answers = [{"text": ["red", "a red"], "answer_start": [2, 0]}, {"text": [], "answer_start": []}]
    rows = {"id": ["1", "2"], "title": "T", "context": "a red fox", "question": "Which?", "answers": answers}
    stand_in("rajpurkar/squad_v2", "squad_v2", "validation", rows)
    table = read_squad(2, "dev", complete=True)
    assert table["answers"].tolist() == [["red", "a red"], []] and table["start"].tolist() == [2, -1]
    endings = {f"ending{at}": [f"does {at}."] for at in range(4)}
    stand_in("allenai/swag", "regular", "train", {"sent1": ["He sits."], "sent2": ["He"], "label": [2], **endings})
    ((context, choices, label),) = read_swag("train", complete=True).to_numpy()
    assert (context, choices[label]) == ("He sits.", "He does 2.")
