"""Users' code that registers models, layers and datasets. It runs because they install or name it, and only then."""

import functools
import re
import sys
from collections.abc import Container
from importlib import metadata
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path

import cloudpickle

from zoo.core.errors import ZooError
from zoo.system.console import note

GROUP = "dgl_zoo.plugins"


@functools.cache
def _waiting() -> list[metadata.EntryPoint]:
    return list(metadata.entry_points(group=GROUP))


def load_installed() -> None:
    """Import each entry point once. A plugin may itself call what calls this."""
    while _waiting():
        entry = _waiting().pop()
        try:
            entry.load()
        except Exception as error:  # one broken package must not take the zoo down with it
            note(f"The installed plugin {entry.name} is left out, as it raises {type(error).__name__}: {error}")


def load_file(path: Path) -> None:
    """As a module with a name, which typed settings and dataclasses need to resolve their annotations."""
    if not path.is_file():
        raise ZooError(f"There is no plugin file {path}.")
    loader = SourceFileLoader(f"zoo_plugin_{path.stem}", str(path))
    module = sys.modules[loader.name] = module_from_spec(ModuleSpec(loader.name, loader, origin=loader.path))
    module.__file__ = loader.path
    loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)  # a worker could not import it


def check_name(kind: str, name: str, taken: Container[str]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        raise ZooError(f"A {kind}'s name has lower-case letters, digits, - and _ only; {name!r} does not.")
    if name in taken:
        raise ZooError(f"There is already a {kind} named '{name}'. Choose another name.")


def first_line(registered: object, fallback: str) -> str:
    return (registered.__doc__ or "").strip().partition("\n")[0] or fallback
