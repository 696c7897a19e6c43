"""Reading and writing records: the committed outputs of experiments. This module does not import PyTorch.

The record of experiment NAME is `NAME.json`, with its provenance, and one `NAME.TABLE.parquet` for each table.
"""

import hashlib
import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bertprobe.errors import LoadError
from bertprobe.folders import replacing

FINGERPRINT_TABLE = "fingerprint"


def get_record_directory(chapter: str) -> Path | None:
    """Return the directory of the records of `chapter`, or None if the chapter defines no experiments."""
    spec = importlib.util.find_spec(f"bertprobe.studies.{chapter}") if chapter.isidentifier() else None
    if spec and spec.origin and Path(spec.origin).with_name("experiments.py").is_file():
        return Path(spec.origin).with_name("records")
    return None


def read_provenances(chapter: str) -> dict[str, dict[str, Any]]:
    """Return the provenance of each record of `chapter`, by experiment name."""
    directory = get_record_directory(chapter)
    paths = sorted(directory.glob("*.json")) if directory else []
    return {path.stem: json.loads(path.read_bytes())["provenance"] for path in paths}


def read_tables(directory: Path, name: str) -> dict[str, bytes]:
    """Return the Parquet content of each table in a record. Raise `LoadError` if one is missing or was modified."""
    tables = {}
    for table_name, checksum in json.loads((directory / f"{name}.json").read_bytes())["sha256"].items():
        path = directory / f"{name}.{table_name}.parquet"
        tables[table_name] = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(tables[table_name]).hexdigest() != checksum:
            command = f"bertprobe record {directory.parent.name} {name}"
            raise LoadError(
                f"{path} is missing or does not match its checksum. Reinstall bertprobe, or run `{command}`."
            )
    return tables


def write_record(directory: Path, name: str, provenance: Mapping[str, Any], tables: Mapping[str, bytes]) -> None:
    """Replace a record. The JSON file is written last, so an interrupted write fails the checksums."""
    directory.mkdir(exist_ok=True)
    checksums = {table_name: hashlib.sha256(content).hexdigest() for table_name, content in tables.items()}
    contents = {directory / f"{name}.{table_name}.parquet": content for table_name, content in tables.items()}
    metadata = json.dumps({"provenance": provenance, "sha256": checksums}, indent=1)
    contents[directory / f"{name}.json"] = f"{metadata}\n".encode()
    for path, content in contents.items():
        with replacing(path) as temporary_path:
            temporary_path.write_bytes(content)
    for path in set(directory.glob(f"{name}.*.parquet")) - set(contents):
        path.unlink()
