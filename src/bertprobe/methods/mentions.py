"""Sentences that state a fact, as tokens, with the places of its subject and its answer."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from torch import nn

from bertprobe.methods.facts import cloze
from bertprobe.models.alignment import Unusable, align, tokenize
from bertprobe.models.transformer import Model
from bertprobe.training.examples import Example, Row
from bertprobe.training.loop import predict

_PREDICTED_AT_ONCE = 2_000


def as_statements(facts: pd.DataFrame) -> pd.DataFrame:
    """Facts with a `template`, in the form of evidence: a `sentence` with `[MASK]` where the answer goes."""
    return facts.assign(sentence=cloze(facts), subject_written=facts["subject"], answer_written=facts["answer"])


def located(model: Model, evidence: pd.DataFrame, longest: int) -> pd.DataFrame:
    """The rows, with their whole `text`, its `tokens`, and the positions `subject_at` (a range) and `answer_at`.

    `unusable` says why a row cannot be used, and is empty for those that can.
    """
    rows = list(evidence[["sentence", "subject_written", "answer_written", "answer"]].itertuples(index=False))
    texts = [sentence.replace("[MASK]", written) for sentence, _, written, _ in rows]
    found = []
    for (sentence, subject, written, answer), text, pieces in zip(
        rows, texts, tokenize(model.plain_tokenizer, texts), strict=True
    ):
        gap, start = sentence.find("[MASK]"), sentence.replace("[MASK]", "\0" * len(written)).find(subject)
        ranges = [(start, start + len(subject)), (gap, gap + len(written))]
        encoded = align(text, ranges, pieces, "spaced", is_cut=False)
        subject_at, (at, end) = ((0, 0), (0, 0)) if isinstance(encoded, Unusable) else encoded.spans
        faults = {
            "the answer is spelled another way": written != answer,
            "the answer is given twice": text.count(answer) != 1,
            "the subject is not found": start < 0 or isinstance(encoded, Unusable),
            "the answer is not one token": end - at != 1 or pieces.offsets[at - pieces.leading] != ranges[1],
            f"longer than {longest} tokens": len(pieces.tokens) > longest,
        }
        found.append((text, tuple(pieces.tokens), subject_at, at, next((name for name in faults if faults[name]), "")))
    names = ["text", "tokens", "subject_at", "answer_at", "unusable"]
    return evidence.assign(**pd.DataFrame(found, evidence.index, names))


def unshared(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the rows whose `side` is "train" and whose `text` is also evidence on another side."""
    is_taught = rows["side"] == "train"
    return rows[~(is_taught & rows["text"].isin(rows["text"][~is_taught]))]


def hiding(tokens: Sequence[int], positions: Iterable[int], mask_id: int) -> Example:
    """The example that hides these positions and asks for their tokens."""
    reads = tuple(sorted(map(int, positions)))
    row = Row(tuple(mask_id if at in reads else token for at, token in enumerate(tokens)))
    return Example((row,), reads, tuple(tokens[at] for at in reads))


def answers_hidden(rows: pd.DataFrame, mask_id: int) -> list[Example]:
    return [hiding(tokens, [at], mask_id) for tokens, at in zip(rows["tokens"], rows["answer_at"], strict=True)]


def hidden_token_scores(network: nn.Module, examples: Sequence[Example]) -> pd.DataFrame:
    """For each example, its mean `loss` on the hidden tokens, and the share that the network gets `right`."""
    rows = []
    for start in range(0, len(examples), _PREDICTED_AT_ONCE):
        part = examples[start : start + _PREDICTED_AT_ONCE]
        for example, scores in zip(part, predict(network, part), strict=True):
            best, true = scores.max(1), scores[range(len(scores)), np.array(example.targets)]
            losses = np.log(np.exp(scores - best[:, None]).sum(1)) + best - true
            rows.append((losses.mean(), np.mean(scores.argmax(1) == example.targets)))
    return pd.DataFrame(rows, columns=["loss", "right"], dtype=float)
