"""Data that users bring: reading it, splitting it and encoding it."""
