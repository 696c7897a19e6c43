"""Keeping freed memory between training steps.

glibc hands a step's memory back to the system, and the next step faults every page in again. That can take a fifth
of the time. Never handing it back is fast, but the heap then fragments and grows.
"""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_MOST_GROWTH = 1_500_000_000


@contextmanager
def keeping_freed_memory() -> Iterator[Callable[[], None]]:
    """Gives a function to call between steps, which hands memory back only once much has piled up."""
    if platform.libc_ver()[0] != "glibc":
        yield lambda: None
        return
    libc, process, in_use = ctypes.CDLL(None), psutil.Process(), 0

    def tidy() -> None:
        nonlocal in_use
        if process.memory_info().rss > in_use + _MOST_GROWTH:
            libc.malloc_trim(0)
            in_use = process.memory_info().rss

    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_MMAP_THRESHOLD, 2**28)
    try:
        yield tidy
    finally:  # the values at which glibc's own tuning stops
        libc.mallopt(_TRIM_THRESHOLD, 2**26)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)
        libc.malloc_trim(0)
