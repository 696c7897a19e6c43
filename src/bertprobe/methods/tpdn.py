"""Tensor product decomposition: is a sentence's vector a sum of words bound to roles? (McCoy et al. 2019)"""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import torch
from nltk import Tree
from torch import Tensor

from bertprobe.errors import check_choice
from bertprobe.methods.stacked import BATCH, product_dtype, train_stacked
from bertprobe.models.alignment import Encoded
from bertprobe.models.kernels import choose_device, product
from bertprobe.report.intervals import Estimate, mean

Scheme = Literal["left-to-right", "right-to-left", "bag of words", "bidirectional", "tree", "random tree"]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
ROLE_WIDTH = 6

_RATE, _ROLE_RATE, _DECAY = 2e-3, 3e-2, 0.1
_RIDGE_SHARES = (1e-3, 1e-2, 3e-2, 1e-1, 3e-1, 1.0)


def tree_paths(tree: Tree) -> list[str]:
    """Each word's path of left and right turns from the root of a binary tree."""
    return ["".join("LR"[turn] for turn in position) for position in tree.treepositions("leaves")]


def random_paths(n_words: int, generator: np.random.Generator) -> list[str]:
    """The same for a random tree, grown by splitting a random leaf until there are enough."""
    paths = [""]
    while len(paths) < n_words:
        at = generator.integers(len(paths))
        paths[at : at + 1] = [paths[at] + "L", paths[at] + "R"]
    return paths


def roles(scheme: Scheme, sentence: Encoded, tree: Tree, generator: np.random.Generator) -> list[Hashable]:
    """A role for each token. In a tree, a word's pieces share its path, and special tokens have roles of their own."""
    check_choice("scheme", scheme, Scheme)
    n = len(sentence.tokens)
    if scheme in ("tree", "random tree"):
        paths = tree_paths(tree) if scheme == "tree" else random_paths(len(sentence.words), generator)
        found: list[Hashable] = ["start" if at < sentence.spans[0][0] else "end" for at in range(n)]
        for path, (start, end) in zip(paths, sentence.spans, strict=True):
            found[start:end] = [path] * (end - start)
        return found
    forward, backward = range(n), range(n - 1, -1, -1)
    both = zip(forward, backward, strict=True)
    return list({"left-to-right": forward, "right-to-left": backward, "bidirectional": both}.get(scheme, ["word"] * n))


def bind(fillers: Tensor, role_vectors: Tensor) -> Tensor:
    """The sum over tokens of the outer product of role and filler: (..., role dim, filler dim)."""
    return role_vectors.mT @ fillers


