"""Fractional Laplacian ODEs. Read model.py first, then ode.py."""
