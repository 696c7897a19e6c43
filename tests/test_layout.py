import ast
import graphlib
import re
import tomllib
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[1] / "src/bertprobe"
MAY_IMPORT = {
    "data": set(),
    "report": set(),
    "models": {"data", "report"},  # only to download ELMo's weights, and for the attention map
    "training": {"models"},
    "methods": {"models", "training", "report"},
    "studies": {"data", "models", "training", "methods", "report"},
    "publish": {"data", "models", "report", "studies"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    source = "".join(path.read_text(encoding="utf-8") for path in (LIBRARY / package).glob("*.py"))
    imported = set(re.findall(r"(?:from|import) bertprobe\.(\w+)", source)) & set(MAY_IMPORT)
    assert source and imported <= MAY_IMPORT[package] | {package}


def test_no_module_needs_one_that_needs_it():
    needs = {}
    for path in LIBRARY.rglob("*.py"):
        # Imports inside functions and under TYPE_CHECKING count too.
        imports = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        name = ".".join(path.relative_to(LIBRARY.parent).with_suffix("").parts)
        needs[name] = {node.module for node in imports}
        needs[name] |= {f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("bertprobe.models.encoder") < order.index("bertprobe.methods.contextuality")


def test_installing_the_library_can_downgrade_nothing():
    project = tomllib.loads((LIBRARY.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert all(re.fullmatch(r"[\w.-]+>=[\d.]+", requirement) for requirement in project["dependencies"])
