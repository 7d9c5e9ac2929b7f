"""zoo doctor"""

import typer

from zoo.storage.folders import cache_folder, data_folder, is_offline


def doctor() -> None:
    """Report versions, devices and folders, and try a training step on each device."""
    import torch

    from zoo.runs.provenance import hardware
    from zoo.system.devices import dgl_reaches
    from zoo.system.versions import versions

    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    print(f"Data: {data_folder()}" + (" (downloads are off)" if is_offline() else ""))
    print(f"Cache: {cache_folder()}")
    healthy = True
    for device in [torch.device("cpu"), *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]:
        facts = hardware(device)
        print(f"{device}: " + (facts.gpu or f"{facts}, {facts.memory_gb} GB"))
        try:
            print(f"  A training step of s2gcn works: the loss falls from {_training_step(str(device))}.")
            if not dgl_reaches(device):
                print("  DGL is a CPU build. The built-in models run on this GPU; dgl.nn layers do not.")
        except Exception as error:  # whatever it is, this command is there to name it
            healthy = False
            print(f"  A training step fails with {type(error).__name__}: {error}")
    if not torch.cuda.is_available():
        print("No GPU: " + ("PyTorch sees none." if torch.version.cuda else "this PyTorch is a CPU build."))
    raise typer.Exit(0 if healthy else 1)


def _training_step(device: str) -> str:
    import dgl
    import torch

    from zoo.registry import create_model

    torch.manual_seed(0)
    nodes = torch.arange(12)
    model = create_model("s2gcn", in_dim=12, out_dim=2, k=3).to(device)
    ring = model.prepare(dgl.graph((nodes, nodes.roll(1))))
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(2):
        loss = torch.nn.functional.cross_entropy(model(ring, torch.eye(12, device=device)), (nodes // 6).to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if not losses[1] < losses[0]:
        raise ArithmeticError(f"the loss went from {losses[0]} to {losses[1]}")
    return f"{losses[0]:.4f} to {losses[1]:.4f}"
