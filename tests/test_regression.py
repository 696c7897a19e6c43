import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bertprobe as bp
from bertprobe.errors import InputError
from bertprobe.methods.regression import RIDGE_PENALTIES


def make_data(item_count=300, hidden_size=12, seed=0):
    """Layer 0 is noise, and layer 1 explains 80% of the targets' variance."""
    generator = np.random.default_rng(seed)
    vectors = generator.normal(size=(2, item_count, hidden_size))
    targets = 50 + 2 * vectors[1, :, 0] + generator.normal(size=item_count)
    return (vectors * generator.uniform(0.1, 30, hidden_size) + 5).astype(np.float32), targets


@pytest.mark.parametrize("item_count, hidden_size", [(300, 12), (100, 80), (60, 200)])
def test_penalties_predictions_and_r2_equal_scikit_learn(item_count, hidden_size):
    vectors, targets = make_data(item_count, hidden_size)
    result = bp.probe(vectors, targets, task="regression")
    train, dev, test = result.split[:3]
    assert list(result.table)[:4] == ["layer", "r2", "low", "high"]
    for features, row, predictions in zip(
        vectors.astype(float), result.table.itertuples(), result.predictions, strict=True
    ):
        fits = [
            make_pipeline(StandardScaler(), Ridge(alpha)).fit(features[train], targets[train])
            for alpha in RIDGE_PENALTIES
        ]
        errors = [mean_squared_error(targets[dev], fit.predict(features[dev])) for fit in fits]
        expected = fits[np.argmin(errors)].predict(features[test])
        assert row.penalty == RIDGE_PENALTIES[np.argmin(errors)] and row.dev_loss == pytest.approx(min(errors), 1e-3)
        np.testing.assert_allclose(predictions, expected, atol=5e-3)
        assert row.r2 == pytest.approx(r2_score(targets[test], expected), abs=1e-3) and row.low < row.r2 < row.high
        assert row.baseline == pytest.approx(r2_score(targets[test], np.full(len(test), targets[train].mean())))


def test_the_interval_covers_the_true_r2():
    tables = [bp.probe(*make_data(400, 2, seed), task="regression").table for seed in range(40)]
    assert sum(table["low"][1] < 0.8 < table["high"][1] for table in tables) >= 34
    assert np.mean([table["high"][1] - table["low"][1] for table in tables]) < 0.2


@pytest.mark.parametrize("group_count", [10, 60])
def test_a_target_that_only_identifies_the_group_does_not_leak(group_count):
    generator, groups = np.random.default_rng(0), np.arange(600) % group_count
    vectors = generator.normal(size=(group_count, 100))[groups] + 0.1 * generator.normal(size=(600, 100))
    targets = generator.normal(size=group_count)[groups]
    assert bp.probe(vectors, targets, task="regression").table["r2"][0] > 0.95
    result = bp.probe(vectors, targets, task="regression", groups=groups)
    assert result.table["low"][0] < 0 and result.r2.n == (10 if group_count == 10 else 12)
    assert result.table["r2"][0] == pytest.approx(r2_score(targets[result.split.test], result.predictions[0]))
    assert all(set(groups[fold.train]).isdisjoint(groups[fold.test]) for fold in result.folds)


def test_given_splits_numeric_strings_and_any_target_scale():
    vectors, targets = make_data()
    options = {"task": "regression", "splits": ["train"] * 200 + ["test"] * 100, "layers": [4, 8]}
    result = bp.probe(vectors, targets, **options)
    assert result.split.test.tolist() == list(range(200, 300)) and result.best_layer == 8
    for variant in (targets.astype(str), 1e9 + targets, 1e-9 * targets):
        np.testing.assert_allclose(bp.probe(vectors, variant, **options).r2.value, result.r2.value, atol=1e-5)
    figure, ax = plt.subplots()
    assert (
        result.plot(ax) is figure and ax.lines[0].get_xydata().tolist() == result.table[["layer", "r2"]].values.tolist()
    )
    assert "Best on dev: layer 8" in repr(result) and "<table" in result._repr_html_()
    plt.close(figure)


@pytest.mark.parametrize(
    "targets, options, message",
    [
        ([*range(19), "many"], {}, "labels holds 'many' in row 19"),
        ([np.inf, *range(19)], {}, "labels holds inf in row 0"),
        ([3] * 20, {}, "all 4 test targets equal 3"),
        (range(20), {"groups": [0, 1] * 10}, "need 3 groups, but got 2"),
        (range(20), {"kind": "mlp"}, "does not support kind='mlp'"),
        (range(20), {"task": "ranking"}, "task='ranking' is not one of"),
    ],
)
def test_invalid_input_names_the_parameter_and_the_value(targets, options, message):
    with pytest.raises(InputError, match=message):
        bp.probe(make_data(20)[0], targets, **{"task": "regression", **options})
