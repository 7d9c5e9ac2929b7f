"""The page of all settings, from the classes of options."""

import ast
import inspect
import itertools
import json
from typing import Literal, get_args, get_origin

from zoo.datasets import options as data
from zoo.datasets.custom.options import CustomOptions
from zoo.models.dir_gnn.options import DirGNNOptions
from zoo.models.flode.options import FlodeOptions
from zoo.models.gps.options import GPSOptions
from zoo.models.mpnn.options import MPNNOptions
from zoo.models.registry import baseline_entry, list_baselines
from zoo.models.s2gnn.options import S2Options
from zoo.models.stable_chebnet.options import ChebOptions
from zoo.nn.options import GNNOptions, ModelOptions
from zoo.trainers.options import TrainOptions

INTRODUCTION = """# Settings

Give a setting as `--set KEY=VALUE`, in a [recipe](training.md#recipes), or in `settings` of `zoo.train`.
`zoo.create_model` and `zoo.load_dataset` take the keys of their group without its prefix. The defaults below apply
where neither the model nor its recipe sets another; `--print-config` shows what a command will use.
"""
# Title, prefix, class, and the class whose settings an earlier section lists.
SECTIONS = [
    ("Every network", "model", ModelOptions, None),
    ("Every network but FLODE", "model", GNNOptions, ModelOptions),
    ("The message-passing baselines and the S² models", "model", MPNNOptions, GNNOptions),
    ("The S² models", "model", S2Options, MPNNOptions),
    ("gps", "model", GPSOptions, GNNOptions),
    ("stable-chebnet", "model", ChebOptions, GNNOptions),
    ("dir-gnn", "model", DirGNNOptions, GNNOptions),
    ("FLODE", "model", FlodeOptions, ModelOptions),
    *((name, "model", baseline_entry(name).options, None) for name in list_baselines()),
    ("Training", "train", TrainOptions, None),
    ("Your own data", "data", CustomOptions, None),
    ("cora, citeseer, pubmed", "data", data.CitationOptions, None),
    ("ogbn-arxiv, arxiv-year", "data", data.ArxivOptions, None),
    ("city-networks", "data", data.CityOptions, None),
    ("moleculeace", "data", data.MoleculeACEOptions, None),
    ("tpugraphs-tile, tpugraphs-layout", "data", data.LayoutOptions, None),
    ("associative-recall", "data", data.RecallOptions, None),
    ("lr-cluster", "data", data.LRClusterOptions, None),
    ("cluster", "data", data.ClusterOptions, None),
    ("distance-tree, distance-dag", "data", data.DistanceOptions, None),
    ("over-squashing", "data", data.OverSquashingOptions, None),
    ("lrim", "data", data.LRIMOptions, None),
    ("dsbm", "data", data.DSBMOptions, None),
    ("regions", "data", data.RegionsOptions, None),
]


def meanings(options):
    """The string that follows each field in the source."""
    found = {}
    for base in reversed(options.__mro__):
        if base.__module__.startswith("zoo."):
            for field, text in itertools.pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                    found[field.target.id] = " ".join(text.value.value.split())
    return found


def as_text(value):
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


def table(title):
    """Write the settings of a section that no earlier one has."""
    ((_, prefix, options, earlier),) = (section for section in SECTIONS if section[0] == title)
    lines, listed, texts = [], meanings(earlier) if earlier else {}, meanings(options)
    for key, field in options.model_fields.items():
        if listed.get(key) != texts[key]:
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            meaning = texts[key] + (f" One of `{'`, `'.join(map(str, choices))}`." if choices else "")
            lines.append(
                f"| `{prefix}.{key}` | `{as_text(field.get_default(call_default_factory=True))}` | {meaning} |"
            )
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *lines]) if lines else "It has no settings."


def page():
    def about(title):
        return f"{baseline_entry(title).about}.\n\n" if title in list_baselines() else ""

    return "\n".join([INTRODUCTION, *(f"## {title}\n\n{about(title)}{table(title)}\n" for title, *_ in SECTIONS)])
