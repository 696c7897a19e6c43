import base64
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from bertprobe.errors import InputError, LoadError
from bertprobe.publish import diagrams, export
from bertprobe.publish.chapters import chapter_sources
from bertprobe.report.results import Results

ROOT = Path(__file__).parents[1]
PHONE_COLUMN_WIDTH = 358  # CSS pixels, on a screen of 390
MIN_FONT_PIXELS = 11
STATIC_TAGS = {"svg", "title", "desc", "style", "defs", "marker", "g", "rect", "circle", "path", "text", "tspan"}
SVG_PATHS = diagrams.list_diagrams()

each_diagram = pytest.mark.parametrize("svg_path", SVG_PATHS.values(), ids=SVG_PATHS)


@pytest.fixture
def copied_svg_path(tmp_path, monkeypatch):
    """A copy of one diagram and its PNG, in a temporary `DIAGRAM_DIRECTORY`."""
    (tmp_path / "png").mkdir()
    for relative_path in ("bert-input.svg", "png/bert-input.png"):
        shutil.copy(diagrams.DIAGRAM_DIRECTORY / relative_path, tmp_path / relative_path)
    monkeypatch.setattr(diagrams, "DIAGRAM_DIRECTORY", tmp_path)
    return tmp_path / "bert-input.svg"


def parse_image(html):
    """Return the only `img` element of `html`, and its decoded PNG."""
    (element,) = BeautifulSoup(html, "html.parser").find_all("img")
    png_bytes = base64.b64decode(element["src"].removeprefix("data:image/png;base64,"), validate=True)
    return element, Image.open(io.BytesIO(png_bytes), formats=["PNG"])


@each_diagram
def test_the_embedded_image_has_the_alt_text_and_aspect_ratio_of_its_svg(svg_path):
    svg = ElementTree.parse(svg_path).getroot()
    title, description = svg.findtext("{*}title"), svg.findtext("{*}desc")
    element, image = parse_image(diagrams.expand_diagram_marks(f"<!-- diagram: {svg_path.stem} -->"))
    _, _, width, height = map(float, svg.get("viewBox").split())
    assert title and len(description.split()) >= 20
    assert element["alt"] == f"{title}: {description}"
    assert not set(element["alt"]) & set("$`")  # notebook viewers parse these as math and code, even in an attribute
    assert image.size == pytest.approx((diagrams.PNG_WIDTH, diagrams.PNG_WIDTH * height / width), abs=1)


@each_diagram
def test_text_is_legible_on_a_phone(svg_path):
    source = svg_path.read_text(encoding="utf-8")
    width = float(ElementTree.fromstring(source).get("viewBox").split()[2])
    font_sizes = [float(size.removesuffix("px")) for size in re.findall(r'font-size(?::\s*|=")([^;"]+)', source)]
    assert min(font_sizes) * PHONE_COLUMN_WIDTH / width >= MIN_FONT_PIXELS


@each_diagram
def test_an_svg_has_no_script_or_external_reference(svg_path):
    source = svg_path.read_text(encoding="utf-8")
    elements = list(ElementTree.fromstring(source).iter())
    assert {element.tag.removeprefix("{http://www.w3.org/2000/svg}") for element in elements} <= STATIC_TAGS
    assert not [name for element in elements for name in element.attrib if re.search("^on|href$", name)]
    assert not re.search(r"@import|url\((?!#)", source)


def test_all_diagrams_share_one_style_sheet():
    assert len({ElementTree.parse(svg_path).findtext("{*}style") for svg_path in SVG_PATHS.values()}) == 1


@pytest.mark.parametrize("chapter", chapter_sources())
def test_every_mark_in_a_chapter_names_a_diagram(chapter):
    source = chapter_sources()[chapter].read_text(encoding="utf-8")
    mark_lines = {line for line in source.splitlines() if re.search(r"<!--\s*diagram", line)}
    assert mark_lines <= {f"# <!-- diagram: {name} -->" for name in SVG_PATHS}


def test_export_embeds_the_image_in_the_notebook_and_the_page():
    cell = nbformat.v4.new_markdown_cell("# Title\n\nBefore $x$.\n<!-- diagram: mlm-nsp -->\nAfter, in **bold**.")
    results = Results.read(ROOT / "book/chapters/bert.json")
    notebook = export.finish(nbformat.v4.new_notebook(cells=[cell]), results)
    page = export.to_html(notebook)
    expected = Image.open(diagrams.DIAGRAM_DIRECTORY / "png/mlm-nsp.png").tobytes()
    for html in (notebook.cells[0].source, page):
        element, image = parse_image(html)
        assert "next sentence prediction" in element["alt"]
        assert image.tobytes() == expected
    assert "<strong>bold</strong>" in page


@pytest.mark.parametrize("name", ["bert-inputs", "png/bert-input", ""])
def test_an_unknown_name_is_rejected_with_the_known_names(name):
    with pytest.raises(InputError, match=f"Unknown diagram name={name!r}.*bert-input"):
        diagrams.expand_diagram_marks(f"<!-- diagram: {name} -->")


def test_an_edited_svg_is_rejected_until_it_is_rendered(copied_svg_path):
    pytest.importorskip("resvg_py")
    mark = "<!-- diagram: bert-input -->"
    assert diagrams.render_stale_diagrams() == []
    source = copied_svg_path.read_text(encoding="utf-8")
    copied_svg_path.write_text(source.replace(".card { fill: #ffffff", ".card { fill: #ff0000"), encoding="utf-8")
    with pytest.raises(LoadError, match="stale"):
        diagrams.expand_diagram_marks(mark)
    assert diagrams.render_stale_diagrams() == [copied_svg_path.parent / "png/bert-input.png"]
    _, image = parse_image(diagrams.expand_diagram_marks(mark))
    assert image.convert("RGBA").getpixel((10, 100)) == pytest.approx((255, 0, 0, 255), abs=4)


def test_crlf_line_endings_do_not_make_a_png_stale(copied_svg_path):
    copied_svg_path.write_text(copied_svg_path.read_text(encoding="utf-8"), encoding="utf-8", newline="\r\n")
    assert diagrams.render_stale_diagrams() == []


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_embeds_diagrams(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-d", tmp_path, "-t"]
    subprocess.run([*build, "sdist"], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "tarfile", "-e", *tmp_path.glob("*.tar.gz"), tmp_path / "sdist"], check=True)
    subprocess.run([*build, "wheel"], cwd=next((tmp_path / "sdist").iterdir()), check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")
    marks = "".join(f"<!-- diagram: {name} -->" for name in SVG_PATHS)
    script = (
        "from bertprobe.publish import diagrams;"
        f"print(diagrams.DIAGRAM_DIRECTORY, diagrams.expand_diagram_marks({marks!r}).count('<img'), sep='\\n')"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines() == [str(tmp_path / "bertprobe/diagrams"), str(len(SVG_PATHS))]
