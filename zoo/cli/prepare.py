"""zoo prepare"""

import time
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.core.errors import ZooError
from zoo.storage.folders import cache_folder


def prepare(
    dataset: arguments.Dataset = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Also compute this model's spectra.")] = None,
    recipe: arguments.Recipe = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """Download and pack a dataset, and decompose it for a model, ahead of a run."""
    from zoo.datasets.catalog import load_dataset
    from zoo.recipes.settings import grouped, make_plan
    from zoo.registry import model_entry

    started, overrides = time.monotonic(), arguments.parse_sets(sets)
    arguments.load_plugins(plugins)
    if model is None:
        changes = grouped(overrides)
        if dataset is None or recipe or changes["model"] or changes["train"]:
            raise ZooError("Give --dataset NAME. A recipe, or a model.* or train.* setting, also needs --model NAME.")
        data = load_dataset(dataset, data_dir=data_dir, **changes["data"])
    else:
        model_entry(model)
        plan = make_plan(model, dataset, recipe, overrides)

        from zoo.assembly import Devices, Experiment
        from zoo.system.devices import choose_device, memory_advice

        dataset, chosen = plan.settings.dataset_name, choose_device(device)
        for settings in (*plan.earlier_stages, plan.settings):
            data = load_dataset(dataset, data_dir=data_dir, **settings.data.model_dump())
            experiment = Experiment(settings, data, Devices(chosen))
            with memory_advice(experiment.memory_advice):
                experiment.source(experiment.blank, experiment.dataset.split(0), seed=0)
    print(f"{dataset}: {data}. Ready after {time.monotonic() - started:,.0f} s, in {cache_folder()}")
