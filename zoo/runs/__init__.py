"""Fitting one model, and the folders and results of runs."""
