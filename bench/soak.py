"""Shows berth's resident memory while waves of work come and go on a real control plane.

Each wave has a queue, a node and workloads of its own, under names that never recur: Volcano Jobs, gangs, pods with
claims from a template, and pods that can never start. It is deleted once all that can start has been bound.
"""

import argparse
import re
import sys
from pathlib import Path

from harness import Cluster, Json, Options, Process, Scheduler, eventually, path_of
from harness import objects as o
from harness.jobs import job, task
from race import GPUS_PER_NODE, cpu_seconds

NODES = 10
# Of each of the four kinds of workload in a wave.
WORKLOADS = 5
SIZE = 8
PODS_PER_WAVE = 4 * WORKLOADS * SIZE
PATIENCE_SECONDS = 180
READINGS = 10


def resident_mib(process: Process) -> float:
    (kib,) = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kib) / 1024


def surroundings(wave: str) -> list[Json]:
    template = o.claim_template(wave, o.request(1, f"device.driver != '{wave}'"))
    return [o.queue(wave), *o.gpu_node(wave, GPUS_PER_NODE), template]


def workloads(wave: str) -> list[Json]:
    objects: list[Json] = []
    for name in (f"{wave}-{index}" for index in range(WORKLOADS)):
        objects.append(job(f"{name}-job", task("w", SIZE, {"gpus": 1}), queue=wave))
        objects += o.gang(f"{name}-gang", SIZE, queue=wave, gpus=1, labels={name: name})
        objects += (o.pod(f"{name}-dra-{index}", queue=wave, template=wave) for index in range(SIZE))
        objects += (o.pod(f"{name}-huge-{index}", queue=wave, gpus=2 * GPUS_PER_NODE) for index in range(SIZE))
    return objects


def pass_wave(cluster: Cluster, wave: str) -> None:
    around = surroundings(wave)
    cluster.create(*around)
    cluster.create(*workloads(wave))
    eventually(lambda: len(cluster.bindings()), PODS_PER_WAVE * 3 // 4, timeout=PATIENCE_SECONDS)

    def is_empty() -> bool:
        kinds = ("VolcanoJob", "Pod", "PodGroup", "ResourceClaim")
        return (
            sum(len(cluster.request("DELETE", path_of(kind), {"gracePeriodSeconds": 0})["items"]) for kind in kinds)
            == 0
        )

    eventually(is_empty, timeout=PATIENCE_SECONDS)
    for each in around:
        cluster.delete(each["kind"], each["metadata"]["name"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench soak", description=__doc__)
    parser.add_argument("waves", nargs="?", type=int, default=60, help=f"of {PODS_PER_WAVE} pods; 60 by default")
    waves = parser.parse_args().waves
    if waves < 1:
        parser.error("there must be some waves")

    with Cluster(Options(feature_gates={}, runtime_config={}, install_accounts=False)) as cluster:
        cluster.create(o.device_class(), *(each for index in range(NODES) for each in o.gpu_node(f"dra-{index}")))
        cluster.create(*(o.node(f"plugin-{index}", gpus=GPUS_PER_NODE) for index in range(NODES)))
        cluster.start_controller_manager(["resourceclaim-controller"])
        scheduler = Scheduler(cluster).start()
        print(f"{'pods so far':>12}{'CPU s':>10}{'resident MiB':>14}")
        for number in range(1, waves + 1):
            pass_wave(cluster, f"wave-{number}")
            if number == waves or number % max(1, waves // READINGS) == 0:
                row = f"{number * PODS_PER_WAVE:>12}{cpu_seconds(scheduler):>10.1f}{resident_mib(scheduler):>14.2f}"
                print(row, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
