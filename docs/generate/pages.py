"""Every page that is generated, whole or in part."""

from pathlib import Path

from docs.generate import commands_page, papers_page, python_page, settings_page, tables
from zoo.report.boards import main_results, make_boards, shipped_results
from zoo.report.suites import suite_tables
from zoo.report.tables import as_markdown

DOCS = Path(__file__).parents[1]


def leaderboard():
    shipped = shipped_results()
    main = main_results([result for result in shipped if not result.suite], [])
    return as_markdown(make_boards(main, []), list(suite_tables(shipped)))


WHOLE = {
    "commands.md": commands_page.page,
    "leaderboard.md": leaderboard,
    "papers.md": papers_page.page,
    "python.md": python_page.page,
    "settings.md": settings_page.page,
}
PAGES = [*WHOLE, "models.md", *(f"models/{path.name}" for path in sorted(DOCS.glob("models/*.md")))]


def current_text(name):
    return WHOLE[name]() if name in WHOLE else tables.filled((DOCS / name).read_text(encoding="utf-8"))
