import errno
import importlib
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import bertprobe as bp
from bertprobe import folders, source_hash
from bertprobe.data import sources
from bertprobe.data.user_files import TextFile
from bertprobe.models import cache, cache_keys
from bertprobe.models.cache import cached, digest
from bertprobe.training import checkpoints


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.setenv("BERTPROBE_CACHE", str(tmp_path))
    return tmp_path / "results"


def slow_stamp(_):
    time.sleep(0.05)
    return time.time_ns()


def notebook_function(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["step"]


def test_a_result_is_reused_until_an_argument_changes():
    assert cached(slow_stamp)(np.ones(3)) == cached(slow_stamp)(np.ones(3)) != cached(slow_stamp)(np.ones(4))


def test_weights_tokenizer_and_precision_are_in_the_key(tiny, tiny_folder):
    keys = [digest(tiny), digest(bp.load(tiny_folder, device="cpu", precision="bfloat16"))]
    before = cached(tiny.sentence_vectors)("the cat")
    assert digest(tiny) == digest(bp.load(tiny_folder, device="cpu")) == keys[0]
    tiny.network.bert.encoder.layer[2].output.dense.weight.data[0, 0] += 1
    assert not np.array_equal(cached(tiny.sentence_vectors)("the cat"), before)
    keys.append(digest(tiny))
    tiny.plain_tokenizer.normalizer.lowercase = False
    assert len({*keys, digest(tiny)}) == 4


def test_the_source_hash_covers_modules_and_data_checksums(tmp_path, monkeypatch):
    library = shutil.copytree(source_hash._PACKAGE_DIRECTORY, tmp_path / "bertprobe")
    monkeypatch.setattr(source_hash, "_PACKAGE_DIRECTORY", library)
    hashes = [source_hash.compute_source_hash()]
    for file_name in ("models/batching.py", "data/sources.tsv"):
        with (library / file_name).open("a") as file:
            file.write("x = 1\n")
        hashes.append(source_hash.compute_source_hash())
    assert len(set(hashes)) == 3
    key = digest(bp.contextuality)
    assert cached(slow_stamp)(1) != cached(slow_stamp)(1), "nothing is stored once the source differs from the imported"
    monkeypatch.setattr(cache_keys, "IMPORT_TIME_HASH", hashes[-1])
    assert digest(bp.contextuality) != key


@pytest.mark.parametrize("module_name", ["__main__", "bertprobe.methods.example", "numpy"])
def test_closures_are_in_the_key(module_name):
    namespace = {"__name__": module_name}
    exec("def make_constant(value): return lambda: value", namespace)
    assert [cached(namespace["make_constant"](value))() for value in (1, 2)] == [1, 2]


def test_private_attributes_and_unsaved_buffers_are_in_the_key():
    class Network(torch.nn.Module):
        def __init__(self, private_value, buffer_value):
            super().__init__()
            self._table, self._owner = torch.tensor(private_value), [self]
            self.register_buffer("offset", torch.tensor(buffer_value), persistent=False)

    assert len({digest(Network(*values)) for values in [(0, 0), (0, 0), (1, 0), (0, 1)]}) == 3


def test_the_resolved_precision_is_in_the_key(monkeypatch):
    stamps = []
    for precision in ("float32", "bfloat16", "float32"):
        monkeypatch.setattr(cache, "mixed_precision", lambda device, precision=precision: precision)
        stamps.append(cached(slow_stamp)(1))
    assert stamps[0] == stamps[2] != stamps[1]


def test_an_entry_is_invalid_once_a_model_that_it_loaded_changes(tiny_folder, tmp_path):
    directory = shutil.copytree(tiny_folder, tmp_path / "model")
    source = f"import time, bertprobe as bp\ndef step(): return bp.load({str(directory)!r}).n_layers, time.time_ns()"
    step = cached(notebook_function(source))
    assert step() == step() and step()[0] == 3
    config_path = directory / "config.json"
    config_path.write_text(config_path.read_text().replace('"num_hidden_layers": 3', '"num_hidden_layers": 2'))
    assert step()[0] == 2


def test_a_path_argument_is_hashed_by_content(tmp_path):
    path = tmp_path / "mine.txt"
    for sentence in ("One.", "Two."):
        path.write_text(sentence)
        assert cached(bp.read_sentences)(path) == cached(bp.read_sentences)(TextFile(path)) == [sentence]


def test_a_users_module_is_hashed_as_imported_and_an_installed_one_by_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "users_module.py").write_text("VALUE = 1")
    (tmp_path / "vendor_module.py").write_text(
        "import threading\nLOCK = threading.Lock()\ndef get(): return LOCK and 0"
    )
    (tmp_path / "vendor-1.0.dist-info").mkdir()  # as `pip install --target` leaves it
    (tmp_path / "vendor-1.0.dist-info/RECORD").write_text("vendor_module.py,,\n")
    source = "import users_module\nfrom vendor_module import get\ndef step(): return users_module.VALUE + get()"
    step = notebook_function(source)
    (tmp_path / "users_module.py").write_text("VALUE = 20")
    assert cached(step)() == 1
    importlib.reload(sys.modules["users_module"])
    assert cached(step)() == 20


