"""All that touches the disk: folders, atomic writes, caches, tables and format versions."""
