"""Every public call, on one sentence and on many, for any model. The text is MNLI's, on which nothing was tuned."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import describe_machine, product_limit, race

import bertprobe as bp
from bertprobe.data.glue import read_glue

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
parser.add_argument("--sentences", type=int, default=1_500)
parser.add_argument("--rows", type=int, default=500_000, help="in the large file")
options = parser.parse_args()

describe_machine()
model = bp.load(options.model, device="cpu")
table = read_glue("mnli", "dev").drop_duplicates("second").rename(columns={"second": "text"})[["text", "label"]]
many, limit = table.sample(options.sentences, random_state=0), 0
tokens = sum(len(each.tokens) for each in model.encode(many["text"]))
model_calls = {
    "word_vectors": model.word_vectors,
    "sentence_vectors": model.sentence_vectors,
    "fill": lambda texts: model.fill([f"{text.rpartition(' ')[0]} [MASK]" for text in texts]),
    "attention": model.attention,
    "contextuality": lambda texts: bp.contextuality(model, texts, min_count=2),
}
found = {}
for name, call in model_calls.items():
    small, _ = race({name: lambda call=call: call(["He sat by the dog by the river"])})
    large, result = race({name: lambda call=call: call(list(many["text"]))}, rounds=1)
    found |= result
    limit = max(limit, product_limit(model.network.base_model))  # one reading can fall in a slow spell
    rate = f"{tokens / large[name]:,.0f} tokens/s, {tokens / large[name] / limit:.0%} of the limit"
    print(f"{name}: one sentence {small[name]:.2f} s; {len(many):,} in {large[name]:.1f} s, {rate}")

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "large.csv")
    pd.concat([table] * (options.rows // len(table) + 1))[: options.rows].to_csv(file, index=False)
    others = {
        "load, warm": lambda: bp.load(options.model, device="cpu"),
        f"probe, {len(many):,} items": lambda: bp.probe(found["sentence_vectors"], many["label"]),
        f"read_sentences, {options.rows:,} rows": lambda: bp.read_sentences(file),
        f"read_labelled, {options.rows:,} rows": lambda: bp.read_labelled(file),
        "bertprobe list": lambda: subprocess.check_output([sys.executable, "-m", "bertprobe", "list"]),
    }
    for name, taken in race(others, rounds=1)[0].items():
        print(f"{name}: {taken:.1f} s")
