"""Times Volcano Jobs from the first submission to the last binding, on a fresh control plane with berth running."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Cluster, Options, Scheduler, eventually
from harness import objects as o
from harness.jobs import job, task
from race import GPUS_PER_NODE, await_bindings, cpu_seconds, peak_mib, require_no_overbooking, watch_unbound_pods

PODS_PER_JOB = GPUS_PER_NODE


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench jobs", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=500, help=f"Jobs of {PODS_PER_JOB} pods; 500 by default")
    count = parser.parse_args().count
    if count < 1:
        parser.error("there must be some Jobs")
    pods = count * PODS_PER_JOB
    manifests = [job(f"job-{index}", task("w", PODS_PER_JOB, {"gpus": 1})) for index in range(count)]

    with (
        Cluster(Options(feature_gates={}, runtime_config={}, install_accounts=False)) as cluster,
        ThreadPoolExecutor(1) as watcher,
    ):
        cluster.create(*(o.node(f"node-{index}", gpus=GPUS_PER_NODE) for index in range(count)))
        scheduler = Scheduler(cluster).start()
        eventually(lambda: cluster.find("Queue", "default"))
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
    return 0


if __name__ == "__main__":
    sys.exit(main())
