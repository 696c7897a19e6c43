"""Experiments, records and fingerprints, on a toy study with a tiny model."""

import importlib
import shutil
import sys

import pandas as pd
import pytest

from bertprobe import studies
from bertprobe.errors import BertprobeError, InputError, LoadError
from bertprobe.methods import pretraining
from bertprobe.models.alignment import Encoded
from bertprobe.report.claims import Findings
from bertprobe.report.results import Results
from bertprobe.studies.experiment import list_experiments
from bertprobe.studies.recording import explain_staleness, record_experiments
from bertprobe.studies.records import get_record_directory, read_provenances
from bertprobe.studies.runner import ExperimentRunner
from bertprobe.training.loop import Recipe

TOY_STUDY = """
import numpy as np
import pandas as pd

import bertprobe as bp
from bertprobe.methods import pretraining
from bertprobe.studies.experiment import experiment
from bertprobe.training.examples import Example, Row
from bertprobe.training.heads import fine_tune, which_class
from bertprobe.training.loop import Recipe

CALLS = []
ROWS = [Row((2, *range(5 + index, 15 + index), 3)) for index in range(4)]

@experiment("pooling", repeat_count=(1, 3, 5))
def pool_sentences(repeat_count, path=""):
    CALLS.append("pooling")
    sentences = bp.read_sentences(path) if path else ["the cat sat", "a dog ran by"] * repeat_count
    return {"vectors": pd.DataFrame({"first_value": bp.load(MODEL).sentence_vectors(sentences, 3)[0, :, 0]})}

@experiment("masking", row_count=(2, 4, 4))
def restore_masked_tokens(row_count):
    CALLS.append("masking")
    model, generator = bp.load(MODEL), np.random.default_rng(0)
    examples = [pretraining.masked(model.plain_tokenizer, row, generator) for row in ROWS[:row_count]]
    return {"tokens": pretraining.restored(model, examples)}

@experiment("training", epochs=(2, 3, 4))
def train_classifier(epochs, precision=None):
    CALLS.append("training")
    examples = [Example((row,), (0,), (index % 2,)) for index, row in enumerate(ROWS)]
    _, history = fine_tune(bp.load(MODEL), 2, which_class, examples, Recipe(1e-2, epochs, 2, precision=precision))
    return {"steps": pd.DataFrame({"loss": history.losses})}
"""


