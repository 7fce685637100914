"""Times /metrics and the dashboard on a large cluster of DRA GPUs, with a real control plane and Chromium."""

import argparse
import re
import sys
import time
import urllib.request
from pathlib import Path

from harness import Cluster, Json, Options, Process, Scheduler, eventually
from harness import objects as o
from harness.browser import Browser
from race import GPUS_PER_NODE, cpu_seconds

QUEUES = 12
REQUESTS = 5
# A little more than the scheduler keeps a snapshot for.
PAUSE_SECONDS = 2.5


def hardware(index: int) -> list[Json]:
    """One node in a hundred is cordoned, and one has a failed GPU."""
    name = f"node-{index:04}"
    gpus = [o.gpu(each) for each in range(GPUS_PER_NODE)]
    if index % 100 == 37:
        gpus[0]["taints"] = [{"key": "example.com/xid", "value": "79", "effect": "NoSchedule"}]
    return [o.node(name, unschedulable=index % 100 == 71), o.resource_slice(name, gpus)]


def fill(cluster: Cluster, nodes: int, running: int, waiting: int) -> None:
    cluster.create(o.device_class(), *(o.queue(f"team-{index}") for index in range(QUEUES)))
    cluster.create(*(each for index in range(nodes) for each in hardware(index)))
    cluster.create(*(o.claim(f"p{index}", o.request((8, 8, 4, 8, 2)[index % 5])) for index in range(running)))
    cluster.create(*(o.pod(f"p{i}", claim=f"p{i}", queue=f"team-{i * QUEUES // running}") for i in range(running)))
    cluster.create(*(o.pod(f"w{i}", requests={"cpu": "99"}, queue=f"team-{i % QUEUES}") for i in range(waiting)))


def fetch(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return bytes(answer.read())


def time_requests(scheduler: Process, url: str) -> str:
    before = cpu_seconds(scheduler)
    for _ in range(REQUESTS):
        time.sleep(PAUSE_SECONDS)
        size = len(fetch(url))
    return f"{size / 1024:.0f} KiB, {1000 * (cpu_seconds(scheduler) - before) / REQUESTS:.0f} ms of berth's CPU"


def time_page(browser: Browser, url: str) -> str:
    browser.open(url)
    eventually(lambda: browser.text("#map-count"))
    browser.call("Performance.enable", timeDomain="threadTicks")

    def busy_seconds() -> float:
        metrics = browser.call("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

    before = busy_seconds()
    for _ in range(REQUESTS):
        browser.evaluate("refresh().then(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))))")
    milliseconds = 1000 * (busy_seconds() - before) / REQUESTS
    return f"{milliseconds:.0f} ms of its main thread, {browser.evaluate('document.all.length')} elements"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench dashboard", description=__doc__)
    parser.add_argument("nodes", nargs="?", type=int, default=5000, help="of 8 GPUs each; 5,000 by default")
    parser.add_argument("--screenshot", type=Path, metavar="FILE.png")
    arguments = parser.parse_args()
    if arguments.nodes < 1:
        parser.error("there must be some nodes")
    running, waiting = arguments.nodes * 3 // 5, arguments.nodes // 5

    with Cluster(Options(install_accounts=False)) as cluster:
        fill(cluster, arguments.nodes, running, waiting)
        scheduler = Scheduler(cluster).start()
        url = eventually(lambda: re.findall(r"dashboard on (\S+)", scheduler.log()))[0]
        all_bound = f'berth_bindings_total{{result="bound"}} {running}\n'.encode()
        while all_bound not in fetch(f"{url}/metrics"):
            scheduler.require_running()
            time.sleep(PAUSE_SECONDS)
        # Events and conditions follow the bindings.
        spent = -1.0
        while cpu_seconds(scheduler) - spent > 0.02:
            spent = cpu_seconds(scheduler)
            time.sleep(PAUSE_SECONDS)

        print(f"{arguments.nodes} nodes, {running} running pods and {waiting} waiting")
        print("A scrape:", time_requests(scheduler, f"{url}/metrics"))
        print("A refresh:", time_requests(scheduler, f"{url}/data/state"))
        with Browser(cluster.dir / "chromium") as browser:
            print("The page:", time_page(browser, url))
            if arguments.screenshot:
                browser.screenshot(arguments.screenshot)
    return 0


if __name__ == "__main__":
    sys.exit(main())
