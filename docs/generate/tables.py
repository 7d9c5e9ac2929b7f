"""The tables inside written pages. Each stands between ``<!-- generated: NAME ARGUMENTS -->`` and ``<!-- end -->``."""

import re

from docs.generate import settings_page
from zoo.models.registry import list_models, model_entry
from zoo.report.boards import make_boards, published_scores, shipped_results
from zoo.report.suites import suite_tables
from zoo.runs.predictors.sources import list_pretrained, pretrained_card

MARKED = re.compile(r"(<!-- generated: (\w+) ?(.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
FAMILIES = {"s2gnn": "s2gnn", "flode": "flode", "mpnn": "message-passing", "gps": "gps"}
FAMILIES |= {"stable_chebnet": "stable-chebnet", "dir_gnn": "dir-gnn"}


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def score(mean, deviation):
    return f"{mean:.3f}" if deviation is None else f"{mean:.3f} ± {deviation:.3f}"


def family_of(name):
    return FAMILIES[model_entry(name).body.split(".")[2]]


def members(family):
    return [
        name for name in list_models() if isinstance(model_entry(name).body, str) and family in ("", family_of(name))
    ]


def models(family):
    def row(name):
        entry = model_entry(name)
        options = entry.parse({})
        title = f"`{name}`" if family else f"[`{name}`](models/{family_of(name)}.md)"
        return title, entry.about, options.direction, ", ".join(options.modes()), f"`{entry.quick_start}`"

    return markdown(["Model", "What it is", "Edges by default", "Modes", "Quick start"], map(row, members(family)))


def checkpoints(family):
    cards = {name: pretrained_card(name) for name in list_pretrained()}
    rows = [
        (f"`{name}`", f"{card['test']:.3f} {card['metric']}", card["data"], card["transfers"])
        for name, card in cards.items()
        if card["model"] in members(family)
    ]
    return markdown(["Checkpoint", "Test score", "Data", "What transfers"], rows)


def scores(family):
    """List the recipes that have a published score or weights, and those that aim at a paper's result."""
    shipped = {(card["model"], card["dataset"], card["recipe"]) for card in map(pretrained_card, list_pretrained())}
    published, rows = {(entry.dataset, entry.model, entry.recipe): entry for entry in published_scores()}, []
    for board in make_boards([result for result in shipped_results() if not result.suite], []):
        for row in (row for row in board.rows if row.model in members(family) and row.runs and not row.modified):
            is_aimed = row.recipe in ("fast", "fast-30k", "paper", "polynomial", "structure")
            if row.published_mean or is_aimed or (row.model, board.dataset, row.recipe) in shipped:
                entry = published.get((board.dataset, row.model, row.recipe))
                entry = entry or published.get((board.dataset, row.model, "paper")) if is_aimed else entry
                beside = score(entry.mean, entry.std) if entry else ""
                ours = score(row.mean, row.std)
                rows.append(
                    (f"{board.title}, {board.metric}", f"`{row.model}`, `{row.recipe}`", ours, str(row.runs), beside)
                )
    return markdown(["Benchmark", "Model and recipe", "Ours", "Runs", "Published"], rows)


def ranks(family):
    tables = list(suite_tables(shipped_results()))
    found = [{row.model: row.mean_rank for row in table.rows if row.mean_rank} for table in tables]
    rows = [
        (f"`{name}`", *(f"{own[name]:.1f} of {len(own)}" if name in own else "" for own in found))
        for name in members(family)
        if any(name in own for own in found)
    ]
    return markdown(["Mean rank at equal parameters", *(table.title for table in tables)], rows)


TABLES = {
    "models": models,
    "checkpoints": checkpoints,
    "scores": scores,
    "ranks": ranks,
    "settings": settings_page.table,
}


def filled(text):
    return MARKED.sub(lambda found: f"{found[1]}\n{TABLES[found[2]](found[3])}\n\n{found[4]}", text)
