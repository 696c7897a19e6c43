"""The front page's figure: the book's most striking contrasts, drawn from the results files."""

from html import escape
from pathlib import Path
from typing import NamedTuple

from bertprobe.report.results import Results


class Contrast(NamedTuple):
    """Two claims of one chapter, by id, with their labels. `to_percent` scales their figures."""

    question: str
    chapter: str
    bars: dict[str, str]
    to_percent: int = 1


CONTRASTS = [
    Contrast(
        "How much of a word's variance in BERT can one static embedding explain?",
        "geometry",
        {
            "mev-released-bert": "As the author's files compute it, at most",
            "mev-formula-bert": "By the paper's formula, at layer 1",
        },
        100,
    ),
    Contrast(
        "Does BERT's last layer encode a verb's number across four attractors?",
        "structure",
        {"agreement-position": "Probed where the authors' code reads", "agreement-mask": "Probed at the masked verb"},
    ),
    Contrast(
        "How many of LAMA's facts does BERT know?",
        "facts",
        {"trex-p1": "All of T-REx", "uhn-trex": "Those that a name does not give away"},
    ),
    Contrast(
        "How often does GPT-2 predict the last word of a LAMBADA passage?",
        "gpt",
        {"lambada-piece": "Scored on its last subword token", "lambada-word": "Scored on the whole word"},
    ),
]


def highlights(folder: Path, pages: str) -> str:
    """A pair of bars for each contrast, from the results in `folder`. Each label links to its claim under `pages`."""
    parts = []
    for question, chapter, bars, to_percent in CONTRASTS:
        found = {claim.id: claim.ours for claim in Results.read(folder / f"{chapter}.json").claims}
        parts.append(f"<b>{escape(question)}</b>")
        for id, label in bars.items():
            percent = to_percent * (found[id] or 0)
            link = f'<a href="{pages}/{chapter}.html#claim-{id}">{escape(label)}</a>'
            parts.append(f'{link}<span class="bar"><i style="width:{percent:.1f}%"></i>{percent:.0f}%</span>')
    return f'<div class="highlights">{"".join(f"<div>{part}</div>" for part in parts)}</div>'
