"""Fine-tuning BERT-base on a GLUE task, against Transformers' Trainer with the same batches and schedule.

On a CPU, Trainer runs at its defaults, on part of STS-B. On a GPU, it runs at each of our precisions, on all of MRPC.
"""

import argparse
import copy
import dataclasses
import tempfile
from functools import partial

import numpy as np
import torch
import transformers
from timing import describe_machine, product_limit, race

import bertprobe as bp
from bertprobe.data.glue import CLASSES, read_glue
from bertprobe.methods.classification import decisions, score, text_examples
from bertprobe.training.heads import fine_tune, how_much, which_class
from bertprobe.training.loop import Recipe, predict

NAME = "google-bert/bert-base-uncased"
HAS_GPU = torch.cuda.is_available()
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--task", default="mrpc" if HAS_GPU else "stsb")
parser.add_argument("--rows", type=int, default=None if HAS_GPU else 400)
parser.add_argument("--dev-rows", type=int, default=400)
parser.add_argument("--batch-size", type=int, default=32 if HAS_GPU else 8)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--precisions", nargs="+", default=["bfloat16", "float16" if HAS_GPU else "float32"])
parser.add_argument("--rounds", type=int, default=3 if HAS_GPU else 1)
options = parser.parse_args()

IS_REGRESSION = options.task not in CLASSES
N_OUTPUTS = 1 if IS_REGRESSION else len(CLASSES[options.task])
# Neither side is timed for loading. Each copies its model, tokenizes and trains.
model = bp.load(NAME)
classifier = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=N_OUTPUTS)
classifier.to(model.device)
train_set = read_glue(options.task, "train").sample(frac=1, random_state=0)[: options.rows]
dev_set = read_glue(options.task, "dev").sample(frac=1, random_state=0)[: options.dev_rows]
# Trainer's default schedule, so that both take the same steps.
recipe = Recipe(rate=5e-5, epochs=options.epochs, batch_size=options.batch_size, warmup=0, weight_decay=0)


def encode_rows(table):
    texts = [list(table[name]) for name in ("first", "second") if name in table]
    inputs = model.tokenizer(*texts, truncation=True, max_length=128)
    labels = enumerate(table["label"])
    return [{"labels": label, **{name: inputs[name][index] for name in inputs}} for index, label in labels]


def run_trainer(precision):
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = transformers.TrainingArguments(
            output_directory,
            num_train_epochs=recipe.epochs,
            per_device_train_batch_size=recipe.batch_size,
            bf16=precision == "bfloat16",
            fp16=precision == "float16",
            save_strategy="no",  # it is not timed for saving
        )
        trainer = transformers.Trainer(
            copy.deepcopy(classifier), arguments, train_dataset=encode_rows(train_set), processing_class=model.tokenizer
        )
        trainer.train()
    return lambda: trainer.predict(encode_rows(dev_set)).predictions


def run_bertprobe(precision):
    examples = text_examples(model.plain_tokenizer, train_set, 128).examples
    head = (N_OUTPUTS, how_much if IS_REGRESSION else which_class)
    network, _ = fine_tune(model, *head, examples, dataclasses.replace(recipe, precision=precision))
    return lambda: np.concatenate(predict(network, text_examples(model.plain_tokenizer, dev_set, 128).examples))


describe_machine()
baseline_precisions = {precision: precision if HAS_GPU else "float32" for precision in options.precisions}
contenders = {("bertprobe", precision): partial(run_bertprobe, precision) for precision in options.precisions}
contenders |= {("Trainer", precision): partial(run_trainer, precision) for precision in baseline_precisions.values()}
seconds, predictors = race(contenders, options.rounds)
token_count = recipe.epochs * sum(len(row["input_ids"]) for row in encode_rows(train_set))
for (name, precision), elapsed in seconds.items():
    predictions = decisions(predictors[name, precision]())
    dev_score = score("Spearman" if IS_REGRESSION else "accuracy", dev_set["label"], predictions)
    speedup = seconds["Trainer", baseline_precisions.get(precision, precision)] / elapsed
    speed = f"{elapsed / recipe.epochs:.2f} s an epoch, {token_count / elapsed:.0f} tokens/s, {speedup:.2f}x"
    if not HAS_GPU:  # a step makes three products with each weight: one forward, and two backward
        speed += (
            f", {token_count / elapsed / (product_limit(model.network.base_model, precision) / 3):.0%} of the limit"
        )
    print(f"{name}, {precision}: {speed}; dev {dev_score}")
