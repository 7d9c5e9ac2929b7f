"""Errors, settings, folders, caches and the DGL import: what every other part stands on."""
