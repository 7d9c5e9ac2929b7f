"""Loading and hashing users' code. A plugin runs only because the user has installed or named it."""

import functools
import inspect
import io
import re
import site
import sys
import sysconfig
import textwrap
import tokenize
from argparse import Namespace
from collections.abc import Container
from dataclasses import is_dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import joblib

from zoo.utils.console import note
from zoo.utils.errors import ZooError

GROUP = "dgl_zoo.plugins"
LIBRARY_FOLDERS = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))

# A loss or a metric may be one of these libraries' own. It then counts by its name and its settings.
LIBRARIES = {"zoo", "torch", "torchmetrics", "sklearn", "functools", "builtins"}
# The attributes in which decorators, partial functions, methods and properties hold other code.
WRAPPED = ("__wrapped__", "func", "args", "keywords", "__func__", "__self__", "fget")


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
    """Import a plugin file. It gets a module name, which pydantic and dataclasses need to resolve annotations."""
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


def code_digest(*definitions: Any) -> str:
    """Hash a user's classes, functions and callable objects, so that two versions never share a run's folder.

    The hash covers their source text without comments, the user's own definitions and values that it names, and an
    object's public attributes. A library's code counts by its name alone.
    """
    packages = {_package_of(definition) for definition in definitions} - LIBRARIES
    return joblib.hash(_describe(definitions, packages, {}))


def _describe(value: Any, packages: set[str], seen: dict[int, Any]) -> Any:
    """Turn a value into plain data. `packages` count as the user's although they are installed."""
    if value is None or isinstance(value, int | float | complex | str | bytes | Path):
        return repr(value)
    if hasattr(type(value), "tolist"):  # a tensor or an array
        return repr(value.tolist())
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    is_definition = isinstance(value, type | FunctionType | ModuleType)
    if id(value) in seen or (is_definition and not _is_users(value, packages)):
        return getattr(value, "__name__", None)
    seen[id(value)] = value  # the reference keeps its id from being used again
    return [_describe(part, packages, seen) for part in _parts_of(value)]


def _parts_of(value: Any) -> list[Any]:
    """List what decides how a container, a definition or an object behaves."""
    if isinstance(value, tuple | list | dict):
        return list(value.items() if isinstance(value, dict) else value)
    if isinstance(value, FunctionType):
        return _parts_of_function(value)
    if isinstance(value, type | ModuleType):
        members = [pair for pair in vars(value).items() if pair[0][:2] != "__" or isinstance(pair[1], FunctionType)]
        return [getattr(value, "__bases__", None), *members]
    wrapped = [getattr(value, name) for name in WRAPPED if name in dir(value)]
    if not callable(value):
        return [*wrapped, repr(value) if is_dataclass(value) or isinstance(value, Namespace) else None]
    skipped = {"training", *getattr(value, "_defaults", ())}  # a module's mode, and the running sums of torchmetrics
    attributes = getattr(value, "__dict__", {}).items()
    settings = [pair for pair in attributes if pair[0] not in skipped and (pair[0][0] != "_" or pair[0] == "_buffers")]
    return [type(value), getattr(value, "__name__", None), *wrapped, *settings]


def _parts_of_function(function: FunctionType) -> list[Any]:
    try:
        source = inspect.getsource(function.__code__)
    except OSError:  # typed at a prompt; this hash differs between processes, so no other version is taken for it
        source = f"{hash(function.__code__)} {' '.join(function.__code__.co_names)}"
    tokens = tokenize.generate_tokens(io.StringIO(textwrap.dedent(source)).readline)
    words = [token.string for token in tokens if token.type not in (tokenize.COMMENT, tokenize.NL)]
    named = {word: function.__globals__[word] for word in words if word in function.__globals__}
    closure = inspect.getclosurevars(function).nonlocals
    return [" ".join(words), function.__defaults__, function.__kwdefaults__, named, closure]


def _package_of(definition: Any) -> str:
    module = definition.__name__ if isinstance(definition, ModuleType) else getattr(definition, "__module__", None)
    return (module or "").partition(".")[0]


def _is_users(definition: Any, packages: set[str]) -> bool:
    file, package = getattr(inspect.getmodule(definition), "__file__", None), _package_of(definition)
    return package in packages or (package != "zoo" and file is not None and not file.startswith(LIBRARY_FOLDERS))
