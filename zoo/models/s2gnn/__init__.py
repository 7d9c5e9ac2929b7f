"""Spatio-spectral GNNs. Read model.py first, then filter.py and eigenvalues.py."""
