"""Conversion of LaTeX formulas to MathML, which browsers render without a script."""

import html
import re
import unicodedata
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

_THIN_SPACE = "0.1667em"
_SCRIPT_TAGS = {"msub", "msup", "msubsup", "munder", "mover", "munderover"}
_ROW_TAGS = {"mrow", "mstyle", "msqrt", "mtd"}


def mathml(formula: str, block: bool) -> str:
    root = convert_to_element(" ".join(formula.split()), display="block" if block else "inline")
    for element in root.iter():
        if element.tag in _ROW_TAGS:
            _space_function_names(list(element))
    # latex2mathml stores symbols as character references, which `tostring` escapes a second time.
    return tostring(root, encoding="unicode").replace("&amp;#", "&#")


def _space_function_names(row: list[Element]) -> None:
    r"""Put a thin space between a name such as `\log` and an adjacent operand, as TeX does. Browsers add none."""
    for index, element in enumerate(row):
        base = element[0] if element.tag in _SCRIPT_TAGS else element
        if base.tag in ("mi", "mo") and re.fullmatch("[A-Za-z]{2,}", base.text or ""):
            follows_operand = index > 0 and _get_operator_category(row[index - 1]) in (None, "Pe")
            precedes_operand = index + 1 < len(row) and _get_operator_category(row[index + 1]) in (None, "Ll", "Lu")
            base.tag = "mo"
            base.set("lspace", _THIN_SPACE if follows_operand else "0")
            base.set("rspace", _THIN_SPACE if precedes_operand else "0")


def _get_operator_category(element: Element) -> str | None:
    """Return the Unicode category of the `mo` that starts `element`, such as "Ps" for "(", or None for an operand."""
    if element.tag in _SCRIPT_TAGS or (element.tag == "mrow" and len(element) and element[0].get("fence")):
        return _get_operator_category(element[0])
    return unicodedata.category(html.unescape(element.text)[0]) if element.tag == "mo" and element.text else None
