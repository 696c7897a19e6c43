"""Writing a directory atomically, without overwriting anything that a user wrote or edited.

The directory holds a manifest of its files' checksums, which shows later whether it is still an unedited output.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from bertprobe.errors import InputError, excerpt
from bertprobe.output_files import CHECKSUM_PLACEHOLDER, embed_checksum, is_unedited_output

_MANIFEST_NAME = "bertprobe-manifest.json"


@contextmanager
def write_directory(output_directory: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary directory for files, and rename it to `output_directory` on success. Delete it on failure.

    Raise `InputError` unless `output_directory` is new, empty, or an unedited output of this function.
    """
    destination = Path(output_directory).expanduser().resolve()
    _check_replaceable(destination)
    new_directory, old_directory = (
        destination.with_name(f".{destination.name}.{uuid.uuid4().hex}.{suffix}") for suffix in ("part", "old")
    )
    new_directory.mkdir(parents=True)
    try:
        yield new_directory
        checksums = {path.name: _compute_checksum(path) for path in sorted(new_directory.iterdir())}
        manifest = json.dumps({"checksum": CHECKSUM_PLACEHOLDER, "files": checksums}, indent=1)
        (new_directory / _MANIFEST_NAME).write_bytes(embed_checksum(manifest))
        _check_replaceable(destination)  # it may have changed during the write
        if destination.exists():
            shutil.copymode(destination, new_directory)
            destination.rename(old_directory)
        new_directory.rename(destination)
    finally:
        if old_directory.exists() and not destination.exists():
            old_directory.rename(destination)
        shutil.rmtree(new_directory, ignore_errors=True)
        shutil.rmtree(old_directory, ignore_errors=True)


def _check_replaceable(directory: Path) -> None:
    problem, advice = f"Cannot save to output_directory={str(directory)!r}", "Choose a new directory."
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{problem}: it is a file. {advice}")
    if directory == Path.cwd():
        raise InputError(f"{problem}: it is the working directory, which cannot be replaced. {advice}")
    if names := _list_user_files(directory):
        raise InputError(f"{problem}: it holds user files or edits, {excerpt(names, 200)}. {advice}")


def _list_user_files(directory: Path) -> list[str]:
    """Return the names in `directory` that its manifest does not list with their present checksum."""
    manifest_path, paths = directory / _MANIFEST_NAME, sorted(directory.iterdir())
    if not is_unedited_output(manifest_path):
        return [path.name for path in paths]
    checksums = json.loads(manifest_path.read_bytes())["files"]

    def is_unedited(path: Path) -> bool:
        is_listed_file = path.name in checksums and path.is_file() and not path.is_symlink()
        return is_listed_file and _compute_checksum(path) == checksums[path.name]

    return [path.name for path in paths if path != manifest_path and not is_unedited(path)]


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
