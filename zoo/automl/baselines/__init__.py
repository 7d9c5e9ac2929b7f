"""Models that are no networks. Each is fitted to arrays, and predicts from those alone."""
