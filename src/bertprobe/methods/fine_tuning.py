"""Fine-tuning a loaded model on a table of labelled texts."""

import copy
import math
import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from numpy.typing import ArrayLike

from bertprobe.errors import InputError, excerpt
from bertprobe.methods.held_out import score_held_out
from bertprobe.methods.repeats import merge_ids
from bertprobe.methods.splitting import Split, make_split
from bertprobe.methods.text_classifier import Classifier
from bertprobe.models.cache_keys import added_hooks
from bertprobe.models.locking import get_network_lock
from bertprobe.models.tokenizer_export import export_tokenizer, get_tokenizer_settings
from bertprobe.models.transformer import Model
from bertprobe.text_ids import compute_text_ids
from bertprobe.training.examples import Example
from bertprobe.training.loop import Recipe, seeded, train
from bertprobe.training.ready import TaskCheckpoint
from bertprobe.training.text_rows import tokenize_texts

# Three epochs of a small table are too few updates to converge (Mosbach et al. 2021).
_MIN_EPOCHS, _MAX_EPOCHS, _MIN_STEP_COUNT = 3, 20, 200


def fine_tune(
    model: Model,
    data: pd.DataFrame,
    *,
    learning_rate: float = 5e-5,
    epochs: float | None = None,
    batch_size: int = 16,
    splits: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    truncate: bool = False,
    seed: int = 0,
) -> Classifier:
    """Train a copy of `model` with its architecture's sequence classification head, and test it on held-out rows.

    All weights are trained, by AdamW with a weight decay of 0.01. The learning rate rises linearly over the first 10%
    of the steps, and then falls linearly to zero.

    Args:
        model: An encoder or a decoder from `load`, with its present weights and tokens. It is not changed.
        data: A table with the columns `text` and `label`, as from `read_labelled`. Labels are converted to strings.
        learning_rate: The peak learning rate.
        epochs: The passes over the training rows. By default 3, or up to 20 if that is needed for 200 steps.
        batch_size: The rows in each step.
        splits: Each row's `"train"`, `"dev"` or `"test"`. By default rows are split 65/15/20 within each class.
        groups: A value for each row. Rows that share a value stay in one split.
        truncate: Drop the end of a text that is too long for the model, with a warning that counts such texts.
        seed: For the split, the head's initial weights, the training and the intervals.

    Returns:
        A `Classifier`, whose `scores` hold its accuracy on dev and test, with intervals and the majority baseline.

    Raises:
        InputError: A text or a label is missing, a text is too long, rows are too few to split, a hyperparameter is
            out of range, or Transformers has no classification head for the architecture.
        BertprobeError: The loss is not finite.
    """
    if not isinstance(model, Model):
        raise InputError(f"model={excerpt(model)} must be a model from load.")
    if type(model.network.config) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        model_type = model.network.config.model_type
        raise InputError(f"Transformers has no sequence classification head for model={model.name} ({model_type}).")
    _check_hyperparameters(learning_rate, epochs, batch_size, seed)
    labels = _parse_labels(data)
    texts = data["text"].tolist()
    rows = tokenize_texts(
        texts,
        "data['text']",
        tokenizer=model.plain_tokenizer,
        max_tokens=model.max_tokens,
        unknown_token_id=model.unknown_token,
        truncate=truncate,
    )
    model.check_token_id(max(max(row.tokens) for row in rows))
    repeats = merge_ids(compute_text_ids(texts), pd.factorize(pd.Series(rows, dtype=object))[0])
    split = make_split(labels, repeats, splits, groups, seed)
    class_names = sorted(set(labels[split.train]))
    _warn_of_split(labels, split, class_names)

    class_ids = pd.Index(class_names).get_indexer(labels).tolist()
    examples = [Example((rows[index],), (0,), (class_ids[index],)) for index in split.train]
    if epochs is None:
        epochs = min(_MAX_EPOCHS, max(_MIN_EPOCHS, math.ceil(_MIN_STEP_COUNT / math.ceil(len(examples) / batch_size))))
    recipe = Recipe(rate=learning_rate, epochs=epochs, batch_size=batch_size, seed=seed)
    with torch.inference_mode(False):
        classifier = Classifier(_build_checkpoint(model, class_names, seed), model.device)
        classifier.losses = train(classifier, examples, recipe, label="Fine-tuning").losses

    held_out_indices = np.concatenate([split.dev, split.test])
    predicted_ids = classifier.compute_probabilities([rows[index] for index in held_out_indices]).argmax(1)
    predictions = pd.Series([class_names[class_id] for class_id in predicted_ids], held_out_indices)
    classifier.scores = score_held_out(labels, predictions, split, repeats, seed)
    return classifier


