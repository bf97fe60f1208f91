"""The hardware and versions that figures were measured on."""

import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks import peers
from tests.harness import tool

_PACKAGES = ("ticktree", "grpcio", "protobuf", "numba", "numpy", "redis")


def describe() -> dict[str, Any]:
    cpus = Path("/proc/cpuinfo")
    lines = cpus.read_text().splitlines() if cpus.exists() else []
    models = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    redis = subprocess.check_output([tool("redis-server"), "--version"], text=True)
    return {
        "processor": models[0] if models else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
        "system": f"{platform.system()} {platform.release()}",
        "versions": {
            "Python": platform.python_version(),
            "redis-server": redis.split("v=")[1].split()[0],
            **{name: version(name) for name in _PACKAGES},
        },
        "peer_versions": peers.versions,
    }


def in_words(machine: dict[str, Any]) -> str:
    groups = [machine["versions"], *machine["peer_versions"].values()]
    listed = "; ".join(", ".join(map(" ".join, group.items())) for group in groups)
    return "{processor}, {cores} cores, {memory_gb} GB, {system}. ".format(**machine) + f"{listed}."
