"""A chapter's wall time and peak memory, cold and then with a warm cache. Models and data must be downloaded."""

import argparse
import sys
import tempfile
import time
from contextlib import suppress

import psutil

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("chapter")
parser.add_argument("--scale", default="standard")
parser.add_argument("--results", default="compute", help="as in `bertprobe run`")
parser.add_argument("--out", help="keep the cold run's files in this folder")
options = parser.parse_args()


def measure(label, *arguments):
    command = [sys.executable, "-m", "bertprobe", "run", options.chapter, "--scale", options.scale]
    command += ["--results", options.results, *arguments]
    start, peak, process = time.perf_counter(), (0, 0), psutil.Popen(command)
    while process.poll() is None:
        with suppress(psutil.Error):
            used = sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
            peak = max(peak, (used, time.perf_counter() - start))
        time.sleep(0.2)
    if process.returncode:
        sys.exit(process.returncode)
    memory = f"peak memory {peak[0] / 1e9:.1f} GB, after {peak[1]:.0f} s"
    print(f"{options.chapter}, {label}: {time.perf_counter() - start:.0f} s, {memory}", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    measure("cold", "--fresh", "--out", options.out or scratch)
    measure("warm", "--out", scratch)