def _check_hyperparameters(learning_rate: Any, epochs: Any, batch_size: Any, seed: Any) -> None:
    for name, value in (("learning_rate", learning_rate), ("epochs", _MIN_EPOCHS if epochs is None else epochs)):
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name}={value!r} must be a positive number.")
    for name, value, minimum in (("batch_size", batch_size, 1), ("seed", seed, 0)):
        if not (isinstance(value, Integral) and int(value) >= minimum):
            raise InputError(f"{name}={value!r} must be an integer of at least {minimum}.")


def _parse_labels(data: Any) -> pd.Series:
    """Validate the table, and return its labels as strings, indexed by position."""
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data={excerpt(data)} must be a DataFrame. To read a file, use read_labelled.")
    if any(data.columns.tolist().count(name) != 1 for name in ("text", "label")):
        raise InputError(f"data must have one column 'text' and one 'label', but has {excerpt(data.columns.tolist())}.")
    values = data["label"].tolist()
    for index, label in enumerate(values):
        if not pd.api.types.is_scalar(label) or pd.isna(label) or not str(label).strip():
            raise InputError(f"Row {index} of data['label'] ({excerpt(label)}) must be one label that is not empty.")
    labels = pd.Series(list(map(str, values)))
    if labels.nunique() < 2:
        raise InputError(f"data['label'] must hold at least two classes, but holds {excerpt(list(set(labels)))}.")
    return labels


def _warn_of_split(labels: pd.Series, split: Split, class_names: Sequence[str]) -> None:
    if split.removed:
        warnings.warn(f"{split.removed:,} rows of data are left out, as they repeat a held-out text.", stacklevel=3)
    if untrained_labels := sorted({*labels[split.dev], *labels[split.test]} - set(class_names)):
        summary = f"No training row has the held-out labels {excerpt(untrained_labels)}"
        warnings.warn(f"{summary}, so their rows count as errors.", stacklevel=3)


def _build_checkpoint(model: Model, class_names: Sequence[str], seed: int) -> TaskCheckpoint:
    """Copy the weights and the tokenizer of `model`, and add a classification head that is drawn from `seed`."""
    settings = get_tokenizer_settings(model.tokenizer, model.plain_tokenizer)
    settings["model_input_names"] = ["input_ids", "attention_mask"]  # GPT-2 would add an embedding for segment 0
    if model.is_decoder:  # so that Transformers can batch texts, and find the last token of each
        settings |= {"pad_token": settings.get("pad_token") or settings.get("eos_token"), "padding_side": "right"}
    tokenizer = export_tokenizer(model.plain_tokenizer, settings)
    with get_network_lock(model.network), seeded(seed):
        if hooks := added_hooks(model.network):
            raise InputError(
                f"model={model.name} has a forward hook on {hooks[0][0]!r}, which a saved classifier cannot hold. "
                "Remove the hook, or call fine_tune outside mask_heads."
            )
        config = copy.deepcopy(model.network.config)
        config.id2label = dict(enumerate(class_names))
        config.label2id = {name: class_id for class_id, name in config.id2label.items()}
        config.problem_type = "single_label_classification"
        if model.is_decoder:
            config.pad_token_id = tokenizer.pad_token_id
        network = transformers.AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
        missing, unexpected = network.base_model.load_state_dict(model.network.base_model.state_dict(), strict=False)
    # A masked language model has no pooler, so that layer is new, as part of the head.
    if keys := [key for key in missing + unexpected if "pooler" not in key]:
        raise InputError(f"The modules of model={model.name} differ from those of its config, at {excerpt(keys)}.")
    return TaskCheckpoint(f"{model.name} (fine-tuned)", model.revision, network, tokenizer)
