"""Recorded results, ranked per dataset and protocol. This imports no PyTorch."""
