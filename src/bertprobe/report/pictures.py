"""Pictures made of a reader's own words. They are plain HTML that needs no connection, and text in them stays text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from importlib.resources import files

import numpy as np

from bertprobe.errors import InputError

_BLUE, _ORANGE, _GREY = "1,115,178", "222,143,5", "130,130,130"
_MAP_START = '<div class="attention-map tex2jax_ignore"'


def _text(words: str) -> str:
    return escape(words).replace("$", "<span>$</span>")  # or two of them would make a formula


def _lines(lines: Sequence[tuple[str, str]], caption: str) -> str:
    width = 0.55 * max((len(label) for label, _ in lines), default=0)
    rows = "".join(
        '<div style="display:flex;flex-wrap:wrap;gap:0 .8em;margin:.3em 0">'
        f'<small style="flex:0 1 {width:.0f}em">{_text(label)}</small><span style="flex:1 1 16em">{line}</span></div>'
        for label, line in lines
    )
    return f'<div class="tex2jax_ignore"><p>{_text(caption)}</p>{rows}</div>'


def coloured_words(
    words: Sequence[str], scores: Mapping[str, np.ndarray], caption: str, unsigned: Sequence[str] = ()
) -> str:
    """A row per entry of `scores`, labelled with its own colour scale. Negative scores are also underlined."""

    def render_word(word: str, score: float, limit: float, positive_colour: str) -> str:
        colour, line = positive_colour if score >= 0 else _ORANGE, "underline" if score < -0.1 * limit else "none"
        style = f"background:rgba({colour},{0.65 * abs(score) / (limit or 1):.2f});text-decoration:{line}"
        return f'<span title="{score:z.3g}" style="{style}">{_text(word)}</span>'

    lines = []
    for name, values in scores.items():
        limit = np.abs(values).max()
        scale, colour = (f"0 to {limit:.3g}", _GREY) if name in unsigned else (f"±{limit:.3g}", _BLUE)
        spans = (render_word(word, score, limit, colour) for word, score in zip(words, values, strict=True))
        lines.append((f"{name} (scale {scale})", " ".join(spans)))
    return _lines(lines, caption)


def struck_words(words: Sequence[str], steps: Sequence[tuple[str, Sequence[int]]], caption: str) -> str:
    """A labelled line for each step, with all but the words that it keeps struck out."""
    marks = {True: "<b>{}</b>", False: '<s style="opacity:.55">{}</s>'}
    lines = [
        (label, " ".join(marks[at in kept].format(_text(word)) for at, word in enumerate(words)))
        for label, kept in steps
    ]
    return _lines(lines, caption)


def _picker(name: str, chosen: int, most: int) -> str:
    options = "".join(f"<option{' selected' * (n == chosen)}>{n}</option>" for n in range(1, most + 1))
    return f"<label>{name} <select>{options}</select></label> "


@dataclass(frozen=True)
class AttentionMap:
    """`weights` (layer, head, from, to) between `words`. It shows itself with a picker, which counts from 1."""

    words: Sequence[str]
    weights: np.ndarray = field(repr=False)
    layer: int = 1
    head: int = 1

    def at(self, layer: int, head: int) -> "AttentionMap":
        """The same map, opening at this layer and head."""
        n_layers, n_heads = self.weights.shape[:2]
        if not (1 <= layer <= n_layers and 1 <= head <= n_heads):
            raise InputError(f"There is no layer {layer}, head {head}: choose from 1 to {n_layers} and 1 to {n_heads}.")
        return replace(self, layer=layer, head=head)

    def _repr_html_(self) -> str:
        percents = np.rint(100 * self.weights).astype(int)
        pickers = _picker("Layer", self.layer, percents.shape[0]) + _picker("Head", self.head, percents.shape[1])
        columns = "".join(f'<span class="to">{_text(word)}</span>' for word in self.words)
        rows = "".join(
            f'<span class="from">{_text(word)}</span>' + "".join(f'<i title="{p}%" style="--p:{p}"></i>' for p in row)
            for word, row in zip(self.words, percents[self.layer - 1, self.head - 1], strict=True)
        )
        grid = f'<div class="cells" style="--n:{len(self.words)}"><span>from ↓ to →</span>{columns}{rows}</div>'
        data = json.dumps(percents.reshape(*percents.shape[:2], -1).tolist(), separators=(",", ":"))
        return attach_map_assets(f'{_MAP_START} data-weights="{data}">{pickers}{grid}</div>')


def attach_map_assets(html: str) -> str:
    """Append or replace an attention map's style, colour key and script. Return any other `html` unchanged."""
    if not html.startswith(_MAP_START):
        return html
    return html.partition("<style>")[0] + (files("bertprobe.report") / "attention.html").read_text(encoding="utf-8")
