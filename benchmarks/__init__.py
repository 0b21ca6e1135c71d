"""Benchmarks. `python -m benchmarks` runs them all, ours and the peers' side by side."""
