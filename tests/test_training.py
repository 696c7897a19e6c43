import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from conftest import BERT, FAMILIES, real
from hypothesis import given, settings
from hypothesis import strategies as st

import bertprobe as bp
from bertprobe.errors import BertprobeError, InputError
from bertprobe.models.batching import shuffled_batches
from bertprobe.models.cache import digest
from bertprobe.models.gating import switched_off
from bertprobe.models.kernels import Kernels
from bertprobe.training import checkpoints, loop
from bertprobe.training.bodies import Features, Pretrained, StoredLayers, WithBiLstm
from bertprobe.training.examples import Example, Row, inputs_of
from bertprobe.training.heads import Headed, fine_tune, how_much, which_class, which_place
from bertprobe.training.kernels import pooled_dropout
from bertprobe.training.loop import Recipe, predict, seeded, train
from bertprobe.training.masked_words import MaskedWords
from bertprobe.training.text_to_text import TextToText
from bertprobe.training.tiny import TinyTransformer, from_bert

CPU = torch.device("cpu")
ROWS = [Row((2, 7, 8, 3, 9, 10, 11, 3), 4), Row((2, 12, 3))]


def planted(n, seed=0):
    """The class is whether token 7 occurs."""
    random = np.random.default_rng(seed)
    examples = []
    for index in range(n):
        tokens = random.integers(8, 19, size=random.integers(3, 9)).tolist()
        if index % 2:
            tokens[random.integers(len(tokens))] = 7
        examples.append(Example((Row((2, *tokens, 3)),), (0,), (index % 2,)))
    return examples


def small_network(dropout=0.1, seed=0):
    with seeded(seed):
        network = Headed(TinyTransformer(20, 32, 1, 2, dropout=dropout), 2, which_class)
    network.dropout.p = dropout
    return network


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("frozen", [0, 1])
def test_fine_tuning_learns_a_planted_rule_and_leaves_the_model_alone(tiny, precision, frozen):
    before = digest(tiny)
    network, history = fine_tune(tiny, 2, which_class, planted(400), Recipe(3e-3, 8, precision=precision), frozen)
    guesses = np.concatenate(predict(network, planted(100, seed=1))).argmax(1)
    assert (guesses == np.arange(100) % 2).mean() > 0.85
    assert len(history.losses) == 200 and digest(tiny) == before


def test_steps_equal_those_of_plain_pytorch_and_transformers(tiny):
    """One batch an epoch, so that order plays no part. Each batch goes through in several parts."""
    for module in tiny.network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    examples, ours = planted(600), Headed(Pretrained(tiny), 2, which_class)
    ours.dropout.p = 0
    body, output = copy.deepcopy(ours.body.network), copy.deepcopy(ours.output)
    history = train(ours, examples, Recipe(1e-3, 4, 600, warmup=0, precision="float32"))

    every = [*body.parameters(), *output.parameters()]
    groups = [{"params": [p for p in every if p.ndim > 1]}, {"params": [p for p in every if p.ndim == 1]}]
    groups[1]["weight_decay"] = 0
    optimizer = torch.optim.AdamW(groups, 1e-3, eps=1e-6, weight_decay=0.01)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 4)
    inputs = tiny.tokenizer.pad({"input_ids": [list(each.rows[0].tokens) for each in examples]}, return_tensors="pt")
    for ours_loss in history.losses:
        loss = torch.nn.functional.cross_entropy(output(body(**inputs)[0][:, 0]), torch.arange(600) % 2)
        assert ours_loss == pytest.approx(loss.item(), abs=1e-5)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(every, 1)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    torch.testing.assert_close(weights(ours.body), weights(body), atol=2e-5, rtol=0)


def test_a_seed_decides_the_run_and_spares_the_callers_random_numbers():
    state, results = torch.get_rng_state(), []
    for seed in (0, 0, 1):
        network = small_network()
        train(network, planted(64), Recipe(1e-3, 1, seed=seed))
        results.append(weights(network))
    assert results[0].equal(results[1]) and not results[0].equal(results[2])
    assert torch.get_rng_state().equal(state)