@pytest.fixture
def install_study(tiny_folder, tmp_path, monkeypatch):
    """Return a function that installs a source text as the toy study's experiments, with an empty cache."""
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").touch()
    monkeypatch.setattr(studies, "__path__", [*studies.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("BERTPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)

    def install(source=TOY_STUDY):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        (tmp_path / "toy/experiments.py").write_text(f"MODEL = {str(tiny_folder)!r}\n{source}")
        sys.modules.pop("bertprobe.studies.toy.experiments", None)
        importlib.invalidate_caches()
        return importlib.import_module("bertprobe.studies.toy.experiments")

    yield install
    sys.modules.pop("bertprobe.studies.toy", None)


@pytest.fixture
def study(install_study):
    """The toy study with its records written, and nothing in the cache."""
    install_study()
    record_experiments("toy")
    return install_study()


def list_stale_experiments():
    return [name for name, experiment in list_experiments("toy").items() if explain_staleness("toy", experiment)]


def mutate_pooling(patch):
    original = Encoded.whole
    patch.setattr(Encoded, "whole", lambda self, pool: original(self, "last"))


def mutate_mask_rule(patch):
    original = pretraining._id
    patch.setattr(pretraining, "_id", lambda tokenizer, token: original(tokenizer, token.replace("MASK", "UNK")))


def mutate_schedule(patch):
    patch.setattr(Recipe, "rate_at", lambda self, step, step_count: 1.0)


def test_exactly_the_experiments_that_use_changed_code_are_stale(study, install_study):
    for mutate, name in [(mutate_pooling, "pooling"), (mutate_mask_rule, "masking"), (mutate_schedule, "training")]:
        with pytest.MonkeyPatch.context() as patch:
            install_study()
            mutate(patch)
            assert list_stale_experiments() == [name]


def test_a_rename_makes_nothing_stale_but_a_parameter_does(study, install_study):
    renamed_source = TOY_STUDY.replace("pool_sentences", "embed").replace("ROWS", "INPUT_ROWS")
    install_study(renamed_source)
    assert list_stale_experiments() == []
    install_study(renamed_source.replace("(1, 3, 5)", "(1, 4, 5)").replace("(2, 4, 4)", "(2, 4, 3)"))
    assert list_stale_experiments() == ["pooling"], "a parameter of the full scale is not recorded"


def test_a_record_equals_a_computation_and_says_which_it_was(study, tiny_folder, tmp_path, capsys):
    tables = []
    for mode, source, message in [
        ("recorded", "recorded", "loaded from its record"),
        ("compute", "computed", "computed now"),
        ("compute", "cached", "loaded from the local cache"),
    ]:
        findings = Findings("toy", "standard")
        tables.append(ExperimentRunner(findings, mode).run("masking"))
        findings.save()
        results = Results.read(tmp_path / "toy.json")
        assert results.provenance["experiments"]["masking"]["source"] == source and message in capsys.readouterr().out
        assert list(results.provenance["models"]) == [tiny_folder.name]
        assert ("loaded the records of masking" in results.run) == (source == "recorded")
        assert ([] if source == "recorded" else ["masking"]) == study.CALLS
    for other_tables in tables[1:]:
        assert list(other_tables) == list(tables[0]) == ["tokens"]
        pd.testing.assert_frame_equal(other_tables["tokens"], tables[0]["tokens"], atol=1e-4)


def test_other_parameters_and_an_edited_file_are_computed(study, tmp_path):
    assert len(ExperimentRunner(Findings("toy", "smoke"), "recorded").run("pooling")["vectors"]) == 2
    runner = ExperimentRunner(Findings("toy", "standard"), "recorded")
    for line_count in (1, 3):
        (tmp_path / "mine.txt").write_text("The cat sat.\n" * line_count)
        assert len(runner.run("pooling", path="mine.txt")["vectors"]) == line_count


@pytest.mark.parametrize(
    "has_gpu, option, expected", [(False, None, True), (True, None, False), (False, "compute", False)]
)
def test_auto_follows_the_command_and_then_the_hardware(install_study, monkeypatch, has_gpu, option, expected):
    install_study()
    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    if option:
        monkeypatch.setenv("BERTPROBE_RESULTS", option)
    assert ExperimentRunner(Findings("toy", "standard"), "auto")._prefers_records == expected
    with pytest.raises(InputError, match="RESULTS='stored'"):
        ExperimentRunner(Findings("toy", "standard"), "stored")


def test_one_failure_loses_no_other_record_and_stale_resumes(install_study, capsys):
    install_study(TOY_STUDY.replace('CALLS.append("pooling")', 'raise OSError("dead address")'))
    with pytest.raises(BertprobeError, match="Not recorded: pooling"):
        record_experiments("toy")
    earlier_provenances = read_provenances("toy")
    assert list(earlier_provenances) == ["masking", "training"] and "dead address" in capsys.readouterr().err
    install_study()
    record_experiments("toy", only_stale=True)
    provenances = read_provenances("toy")
    assert provenances.pop("pooling")["parameters"] == {"repeat_count": 3, "path": ""}
    assert provenances == earlier_provenances


def test_a_modified_table_is_refused_and_stale(study):
    path = get_record_directory("toy") / "pooling.vectors.parquet"
    pd.read_parquet(path).mul(2).to_parquet(path)
    with pytest.raises(LoadError, match="bertprobe record toy pooling"):
        ExperimentRunner(Findings("toy", "standard"), "recorded").run("pooling")
    assert list_stale_experiments() == ["pooling"]
