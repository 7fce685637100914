#!/usr/bin/env python3
"""Writes the four example tables beside this file, or into the folder given. They are invented, from a fixed seed."""

import csv
import random
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

HOUR = 3600
DAY = 24 * HOUR
# Each tenant's nodes, and the days on which it is busy.
TENANTS = {"vision": (6, (0, 1, 5)), "speech": (4, (2, 3)), "language": (8, (3, 4)), "robotics": (2, (1, 4, 6))}
# How many, CPUs, GiB, GPUs, model.
NODE_KINDS = [(10, 96, 384, 8, "V100"), (8, 64, 256, 2, "T4"), (4, 48, 256, 4, "A10")]
# Weight, CPUs, GiB, GPUs, thousandths of each.
POD_KINDS = [(8, 4, 16, 1, 250), (8, 6, 16, 1, 460), (5, 8, 32, 1, 700), (10, 12, 48, 1, 1000), (3, 16, 32, 0, 0),
             (2, 16, 64, 2, 1000), (0.6, 64, 256, 8, 1000)]  # fmt: skip


def write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def write_helios(folder: Path, rng: random.Random) -> None:
    write(folder / "quotas.csv", "vc nodes gpus", [(name, nodes, 8 * nodes) for name, (nodes, _) in TENANTS.items()])
    jobs = []
    for name, (nodes, busy_days) in TENANTS.items():
        sizes = [size for size in (1, 1, 1, 2, 4, 4, 8, 8, 12, 16, 32) if size <= 8 * nodes]
        for day in range(7):
            for _ in range(nodes * (8 if day in busy_days else 2)):
                duration = min(round(rng.lognormvariate(9.3, 0.9)), DAY)
                jobs.append((day * DAY + rng.randrange(DAY), name, rng.choice(sizes), duration))
    rows = [(f"job-{i}", name, gpus, submit, span) for i, (submit, name, gpus, span) in enumerate(sorted(jobs))]
    write(folder / "jobs.csv", "job_id vc gpu_num submit_time duration", rows)


def write_openb(folder: Path, rng: random.Random) -> None:
    kinds = [kind[1:] for kind in NODE_KINDS for _ in range(kind[0])]
    nodes = [(f"node-{i}", 1000 * cpus, 1024 * gib, gpus, model) for i, (cpus, gib, gpus, model) in enumerate(kinds)]
    write(folder / "nodes.csv", "sn cpu_milli memory_mib gpu model", nodes)
    pods = []
    for i, (_, cpus, gib, gpus, share) in enumerate(rng.choices(POD_KINDS, [kind[0] for kind in POD_KINDS], k=160)):
        models = "V100|A10" if gpus and rng.random() < 0.1 else ""
        created = 120 * i
        deleted = created + rng.randrange(HOUR, 10 * HOUR)
        pods.append((f"pod-{i}", 1000 * cpus, 1024 * gib, gpus, share, models, created, deleted))
    write(folder / "pods.csv", "name cpu_milli memory_mib num_gpu gpu_milli gpu_spec creation_time deletion_time", pods)


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    write_helios(folder, random.Random(1))
    write_openb(folder, random.Random(1))


if __name__ == "__main__":
    main()
