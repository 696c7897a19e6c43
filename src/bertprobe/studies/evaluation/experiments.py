"""The experiments of the evaluation chapter."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

from bertprobe.data.challenges import read_anli
from bertprobe.data.glue import CLASSES, read_glue
from bertprobe.data.prompts import read_colour_results, read_colours
from bertprobe.data.sources import read_lines
from bertprobe.methods.asking import classify
from bertprobe.models.cache import cached
from bertprobe.models.filling import score_gaps
from bertprobe.models.kernels import Precision
from bertprobe.models.loading import load
from bertprobe.models.predicting import Query, predictions
from bertprobe.models.transformer import Model
from bertprobe.studies.evaluation.adversarial_collection import collect_rounds
from bertprobe.studies.experiment import Tables, experiment
from bertprobe.training.ready import Ready

NLI_MODEL = "facebook/bart-large-mnli"
COLOUR_MODEL = "google-bert/bert-base-uncased"
NEUTRAL_ITEM = "it"


@experiment("anli", pair_count=(2, 250, None))
def score_nli_test_sets(
    pair_count: int | None, model_name: str = NLI_MODEL, precision: Precision | None = None
) -> Tables:
    """Classify `pair_count` dev pairs from each of MNLI, SNLI and ANLI's three rounds. `pairs` has a row for each."""
    classifier = Ready(model_name, "SequenceClassification")
    mnli, snli = read_glue("mnli", "dev"), read_lines("snli/snli_1.0_dev.jsonl.gz").query("gold_label != '-'")
    test_sets = {
        "MNLI": mnli.assign(label=np.array(CLASSES["mnli"])[mnli["label"]]),
        "SNLI": snli.rename(columns={"sentence1": "first", "sentence2": "second", "gold_label": "label"}),
        **{f"round {number}": pairs for number, pairs in read_anli().groupby("round")},
    }
    tables = []
    for name, pairs in test_sets.items():
        pairs = pairs.sample(frac=1, random_state=0)[:pair_count]
        probabilities = cached(classify)(classifier, pairs["first"], pairs["second"], precision)
        columns = {
            "test_set": name,
            "row_index": pairs.index,
            "premise_id": pd.factorize(pairs["first"], sort=True)[0],
            "is_correct": probabilities.idxmax(axis=1).to_numpy() == pairs["label"].to_numpy(),
            "log_confidence": np.log(probabilities.max(axis=1).to_numpy()),
            "entailment_log_probability": np.log(probabilities["entailment"].to_numpy()),
        }
        tables.append(pd.DataFrame(columns))
    return {"pairs": pd.concat(tables, ignore_index=True)}


