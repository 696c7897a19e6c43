"""Finding chapter sources, and reading their parameters."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode

from bertprobe.errors import InputError

INJECTED = "injected-parameters"
SLIDE_OUTLINE = "slides"
FRAME_SECTIONS = ("", "set-up", "saving-the-results")
_PACKAGE = Path(__file__).parents[1]


def chapter_sources() -> dict[str, Path]:
    """Each chapter's source by name: from inside the wheel, or from the checkout's `notebooks` folder."""
    folder = _PACKAGE / "notebooks" if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1] / "notebooks"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def read_chapter(name: str) -> NotebookNode:
    sources = chapter_sources()
    if name not in sources:
        raise InputError(f"There is no chapter {name!r}. The chapters are: {', '.join(sources)}.")
    return jupytext.read(sources[name])


def has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def get_section_heading(cell: NotebookNode) -> str | None:
    """Return the text of the level-2 heading with which `cell` starts, if it has one."""
    return cell.source.splitlines()[0][3:] if cell.cell_type == "markdown" and cell.source.startswith("## ") else None


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The cells that the source holds, so not the one that a run adds to set parameters."""
    return [cell for cell in notebook.cells if cell.cell_type == "code" and not has_tag(cell, INJECTED)]


def same_code(first: NotebookNode, second: NotebookNode) -> bool:
    return [cell.source for cell in code_cells(first)] == [cell.source for cell in code_cells(second)]


def with_live_forms(notebook: NotebookNode) -> NotebookNode:
    """Turn each snippet tagged `form` into a code cell. It answers to a reader's input, so no output is stored."""
    for position, cell in enumerate(notebook.cells):
        if has_tag(cell, "form"):
            code = cell.source.removeprefix("```python\n").removesuffix("\n```")
            notebook.cells[position] = nbformat.v4.new_code_cell(code, id=f"form-{position}")
    return notebook


def set_parameters(name: str, notebook: NotebookNode, given: Mapping[str, Any]) -> None:
    """Add a cell after the one tagged `parameters`, which overrides the defaults assigned there.

    A value is text from the command line, or an object whose `repr` is valid Python given an import of its class.
    """
    position = next(index for index, cell in enumerate(notebook.cells) if has_tag(cell, "parameters"))
    defaults = _assignments(notebook.cells[position].source)
    lines = []
    for key, text in given.items():
        if key not in defaults:
            known = ", ".join(map(str.lower, defaults))
            raise InputError(f"The {name} chapter has no use for --{key.lower()}. Its parameters are: {known}.")
        try:
            value = text if isinstance(defaults[key], str) else type(defaults[key])(ast.literal_eval(text))
        except (ValueError, SyntaxError, TypeError):
            raise InputError(f"{key.lower()}={text} should be a value like {defaults[key]!r}.") from None
        if type(value).__module__ != "builtins":
            lines.append(f"from {type(value).__module__} import {type(value).__name__}\n")
        if value != defaults[key]:
            lines.append(f"{key} = {value!r}")
    if lines:
        notebook.cells.insert(position + 1, nbformat.v4.new_code_cell("\n".join(lines), metadata={"tags": [INJECTED]}))


def get_overridden_parameters(notebook: NotebookNode) -> list[str]:
    """Return the names that `set_parameters` assigned."""
    sources = [cell.source for cell in notebook.cells if has_tag(cell, INJECTED)]
    return re.findall(r"^(\w+) = ", "\n".join(sources), re.MULTILINE)


def list_sections(notebook: NotebookNode) -> dict[str, list[NotebookNode]]:
    """Return the cells of each level-2 section by its name: the heading in lower case, with hyphens between words.

    The cells before the first heading have the name "".
    """
    sections: dict[str, list[NotebookNode]] = {"": []}
    name = ""
    for cell in notebook.cells:
        if heading := get_section_heading(cell):
            name = _slugify(heading)
        sections.setdefault(name, []).append(cell)
    return sections


def list_experiment_calls(cells: list[NotebookNode]) -> list[str]:
    """Return the names in the `experiments.run("NAME")` calls of `cells`."""
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    return list(dict.fromkeys(re.findall(r'experiments\.run\(\s*"([^"]+)"', code)))


def keep_section(notebook: NotebookNode, query: str) -> str:
    """Keep only the opening, the set-up, the final save and one section, and return that section's name.

    `query` is the section's name or heading, the start of one, or the name of an experiment that the section runs.
    """
    sections = list_sections(notebook)
    names, slug = [name for name in sections if name not in FRAME_SECTIONS], _slugify(query)
    matches = [name for name in names if slug == name or query in list_experiment_calls(sections[name])]
    matches = matches[:1] or [name for name in names if slug and name.startswith(slug)]
    if len(matches) != 1:
        raise InputError(f"--section {query!r} must select one of this run's sections: {', '.join(names)}.")
    notebook.cells = [cell for name in sections if name in (*FRAME_SECTIONS, *matches) for cell in sections[name]]
    return matches[0]


def drop_unused_sections(notebook: NotebookNode, given: Mapping[str, Any]) -> None:
    """With `--text`, leave out each section whose heading is tagged `not-with-text`, and likewise for any parameter.

    With `--model`, a section with tags such as `for-decoder` is kept only for a model of one of those kinds.
    """
    kept, dropping = [], False
    for cell in notebook.cells:
        if get_section_heading(cell):
            dropping = any(has_tag(cell, f"not-with-{key.lower()}") for key, value in given.items() if value)
            if given.get("MODEL") and any(tag.startswith("for-") for tag in cell.metadata.get("tags", [])):
                from bertprobe.models.kinds import kind_of  # slow to import

                dropping = not has_tag(cell, f"for-{kind_of(given['MODEL'])}")
        if not dropping:
            kept.append(cell)
    notebook.cells = kept


def _slugify(heading: str) -> str:
    return "-".join(re.findall(r"\w+", re.sub("['’]", "", heading.lower())))


def _assignments(source: str) -> dict[str, Any]:
    nodes = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in nodes}
