"""A folder to share: a checkpoint, and a card that says what it is and what it gives away."""

import hashlib
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from zoo.datasets.catalog import CUSTOM_DATA, dataset_entry, is_unnamed, list_datasets
from zoo.models.registry import learner_entry, list_baselines, list_models
from zoo.report.commands import command_line, command_of
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.loading import load
from zoo.runs.predictors.predictor import Predictor
from zoo.runs.predictors.sources import comparison_of, list_pretrained, pretrained_card
from zoo.runs.result import Hardware, Result, Run
from zoo.utils.console import counted, format_score, listed, printable
from zoo.utils.errors import ZooError
from zoo.utils.files import write_bytes
from zoo.utils.paths import CHECKPOINT_FILE, RESULT_FILE

CARD_FILE = "README.md"
FRONT_MATTER = "---\nlibrary_name: dgl-zoo\npipeline_tag: graph-ml\ntags:\n- graph-neural-networks\n- dgl\n---"


def write_card(checkpoint: str, folder: Path, labels: bool) -> list[str]:
    """Write the folder. Return what the file holds of the training data, a sentence for each kind."""
    if folder.is_file() or (folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())):
        raise ZooError(f"{folder} is not empty. Choose another --out, or empty it.")
    original, path = load(checkpoint, "cpu"), folder / CHECKPOINT_FILE
    original.save(path, labels)
    predictor = load(path, "cpu")  # the card tells of the file, and so can name no local path either
    card, held = predictor.card, list(_disclosures(predictor))
    shipped = pretrained_card(checkpoint) if checkpoint in list_pretrained() else {}
    sections = {
        "Use": _use(card, hashlib.sha256(path.read_bytes()).hexdigest()),
        "Data": " ".join(filter(None, [_data(card), shipped.get("data")])),
        "Scores": _scores(card, _row_of(checkpoint, predictor.name)),
        "What the file holds of the training data": _bullets(held) or "It holds no labels, ids or vocabularies.",
        "Repeating it": _repeating(card, checkpoint),
        "Versions": _bullets(
            [_code(f"{name} {number}") for name, number in ({"dgl-zoo": card.version} | card.versions).items()]
        ),
    }
    title = f"# {_code(predictor.name)} on {_code(card.dataset)}"
    parts = [FRONT_MATTER, title, _about(predictor), *(f"## {name}\n\n{text}" for name, text in sections.items())]
    write_bytes(folder / CARD_FILE, "\n\n".join(parts).encode() + b"\n")
    return held


def _code(text: str) -> str:
    """Write a user's text as a span of code, in which Markdown and HTML stay text."""
    ticks = _fence(text, 1)
    return f"{ticks} {printable(text)} {ticks}" if "`" in text else f"`{printable(text)}`"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _codes(names: list[str]) -> str:
    return listed([_code(name) for name in dict.fromkeys(names)], 30)


def _about(predictor: Predictor) -> str:
    card, level = predictor.card, predictor.card.signature.level
    models = [own.model for own in predictor.cards() if own.kind in ("network", "baseline")]
    what = f"The mean of {counted(len(models), 'fit')} of {_codes(models)}" if len(models) > 1 else _codes(models)
    finds_links = level == "link" or bool(card.signature.row_dim and card.make_task().finds_links)
    task = "missing links" if finds_links else f"{_code(card.task)} of {level}s"
    text = f"{what}, fitted with dgl-zoo for {task}."
    holds_labels = card.seen is not None and card.seen.labels is not None
    if predictor.reads_labels and not finds_links and not holds_labels:
        text += " It reads the known labels of other rows, and takes them from the data that it is given."
    known = [name for name in models if name in (*list_models(), *list_baselines())]
    if plugins := [name for name in known if not isinstance(learner_entry(name).body, str)]:
        text += f" The file holds no code, so it needs the plugin that registers {_codes(plugins)}."
    return text


def _use(card: Card, checksum: str) -> str:
    data = "" if not is_unnamed(card.dataset) else "data"
    lines = [
        "import zoo",
        "",
        f'predictor = zoo.load("{CHECKPOINT_FILE}")  # or "hf://OWNER/NAME", or its URL',
        f"table = predictor.predict({data})",
    ]
    return (
        "```python\n"
        + "\n".join(lines)
        + f"\n```\n\nAn address that ends in `#sha256={checksum}` opens this very file."
    )


