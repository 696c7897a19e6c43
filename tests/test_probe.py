import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import BERT, available, real
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.preprocessing import StandardScaler

import bertprobe as bp
from bertprobe.data.senteval import read_probing_task
from bertprobe.errors import InputError
from bertprobe.methods import classifiers
from bertprobe.methods.probe_intervals import ProbeEstimator
from bertprobe.methods.probing import balanced_accuracy
from bertprobe.methods.splitting import make_folds, make_split
from bertprobe.text_ids import attach_text_ids, compute_text_ids, get_text_ids

KINDS = ["linear", "mlp"]


def planted(n=600, strengths=(0, 0.5, 3, 3), classes=2, width=20, seed=0):
    """Sorted labels, and a layer for each strength with which they are written into noise."""
    generator = np.random.default_rng(seed)
    labels = np.sort(generator.integers(classes, size=n))
    signal = np.eye(classes, width)[labels]
    return np.stack([generator.normal(size=(n, width)) + strength * signal for strength in strengths]), labels


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_signal_is_found_in_its_layers(kind):
    vectors, labels = planted()
    result = bp.probe(vectors, np.array(["no", "yes"])[labels], kind=kind, layers=[3, 4, 5, 6])
    table = result.table
    assert list(table)[:5] == ["layer", "accuracy", "low", "high", "baseline"]
    assert table["low"][0] < 50 < table["high"][0] and table["accuracy"][2:].min() > 93
    assert result.best_layer in (5, 6) and result.best_layers == [5, 6]
    right = np.array(["no", "yes"])[labels[result.split.test]]
    assert table["accuracy"].tolist() == pytest.approx(100 * (result.predictions == right).mean(1))


@pytest.mark.parametrize("n, width, classes", [(400, 30, 2), (400, 30, 3), (40, 100, 4), (600, 20, 20)])
def test_linear_probes_solve_scikit_learns_problem(n, width, classes):
    (features,), labels = planted(n, [1.5], classes, width)
    features = features @ np.random.default_rng(1).normal(size=(width, width)) / width**0.5
    features -= features.mean(0)
    penalties = torch.tensor([1.0, 30.0])
    weights, biases = classifiers.logistic_regressions(
        torch.tensor(features).float(), torch.tensor(labels), classes, penalties
    )
    for penalty, weight, bias in zip(penalties.tolist(), weights, biases, strict=True):
        expected = LogisticRegression(C=1 / penalty, tol=1e-8, max_iter=2_000).fit(features, labels)
        ours = (torch.tensor(features).float() @ weight.T + bias).softmax(-1).numpy()
        assert np.abs(ours - expected.predict_proba(features)).max(1).mean() < 0.01


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_only_the_mlp_solves_exclusive_or_at_either_precision(dtype, monkeypatch):
    monkeypatch.setattr(classifiers, "product_dtype", lambda device: dtype)
    points = np.random.default_rng(0).normal(size=(12_000, 2))
    linear, mlp = (bp.probe(points, points.prod(1) > 0, kind=kind).table["accuracy"][0] for kind in KINDS)
    assert linear < 70 and mlp > 85


@pytest.mark.parametrize("kind", KINDS)
def test_noise_scores_at_chance_although_sentences_repeat(kind):
    generator = np.random.default_rng(0)
    vectors, labels = generator.normal(size=(6, 400, 300)), generator.integers(2, size=400)
    rounding = 1 + 1e-6 * generator.normal(size=(6, 1600, 300))
    result = bp.probe(np.tile(vectors, (1, 4, 1)) * rounding, np.tile(labels, 4), kind=kind)
    assert abs(result.table["accuracy"].mean() - 50) < 5 and result.accuracy.n == 80
    assert not set(result.split.train % 400) & set(result.split.test % 400)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scale_of_a_feature_does_not_matter(kind):
    vectors, labels = planted()
    vectors[..., -1] = 0.1  # a constant
    rescaled = vectors * np.logspace(-6, 6, 20) + np.logspace(-6, 6, 20)
    first, second = (bp.probe(each.astype(np.float32), labels, kind=kind) for each in (vectors, rescaled))
    assert (first.predictions == second.predictions).mean() > 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_test_labels_choose_nothing(kind):
    vectors, labels = planted()
    splits = np.resize(["train", "train", "dev", "test"], len(labels))
    flipped = np.where(splits == "test", 1 - labels, labels)
    first, second = (bp.probe(vectors, each, splits=splits, kind=kind) for each in (labels, flipped))
    assert np.array_equal(first.predictions, second.predictions) and first.best_layer == second.best_layer
    assert first.split.test.tolist() == np.flatnonzero(splits == "test").tolist()


