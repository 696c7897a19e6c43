import contextlib
import functools
import http.server
import os
import shutil
import threading

import pytest
import torch
import transformers

import bertprobe as bp
from bertprobe.data import sources
from bertprobe.errors import LoadError
from bertprobe.folders import list_cache_directories

BERT = "google-bert/bert-base-cased"
UNCASED = "google-bert/bert-base-uncased"
DISTILBERT = "distilbert/distilbert-base-uncased"
GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
MBERT = "google-bert/bert-base-multilingual-cased"
XLMR = "FacebookAI/xlm-roberta-base"
FAMILIES = [
    BERT,
    ROBERTA,
    DISTILBERT,
    "answerdotai/ModernBERT-base",
    GPT2,
    "HuggingFaceTB/SmolLM2-135M",
]


@contextlib.contextmanager
def use_private_cache(directory):
    """Set `BERTPROBE_CACHE` to `directory`, in which only the pinned data files link to the user's cache.

    They are downloaded once for all runs. Results and unpinned files, which tests fake, never touch the user's cache.
    """
    user_data_directory = list_cache_directories("data")[0].absolute()
    (directory / "data").mkdir(parents=True)
    for name in {file.split("/")[0] for file in sources.sources()}:
        with contextlib.suppress(OSError):  # a read-only cache, or no permission to create symbolic links
            (user_data_directory / name).mkdir(parents=True, exist_ok=True)
            (directory / "data" / name).symlink_to(user_data_directory / name, target_is_directory=True)
    with pytest.MonkeyPatch.context() as patch:
        if data_directory := os.environ.get("BERTPROBE_DATA"):
            patch.setenv("BERTPROBE_DATA", os.path.abspath(data_directory))
        patch.setenv("BERTPROBE_CACHE", str(directory))
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with use_private_cache(tmp_path_factory.mktemp("cache")):
        yield


@functools.lru_cache(maxsize=3)
def real(name):
    """A real model, shared between tests: do not change it."""
    return available(bp.load, name, device="cpu")


def available(reader, *args, **kwargs):
    """What `reader` returns. If it cannot be had the test skips, except under CI."""
    try:
        return reader(*args, **kwargs)
    except LoadError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium or Chrome to test the pages.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A three-layer BERT with random weights and a made-up vocabulary, which needs no hub."""
    folder = tmp_path_factory.mktemp("tiny-bert")
    letters = "abcdefghijklmnopqrstuvwxyz"
    words = ["the", "a", "cat", "dog", "bank", "river", "sat", "ran", "by", "on", "mat", "and", "is", "it"]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = dict.fromkeys([*specials, *words, *letters, *(f"##{letter}" for letter in letters), *".,?!<>$_/[]'"])
    transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=4,
        intermediate_size=64,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    return folder


@pytest.fixture
def tiny(tiny_folder):
    return bp.load(tiny_folder, device="cpu")


@pytest.fixture
def save_tiny(tiny_folder, tmp_path):
    """Saves a two-layer model of any family in `tmp_path`, and gives it back with its tokenizer."""

    def save(builder, family, **options):
        tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
        options |= {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
        config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), pad_token_id=0, **options)
        torch.manual_seed(0)
        network = builder.from_config(config).eval()
        for weight in network.parameters():
            weight.data.normal_(std=0.3)
        network.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
        return network, tokenizer

    return save


@pytest.fixture
def server():
    """A loopback server. `replies[path]` lists the bodies to send in turn; any other path is not found."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            running.requests.append(self.path)
            bodies = running.replies.get(self.path)
            body = (bodies.pop(0) if len(bodies) > 1 else bodies[0]) if bodies else b""
            self.send_response(200 if bodies else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    running = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    running.replies, running.requests, running.url = {}, [], f"http://127.0.0.1:{running.server_port}"
    threading.Thread(target=running.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield running
    running.shutdown()
    running.server_close()
