#!/usr/bin/env python3
"""How full each placement policy gets an openb cluster. docs/benchmarks.md has the method."""

import argparse
import csv
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

BERTH = Path(__file__).resolve().parent.parent / "build/bin/berth"
POLICIES = ("pack", "bestFit", "spread")

Table = list[dict[str, str]]


@dataclass
class Outcome:
    percent_allocated: float
    large_pods_dropped_early: int


def load(path: Path) -> Table:
    return list(csv.DictReader(path.read_text().splitlines()))


def gpus_of(pod: dict[str, str]) -> float:
    return int(pod["num_gpu"]) * int(pod["gpu_milli"]) / 1000


def draw_pods(listed: Table, gpus: int, seed: int) -> Table:
    """The shuffled list, and then random pods from it, until demand is a little past `gpus`."""
    rng = random.Random(seed)
    unused = rng.sample(listed, len(listed))
    drawn: Table = []
    demand = 0.0
    while demand < 1.005 * gpus:
        drawn.append((unused.pop() if unused else rng.choice(listed)) | {"name": f"pod-{len(drawn)}"})
        demand += gpus_of(drawn[-1])
    return drawn


def fill(nodes: Path, pods: Table, policy: str) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        offered, config, placed = (Path(folder, name) for name in ("pods.csv", "berth.yaml", "placed.csv"))
        with offered.open("w", newline="") as file:
            rows = csv.DictWriter(file, pods[0].keys())
            rows.writeheader()
            rows.writerows(pods)
        config.write_text(f"placement: {policy}\n")
        flags = [f"--nodes={nodes}", f"--pods={offered}", f"--config={config}", f"--placements={placed}"]
        subprocess.run([str(BERTH), "simulate", "--fill", *flags], check=True, stdout=subprocess.DEVNULL)
        return load(placed)


def judge(pods: Table, placements: Table, gpus: int) -> Outcome:
    demand = allocated = 0.0
    dropped = 0
    near_full = []
    for pod, placement in zip(pods, placements, strict=True):
        demand += gpus_of(pod)
        if placement["node"]:
            allocated += gpus_of(pod)
        elif gpus_of(pod) > 1 and demand <= 0.9 * gpus:
            dropped += 1
        if abs(demand / gpus - 1) < 0.005:
            near_full.append(allocated)
    return Outcome(100 * fmean(near_full or [allocated]) / gpus, dropped)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=Path)
    parser.add_argument("pods", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--policy", choices=POLICIES, action="append", help="may be repeated; the default is all")
    args = parser.parse_args()
    gpus = sum(int(node["gpu"]) for node in load(args.nodes))
    for path in args.pods:
        listed = load(path)
        if not any(gpus_of(pod) for pod in listed):
            parser.error(f"{path}: no pod asks for a GPU")
        draws = [draw_pods(listed, gpus, seed) for seed in range(args.seeds)]
        for policy in args.policy or POLICIES:
            outcomes = [judge(pods, fill(args.nodes, pods, policy), gpus) for pods in draws]
            allocated = fmean(each.percent_allocated for each in outcomes)
            dropped = fmean(each.large_pods_dropped_early for each in outcomes)
            print(f"{path.stem} {policy}: {allocated:.2f}% allocated, {dropped:.1f} multi-GPU pods dropped by 90% load")


if __name__ == "__main__":
    main()
