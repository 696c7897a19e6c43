"""Word-level probes of all layers on UD English EWT, against scikit-learn's, fitted one at a time.

Both contenders get the same vectors, split and penalties, z-score the features, and choose the penalty on dev.
Classification predicts the part of speech, and regression the word's depth in its tree.
"""

import argparse
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from timing import describe_machine, race

import bertprobe as bp
from bertprobe.data.sources import fetch
from bertprobe.methods.classifiers import PENALTIES
from bertprobe.methods.regression import RIDGE_PENALTIES
from bertprobe.methods.tree_distances import compute_tree_distances
from bertprobe.methods.treebank_vectors import extract_treebank_vectors, index_words

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="google-bert/bert-base-cased")
parser.add_argument("--sentences", type=int, default=1_000, help="at most 2,001")
parser.add_argument("--layers", type=int, nargs="+")
parser.add_argument("--rounds", type=int, default=1)
options = parser.parse_args()

treebank = bp.read_conllu(fetch("ud-english-ewt/en_ewt-ud-dev.conllu"))
sentence_indices = np.random.default_rng(0).permutation(treebank["sentence_index"].unique())[: options.sentences]
treebank = treebank[treebank["sentence_index"].isin(sentence_indices)]
words, vectors, _, _ = extract_treebank_vectors(
    bp.load(options.model), index_words(treebank, []), options.layers, "mean"
)
depths = words.groupby("sentence_index")["head"].transform(
    lambda heads: compute_tree_distances(heads.to_numpy())[heads.argmin()].astype(float)
)


def fit_scikit_learn(estimators, targets, split):
    """Return the mean over layers of the test score of the estimator that is best on dev."""
    scores = []
    for layer in vectors:
        features = StandardScaler().fit(layer[split.train]).transform(layer)
        train, dev, test = ((features[indices], targets[indices]) for indices in split[:3])
        with warnings.catch_warnings(action="ignore"):  # it may stop at its default of 100 iterations
            fits = [estimator.fit(*train) for estimator in estimators]
        scores.append(max(fits, key=lambda fit: fit.score(*dev)).score(*test))
    return np.mean(scores)


def compare_probes(task, targets, estimators):
    probe_options = {"task": task, "groups": words["text"]}
    with warnings.catch_warnings(action="ignore"):  # of rare classes
        split = bp.probe(vectors[-1:], targets, layers=[1], **probe_options).split  # also the warm-up
        seconds, results = race(
            {
                "scikit-learn": lambda: fit_scikit_learn(estimators, targets, split),
                "bertprobe": lambda: bp.probe(vectors, targets, **probe_options),
            },
            options.rounds,
        )
    result = results["bertprobe"]
    assert np.array_equal(result.split.train, split.train)
    score_name, score = ("R²", result.r2.value) if task == "regression" else ("accuracy", result.accuracy.value / 100)
    print(
        f"{task}, {len(split.train):,} words to train: "
        f"scikit-learn {seconds['scikit-learn']:.1f} s, {score_name} {results['scikit-learn']:.4f}; "
        f"bertprobe {seconds['bertprobe']:.1f} s, {score_name} {score.mean():.4f}; "
        f"{seconds['scikit-learn'] / seconds['bertprobe']:.1f}x"
    )


describe_machine()
print(f"{options.model}: {len(vectors)} layers, {len(words):,} words")
classifiers = [LogisticRegression(C=1 / penalty) for penalty in PENALTIES["linear"]]
compare_probes("classification", words["upos"].to_numpy(str), classifiers)
compare_probes("regression", depths.to_numpy(float), [Ridge(penalty) for penalty in RIDGE_PENALTIES])
