"""Content hashes of arguments, weights, files and code."""

import dis
import functools
import inspect
import os
import pickle
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
import xxhash
from tokenizers import Tokenizer

from bertprobe.source_hash import IMPORT_TIME_HASH

_GLOBAL_LOAD_OPCODES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_MODULE_BOOKKEEPING = frozenset([*vars(torch.nn.Module()), "_output_capturing_hooks_installed"])


def digest(value: object) -> str:
    """Hash `value` by content, together with the library's source.

    Library and installed code is identified by name. Other code, such as a notebook's, is hashed with every global
    that it reads.
    """
    hasher = xxhash.xxh3_128(IMPORT_TIME_HASH.encode())  # fast enough to read all of a model's weights on every call
    _ContentPickler(SimpleNamespace(write=hasher.update)).dump(value)
    return hasher.hexdigest()


def hash_path(path: str | os.PathLike[str]) -> str:
    """Hash the content of a file, or of the files directly in a directory."""
    root, hasher = Path(path).expanduser(), xxhash.xxh3_128()
    for file_path in filter(Path.is_file, sorted(root.iterdir()) if root.is_dir() else [root]):
        hasher.update(os.fsencode(file_path.name))
        with file_path.open("rb") as file:
            while chunk := file.read(2**20):
                hasher.update(chunk)
    return hasher.hexdigest()


def added_hooks(network: torch.nn.Module) -> list[Any]:
    """Return the hooks that can change the output of `network`. Transformers' own hooks only record it."""
    return [
        (name, hook)
        for name, module in network.named_modules()
        for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values())
        if not str(getattr(hook, "__module__", "")).startswith("transformers.")
    ]


def _describe_network(network: torch.nn.Module) -> list[Any]:
    """Return each submodule's class and attributes, the hooks, the tensors, and which parameters are trainable."""
    modules = []
    for name, module in network.named_modules():
        has_runtime_state = _is_installed(type(module).__module__)  # in its private attributes
        keys = [key for key in vars(module) if key not in _MODULE_BOOKKEEPING]
        attributes = {key: vars(module)[key] for key in keys if not (has_runtime_state and key.startswith("_"))}
        modules.append((name, type(module), attributes))
    placement = [(parameter.requires_grad, parameter.device.type) for parameter in network.parameters()]
    return [modules, added_hooks(network), dict(network.named_parameters()), dict(network.named_buffers()), placement]


class _ContentPickler(pickle.Pickler):
    def __init__(self, sink: Any) -> None:
        super().__init__(sink, protocol=5)
        self.fast = True  # no memo: equal values must have equal hashes, whether or not they are one object
        self._visited: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not reused

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:  # the callable of every reduction below
            return NotImplemented
        description = self._describe(value)
        return NotImplemented if description is None else (tuple, (description,))

    def _describe(self, value: Any) -> list[Any] | None:
        if isinstance(value, FunctionType | type | ModuleType):
            return self._describe_code(value)
        if isinstance(value, CodeType):
            constants = [sorted(map(repr, item)) if isinstance(item, frozenset) else item for item in value.co_consts]
            return [value.co_code, value.co_names, value.co_varnames, constants]
        if isinstance(value, torch.Tensor):
            data = value.detach().cpu().contiguous().as_strided([value.numel()], [1]).view(torch.uint8).numpy()
            return [str(value.dtype), tuple(value.shape), data]
        if isinstance(value, Tokenizer):
            return [value.to_str()]
        if isinstance(value, os.PathLike):
            return [repr(value), hash_path(value)]
        if hasattr(type(value), "to_json_string"):  # a Transformers config holds a hash that differs in each process
            return [value.to_json_string()]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if hasattr(type(value), "cache_key"):
            return [type(value), value.cache_key()]
        if isinstance(value, torch.nn.Module):
            return self._find_back_reference(value) or _describe_network(value)
        if isinstance(value, property):
            return [value.fget]
        if hasattr(value, "__wrapped__"):  # functools.cache, staticmethod and the like
            return [value.__wrapped__]
        return None

    def _describe_code(self, value: Any) -> list[Any]:
        if isinstance(value, FunctionType):  # not __module__, which functools.wraps copies from another function
            module_name = value.__globals__.get("__name__", "__main__")
        else:
            module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        is_installed, name = _is_installed(module_name), f"{module_name}:{getattr(value, '__qualname__', '')}"
        is_versioned = is_installed or module_name.partition(".")[0] == "bertprobe"
        if is_installed:
            name += str(getattr(sys.modules.get(module_name.partition(".")[0]), "__version__", ""))
        if is_versioned and not isinstance(value, FunctionType):
            return [name]
        if is_installed and ("__wrapped__" in vars(value) or "<locals>" not in value.__code__.co_qualname):
            return [name, vars(value).get("__wrapped__")]
        if back_reference := self._find_back_reference(value):
            return back_reference
        if not isinstance(value, FunctionType):
            members = {key: member for key, member in vars(value).items() if _is_authored(key, member)}
            return [name, getattr(value, "__bases__", ()), members]
        global_names = [] if is_versioned else _list_global_names(value.__code__)
        global_values = {key: value.__globals__[key] for key in global_names if key in value.__globals__}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, global_values, closure]

    def _find_back_reference(self, value: Any) -> list[Any] | None:
        """Return the visit index of an object that was already described, so that reference cycles terminate."""
        if id(value) in self._visited:
            return ["visited", self._visited[id(value)][0]]
        self._visited[id(value)] = (len(self._visited), value)
        return None


def _is_installed(module_name: str) -> bool:
    """Return whether a module belongs to the standard library or to an installed distribution other than this one."""
    package_name = module_name.partition(".")[0]
    if package_name in ("__main__", "bertprobe"):
        return False
    if package_name in sys.stdlib_module_names:
        return True
    package = sys.modules.get(package_name)
    location = next(iter(getattr(package, "__path__", ())), getattr(package, "__file__", None))
    return location is None or _has_distribution(Path(location))


@functools.cache
def _has_distribution(location: Path) -> bool:
    """Return whether `location` is in site-packages, or listed in metadata beside it as by `pip install --target`."""
    manifests = location.parent.glob("*.dist-info/RECORD")
    entry = re.compile(rf"^{re.escape(location.name)}[/,]", re.MULTILINE)
    return "-packages" in location.parent.name or any(entry.search(path.read_text("utf-8")) for path in manifests)


def _is_authored(name: str, member: object) -> bool:
    """Return whether a member of a class or module was defined in its source, and not added by Python."""
    is_generated = name.startswith(("__", "_abc")) or inspect.ismemberdescriptor(member)
    return inspect.isfunction(member) or not is_generated


def _list_global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that `code` reads. `co_names` would include attribute names."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in _GLOBAL_LOAD_OPCODES)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_global_names(constant)
