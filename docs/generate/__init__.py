"""Writes the pages of the manual that come from the code and from the records."""
