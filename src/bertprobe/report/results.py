"""The results file of a chapter, and how its claims are shown."""

import json
import re
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from typing import Any, Literal, TypedDict

from bertprobe.output_files import CHECKSUM_PLACEHOLDER

Kind = Literal["replication", "scaled", "demonstration"]
Verdict = Literal["reproduced", "differs", "inconclusive"]
Origin = Literal["paper", "book"]

# Dark enough for white text, on a light page or a dark one.
_COLOURS = {"reproduced": "#00704f", "differs": "#b34700", "inconclusive": "#5f6368", None: "#1f5f99"}


class Control(TypedDict):
    """A claim's rule, applied to a set-up that lacks the effect."""

    name: str
    ours: float | None
    low: float | None
    high: float | None
    verdict: Verdict


@dataclass(frozen=True)
class Claim:
    id: str
    kind: Kind
    statement: str
    source: str
    published: float | None
    published_checked: bool
    ours: float | None
    low: float | None
    high: float | None
    n: int
    verdict: Verdict | None
    measure: str = ""
    rule: str = ""
    origin: Origin | None = None
    control: Control | None = None
    reason: str | None = None

    @property
    def badge(self) -> str:
        style = f"background:{_COLOURS[self.verdict]};color:#fff;padding:1px 7px;border-radius:4px;white-space:nowrap"
        return f'<span style="{style}">{self.verdict or "measured"}</span>'

    @property
    def figures(self) -> str:
        """Ours with its interval, then the published figure if there is one."""
        text = format_interval(self.ours, self.low, self.high)
        if self.published is not None and self.ours is not None:
            text += f"; published {_format_constant(self.published)}"
            text += "" if self.published_checked else " (unverified)"
        return text

    def __str__(self) -> str:
        return f"{self.verdict or 'measured'}: {self.statement} {self.measure}: {self.figures}, n = {self.n:,}"

    @property
    def rule_text(self) -> str:
        """The rule, with its bounds rounded for display."""
        return re.sub(r"\d+\.\d+(?![\de])", lambda match: _format_constant(float(match[0])), self.rule)

    @property
    def control_text(self) -> str:
        """The control's name and figures, and whether it satisfies the rule. Empty without a control."""
        if not self.control:
            return ""
        figures = format_interval(self.control["ours"], self.control["low"], self.control["high"])
        outcome = "satisfies" if self.control["verdict"] == "reproduced" else "does not satisfy"
        return f"Control, {self.control['name']}: {figures}, which {outcome} the rule."

    @property
    def small_print(self) -> str:
        is_scaled_miss = (self.origin, self.kind, self.verdict) == ("paper", "scaled", "differs")
        sentences = [
            self.rule and f"To hold, the interval must lie {self.rule_text}.",
            self.control_text,
            self.reason and f"Inconclusive because {self.reason}.",
            is_scaled_miss and "A scaled experiment that misses an effect does not refute the paper.",
            f"n = {self.n:,} · {self.kind} · {self.source}",
        ]
        return f"<small>{escape(' '.join(sentence for sentence in sentences if sentence))}</small>"

    def render(self) -> dict[str, str]:
        """Return the MIME bundle of this claim's card."""
        return {"text/html": self._repr_html_(), "text/plain": str(self)}

    def _repr_html_(self) -> str:
        return (
            f'<div id="claim-{self.id}" class="claim tex2jax_ignore" '
            f'style="border-left:4px solid {_COLOURS[self.verdict]};padding:4px 12px;margin:8px 0">'
            f"{self.badge} <b>{escape(self.statement)}</b><br>{escape(self.measure)}: {self.figures}<br>"
            f"{self.small_print}</div>"
        )


def format_duration(seconds: float) -> str:
    """Format a duration in whole seconds, or in whole minutes from 90 seconds."""
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{seconds:.0f} second{'s' * (round(seconds) != 1)}"


def format_interval(value: float | None, low: float | None, high: float | None) -> str:
    """Format `value [low, high]`, with enough decimals to tell the bounds apart and to show the sign of each."""
    if value is None or low is None or high is None:
        return "not defined on this sample"
    decimals = _choose_decimals(value, high - low)
    while decimals < 6 and len({round(bound, decimals) for bound in (low, high, 0)}) < len({low, high, 0}):
        decimals += 1
    text = f"{value:z,.{decimals}f}"
    return text if low == high else f"{text} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


def _format_constant(value: float) -> str:
    """Format a published figure or a rule's bound: as given if it has few digits, otherwise rounded."""
    if float(f"{value:.4g}") != value:
        value = round(value, 2) if abs(value) >= 1 else float(f"{value:.3g}")
    return f"{value:z,f}".rstrip("0").rstrip(".")


