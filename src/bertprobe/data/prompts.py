"""Tasks that a language model takes as plain text: LAMBADA, GPT-3's arithmetic and word puzzles, and Memory Colors."""

import pandas as pd

from bertprobe.data.sources import fetch, listed, read_lines


def read_lambada() -> pd.DataFrame:
    """Each passage as a `context` and its last word, the `completion`, which keeps its leading space."""
    parts = read_lines("lambada/lambada_test.jsonl")["text"].str.rpartition(" ")
    return pd.DataFrame({"context": parts[0], "completion": " " + parts[2]})


def read_puzzles(task: str) -> pd.DataFrame:
    """One of GPT-3's own tasks, such as "two_digit_addition". A `context` starts with its line breaks."""
    (name,) = listed(f"gpt3-synthetic/{task}.jsonl*")
    return read_lines(name).drop_duplicates("context", ignore_index=True)


def read_colours() -> pd.DataFrame:
    """Memory Colors: an `item`, the `descriptor` that goes before it, if any, and its usual `colour`."""
    return read_lines("memory-colors/memory_colors.jsonl").rename(columns={"label": "colour"})[
        ["descriptor", "item", "colour"]
    ]


def read_colour_results() -> pd.DataFrame:
    """The published accuracy in percent, with a row for each template and a column for each model."""
    results = pd.read_csv(fetch("memory-colors/results.csv"))
    return 100 * results.pivot_table("accuracy", "question_template", "model", sort=False)
