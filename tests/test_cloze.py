"""The tokens of a prompt and a candidate, against those of the complete text."""

import random
from itertools import takewhile

import pytest
from conftest import FAMILIES, MBERT, XLMR, real

from bertprobe.errors import InputError
from bertprobe.models.cloze import ClozeTokenizer

FRAGMENTS = [
    "the",
    "dog",
    "s",
    "un",
    "able",
    "Paris",
    "2019",
    "7",
    ".",
    ",",
    "(",
    ")",
    "'",
    '"',
    "-",
    "'s",
    "학교",
    "에",
    "를",
    "간다",
    "私は",
    "毎朝",
    "を",
    "飲み",
    "。",
    "北京",
    "é",
    "Привет",
    "🙂",
]
SPACES = ["", "", " ", " ", " ", "  ", "\n"]


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize("name", [*FAMILIES, MBERT, XLMR])
def test_context_and_candidate_join_to_the_tokens_of_the_complete_text(name):
    model, generator, accepted_count = real(name), random.Random(0), 0
    tokenizer = ClozeTokenizer(model)

    def draw_text(count):
        return "".join(generator.choice(FRAGMENTS) + generator.choice(SPACES) for _ in range(count))

    for _ in range(400):
        left, word = draw_text(generator.randint(model.is_decoder, 3)), draw_text(generator.randint(1, 2)).strip()
        right = generator.choice(SPACES) + draw_text(generator.randint(0, 3))
        # For a decoder, the complete text ends with the masked word.
        suffix = "".join(takewhile(str.isalnum, right)) if model.is_decoder else right
        inputs = model.tokenizer(left + word + suffix, return_offsets_mapping=True)
        try:
            (cloze,) = tokenizer.encode_prompts([f"{left}[MASK]{right}"])
            ((edit, ids),) = tokenizer.encode_candidates(cloze.window, [word])
        except InputError:
            bounds = (len(left), len(left + word))
            straddles = any(start < bound < end for start, end in inputs["offset_mapping"] for bound in bounds)
            assert straddles or model.unknown_token in inputs["input_ids"], (left, word, right)
            continue
        before, after = edit.apply(cloze)
        assert [*before, *ids, *after] == inputs["input_ids"], (left, word, right)
        own_offsets = inputs["offset_mapping"][len(before) : len(before) + len(ids)]
        assert (left + word + right)[own_offsets[0][0] : own_offsets[-1][1]].strip() == word, (left, word, right)
        accepted_count += 1
    assert accepted_count > 150
