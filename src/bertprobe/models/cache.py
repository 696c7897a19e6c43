"""The disk cache of results."""

import functools
import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import torch
from filelock import FileLock

from bertprobe import source_hash
from bertprobe.folders import list_cache_directories, replacing, write_in_cache
from bertprobe.models.cache_keys import added_hooks as added_hooks
from bertprobe.models.cache_keys import digest, hash_path
from bertprobe.models.kernels import choose_device, mixed_precision
from bertprobe.models.revisions import get_revision, register_load, track_loads

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DEPENDENCIES = ("torch", "transformers", "tokenizers", "numpy", "pandas", "scipy", "scikit-learn")
_computed_keys: set[str] = set()
_reused_keys: set[str] = set()


def cached(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Wrap `function` so that its results are stored on disk.

    The key covers its code, its arguments, the library's source, the dependency versions, and the default device and
    precision. A file's content is covered if it is passed as a path object. An entry is also invalid once a model that
    `function` loaded has another revision or other local files.
    """

    @functools.wraps(function)
    def call_cached(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = digest([function, args, sorted(kwargs.items()), _describe_environment()])
        file_name = f"{key}.pickle"
        with ExitStack() as stack:
            with suppress(OSError):  # a concurrent run waits for this one, if the lock can be created
                write_in_cache("results", lambda directory: stack.enter_context(FileLock(directory / f"{key}.lock")))
            entry = read_entry("results", file_name, pickle.load)
            if entry and entry["models"] == _describe_models(entry["models"]):
                for source in entry["models"]:
                    register_load(source)
                if key not in _computed_keys:
                    _reused_keys.add(key)
                return entry["result"]
            with track_loads() as sources:
                result = function(*args, **kwargs)
            entry = {"models": _describe_models(sources), "result": result}
            write_entry("results", file_name, functools.partial(pickle.dump, entry, protocol=5))
            _computed_keys.add(key)
        return result

    return call_cached


def read_entry(directory_name: str, file_name: str, load: Callable[[Any], Any]) -> Any:
    """Return `load(file)` for a cache entry, or None if it is missing, corrupt, or older than a `--fresh` run."""
    for directory in reversed(list_cache_directories(directory_name)):
        with suppress(Exception), (directory / file_name).open("rb") as file:
            if os.fstat(file.fileno()).st_mtime >= float(os.environ.get("BERTPROBE_FRESH_SINCE", 0)):
                return load(file)
    return None


def write_entry(directory_name: str, file_name: str, dump: Callable[[Any], None]) -> None:
    """Store what `dump(file)` writes, if any directory has space for it."""

    def write_file(directory: Path) -> None:
        with replacing(directory / file_name) as temporary_path, temporary_path.open("wb") as file:
            try:
                dump(file)
            except RuntimeError as error:  # torch.save raises one of its own while handling a failed write
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None

    # After an edit to the source, a module imported late may not be the one that the key describes.
    if source_hash.compute_source_hash() == source_hash.IMPORT_TIME_HASH:
        with suppress(OSError):
            write_in_cache(directory_name, write_file)


def reused_steps() -> int:
    """Return how many results this process read from an earlier process's entries. A cold run has none."""
    return len(_reused_keys)


def _describe_environment() -> list[str]:
    device = choose_device()
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return [hardware, mixed_precision(device), *map(version, _DEPENDENCIES)]


def _describe_models(sources: Iterable[str]) -> dict[str, str]:
    return {source: hash_path(source) if os.path.isdir(source) else get_revision(source) for source in sources}