def _choose_decimals(value: float, width: float) -> int:
    if not width and float(value).is_integer():
        return 0
    if abs(value) >= 10 or width >= 1:
        return 1
    return 3 if not width or width >= 0.001 else 4 if width >= 0.0001 else 5


@dataclass(frozen=True)
class Results:
    chapter: str
    scale: str
    provenance: dict[str, Any]
    claims: list[Claim]

    @classmethod
    def read(cls, path: Path) -> "Results":
        stored = json.loads(path.read_bytes())
        stored["provenance"].pop("checksum", None)
        return cls(**{**stored, "claims": [Claim(**claim) for claim in stored["claims"]]})

    def to_json(self) -> str:
        """Return the text of the results file, for `write_outputs`."""
        fields = asdict(self) | {"provenance": self.provenance | {"checksum": CHECKSUM_PLACEHOLDER}}
        return json.dumps(fields, indent=1, ensure_ascii=False) + "\n"

    @property
    def tally(self) -> str:
        counts = {verdict: sum(claim.verdict == verdict for claim in self.claims) for verdict in _COLOURS}
        parts = [f"{count} {verdict or 'measured only'}" for verdict, count in counts.items() if count]
        return ", ".join(parts) or "none"

    @property
    def run(self) -> str:
        """The scale, the time and the hardware of this run and of the records that it loaded, as prose."""
        time, reused = format_duration(self.provenance["seconds"]), self.provenance.get("cached_steps")
        cache = f", with {reused} steps taken from the cache" if reused else ""
        text = f"This run, at the {self.scale} scale, took {time} on {self.provenance['device']}{cache}."
        if records := self.recorded_experiments:
            total = format_duration(sum(record["seconds"] for record in records.values()))
            devices = " and ".join(dict.fromkeys(record["device"] for record in records.values()))
            text += f" It loaded the records of {', '.join(records)}, which took {total} to compute on {devices}."
        return text

    @property
    def recorded_experiments(self) -> dict[str, dict[str, Any]]:
        """The provenance of each experiment that this run loaded from its record."""
        experiments = self.provenance.get("experiments", {})
        return {name: details for name, details in experiments.items() if details["source"] == "recorded"}


def claims_table(claims: list[Claim], page: str = "") -> str:
    """An HTML table in which each claim links to its place on `page`."""
    rows = "".join(
        f'<tr><td style="text-align:left">{claim.badge}</td><td style="text-align:left">'
        f'<a href="{page}#claim-{claim.id}">{escape(claim.statement)}</a><br>'
        f"<small>{escape(claim.measure)}: {claim.figures} · {claim.kind}</small></td></tr>"
        for claim in claims
    )
    head = (
        '<th style="text-align:left">Verdict</th><th style="text-align:left">Claim, and our figure [95% interval]</th>'
    )
    return f'<table class="table claims"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>'


def render_comparison(claims: list[Claim]) -> dict[str, str]:
    """Return the MIME bundle for one claim tested on several models. Each statement starts with "MODEL: "."""
    cells = "".join(
        f'<div id="claim-{claim.id}">{escape(_model_and_finding(claim)[0])}<br>{claim.badge}<br>'
        f"<small>{claim.figures}</small></div>"
        for claim in claims
    )
    first = claims[0]
    html = (
        '<div class="claim tex2jax_ignore" style="border-left:4px solid #888;padding:4px 12px;margin:8px 0">'
        f"<b>{escape(_model_and_finding(first)[1])}</b> {escape(first.measure)}:"
        f'<div style="display:flex;flex-wrap:wrap;gap:4px 18px">{cells}</div>{first.small_print}</div>'
    )
    return {"text/html": html, "text/plain": "\n".join(map(str, claims))}


def claims_grid(claims: list[Claim], page: str = "") -> str:
    """Such claims as a table of finding by model, in which each verdict links to its place on `page`."""
    links = {_model_and_finding(claim): f'<a href="{page}#claim-{claim.id}">{claim.badge}</a>' for claim in claims}
    models, findings = (dict.fromkeys(names) for names in zip(*links, strict=True))
    head = "".join(f"<th>{escape(name)}</th>" for name in ("Finding", *models))
    rows = ""
    for finding in findings:
        cells = "".join(f"<td>{links.get((model, finding), 'not tested')}</td>" for model in models)
        rows += f'<tr><td style="text-align:left">{escape(finding)}</td>{cells}</tr>'
    return f'<table class="table claims grid"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>'


def _model_and_finding(claim: Claim) -> tuple[str, str]:
    model, _, finding = claim.statement.partition(": ")
    return model, finding
