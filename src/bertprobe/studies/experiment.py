"""Experiments: costly measurements that take plain parameters and return small tables."""

import importlib
import inspect
import io
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pandas as pd

from bertprobe.errors import InputError
from bertprobe.models.cache import cached, reused_steps
from bertprobe.models.cache_keys import hash_path
from bertprobe.models.kernels import choose_device, mixed_precision
from bertprobe.models.loading import identify
from bertprobe.models.revisions import track_loads
from bertprobe.report.claims import SCALES
from bertprobe.report.provenance import describe_device, get_commit, get_versions
from bertprobe.studies.records import get_record_directory

Tables = dict[str, pd.DataFrame]


class Output(NamedTuple):
    """One execution of an experiment: its provenance, and the Parquet content of each table."""

    provenance: dict[str, Any]
    tables: dict[str, bytes]


@dataclass(frozen=True)
class Experiment:
    """A function that returns `Tables`, with the (smoke, standard, full) values of its scale-dependent parameters."""

    name: str
    function: Callable[..., Tables]
    values_by_scale: Mapping[str, tuple[Any, Any, Any]]

    def resolve_parameters(self, scale: str, **overrides: Any) -> dict[str, Any]:
        """Return every argument of the function at `scale`, including its defaults."""
        scaled = {name: values[SCALES.index(scale)] for name, values in self.values_by_scale.items()}
        arguments = inspect.signature(self.function).bind(**scaled | overrides)
        arguments.apply_defaults()
        return dict(arguments.arguments)

    def compute(self, parameters: Mapping[str, Any]) -> Output:
        """Execute the function, or read an earlier execution from the local cache."""
        paths = [os.path.expanduser(value) for value in parameters.values() if isinstance(value, str)]
        file_hashes = [hash_path(path) for path in paths if os.path.isfile(path)]
        return cached(_execute)(self.function, dict(parameters), file_hashes)


def experiment(name: str, **values_by_scale: tuple[Any, Any, Any]) -> Callable[[Callable[..., Tables]], Experiment]:
    """Declare a function in `studies/CHAPTER/experiments.py` as the experiment `name`."""
    return lambda function: Experiment(name, function, values_by_scale)


def list_experiments(chapter: str) -> dict[str, Experiment]:
    """Return the experiments of `chapter` by name, in order of definition."""
    if get_record_directory(chapter) is None:
        raise InputError(f"The {chapter} chapter defines no experiments, so it has no records. Use `bertprobe run`.")
    members = vars(importlib.import_module(f"bertprobe.studies.{chapter}.experiments")).values()
    return {member.name: member for member in members if isinstance(member, Experiment)}


def serialize_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parameters` as they read after a round trip through JSON."""
    return json.loads(json.dumps(dict(parameters), default=repr))


def parse_tables(tables: Mapping[str, bytes]) -> Tables:
    """Parse Parquet content. Computed and recorded tables both pass through here, so their dtypes are equal."""
    return {name: pd.read_parquet(io.BytesIO(content)) for name, content in tables.items()}


def _execute(function: Callable[..., Tables], parameters: dict[str, Any], file_hashes: list[str]) -> Output:
    """Call `function` and describe the call. `file_hashes` serves only as part of the cache key."""
    start_time, earlier_reused_count, commit = time.monotonic(), reused_steps(), get_commit()
    with track_loads() as model_sources:
        tables = function(**parameters)
    device = choose_device()
    provenance = {
        "parameters": serialize_parameters(parameters),
        "models": dict(map(identify, sorted(model_sources))),
        "versions": get_versions(),
        "device": describe_device(device),
        "default_precision": mixed_precision(device),
        "date": datetime.now(UTC).isoformat(timespec="microseconds"),
        "commit": commit,
        "seconds": round(time.monotonic() - start_time),
        "cached_steps": reused_steps() - earlier_reused_count,
    }
    return Output(provenance, {name: table.to_parquet(compression="zstd") for name, table in tables.items()})
