"""Many models under one protocol, and the best of them as a model to predict with."""
