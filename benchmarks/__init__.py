"""Benchmarks (`python -m benchmarks`) and the load script (`python -m benchmarks.load`)."""
