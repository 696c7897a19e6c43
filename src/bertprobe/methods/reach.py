"""Which words can reach which states?"""

from collections.abc import Sequence

import numpy as np

from bertprobe.models.encoder import Encoder


def influence(model: Encoder, words: Sequence[str], other: str = "thing", dims: slice = slice(None)) -> np.ndarray:
    """(state, input): how far each word's top vector moves, as a share of its length, when one word becomes `other`."""
    changed = [[*words[:at], other, *words[at + 1 :]] for at in range(len(words))]
    before, *after = (vectors[0, :, dims] for vectors in model.word_vectors([words, *changed], model.n_layers))
    return (np.linalg.norm(np.array(after) - before, axis=-1) / np.linalg.norm(before, axis=-1)).T
