"""A chapter's slide deck, as one self-contained HTML page.

The Markdown cell tagged `slides` is the deck's outline. It holds headings and references, so all other content of a
slide comes from the stored chapter. Each line is one of:

    slide: HEADING        starts a slide
    text: START           the sentence, formula or Markdown table that starts with these words, ignoring markup
    text: START ...       from there to the end of its paragraph or list
    text: START ... END   from there to the next sentence or formula that starts with END, inclusive
    points: START ...     as `text`, with a bullet for each sentence
    diagram: NAME         an image from book/diagrams
    figure: START         the stored figure whose alt text starts with these words
    table: START          the stored table whose cells start with these words
    claims: ID ...        the cards of these claims
    grid: PREFIX ...      the verdicts, by model, of the claims whose ids start with these prefixes
"""

import base64
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import nbformat
from jinja2 import Template
from nbconvert.filters import markdown2html_mistune
from nbformat import NotebookNode
from PIL import Image

from bertprobe.errors import InputError
from bertprobe.publish import export
from bertprobe.publish.chapters import SLIDE_OUTLINE, code_cells, has_tag, read_chapter
from bertprobe.publish.diagrams import expand_diagram_marks
from bertprobe.report.results import Results, claims_grid

_Match = TypeVar("_Match")
_SENTENCE_BOUNDARY = re.compile(
    r"""\n\n+ | (?<=-->)\n        # the end of a block or of a mark
    | (?<!^\d) [.?!] ["”)*]*      # final punctuation, but not that of a list item's number
      (?!.*\|$)                   # nor inside a table row
      \s+ (?=[A-Z*`$"\[-] | \d\.\s)""",
    re.MULTILINE | re.VERBOSE,
)
_INLINE_MARKUP = re.compile(r"[*`$\[]|\](?:\(\S+\))?")
_WIDE_ASPECT_RATIO = 2.2  # a wider figure goes above the text, and a narrower one beside it


@dataclass
class Slide:
    """A heading and HTML fragments. `layout` is the CSS class that positions `visual`."""

    heading: str
    paragraphs: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    visual: str = ""
    layout: str = "text"


def render_deck(stored_path: Path) -> str:
    """Return the page `slides/NAME.html` of the site for the stored chapter `NAME.ipynb`."""
    stored, results = nbformat.read(stored_path, as_version=4), Results.read(stored_path.with_suffix(".json"))
    slides = build_slides(read_chapter(results.chapter), stored, results)
    template = Template(Path(__file__).with_name("slides.html.j2").read_text(encoding="utf-8"), autoescape=True)
    return template.render(slides=slides, chapter_url=_get_chapter_url(results))


def build_slides(source: NotebookNode, stored: NotebookNode, results: Results) -> list[Slide]:
    """Return a title slide with the chapter's opening question, then the slides of the outline in `source`.

    A sentence that assumes other verdicts than those in `results` is omitted, as is a slide that is left empty.

    Raises:
        InputError: If a line of the outline is malformed, or does not match exactly one part of the chapter.
    """
    question = _list_prose(stored)[0].split("\n\n")[1]
    slides = [Slide(export.title(stored), [_render_markdown(question)], layout="title")]
    outline = "\n".join(cell.source for cell in source.cells if has_tag(cell, SLIDE_OUTLINE))
    for line in filter(None, outline.splitlines()):
        key, _, value = line.partition(": ")
        try:
            if key == "slide":
                slides.append(Slide(value))
            else:
                _add_content(slides[-1], key, value, source, stored, results)
        except InputError as error:
            raise InputError(f"Slide outline of chapter={results.chapter!r}, line {line!r}: {error}") from None
    return [slide for slide in slides if slide.paragraphs or slide.cards or slide.visual]


