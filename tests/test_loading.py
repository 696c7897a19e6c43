import copy
import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import BERT, real
from safetensors.torch import load_file, save_file

import bertprobe as bp
from bertprobe.errors import InputError, LoadError


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model")


def load_error(name, tmp_path, **environment):
    """The hub's address is read on import, so each case needs a process of its own."""
    script = f"import bertprobe as bp\ntry: bp.load({name!r})\nexcept OSError as error: print(error)"
    environment = {**os.environ, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), **environment}
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stdout


def test_a_wrong_name_says_so(server, tmp_path):
    message = load_error("nobody/nothing", tmp_path, HF_ENDPOINT=server.url)
    assert "nobody/nothing" in message and "Check the spelling" in message and len(message) < 200


def test_no_connection_says_so(server, tmp_path):
    message = load_error(BERT, tmp_path, HF_ENDPOINT=server.url, HF_HUB_OFFLINE="1")
    assert "connection" in message and len(message) < 200


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_half_a_file_is_reported(folder, file):
    content = (folder / file).read_bytes()
    (folder / file).write_bytes(content[: len(content) // 2])
    with pytest.raises(LoadError, match="missing or damaged"):
        bp.load(folder)


def test_missing_weights_are_not_filled_at_random(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({key: value for key, value in weights.items() if "layer.2" not in key}, folder / "model.safetensors")
    with pytest.raises(LoadError, match="lacks 16 of its weights"):
        bp.load(folder)


def test_a_missing_tokenizer_is_not_invented(folder):
    for path in folder.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(LoadError, match="tokenizer"):
        bp.load(folder)


def test_a_models_own_code_is_not_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(LoadError, match="code of its own"):
        bp.load(folder)
    assert not (folder / "ran").exists()


def test_untrained_weights_follow_the_seed(tiny, tiny_folder):
    first, again, other = (bp.load(tiny_folder, untrained=True, seed=s).sentence_vectors("the cat") for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)
    assert not np.allclose(first, tiny.sentence_vectors("the cat"))


@pytest.mark.parametrize(
    "options",
    [{"precision": "int8"}, {"device": "abacus"}, {"device": "cuda:99"}, {"device": "mps"}, {"device": "meta"}],
)
def test_bad_settings_are_named(tiny_folder, options):
    with pytest.raises(InputError, match=next(iter(options))):
        bp.load(tiny_folder, **options)


def test_the_revision_is_recorded():
    assert re.fullmatch("[0-9a-f]{40}", real(BERT).revision)


def test_copied_and_pickled_models_give_the_same_vectors(tiny):
    pickle.dumps(tiny.network)
    sentence = "the [SEP] cat"
    expected = tiny.sentence_vectors(sentence)
    for model in (copy.deepcopy(tiny), pickle.loads(pickle.dumps(tiny)), tiny):
        np.testing.assert_array_equal(model.sentence_vectors(sentence), expected)


def test_pickled_model_runs_in_another_process(tiny):
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).sentence_vectors('the cat')[-1, 0, 0])"
    output = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(tiny))
    assert float(output) == pytest.approx(tiny.sentence_vectors("the cat")[-1, 0, 0], abs=1e-5)


def test_load_trials_ignore_the_callers_autocast(tiny_folder):
    autocast_states = []
    handle = torch.nn.modules.module.register_module_forward_hook(
        lambda *_: autocast_states.append(torch.is_autocast_enabled("cpu"))
    )
    with handle, torch.autocast("cpu"):
        bp.load(tiny_folder, device="cpu")
    assert set(autocast_states) == {False}