def test_unbalanced_labels_get_their_baseline():
    labels = pd.Series(["rare"] * 50 + ["common"] * 450, index=range(1000, 1500))
    result = bp.probe(np.random.default_rng(0).normal(size=(500, 5)) + (labels == "rare").to_numpy()[:, None], labels)
    expected = 100 * balanced_accuracy_score(labels.iloc[result.split.test], result.predictions[0])
    assert result.table["baseline"][0] == 90 and result.table["balanced_accuracy"][0] == pytest.approx(expected)


def test_a_perfect_score_on_few_items_is_not_certain():
    table = bp.probe(*planted(50, [20])).table
    assert table["accuracy"][0] == 100 and table["low"][0] < 85


def test_balanced_accuracy_is_as_uncertain_as_its_smaller_class():
    found = balanced_accuracy(np.ones(330), np.array(["singular"] * 18 + ["plural"] * 312))
    jeffreys = 100 * stats.beta(18.5, 0.5).ppf(0.025)
    assert found.value == found.high == 100 and found.low == pytest.approx((jeffreys + 100) / 2, abs=1.5)
    assert balanced_accuracy(np.array([1, 0, 0, 0]), np.array([0, 1, 1, 1])).value == 50


def test_tensors_are_as_good_as_arrays():
    vectors, labels = planted()
    groups = np.arange(600) // 10
    expected = bp.probe(vectors.astype(np.float32), labels, groups=groups, kind="mlp").table
    tensors = torch.tensor(vectors, requires_grad=True), list(torch.tensor(labels))
    with torch.inference_mode():
        assert bp.probe(*tensors, groups=list(torch.tensor(groups)), kind="mlp").table.equals(expected)


def test_repeats_across_given_splits_leave_the_training_set():
    vectors, labels = planted(100)
    splits = ["train"] * 100 + ["test"] * 10
    result = bp.probe(np.concatenate([vectors, vectors[:, ::10]], 1), [*labels, *labels[::10]], splits=splits)
    assert result.split.removed == 10 and "10 left out" in result.note and len(result.split.dev)
    assert all(index % 10 for index in [*result.split.train, *result.split.dev])


def test_groups_stop_a_probe_from_learning_the_speaker():
    generator, speakers = np.random.default_rng(0), np.repeat(np.arange(150), 8)
    vectors = generator.normal(size=(150, 200))[speakers] + 0.1 * generator.normal(size=(1200, 200))
    labels = generator.integers(2, size=150)[speakers]
    assert bp.probe(vectors, labels).table["accuracy"][0] > 95
    grouped = bp.probe(vectors, labels, groups=speakers).table
    assert grouped["low"][0] < 50 < grouped["high"][0]


def test_selectivity_tells_word_identity_from_structure():
    generator = np.random.default_rng(0)
    words = generator.integers(40, size=1500)
    identity, structure = np.eye(40)[words], np.eye(40)[words % 2]
    vectors = np.stack([identity, structure]) + 0.05 * generator.normal(size=(2, 1500, 40))
    result = bp.probe(vectors, words % 2, control=words)
    assert result.table["accuracy"].min() > 99
    assert result.table["selectivity"][0] < 2 and result.selectivity.low[1] > 25


