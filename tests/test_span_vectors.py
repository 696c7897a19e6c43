import unicodedata

import numpy as np
import pytest
import torch
from conftest import MBERT, real

from bertprobe.errors import InputError


def test_a_morpheme_keeps_its_tokens_in_the_complete_sentence():
    model, text = real(MBERT), "나는 학교에 간다."
    inputs = model.tokenizer(text, return_tensors="pt")
    with torch.no_grad():
        states = torch.cat(model.network(**inputs, output_hidden_states=True).hidden_states)[[12, 0]].numpy()
    spans = [(5, 6), (3, 5), (3, 9)]
    positions = [sorted({inputs.char_to_token(offset) for offset in range(*span)} - {None}) for span in spans]
    assert inputs.tokens()[positions[0][0]] == "##에"
    (actual,) = model.extract_span_vectors(text, [spans], layers=[12, 0])
    np.testing.assert_allclose(actual, np.stack([states[:, item].mean(1) for item in positions], 1), atol=1e-4)
    (last,) = model.extract_span_vectors(text, np.array([spans]), layers=[12, 0], pool="last")
    np.testing.assert_allclose(last, states[:, [item[-1] for item in positions]], atol=1e-4)

    decomposed_spans = [[len(unicodedata.normalize("NFD", text[:offset])) for offset in span] for span in spans]
    (decomposed,) = model.extract_span_vectors(unicodedata.normalize("NFD", text), [decomposed_spans], layers=[12, 0])
    np.testing.assert_array_equal(decomposed, actual)


def test_a_sentence_may_have_no_spans(tiny):
    first, second = tiny.extract_span_vectors(["the cat", "a dog"], [[], [(2, 5)]])
    assert first.shape == tiny.extract_span_vectors("the cat", [[]])[0].shape == (4, 0, 32)
    np.testing.assert_allclose(second, tiny.word_vectors("a dog")[0][:, 1:], atol=1e-5)


@pytest.mark.parametrize(
    "spans, message",
    [
        ([[(0, 3)]], "each of 2 sentences, not 1"),
        ([[(0, 3)], [(2, 9)]], r"spans\[1\] holds \(2, 9\)"),
        ([[(0, 3)], [(1, 2)]], "more than white space"),
        ([(0, 3), (0, 1)], r"spans\[0\]=\(0, 3\) must be a list"),
        ([[(0, 3)], [(0.5, 2)]], "integers"),
    ],
)
def test_invalid_spans_are_named(tiny, spans, message):
    with pytest.raises(InputError, match=message):
        tiny.extract_span_vectors(["the cat", "a dog"], spans)
