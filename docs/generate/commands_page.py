"""The page of all commands, from their arguments."""

import typer

from zoo.cli.app import make_app

INTRODUCTION = """# Commands

`python -m zoo` is `zoo`, and `python -m zoo.run` is `zoo run`. Each command prints the same with `--help`.
"""


def row(parameter):
    name = ", ".join(parameter.opts + parameter.secondary_opts)
    name = name if name.startswith("-") else name.upper()
    usage = f"{name} {parameter.metavar or ''}".strip().replace("|", "\\|")
    return f"| `{usage}` | {parameter.help or ''} |"


def page():
    parts = [INTRODUCTION]
    for name, command in typer.main.get_command(make_app()).commands.items():
        table = ["| Argument | Meaning |", "|---|---|", *map(row, command.params), ""] if command.params else []
        parts += [f"## zoo {name}\n", f"{command.help}\n", *table]
    return "\n".join(parts)