def assert_resumes_after_a_kill(monkeypatch, tmp_path, device, precision, tolerance):
    monkeypatch.setenv("BERTPROBE_CACHE", str(tmp_path))
    examples, recipe, whole = planted(64), Recipe(1e-3, 3, precision=precision), small_network().to(device)
    expected = train(whole, examples, recipe, snapshots=[0.25])
    passes, steps = loop._passes, []

    def counted(*args):
        steps.append(None)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return passes(*args)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(loop, "_passes", counted)
    with pytest.raises(KeyboardInterrupt):
        train(small_network().to(device), examples, recipe, snapshots=[0.25])
    resumed = small_network().to(device)
    history = train(resumed, examples, recipe, snapshots=[0.25])
    assert len(steps) == 12 + 1 and history.tokens == expected.tokens
    np.testing.assert_allclose(history.losses, expected.losses, atol=tolerance, rtol=0)
    for network, reference in ((resumed, whole), (history.snapshots[3], expected.snapshots[3])):
        torch.testing.assert_close(weights(network), weights(reference), atol=tolerance, rtol=0)
    assert not list(tmp_path.rglob("*.pt"))


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_killed_run_resumes_to_the_same_weights(monkeypatch, tmp_path, precision):
    assert_resumes_after_a_kill(monkeypatch, tmp_path, "cpu", precision, tolerance=0)


def test_float16_scales_the_loss_so_that_small_gradients_survive():
    def compute_small_loss(scores, batch):
        return 1e-7 * which_class(scores, batch)

    updates = []
    for precision in ("float32", "float16"):
        network = small_network(dropout=0)
        network.criterion, network.output.bias.requires_grad = compute_small_loss, False
        initial_weights = weights(network)
        train(network, planted(16), Recipe(1.0, 1, weight_decay=0, precision=precision))
        updates.append(weights(network) - initial_weights)
    assert (updates[1] - updates[0]).norm() < 0.05 * updates[0].norm()


@pytest.mark.parametrize("family, expected", [("t5", torch.float32), ("mt5", torch.float32), ("bart", torch.float16)])
def test_t5_runs_in_float32_where_the_device_would_choose_float16(save_tiny, tmp_path, monkeypatch, family, expected):
    options = {"decoder_layers": 1} if family == "bart" else {"num_decoder_layers": 1}
    save_tiny(transformers.AutoModelForSeq2SeqLM, family, decoder_start_token_id=0, **options)
    network, dtypes = TextToText(str(tmp_path), untrained=True, device="cpu"), []
    network.network.lm_head.register_forward_hook(lambda _, __, logits: dtypes.append(logits.dtype))
    monkeypatch.setattr(loop, "mixed_precision", lambda _: "float16")
    train(network, network.examples(["the cat"], ["sat"]), Recipe(epochs=1))
    assert dtypes == [expected]


@pytest.mark.parametrize("seconds_between_saves", [0, np.inf])
def test_a_diverged_run_names_its_step_also_when_repeated(monkeypatch, tmp_path, seconds_between_saves):
    monkeypatch.setenv("BERTPROBE_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", seconds_between_saves)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_READS", np.inf)
    network = Headed(TinyTransformer(20, 32, 1, 2), 1, how_much)

    def draw_examples(epoch):
        return [Example((ROWS[1],), (0,), (np.nan if epoch == 2 else 1.0,))]

    for _ in range(2):  # the second run resumes from any checkpoint of the first
        with pytest.raises(BertprobeError, match="nan at step 3"):
            train(copy.deepcopy(network), draw_examples, Recipe(epochs=5))


def test_bad_settings_and_a_diverging_run_are_errors(tiny):
    with pytest.raises(InputError, match="must be positive"):
        Recipe(epochs=0)
    with pytest.raises(InputError, match="no examples"):
        train(small_network(), [], Recipe())
    with pytest.raises(InputError, match="0 to 2 layers"):
        Pretrained(tiny, frozen=3)
    with pytest.raises(BertprobeError, match="loss became"):
        fine_tune(tiny, 1, how_much, [Example((ROWS[1],), (0,), (np.nan,))], Recipe())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 99), min_size=1, max_size=400), st.integers(1, 7))
