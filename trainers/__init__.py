"""One training loop, and the sources that feed it."""
