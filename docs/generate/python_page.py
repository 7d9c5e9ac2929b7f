"""python -m tests.python_page writes docs/python.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from pathlib import Path

import zoo

PAGE = Path(__file__).parents[1] / "docs" / "python.md"
INTRODUCTION = """# Python interface

Everything on this page is reached through `import zoo`. The layers of `zoo.nn` and the solvers of `zoo.spectral` are
described in [Extending](extending.md). `python -m tests.python_page` generates this page from the docstrings.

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
    "Models and datasets": "list_models list_datasets list_pretrained load_dataset",
    "Extending": "register_model register_spatial register_dataset check_model ModelOptions GNNOptions DataOptions",
    "Errors": "ZooError",
}


def signature(function):
    """Return the arguments without their types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return inspect.Signature(bare)


def markdown(docstring):
    text = docstring.replace("``", "`")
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
    found = zoo
    for part in name.split("."):
        found = getattr(found, part)
    lines = [f"### {name}\n"]
    if inspect.isfunction(found) or found in (zoo.Files, zoo.GraphClassifier):
        call = textwrap.fill(f"{name}{signature(found)}", 116, subsequent_indent="    ")
        lines.append(f"```text\n{call}\n```\n")
    return "\n".join([*lines, markdown(inspect.getdoc(found)), ""])


def page():
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *map(entry, names.split())]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
