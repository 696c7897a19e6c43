"""WKLM: learning facts by telling a true mention from another entity put in its place."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from torch import Tensor, nn

from bertprobe.methods.mentions import hiding
from bertprobe.models.batching import copy_to_device
from bertprobe.training.examples import Example, read, rows_of
from bertprobe.training.masked_words import MaskedWords


def answer_tokens(rows: pd.DataFrame) -> np.ndarray:
    return np.array([tokens[at] for tokens, at in zip(rows["tokens"], rows["answer_at"], strict=True)])


def replacements(rows: pd.DataFrame, types: Mapping[str, Sequence[str]] | None, seed: int) -> np.ndarray:
    """For each row, another row's answer, of one of its own answer's `types` or else of any. -1 if there is none.

    Drawing rows, not entities, makes a common answer common as a replacement too.
    """
    generator, answers = np.random.default_rng(seed), answer_tokens(rows)
    kinds = [["any"] if types is None else types.get(tail, []) for tail in rows["tail"]]
    pools = pd.DataFrame({"kind": kinds, "answer": answers}).explode("kind").groupby("kind")["answer"].agg(list)
    varied = {kind: np.array(pool) for kind, pool in pools.items() if len(set(pool)) > 1}
    drawn = np.full(len(rows), -1)
    for index, own in enumerate(kinds):
        if usable := [kind for kind in own if kind in varied]:
            pool = varied[usable[generator.integers(len(usable))]]
            drawn[index] = generator.choice(pool[pool != answers[index]])
    return drawn


def with_answers(rows: pd.DataFrame, answers: Sequence[int], mask_id: int, seed: int | None = None) -> list[Example]:
    """The rows with these answers put in. Each example reads the two tokens beside the answer, and asks if it is true.

    Given a `seed`, it also hides 5% of the tokens outside the mentions.
    """
    generator, examples = np.random.default_rng(seed), []
    for tokens, subject, at, answer in zip(rows["tokens"], rows["subject_at"], rows["answer_at"], answers, strict=True):
        outside = [place for place in range(1, len(tokens) - 1) if place != at and place not in range(*subject)]
        hidden = [place for place in outside if seed is not None and generator.random() < 0.05]
        row, reads, targets = hiding((*tokens[:at], int(answer), *tokens[at + 1 :]), hidden, mask_id)
        examples.append(Example(row, (at - 1, at + 1, *reads), (int(answer == tokens[at]), *targets)))
    return examples


class Wklm(nn.Module):
    """A masked language model, with a linear judge of the mentions."""

    def __init__(self, words: MaskedWords) -> None:
        super().__init__()
        self.words, self.judge = words, nn.Linear(2 * words.body.width, 1)

    def forward(self, batch: Sequence[Example]) -> Tensor:
        return self._judged(self.words.body(rows_of(batch)), batch)

    def _judged(self, states: Tensor, batch: Sequence[Example]) -> Tensor:
        beside = read(states, [example._replace(reads=example.reads[:2]) for example in batch])
        return self.judge(beside.view(len(batch), -1)).float()

    def loss(self, batch: Sequence[Example]) -> Tensor:
        states = self.words.body(rows_of(batch))
        is_true = copy_to_device(np.array([example.targets[:1] for example in batch], np.float32), states.device)
        loss = nn.functional.binary_cross_entropy_with_logits(self._judged(states, batch), is_true)
        if hidden := [token for example in batch for token in example.targets[1:]]:
            scores = self.words.head(read(states, [example._replace(reads=example.reads[2:]) for example in batch]))
            loss = loss + nn.functional.cross_entropy(scores.float(), copy_to_device(np.array(hidden), states.device))
        return loss


def swap_pairs(facts: pd.DataFrame, types: Mapping[str, Sequence[str]], seed: int = 0) -> pd.DataFrame:
    """The facts in consecutive pairs: one relation, and two different answers that share a type. None is used twice."""
    order = []
    for _, group in facts.sample(frac=1, random_state=seed).groupby("relation"):
        waiting: list[tuple[object, str]] = []
        for label, tail in group["tail"].items():
            own = set(types.get(tail, ()))
            match = next((each for each in waiting if each[1] != tail and own & set(types.get(each[1], ()))), None)
            if match is None:
                waiting.append((label, tail))
            else:
                waiting.remove(match)
                order += [match[0], label]
    return facts.loc[order]


def swap_test(score: Callable[[pd.DataFrame, np.ndarray], np.ndarray], pairs: pd.DataFrame) -> np.ndarray:
    """For each pair, 1 if its two true statements together `score` above the two with the answers swapped.

    Each subject and each answer is on both sides, so a liking for common answers cancels, and chance is one half.
    """
    answers = answer_tokens(pairs)
    swapped = answers.reshape(-1, 2)[:, ::-1].ravel()
    lead = (score(pairs, answers) - score(pairs, swapped)).reshape(-1, 2).sum(1)
    return (1 + np.sign(lead)) / 2
