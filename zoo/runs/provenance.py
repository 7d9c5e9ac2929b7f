"""The hardware that a result records."""

import platform
from pathlib import Path

import psutil
import torch

from zoo.runs.result import Hardware


def hardware(device: torch.device) -> Hardware:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return Hardware(
        cpu=names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine(),
        threads=torch.get_num_threads(),
        memory_gb=round(psutil.virtual_memory().total / 1e9),
        gpu=torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    )
