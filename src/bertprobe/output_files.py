"""Writing a run's output files without overwriting anything that a user wrote or edited.

Each file embeds a checksum of its own content, which shows later whether it is still an unedited output.
"""

import hashlib
import itertools
import os
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from bertprobe.folders import replacing

CHECKSUM_PLACEHOLDER = f"bertprobe-sha256:{'0' * 64}"


def embed_checksum(text: str) -> bytes:
    """Encode `text`, with its checksum in place of `CHECKSUM_PLACEHOLDER`."""
    checksum = f"bertprobe-sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    return text.replace(CHECKSUM_PLACEHOLDER, checksum).encode()


def is_unedited_output(path: Path) -> bool:
    """Return whether `path` is a regular file that matches its embedded checksum."""
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    content = path.read_bytes()
    return any(
        hashlib.sha256(content.replace(match[0], CHECKSUM_PLACEHOLDER.encode())).hexdigest().encode() == match[1]
        for match in re.finditer(rb"bertprobe-sha256:([0-9a-f]{64})", content)
    )


def write_outputs(texts: Mapping[Path, str]) -> None:
    """Write each text to its path. An existing file that is not an unedited output is first renamed to a backup."""
    with ExitStack() as stack:
        for path, text in texts.items():
            stack.enter_context(replacing(path)).write_bytes(embed_checksum(text))
        for path in texts:
            if os.path.lexists(path) and not is_unedited_output(path):
                candidates = (path.with_stem(f"{path.stem}.backup-{number}") for number in itertools.count(1))
                backup_path = path.rename(next(itertools.filterfalse(os.path.lexists, candidates)))
                print(
                    f"{path} is not an unedited output of bertprobe, so it is kept as {backup_path}.", file=sys.stderr
                )