@contextmanager
def limit_file_size(byte_count):
    """Make each write past `byte_count` fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_costs_only_one_line(tiny, tmp_path, capsys):
    with limit_file_size(5_000):
        checkpoint = checkpoints.Checkpoint(tiny.network, "settings")
        checkpoint.save([tiny.network], "history")
        assert cached(np.ones)(10_000).sum() == 10_000
    assert checkpoint.resume([tiny.network]) is None and not list(tmp_path.rglob("*.part"))
    (line,) = capsys.readouterr().err.splitlines()
    assert "BERTPROBE_CACHE" in line


def test_every_use_of_an_unwritable_cache_continues(tiny, server, tmp_path, capsys, monkeypatch):
    sentences = ["the cat sat on the mat", "the dog sat by the cat", "a cat ran by a dog"]
    expected = bp.contextuality(tiny, sentences, min_count=2, occurrences=5).table
    (tmp_path / "file").touch()  # not even root can create a directory in it
    monkeypatch.setenv("BERTPROBE_CACHE", str(tmp_path / "file/cache"))
    server.replies["/a"] = [b"content"]
    assert [sources.fetch_unpinned(f"{server.url}/a", "a.txt").read_bytes() for _ in range(2)] == [b"content"] * 2
    assert server.requests == ["/a"] and cached(slow_stamp)(1) == cached(slow_stamp)(1)
    assert bp.contextuality(tiny, sentences, min_count=2, occurrences=5).table.equals(expected)
    assert capsys.readouterr().err.count("BERTPROBE_CACHE") == 1


def test_a_cache_that_fills_up_stays_readable_and_scratch_files_move(tmp_path):
    stamp, content = cached(slow_stamp)(1), np.arange(4_000, dtype=np.int32)
    with folders.ScratchFile() as file:
        file.write(content[:1_000])
        file._file = Mock(wraps=file._file, write=Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        file.write(content[1_000:])
        file.seek(0)
        assert file.read() == content.tobytes() and tmp_path not in file._directory.parents
    assert cached(slow_stamp)(1) == stamp


def test_a_notebooks_code_is_in_the_key_with_all_that_it_uses():
    source = "N = 1\ndef helper(x): return x + N\ndef step(xs): return [helper(x) for x in xs] if xs else step([0])"
    assert digest(notebook_function(source)) == digest(notebook_function(f"\n\n{source}"))
    for old, new, expected in [("", "", 2), ("N = 1", "N = 2", 3), ("x + N", "x - N", 0), ("in xs", "in [7]", 8)]:
        assert cached(notebook_function(source.replace(old, new)))([1]) == [expected]


def test_a_damaged_entry_is_made_again(results):
    first = cached(slow_stamp)(1)
    (entry,) = results.glob("*.pickle")
    entry.write_bytes(entry.read_bytes()[:5])
    assert first != cached(slow_stamp)(1) == cached(slow_stamp)(1)


def test_a_failed_write_leaves_nothing(results):
    with pytest.raises(TypeError):
        cached(notebook_function("def step(): return [bytes(10**6), (x for x in [])]"))()
    assert {path.suffix for path in results.iterdir()} <= {".lock"}


def test_a_fresh_run_ignores_only_earlier_results(monkeypatch):
    earlier = cached(slow_stamp)(1)
    monkeypatch.setenv("BERTPROBE_FRESH_SINCE", str(time.time()))
    assert earlier != cached(slow_stamp)(1) == cached(slow_stamp)(1)


def test_two_runs_at_once_share_the_work():
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(cached(slow_stamp), [1, 1])
    assert first == second


@pytest.mark.parametrize(
    "source",
    [
        "class A:\n size = 1\ndef step(): return A.size",
        "class A:\n @staticmethod\n def f(): return 1\ndef step(): return A.f()",
        "class A:\n @property\n def f(self): return 1\nclass B(A): pass\ndef step(): return B().f",
        "import functools\n@functools.cache\ndef f(): return 1\ndef step(): return f()",
        "import functools\n@functools.wraps(len)\ndef step(): return 1",
    ],
)
def test_a_notebooks_classes_and_decorators_are_in_the_key(source):
    assert [cached(notebook_function(source.replace("1", digit)))() for digit in "12"] == [1, 2]


def test_hooks_are_in_the_key(tiny):
    before = cached(tiny.sentence_vectors)("the cat")
    with tiny.network.bert.encoder.layer[0].output.dense.register_forward_hook(lambda _, __, output: 0 * output):
        assert not np.array_equal(cached(tiny.sentence_vectors)("the cat"), before)
