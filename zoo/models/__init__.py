"""The registry, and a folder for each family. Its options.py imports no PyTorch, so listing stays fast."""
