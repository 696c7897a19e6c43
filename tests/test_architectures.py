"""Unusual architectures either agree with plain Transformers or are refused by name."""

import numpy as np
import pytest
import torch
import transformers

import bertprobe as bp
from bertprobe.errors import InputError
from bertprobe.models.batching import padded
from bertprobe.models.trials import measure_behaviour

SHORT_TEXT, LONG_TEXT = "the cat sat", "a dog ran by the river bank and the cat sat on it"
MASKED, CAUSAL = transformers.AutoModelForMaskedLM, transformers.AutoModelForCausalLM


@pytest.mark.parametrize(
    "family, allows_padding",
    [("convbert", False), ("fnet", False), ("nystromformer", False), ("big_bird", True), ("electra", True)],
)
def test_results_do_not_depend_on_a_longer_sentence_in_the_batch(family, allows_padding, save_tiny, tmp_path):
    network, tokenizer = save_tiny(MASKED, family, embedding_size=32)
    model, ids = bp.load(tmp_path, device="cpu"), torch.tensor([tokenizer.encode(f"{SHORT_TEXT} [MASK]")])
    with torch.no_grad():
        states = network(torch.tensor([tokenizer.encode(SHORT_TEXT)]), output_hidden_states=True).hidden_states
        probability = network(ids).logits[0, -2].softmax(0).max().item()
    assert model.allows_padding == allows_padding
    np.testing.assert_allclose(model.word_vectors([SHORT_TEXT, LONG_TEXT])[0], torch.cat(states)[:, 1:-1], atol=1e-4)
    table = model.fill([f"{SHORT_TEXT} [MASK]", f"{LONG_TEXT} [MASK]"], top_k=1)
    assert table["probability"][0] == pytest.approx(probability, rel=1e-3)


def test_a_bidirectional_model_is_never_scored_as_a_decoder(save_tiny, tmp_path):
    save_tiny(CAUSAL, "xlnet", d_head=8, d_inner=48)
    model = bp.load(tmp_path, device="cpu")
    assert not model.is_decoder and model.sentence_vectors(SHORT_TEXT).shape == (3, 1, 32)
    with pytest.raises(InputError, match="xlnet.* cannot score words"):
        model.fill("the [MASK] sat")


@pytest.mark.parametrize("family", ["fnet", "mamba", "longformer"])
def test_attention_is_refused_if_a_model_has_no_weights_between_all_tokens(family, save_tiny, tmp_path):
    save_tiny(CAUSAL if family == "mamba" else MASKED, family, attention_window=4)
    with pytest.raises(InputError, match=f"{family}.* does not return attention weights"):
        bp.load(tmp_path, device="cpu").attention([SHORT_TEXT, LONG_TEXT])


def test_attention_of_big_bird_with_full_attention(save_tiny, tmp_path):
    network, tokenizer = save_tiny(MASKED, "big_bird", attention_type="original_full")
    with torch.no_grad():
        expected = network(torch.tensor([tokenizer.encode(SHORT_TEXT)]), output_attentions=True).attentions
    actual = bp.load(tmp_path, device="cpu").attention([SHORT_TEXT, LONG_TEXT])[0]
    np.testing.assert_allclose(actual, torch.cat(expected), atol=1e-5)


def test_a_model_whose_rows_depend_on_each_other_is_refused():
    def compute_states(rows, pad_id):
        states = padded(rows, pad_id, torch.device("cpu"))["input_ids"].float()[None, :, :, None]
        return states + states.mean(1, keepdim=True)

    with pytest.raises(InputError, match="depend on the rest of the batch"):
        measure_behaviour("model", compute_states, tuple(range(1, 9)), 0)


def test_a_model_that_pools_positions_is_refused(save_tiny, tiny, tmp_path):
    config = transformers.FunnelConfig(
        vocab_size=len(tiny.tokenizer), block_sizes=[1, 1], d_model=32, n_head=4, d_head=8
    )
    MASKED.from_config(config).save_pretrained(tmp_path), tiny.tokenizer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="cannot run .*funnel"):
        bp.load(tmp_path, device="cpu")


@pytest.mark.parametrize(
    "family, options",
    [("mamba", {}), ("lfm2", {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]}), ("gpt2", {})],
)
def test_prompts_with_a_shared_prefix(family, options, save_tiny, tmp_path):
    network, tokenizer = save_tiny(CAUSAL, family, **options)
    prompts = [f"{'the dog ' * 15}{ending} [MASK]" for ending in ("sat", "ran by a")]
    with torch.no_grad():
        logits = [network(torch.tensor([tokenizer.encode(prompt)])).logits[0, -3] for prompt in prompts]
    actual = bp.load(tmp_path, device="cpu").fill(prompts, top_k=1)["probability"]
    np.testing.assert_allclose(actual, torch.stack(logits).softmax(1).amax(1), rtol=1e-3)


def test_big_bird_attention_equals_full_attention(save_tiny, tmp_path):
    save_tiny(MASKED, "big_bird")
    model = bp.load(tmp_path, device="cpu")
    network = MASKED.from_pretrained(tmp_path, attention_type="original_full", attn_implementation="eager")
    with torch.no_grad():
        expected = network(**model.tokenizer("the cat sat", return_tensors="pt"), output_attentions=True).attentions
    np.testing.assert_allclose(model.attention("the cat sat")[0], torch.cat(expected), atol=1e-5)
