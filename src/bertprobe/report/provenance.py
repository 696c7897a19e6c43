"""Descriptions of the code and the hardware that produced a result."""

import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

import torch

from bertprobe import __version__


def get_commit() -> str | None:
    """Return the commit of the checkout that the library runs from, or None for an installed copy."""
    root = Path(__file__).parents[3]
    if not (root / ".git").exists():
        return None
    return subprocess.run(["git", "rev-parse", "HEAD"], cwd=root, capture_output=True, text=True).stdout.strip() or None


def get_versions() -> dict[str, str]:
    """Return the versions of this library, of Python and of the numerical dependencies."""
    dependencies = {name: version(name) for name in ("torch", "transformers", "numpy", "scikit-learn")}
    return {"bertprobe": __version__, "python": platform.python_version(), **dependencies}


def describe_device(device: torch.device) -> str:
    """Return a GPU's name, or the number of CPU cores in use."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    core_count = torch.get_num_threads()
    return f"{core_count} CPU core{'s' * (core_count > 1)} ({platform.machine()})"
