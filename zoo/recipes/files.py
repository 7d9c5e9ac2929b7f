"""Finding and reading recipes. This imports no PyTorch."""

import functools
import math
import tomllib
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from zoo.datasets.catalog import OGB_MOLECULES
from zoo.utils.errors import ZooError, unknown
from zoo.utils.formats import FORMATS, migrate
from zoo.utils.options import Count, Natural, Options

GROUPS = ("model", "data", "train")
FOLDER = Path(__file__).parent
# A file is named after its dataset, unless several share it.
SHARED_FILES = {
    "distance": ("distance-tree", "distance-dag"),
    "molecule-sets": ("moleculeace", *(f"ogbg-mol{name}" for name in OGB_MOLECULES)),
}

# The defaults of `Recipe.spectrum_for`, chosen on the validation scores of real graphs.
NODES_PER_EIGENPAIR, FEWEST_EIGENPAIRS, MOST_EIGENPAIRS, PRECISE_NODES = 8, 32, 128, 20_000

Numbers = Annotated[tuple[Annotated[Natural, Field(lt=2**63)], ...], Field(min_length=1)]


class Stage(Options):
    """The settings in which one stage differs from its recipe."""

    model: dict[str, Any] = Field(default_factory=dict)
    data: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)


class Recipe(Stage):
    name: str | None = None
    about: str = ""
    heading: str | None = None
    """What the leaderboard calls its data settings."""
    ablation: bool = False
    """It takes a part out of a model, so the leaderboard does not rank it."""
    models: tuple[str, ...] = ()
    """The models that it is for; none means any model that has no recipe of this name."""
    dataset: str | None = None
    splits: Numbers | Literal["all"] = "all"
    seeds: Numbers = (0,)
    trials: Count | None = None
    """The size of the search that found the settings."""
    stages: tuple[Stage, ...] = ()
    """They run in turn, each from the weights of the one before. A recipe without any is one stage."""
    after: str | None = None
    """A shipped recipe whose stages come first, unless ``train.init_from`` names their result."""
    note: str | None = None
    """How its training data or its model differs from the benchmark's or the paper's, for the leaderboard."""
    fits_spectrum: bool = False
    """On one graph, the spectrum's settings follow its size, as `spectrum_for` says."""

    def spectrum_for(self, nodes: int, given: Collection[str]) -> dict[str, Any]:
        """Return the spectrum's defaults for a graph of so many `nodes`, or none if a band of its own is `given`."""
        if not self.fits_spectrum or {"band", "cutoff", "rescale"} & set(given):
            return {}
        k = min(max(2 ** round(math.log2(nodes / NODES_PER_EIGENPAIR)), FEWEST_EIGENPAIRS), MOST_EIGENPAIRS)
        fitted = {"k": k, "regularisation": 0.1, "rescale": "band", "gain": max(1, round(math.sqrt(nodes / k)))}
        return fitted | ({"tolerance": 1e-3} if nodes > PRECISE_NODES else {})

    def each_stage(self) -> list["Recipe"]:
        """Return a recipe of one stage for each of its own stages."""
        return [
            self.model_copy(update={group: getattr(self, group) | getattr(stage, group) for group in GROUPS})
            for stage in self.stages or [Stage()]
        ]


@functools.cache
def _read_file(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def shipped_recipes(dataset: str | None = None) -> Iterator[Recipe]:
    """Yield the recipes. Each lays its own values over those of the ``[shared.NAME]`` tables that it ``uses``.

    In a file of several datasets, ``[only.DATASET.NAME]`` changes such a table for one of them.
    """
    for path in sorted(FOLDER.glob("*.toml")):
        served = [name for name in SHARED_FILES.get(path.stem, [path.stem]) if dataset in (None, name)]
        content = _read_file(path) if served else {"recipe": []}
        for name, entry in product(served, content["recipe"]):
            only, uses = content.get("only", {}).get(name, {}), entry.get("uses", ())
            layers = [*(layer for used in uses for layer in (content["shared"][used], only.get(used, {}))), entry]
            values = {key: value for layer in layers for key, value in layer.items() if key != "uses"}
            groups = {g: {key: value for layer in layers for key, value in layer.get(g, {}).items()} for g in GROUPS}
            yield Recipe.parse({**values, **groups, "dataset": name})


def find_recipe(model: str, dataset: str, name: str | None) -> Recipe:
    """Return the recipe of that name, or else the pair's first. A pair without any gets an empty one."""
    offered = list(shipped_recipes(dataset))
    fitting = [recipe for recipe in offered if model in recipe.models] + [r for r in offered if not r.models]
    if name is None:
        return next(iter(fitting), Recipe())
    for recipe in fitting:
        if recipe.name == name:
            return recipe
    raise unknown(f"recipe for {model} on {dataset}:", name, dict.fromkeys(str(recipe.name) for recipe in fitting))


def is_file(recipe: str | Path) -> bool:
    return isinstance(recipe, Path) or recipe.lower().endswith(".toml") or Path(recipe).name != recipe


def read_recipe(path: Path) -> Recipe:
    try:
        values = {"format": FORMATS["recipe"]} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ZooError(f"Cannot read the recipe {path}: {error}. A recipe is a TOML file in UTF-8.") from error
    values = migrate(values, path, "recipe")
    del values["format"]
    try:
        return Recipe.parse({"name": path.name, **values})
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None
