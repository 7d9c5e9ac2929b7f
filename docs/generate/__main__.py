"""python -m docs.generate brings the generated pages and tables up to date."""

from docs.generate.pages import DOCS, PAGES, current_text

for name in PAGES:
    (DOCS / name).write_text(current_text(name), encoding="utf-8")
