"""Finding the parts of any Transformer block, by the names that Transformers gives them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_OUTPUT_NAMES = ("c_proj", "dense", "o", "o_proj", "out_lin", "out_proj", "Wo")


def _linear_layers(module: nn.Module) -> list[nn.Module]:
    return [part for part in module.modules() if isinstance(part, nn.Linear | Conv1D)]


def attention_output(block: nn.Module) -> nn.Module | None:
    """The layer that takes all the heads' outputs side by side. None if the block is not laid out as usual."""
    attention = [part for name, part in block.named_children() if name in ("attention", "attn", "self_attn")]
    parts = attention[0].named_modules() if attention else ()
    outputs = (part for name, part in parts if name.rpartition(".")[2] in _OUTPUT_NAMES)
    return next((part for part in outputs if isinstance(part, nn.Linear | Conv1D)), None)


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """Every block that is laid out as usual, from the bottom up."""
    stacks = [each for each in network.modules() if isinstance(each, nn.ModuleList)]
    return [block for stack in stacks for block in stack if attention_output(block)]


def feed_forward(block: nn.Module) -> list[nn.Module]:
    """The block's feed-forward part, in one or two modules."""
    return [part for name, part in block.named_children() if name in ("mlp", "ffn", "intermediate", "output")]


@contextmanager
def only_at(block: nn.Module, read: tuple[Any, Any], shape: tuple[int, ...], elsewhere: float = 0) -> Iterator[None]:
    """Within this, the top `block` of a (row, position) batch is right only at `read`, and skips most other work."""

    def narrow(_: nn.Module, args: tuple[Any, ...]) -> Any:
        is_whole.append(args[0].shape[:-1] == shape)
        return args[0][read] if is_whole[-1] else None

    def widen(_: nn.Module, __: Any, output: Tensor) -> Any:
        if not is_whole.pop():
            return None
        whole = output.new_full((*shape, output.shape[-1]), elsewhere)
        whole[read] = output
        return whole

    is_whole: list[bool] = []
    after_mixing = [attention_output(block), *feed_forward(block)]
    with ExitStack() as hooks:
        for layer in (layer for part in after_mixing if part is not None for layer in _linear_layers(part)):
            hooks.enter_context(layer.register_forward_pre_hook(narrow))
            hooks.enter_context(layer.register_forward_hook(widen))
        yield