def _data(card: Card) -> str:
    if not is_unnamed(card.dataset):
        about = f": {dataset_entry(card.dataset).about}" if card.dataset in list_datasets() else ""
        return f"Split {card.split} of {_code(card.dataset)}{about}."
    source = f"the files {_codes(list(card.file_names.values()))}" if card.file_names else "data from Python"
    rows = "" if card.seen is None else f", of which {counted(len(card.seen.ids), 'row')} were in the split"
    outputs = f" Its outputs are {_codes(list(card.outputs))}." if card.outputs else ""
    return f"Its maker's own {source.removeprefix('the ')}{rows}.{outputs}"


def _row_of(checkpoint: str, name: str) -> Result | None:
    """Return the result of a comparison's row."""
    found = comparison_of(checkpoint)
    path = found and found[0] / name / RESULT_FILE
    return Result.read(path) if path and path.exists() else None


def _scores(card: Card, row: Result | None) -> str:
    scores = {"Validation": card.val, "Test": card.test if row is None else row.runs[0].test}
    lines = [
        f"{part} {_code(card.metric)}: {format_score(score)}" for part, score in scores.items() if score is not None
    ]
    return (
        f"{_bullets(lines)}\n\nThese are of one split and one seed." if lines else "None is recorded for these weights."
    )


def _repeating(card: Card, checkpoint: str) -> str:
    if card.own_loop:
        return "It was trained in its maker's own loop, so no command repeats it."
    if comparison := comparison_of(checkpoint):
        words = shlex.split(Result.read(comparison[0] / RESULT_FILE).command or "")
        command = shlex.join(_without_folders(flag, word) for flag, word in pairwise(["", *words]))
    elif card.row is None:
        command = command_of(_as_result(card))
    else:
        command = command_line("zoo compare", data=card.file_names or card.dataset, models=card.row)
    if is_unnamed(card.dataset) and not card.file_names:
        command = command.replace(f"--dataset {CUSTOM_DATA}", "--nodes NODES --edges EDGES")
    own = (
        f"\n\nIt was fitted from Python with its maker's {_codes(list(card.own_code.values()))}."
        if card.own_code
        else ""
    )
    fence = _fence(command, 3)
    return f"{fence}sh\n{printable(command)}\n{fence}{own}" if command else "It was chosen by `zoo.compare`."


def _without_folders(flag: str, word: str) -> str:
    """Cut a path down to its last name. `word` is of a comparison's command, where it follows `flag`."""
    if word.startswith("train.init_from="):
        return f"train.init_from={Path(word.partition('=')[2]).name}"
    if flag == "--set":
        return word
    return re.sub(r"^([^=/\\]+=)?.*[/\\](?=.)", r"\1", word)  # the name of a table stays


def _as_result(card: Card) -> Result:
    """Describe the card's one run, as far as `command_of` reads it."""
    return Result(
        model=card.model,
        dataset=card.dataset,
        recipe=card.recipe,
        modified=card.modified,
        files=card.file_names or ({"folder": CUSTOM_DATA} if is_unnamed(card.dataset) else {}),
        metric=card.metric,
        runs=(Run(split=card.split, seed=card.seed, status="finished", val=card.val, test=card.test),),
        official_splits=1 if is_unnamed(card.dataset) else 0,
        protocol_changes=(),
        settings={str(group): values for group, values in card.settings.items()},
        versions={},
        hardware=Hardware(cpu="", threads=1, gpu=None),
    )


def _disclosures(predictor: Predictor) -> Iterator[str]:
    card, cards = predictor.card, predictor.cards()
    kept = {name.rpartition("/")[2] for name, tensor in predictor.stored()[0].items() if tensor.numel()}
    if kept & {"labels", "classes", "truth"}:
        yield "Labels: those of the training and validation rows, each with a hash of its row's id."
    if card.seen is not None or "nodes" in kept:
        yield "Ids: a hash of each row's id or molecule. Whoever guesses one can tell that it was in the data."
    if "morgan_keys" in kept:
        yield "Molecules: the fingerprints of training molecules, and weights that tell of their labels."
    columns = [
        column for own in cards for side in ("nodes", "edges", "conditions") for column in own.encoder.columns(side)
    ]
    if names := [column.name for column in columns if column.categories]:
        yield f"Vocabularies: the values of {_codes(names)} that came up twice or more."
    if names := [column.name for column in columns if column.words]:
        yield f"Vocabularies: the words of {_codes(names)} that two or more rows had."
    if columns:
        yield "Columns: their names, and the means and scales of their numbers."
    if predictor.calibration is not None:
        yield "Errors: their sizes on held-out rows."
