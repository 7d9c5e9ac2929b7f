"""The ``zoo`` command."""

import functools
import gc
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any

import typer

import zoo
from zoo.cli import checkpoints, compare, listing, machine, reproduce, training
from zoo.utils.console import printable
from zoo.utils.errors import ZooError, plain_faults
from zoo.utils.memory import YOUNG_OBJECTS, keep_freed_memory

ONCE = ("--model", "--dataset", "--smiles", "--predictions")
COMMANDS: dict[str, Callable[..., None]] = {
    "run": training.run,
    "reproduce": reproduce.reproduce,
    "compare": compare.compare,
    "eval": checkpoints.evaluate,
    "predict": checkpoints.predict,
    "explain": checkpoints.explain,
    "export": checkpoints.export,
    "sweep": training.sweep,
    "plot": checkpoints.plot,
    "card": checkpoints.card,
    "leaderboard": listing.leaderboard,
    "prepare": training.prepare,
    "cache": machine.cache,
    "list": listing.list_things,
    "doctor": machine.doctor,
    "install-dgl": machine.install_dgl,
}


def _without_traceback(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**values: Any) -> None:
        try:
            with plain_faults():
                command(**values)
        except ZooError as error:
            print("Error:", "\n".join(map(printable, error.lines())), file=sys.stderr)
            raise typer.Exit(2) from None
        except KeyboardInterrupt as stop:
            print(str(stop) or "Stopped.", file=sys.stderr)
            raise typer.Exit(getattr(stop, "exit_code", 130)) from None

    return guarded


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dgl-zoo {zoo.__version__}")
        raise typer.Exit


def _about(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A model zoo for long-range graph learning. Try: zoo run --model s2gcn"""


def make_app() -> typer.Typer:
    app = typer.Typer(
        callback=_about,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name, command in COMMANDS.items():
        app.command(name)(_without_traceback(command))
    return app


def _refuse_repeats(arguments: Sequence[str]) -> None:
    """Refuse a flag that is given twice, as its last value would silently win."""
    words = [
        word for argument in arguments for word in (argument.split("=", 1) if argument[:2] == "--" else [argument])
    ]
    for flag in ONCE:
        if len(values := list(dict.fromkeys(value for word, value in pairwise(words) if word == flag))) > 1:
            print(
                printable(f"Error: {flag} is given twice, as {values[0]} and as {values[1]}. Give it once."),
                file=sys.stderr,
            )
            sys.exit(2)


def main(arguments: Sequence[str] | None = None) -> None:
    keep_freed_memory()
    gc.set_threshold(YOUNG_OBJECTS)
    _refuse_repeats(sys.argv[1:] if arguments is None else arguments)
    make_app()(arguments, prog_name="zoo")
