"""Times berth and kube-scheduler as each binds the same backlog of pods, on a fresh control plane.

The clock runs from the scheduler's start to the last binding, and CPU time and peak memory are read at that moment.
kube-scheduler has its client's rate limit lifted, and treats the members of a gang as single pods.
"""

import argparse
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import Cluster, Json, Options, Process, Scheduler, path_of
from harness import objects as o

SCHEDULERS = ("berth", "kube-scheduler")
SHAPES = ("plain", "gang", "dra")
GPUS_PER_NODE = 8
GANG_SIZE = 8
SELECTOR = (
    f"device.attributes['{o.DRIVER}'].model == 'H100' && "
    f"device.capacity['{o.DRIVER}'].memory.isGreaterThan(quantity('32Gi'))"
)
# A scheduler that binds nothing, or sends no event, for this long has stopped.
BIND_PATIENCE_SECONDS = 120
EVENT_PATIENCE_SECONDS = 15


@dataclass(frozen=True)
class Backlog:
    shape: str
    nodes: int
    pods: int

    def __str__(self) -> str:
        return f"{self.shape}:{self.nodes}:{self.pods}"


STANDARD_BACKLOGS = (
    Backlog("plain", 1000, 4000),
    Backlog("gang", 1000, 4000),
    Backlog("dra", 500, 2000),
    Backlog("dra", 5000, 1000),
)


@dataclass(frozen=True)
class Figures:
    pods_per_second: float
    cpu_seconds: float
    peak_mib: float
    scheduled_events: int


def objects_of(backlog: Backlog) -> Iterator[list[Json]]:
    """The cluster and its waiting pods, in batches that are to be created one after another."""
    nodes = [f"node-{index}" for index in range(backlog.nodes)]
    pods = [f"pod-{index}" for index in range(backlog.pods)]
    if backlog.shape == "dra":
        yield [o.device_class(), *(each for node in nodes for each in o.gpu_node(node, GPUS_PER_NODE))]
        yield [o.claim(pod, o.request(1, SELECTOR)) for pod in pods]
        yield [o.pod(pod, claim=pod) for pod in pods]
        return
    yield [o.node(node, gpus=GPUS_PER_NODE) for node in nodes]
    if backlog.shape == "plain":
        yield [o.pod(pod, gpus=1) for pod in pods]
        return
    groups = [f"gang-{index // GANG_SIZE}" for index in range(backlog.pods)]
    yield [o.pod_group(group, size) for group, size in Counter(groups).items()]
    yield [o.pod(pod, gpus=1, group=group) for pod, group in zip(pods, groups, strict=True)]


def cpu_seconds(process: Process) -> float:
    after_name = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def peak_mib(process: Process) -> float:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kib) / 1024


def watch_unbound_pods(cluster: Cluster) -> Iterator[Json]:
    """The changes from now on. The API server drops a watch that falls behind, which is then taken up again."""

    def changes_since(version: str) -> Iterator[Json]:
        while True:
            query = {"fieldSelector": "spec.nodeName=", "resourceVersion": version}
            for change in cluster.watch(path_of("Pod"), BIND_PATIENCE_SECONDS, True, **query):
                if change["type"] == "ERROR":
                    sys.exit(f"the watch of pods failed: {change['object'].get('message')}")
                version = change["object"]["metadata"]["resourceVersion"]
                yield change

    return changes_since(cluster.request("GET", f"{path_of('Pod')}?limit=1")["metadata"]["resourceVersion"])


def await_bindings(changes: Iterator[Json], count: int, scheduler: Process) -> None:
    """`changes` watches the unbound pods, so a pod that is bound shows as deleted."""
    bound = 0
    try:
        for change in changes:
            bound += change["type"] == "DELETED"
            if bound == count:
                return
    except TimeoutError:
        pass
    sys.exit(f"only {bound} of {count} pods were seen to be bound. The scheduler's log ends:\n{scheduler.log_tail(20)}")


def count_scheduled_events(cluster: Cluster, expected: int) -> int:
    """How many pods have a Scheduled event, once all do or no more arrive."""
    count, last_growth = 0, time.monotonic()
    while count < expected and time.monotonic() - last_growth < EVENT_PATIENCE_SECONDS:
        time.sleep(1)
        events = cluster.items("Event", "default", fieldSelector="reason=Scheduled")
        if (seen := len({event["involvedObject"]["uid"] for event in events})) > count:
            count, last_growth = seen, time.monotonic()
    return count


