"""What attention heads look at: a picture for one sentence, habits over many, and links that follow the grammar."""

from collections.abc import Sequence

import numpy as np
import torch

from bertprobe.models.alignment import Encoded
from bertprobe.models.attention import token_attention, word_attention
from bertprobe.models.attention_maps import attention_map as attention_map
from bertprobe.models.transformer import Model

HABITS = ("previous", "next", "first", "last", "entropy")


def habits(model: Model, texts: Sequence[Encoded]) -> np.ndarray:
    """(text, habit, layer, head): the mean attention to each of four tokens, and its entropy, as in `HABITS`."""
    found = {}
    for index, weights in token_attention(model, texts):
        parts = [weights.diagonal(-1, 2, 3), weights.diagonal(1, 2, 3), weights[..., 0], weights[..., -1]]
        found[index] = torch.stack([part.mean(-1) for part in (*parts, torch.special.entr(weights).sum(-1))]).numpy()
    return np.stack([found[index] for index in range(len(texts))])


def parents_found(model: Model, sentences: Sequence[Sequence[str]], parents: Sequence[Sequence[int]]) -> np.ndarray:
    """(word, direction, layer, head): whether a head picks out each word's parent. The root has none, and never scores.

    In direction 0 the guess is the word that this one attends to most, and in 1 the word that attends to it most.
    """
    found = {}
    for index, weights in word_attention(model, sentences):
        between = np.where(np.eye(weights.shape[-1], dtype=bool), -1, weights)
        guesses = np.stack([between.argmax(3), between.argmax(2)])
        found[index] = np.moveaxis(guesses == np.array(parents[index]), -1, 0)
    return np.concatenate([found[index] for index in range(len(sentences))])
