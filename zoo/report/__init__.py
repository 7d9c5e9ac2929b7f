"""Results as text, Markdown, CSV, LaTeX and HTML; leaderboards; plots."""
