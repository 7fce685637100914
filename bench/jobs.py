"""Times Volcano Jobs from the first submission to the last binding, on a fresh control plane with berth running."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Cluster, Json, Options, Scheduler, eventually
from harness import objects as o
from harness.jobs import job, task
from observations import wait_until_deciding, writes_to
from race import GPUS_PER_NODE, await_bindings, cpu_seconds, peak_mib, require_no_overbooking, watch_unbound_pods

PODS_PER_JOB = GPUS_PER_NODE
# Longer than the minute after which the scheduler tries every waiting gang again.
QUIET_SECONDS = 70
SETTLE_SECONDS = 10


def job_of_a_node(name: str) -> Json:
    return job(name, task("w", PODS_PER_JOB, {"gpus": 1}))


def time_bindings(cluster: Cluster, count: int) -> None:
    pods = count * PODS_PER_JOB
    manifests = [job_of_a_node(f"job-{index}") for index in range(count)]
    cluster.create(*(o.node(f"node-{index}", gpus=GPUS_PER_NODE) for index in range(count)))
    scheduler = Scheduler(cluster).start()
    eventually(lambda: cluster.find("Queue", "default"))
    with ThreadPoolExecutor(1) as watcher:
        bound = watcher.submit(await_bindings, watch_unbound_pods(cluster), pods, scheduler)
        start = time.monotonic()
        cluster.create(*manifests)
        submitted = time.monotonic() - start
        bound.result()
        seconds = time.monotonic() - start
    print(
        f"{count} Jobs of {PODS_PER_JOB} pods: submitted after {submitted:.1f} s, "
        f"last binding after {seconds:.1f} s ({pods / seconds:.0f} pods/s); "
        f"berth used {cpu_seconds(scheduler):.1f} CPU s and {peak_mib(scheduler):.0f} MiB"
    )
    require_no_overbooking(cluster)


class Writes:
    """Counts the writes to the kinds that berth writes for a Job, whoever made them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._counted = 0

    def _total(self) -> int:
        return writes_to(self._cluster, "jobs", "podgroups", "queues", "pods", "events")

    def until_quiet_for(self, seconds: float, step: str) -> int:
        """Prints and returns how many there have been since the last call."""
        before, total = -1, self._total()
        while total != before:
            time.sleep(seconds)
            before, total = total, self._total()
        made, self._counted = total - self._counted, total
        print(f"{made:>7} writes {step}", flush=True)
        return made


def count_writes_of_waiting(cluster: Cluster, count: int) -> None:
    writes = Writes(cluster)
    cluster.create(o.node("node", gpus=GPUS_PER_NODE), job_of_a_node("first"))
    scheduler = Scheduler(cluster).start()
    eventually(lambda: len(cluster.bindings()), PODS_PER_JOB)
    writes.until_quiet_for(1, "to start one Job, which fills the cluster")

    cluster.create(*(job_of_a_node(f"job-{index}") for index in range(count)))
    writes.until_quiet_for(SETTLE_SECONDS, f"to submit {count} more, and to say why each waits")
    print(f"{'':>7} berth has used {cpu_seconds(scheduler):.1f} CPU s and {peak_mib(scheduler):.0f} MiB")
    states = [each.get("status", {}).get("state", {}) for each in cluster.items("VolcanoJob")]
    if sum(state.get("reason") == "NotAdmitted" for state in states) != count:
        sys.exit("some Job does not say that it waits")

    needless = writes.until_quiet_for(QUIET_SECONDS, f"in the next {QUIET_SECONDS} s")
    scheduler.kill()
    wait_until_deciding(Scheduler(cluster).start())
    needless += writes.until_quiet_for(SETTLE_SECONDS, "after berth is killed and started again")
    if needless or len(cluster.items("Pod")) != PODS_PER_JOB:
        sys.exit("the waiting Jobs have caused writes, or have pods")

    for pod in cluster.bindings():
        cluster.finish_pod(pod)
    eventually(lambda: len(cluster.bindings()), 2 * PODS_PER_JOB)
    writes.until_quiet_for(SETTLE_SECONDS, "as the first Job ends and the next one starts")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench jobs", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=500, help=f"Jobs of {PODS_PER_JOB} pods; 500 by default")
    parser.add_argument("--waiting", action="store_true", help="leave no room for them, and count the writes")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("there must be some Jobs")
    with Cluster(Options(feature_gates={}, runtime_config={}, install_accounts=False)) as cluster:
        (count_writes_of_waiting if arguments.waiting else time_bindings)(cluster, arguments.count)
    return 0


if __name__ == "__main__":
    sys.exit(main())
