"""Repairs and upgrades of the driver: real agents and the real roll-out, on the stand-in for NVML."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from harness import eventually, stays
from harness import objects as o
from harness.agent import gpu_worker, hold, start_agent
from harness.gpu_host import GpuHost, a100
from harness.tuned_host import CAN_CHROOT
from observations import events, pod_names
from test_agent_driver import DRA, details, device, label, listed

pytestmark = pytest.mark.skipif(not CAN_CHROOT, reason="needs root and a static busybox, to run a host's programs")

DRIVER = {"app.kubernetes.io/component": "driver"}


@pytest.fixture(autouse=True)
def root():
    """Short enough for the paths of sockets. It is made first, so that it outlasts the agents."""
    with tempfile.TemporaryDirectory(prefix="host") as folder:
        yield Path(folder)


def owned_by(kind, name="owner"):
    return {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u", "controller": True}]}


def mark(cluster, key, node="n1"):
    return json.loads(cluster.get("Node", node)["metadata"].get("annotations", {}).get(f"berth.dev/{key}", "{}"))


def step(cluster, node="n1"):
    return mark(cluster, "tuning-restart", node).get("step")


def cordoned(cluster):
    return [node["metadata"]["name"] for node in cluster.items("Node") if node["spec"].get("unschedulable")]


def history(cluster, gpu):
    return [(each["action"], each["outcome"]) for each in listed(cluster)[gpu].get("repairs", [])]


def test_a_failed_gpu_is_emptied_reset_and_returned_but_only_once(cluster, scheduler, root):
    busy = [{"pid": 7, "memoryMiB": 1}]
    host = GpuHost(root, [a100(index, processes=busy) for index in range(3)])
    host.install_program("usr/bin/nvidia-smi")
    cluster.create(gpu_worker())
    hold(cluster, "replaceable", "gpu-0", owned_by("ReplicaSet"))
    hold(cluster, "bare", "gpu-2")
    hold(cluster, "finishing", "gpu-1", owned_by("ReplicaSet"))
    paused = scheduler.start(config={"eviction": "paused"})
    agent = start_agent(cluster, host, **DRA)
    eventually(lambda: details(cluster), ["", "", ""])

    host.change(1, fields={"230": 4})
    host.change(2, fields={"230": 1})
    host.raise_xid(0, 48)
    eventually(lambda: len(mark(cluster, "stranded-pods").get("pods", [])), 1)
    stays(lambda: len(pod_names(cluster)), 3, seconds=0.5)
    paused.terminate()
    scheduler.start()
    eventually(lambda: pod_names(cluster), ["bare", "finishing"])
    assert "bare" in dict(events(cluster, "GPUFailed")) and host.calls() == []

    host.change(1, fields={})
    host.change(2, fields={})
    host.change(0, processes=[])
    eventually(lambda: history(cluster, "gpu-0"), [("reset", "returned")])
    assert host.calls() == [f"nvidia-smi --gpu-reset -i {host.gpus[0]['uuid']}"]
    assert (details(cluster), cordoned(cluster)) == (["", "", ""], [])

    host.raise_xid(0, 48)
    eventually(lambda: history(cluster, "gpu-0"), [("reset", "returned"), ("none", "failed")])
    agent.terminate()
    host.reboot()
    start_agent(cluster, host, **DRA)
    eventually(lambda: details(cluster), ["a repair has not helped", "", ""])
    device(cluster, "cordon", "gpu-0")
    device(cluster, "uncordon", "gpu-0")
    eventually(lambda: details(cluster), ["", "", ""])
    assert (len(host.calls()), step(cluster)) == (1, None)


def test_a_refused_reset_leads_to_a_reboot_where_that_is_allowed(cluster, scheduler, root):
    host = GpuHost(root, 2)
    host.install_program("usr/bin/nvidia-smi")
    host.install_program("sbin/reboot")
    (host.folder / f"client-{os.getpid()}").touch()
    cluster.create(gpu_worker())
    hold(cluster, "bystander", "gpu-1")
    scheduler.start()
    agent = start_agent(cluster, host, repair={"reboot": True}, **DRA)
    eventually(lambda: details(cluster), ["", ""])

    host.raise_xid(0, 48)
    eventually(lambda: host.calls()[1:], ["reboot "])
    assert (cordoned(cluster), pod_names(cluster)) == (["n1"], [])
    assert "In use by another client" in listed(cluster)["gpu-0"]["repairs"][0]["detail"]
    agent.kill()
    host.reboot()
    start_agent(cluster, host, repair={"reboot": True}, **DRA)
    eventually(lambda: history(cluster, "gpu-0"), [("reset", "refused"), ("reboot", "returned")])
    eventually(lambda: cordoned(cluster), [])


def test_driver_pods_are_replaced_in_turn_and_a_failure_stops_the_line(cluster, scheduler, root):
    def template(image):
        return {"metadata": {"labels": DRIVER}, "spec": {"containers": [{"name": "driver", "image": image}]}}

    def start_driver(node, image):
        pod = o.manifest("v1", "Pod", f"{image}-{node}", {"labels": DRIVER} | owned_by("DaemonSet", "driver"))
        cluster.create(pod | {"spec": template(image)["spec"] | {"nodeName": node, "terminationGracePeriodSeconds": 0}})
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        cluster.patch("Pod", f"{image}-{node}/status", {"status": ready})

    hosts = {name: GpuHost(root / name, 2) for name in ("n1", "n2", "n3")}
    agents = {name: start_agent(cluster, host, name, **DRA) for name, host in hosts.items()}
    spec = {"selector": {"matchLabels": DRIVER}, "template": template("old"), "updateStrategy": {"type": "OnDelete"}}
    cluster.create(*map(gpu_worker, hosts), o.manifest("apps/v1", "DaemonSet", "driver", spec=spec))
    for name in hosts:
        start_driver(name, "old")
        eventually(lambda name=name: mark(cluster, "gpu-upkeep", name).get("usableGPUs"), 2)
    hold(cluster, "work", "gpu-0")
    scheduler.start(config={"profiles": {"driverDaemonSet": "default/driver"}})
    cluster.patch("DaemonSet", "driver", {"spec": {"template": template("new")}})

    hosts["n2"].change(1, miscalculates=True)
    for name in ("n1", "n2"):
        eventually(lambda name=name: f"old-{name}" in pod_names(cluster), False)
        assert (cordoned(cluster), hosts[name].is_open(agents[name].pid)) == ([name], False)
        assert "work" not in pod_names(cluster)
        hosts[name].upgrade_driver("590.1.2")
        start_driver(name, "new")
    eventually(lambda: mark(cluster, "gpu-upkeep", "n2")["usableGPUs"], 1)
    stays(lambda: (step(cluster, "n2"), cordoned(cluster)), ("Testing", ["n2"]), seconds=1.5)
    assert cluster.get("Node", "n1")["metadata"]["labels"]["nvidia.com/cuda.driver.major"] == "590"
    assert "old-n3" in pod_names(cluster)


def test_a_hosts_own_driver_is_installed_by_its_owners_command(cluster, scheduler, root):
    host = GpuHost(root, 1)
    os.mkfifo(root / "go")
    host.install_program("sbin/install", '[ "$1" = 590 ] || { echo "no such package"; exit 1; }; read -r _ </go')
    cluster.create(gpu_worker())
    scheduler.start()
    agent = start_agent(cluster, host, installDriver=["/sbin/install"], **DRA)
    label(cluster, "berth.dev/driver-version", "599")
    eventually(lambda: step(cluster), "Failed")
    assert "no such package" in mark(cluster, "tuning-restart")["message"]

    label(cluster, "berth.dev/driver-version", "590")
    eventually(host.calls, ["install 599", "install 590"])
    assert (cordoned(cluster), host.is_open(agent.pid)) == (["n1"], False)
    host.upgrade_driver("590.1.2")
    (root / "go").write_text("\n")
    eventually(lambda: (cordoned(cluster), details(cluster)), ([], [""]))
