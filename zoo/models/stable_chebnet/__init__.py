"""Stable-ChebNet."""
