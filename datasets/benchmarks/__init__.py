"""Readers of published benchmarks, and their downloads."""
