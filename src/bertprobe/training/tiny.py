"""The one tiny Transformer: BERT's architecture in a few lines, small enough to pre-train on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bertprobe.training.examples import Row, inputs_of


class SelfAttention(nn.Module):
    """Each position takes a weighted mean of the values at the positions that it is `allowed` to see."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, states: Tensor, allowed: Tensor | None) -> Tensor:
        # Each of the three is (row, head, position, width / heads).
        query, key, value = self.query_key_value(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, allowed)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Attention moves information between positions, and then a feed-forward layer works on each one alone."""

    def __init__(self, width: int, heads: int, dropout: float, inner: int | None = None) -> None:
        super().__init__()
        self.attention, inner = SelfAttention(width, heads), inner or 4 * width
        self.feed_forward = nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width, eps=1e-12) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, allowed: Tensor) -> Tensor:
        return self.feed(self.attend(states, allowed))

    def attend(self, states: Tensor, allowed: Tensor) -> Tensor:
        return self.norms[0](states + self.dropout(self.attention(states, allowed)))

    def feed(self, states: Tensor) -> Tensor:
        return self.norms[1](states + self.dropout(self.feed_forward(states)))


class TinyTransformer(nn.Module):
    """Embeddings and a stack of blocks. If `causal`, a position sees only itself and those to its left."""

    def __init__(
        self,
        n_tokens: int,
        width: int = 128,
        layers: int = 3,
        heads: int = 4,
        max_tokens: int = 256,
        causal: bool = False,
        dropout: float = 0.1,
        inner: int | None = None,
    ) -> None:
        super().__init__()
        self.width, self.causal = width, causal
        self.tokens, self.segments, self.positions = (nn.Embedding(size, width) for size in (n_tokens, 2, max_tokens))
        self.norm, self.dropout = nn.LayerNorm(width, eps=1e-12), nn.Dropout(dropout)
        self.blocks = nn.ModuleList(Block(width, heads, dropout, inner) for _ in range(layers))
        self._initialise(heads)

    def forward(self, rows: Sequence[Row]) -> Tensor:
        inputs = inputs_of(rows, 0, self.tokens.weight.device)
        ids, allowed = inputs["input_ids"], inputs["attention_mask"].bool()[:, None, None]
        segments, length = inputs.get("token_type_ids", torch.zeros_like(ids)), ids.shape[1]
        states = self.dropout(self.norm(self.tokens(ids) + self.segments(segments) + self.positions.weight[:length]))
        if self.causal:
            allowed = allowed & allowed.new_ones(length, length).tril()
        return self.through_blocks(states, allowed)

    def through_blocks(self, states: Tensor, allowed: Tensor) -> Tensor:
        for block in self.blocks:
            states = block(states, allowed)
        return states

    @torch.no_grad()
    def _initialise(self, heads: int) -> None:
        for module in self.modules():
            if isinstance(module, nn.Embedding | nn.Linear):
                nn.init.normal_(module.weight, std=0.5 * self.width**-0.5)  # BERT's 0.02, scaled to the width
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)
        self._aim_at_neighbours(heads)

    def _aim_at_neighbours(self, heads: int) -> None:
        """Start each head looking at one near neighbour. Every weight still learns.

        From noise, a masked model spends many thousands of steps guessing word frequencies before it finds out which
        positions are next to each other. So positions start as waves, in dimensions of their own, and a head's
        query starts as those waves turned by the head's offset.
        """
        size = self.width // heads
        rates = torch.logspace(0.4, -1.2, size // 2)
        angles = torch.arange(self.positions.num_embeddings)[:, None] * rates
        self.tokens.weight[:, :size] = 0
        self.segments.weight.mul_(0.1)[:, :size] = 0
        self.positions.weight.zero_()[:, :size] = self.width**-0.5 * torch.cat([angles.sin(), angles.cos()], dim=1)
        offsets = [-1 - head if self.causal else (head // 2 + 1) * (head % 2 * 2 - 1) for head in range(heads)]
        for name, weight in self.blocks.named_parameters():
            if name.endswith("query_key_value.weight"):
                queries, keys = weight.view(3, heads, size, self.width)[:2].mul_(0.3)
                for query, key, offset in zip(queries, keys, offsets, strict=True):
                    cos, sin = (rates * offset).cos().diag(), (rates * offset).sin().diag()
                    query[:, :size] = 1.2 * torch.cat([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)])
                    key[:, :size] = 1.2 * torch.eye(size)


def from_bert(bert: Any) -> TinyTransformer:
    """A `TinyTransformer` with the size and the weights of a Transformers `BertModel`."""
    config, tables = bert.config, bert.embeddings
    sizes = (config.hidden_size, config.num_hidden_layers, config.num_attention_heads, config.max_position_embeddings)
    with torch.device("meta"):
        tiny = TinyTransformer(config.vocab_size, *sizes, inner=config.intermediate_size)
    sources = {"tokens": [tables.word_embeddings], "segments": [tables.token_type_embeddings]}
    sources |= {"positions": [tables.position_embeddings], "norm": [tables.LayerNorm]}
    for index, layer in enumerate(bert.encoder.layer):
        attention = layer.attention
        parts = {
            "attention.query_key_value": [attention.self.query, attention.self.key, attention.self.value],
            "attention.output": [attention.output.dense],
            "norms.0": [attention.output.LayerNorm],
            "feed_forward.0": [layer.intermediate.dense],
            "feed_forward.2": [layer.output.dense],
            "norms.1": [layer.output.LayerNorm],
        }
        sources |= {f"blocks.{index}.{name}": modules for name, modules in parts.items()}
    weights = {
        f"{name}.{kind}": torch.cat([module.state_dict()[kind] for module in modules])
        for name, modules in sources.items()
        for kind in modules[0].state_dict()
    }
    tiny.load_state_dict(weights, assign=True)
    return tiny.eval()
