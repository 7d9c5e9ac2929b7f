"""A hash of a user's code, so that the results of one version of it are never taken for another's."""

import dis
import hashlib
import inspect
import site
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

LIBRARY_FOLDERS = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
# A loss or a metric may be one of these libraries' own. It is then known by its name and its settings.
LIBRARIES = {"zoo", "torch", "torchmetrics", "sklearn", "functools", "builtins"}


def code_digest(*definitions: Any) -> str:
    """Hash classes and functions, with the user's other classes, functions and constants that they use.

    It reads the bytecode that runs. So it works in a notebook too, and a comment or a change elsewhere in the file
    leaves it as it is. Libraries are left out, but for the packages that the `definitions` themselves are in.
    """
    reader = _Reader({_package_of(definition) for definition in definitions} - LIBRARIES)
    words = (word for definition in definitions for word in reader.words(definition))
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:32]


def _package_of(definition: Any) -> str:
    module = definition.__name__ if isinstance(definition, ModuleType) else getattr(definition, "__module__", None)
    return (module or "").partition(".")[0]


class _Reader:
    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: set[int] = set()

    def words(self, value: Any, attributes: tuple[str, ...] = ()) -> Iterator[str]:
        """Describe a value. Of a module, only the `attributes` that the code in hand names are described."""
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            yield repr(value)
        elif isinstance(value, frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, tuple | list | dict):
            for item in value.items() if isinstance(value, dict) else value:
                yield from self.words(item) if self._is_new(item) else ()
        elif isinstance(value, CodeType):
            yield from (value.co_code.hex(), *value.co_names)
            yield from self.words(value.co_consts)
        elif isinstance(value, property):
            yield from self.words((value.fget, value.fset))
        elif isinstance(value, ModuleType) and self._is_users(value):
            yield from self.words([vars(value)[name] for name in attributes if name in vars(value)])
        elif isinstance(value, type | FunctionType) and self._is_users(value) and id(value) not in self._seen:
            self._seen.add(id(value))
            yield from self._of_class(value) if isinstance(value, type) else self._of_function(value)
        elif isinstance(value, type | FunctionType):
            yield value.__qualname__
        elif hasattr(type(value), "tolist"):  # a tensor or an array
            yield repr(value.tolist())
        elif callable(value) and id(value) not in self._seen:
            self._seen.add(id(value))
            yield from self._of_callable(value)

    def _of_callable(self, value: Any) -> Iterator[str]:
        """Describe a decorated or a partial function, a bound method, or an object such as a loss with its settings."""
        yield from self.words(
            [getattr(value, name, None) for name in ("__wrapped__", "func", "args", "keywords", "__func__")]
        )
        owner = getattr(value, "__self__", value)
        yield getattr(value, "__name__", type(value).__qualname__)
        if not isinstance(owner, ModuleType):
            methods = [member for member in vars(type(owner)).values() if isinstance(member, FunctionType)]
            changed = {
                name for method in methods if method.__name__ != "__init__" for name in _changed_in(method.__code__)
            }
            changed |= {"training", *getattr(owner, "_defaults", ())}  # the latter are the sums of torchmetrics
            state = getattr(owner, "__dict__", {})
            kept = {key: state[key] for key in state if key not in changed and (key[0] != "_" or key == "_buffers")}
            yield from self.words((type(owner), kept))

    def _is_new(self, item: Any) -> bool:
        """Tell a list or a dictionary that is met for the first time, as one may hold itself."""
        if not isinstance(item, list | dict):
            return True
        is_new = id(item) not in self._seen
        self._seen.add(id(item))
        return is_new

    def _of_class(self, definition: type) -> Iterator[str]:
        yield from self.words(definition.__bases__)
        for name, member in vars(definition).items():
            is_bookkeeping = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
            if not is_bookkeeping:
                yield name
                yield from self.words(member)

    def _of_function(self, function: FunctionType) -> Iterator[str]:
        yield from self.words((function.__code__, function.__defaults__, function.__kwdefaults__))
        yield from self.words(getattr(function, "__wrapped__", None))
        names = tuple(_names_in(function.__code__))
        used = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
        changed = set(_changed_in(function.__code__))
        for name, value in (*used, *inspect.getclosurevars(function).nonlocals.items()):
            if name not in changed or isinstance(value, ModuleType):
                yield from self.words(value, names)

    def _is_users(self, definition: Any) -> bool:
        package = _package_of(definition)
        if package in self._packages:
            return True
        file = getattr(inspect.getmodule(definition), "__file__", None)
        return package != "zoo" and file is not None and not file.startswith(LIBRARY_FOLDERS)


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the global names and attributes that some code uses, that of its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _changed_in(code: CodeType) -> Iterator[str]:
    """Yield the names that some code assigns or adds to. Such a value is its log or its counter, and no setting."""
    steps = list(dis.get_instructions(code))
    for step, following, third in zip(steps, steps[1:], steps[2:], strict=False):
        is_assigned = step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        is_added_to = following.argval in ("append", "extend", "add", "update") or third.opname in (
            "COPY",
            "STORE_SUBSCR",
        )
        if isinstance(step.argval, str) and (is_assigned or (step.opname.startswith("LOAD") and is_added_to)):
            yield step.argval