def test_description_length_is_near_the_entropy_of_the_labels():
    vectors, labels = planted(3_000, [0, 8], classes=4, width=6)
    noise, signal = bp.probe(vectors, labels, description_length=True).table["compression"]
    assert 0.97 < noise < 1.005 and signal > 20


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(3, 30), min_size=2, max_size=6), st.integers(1, 3), st.integers(0, 9))
def test_every_class_reaches_every_side_and_no_repeat_straddles(sizes, copies, seed):
    labels = pd.Series(np.tile(np.repeat(range(len(sizes)), sizes), copies))
    repeats = np.tile(np.arange(sum(sizes)), copies)
    sides = make_split(labels, repeats, None, None, seed)[:3]
    assert sorted(np.concatenate(sides)) == list(range(len(labels)))
    assert all(labels[side].nunique() == len(sizes) for side in sides)
    assert sum(len(set(repeats[side])) for side in sides) == sum(sizes)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"labels": ["a"] * 30}, "at least two classes"),
        ({"labels": ["a"] * 28 + ["b"] * 2}, "2 of 30 items.*'b'.*two classes must remain"),
        ({"labels": np.linspace(0, 1, 30)}, "regression"),
        ({"labels": np.linspace(0, 1, 30).astype(str), "splits": ["train", "dev", "test"] * 10}, "regression"),
        ({"labels": range(30)}, "regression"),
        ({"groups": [0] * 15 + [1] * 15}, "3 groups"),
        ({"texts": ["a"]}, "texts must hold"),
        ({"labels": ["a", "b"] * 10}, "30 vectors"),
        ({"labels": ["a", "b", None] * 10}, "no value for item 2"),
        ({"vectors": np.full((30, 4), np.nan)}, "item 0 holds NaN"),
        ({"vectors": [np.ones((2, 3, 4)), np.ones((2, 5, 4))]}, "one array"),
        ({"vectors": np.ones((2, 30, 4))}, "3 distinct items"),
        ({"splits": ["train", "holdout"] * 15}, "'holdout'"),
        ({"splits": ["train"] * 30}, "0 to test"),
        ({"splits": ["train", "dev", "test"] * 10, "groups": ["g"] * 30}, "group 'g'"),
        ({"kind": "forest"}, "'linear', 'mlp'"),
        ({"penalties": [0]}, "positive"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"vectors": np.random.default_rng(0).normal(size=(30, 4)), "labels": ["a", "b"] * 15}
    with pytest.raises(InputError, match=message):
        bp.probe(**(arguments | change))


def fit_scikit_learn(features, labels, train, penalty):
    features = StandardScaler().fit(features[train]).transform(features)
    return LogisticRegression(C=1 / penalty, tol=1e-8).fit(features[train], labels[train]).predict_proba(features)


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_penalty_is_the_inverse_of_scikit_learns_c(class_count):
    (features,), labels = planted(900, [2], class_count)
    result = bp.probe(features, labels, penalties=[1000])
    train, dev = result.split.train, result.split.dev
    expected = log_loss(labels[dev], fit_scikit_learn(features, labels, train, 1000)[dev])
    assert result.table["dev_loss"][0] == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_layer_is_found_with_rare_positives(kind):
    best_layers = []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        labels, vectors = generator.random(1_500) < 0.03, generator.normal(size=(2, 1_500, 10))
        vectors[1, :, 0] += 2 * labels
        best_layers.append(bp.probe(vectors, labels, kind=kind).best_layer)
    assert best_layers == [1] * 8


