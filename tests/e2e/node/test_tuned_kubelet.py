"""A real kubelet with the drop-in that the agent writes. The agent itself tunes only a folder."""

import os

import pytest

from harness import eventually
from harness.node import KUBELET_ROOT, NODE, shell_pod
from harness.tuned_host import ROLE, TunedHost, profile

SHOW_CPUS = "grep Cpus_allowed_list /proc/self/status | cut -f2"


def restart_kubelet(node, *flags):
    node.kubelet.kill()
    for state in KUBELET_ROOT.glob("*_manager_state"):
        state.unlink()
    node.start_kubelet(*flags)
    eventually((KUBELET_ROOT / "cpu_manager_state").exists, timeout=120)


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_a_guaranteed_pod_gets_its_exclusive_cpu(node, tmp_path):
    others = ",".join(map(str, sorted(os.sched_getaffinity(0) - {1})))
    wanted = profile(cpu={"reserved": others, "isolated": "1"}, numa={"topologyPolicy": "restricted"})
    host = TunedHost(tmp_path)
    host.write("sys/devices/system/cpu/present", f"0-7,{others}")
    # Whatever room this machine's disk has left must not evict the pod.
    disks = '{"evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%", "nodefs.inodesFree": "0%"}}'
    wanted["metadata"]["annotations"] = {"kubeletconfig.experimental": disks}
    host.tune("apply", wanted).check_returncode()

    node.cluster.patch("Node", NODE, {"metadata": {"labels": {ROLE: ""}}})
    node.cluster.create(wanted)
    try:
        restart_kubelet(node, f"--config-dir={host.root}/etc/kubernetes/kubelet.conf.d")
        eventually(lambda: node.cluster.find("RuntimeClass", "performance-rt"))
        pod = shell_pod("pinned", SHOW_CPUS, runtimeClassName="performance-rt")
        pod["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "1", "memory": "64Mi"}}
        node.cluster.create(pod)
        node.await_phase("Succeeded", "pinned")
        assert node.logs("pinned").strip() == "1"
        node.delete_pods("pinned")
    finally:
        node.cluster.delete("PerformanceProfile", "rt")
        restart_kubelet(node)