def require_no_overbooking(cluster: Cluster) -> None:
    pods_on = Counter(cluster.bindings().values())
    holders = Counter(device for claim in cluster.items("ResourceClaim") for device in o.allocated_devices(claim))
    if max(pods_on.values()) > GPUS_PER_NODE or max(holders.values(), default=0) > 1:
        sys.exit("a GPU was given to two pods")


def race(who: str, backlog: Backlog) -> Figures:
    # With Kubernetes' default feature gates, so that kube-scheduler pays for no alpha feature.
    with Cluster(Options(feature_gates={}, runtime_config={}, install_accounts=False)) as cluster:
        for batch in objects_of(backlog):
            cluster.create(*batch)
        changes = watch_unbound_pods(cluster)

        start = time.monotonic()
        scheduler = Scheduler(cluster).start() if who == "berth" else cluster.start_kube_scheduler("berth")
        await_bindings(changes, backlog.pods, scheduler)
        figures = Figures(
            pods_per_second=backlog.pods / (time.monotonic() - start),
            cpu_seconds=cpu_seconds(scheduler),
            peak_mib=peak_mib(scheduler),
            scheduled_events=count_scheduled_events(cluster, backlog.pods),
        )
        require_no_overbooking(cluster)
        return figures


def print_row(backlog: object, who: str, *cells: str) -> None:
    print(f"{backlog!s:<18}{who:<16}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def print_figures(backlog: Backlog, results: dict[str, Figures]) -> None:
    for who, each in results.items():
        cells = f"{each.pods_per_second:.0f}", f"{each.cpu_seconds:.2f}", f"{each.peak_mib:.0f}"
        print_row(backlog, who, *cells, f"{each.scheduled_events}/{backlog.pods}")
    if len(results) == len(SCHEDULERS):
        ours, theirs = (results[who] for who in SCHEDULERS)
        speed = ours.pods_per_second / theirs.pods_per_second
        cpu, memory = ours.cpu_seconds / theirs.cpu_seconds, ours.peak_mib / theirs.peak_mib
        print_row(backlog, "ratio", f"{speed:.1f}x", f"{cpu:.3f}x", f"{memory:.2f}x")


def parse_backlog(text: str) -> list[Backlog]:
    if text in SHAPES:
        return [backlog for backlog in STANDARD_BACKLOGS if backlog.shape == text]
    match = re.fullmatch(rf"({'|'.join(SHAPES)}):(\d+):(\d+)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not SHAPE or SHAPE:NODES:PODS")
    backlog = Backlog(match[1], int(match[2]), int(match[3]))
    if not 0 < backlog.pods <= backlog.nodes * GPUS_PER_NODE:
        raise argparse.ArgumentTypeError(f"{text}: there must be some pods, and at most {GPUS_PER_NODE} a node")
    return [backlog]


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "backlogs",
        nargs="*",
        type=parse_backlog,
        default=[STANDARD_BACKLOGS],
        metavar="SHAPE[:NODES:PODS]",
        help=f"plain (one nvidia.com/gpu a pod), gang (the same in gangs of {GANG_SIZE}) or dra (one claim with a "
        f"selector a pod); by default {' '.join(map(str, STANDARD_BACKLOGS))}",
    )
    parser.add_argument("--scheduler", choices=SCHEDULERS, help="run only this one")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there too")
    return parser.parse_args(words)


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    schedulers = [arguments.scheduler] if arguments.scheduler else SCHEDULERS
    report: Json = {}
    lost_events = False
    print_row("backlog", "scheduler", "pods/s", "CPU s", "peak MiB", "events")
    for backlog in (each for chosen in arguments.backlogs for each in chosen):
        results = {who: race(who, backlog) for who in schedulers}
        print_figures(backlog, results)
        report[str(backlog)] = {who: asdict(figures) for who, figures in results.items()}
        lost_events |= "berth" in results and results["berth"].scheduled_events < backlog.pods
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    if lost_events:
        print("berth did not send every Scheduled event", file=sys.stderr)
    return int(lost_events)


if __name__ == "__main__":
    sys.exit(main())
