"""The cache directory, its temporary fallback, and atomic writes."""

import errno
import functools
import io
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

Result = TypeVar("Result")

_unwritable_roots: set[Path] = set()


def list_cache_directories(name: str) -> list[Path]:
    """Return the directories to search for entries of type `name`. New entries go in the last one.

    The first is in the user's cache, which `BERTPROBE_CACHE` moves. After a failed write, a temporary one follows.
    """
    root = _get_cache_root()
    return [root / name, *([Path(_create_fallback_root(root).name, name)] if root in _unwritable_roots else [])]


def write_in_cache(name: str, write: Callable[[Path], Result]) -> Result:
    """Return `write(directory)` for the cache directory `name`.

    If that raises an operating system error, print one line and use a temporary directory for the rest of the process.
    """
    *earlier_directories, directory = list_cache_directories(name)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        return write(directory)
    except OSError as error:
        is_filesystem_error = error.errno or isinstance(error, PermissionError)  # not a failed HTTP request
        if earlier_directories or not is_filesystem_error:
            raise
        _unwritable_roots.add(_get_cache_root())
        print(
            f"bertprobe: cannot write to the cache {_get_cache_root()} ({os.strerror(error.errno or errno.EACCES)}), "
            "so new entries are temporary. Set BERTPROBE_CACHE to a writable directory with free space.",
            file=sys.stderr,
        )
    return write_in_cache(name, write)


class ScratchFile(io.RawIOBase):
    """An anonymous file in the cache, since the system's temporary directory may be held in memory.

    If the cache fills up, the content moves to the temporary directory.
    """

    def __init__(self) -> None:
        self._file: Any = io.BytesIO()
        self._directory: Path | None = None

    def write(self, data: Any) -> int:
        content, position = memoryview(data).cast("B"), self.tell()

        def write_content(directory: Path) -> int:
            if directory != self._directory:
                self._move_to(directory)
            self.seek(position)
            while (written_count := self.tell() - position) < len(content):
                self._file.write(content[written_count:])
            return len(content)

        return write_in_cache("scratch", write_content)

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def close(self) -> None:
        self._file.close()
        super().close()

    def _move_to(self, directory: Path) -> None:
        destination = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115  (closed with this object)
        self.seek(0)
        shutil.copyfileobj(self._file, destination)
        self._file.close()
        self._file, self._directory = destination.detach(), directory  # unbuffered: a write fails when it is made


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path and atomically rename it to `path` on success. Delete the temporary file on failure."""
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _get_cache_root() -> Path:
    return Path(os.environ.get("BERTPROBE_CACHE") or platformdirs.user_cache_dir("bertprobe")).expanduser()


@functools.cache
def _create_fallback_root(root: Path) -> "tempfile.TemporaryDirectory[str]":
    """Create the stand-in for `root`. It is deleted when the process exits."""
    return tempfile.TemporaryDirectory(prefix="bertprobe-")
