"""Model-in-the-loop data collection: a simulation on a labelled pool, and a helper for human adversaries."""

import csv
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bertprobe.errors import InputError, excerpt
from bertprobe.methods.asking import classify
from bertprobe.training.ready import Ready

_CSV_HEADER = ["text", "label"]


def collect_rounds(
    find_eligible: Callable[[np.ndarray], np.ndarray],
    initial_indices: np.ndarray,
    examples_per_round: int,
    round_count: int,
    seed: int,
) -> list[np.ndarray]:
    """Return the train set's indices into the pool, before the first round and after each round.

    `find_eligible(train_indices)` returns the indices that a round may add. For adversarial
    collection, they are the errors of a model trained on `train_indices`.
    """
    generator, train_sets = np.random.default_rng(seed), [initial_indices]
    for _ in range(round_count):
        unused_indices = np.setdiff1d(find_eligible(train_sets[-1]), train_sets[-1])
        if len(unused_indices) < examples_per_round:
            raise InputError(f"{examples_per_round=} exceeds the {len(unused_indices)} eligible examples.")
        new_indices = generator.choice(unused_indices, examples_per_round, replace=False)
        train_sets.append(np.concatenate([train_sets[-1], new_indices]))
    return train_sets


def challenge_classifier(classifier: Ready, text: str, label: str, path: str | os.PathLike[str] = "") -> str:
    """Return a message that says whether `classifier` predicts `label` for `text`.

    If it does not and `path` is given, append the example to that CSV file.
    """
    probabilities = classify(classifier, [text]).iloc[0]
    true_label, predicted_label = label.strip().lower(), probabilities.idxmax()
    if true_label not in probabilities or not text.strip():
        raise InputError(f"Give a text, and one of the labels {', '.join(probabilities.index)}, not {excerpt(label)}.")
    message = f"The model predicts {predicted_label} ({probabilities.max():.2f})."
    if predicted_label == true_label:
        return f"{message} That is correct, so try again."
    if not path:
        return f"{message} You fooled it."
    _append_example(Path(path).expanduser(), [text, true_label])
    return f"{message} You fooled it, and the example is in {Path(path).name}."


def _append_example(path: Path, row: list[str]) -> None:
    content = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    rows = list(csv.reader(content.splitlines(keepends=True)))
    if rows and rows[0] != _CSV_HEADER:
        raise InputError(f"Cannot append to path={path}: expected the CSV header {','.join(_CSV_HEADER)}.")
    if row not in rows:
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write("\r\n" * (content[-1:] not in "\r\n"))
            csv.writer(file).writerows([_CSV_HEADER] * (not rows) + [row])
