"""Embedding the diagrams of `book/diagrams` in a chapter's prose.

The SVG files are the source. Colab displays neither SVG nor cell attachments in a Markdown cell, so a chapter embeds
a PNG data URI. The PNG files are committed, which makes an export byte-identical on every platform.
`python -m bertprobe.publish.diagrams` renders those whose SVG has changed.
"""

import base64
import hashlib
import io
import re
from html import escape
from pathlib import Path
from xml.etree import ElementTree

from bertprobe.errors import InputError, LoadError

DIAGRAM_MARK = re.compile(r"<!-- diagram: (.*?) -->")
DISPLAY_WIDTH = 520  # CSS pixels
PNG_WIDTH = 1050  # device pixels: a phone's text column at a pixel ratio of 3

_PACKAGE = Path(__file__).parents[1]
_WHEEL_DIRECTORY = _PACKAGE / "diagrams"
DIAGRAM_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else _PACKAGE.parents[1] / "book/diagrams"


def list_diagrams() -> dict[str, Path]:
    """Return the path of each diagram's SVG file, by name."""
    return {path.stem: path for path in sorted(DIAGRAM_DIRECTORY.glob("*.svg"))}


def expand_diagram_marks(markdown: str) -> str:
    """Replace each `<!-- diagram: NAME -->` in `markdown` with a self-contained image that has alt text."""
    # The newline ends the HTML block, so that prose on the next line is still parsed as Markdown.
    return DIAGRAM_MARK.sub(lambda mark: f"{_build_image_html(mark[1])}\n", markdown)


def render_stale_diagrams() -> list[Path]:
    """Render each PNG file that is missing or was rendered from another version of its SVG. Return their paths."""
    return [_render_png(svg_path) for svg_path in list_diagrams().values() if _is_png_stale(svg_path)]


def _build_image_html(name: str) -> str:
    svg_paths = list_diagrams()
    if name not in svg_paths:
        raise InputError(f"Unknown diagram name={name!r}. Expected one of: {', '.join(svg_paths)}.")
    svg_path = svg_paths[name]
    if _is_png_stale(svg_path):
        raise LoadError(f"The PNG of {svg_path} is missing or stale. Run `python -m bertprobe.publish.diagrams`.")
    svg = ElementTree.parse(svg_path)
    alt_text = " ".join(f"{svg.findtext('{*}title')}: {svg.findtext('{*}desc')}".split())
    png_base64 = base64.b64encode(_get_png_path(svg_path).read_bytes()).decode()
    # The class dark-light stops the site's theme from dimming the image in dark mode.
    return (
        f'<p align="center"><img class="diagram dark-light" width="{DISPLAY_WIDTH}" style="max-width:100%" '
        f'alt="{escape(alt_text)}" src="data:image/png;base64,{png_base64}"></p>'
    )


def _get_png_path(svg_path: Path) -> Path:
    return svg_path.parent / "png" / f"{svg_path.stem}.png"


def _hash_svg(svg_path: Path) -> str:
    """Hash the text rather than the bytes, so that the checkout's line endings do not matter."""
    return hashlib.sha256(svg_path.read_text(encoding="utf-8").encode()).hexdigest()


def _is_png_stale(svg_path: Path) -> bool:
    png_path = _get_png_path(svg_path)
    return not png_path.exists() or _hash_svg(svg_path).encode() not in png_path.read_bytes()


def _render_png(svg_path: Path) -> Path:
    """Rasterize `svg_path` in Matplotlib's copy of DejaVu Sans, and store the SVG's hash in a PNG text chunk."""
    import matplotlib
    import resvg_py
    from PIL import Image, PngImagePlugin

    png_bytes = resvg_py.svg_to_bytes(
        svg_path=str(svg_path),
        width=PNG_WIDTH,
        skip_system_fonts=True,
        font_dirs=[str(Path(matplotlib.get_data_path(), "fonts/ttf"))],
        sans_serif_family="DejaVu Sans",
    )
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("svg-sha256", _hash_svg(svg_path))
    png_path = _get_png_path(svg_path)
    png_path.parent.mkdir(exist_ok=True)
    Image.open(io.BytesIO(png_bytes)).quantize(64).save(png_path, optimize=True, pnginfo=metadata)
    return png_path


if __name__ == "__main__":
    for rendered_path in render_stale_diagrams():
        print(f"Rendered {rendered_path}")
