"""Subject-verb agreement: what a model holds at a masked verb, and which form it prefers there.

An item is a row with `words`, the verb's `position` among them, and its `right` and `wrong` forms.
"""

import numpy as np
import pandas as pd
import torch

from bertprobe.models.alignment import Encoded
from bertprobe.models.filling import score_gaps
from bertprobe.models.transformer import Model


def mask_verb(sentence: Encoded, position: int, mask_id: int) -> Encoded:
    """The sentence with one mask for its verb, read at two places: the mask, and where the authors' code reads."""
    start, end = sentence.spans[position]
    tokens = (*sentence.tokens[:start], mask_id, *sentence.tokens[end:])
    misread = position  # a count of words, used as an index into tokens that start with [CLS]
    return Encoded(tokens, ("mask", "authors' position"), ((start, start + 1), (misread, misread + 1)))


def verb_vectors(model: Model, items: pd.DataFrame) -> np.ndarray:
    """(layer, item, 2, dim), at the two places of `mask_verb`."""
    encoded = zip(model.encode(items["words"]), items["position"], strict=True)
    return model.span_vectors([mask_verb(sentence, at, model.tokenizer.mask_token_id) for sentence, at in encoded])


def prefers_right_form(model: Model, items: pd.DataFrame) -> np.ndarray:
    """1 where the right form is the likelier in the gap, else 0. NaN unless each form is one token."""
    forms = pd.unique(items[["right", "wrong"]].to_numpy().ravel())
    in_context = model.encode([["a", form] for form in forms])
    single = pd.Index(forms[[each.spans[1][1] - each.spans[1][0] == 1 for each in in_context]])
    right, wrong = single.get_indexer(items["right"]), single.get_indexer(items["wrong"])
    kept, result = (right >= 0) & (wrong >= 0), np.full(len(items), np.nan)
    prompts = [
        " ".join([*words[:position], "[MASK]", *words[position + 1 :]])
        for words, position in zip(items["words"][kept], items["position"][kept], strict=True)
    ]
    if prompts:
        scores = torch.cat([part for _, part in score_gaps(model, prompts, list(single))]).numpy()
        rows = np.arange(len(prompts))
        result[kept] = scores[rows, right[kept]] > scores[rows, wrong[kept]]
    return result
