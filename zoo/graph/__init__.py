"""Graph structure, and message passing on whatever device the features are on."""
