"""Which attention heads a classifier can do without."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from bertprobe.methods.classification import decisions
from bertprobe.models.batching import like_length_batches
from bertprobe.models.gating import gated, head_grid, switched_off
from bertprobe.training.examples import Example
from bertprobe.training.heads import which_class
from bertprobe.training.loop import predict
from bertprobe.training.ready import Ready

Heads = list[tuple[int, int]]


def importance(classifier: Ready, examples: Sequence[Example], off: Iterable[tuple[int, int]] = ()) -> np.ndarray:
    """(layer, head): the mean size of the loss's slope in a gate on each head, with the heads `off` switched off."""
    total = torch.zeros(head_grid(classifier), device=classifier.device)
    with classifier.differentiating(), switched_off(classifier, off):
        for indices in like_length_batches([example.length for example in examples], classifier.device):
            batch = [examples[index] for index in indices]
            # Each example has gates of its own, so one backward pass keeps their slopes from cancelling.
            gates = total.new_ones(len(batch), *total.shape).requires_grad_()
            with gated(classifier, gates):
                loss = len(batch) * which_class(classifier(batch), batch)
            total += torch.autograd.grad(loss, gates)[0].abs().sum(0)
    return total.cpu().numpy() / len(examples)


def pruning_order(
    classifier: Ready, examples: Sequence[Example], counts: Sequence[int], reverse: bool = False
) -> Heads:
    """Heads, least important first. Importance is measured afresh on reaching each of the `counts`."""
    order: Heads = []
    for count in counts:
        scores = importance(classifier, examples, order)
        scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-20  # so that layers can be compared
        ranked = sorted(np.ndindex(scores.shape), key=scores.__getitem__, reverse=reverse)
        order += [(layer, head) for layer, head in ranked if (layer, head) not in order][: count - len(order)]
    return order


def right_without(classifier: Ready, examples: Sequence[Example], heads: Heads) -> np.ndarray:
    """For each example, whether the classifier gets it right with these heads switched off."""
    with switched_off(classifier, heads):
        return decisions(predict(classifier, examples)) == [example.targets[0] for example in examples]
