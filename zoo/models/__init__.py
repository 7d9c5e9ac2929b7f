"""Models: an encoder, a body and a head. The task picks the encoder and the head."""
