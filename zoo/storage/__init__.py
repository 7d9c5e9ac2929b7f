"""Folders, atomic writes, caches, files of tensors, and the versions of the stored formats."""
