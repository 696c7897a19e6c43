"""The hash of the library's source, which is part of every cache key."""

import hashlib
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent


def compute_source_hash() -> str:
    """Hash the modules and the list of data files as they are on disk now. Chapter sources are excluded."""
    hasher = hashlib.sha256()
    for path in sorted([*_PACKAGE_DIRECTORY.rglob("*.py"), *_PACKAGE_DIRECTORY.rglob("*.tsv")]):
        relative_path = path.relative_to(_PACKAGE_DIRECTORY)
        if relative_path.parts[0] != "notebooks" and path.is_file():
            hasher.update(relative_path.as_posix().encode() + b"\0" + path.read_bytes())
    return hasher.hexdigest()


IMPORT_TIME_HASH = compute_source_hash()
