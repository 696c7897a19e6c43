"""An encoder-decoder such as T5: text goes in, and text comes out."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from bertprobe.errors import InputError, excerpt
from bertprobe.models.alignment import as_list
from bertprobe.models.batching import padded
from bertprobe.models.kernels import Kernels, Precision
from bertprobe.models.locking import get_network_lock
from bertprobe.progress import progress
from bertprobe.training.examples import Example, Row, inputs_of
from bertprobe.training.ready import Ready

_LONGEST = 512
_IGNORED_LABEL = -100
_TOKENS_IN_A_BATCH = 3_072  # large, as the decoder takes one token a row at each step


class TextToText(Ready):
    """`name` from the hub or a folder, to `write` with or to `train`. If `untrained`, its weights are random."""

    def __init__(self, name: str, untrained: bool = False, device: str | torch.device | None = None) -> None:
        super().__init__(name, "Seq2SeqLM", device, untrained=untrained)

    def examples(self, texts: Iterable[str], outputs: Iterable[str]) -> list[Example]:
        """Pairs to train on. The output is a row too, so that its length counts when batches are made."""
        pairs = zip(self._tokens(texts), self._tokens(outputs), strict=True)
        return [Example((Row(text), Row(output)), (), output) for text, output in pairs]

    def loss(self, batch: Sequence[Example]) -> Tensor:
        texts, outputs = zip(*(example.rows for example in batch), strict=True)
        inputs = inputs_of(texts, self.pad_id, self.device)
        inputs["labels"] = inputs_of(outputs, _IGNORED_LABEL, self.device)["input_ids"]
        return self._compute_loss(**inputs)

    def _compute_loss(self, **inputs: Tensor) -> Tensor:
        with get_network_lock(self.network):
            return self.network(**inputs, use_cache=False).loss

    def write(self, texts: str | Iterable[str], limit: int = 16, precision: Precision = "float32") -> list[str]:
        """The output for each text, taking the likeliest token at each step, up to `limit` tokens."""
        rows = self._tokens(texts)
        written: dict[tuple[int, ...], str] = {}
        waiting = sorted(set(rows), key=lambda row: (len(row), row))
        kernels = Kernels(self.device, precision, sum(map(len, waiting)))
        with progress(self.name, total=len(waiting), unit=" texts") as bar:
            while waiting:
                size = min(128, max(1, _TOKENS_IN_A_BATCH // len(waiting[-1])))
                waiting, batch = waiting[:-size], waiting[-size:]
                with get_network_lock(self.network), kernels.active():
                    inputs = padded(batch, self.pad_id, self.device)
                    outputs = self.network.eval().generate(**inputs, max_new_tokens=limit, do_sample=False, num_beams=1)
                written.update(zip(batch, self.tokenizer.decode_batch(outputs.tolist()), strict=True))
                bar.update(len(batch))
        return [written[row].strip() for row in rows]

    def _tokens(self, texts: str | Iterable[str]) -> list[tuple[int, ...]]:
        given = as_list(texts)
        rows = [tuple(encoding.ids) for encoding in self.tokenizer.encode_batch(given)]
        for text, row in zip(given, rows, strict=True):
            if len(row) > _LONGEST:
                raise InputError(f"The text {excerpt(text)} has {len(row)} tokens, and the limit is {_LONGEST}.")
        return rows
