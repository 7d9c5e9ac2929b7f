"""Errors, typed settings and the imports of DGL and of lazy names."""