@pytest.mark.parametrize("groups", [None, np.arange(600) % 6])
def test_rare_classes_are_left_out_and_counted(groups):
    vectors, labels = planted(strengths=[4])
    labels = np.array(["X", "SYM", "SYM", *np.array(["NOUN", "VERB"])[labels[3:]]])
    with pytest.warns(UserWarning, match=r"2 of 4 classes \(3 of 600 items\).*'X', 'SYM'"):
        result = bp.probe(vectors, labels, groups=groups, control=np.arange(600) % 7, description_length=True)
    assert result.rare_classes == {"SYM": 2, "X": 1} and "3 left out in rare classes" in result.note
    assert all(sorted(np.concatenate(fold[:3])) == list(range(3, 600)) for fold in result.folds)
    assert result.table["accuracy"][0] == pytest.approx(100 * np.mean(result.predictions == labels[result.split.test]))
    assert result.table["accuracy"][0] > 95 and result.table["compression"][0] > 2


def test_a_few_fractional_ratings_are_classes():
    vectors, labels = planted(strengths=[4], classes=3)
    assert set(bp.probe(vectors, labels / 2).predictions[0]) == {0, 0.5, 1}


@pytest.mark.filterwarnings("ignore:Layer 0 has")
@pytest.mark.parametrize("argument", [None, "groups", "control", "texts"])
def test_the_split_does_not_depend_on_the_layers_passed(argument):
    generator = np.random.default_rng(0)
    types = generator.integers(150 if argument in (None, "groups") else 2_000, size=3_000)
    labels, static = generator.integers(2, size=2_000)[types], generator.normal(size=(2_000, 20))[types]
    vectors = np.stack([static, static + generator.normal(size=static.shape)])
    sentence_indices = np.arange(3_000) // 10
    options = {argument: types if argument == "control" else sentence_indices} if argument else {}
    together = bp.probe(vectors, labels, **options)
    for layer in (0, 1):
        alone = bp.probe(vectors[[layer]], labels, layers=[layer], **options)
        assert all(map(np.array_equal, alone.split, together.split))
        assert np.array_equal(alone.predictions[0], together.predictions[layer])


@pytest.mark.parametrize(
    "copy_count, options", [(5, {}), (20, {"layers": [12]}), (20, {"texts": np.tile(np.arange(50), 20)})]
)
def test_repeats_stay_in_one_split_in_a_single_layer(copy_count, options):
    (features,), labels = planted(50, [0])
    split = bp.probe(np.tile(features, (copy_count, 1)), np.tile(labels, copy_count), **options).split
    assert not set(split.train % 50) & set(split.test % 50)


def test_a_static_layer_is_reported():
    (features,), labels = planted(50, [0])
    with pytest.warns(UserWarning, match="50 distinct vectors for 1,000 items"):
        bp.probe(np.tile(features, (20, 1)), np.tile(labels, 20))


def test_variants_of_a_text_share_an_id():
    variants = [
        ["It rains.", "it rains", "IT  RAINS?!", "“It rains…”"],
        ["It rained."],
        ["비가 온다.", unicodedata.normalize("NFD", "비가 온다"), "비가 온다~"],
        ["雨が降る。", "雨が降る！"],
        ["¿Llueve?", "llueve"],
        ["Il pleut !", "il pleut"],
        ["Işık iyi.", "IŞIK İYİ"],
        ["बारिश है।", "बारिश है"],
        ["बारिश हैं"],
        ["?"],
        ["!"],
    ]
    expected = np.repeat(range(len(variants)), list(map(len, variants)))
    assert compute_text_ids(text for texts in variants for text in texts).tolist() == expected.tolist()


def make_variant_table():
    """Return 100 sentences with random labels, each in three spellings."""
    texts = [template.format(index) for template in ("Text {}.", "text {}", "TEXT {}!") for index in range(100)]
    labels = np.tile(np.random.default_rng(0).choice(["a", "b"], 100), 3)
    return attach_text_ids(pd.DataFrame({"text": texts, "label": labels}))


