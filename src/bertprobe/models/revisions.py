"""Model revisions, and tracking which models a computation loads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

# Not per thread: a computation may load models in worker threads, and an extra entry only costs a recomputation.
_trackers: dict[object, set[str]] = {}


def get_revision(source: str) -> str:
    """Return the commit of the downloaded copy of the hub model `source`, or "local" for a directory."""
    if os.path.isdir(source):
        return "local"
    try:
        return Path(str(try_to_load_from_cache(source, "config.json"))).parent.name
    except HFValidationError:  # the path of a directory that no longer exists
        return ""


def register_load(source: str) -> None:
    """Add `source` to every active `track_loads` block."""
    for sources in list(_trackers.values()):
        sources.add(source)


@contextmanager
def track_loads() -> Iterator[set[str]]:
    """Yield a set that receives the hub name or directory of each model loaded within the block."""
    token = object()
    _trackers[token] = set()
    try:
        yield _trackers[token]
    finally:
        del _trackers[token]
