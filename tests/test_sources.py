import hashlib
import re

import pytest
from conftest import use_private_cache

from bertprobe.data import senteval, sources
from bertprobe.errors import LoadError

CONTENT = b"one\ntwo\n" * 100
ERROR_PAGE = b"<html>Too many requests</html>"


@pytest.fixture
def listed(server, tmp_path, monkeypatch):
    """One listed file, served from loopback, with an empty cache and an empty data folder."""
    row = sources.Source("set/a.txt", f"{server.url}/a", hashlib.sha256(CONTENT).hexdigest(), "800", "MIT", "us")
    monkeypatch.setattr(sources, "sources", lambda: {row.file: row})
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setenv("BERTPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BERTPROBE_DATA", str(tmp_path))
    server.replies["/a"] = [CONTENT]
    return row.file


def test_a_file_is_downloaded_once(listed, server):
    assert sources.fetch(listed).read_bytes() == sources.fetch(listed).read_bytes() == CONTENT
    assert server.requests == ["/a"]


def test_a_bad_download_is_retried_and_a_damaged_copy_replaced(listed, server):
    server.replies["/a"] = [ERROR_PAGE, CONTENT[:300], CONTENT]
    sources.fetch(listed).write_bytes(CONTENT[:300])
    assert sources.fetch(listed).read_bytes() == CONTENT and len(server.requests) == 4


@pytest.mark.parametrize("replies, cause", [([ERROR_PAGE], "wrong checksum"), ([], "HTTPError")])
def test_a_failed_download_says_what_to_do(listed, server, replies, cause):
    server.replies["/a"] = replies
    with pytest.raises(LoadError, match=f"{cause}.* set/a.txt .*BERTPROBE_DATA"):
        sources.fetch(listed)


def test_no_connection_says_what_to_do(listed, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(LoadError, match="Check your connection"):
        sources.fetch(listed)


@pytest.mark.parametrize("damaged", [ERROR_PAGE, CONTENT[:300]])
def test_the_data_folder_comes_first_and_is_never_written(listed, server, tmp_path, damaged):
    path = tmp_path / listed
    path.parent.mkdir()
    path.write_bytes(CONTENT)
    assert sources.fetch(listed) == path
    path.write_bytes(damaged)
    with pytest.raises(LoadError, match="a.txt is damaged"):
        sources.fetch(listed)
    assert path.read_bytes() == damaged and not server.requests


def test_test_runs_share_pinned_downloads_and_nothing_else(listed, server, tmp_path):
    server.replies["/unpinned"] = [b"fake"]
    for run_name in ("first", "second"):
        with use_private_cache(tmp_path / run_name):
            assert sources.fetch(listed).read_bytes() == CONTENT
            sources.fetch_unpinned(f"{server.url}/unpinned", "weights/fake.bin")
    assert server.requests == ["/a", "/unpinned", "/unpinned"]
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == [tmp_path / "cache/data" / listed]


def test_every_source_is_pinned_and_credited():
    for row in sources.sources().values():
        assert re.fullmatch("https://.*/[0-9a-f]{40}/.*", row.url) and len(row.sha256) == 64
        assert row.licence and row.credit


SENTEVAL_ROWS = [b'tr\tO\t" Go , she said .\n', b"va\tI\textra\tIt did .\n", b"te\tO\tYes .\n"]
SENTEVAL_FILE = SENTEVAL_ROWS[0] * 99_996 + SENTEVAL_ROWS[1] * 9_996 + SENTEVAL_ROWS[2] * 9_996


def read_served_task(server, monkeypatch, content):
    monkeypatch.setattr(senteval, "COMPLETE_ROOT", server.url)
    server.replies["/data/probing/bigram_shift.txt"] = [content]
    return senteval.read_probing_task("BShift", complete=True)


def test_a_complete_senteval_file_is_downloaded_and_parsed(listed, server, monkeypatch):
    assert read_served_task(server, monkeypatch, SENTEVAL_FILE).value_counts().to_dict() == {
        ("train", "O", '" Go , she said .'): 99_996,
        ("dev", "I", "It did ."): 9_996,
        ("test", "O", "Yes ."): 9_996,
    }


@pytest.mark.parametrize(
    "content, cause",
    [
        pytest.param(b"".join(SENTEVAL_ROWS), "'tr': 1, .* expected at least", id="three rows"),
        pytest.param(SENTEVAL_FILE[: -500 * len(SENTEVAL_ROWS[2])], "'te': 9496", id="truncated between lines"),
        pytest.param(SENTEVAL_FILE[:-4], "a line is truncated", id="truncated inside a line"),
        pytest.param(ERROR_PAGE + b"\n", "lacks a split", id="error page"),
        pytest.param(b"\x1f\x8b", "not UTF-8", id="binary"),
    ],
)
def test_an_incomplete_senteval_file_is_refused(listed, server, monkeypatch, content, cause):
    with pytest.raises(LoadError, match=f"bigram_shift.txt is damaged: .*{cause}"):
        read_served_task(server, monkeypatch, content)