def test_variants_of_a_text_stay_in_one_split():
    table = make_variant_table().sample(250, random_state=0)
    vectors = np.random.default_rng(0).normal(size=(2, 250, 4))
    for split in (
        bp.probe(vectors, table["label"]).split,
        bp.probe(vectors, list(table["label"]), texts=table["text"]).split,
        make_split(table["label"], pd.factorize(table["text"])[0], None, None, seed=0),
    ):
        train, dev, test = (set(table.index[indices] % 100) for indices in split[:3])
        assert test and not (train & test or train & dev or dev & test)


def test_attached_text_ids_are_ignored_once_the_index_is_reset():
    shuffled = make_variant_table().sample(frac=1, random_state=0)
    assert get_text_ids(shuffled["label"].map(str.upper)).tolist() == (shuffled.index % 100).tolist()
    assert get_text_ids(shuffled.reset_index(drop=True)["label"]) is None


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(2, 40), min_size=3, max_size=29), st.integers(0, 9))
def test_cross_validation_tests_each_group_once_without_leaks(group_sizes, seed):
    groups = np.repeat(range(len(group_sizes)), group_sizes)
    item_indices = np.arange(len(groups))
    folds = make_folds(pd.Series(item_indices % 2), item_indices, None, groups, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == item_indices.tolist()
    assert all(sum(len(set(groups[indices])) for indices in fold[:3]) == len(group_sizes) for fold in folds)


def test_cross_validated_predictions_match_scikit_learn():
    (features,), labels = planted(strengths=[1])
    result = bp.probe(features, labels, groups=np.arange(600) % 7, penalties=[10])
    expected = np.full(600, -1)
    for fold in result.folds:
        expected[fold.test] = fit_scikit_learn(features, labels, fold.train, 10)[fold.test].argmax(1)
    assert result.split.test.tolist() == list(range(600)) and np.mean(result.predictions[0] == expected) > 0.99
    assert "600 items in 7 groups, tested by 5-fold" in result.note


@pytest.mark.parametrize("kind", KINDS)
def test_five_groups_suffice_to_find_a_signal(kind):
    vectors, labels = planted(strengths=(0, 3, 3))
    result = bp.probe(vectors, labels, groups=np.arange(600) % 5, kind=kind)
    assert result.best_layers == [1, 2] and result.margin.low[0] < 0 < 30 < result.margin.low[1]


def test_a_single_test_group_gets_an_interval_over_its_items():
    vectors, labels = planted(strengths=[0])
    splits = np.resize(["train", "dev", "test"], 600)
    result = bp.probe(vectors, labels, splits=splits, groups=splits)
    assert result.accuracy.n == 200 and result.accuracy.high - result.accuracy.low == pytest.approx(13.9, abs=1.5)


def simulate_probes(group_count, signal, layer_count=1, trial_count=1_000, group_exponent=0):
    """Return an estimator, correctness of the probe (trial, layer, item) and the baseline, and the best layers.

    The folds are the library's. One Newton step stands in for the logistic regression, to fit all trials at once.
    """
    generator, item_indices = np.random.default_rng(0), np.arange(300)
    group_weights = np.arange(1.0, group_count + 1) ** -group_exponent
    groups = np.searchsorted(300 * group_weights.cumsum() / group_weights.sum(), item_indices + 0.5)
    folds = make_folds(pd.Series(item_indices % 2), item_indices, None, groups, seed=0)
    labels = generator.random((trial_count, 1, 300)) < 0.5
    features = generator.normal(size=(trial_count, layer_count, 300, 4)) + signal * (labels[..., None] - 0.5)
    is_correct, is_majority, dev_losses = [], [], []
    for train, dev, test, *_ in folds:
        errors = labels[..., train] - labels[..., train].mean(-1, keepdims=True)
        gradients = np.einsum("tlnd,tln->tld", features[:, :, train], errors)
        weights = gradients / (len(train) / 4 + np.array(classifiers.PENALTIES["linear"]))[:, None, None, None]
        biases = special.logit(labels[..., train].mean(-1, keepdims=True))
        margins = (np.einsum("tlnd,ptld->ptln", features, weights) + biases) * (2 * labels - 1)
        best_penalties = (margins[..., dev] > 0).sum(-1, keepdims=True).argmax(0, keepdims=True)
        is_correct.append(np.take_along_axis(margins[..., test], best_penalties, 0)[0] > 0)
        is_majority.append(((biases > 0) == labels[..., test])[:, 0])
        dev_losses.append(-special.log_expit(margins[..., dev]).sum(-1).max(0))
    estimator = ProbeEstimator(np.concatenate([groups[fold.test] for fold in folds]), len(folds) > 1, seed=0)
    return estimator, np.concatenate(is_correct, -1), np.concatenate(is_majority, -1), sum(dev_losses).argmin(1)


@pytest.mark.parametrize("signal, group_exponent", [(0, 0), (0, 1), (0.5, 0)])
@pytest.mark.parametrize("group_count", [5, 10, 41])
def test_coverage_of_accuracy_and_margin(group_count, signal, group_exponent):
    estimator, is_correct, is_majority, _ = simulate_probes(group_count, signal, group_exponent=group_exponent)
    accuracy = estimator.estimate_accuracy(is_correct[:, 0])
    margin = estimator.estimate_difference(is_correct[:, 0], is_majority)
    true_accuracy = accuracy.value.mean() if signal else 50
    for estimate, true_value in [(accuracy, true_accuracy), (margin, true_accuracy - 50)]:
        coverage = np.mean((estimate.low <= true_value) & (true_value <= estimate.high))
        assert 93 <= round(100 * coverage) <= 98  # the standard error of 1,000 trials is 0.7 points


@pytest.mark.parametrize("group_count", [5, 10, 41])
def test_best_layers_keeps_equal_layers(group_count):
    estimator, is_correct, _, best_indices = simulate_probes(group_count, 0, layer_count=4, trial_count=40)
    drop_count = sum(not mask.all() for mask in map(estimator.select_near_best, is_correct, best_indices))
    assert drop_count <= stats.binom.ppf(0.95, 40, 0.05)


def test_coverage_of_balanced_accuracy():
    generator, labels = np.random.default_rng(0), np.repeat([0, 1], [15, 200])
    class_rates = generator.uniform(0.3, 0.95, (2, 1_000))
    estimate = balanced_accuracy(generator.random((215, 1_000)) < class_rates[labels], labels)
    expected = 100 * class_rates.mean(0)
    assert 0.93 <= np.mean((estimate.low <= expected) & (expected <= estimate.high)) <= 0.98


def test_a_result_shows_itself():
    result = bp.probe(*planted(), control=np.arange(600) % 7)
    np.testing.assert_array_equal(result.plot().axes[0].lines[0].get_ydata(), result.table["accuracy"])
    assert "selectivity" in result._repr_html_() and "120 test" in repr(result)
    first_ax, second_ax = Figure().subplots(2)
    assert result.plot(ax=second_ax) is second_ax.figure and second_ax.get_legend() and not first_ax.lines
    np.testing.assert_array_equal(second_ax.lines[0].get_ydata(), result.table["accuracy"])


def test_lower_precision_does_not_move_a_probe_on_real_vectors(monkeypatch):
    """The structure chapter stores centred features in float16, and an MLP's products may run in bfloat16."""
    table = available(read_probing_task, "Tense")[:1_500]
    exact = real(BERT).sentence_vectors(table["text"], layers=[1, 2], pool="first")
    splits, found = np.resize(["train", "dev", "test"], len(table)), []
    for vectors, dtype in [
        (exact, torch.float32),
        ((exact - exact.mean(1, keepdims=True)).astype("f2"), torch.bfloat16),
    ]:
        monkeypatch.setattr(classifiers, "product_dtype", lambda device, dtype=dtype: dtype)
        found.append([bp.probe(vectors, table["label"], kind=kind, splits=splits).accuracy.value for kind in KINDS])
    assert np.min(found) > 60 and np.abs(np.subtract(*found)).max() <= 1
