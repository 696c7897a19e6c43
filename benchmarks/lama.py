"""LAMA on a sample of T-REx, against Transformers' batched fill-mask pipeline."""

import argparse

import transformers
from timing import describe_machine, product_limit, race

import bertprobe as bp
from bertprobe.data.lama import read_trex, read_vocabulary
from bertprobe.methods.facts import ask, cloze

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--facts", type=int, default=1_500)
parser.add_argument("--rounds", type=int, default=2)
options = parser.parse_args()

describe_machine()
NAME = "google-bert/bert-base-cased"
model, pipeline = bp.load(NAME), transformers.pipeline("fill-mask", NAME)
facts, vocabulary = read_trex().sample(options.facts, random_state=0).sort_index(), read_vocabulary()
known = set(vocabulary)


def piped():
    # Its `targets` option tokenizes the whole vocabulary on each call, so filtering afterwards is the faster way.
    found = pipeline(cloze(facts), batch_size=32, top_k=10)
    return [next((each["token_str"] for each in best if each["token_str"] in known), None) for best in found]


contenders = {"pipeline": piped, "bertprobe": lambda: list(ask(model, facts, vocabulary)["guess"])}
seconds, guesses = race(contenders, options.rounds)
for name, taken in seconds.items():
    print(f"{name}: {len(facts) / taken:.0f} facts/s, {seconds['pipeline'] / taken:.1f}x")
tokens = sum(map(len, model.tokenizer(list(set(cloze(facts))))["input_ids"]))
print(f"{tokens / seconds['bertprobe'] / product_limit(model.network.base_model):.0%} of the limit")
pairs = [pair for pair in zip(*guesses.values(), strict=True) if pair[0] is not None]
print(f"The same answer for {sum(theirs == ours for theirs, ours in pairs)} of {len(pairs)} facts")
