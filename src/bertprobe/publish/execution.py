"""Executing a chapter in a kernel of this Python."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from bertprobe import errors
from bertprobe.output_files import write_outputs
from bertprobe.publish import export
from bertprobe.publish.chapters import (
    drop_unused_sections,
    get_section_heading,
    keep_section,
    read_chapter,
    set_parameters,
)
from bertprobe.report.results import Results
from bertprobe.studies.records import get_record_directory


class _Client(NotebookClient):
    """Sends progress bars and warnings to the terminal, and keeps them off the page."""

    def output(self, outs: list[NotebookNode], msg: dict[str, Any], *args: Any, **kwargs: Any) -> NotebookNode | None:
        if msg["msg_type"] == "stream" and msg["content"]["name"] == "stderr":
            print(msg["content"]["text"], end="", file=sys.stderr, flush=True)
            return None
        return super().output(outs, msg, *args, **kwargs)


def run_chapter(
    name: str,
    out: Path,
    parameters: Mapping[str, Any],
    *,
    results_mode: str = "compute",
    section: str | None = None,
    fresh: bool = False,
    html: bool = True,
) -> Results:
    """Execute a chapter and write its notebook, results and page into `out`. A failed run writes nothing.

    `results_mode` replaces the "auto" of the chapter's `RESULTS`. With `section`, the other sections are left out.
    """
    notebook = read_chapter(name)
    if results_mode == "recorded" and get_record_directory(name) is None:
        raise errors.InputError(
            f"The {name} chapter has no records, so --results recorded cannot be used. Leave it out to compute "
            "the chapter, or shorten the run with --section or --scale smoke."
        )
    set_parameters(name, notebook, parameters)
    drop_unused_sections(notebook, parameters)
    section = None if section is None else keep_section(notebook, section)
    _check_writable(out)
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {
            "BERTPROBE_OUTPUT_DIRECTORY": scratch,
            "BERTPROBE_RESULTS": results_mode,
            "TMPDIR": scratch,  # so that a killed kernel leaves no temporary files
            "PYTHONWARNINGS": "ignore:IProgress not found",
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        }
        if fresh:
            environment["BERTPROBE_FRESH_SINCE"] = str(time.time())
        asyncio.run(_execute(name, notebook, environment, Path(scratch)))
        results = Results.read(Path(scratch, f"{name}.json"))
    if section:
        results.provenance["section"] = section
    finished = export.finish(notebook, results)
    texts = {f"{name}.json": results.to_json(), f"{name}.ipynb": export.to_ipynb(finished)}
    if html:
        texts[f"{name}.html"] = export.to_html(finished)
    _save_outputs(texts, out)
    return results


def _check_writable(output_directory: Path) -> None:
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output_directory).close()
    except OSError as error:
        raise errors.InputError(f"Cannot write to --out {output_directory} ({error.strerror}).") from None


def _save_outputs(texts: Mapping[str, str], output_directory: Path) -> None:
    """Write the files into `output_directory`. If that fails, write them into a new temporary directory and raise."""
    try:
        write_outputs({output_directory / file_name: text for file_name, text in texts.items()})
    except OSError as error:
        rescue_directory = Path(tempfile.mkdtemp(prefix="bertprobe-"))
        write_outputs({rescue_directory / file_name: text for file_name, text in texts.items()})
        message = f"Cannot write to --out {output_directory} ({error.strerror}). The outputs are in {rescue_directory}."
        raise errors.BertprobeError(message) from None


async def _execute(name: str, notebook: NotebookNode, environment: dict[str, str], scratch: Path) -> None:
    """Execute each cell. `NotebookClient.execute` is avoided, as its SIGINT handler turns Ctrl-C into other errors."""
    start_time = time.monotonic()
    # With no directories to search, "python3" is this interpreter and never some other installed kernel.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    if os.name == "posix":  # sockets in a private directory, not ports that other users can reach
        manager.transport, manager.ip = "ipc", str(scratch / "kernel")
    client = _Client(notebook, manager, timeout=None, record_timing=False, coalesce_streams=True)
    try:
        await asyncio.shield(kernel_start := asyncio.create_task(client.async_start_new_kernel(env=environment)))
        client.kc = channels = manager.client()
        channels.start_channels(stdin=False, hb=False)  # the heartbeat thread crashes if stopped while it starts
        await channels.wait_for_ready()
        for index, cell in enumerate(notebook.cells):
            if heading := get_section_heading(cell):
                minutes, seconds = divmod(int(time.monotonic() - start_time), 60)
                print(f"[{minutes}:{seconds:02}] {name}: {heading}", file=sys.stderr, flush=True)
            await client.async_execute_cell(cell, index, execution_count=client.code_cells_executed + 1)
    except CellExecutionError as error:
        raise errors.BertprobeError(error.evalue if hasattr(errors, error.ename) else str(error)) from None
    except DeadKernelError:
        if await manager.is_alive():  # nbclient reports the cancellation that Ctrl-C causes as a dead kernel
            raise asyncio.CancelledError from None
        raise errors.BertprobeError("The kernel died, perhaps from lack of memory. Run again to resume.") from None
    finally:
        await kernel_start
        if client.kc:
            client.kc.stop_channels()
        if manager.has_kernel:
            await manager.provisioner.kill()  # type: ignore[union-attr]  # a shutdown would first interrupt it, noisily
            await manager.shutdown_kernel(now=True)
