"""Tuned objects, by hand and through a real control plane, on folders that stand for hosts."""

import json

import pytest

from harness import ROOT, eventually, run_berth
from harness import objects as o
from harness.tuned_host import CAN_CHROOT, CPU, TunedHost, profile, tuned
from test_profiles import PATIENCE, Machine, cordoned

pytestmark = pytest.mark.skipif(not CAN_CHROOT, reason="needs root and a static busybox, to run a host's programs")

EXAMPLE = ROOT / "examples/tuning/tuned.yaml"
SWAPPINESS = "proc/sys/vm/swappiness"
EVERY_SECTION = """[sysctl]
vm.swappiness=1
[sysfs]
/sys/kernel/mm/*/defrag=never
[vm]
transparent_hugepages=always
[cpu]
governor=performance
[bootloader]
cmdline=iommu=pt
"""


def listing(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def conditions(cluster, name, namespace="kube-system"):
    found = cluster.get("Tuned", name, namespace).get("status", {}).get("conditions", [])
    return {each["type"]: (each["status"], each.get("message", "")) for each in found}


def test_the_example_is_rendered_and_accepted(cluster):
    settings = json.loads(run_berth("tune", "render", "-f", EXAMPLE, "-o", "json").stdout)
    assert (settings["kernelArgs"], settings["sysctls"]["vm.swappiness"]) == (["iommu=pt"], "10")
    cluster.kubectl("create", "--validate=strict", "-f", EXAMPLE)


def test_by_hand_it_is_applied_checked_and_reverted_and_leaves_the_kubelet_alone(tmp_path):
    host, wanted = TunedHost(tmp_path), tuned("t", custom=EVERY_SECTION)
    before = host.snapshot()
    assert host.tune("check", wanted).returncode == 1
    assert "reboot needed: the node lacks iommu=pt" in host.tune("apply", wanted).stdout
    files = [SWAPPINESS, "sys/kernel/mm/transparent_hugepage/defrag", f"{CPU}/cpufreq/policy3/scaling_governor"]
    assert [host.read(file) for file in files] == ["1", "never", "performance"]
    assert "-vm.swappiness = 1" in host.read("etc/sysctl.d/99-zz-berth-tuning.conf")
    assert not (tmp_path / "etc/kubernetes").exists()
    host.reboot()
    assert "nothing changed" in host.tune("apply", wanted).stdout
    assert host.tune("check", wanted).returncode == 0

    host.tune("revert")
    host.reboot()
    host.tune("revert")
    assert host.snapshot() == before

    failed = host.tune("apply", tuned("t", custom="[sysctl]\nvm.swappiness=1\nvm.no_such_thing=1"))
    assert (failed.returncode, "no_such_thing" in failed.stderr, host.snapshot()) == (1, True, before)


def test_by_hand_a_node_chooses_among_profiles_and_hugepages_restart_the_kubelet(tmp_path):
    host = TunedHost(tmp_path)
    host.write("proc/sys/vm/nr_hugepages", "0")
    rules = [{"profile": name, "priority": 10, "match": [{"label": name}]} for name in ("pages", "script")]
    both = tuned("t", *rules, pages="[sysctl]\nvm.nr_hugepages=16", script="[main]\n[script]\nscript=a.sh")
    assert "recommends both pages and script" in host.tune("apply", both).stderr
    assert 'did you mean "Tuned"' in host.tune("apply", listing(profile(), both | {"kind": "tuned"})).stderr
    refused = host.tune("apply", listing(both, o.node("n", labels={"script": ""}))).stderr
    assert 'Tuned kube-system/t: profile script: line 2: the section "script" is not supported' in refused
    done = host.tune("apply", listing(both, o.node("n", labels={"pages": ""})), "--restart")
    assert (done.returncode, host.systemctl_calls()[-1]) == (0, "restart kubelet.service")

    assert host.tune("apply", listing(profile(), tuned("t", custom=EVERY_SECTION))).returncode == 0
    assert (host.read(SWAPPINESS), host.read("proc/sys/vm/nr_hugepages")) == ("1", "0")
    assert host.read("proc/sys/kernel/sched_rt_runtime_us") == "-1"


def test_it_rolls_out_as_a_profile_does_and_a_bad_edit_changes_nothing(cluster, scheduler, tmp_path):
    first, second = (Machine(cluster, tmp_path, name, reboot=True) for name in ("n1", "n2"))
    on_n1 = {"profile": "boot", "priority": 5, "match": [{"label": "kubernetes.io/hostname", "value": "n1"}]}
    cluster.create(
        tuned("base", base="[sysctl]\nvm.swappiness=7"),
        tuned("boot", on_n1, boot="[main]\ninclude=base\n[bootloader]\ncmdline=iommu=pt"),
        tuned("tenant", {"profile": "p", "priority": 0}, namespace="default", p="[sysctl]\nvm.swappiness=99"),
    )
    scheduler.start()
    first.await_reboot_request()
    assert cordoned(cluster) == ["n1"]
    first.reboot()
    applied = {"Valid": ("True", ""), "Applied": ("True", "1 of 1 nodes are tuned")}
    eventually(lambda: [conditions(cluster, name) for name in ("base", "boot")], [applied] * 2, timeout=PATIENCE)
    assert [each.host.read(SWAPPINESS) for each in (first, second)] == ["7", "7"]
    assert (cordoned(cluster), second.host.systemctl_calls()) == ([], [])
    assert "counts only in the namespaces" in conditions(cluster, "tenant", "default")["Valid"][1]

    edit = {"spec": {"profile": [{"name": "base", "data": "[sysctl]\nvm.swappiness=8\n[net]"}]}}
    cluster.patch("Tuned", "base", edit, "kube-system")
    eventually(lambda: ['section "net"' in text for _, text in conditions(cluster, "boot").values()], [True, True])
    assert [each.host.read(SWAPPINESS) for each in (first, second)] == ["7", "7"]
    cluster.delete("Tuned", "base", "kube-system")
    eventually(lambda: second.host.read(SWAPPINESS), "60")
    assert first.host.read(SWAPPINESS) == "7"
