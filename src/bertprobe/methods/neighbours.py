"""Exact nearest-neighbour search."""

import torch
from torch import Tensor

from bertprobe.errors import InputError
from bertprobe.models.kernels import product

_QUERIES_AT_ONCE = 512
_KEYS_AT_ONCE = 2_048
_GROUP = 8


def nearest(queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """For each query, the squared distances to its `k` nearest keys, and their indices, nearest first."""
    if not 0 < k <= len(keys):
        raise InputError(f"k={k}: there are {len(keys)} keys, so ask for 1 to {len(keys)} neighbours.")
    # |q - x|² is |q|² - 2(q·x - |x|²/2), so the nearest keys are those with the highest q·x - |x|²/2.
    halves = torch.linalg.vector_norm(keys, dim=1).square() / 2
    n_groups = -(-len(keys) // _GROUP)
    buffer = keys.new_full((min(len(queries), _QUERIES_AT_ONCE), _GROUP * n_groups), -torch.inf)
    distances, indices = [], []
    for part in queries.split(_QUERIES_AT_ONCE):
        scores = buffer[: len(part)]
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            block = slice(start, min(start + _KEYS_AT_ONCE, len(keys)))
            torch.sub(product(part, keys[block]), halves[block], out=scores[:, block])
        # The best k keys lie in the k groups with the best maxima, so only those need sorting.
        groups = scores.view(len(part), _GROUP, n_groups).amax(1).topk(min(k, n_groups), sorted=False).indices
        members = (groups[:, None] + n_groups * torch.arange(_GROUP, device=keys.device)[:, None]).flatten(1)
        best = scores.gather(1, members).topk(k)
        distances.append((part.square().sum(1, keepdim=True) - 2 * best.values).clamp(min=0))
        indices.append(members.gather(1, best.indices))
    return torch.cat(distances), torch.cat(indices)
