"""python -m tests.released.interface adds today's public names, arguments, flags and settings to interface.txt."""

import inspect
import re
from pathlib import Path

import typer

import zoo
from zoo.cli.app import make_app
from zoo.datasets.catalog import OWN_DATA, data_options
from zoo.registry import model_entry
from zoo.trainers.options import TrainOptions

LISTED = Path(__file__).with_name("interface.txt")


def without_modules(text):
    """Where a class is defined is no part of the promise."""
    return re.sub(r"(?<=<class ')[\w.]+\.", "", text)


def arguments(name, function):
    """A line for each, with its place if it may be given by position."""
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = f"{place}:" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield without_modules(f"{name}({where}{parameter.name}{default})")


def interface():
    for module in (zoo, zoo.nn, zoo.spectral):
        for name in module.__all__:
            member, full = getattr(module, name), f"{module.__name__}.{name}"
            is_plain = inspect.ismodule(member) or name in ("ZooError", "PreparedGraph") or name.endswith("Options")
            is_plain |= name == "BatchNorm"  # its arguments are PyTorch's, and vary with its version
            yield from [full] if is_plain else arguments(full, member)
    for name, command in typer.main.get_command(make_app()).commands.items():
        yield from (f"zoo {name} {flag}" for parameter in command.params for flag in parameter.opts)
    yield from (f"model {name}" for name in zoo.list_models())
    yield from (f"dataset {name}" for name in zoo.list_datasets())
    yield from (f"pretrained {name}" for name in zoo.list_pretrained())
    yield from (f"model.{key}" for name in zoo.list_models() for key in model_entry(name).options.model_fields)
    yield from (f"data.{key}" for name in (*zoo.list_datasets(), OWN_DATA) for key in data_options(name).model_fields)
    yield from (f"train.{key}" for key in TrainOptions.model_fields)


def listed():
    return set(without_modules(LISTED.read_text(encoding="utf-8")).splitlines())


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in sorted(listed() | set(interface()))), encoding="utf-8")
