"""The manual as a Sphinx site. Its pages are plain Markdown, and its navigation is that of index.md."""

import re
from pathlib import Path

project = "dgl-zoo"
extensions = ["myst_parser"]
exclude_patterns = ["_build", "examples", "generate"]
myst_heading_anchors = 3
html_theme, html_title = "furo", "dgl-zoo"
html_show_copyright = False
smartquotes = False  # they would turn the two hyphens of a flag into a dash
html_static_path, html_css_files = ["static"], ["tables.css"]


def with_navigation(index):
    """Add a hidden table of contents for each section, with the pages that its list names."""
    for caption, text in re.findall(r"^## (.+)\n((?:(?!## ).*\n)+)", index, re.MULTILINE):
        pages = "\n".join(re.findall(r"^- \[.+?\]\((.+?)\.md\)", text, re.MULTILINE))
        index += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    return index


def read_source(app, name, source):
    if name == "index":
        source[0] = with_navigation(source[0])
    if name == "upgrading":
        source[0] = (Path(__file__).parents[1] / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")


def setup(app):
    app.connect("source-read", read_source)
