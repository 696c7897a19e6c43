"""The one progress bar."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(label: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar that appears only when the work is long, and leaves nothing behind."""
    return tqdm(items, desc=label, delay=2, mininterval=1, leave=False, **options)
