"""Fitted models: predicting and scoring with them, and their files."""
