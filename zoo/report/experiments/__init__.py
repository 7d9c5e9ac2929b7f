"""The experiments of both papers: what ``zoo reproduce`` runs, and what the page on the papers reports."""