@experiment(
    "dynamic",
    pool_size=(300, 12_000, None),
    test_size=(50, None, None),
    examples_per_round=(20, 300, 500),
    round_count=(2, 6, 10),
    run_count=(2, 10, 30),
)
def simulate_collection(
    pool_size: int | None,
    test_size: int | None,
    examples_per_round: int,
    round_count: int,
    run_count: int,
    encoder_name: str = "sentence-transformers/all-MiniLM-L6-v2",
) -> Tables:
    """Grow SST-2 train sets from the target model's errors or at random, and test two models after each round.

    `rounds` has a row for each model, collection, run and round. `predictions` has one for each test sentence after
    the last round. `test_set` marks the sentences that a third model, trained on the whole pool, misclassifies.
    """
    pool = read_glue("sst2", "train").query("first.str.len() > 40").sample(frac=1, random_state=0)[:pool_size]
    examples, encoder = pd.concat([pool, read_glue("sst2", "dev")[:test_size]]), load(encoder_name)
    texts, labels, pool_size = list(examples["first"]), examples["label"].to_numpy(), len(pool)
    features = {
        "target": TfidfVectorizer().fit_transform(texts),
        "second": normalize(cached(encoder.sentence_vectors)(texts, encoder.n_layers)[0].astype(float)),
        "third": TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5)).fit_transform(texts),
    }

    def compute_margins(model: str, train_indices: np.ndarray) -> np.ndarray:
        """Train `model` and return a margin for each example, which is positive where the prediction is correct."""
        classifier = RidgeClassifier().fit(features[model][train_indices], labels[train_indices])
        return classifier.decision_function(features[model]) * (2 * labels - 1)

    selection_rules = {
        "adversarial": lambda train_indices: np.flatnonzero(compute_margins("target", train_indices)[:pool_size] <= 0),
        "random": lambda _: np.arange(pool_size),
        "random again": lambda _: np.arange(pool_size),
    }
    round_rows, prediction_tables = [], []
    for run, collection in itertools.product(range(run_count), selection_rules):
        initial_indices = np.random.default_rng(run).choice(pool_size, examples_per_round, replace=False)
        seed = run + run_count * (2 if collection == "random again" else 1)
        train_sets = collect_rounds(selection_rules[collection], initial_indices, examples_per_round, round_count, seed)
        for model in ("target", "second"):
            keys: dict[str, Any] = {"model": model, "collection": collection, "run": run}
            for round_index, train_indices in enumerate(train_sets):
                margins = compute_margins(model, train_indices)
                next_indices = train_sets[-1][len(train_indices) :][:examples_per_round]
                measures = {
                    "test_accuracy": np.mean(margins[pool_size:] > 0),
                    "test_margin": margins[pool_size:].mean(),
                    "next_round_accuracy": np.mean(margins[next_indices] > 0) if len(next_indices) else np.nan,
                }
                round_rows.append(keys | {"round": round_index} | measures)
            is_correct = pd.Series(margins[pool_size:] > 0, name="is_correct").rename_axis("sentence_index")
            prediction_tables.append(is_correct.reset_index().assign(**keys))
    return {
        "rounds": pd.DataFrame(round_rows),
        "predictions": pd.concat(prediction_tables, ignore_index=True),
        "test_set": pd.DataFrame({"third_model_margin": compute_margins("third", np.arange(pool_size))[pool_size:]}),
    }


@experiment("colours", item_stride=(20, 1, 1))
def score_memory_colors(item_stride: int, model_name: str = COLOUR_MODEL) -> Tables:
    """Score every colour for every `item_stride`-th item, and for "it", in each template.

    `scores` is indexed by `item` (the row in Memory Colors, or -1 for "it") and `template`, and has a column of
    log-probabilities for each colour.
    """
    model, items, templates = load(model_name), read_colours(), read_colour_results().index
    colours = sorted(set(items["colour"]))
    names = {**(items["descriptor"] + " " + items["item"]).str.strip()[::item_stride], -1: NEUTRAL_ITEM}
    prompts = [template.replace("[DESCRIPTOR] [ITEM]", name) for name in names.values() for template in templates]
    if model_name == COLOUR_MODEL:
        scores = _score_as_one_segment(model, prompts, colours)
    else:
        scores = torch.cat([chunk for _, chunk in score_gaps(model, prompts, colours)])
    index = pd.MultiIndex.from_product([list(names), range(len(templates))], names=["item", "template"])
    return {"scores": pd.DataFrame(scores.numpy(), index, colours)}


def _score_as_one_segment(model: Model, prompts: Sequence[str], words: Sequence[str]) -> torch.Tensor:
    """Return log-probabilities (prompt, word) under the published protocol, in which "[SEP]" starts no new segment."""
    rows, word_ids = model.tokenizer(list(prompts))["input_ids"], model.tokenizer.convert_tokens_to_ids(words)
    queries = [Query(tuple(row), (row.index(model.tokenizer.mask_token_id),)) for row in rows]
    scores = torch.empty(len(prompts), len(words))
    for index, log_probabilities in predictions(model, queries):
        scores[index] = log_probabilities[0, word_ids].cpu()
    return scores
