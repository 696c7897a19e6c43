import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from conftest import available

import bertprobe as bp
from bertprobe.data.sources import fetch
from bertprobe.errors import LoadError
from bertprobe.models import elmo as elmo_module


def fixture(name):
    return available(fetch, f"elmo-fixtures/{name}")


@pytest.fixture(scope="module")
def elmo():
    fixture("options.json")
    return bp.load_elmo(fixture("lm_weights.hdf5").parent, device="cpu")


@pytest.fixture(scope="module")
def streams():
    return json.loads(fixture("sentences.json").read_bytes())


def test_word_embeddings_match_allennlp(elmo):
    words = fixture("vocab_test.txt").read_text(encoding="utf-8").strip().split("\n")
    with h5py.File(fixture("elmo_token_embeddings.hdf5")) as expected, torch.no_grad():
        ours = elmo.network.words([{"<S>": 256, "</S>": 257}.get(word, word) for word in words])
        np.testing.assert_allclose(ours, expected["embedding"], atol=1e-5)


@pytest.mark.parametrize("stream", range(3))
def test_top_layer_matches_allennlp_with_state_carried_on(elmo, streams, stream):
    carried = {}
    with h5py.File(fixture(f"lm_embeddings_{stream}.hdf5")) as expected, torch.no_grad():
        for index, sentence in enumerate(elmo.encode(streams[stream])):
            ours = elmo.network([sentence.tokens], carried)[-1][0, 1:-1]
            np.testing.assert_allclose(ours, np.concatenate(expected[str(index)], axis=-1), atol=1e-5)


def test_batched_sentences_start_from_a_zero_state(elmo, streams):
    for stream, vectors in enumerate(elmo.word_vectors([sentences[0] for sentences in streams] + ["Hi ."])[:3]):
        with h5py.File(fixture(f"lm_embeddings_{stream}.hdf5")) as expected:
            np.testing.assert_allclose(vectors[2], np.concatenate(expected["0"], axis=-1), atol=1e-5)
    np.testing.assert_allclose(elmo.word_vectors(["a b", "a b c d"])[0], elmo.word_vectors("a b")[0], atol=1e-5)


def test_elmo_goes_through_the_same_measures(elmo, streams):
    table = bp.contextuality(elmo, sum(streams, []), occurrences=8, standardise=True).table
    assert table["self_similarity"][0] == pytest.approx(1, abs=1e-5)  # the input layer sees no context
    assert table["self_similarity"][2] < 0.99 and table["mev_pca"].isna().tolist() == [True, False, False]


def test_official_files_are_downloaded(elmo, server, monkeypatch):
    monkeypatch.setattr(elmo_module, "OFFICIAL_ROOT", server.url)
    name = elmo_module.OFFICIAL["small"]
    server.replies[f"/{name}/elmo_{name}_options.json"] = [fixture("options.json").read_bytes()]
    server.replies[f"/{name}/elmo_{name}_weights.hdf5"] = [fixture("lm_weights.hdf5").read_bytes()]
    downloaded = bp.load_elmo("small", device="cpu")
    np.testing.assert_array_equal(downloaded.sentence_vectors("a cat"), elmo.sentence_vectors("a cat"))


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(LoadError, match="options.json"):
        bp.load_elmo(tmp_path)
    shutil.copy(fixture("options.json"), tmp_path)
    (tmp_path / "weights.hdf5").write_text("<html>Not found</html>")
    with pytest.raises(LoadError, match="weights.hdf5 is damaged"):
        bp.load_elmo(tmp_path)