def decompose(
    targets: np.ndarray,
    embeddings: np.ndarray,
    tokens: Sequence[Sequence[int]],
    token_roles: Sequence[Sequence[Hashable]],
    splits: Sequence[str],
    filler_width: int = 256,
    updates: int = 400,
    seed: int = 0,
) -> Estimate:
    """By layer, the test error of the best fit to `targets` (layer, sentence, dim), over that of guessing their mean.

    Fillers are principal components of `embeddings`, `filler_width` wide. `splits` marks each sentence "train",
    "dev" or "test". Every role starts as the one shared role, so a role that training never sees does no harm.
    """
    device, generator = choose_device(), torch.Generator().manual_seed(seed)
    dtype, (n_layers, _, width) = product_dtype(device), targets.shape
    train, dev, test = (torch.tensor(np.flatnonzero(np.asarray(splits) == name)) for name in ("train", "dev", "test"))
    goals = torch.tensor(targets, device=device).float()
    goals -= goals[:, train].mean(1, keepdim=True)
    goals /= goals[:, train].square().mean((1, 2), keepdim=True).sqrt()
    lengths = torch.tensor([len(row) for row in tokens])
    token_ids, role_ids = _padded(tokens, lengths), _padded(token_roles, lengths, number=True)
    fillers = _fillers(torch.tensor(embeddings), token_ids[train], filler_width, float(lengths.float().mean()))
    fillers, token_ids, role_ids = fillers.to(device, dtype), token_ids.to(device), role_ids.to(device)

    seen = torch.isin(torch.arange(int(role_ids.max()) + 1, device=device), role_ids[train])
    own = 0.1 * torch.randn(len(seen), ROLE_WIDTH, generator=generator).to(device) * seen[:, None]
    own = own.repeat(n_layers, 1, 1).requires_grad_()
    shared = torch.eye(ROLE_WIDTH, device=device)[0]
    readout = torch.zeros(n_layers, ROLE_WIDTH * fillers.shape[1], width, device=device, requires_grad=True)
    bias = torch.zeros(n_layers, 1, width, device=device, requires_grad=True)

    def bound(batch: Tensor, layers: slice = slice(None)) -> Tensor:
        """(layer, sentence, role dim and filler dim)"""
        longest = int(lengths[batch].max())
        table = (own[layers] + shared).transpose(0, 1).flatten(1)  # the layers' role vectors side by side
        role_vectors = torch.nn.functional.embedding(role_ids[batch, :longest].clamp(min=0), table).to(dtype)
        products = bind(fillers[token_ids[batch, :longest]], role_vectors)
        return products.view(len(batch), -1, readout.shape[1]).transpose(0, 1)

    def errors(batch: Tensor) -> Tensor:
        """(layer, sentence)"""
        return (bound(batch) @ readout.to(dtype) + bias - goals[:, batch]).square().mean(-1)

    groups: list[dict[str, Any]] = [{"params": [readout, bias]}, {"params": [own], "lr": _ROLE_RATE}]
    train_stacked(
        torch.optim.AdamW(groups, _RATE, weight_decay=_DECAY, fused=True),
        lambda batch: errors(train[batch]).mean(1).sum().backward(),
        lambda: -torch.cat([errors(batch) for batch in dev.split(BATCH)], dim=1).mean(1),
        len(train),
        updates,
        generator,
    )
    # Given the roles, the best readout has a closed form. Solving for it means that no scheme loses to slow descent.
    remaining = []
    with torch.no_grad():
        for layer in range(n_layers):
            one, parts = slice(layer, layer + 1), (train, dev, test)
            inputs = [torch.cat([bound(batch, one)[0].float() for batch in part.split(BATCH)]) for part in parts]
            remaining.append(_ridge_errors(inputs, [goals[layer, part] for part in parts]))
    both = torch.stack([torch.stack(remaining).T, goals[:, test].square().mean(-1).T], dim=1)
    return mean(both.cpu().numpy(), seed=seed).apply(lambda means: means[0] / means[1])


def _ridge_errors(inputs: Sequence[Tensor], goals: Sequence[Tensor]) -> Tensor:
    """Each test item's squared error under ridge regression, fitted on train with the penalty that is best on dev."""
    train, dev, test = (part - inputs[0].mean(0) for part in inputs)
    columns = train.T.contiguous()
    variances, axes = torch.linalg.eigh(product(columns, columns))
    moments = axes.T @ product(columns, goals[0].T.contiguous())
    readouts = [moments / (variances[:, None].clamp(min=0) + share * variances.mean()) for share in _RIDGE_SHARES]
    dev, test = dev @ axes, test @ axes
    best = min(readouts, key=lambda readout: float((dev @ readout - goals[1]).square().mean()))
    return (test @ best - goals[2]).square().mean(-1)


def _padded(rows: Sequence[Sequence[Hashable]], lengths: Tensor, number: bool = False) -> Tensor:
    """(sentence, token) ids, padded with -1."""
    flat = pd.Series([item for row in rows for item in row])
    ids = torch.tensor(pd.factorize(flat)[0] if number else flat.to_numpy())
    return torch.nn.utils.rnn.pad_sequence(list(ids.split(lengths.tolist())), batch_first=True, padding_value=-1)


def _fillers(embeddings: Tensor, train_ids: Tensor, width: int, sentence_length: float) -> Tensor:
    """Whitened components and a constant, scaled so that a sentence sums to about one. Padding gets a row of zeros."""
    counts = torch.bincount(train_ids[train_ids >= 0], minlength=len(embeddings))
    variances, axes = torch.linalg.eigh(torch.cov(embeddings[counts > 0].T, fweights=counts[counts > 0]))
    variances, axes = variances[1 - width :], axes[:, 1 - width :]
    centred = embeddings - (counts / counts.sum()).to(embeddings) @ embeddings
    whitened = torch.nn.functional.pad(centred @ axes / (variances + 1e-3 * variances.mean()).sqrt(), (0, 1), value=1)
    return torch.nn.functional.pad(whitened / sentence_length**0.5, (0, 0, 0, 1))
