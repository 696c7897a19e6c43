"""The slide decks: what an outline selects, and how a deck behaves in a browser."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

from bertprobe.errors import InputError
from bertprobe.publish import export
from bertprobe.publish.chapters import chapter_sources
from bertprobe.publish.slides import build_slides, render_deck
from bertprobe.report.results import Claim, Results

CHAPTERS = Path(__file__).parents[1] / "book/chapters"
CLAIM = Claim("gain", "scaled", "Training helps.", "Lee 2020", None, True, 2.0, 1.0, 3.0, 50, "reproduced")
RESULTS = Results("toy", "standard", {"seconds": 1, "device": "cpu"}, [CLAIM])
PROSE = """# Toy

Does it work?

**Our answer.** It does. [Lee et al. (2020)](https://example.org/a.B) scored 0.5 on
`[MASK]`. It is "small." The loss is

$$L = x^2$$

1. First item. Still the first.
2. Second item.

| Model | Training |
|---|---|
| random | None. It shuffles. |
| BERT | All |

<!-- assumes: gain=reproduced -->
The gain is real."""

LIST_FAULTS = """() => [...document.querySelectorAll("section")].flatMap(slide => {
  const boxes = [slide, slide.querySelector(".content")], prose = slide.querySelector(".prose")?.cloneNode(true);
  prose?.querySelectorAll("code, math").forEach(element => element.remove());
  return Object.entries({
    "overflows sideways": boxes.some(box => box.scrollWidth > box.clientWidth),
    "overflows downwards": slide.scrollHeight > slide.clientHeight,
    "has a broken image": [...slide.querySelectorAll("img")].some(image => !image.naturalWidth || !image.alt),
    "has unrendered Markdown": /[*$|]|\\]\\(/.test(prose?.textContent ?? ""),
  }).filter(([, isFaulty]) => isFaulty).map(([fault]) => `slide ${slide.id} ${fault}`);
})"""


def build_toy_slide(outline, results=RESULTS):
    outline_cell = new_markdown_cell(f"slide: Our answer\n{outline}", metadata={"tags": ["slides"]})
    source = new_notebook(cells=[new_markdown_cell(PROSE), outline_cell])
    stored = export.finish(source, results)
    assert len(stored.cells) == 1, "the exported chapter must not contain the outline"
    return build_slides(source, stored, results)[-1]


def extract_text(fragments):
    return " ".join(re.sub("<[^>]+>", "", "".join(fragments)).split())


@pytest.mark.parametrize(
    "reference, expected",
    [
        ("Lee et al", "Lee et al. (2020) scored 0.5 on [MASK]."),
        ("Our answer ... It does", "It does."),
        ('It is "small ...', "It is &quot;small.&quot; The loss is"),
        ("The loss is ... L =", "The loss is L=x2"),
        ("1. First ...", "First item. Still the first. Second item."),
        ("| Model", "Model Training random None. It shuffles. BERT All"),
    ],
)
def test_a_text_line_selects_whole_sentences(reference, expected):
    assert extract_text(build_toy_slide(f"text: {reference}").paragraphs).replace("&#x0003D;", "=") == expected


def test_points_are_one_sentence_each():
    (html,) = build_toy_slide("points: Our answer ... It is").paragraphs
    assert [extract_text(item)[:5] for item in html.split("<li>")[1:]] == ["It do", "Lee e", "It is"]


def test_a_slide_follows_the_verdicts():
    outline = "text: The gain\nclaims: gain"
    slide = build_toy_slide(outline)
    assert extract_text(slide.paragraphs) == "The gain is real." and "reproduced" in slide.cards[0]
    other_results = replace(RESULTS, claims=[replace(CLAIM, verdict="differs")])
    slide = build_toy_slide(outline, other_results)
    assert not slide.paragraphs and "differs" in slide.cards[0]
    assert build_toy_slide("text: The gain", other_results).heading == "Toy", "only the title slide must remain"


@pytest.mark.parametrize(
    "outline, message",
    [
        ("text: A deleted sentence", "found 0"),
        ("text: It", "found 2"),
        ("text: It does ... A deleted sentence", "found 0"),
        ("claims: gain loss", "found 0"),
        ("figure: Accuracy", "found 0"),
        ("table: layer", "found 0"),
        ("grid: loss", "prefix"),
        ("diagram: lama\ndiagram: tre", "only one"),
        ("Some text of its own", "Unknown key"),
    ],
)
def test_an_outline_that_does_not_match_its_chapter_is_refused(outline, message):
    with pytest.raises(InputError, match=f"chapter='toy', line '{outline.splitlines()[-1]}'.*{message}"):
        build_toy_slide(outline)


@functools.cache
def render_chapter_deck(name):
    return render_deck(CHAPTERS / f"{name}.ipynb")


@pytest.mark.parametrize("name", chapter_sources())
def test_a_deck_has_12_to_20_slides_and_only_stored_figures(name):
    html = render_chapter_deck(name)
    headings = re.findall("<h2>(.*?)</h2>", html)
    assert 12 <= html.count("<section") <= 20 and headings[-3:] == ["Our answer", "Critiques", "Discussion"]
    assert re.search(">(reproduced|differs|inconclusive)</span>", html)
    assert not re.search(r'\bsrc="(?!data:)|<link(?![^>]*href="data:)|url\(|@import', html)
    stored = str(nbformat.read(CHAPTERS / f"{name}.ipynb", as_version=4))
    images = re.findall(r'base64,([^"]+)', html)
    assert images and all(image.strip() in stored for image in images)


@pytest.fixture
def open_deck(browser, tmp_path):
    """Opens a deck offline, from a directory that holds nothing else. A script error or a request fails the test."""
    context, errors = browser.new_context(offline=True, has_touch=True, viewport={"width": 1280, "height": 720}), []

    def open_chapter(name):
        path, page = tmp_path / f"{name}.html", context.new_page()
        path.write_text(render_chapter_deck(name), encoding="utf-8")
        page.on("pageerror", errors.append)
        page.on("requestfailed", errors.append)
        page.goto(path.as_uri())
        return page

    yield open_chapter
    context.close()
    assert not errors


@pytest.mark.slow
@pytest.mark.parametrize("name", chapter_sources())
def test_every_slide_fits_a_projector_and_a_phone(name, open_deck):
    page = open_deck(name)
    assert page.evaluate("document.body.offsetHeight") == 720 * page.locator("section").count()
    for width, height in [(1280, 720), (1024, 768), (390, 800)]:
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate(LIST_FAULTS) == [], f"width={width}"
    page.wait_for_function("""() => [...document.querySelectorAll("figure, .prose")].every(box =>
      box.scrollWidth <= box.clientWidth || getComputedStyle(box, "::before").content.includes("Scroll"))""")


@pytest.mark.slow
def test_keys_and_swipes_move_between_slides(open_deck):
    page = open_deck("bert")

    def wait_for_slide(number):
        page.wait_for_function(f"scrollY === {720 * (number - 1)} && location.hash === '#{number}'")

    keys = ["ArrowRight", "Space", "PageDown", "ArrowLeft", "Shift+Space", "End", "ArrowDown", "Home"]
    slide_count = page.locator("section").count()
    for key, number in zip(keys, [2, 3, 4, 3, 2, slide_count, slide_count, 1], strict=True):
        page.keyboard.press(key)
        wait_for_slide(number)

    session = page.context.new_cdp_session(page)
    for event_type, y in [("touchStart", 650), *(("touchMove", y) for y in range(600, 100, -50)), ("touchEnd", 150)]:
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [{"x": 640, "y": y}]})
    wait_for_slide(2)
    page.reload()
    wait_for_slide(2)


@pytest.mark.slow
@pytest.mark.parametrize("paper_format", ["A4", "Letter"])
def test_the_handout_has_two_slides_on_each_page(paper_format, open_deck):
    page = open_deck("heads")
    page_count = len(re.findall(rb"/Type /Page\b", page.pdf(format=paper_format)))
    assert page_count == (page.locator("section").count() + 1) // 2
    page.emulate_media(media="print")
    assert page.evaluate(LIST_FAULTS) == []