def _add_content(
    slide: Slide, key: str, value: str, source: NotebookNode, stored: NotebookNode, results: Results
) -> None:
    if key in ("text", "points"):
        excerpt = _get_only(list(_find_excerpts(_list_prose(source), value)))
        if any(excerpt in prose for prose in _list_prose(stored)):
            excerpt = excerpt.removeprefix(f"**{slide.heading}.**").lstrip()
            if key == "points":
                excerpt = "\n".join(f"- {' '.join(sentence.split())}" for sentence in _split_sentences(excerpt))
            slide.paragraphs.append(_render_markdown(excerpt))
    elif key == "claims":
        for claim_id in value.split():
            slide.cards.append(_get_only([claim for claim in results.claims if claim.id == claim_id])._repr_html_())
    elif slide.visual:
        raise InputError("A slide takes only one diagram, figure, table or grid.")
    else:
        slide.visual, slide.layout = _build_visual(key, value, stored, results)


def _build_visual(key: str, value: str, stored: NotebookNode, results: Results) -> tuple[str, str]:
    """Return the HTML of a diagram, figure, table or grid, and the slide's layout."""
    outputs = [output for cell in code_cells(stored) for output in cell.outputs if "data" in output]
    if key == "diagram":
        return expand_diagram_marks(f"<!-- diagram: {value} -->"), "diagram"
    if key == "figure":
        figures = [
            (each.metadata["image/png"].alt, each.data["image/png"]) for each in outputs if "image/png" in each.data
        ]
        alt_text, png_base64 = _get_only([figure for figure in figures if figure[0].startswith(value)])
        width, height = Image.open(io.BytesIO(base64.b64decode(png_base64))).size
        image = f'<img alt="{escape(alt_text)}" src="data:image/png;base64,{png_base64}">'
        return image, "figure wide" if width / height > _WIDE_ASPECT_RATIO else "figure"
    if key == "table":
        tables = [html for output in outputs if "<table" in (html := output.data.get("text/html", ""))]
        return _get_only([html for html in tables if _starts_with(re.sub("<[^>]+>", " ", html), value)]), "tabular"
    if key == "grid":
        if claims := [claim for claim in results.claims if claim.id.startswith(tuple(value.split()))]:
            return claims_grid(claims, _get_chapter_url(results)), "tabular"
        raise InputError("No claim id has such a prefix.")
    raise InputError(f"Unknown key={key!r}. Expected slide, text, points, diagram, figure, table, claims or grid.")


def _find_excerpts(cell_sources: list[str], reference: str) -> Iterator[str]:
    """Yield the Markdown of each run of whole sentences that the value of a `text` or `points` line selects."""
    first_words, ellipsis, last_words = reference.partition(" ...")
    for markdown in cell_sources:
        sentences = _split_sentences(markdown)
        for index, sentence in enumerate(sentences):
            if not _starts_with(sentence, first_words):
                continue
            remainder = sentences[index:]
            if last_words:
                counts = [count for count, later in enumerate(remainder, 1) if _starts_with(later, last_words)]
                yield from ("".join(remainder[:count]).strip() for count in counts[:1])
            else:
                yield ("".join(remainder).split("\n\n")[0] if ellipsis else sentence).strip()


def _split_sentences(markdown: str) -> list[str]:
    """Split `markdown` after each sentence and each block, keeping all whitespace."""
    offsets = [0, *(boundary.end() for boundary in _SENTENCE_BOUNDARY.finditer(markdown)), len(markdown)]
    return [markdown[start:end] for start, end in pairwise(offsets)]


def _starts_with(markdown: str, words: str) -> bool:
    text, prefix = (" ".join(_INLINE_MARKUP.sub("", string).split()) for string in (markdown, words))
    return text.startswith(prefix)


def _get_only(matches: list[_Match]) -> _Match:
    if len(matches) != 1:
        raise InputError(f"Expected 1 match in the chapter, found {len(matches)}.")
    return matches[0]


def _list_prose(notebook: NotebookNode) -> list[str]:
    return [cell.source for cell in notebook.cells if cell.cell_type == "markdown" and not has_tag(cell, SLIDE_OUTLINE)]


def _render_markdown(markdown: str) -> str:
    return markdown2html_mistune(export.typeset_formulas(markdown))


def _get_chapter_url(results: Results) -> str:
    return f"../book/chapters/{results.chapter}.html"
