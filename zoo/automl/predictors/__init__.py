"""Baselines and ensembles as fitted models, and what any model needs to predict custom data."""