def test_an_epoch_holds_each_example_once(lengths, size):
    batches = shuffled_batches(lengths, size, np.random.default_rng(0))
    assert sorted(sum(batches, [])) == list(range(len(lengths))) and len(batches) == -(-len(lengths) // size)


def test_batches_have_little_padding_and_change_between_epochs():
    generator = np.random.default_rng(0)
    lengths = generator.integers(5, 128, size=4_000)
    first, second = (shuffled_batches(lengths.tolist(), 16, generator) for _ in range(2))
    assert sum(lengths[batch].max() * len(batch) for batch in first) < 1.03 * lengths.sum()
    assert not set(map(frozenset, first)) & set(map(frozenset, second))


def test_pooled_dropout_is_dropout():
    torch.manual_seed(0)
    first, second = (pooled_dropout(torch.ones(400, 500), 0.1) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9]) and first.mean() == pytest.approx(1, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.002)
    assert pooled_dropout(torch.ones(99), 0.1, training=False).equal(torch.ones(99))


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_frozen_layers_give_the_whole_models_output(name):
    model = real(name)
    rows = [Row(tuple(model.plain_tokenizer.encode(text).ids)) for text in ("The cat sat on the mat.", "Hello")]
    expected = model.network.base_model(**inputs_of(rows, model.pad_id, CPU)).last_hidden_state
    body = Pretrained(model, frozen=model.n_layers - 2).eval()
    for _ in range(2):  # computed, and then read back
        for row, ours, theirs in zip(rows, body(rows), expected, strict=True):
            assert torch.cosine_similarity(ours, theirs)[: len(row.tokens)].min() > 0.9999
    if not model.is_decoder:
        logits = model.network(**inputs_of(rows[:1], model.pad_id, CPU)).logits[0, [1, 3]]
        ours = predict(MaskedWords(model), [Example((rows[0],), (1, 3))], "float32")[0]
        np.testing.assert_allclose(ours, logits, atol=2e-3)


@pytest.mark.parametrize("family, frozen", [("convbert", 0), ("convbert", 1), ("fnet", 0)])
@torch.no_grad()
def test_a_backbone_that_padding_would_change_runs_without_it(save_tiny, tmp_path, family, frozen):
    network, _ = save_tiny(transformers.AutoModelForMaskedLM, family, embedding_size=32)
    states = Pretrained(bp.load(tmp_path, "cpu"), frozen).eval()(ROWS[::-1])
    expected = network.base_model(torch.tensor([ROWS[1].tokens])).last_hidden_state[0]
    torch.testing.assert_close(states[0, :3], expected, atol=2e-3 if frozen else 1e-5, rtol=0)


@torch.no_grad()
def test_features_are_the_models_layers(tiny):
    stored = StoredLayers(tiny, range(4))
    layers = tiny.network.bert(**inputs_of(ROWS, 0, CPU), output_hidden_states=True).hidden_states
    torch.testing.assert_close(Features(stored, range(2, 4))(ROWS)[0], torch.cat(layers[2:], -1)[0], atol=4e-3, rtol=0)
    mixed = Features(stored, range(1, 3), weighted=True)(ROWS)[1, :3]
    torch.testing.assert_close(mixed, (layers[1] + layers[2])[1, :3] / 2, atol=4e-3, rtol=0)


def assert_stored_rows_ignore_the_first_caller(save_tiny, tmp_path, device):
    save_tiny(transformers.AutoModelForMaskedLM, "bert")
    model, random = bp.load(tmp_path, device), np.random.default_rng(0)
    rows = [Row(tuple(random.integers(5, 60, random.integers(2, 40)).tolist()), index % 2) for index in range(60)]
    expected = StoredLayers(model, range(3)).read(rows, range(3))
    callers = [
        Kernels(model.device, "bfloat16", 10**6).active,
        lambda: loop._select_kernels(model.device, "float32"),
        lambda: switched_off(model, [(0, 1)]),
    ]
    for enter_caller in callers:
        stored = StoredLayers(model, range(3))
        with enter_caller():
            for row in rows[::-2]:
                stored.read([row], range(3))
        assert stored.read(rows, range(3)).equal(expected)
    with switched_off(model, [(0, 1)]):
        assert not stored.read(rows, range(3)).equal(expected)


