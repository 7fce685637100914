"""NodeResourceTopology, from a real kubelet's podresources and this machine's own CPUs."""

import os

import pytest

from harness import eventually
from harness.agent import start_agent
from harness.node import KUBELET_ROOT, NODE, shell_pod


@pytest.fixture
def pinning_node(node):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs a CPU to reserve and one to pin")
    before = dict(node.settings)

    def restart(settings):
        node.kubelet.kill()
        (KUBELET_ROOT / "cpu_manager_state").unlink(missing_ok=True)
        node.settings = settings
        node.start_kubelet()

    restart(
        before
        | {
            "cpuManagerPolicy": "static",
            "reservedSystemCPUs": str(cpus[0]),
            "topologyManagerPolicy": "single-numa-node",
        }
    )
    yield node
    restart(before)


def test_zones_follow_what_the_kubelet_pins(pinning_node):
    node, cluster = pinning_node, pinning_node.cluster
    agent = start_agent(cluster, None, NODE)

    def cpus(amount):
        zones = (cluster.find("NodeResourceTopology", NODE) or {}).get("zones", [])
        return sum(int(each[amount]) for zone in zones for each in zone.get("resources", []) if each["name"] == "cpu")

    free = eventually(lambda: cpus("available"))
    assert (cpus("capacity"), cpus("allocatable")) == (free + 1, free)
    policies = {each["name"]: each["value"] for each in cluster.get("NodeResourceTopology", NODE)["attributes"]}
    assert (policies["topologyManagerPolicy"], policies["topologyManagerScope"]) == ("single-numa-node", "container")

    pinned = shell_pod("pinned", requests={"cpu": "1", "memory": "32Mi"})
    resources = pinned["spec"]["containers"][0]["resources"]
    resources["limits"] = resources["requests"]
    cluster.create(pinned)
    eventually(lambda: cpus("available"), free - 1, timeout=120)
    node.delete_pods("pinned")
    eventually(lambda: cpus("available"), free, timeout=120)

    cluster.delete("NodeResourceTopology", NODE)
    eventually(lambda: cpus("available"), free)
    assert agent.terminate() == 0
    cluster.delete("NodeResourceTopology", NODE)
