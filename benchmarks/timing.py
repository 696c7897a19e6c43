"""What the benchmarks share: fair timing, the machine's limit, and a line that says what machine this is."""

import platform
import statistics
import time

import torch
import transformers

from bertprobe.models.kernels import Kernels


def race(contenders, rounds=3):
    """Median seconds and last result by name. Contenders take turns, so that drift in the machine hits all alike."""
    seconds, results = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, run in contenders.items():
            results.pop(name, None)
            start = time.perf_counter()
            results[name] = run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}, results


@torch.no_grad()
def product_rate(precision="float32", rows=512):
    """Multiplications a second in a matrix product of the size that runs fastest."""
    inputs, weight = torch.randn(rows, 768).to(getattr(torch, precision)), torch.nn.Parameter(torch.randn(3072, 768))
    with Kernels(torch.device("cpu"), precision, 10**9).active():
        seconds, _ = race({"product": lambda: torch.nn.functional.linear(inputs, weight)}, rounds=100)
    return rows * weight.numel() / seconds["product"]


def product_limit(network, precision="float32"):
    """Tokens a second if a forward pass of this body were nothing but its weight products, at that rate."""
    tables = {id(module.weight) for module in network.modules() if isinstance(module, torch.nn.Embedding)}
    matrices = [
        p for name, p in network.named_parameters() if p.ndim == 2 and id(p) not in tables and "pool" not in name
    ]
    return product_rate(precision) / sum(matrix.numel() for matrix in matrices)


def describe_machine():
    hardware = f"{torch.get_num_threads()} threads, {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    print(f"{hardware}; torch {torch.__version__}, transformers {transformers.__version__}")
