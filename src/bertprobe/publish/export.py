"""Turning an executed chapter into a notebook that reads well anywhere, and into a stand-alone page.

Prose may hold these marks, each on a line of its own:

    <!-- summary -->                                          the verdicts, from the results file
    <!-- grid -->                                             the same as a table of finding by model
    <!-- source: bertprobe.methods.similarity.mean_cosine -->   that function or class, from the library
    <!-- diagram: bert-input -->                              that image, from book/diagrams
    <!-- assumes: anli-1=reproduced colours=differs -->       the next paragraph is shown only with these verdicts
"""

import ast
import copy
import re
import textwrap
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from bertprobe.output_files import CHECKSUM_PLACEHOLDER
from bertprobe.publish.chapters import SLIDE_OUTLINE, code_cells, get_overridden_parameters, has_tag
from bertprobe.publish.diagrams import expand_diagram_marks
from bertprobe.publish.formulas import mathml
from bertprobe.report.results import Results, claims_grid, claims_table, render_comparison

_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_OTHER_RUN = "**The prose describes the book's standard run. The outputs and verdicts here come from other settings.**"
_INTERPRETATION = re.compile(r"<!-- assumes: (?P<verdicts>[^>]*?) -->\n(?P<paragraph>.+?)(?=\n\n|\Z)", re.DOTALL)
_CODE_OR_FORMULA = re.compile(r"```.*?```|`[^`]*`|<table.*?</table>|\$\$(.+?)\$\$|\$([^$]+)\$", re.DOTALL)


def finish(executed: NotebookNode, results: Results) -> NotebookNode:
    """Expand the marks in the prose, render claim cards from `results`, fold solutions, and set alt text."""
    notebook = copy.deepcopy(executed)
    notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, SLIDE_OUTLINE)]
    notebook.metadata = nbformat.from_dict({"kernelspec": _KERNEL, "language_info": {"name": "python"}})
    notebook.metadata.checksum = CHECKSUM_PLACEHOLDER
    folded = f"<details><summary>Every claim, with its verdict</summary>{claims_table(results.claims)}</details>"
    summary = f"{results.run} Claims: {results.tally}.\n\n{folded}"
    overrides = set(get_overridden_parameters(notebook))
    if results.scale != "standard" or overrides or "section" in results.provenance:
        summary = f"{_OTHER_RUN} {summary}"
    for position, cell in enumerate(notebook.cells):
        cell.id = f"cell-{position}"  # random ids would make every export a change
        if cell.cell_type == "markdown":
            cell.source = _resolve_interpretations(cell.source, results, has_other_inputs=bool(overrides - {"SCALE"}))
            cell.source = re.sub(r"<!-- source: ([\w.]+) -->", lambda mark: _quote(mark[1]), cell.source)
            cell.source = cell.source.replace("<!-- summary -->", summary)
            cell.source = re.sub("<!-- grid -->", lambda _: claims_grid(results.claims), cell.source)
            cell.source = expand_diagram_marks(cell.source)
            continue
        tags = cell.metadata.get("tags")
        cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
        if has_tag(cell, "solution"):
            cell.metadata.tags = [*tags, "hide-cell"]
        if has_tag(cell, "hide-cell") or has_tag(cell, "hide-input"):
            cell.metadata.update(cellView="form", jupyter={"source_hidden": True})  # Colab's key, and Jupyter's
            label = _fold_label(cell)
            cell.metadata.mystnb = {"code_prompt_show": label, "code_prompt_hide": label}
        for output in cell.outputs:
            _render_claim_card(output, results)
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata.setdefault("mystnb", {})["image"] = {"alt": alt}
    return notebook


def with_outputs(source: NotebookNode, stored: NotebookNode) -> NotebookNode:
    """Today's prose around the outputs of a stored run of the same code."""
    notebook = copy.deepcopy(source)
    for cell, executed in zip(code_cells(notebook), code_cells(stored), strict=True):
        cell.outputs, cell.execution_count = executed.outputs, executed.execution_count
    return notebook


def to_ipynb(notebook: NotebookNode) -> str:
    return nbformat.writes(notebook) + "\n"


def to_html(notebook: NotebookNode) -> str:
    """One file that needs no connection: figures are embedded and formulas are MathML."""
    from jinja2 import DictLoader
    from nbconvert import HTMLExporter

    page = copy.deepcopy(notebook)
    for cell in page.cells:
        if cell.cell_type == "markdown":
            cell.source = typeset_formulas(cell.source)
    template = DictLoader({"page": Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")})
    exporter = HTMLExporter(extra_loaders=[template], template_file="page", exclude_input_prompt=True)
    exporter.exclude_output_prompt = True
    html = exporter.from_notebook_node(page, {"metadata": {"name": title(notebook)}})[0]
    return f"{html}\n<!-- {CHECKSUM_PLACEHOLDER} -->\n"


def typeset_formulas(markdown: str) -> str:
    """Replace each LaTeX formula in `markdown` with MathML."""
    return _CODE_OR_FORMULA.sub(_typeset, markdown)


def title(notebook: NotebookNode) -> str:
    return next(cell.source for cell in notebook.cells if cell.cell_type == "markdown").splitlines()[0].lstrip("# ")


def _resolve_interpretations(markdown: str, results: Results, has_other_inputs: bool) -> str:
    """Keep each paragraph under an `assumes` mark if this run has its verdicts. Otherwise list this run's claims."""

    def resolve_paragraph(match: re.Match[str]) -> str:
        assumed_verdicts = dict(pair.split("=") for pair in match["verdicts"].split())
        claims = [claim for claim in results.claims if claim.id in assumed_verdicts]
        if not has_other_inputs and {claim.id: claim.verdict or "measured" for claim in claims} == assumed_verdicts:
            return match["paragraph"]
        return f"**This run's results.**\n\n{claims_table(claims)}" if claims else ""

    return _INTERPRETATION.sub(resolve_paragraph, markdown)


def _render_claim_card(output: NotebookNode, results: Results) -> None:
    """If `output` is a claim card, render it again, so that stored outputs follow the current format."""
    html = output.get("data", {}).get("text/html", "")
    if claim_ids := re.findall(r'<div id="claim-([^"]+)"', html):
        claims_by_id = {claim.id: claim for claim in results.claims}
        claims = [claims_by_id[claim_id] for claim_id in claim_ids]
        is_single = html.startswith('<div id="claim-')
        output.data = nbformat.from_dict(claims[0].render() if is_single else render_comparison(claims))


def _fold_label(cell: NotebookNode) -> str:
    """From the `# @title` line that Colab shows on a folded cell."""
    heading = re.match(r"# @title (.+)", cell.source)
    return "Solution" if has_tag(cell, "solution") else f"Code: {heading[1]}" if heading else "Code"


def _typeset(match: re.Match[str]) -> str:
    block, inline = match.groups()
    return mathml(block or inline, block=bool(block)) if block or inline else match[0]


def _quote(dotted: str) -> str:
    """A definition's source as a fenced block. The file is parsed and not imported, which would load PyTorch."""
    path, names = Path(__file__).parents[2], dotted.split(".")
    while path.is_dir():
        path /= names.pop(0)
    text = path.with_suffix(".py").read_text(encoding="utf-8")
    node: ast.AST = ast.parse(text)
    for name in names:
        node = {getattr(child, "name", None): child for child in ast.iter_child_nodes(node)}[name]
    return f"```python\n{textwrap.dedent(str(ast.get_source_segment(text, node, padded=True)))}\n```"
