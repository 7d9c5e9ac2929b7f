"""The page of the Python interface, from the docstrings of the public names."""

import inspect
import re
import textwrap

import torch

import zoo
from zoo.nn.model import Model

INTRODUCTION = """# Python interface

Everything on this page is reached through `import zoo`.

```python
import zoo

result = zoo.train("gcn", zoo.Files("nodes.csv", "edges.csv"), label="team", epochs=50)
result.predictor.save("teams.safetensors")
table = zoo.load("teams.safetensors").predict(zoo.Files("nodes.csv", "edges.csv"))
```
"""
SECTIONS = {
    "Fitting": "train compare sweep Files Callback GraphClassifier GraphRegressor",
    "Fitted models": "load Predictor Predictor.predict Predictor.evaluate Predictor.save predict explain plot",
    "Modules": "create_model load_pretrained save batches export export_inputs",
    "A network's methods": " ".join(
        f"Model.{name}"
        for name in [
            "forward",
            "forward_features",
            "inference",
            "transform",
            "prepare",
            "reset_parameters",
            "reset_head",
        ]
    ),
    "Layers": " ".join(f"nn.{name}" for name in zoo.nn.__all__),
    "Spectra": " ".join(f"spectral.{name}" for name in zoo.spectral.__all__),
    "Models and datasets": "list_models list_datasets list_pretrained load_dataset",
    "Extending": "register_model register_spatial register_dataset check_model ModelOptions GNNOptions DataOptions",
    "Errors": "ZooError",
}


def signature(function):
    """Write the arguments without their types."""
    parameters = inspect.signature(function.__init__ if inspect.isclass(function) else function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return re.sub(r"<class '[\w.]+\.(\w+)'>", r"\1", str(inspect.Signature(bare)))


def markdown(docstring):
    text = re.sub(r"\n*^>>> (.+\n?)+", "", docstring.replace("``", "`"), flags=re.M)
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(
        r"^Returns:\n {4}((?:.+\n?)+)", lambda found: "Returns: " + " ".join(found[1].split()), text, flags=re.M
    )
    text = re.sub(r"^ {4}([*\w]+): ", r"- `\1`: ", text.replace("Args:\n", ""), flags=re.M)
    lines = []
    for line in text.splitlines():
        lines.append(textwrap.fill(line, 120, subsequent_indent="  " if line.startswith("- ") else ""))
    return "\n".join(lines)


def entry(name):
    found = Model if name.startswith("Model.") else zoo
    for part in name.removeprefix("Model.").split("."):
        found = getattr(found, part)
    lines = [f"### {name}\n"]
    is_layer = inspect.isclass(found) and issubclass(found, torch.nn.Module) and found is not zoo.nn.Layer
    if inspect.isfunction(found) or is_layer or found in (zoo.Files, zoo.GraphClassifier):
        call = textwrap.fill(f"{name}{signature(found)}", 116, subsequent_indent="    ")
        lines.append(f"```text\n{call}\n```\n")
    return "\n".join([*lines, markdown(inspect.getdoc(found)), ""])


def page():
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *map(entry, names.split())]
    return "\n".join(parts)
