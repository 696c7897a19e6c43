"""Saving a run every few minutes, so that a kill loses little."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from bertprobe.folders import list_cache_directories
from bertprobe.models.cache import read_entry, write_entry
from bertprobe.models.cache_keys import digest

SECONDS_BETWEEN_SAVES = 180


class Checkpoint:
    """The saved state of the one run that starts from this `network` and these `settings`."""

    def __init__(self, network: nn.Module, settings: Any) -> None:
        self._file_name = f"{digest([network, settings])}.pt"
        self._saved_at = time.monotonic()

    def resume(self, parts: Sequence[Any]) -> Any:
        """Restore each part, and give back the history that was saved with them. None if nothing was."""
        saved = read_entry("checkpoints", self._file_name, lambda file: torch.load(file, weights_only=False))
        if saved is None:
            return None
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
        return saved["history"]

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, parts: Sequence[Any], history: Any) -> None:
        state = {"states": [part.state_dict() for part in parts], "history": history}
        write_entry("checkpoints", self._file_name, lambda file: torch.save(state, file))
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        for directory in list_cache_directories("checkpoints"):
            with suppress(OSError):
                (directory / self._file_name).unlink()
