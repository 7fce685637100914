"""Times berth and kube-scheduler on one large, busy cluster: from a restart to the first binding, and from the
creation of a pod to its binding while pods arrive at a steady rate.

Half of the nodes have a device plugin's GPUs, and half DRA devices. kube-scheduler goes first, so berth has the
fuller cluster.
"""

import argparse
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from harness import Cluster, Json, Options, Process, Scheduler
from harness import objects as o
from race import GPUS_PER_NODE, SCHEDULERS, SELECTOR, cpu_seconds, peak_mib, print_row, watch_unbound_pods

RESTARTS = 3
# Pods a second. kube-scheduler keeps up with both at 5,000 nodes.
RATES = {"plain": 50, "dra": 8}
CREATORS = 16


def load(cluster: Cluster, nodes: int, pods_per_node: int) -> None:
    names = [f"node-{index}" for index in range(nodes)]
    plugin, dra = names[::2], names[1::2]
    cluster.create(o.device_class())
    cluster.create(*(o.node(name, gpus=GPUS_PER_NODE) for name in plugin))
    cluster.create(*(each for name in dra for each in o.gpu_node(name, GPUS_PER_NODE)))
    for index in range(pods_per_node):
        gpus = int(index < GPUS_PER_NODE // 2)
        cluster.create(*(o.pod(f"{name}-{index}", gpus=gpus, nodeName=name) for name in plugin))
        cluster.create(*(o.pod(f"{name}-{index}", nodeName=name) for name in dra))


def binding_times(changes: Iterator[Json], count: int) -> dict[str, float]:
    """`changes` watches the unbound pods, so a pod that is bound shows as deleted."""
    times: dict[str, float] = {}
    for change in changes:
        if change["type"] == "DELETED":
            times[change["object"]["metadata"]["name"]] = time.monotonic()
        if len(times) == count:
            break
    return times


def restart(cluster: Cluster, who: str, name: str) -> tuple[Process, float]:
    """A new scheduler, and the seconds that it took to bind a pod that was waiting for it."""
    cluster.create(o.pod(name, gpus=1))
    changes = watch_unbound_pods(cluster)
    start = time.monotonic()
    scheduler = Scheduler(cluster).start() if who == "berth" else cluster.start_kube_scheduler("berth")
    return scheduler, binding_times(changes, 1)[name] - start


def latencies(cluster: Cluster, prefix: str, shape: str, seconds: float) -> list[float]:
    """Seconds from sending each pod to seeing it bound. The gaps between pods are random, and alike in every run."""
    names = [f"{prefix}-{shape}-{index}" for index in range(max(2, round(seconds * RATES[shape])))]
    if shape == "dra":
        cluster.create(*(o.claim(name, o.request(1, SELECTOR)) for name in names))

    def send(name: str) -> float:
        sent = time.monotonic()
        cluster.create(o.pod(name, claim=name) if shape == "dra" else o.pod(name, gpus=1))
        return sent

    gaps = random.Random(0)
    with ThreadPoolExecutor(1 + CREATORS) as pool:
        bound = pool.submit(binding_times, watch_unbound_pods(cluster), len(names))
        due = time.monotonic()
        sent = {}
        for name in names:
            due += gaps.expovariate(RATES[shape])
            time.sleep(max(0, due - time.monotonic()))
            sent[name] = pool.submit(send, name)
        return [at - sent[name].result() for name, at in bound.result().items()]


def measure(cluster: Cluster, who: str, seconds: float) -> None:
    starts = []
    for number in range(RESTARTS):
        scheduler, took = restart(cluster, who, f"{who}-first-{number}")
        starts.append(took)
        if number + 1 < RESTARTS:
            scheduler.kill()
    cells = [f"{median(starts):.2f}"]
    cpu_before = cpu_seconds(scheduler)
    for shape in RATES:
        percentiles = quantiles(latencies(cluster, who, shape, seconds), n=100, method="inclusive")
        cells += [f"{1000 * percentiles[49]:.1f}", f"{1000 * percentiles[98]:.1f}"]
    print_row("", who, *cells, f"{cpu_seconds(scheduler) - cpu_before:.2f}", f"{peak_mib(scheduler):.0f}")
    scheduler.kill()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench steady", description=__doc__)
    parser.add_argument("nodes", nargs="?", type=int, default=5000, help="5,000 by default")
    parser.add_argument("--pods-per-node", type=int, default=4, help="how many run already; 4 by default")
    parser.add_argument("--seconds", type=float, default=20, help="how long pods of each shape arrive; 20 by default")
    arguments = parser.parse_args()
    free_plugin_gpus = arguments.nodes // 2 * (GPUS_PER_NODE // 2)
    if free_plugin_gpus < len(SCHEDULERS) * (RESTARTS + arguments.seconds * max(RATES.values())):
        parser.error("the pods would not fit; give more nodes or fewer --seconds")
    if not 0 <= arguments.pods_per_node <= 50:
        parser.error("--pods-per-node must be from 0 to 50")

    with Cluster(Options(feature_gates={}, runtime_config={}, install_accounts=False)) as cluster:
        load(cluster, arguments.nodes, arguments.pods_per_node)
        size = f"{arguments.nodes} nodes, {arguments.nodes * arguments.pods_per_node} pods"
        percentiles = (f"{shape} {each}" for shape in RATES for each in ("p50", "p99"))
        print(f"{size}; the percentiles are in milliseconds, and CPU time is that of the arrivals")
        print_row("", "scheduler", "restart s", *percentiles, "CPU s", "peak MiB")
        for who in reversed(SCHEDULERS):
            measure(cluster, who, arguments.seconds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
