"""The manual's examples, run as they are printed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import BERT, DISTILBERT, available, real

from bertprobe.data.sts import read_sts
from bertprobe.publish.cli import main
from bertprobe.report.results import Results

MANUAL = Path(__file__).parents[1] / "book/manual"


@pytest.fixture(autouse=True)
def among_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(MANUAL / "examples", tmp_path / "work"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (MANUAL / page).read_text(encoding="utf-8"), re.DOTALL)


def names_after(page):
    namespace = {}
    for block in blocks(page, "python"):
        exec(block, namespace)
    return namespace


def test_using_the_library():
    real(BERT)
    assert len(names_after("library.md")["result"].table) == 13 and Path("contextuality.png").exists()


def test_your_model_your_text():
    real(DISTILBERT)
    names = names_after("your-own.md")
    assert {"soup", "bread", "rice"} <= set(names["geometry"].words["word"])
    assert names["data"]["label"].value_counts().to_dict() == {"past": 30, "present": 30}
    assert len(names["tense"].split.test) == 12 and names["tense"].table["accuracy"].max() > 75


def test_treebanks():
    real(DISTILBERT)
    names = names_after("treebanks.md")
    assert names["tags"].table["accuracy"].min() > 75 and names["tags"].table["selectivity"].min() > 0
    assert set(names["number"].words["upos"]) == {"NOUN"} and names["syntax"].margin.value.max() > 0
    assert names["official"].split.test.tolist() == list(range(24 * 7, 32 * 7)) and Path("syntax.png").exists()


def test_fine_tuning():
    real("sentence-transformers/all-MiniLM-L6-v2")
    names = names_after("fine-tuning.md")
    assert names["classifier"].scores.margin.low > 0 and names["predictions"]["label"].tolist() == ["past", "present"]
    assert names["output"] == {
        "label": "past",
        "score": pytest.approx(names["predictions"]["probability"][0], abs=1e-4),
    }
    assert names["similarity"].matrix[-1, -1] < names["similarity"].matrix[0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("command", "".join(blocks("your-own.md", "bash")).splitlines())
def test_whole_chapters_on_the_example_files(command):
    real(DISTILBERT), available(read_sts)
    _, *arguments = shlex.split(command)
    assert main(arguments) == 0
    assert list(Results.read(Path(f"{arguments[1]}.json")).provenance["models"]) == [DISTILBERT]
