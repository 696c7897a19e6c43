"""Training: one loop, the networks that it trains, and the examples that they learn from."""
