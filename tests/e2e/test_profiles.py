"""The roll-out of PerformanceProfiles: a real control plane, and real agents on folders that stand for hosts."""

import json
import os
from pathlib import Path

import pytest

from harness import ApiError, eventually, stays
from harness import objects as o
from harness.tuned_host import AGENT, CAN_CHROOT, ROLE, TunedHost, profile

KIND = "PerformanceProfile"
V1 = "performance.openshift.io/v1"
PATIENCE = 90
needs_hosts = pytest.mark.skipif(not CAN_CHROOT, reason="needs root and a static busybox, to run a host's programs")


class Machine:
    """A node whose kubelet is played by the test."""

    def __init__(self, cluster, folder, name, **tuning):
        self.cluster, self.name = cluster, name
        self.host = TunedHost(folder / name)
        self.config = folder / f"{name}.json"
        self.config.write_text(json.dumps({"tuning": {"driftInterval": "500ms", **tuning}}))
        cluster.create(o.node(name, labels={ROLE: ""}))
        self.start()

    def start(self):
        status = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"bootID": self.host.read("proc/sys/kernel/random/boot_id")},
        }
        self.cluster.patch("Node", f"{self.name}/status", {"status": status})
        flags = [f"--host-root={self.host.root}", f"--node-name={self.name}", f"--config={self.config}"]
        command = [
            AGENT,
            "run",
            *flags,
            f"--kubeconfig={self.cluster.kubeconfig_of('berth-agent')}",
            "--listen=127.0.0.1:0",
        ]
        self.agent = self.cluster.spawn(f"agent-{self.name}", command)

    def reboot(self):
        self.agent.kill()
        self.host.reboot()
        self.start()

    def await_reboot_request(self):
        eventually(lambda: "reboot" in self.host.systemctl_calls(), timeout=PATIENCE)


def status(cluster, name="rt"):
    return cluster.get(KIND, name).get("status", {})


def verdict(cluster, name="rt"):
    return {
        each["type"]: each["reason"] for each in status(cluster, name).get("conditions", []) if each["status"] == "True"
    }


def await_states(cluster, **wanted):
    eventually(
        lambda: {each["name"]: each["state"] for each in status(cluster).get("nodes", [])}, wanted, timeout=PATIENCE
    )


def cordoned(cluster):
    return [node["metadata"]["name"] for node in cluster.items("Node") if node["spec"].get("unschedulable")]


def test_the_crd_defaults_and_validates(cluster):
    cluster.create(profile("new"), profile("old") | {"apiVersion": V1})
    moves = {each["metadata"]["name"]: each["spec"]["globallyDisableIrqLoadBalancing"] for each in cluster.items(KIND)}
    assert moves == {"new": False, "old": True}
    for bad in (
        {"cpu": {"reserved": "0", "isolated": "all"}},
        {"nodeSelector": {"a": "", "b": ""}},
        {"hugepages": {"pages": [{"size": "1G"}]}},
        {"realTimeKernel": {"enabled": True}, "workloadHints": {"realTime": False}},
        {"workloadHints": {"highPowerConsumption": True, "perPodPowerManagement": True}},
    ):
        with pytest.raises(ApiError, match="422"):
            cluster.create(profile(**bad))


def test_bad_and_clashing_profiles_are_degraded(cluster, scheduler):
    cluster.create(
        o.node("n1", labels={"a": "", "b": ""}),
        *[profile(name, nodeSelector={name: ""}) for name in ("a", "b", "idle")],
        profile("bad", cpu={"reserved": "0-1", "isolated": "1"}),
    )
    scheduler.start()
    wanted = {
        "a": {"Degraded": "NodeFailed"},
        "b": {"Degraded": "NodeFailed"},
        "bad": {"Degraded": "InvalidProfile"},
        "idle": {"Available": "AsExpected", "Upgradeable": "AsExpected"},
    }
    eventually(lambda: {name: verdict(cluster, name) for name in wanted}, wanted)
    assert "a and b both select" in status(cluster, "a")["nodes"][0]["message"]
    assert len(status(cluster, "idle")["conditions"]) == 4


