"""Mining the Reddit text, and ranking affixes against a batched Transformers masked-LM loop."""

import argparse
import time

import torch
import transformers
from timing import describe_machine, product_limit, race

import bertprobe as bp
from bertprobe.data.hofmann import read_lists
from bertprobe.data.reddit import read_reddit
from bertprobe.methods.affix_ranking import affix_scores, gap_examples, gold, reciprocal_ranks
from bertprobe.methods.derivation import Lexicon
from bertprobe.methods.mining import mine
from bertprobe.training.masked_words import MaskedWords

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=320)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

describe_machine()
start = time.perf_counter()
lexicon = Lexicon(*read_lists())
mined = mine(lexicon, read_reddit())
print(f"Reading and mining: {time.perf_counter() - start:.1f} s, {mined['word'].nunique():,} derivatives")

NAME = "google-bert/bert-base-uncased"
model, plain = bp.load(NAME), transformers.AutoModelForMaskedLM.from_pretrained(NAME)
table = mined[mined["shape"] == "S"].sample(options.rows, random_state=options.seed)
network, tokenizer = MaskedWords(model), model.plain_tokenizer


@torch.inference_mode()
def loop():
    texts = [f"{row.left} {row.base} [MASK] {row.right}" for row in table.itertuples()]
    suffixes, scores = model.tokenizer.convert_tokens_to_ids([f"##{suffix}" for suffix in lexicon.suffixes]), []
    for at in range(0, len(texts), 32):
        inputs = model.tokenizer(texts[at : at + 32], padding=True, return_tensors="pt")
        scores.append(plain(**inputs).logits[inputs["input_ids"] == model.tokenizer.mask_token_id][:, suffixes])
    return torch.cat(scores).numpy()


def ours(precision):
    return affix_scores(network, tokenizer, lexicon, "S", gap_examples(tokenizer, table), precision)


seconds, scores = race(
    {"loop": loop, "float32": lambda: ours("float32"), "bfloat16": lambda: ours("bfloat16")}, rounds=2
)
ranks = {name: reciprocal_ranks(each, gold(lexicon, table)) for name, each in scores.items()}
tokens = sum(example.length for example in gap_examples(tokenizer, table))
for name, taken in seconds.items():
    share = tokens / taken / product_limit(plain.base_model, "float32" if name == "loop" else name)
    same = (scores[name].argsort(1) == scores["loop"].argsort(1)).all(1).mean()
    agreement = f"the same order of all suffixes for {same:.1%}, MRR {ranks[name].mean():.3f}"
    print(f"{name}: {len(table) / taken:.0f} sentences/s, {seconds['loop'] / taken:.1f}x, {share:.0%} of the limit")
    print(f"  {agreement}")
