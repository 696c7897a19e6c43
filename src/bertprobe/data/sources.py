"""Where each data file comes from. The project carries this list, and none of the files."""

import csv
import fnmatch
import functools
import logging
import os
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pooch

from bertprobe.errors import LoadError
from bertprobe.folders import list_cache_directories, write_in_cache

_RETRIES = 2


class Source(NamedTuple):
    file: str
    url: str
    sha256: str
    bytes: str
    licence: str
    credit: str


@functools.cache
def sources() -> dict[str, Source]:
    """Every data file that the book uses, by its relative path."""
    lines = (files("bertprobe.data") / "sources.tsv").read_text(encoding="utf-8").splitlines()
    return {row["file"]: Source(**row) for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)}


def fetch(name: str) -> Path:
    """A listed file, checksum checked: from the `BERTPROBE_DATA` folder, the cache, or its public address."""
    source = sources()[name]
    if local := local_copy(name):
        if pooch.file_hash(local) != source.sha256:
            raise LoadError(f"{local} is damaged: its checksum is wrong. Delete it, or replace it from {source.url}")
        return local
    return _download(source.url, name, source.sha256)


def listed(pattern: str) -> list[str]:
    """The files whose paths match a pattern such as "lama/trex/*"."""
    return fnmatch.filter(sources(), pattern)


def read_lines(name: str) -> pd.DataFrame:
    """A listed file with a JSON object on each line. Text that looks like a number stays text."""
    return pd.read_json(fetch(name), lines=True, dtype=False)


def fetch_unpinned(url: str, name: str) -> Path:
    """As `fetch`, for a file whose checksum nobody has published. The caller must check what it holds."""
    return local_copy(name) or _download(url, name, None)


def local_copy(name: str) -> Path | None:
    """A file or a folder under `BERTPROBE_DATA`, if it is there."""
    folder = os.environ.get("BERTPROBE_DATA")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


def _download(url: str, name: str, sha256: str | None) -> Path:
    pooch.get_logger().setLevel(logging.WARNING)

    def download_into(directory: Path) -> Path:
        store = pooch.Pooch(directory, "", {name: sha256}, {name: url}, retry_if_failed=_RETRIES)
        return Path(store.fetch(name, progressbar=True))

    for directory in list_cache_directories("data"):
        if os.path.isfile(directory / name) and sha256 in (None, pooch.file_hash(directory / name)):
            return directory / name
    try:
        return write_in_cache("data", download_into)
    except (OSError, ValueError) as error:
        cause = "what arrived has the wrong checksum" if "hash of downloaded" in str(error) else type(error).__name__
        advice = f"Check your connection, or save it as {name} in a folder and set BERTPROBE_DATA to that folder."
        raise LoadError(f"Cannot download {url} ({cause}). {advice}") from None
