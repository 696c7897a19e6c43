"""Running a model: loading, word alignment, batching, kernels, scoring and the cache."""