@needs_hosts
def test_a_restart_can_wait_for_a_window_of_maintenance(cluster, scheduler, tmp_path):
    _, second = (Machine(cluster, tmp_path, name, reboot=True) for name in ("n1", "n2"))

    def book(name, node, **spec):
        window = {"start": "2020-01-01T00:00:00Z", "end": "2100-01-01T00:00:00Z"}
        selector = {"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node}}}
        cluster.create(o.manifest("berth.dev/v1alpha1", "Reservation", name, spec=window | selector | spec))

    book("for-a-team", "n1", queues=["default"])
    cluster.create(profile())
    scheduler.start(config={"profiles": {"onlyInMaintenance": True, "maxUnavailable": 2}})
    await_states(cluster, n1="NeedsRestart", n2="NeedsRestart")
    assert "waits for a Reservation" in status(cluster)["nodes"][0]["message"]
    assert cordoned(cluster) == []
    book("down", "n2")
    second.await_reboot_request()
    assert cordoned(cluster) == ["n2"]


@needs_hosts
def test_nodes_restart_one_at_a_time_and_revert_the_same_way(cluster, scheduler, tmp_path):
    first, second = (Machine(cluster, tmp_path, name, reboot=True) for name in ("n1", "n2"))
    before = first.host.snapshot()
    cluster.patch("Node", "n2", {"spec": {"unschedulable": True}})
    budget = o.manifest(
        "policy/v1", "PodDisruptionBudget", "web", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    )
    web, trainer, daemon = (
        o.pod(name, nodeName="n1", terminationGracePeriodSeconds=30) for name in ("web", "trainer", "daemon")
    )
    web["metadata"]["labels"] = {"app": "web"}
    trainer["metadata"]["labels"] = {"berth.dev/group": "train"}
    daemon["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "u", "controller": True}
    ]
    cluster.create(budget, web, trainer, daemon, profile())
    cluster.patch(
        "PodDisruptionBudget",
        "web/status",
        {"status": {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1}},
    )
    for name in ("web", "trainer", "daemon"):
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        cluster.patch("Pod", f"{name}/status", {"status": running})

    def deleted():
        return [pod["metadata"]["name"] for pod in cluster.items("Pod") if "deletionTimestamp" in pod["metadata"]]

    eventually(
        lambda: all("berth.dev/tuning" in n["metadata"].get("annotations", {}) for n in cluster.items("Node")),
        timeout=PATIENCE,
    )
    berth = scheduler.start()
    await_states(cluster, n1="WaitingForGangs", n2="NeedsRestart")
    assert second.host.read("proc/sys/vm/swappiness") == "10"
    assert (cordoned(cluster), deleted()) == (["n1", "n2"], [])
    assert cluster.get("RuntimeClass", "performance-rt")["handler"] == "runc"

    cluster.finish_pod("trainer")
    await_states(cluster, n1="Draining", n2="NeedsRestart")
    stays(deleted, [], seconds=2)
    berth.kill()
    cluster.delete("PodDisruptionBudget", "web")
    scheduler.start()
    eventually(deleted, ["web"])
    assert "reboot" not in first.host.systemctl_calls()
    cluster.delete("Pod", "web")
    first.await_reboot_request()

    cluster.patch(KIND, "rt", {"metadata": {"annotations": {"performance.openshift.io/pause-reconcile": "true"}}})
    first.reboot()
    await_states(cluster, n1="Applied", n2="NeedsRestart")
    assert verdict(cluster) == {"Progressing": "Paused"}
    cluster.patch(KIND, "rt", {"metadata": {"annotations": None}})
    second.await_reboot_request()
    second.reboot()
    await_states(cluster, n1="Applied", n2="Applied")
    assert (cordoned(cluster), set(verdict(cluster))) == (["n2"], {"Available", "Upgradeable"})

    first.host.write("proc/sys/vm/swappiness", "90")
    eventually(lambda: cluster.items("Event", fieldSelector="reason=TuningDrift"))
    assert first.host.read("proc/sys/vm/swappiness") == "10"

    cluster.delete(KIND, "rt")
    machines = [first, second]
    while machines:
        [called] = eventually(
            lambda: [each for each in machines if "reboot" in each.host.systemctl_calls()], timeout=PATIENCE
        )
        called.reboot()
        machines.remove(called)
    eventually(
        lambda: [key for n in cluster.items("Node") for key in n["metadata"].get("annotations", {}) if "tuning" in key],
        [],
    )
    assert first.host.snapshot() == before
    assert (cordoned(cluster), cluster.items("RuntimeClass")) == (["n2"], [])


@needs_hosts
def test_reboots_are_opt_in_and_a_failure_stops_the_line(cluster, scheduler, tmp_path):
    first, second = (Machine(cluster, tmp_path, name) for name in ("n1", "n2"))
    cluster.create(profile(realTimeKernel={"enabled": True}))
    scheduler.start(config={"profiles": {"gangWait": "0s"}})
    await_states(cluster, n1="Failed", n2="Failed")
    assert "no realtime kernel" in status(cluster)["nodes"][0]["message"]

    cluster.patch(KIND, "rt", {"spec": {"realTimeKernel": None}})
    await_states(cluster, n1="NeedsReboot", n2="NeedsReboot")
    assert (cordoned(cluster), verdict(cluster)) == ([], {"Progressing": "RebootRequired"})
    for each in (first, second):
        assert each.host.read("run/reboot-required")
        each.reboot()
        each.host.write("break-kubelet", "")
    await_states(cluster, n1="Applied", n2="Applied")

    cluster.patch(KIND, "rt", {"spec": {"numa": {"topologyPolicy": "restricted"}}})
    eventually(lambda: cluster.items("Event", fieldSelector="reason=RolloutFailed"), timeout=PATIENCE)
    [failed] = cordoned(cluster)
    stays(lambda: cordoned(cluster), [failed], seconds=2)
    assert verdict(cluster) == {"Degraded": "NodeFailed"}

    for each in (first, second):
        (each.host.root / "break-kubelet").unlink()
    cluster.patch("Node", failed, {"spec": {"unschedulable": False}})
    await_states(cluster, n1="Applied", n2="Applied")
    assert cordoned(cluster) == []
    assert "reboot" not in first.host.systemctl_calls() + second.host.systemctl_calls()


@needs_hosts
def test_tuning_is_done_in_the_hosts_ipc_namespace(cluster, tmp_path):
    init = cluster.spawn("init", ["unshare", "--ipc", "sleep", "infinity"])
    theirs = Path(f"/proc/{init.pid}/ns/ipc")
    eventually(lambda: os.readlink(theirs) != os.readlink("/proc/self/ns/ipc"))
    machine = Machine(cluster, tmp_path, "n1")
    (machine.host.root / "proc/1/ns").mkdir(parents=True)
    (machine.host.root / "proc/1/ns/ipc").symlink_to(theirs)
    # It waits, so that the test can look at it.
    os.mkfifo(machine.host.root / "go")
    machine.host.install("update-grub", "echo $$ >/pid; read -r _ </go")
    cluster.create(profile())
    pid = eventually(lambda: machine.host.read("pid"))
    ours = os.readlink(f"/proc/{pid}/ns/ipc")
    (machine.host.root / "go").write_text("\n")
    assert ours == os.readlink(theirs)
