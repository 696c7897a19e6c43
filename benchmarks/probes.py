"""A sweep of 12 layers by 4 penalties on BERT's [CLS] vectors, against probes fitted one at a time.

All contenders get the same splits and standardised features, and choose the penalty on dev.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from timing import describe_machine, race
from torch import nn

import bertprobe as bp
from bertprobe.data.senteval import FILES, read_probing_task
from bertprobe.methods.classifiers import HIDDEN, PENALTIES
from bertprobe.models.cache import cached

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--task", default="Tense", choices=FILES, help="WC has 1,000 classes")
parser.add_argument("--layers", type=int, nargs="+", default=list(range(1, 13)))
parser.add_argument("--kinds", nargs="+", default=["linear", "mlp"])
parser.add_argument("--every", type=int, default=1, help="keep one row in this many")
parser.add_argument("--rounds", type=int, default=1)
options = parser.parse_args()

table = read_probing_task(options.task)
vectors = cached(bp.load("google-bert/bert-base-uncased").sentence_vectors)(
    list(table["text"]), options.layers, "first"
)
table, vectors = table[:: options.every], vectors[:, :: options.every]
classes, splits = pd.factorize(table["label"])[0], table["split"].to_numpy()


def sweep(fit, penalties):
    """Mean test accuracy over the layers. `fit` returns the dev and the test accuracy of one probe."""
    accuracies = []
    for layer in vectors:
        features = StandardScaler().fit(layer[splits == "train"]).transform(layer)
        parts = [(features[splits == name], classes[splits == name]) for name in ("train", "dev", "test")]
        accuracies.append(max((fit(*parts, penalty) for penalty in penalties), key=lambda scores: scores[0])[1])
    return 100 * np.mean(accuracies)


def scikit_learn(train, dev, test, penalty):
    with warnings.catch_warnings(action="ignore"):  # it may stop at its default of 100 iterations
        fitted = LogisticRegression(C=1 / penalty).fit(*train)
    return fitted.score(*dev), fitted.score(*test)


def one_mlp(train, dev, test, penalty, epochs=8):
    """SentEval's recipe (Adam at 1e-3, batches of 64), for as many epochs as ours, keeping the best on dev."""
    torch.manual_seed(0)
    (x, y), *held_out = ((torch.from_numpy(x), torch.from_numpy(y)) for x, y in (train, dev, test))
    network = nn.Sequential(nn.Linear(x.shape[1], HIDDEN), nn.Sigmoid(), nn.Linear(HIDDEN, classes.max() + 1))
    optimiser, scores = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=penalty), []
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            scores.append([(network(x).argmax(1) == y).float().mean().item() for x, y in held_out])
    return max(scores, key=lambda both: both[0])


def compare(kind, name, fit):
    seconds, accuracy = race(
        {
            name: lambda: sweep(fit, PENALTIES[kind]),
            "bertprobe": lambda: bp.probe(vectors, classes, splits=splits, kind=kind).table["accuracy"].mean(),
        },
        options.rounds,
    )
    found = "; ".join(f"{who} {seconds[who]:.1f} s, accuracy {accuracy[who]:.1f}" for who in seconds)
    print(f"{kind}: {found}; {seconds[name] / seconds['bertprobe']:.1f}x")


describe_machine()
print(f"{options.task}: {len(vectors)} layers, {(splits == 'train').sum():,} to train, {classes.max() + 1} classes")
bp.probe(vectors[:1, :400], np.arange(len(classes[:400])) % 2, kind="mlp")  # imports are not part of the race
peers = {"linear": ("scikit-learn", scikit_learn), "mlp": ("one at a time", one_mlp)}
for kind in options.kinds:
    compare(kind, *peers[kind])
