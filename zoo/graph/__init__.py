"""Graph structure, and message passing on whatever device the features are on."""

from zoo.utils.compat import require_dgl

require_dgl()  # before any work, though DGL itself is imported on use