def test_stored_rows_do_not_depend_on_the_first_caller(save_tiny, tmp_path):
    assert_stored_rows_ignore_the_first_caller(save_tiny, tmp_path, "cpu")


def test_a_run_on_warm_stored_layers_equals_a_cold_run(tiny):
    cold, warm, examples = MaskedWords(tiny, frozen=2), MaskedWords(tiny, frozen=2), planted(64)
    predict(warm, examples[::3], "bfloat16")
    histories = [train(network, examples, Recipe(1e-3, 1, precision="float32")) for network in (cold, warm)]
    assert histories[0].losses == histories[1].losses and weights(cold).equal(weights(warm))


@torch.no_grad()
def test_the_bilstm_equals_pytorchs_on_an_unpadded_row():
    ours, theirs = WithBiLstm(TinyTransformer(20, 16, 1, 2), 8).eval(), torch.nn.LSTM(16, 4, bidirectional=True)
    rightwards, leftwards = (lstm.state_dict() for lstm in ours.lstms[0])
    theirs.load_state_dict({**rightwards, **{f"{name}_reverse": value for name, value in leftwards.items()}})
    torch.testing.assert_close(ours(ROWS)[1, :3], theirs(ours.body(ROWS[1:])[0])[0], atol=1e-5, rtol=0)


@torch.no_grad()
def test_the_tiny_transformer_is_bert():
    model = real(BERT)
    expected = model.network.bert(**inputs_of(ROWS, 0, CPU)).last_hidden_state
    ours = from_bert(model.network.bert)(ROWS)
    torch.testing.assert_close(ours[0], expected[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(ours[1, :3], expected[1, :3], atol=1e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("causal", [True, False])
def test_only_a_causal_model_is_blind_to_the_right(causal):
    first, second = TinyTransformer(20, 32, 2, 2, causal=causal).eval()([Row((2, 7, 8, 9)), Row((2, 7, 10, 9))])
    assert torch.allclose(first[:2], second[:2], atol=1e-6) == causal and not torch.allclose(first[3], second[3])


def test_the_place_loss_is_a_softmax_within_each_example():
    scores = torch.randn(5, 2, generator=torch.Generator().manual_seed(0))
    batch = [Example((ROWS[0],), (0, 4, 5), (1, 2)), Example((ROWS[1],), (0, 1), (0, 0))]
    first, second = scores[:3].log_softmax(0), scores[3:].log_softmax(0)
    assert which_place(scores, batch) == pytest.approx(-(first[1, 0] + first[2, 1] + second[0].sum()) / 4)


@pytest.mark.parametrize("frozen", [0, 2])
def test_a_trained_network_can_be_cached_and_its_key_follows_its_weights(tiny, frozen):
    tiny.word_vectors("the cat")  # makes Transformers add its recording hooks
    network, _ = fine_tune(tiny, 2, which_class, planted(16), Recipe(1e-3, 1), frozen)
    loaded = pickle.loads(pickle.dumps(network))
    assert digest(loaded) == digest(network)
    np.testing.assert_allclose(predict(loaded, planted(4))[3], predict(network, planted(4))[3], atol=0.02)
    loaded.output.bias.data += 1
    assert digest(loaded) != digest(network)


def test_a_bodys_key_is_the_same_in_another_process_and_after_use(tiny, tiny_folder):
    imports = "import bertprobe as bp; from bertprobe.models.cache import digest; from bertprobe.training import bodies"
    script = f"{imports}; print(digest(bodies.Pretrained(bp.load({str(tiny_folder)!r}, 'cpu'), frozen=1)))"
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    theirs = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stdout
    body = Pretrained(tiny, frozen=1)
    body.eval()(ROWS)
    assert digest(body) == theirs.strip()
