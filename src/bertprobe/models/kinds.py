"""What a checkpoint is for, read from its settings alone."""

import os
from typing import Literal

import transformers

from bertprobe.models.loading import choose_builder, explaining

Kind = Literal["encoder", "decoder", "classifier", "inference", "answerer"]


def kind_of(name: str) -> Kind:
    """A classifier with a class named "entailment" is for "inference". An "answerer" picks a span of a passage."""
    source = os.path.expanduser(name)
    with explaining(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    built_as = "".join(config.architectures or ())
    if "QuestionAnswering" in built_as:
        return "answerer"
    if "SequenceClassification" in built_as:
        return "inference" if "entailment" in map(str.lower, config.id2label.values()) else "classifier"
    return "decoder" if choose_builder(source, config)[1] else "encoder"


def suiting(given: str, default: str, *kinds: Kind) -> str:
    """The model `given` by a reader if it is of one of these kinds, and otherwise the `default`."""
    return given if given and kind_of(given) in kinds else default
