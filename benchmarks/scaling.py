"""How `contextuality` grows with the text, and how long the command takes to start. Each run is a new process."""

import statistics
import subprocess
import sys
import time

MEASURE = """
import random, resource, sys, time
import bertprobe as bp
from bertprobe.data.sts import read_sts

model = bp.load("google-bert/bert-base-cased", device="cpu")
sentences = random.Random(0).sample(list(dict.fromkeys(read_sts())), int(sys.argv[1]))
start = time.perf_counter()
bp.contextuality(model, sentences)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"contextuality, {len(sentences):,} sentences: {time.perf_counter() - start:.1f} s, peak memory {peak:.2f} GB")
"""

for label, arguments in {
    "import bertprobe": ["-c", "import bertprobe"],
    "--help": ["-m", "bertprobe", "--help"],
}.items():
    times = []
    for _ in range(9):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    print(f"{label}: {statistics.median(times):.3f} s")

for size in (1_000, 10_000):
    subprocess.run([sys.executable, "-c", MEASURE, str(size)], check=True)
