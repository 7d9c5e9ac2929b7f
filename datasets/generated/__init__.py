"""Datasets that are generated from a seed."""
