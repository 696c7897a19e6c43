"""The site's search index, with an entry per section, glossary term and API object. `search.js` queries it.

Sphinx's own index has an entry per page, and its results have snippets only when the site is served over HTTP.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, SoupStrainer, Tag

# Controls, and content that repeats another section's or is not text.
_EXCLUDED = (
    "script, style, summary, form, math[display=block], .headerlink, .notebook-links, .toctree-wrapper, "
    ".attention-map, .attention-key, table.claims"
)
_BLOCK_TAGS = ["p", "div", "li", "dt", "dd", "td", "th", "br", "pre"]


def write_search_index(output_directory: Path, page_paths: Iterable[str]) -> None:
    """Index the built pages at `page_paths`. The index is a script, because a page opened from disk cannot fetch."""
    entries = [
        entry
        for page_path in page_paths
        for entry in _extract_entries((output_directory / page_path).read_text(encoding="utf-8"), page_path)
    ]
    script = f"const SEARCH_ENTRIES = {json.dumps(entries, ensure_ascii=False, separators=(',', ':'))};\n"
    (output_directory / "search-entries.js").write_text(script, encoding="utf-8")


def _extract_entries(html: str, page_path: str) -> Iterator[dict[str, Any]]:
    article = BeautifulSoup(html, "html.parser", parse_only=SoupStrainer("article"))
    for element in article.select(_EXCLUDED):
        element.extract()
    for element in article.find_all(_BLOCK_TAGS):
        element.append(" ")
    page_title = _join_text(article.select("h1")[:1])

    def extract_entry(anchor: Any, titles: list[str], body: Tag) -> dict[str, Any]:
        code = _join_text(block.extract() for block in body.select(".cell, pre:not(.cell pre)"))
        text = _join_text([body.extract()])
        return {"url": f"{page_path}#{anchor}", "page": page_title, "titles": titles, "text": text, "code": code}

    # Innermost first: each entry is removed from the tree, so that its parent does not match its text too.
    for definition in reversed(article.select("dl.glossary > dd, dl.py > dd")):
        terms = [term.extract() for term in _find_terms(definition)]
        names = [_join_text(term.select(".descname") or [term]) for term in terms]
        if terms[0].has_attr("id"):
            yield extract_entry(terms[0]["id"], names, definition)
    for section in reversed(article.select("section[id]")):
        heading = _join_text([section.select("h1, h2, h3, h4, h5, h6")[0].extract()])
        yield extract_entry(section["id"], [heading], section)


def _find_terms(definition: Tag) -> list[Tag]:
    """Return the consecutive `dt` elements before `definition`, in document order."""
    previous = definition.find_previous_sibling()
    return [*_find_terms(previous), previous] if isinstance(previous, Tag) and previous.name == "dt" else []


def _join_text(elements: Iterable[Tag]) -> str:
    return " ".join(word for element in elements for word in element.get_text().split())
