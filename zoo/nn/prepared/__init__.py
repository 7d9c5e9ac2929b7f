"""Graphs as layers read them: whole, batched, sampled or in chunks."""
