"""Training on a GPU, with random weights, so that no hub is needed."""

import numpy as np
import pytest
import torch
from test_training import planted

import bertprobe as bp
from bertprobe.training.heads import fine_tune, which_class
from bertprobe.training.loop import Recipe, predict

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("frozen", [0, 1])
def test_fine_tuning(tiny_folder, precision, frozen):
    recipe = Recipe(3e-3, 8, precision=precision)
    network, _ = fine_tune(bp.load(tiny_folder), 2, which_class, planted(400), recipe, frozen)
    guesses = np.concatenate(predict(network, planted(100, seed=1), precision)).argmax(1)
    assert network.output.weight.is_cuda and (guesses == np.arange(100) % 2).mean() > 0.85
