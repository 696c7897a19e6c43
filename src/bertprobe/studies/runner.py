"""How a chapter calls its experiments."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, cast

import torch

from bertprobe.errors import check_choice
from bertprobe.report.claims import Findings
from bertprobe.report.results import format_duration
from bertprobe.studies.experiment import Tables, list_experiments, parse_tables, serialize_parameters
from bertprobe.studies.records import FINGERPRINT_TABLE, get_record_directory, read_provenances, read_tables

ResultsMode = Literal["auto", "compute", "recorded"]


class ExperimentRunner:
    """Runs the experiments of a chapter at its scale, and adds their provenance to `findings`.

    With `results="recorded"`, an experiment whose parameters equal those of its record is loaded and not computed.
    `"auto"` follows the `--results` option of the command. In a notebook it computes only where there is a GPU.
    """

    def __init__(self, findings: Findings, results: ResultsMode) -> None:
        check_choice("RESULTS", results, ResultsMode)
        mode = os.environ.get("BERTPROBE_RESULTS", "auto") if results == "auto" else results
        self._prefers_records = mode == "recorded" or (mode == "auto" and not torch.cuda.is_available())
        self._findings, self._experiments = findings, list_experiments(findings.chapter)

    def run(self, name: str, **overrides: Any) -> Tables:
        """Return the tables of experiment `name`, with `overrides` replacing its parameters. Print their source."""
        chapter, experiment = self._findings.chapter, self._experiments[name]
        parameters = experiment.resolve_parameters(self._findings.scale, **overrides)
        provenance = read_provenances(chapter).get(name, {})
        if self._prefers_records and provenance.get("parameters") == serialize_parameters(parameters):
            source, tables = "recorded", read_tables(cast(Path, get_record_directory(chapter)), name)
            del tables[FINGERPRINT_TABLE]
        else:
            start_date = datetime.now(UTC)
            provenance, tables = experiment.compute(parameters)
            source = "computed" if datetime.fromisoformat(provenance["date"]) >= start_date else "cached"
        self._findings.experiments[name] = {"source": source, **provenance}
        print(f"Experiment {name}: {self._describe_source(source, provenance)}.")
        return parse_tables(tables)

    def _describe_source(self, source: str, provenance: dict[str, Any]) -> str:
        cost = f"in {format_duration(provenance['seconds'])} on {provenance['device']}"
        if provenance["cached_steps"]:
            cost += f", with {provenance['cached_steps']} steps from the cache"
        if source == "computed":
            return f"computed now, {cost}{'. No record has these parameters' * self._prefers_records}"
        location = "its record" if source == "recorded" else "the local cache"
        commit = f" at commit {provenance['commit'][:7]}" if provenance["commit"] else ""
        return f"loaded from {location}. It was computed on {provenance['date'][:10]}{commit}, {cost}"
