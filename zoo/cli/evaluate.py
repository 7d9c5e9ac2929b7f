"""zoo eval"""

import json

from zoo.cli import arguments


def evaluate(
    checkpoint: arguments.Checkpoint,
    dataset: arguments.Dataset = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    as_json: arguments.Json = False,
) -> None:
    """Score a checkpoint on its validation and test set, or on another dataset with the same features."""
    from zoo.experiment import evaluation

    arguments.load_plugins(plugins)
    applied = evaluation.apply_checkpoint(checkpoint, dataset, arguments.parse_sets(sets), device, data_dir)
    report = evaluation.evaluate(applied)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    print(f"{report['model']} on {report['dataset']}, split {report['split']}")
    for part, scores in report["scores"].items():
        shown = ", ".join(f"{name} {value:.4f}" for name, value in scores.items() if value is not None)
        print(f"{part}: {shown or 'no labels'}")
