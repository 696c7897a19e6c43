"""The host's time per token: a 12-layer BERT of hidden size 16, whose matrix products cost almost nothing."""

import argparse
import random
import tempfile

import transformers
from timing import describe_machine, race

import bertprobe as bp
from bertprobe.data.sts import read_sts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sentences", type=int, default=20_000)
parser.add_argument("--device", default="cpu")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
config = transformers.BertConfig(vocab_size=len(tokenizer), hidden_size=16, num_attention_heads=1, intermediate_size=64)
with tempfile.TemporaryDirectory() as directory:
    tokenizer.save_pretrained(directory), transformers.BertForMaskedLM(config).save_pretrained(directory)
    model = bp.load(directory, device=options.device)

describe_machine()
sentences = random.Random(0).sample(list(dict.fromkeys(read_sts())), options.sentences)
token_count = sum(map(len, tokenizer(sentences)["input_ids"]))
contenders = {
    "sentence_vectors": lambda: model.sentence_vectors(sentences),
    "word_vectors": lambda: model.word_vectors(sentences),
    "the tokenizer alone": lambda: model.plain_tokenizer.encode_batch_fast(sentences),
}
for name, seconds in race(contenders, options.rounds)[0].items():
    print(f"{name}: {seconds:.2f} s, {1e6 * seconds / token_count:.2f} µs per token")
