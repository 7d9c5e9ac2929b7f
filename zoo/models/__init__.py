"""One file per architecture. A model is a body between the encoder and the head that its task needs."""
