"""Tuned kernels, each beside the plain formula that it computes."""
