"""Adversarial benchmarks and Memory Colors."""
