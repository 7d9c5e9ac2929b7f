"""Errors, settings, files, caches, downloads, devices, worker processes and the terminal."""
