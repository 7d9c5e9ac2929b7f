"""Recipes: named protocols of a model on a dataset, one TOML file per dataset."""
