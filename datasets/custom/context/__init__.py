"""Data whose rows must not see all of their graph: links, labelled edges, and nodes that have a time."""
