"""The command line: one small module per command. A command imports PyTorch only once its arguments are checked."""
