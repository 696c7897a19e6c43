"""Keeping the committed chapters in step with their sources: the first half of `make book`."""

import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from bertprobe.errors import BertprobeError, InputError
from bertprobe.folders import replacing
from bertprobe.output_files import embed_checksum
from bertprobe.publish import export
from bertprobe.publish.chapters import chapter_sources, get_overridden_parameters, read_chapter, same_code
from bertprobe.publish.execution import run_chapter
from bertprobe.report.results import Results
from bertprobe.studies.records import get_record_directory, read_provenances


def update(name: str, folder: Path) -> None:
    """Execute a chapter, from its records if it has any, if its outputs are missing or its code or a record changed.

    Otherwise renew only its prose.
    """
    source, notebook, results = read_chapter(name), folder / f"{name}.ipynb", folder / f"{name}.json"
    stored = nbformat.read(notebook, as_version=4) if notebook.exists() and results.exists() else None
    if stored is not None:
        _check_publishable(stored, Results.read(results), notebook)
    if stored is None or not same_code(source, stored) or not uses_current_records(Results.read(results)):
        run_chapter(name, folder, {}, results_mode="recorded" if get_record_directory(name) else "compute", html=False)
        return
    renewed = export.finish(export.with_outputs(source, stored), Results.read(results))
    with replacing(notebook) as draft:
        draft.write_bytes(embed_checksum(export.to_ipynb(renewed)))


def uses_current_records(results: Results) -> bool:
    """Return whether every record that a run loaded is still the one in the package."""
    current = read_provenances(results.chapter)
    return all(
        details == {"source": "recorded", **current.get(name, {})}
        for name, details in results.recorded_experiments.items()
    )


def _check_publishable(notebook: NotebookNode, results: Results, path: Path) -> None:
    """Raise `InputError` unless the outputs are those of the default parameters, at `standard` or `full`."""
    settings = [f"another {name}" for name in get_overridden_parameters(notebook) if name != "SCALE"]
    settings += ["--scale smoke"] * (results.scale == "smoke") + ["--section"] * ("section" in results.provenance)
    if settings:
        raise InputError(
            f"{path} was executed with {' and '.join(settings)}, so it cannot be published as the book's run. "
            "Restore it and its .json from git, or delete both to execute the chapter again."
        )


if __name__ == "__main__":
    try:
        for chapter in sys.argv[1:] or chapter_sources():
            update(chapter, Path("book/chapters"))
    except BertprobeError as error:
        sys.exit(f"bertprobe: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
