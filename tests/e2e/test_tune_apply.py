"""`berth-agent tune apply` and `revert`, and `berth tune check`, on a folder that stands for a host."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.gpu_host import GpuHost
from harness.tuned_host import (
    BUSYBOX,
    CAN_CHROOT,
    CPU,
    GRUBBY,
    PLAIN_KERNEL,
    REALTIME_KERNELS,
    TunedHost,
    hugepages,
    profile,
)

pytestmark = pytest.mark.skipif(not CAN_CHROOT, reason="needs root and a static busybox, to run a host's programs")

PAGES = "sys/devices/system/node/node1/hugepages/hugepages-1048576kB/nr_hugepages"
RECORD = "var/lib/berth/tuning.json"
REALTIME = {"realTimeKernel": {"enabled": True}}
FULL = profile(
    annotations={
        "performance.openshift.io/enable-rps": "true",
        "berth.dev/sysctls": "{net.ipv4.tcp_rmem: 1 2 3, vm.swappiness: 0}",
        "berth.dev/sysfs": "/sys/kernel/mm/*/defrag: never",
    },
    cpu={"reserved": "0,4", "isolated": "1-2,5-6", "offlined": "3,7"},
    hugepages=hugepages({"size": "1G", "count": 4, "node": 1}, {"size": "2M", "count": 16}),
    globallyDisableIrqLoadBalancing=True,
    **REALTIME,
)


@pytest.fixture
def host(tmp_path):
    made = TunedHost(tmp_path / "host")
    made.install_kernels(*REALTIME_KERNELS)
    return made


def succeed(host, verb, wanted=None, *flags):
    done = host.tune(verb, wanted, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def differing(host, wanted):
    done = host.tune("check", wanted, "-o", "json")
    found = [row["setting"] for row in json.loads(done.stdout)["settings"] if row["status"] == "differs"]
    assert done.returncode == bool(found)
    return found


def test_a_profile_from_start_to_end(host):
    before = host.snapshot()
    assert {"boot with the realtime kernel", "/proc/sys/vm/swappiness"} <= set(differing(host, FULL))

    assert "reboot needed" in succeed(host, "apply", FULL)
    at_once = {
        "proc/sys/vm/swappiness": "0",
        "proc/sys/net/ipv4/tcp_rmem": "1 2 3",
        "proc/irq/24/smp_affinity": "00000011",
        "proc/irq/25/smp_affinity": "01",
        "sys/devices/virtual/net/veth0/queues/rx-0/rps_cpus": "00000011",
        "sys/kernel/mm/transparent_hugepage/defrag": "never",
        f"{CPU}/cpufreq/policy5/scaling_governor": "performance",
        f"{CPU}/cpu7/online": "0",
        PAGES: "4",
    }
    assert {path: host.read(path) for path in at_once} == at_once
    assert host.read("run/reboot-required")
    assert host.systemctl_calls() == ["daemon-reload"]
    flag = host.read("etc/systemd/system/kubelet.service.d/zz-berth-config-dir.conf")
    assert flag.endswith("$KUBELET_ARGS --config-dir=/etc/kubernetes/kubelet.conf.d")

    applied = host.snapshot()
    assert succeed(host, "apply", FULL).startswith("nothing changed")
    assert host.snapshot() == applied

    host.reboot()
    assert host.read("proc/sys/kernel/osrelease") == REALTIME_KERNELS[-1]
    assert "needed" not in succeed(host, "apply", FULL)
    assert differing(host, FULL) == []

    host.write("proc/sys/vm/dirty_ratio", "33")
    assert differing(host, FULL) == ["/proc/sys/vm/dirty_ratio"]
    assert "1 had drifted" in succeed(host, "apply", FULL)
    assert differing(host, FULL) == []

    assert "reboot needed: the node still has" in succeed(host, "revert")
    host.reboot()
    assert "needed" not in succeed(host, "revert")
    # Interrupts are numbered anew with each boot, which a folder does not do.
    fleeting = ("proc/irq/24/smp_affinity", "sys/devices/virtual/net/veth0/queues/rx-0/rps_cpus")
    assert host.snapshot() == before | {path: applied[path] for path in fleeting}


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="needs systemd-tmpfiles")
def test_systemd_brings_the_settings_back_at_a_boot(host):
    succeed(host, "apply", FULL)
    wanted = {PAGES: "4", f"{CPU}/cpu7/online": "0", f"{CPU}/cpufreq/policy5/scaling_governor": "performance"}
    for path in wanted:
        host.write(path, "1")
    subprocess.run(["systemd-tmpfiles", f"--root={host.root}", "--boot", "--create", "--remove"], check=True)
    assert {path: host.read(path) for path in wanted} == wanted
    assert host.read("var/lib/kubelet/cpu_manager_state") is None


def test_reverting_before_a_restart_leaves_no_trace(host):
    host.write("etc/sysctl.d/99-zz-berth-tuning.conf", "someone's")
    before = host.snapshot()
    succeed(host, "apply", FULL)
    succeed(host, "apply", profile())
    assert (host.read(PAGES), host.read(f"{CPU}/cpu7/online"), host.read("proc/irq/24/smp_affinity")) == (
        "0",
        "1",
        "ff",
    )
    assert "needed" not in succeed(host, "revert")
    assert host.snapshot() == before


def test_a_failure_leaves_the_node_as_it_was(host):
    (host.root / "sys/class/net/eth1/way-out").symlink_to("/etc/systemd")
    failures = {
        "No such file": profile(annotations={"berth.dev/sysctls": "vm.no_such: 1"}),
        "leads to /etc/systemd": profile(annotations={"berth.dev/sysfs": "/sys/class/net/eth1/way-out/*/*/*: 1"}),
        "no space left on device; the node was left as it was": FULL,
    }
    for already in (None, profile()):
        if already:
            (host.root / "break-grub").unlink()
            succeed(host, "apply", already)
        host.write("break-grub", "")
        before = host.snapshot()
        for cause, wanted in failures.items():
            done = host.tune("apply", wanted)
            assert done.returncode == 1 and cause in done.stderr, done.stderr
            assert host.snapshot() == before


def test_an_interrupted_run_can_be_finished_and_reverted(host):
    before = host.snapshot()
    working = (host.root / "usr/sbin/update-grub").read_text()
    host.install("update-grub", "kill -9 $PPID")
    assert host.tune("apply", FULL).returncode == -9
    (host.root / "usr/sbin/update-grub").write_text(working)
    succeed(host, "apply", FULL)
    assert "isolcpus" in host.read("boot/grub/next")
    succeed(host, "revert")
    assert host.snapshot() == before


def test_a_record_that_cannot_be_read_stops_everything(host):
    for text in ("{", '{"version": 2}'):
        host.write(RECORD, text)
        before = host.snapshot()
        assert RECORD in host.tune("apply", FULL).stderr
        assert RECORD in host.tune("revert").stderr
        assert host.snapshot() == before


def test_a_missing_kernel_is_installed_only_through_the_hook(tmp_path):
    host = TunedHost(tmp_path / "host")
    before = host.snapshot()
    assert "no realtime kernel is installed" in host.tune("apply", FULL).stderr
    assert host.snapshot() == before
    entry = "gnulinux-7-$1-advanced-u"
    host.install("fetch", f"""echo >/boot/vmlinuz-7-$1; echo "'{entry}'" >>/boot/grub/grub.cfg""")
    (tmp_path / "agent.yaml").write_text("tuning: {installKernel: [fetch]}")
    succeed(host, "apply", FULL, f"--config={tmp_path}/agent.yaml")
    assert host.read("boot/grub/next").startswith("gnulinux-advanced-u>gnulinux-7-realtime-advanced-u")


def test_a_reboot_that_does_not_help_is_not_asked_for_again(host):
    succeed(host, "apply", FULL)
    host.write("boot/grub/next", "0\nquiet")
    host.reboot()
    assert "after a reboot, the node lacks the realtime kernel" in host.tune("apply", FULL).stderr
    assert host.read("run/reboot-required") is None


def test_grubby_keeps_what_others_set(host):
    host.install("grubby", GRUBBY)
    host.write("boot/args", "ro nohz=off")
    host.write("boot/default", f"/boot/vmlinuz-{PLAIN_KERNEL}")
    succeed(host, "apply", FULL)
    assert "nohz=off" not in host.read("boot/args")
    assert host.read("boot/args").endswith("default_hugepagesz=1G hugepagesz=2M hugepages=16")
    assert host.read("boot/default").endswith(REALTIME_KERNELS[-1])
    host.write("boot/args", host.read("boot/args") + " audit=0")
    succeed(host, "revert")
    assert sorted(host.read("boot/args").split()) == ["audit=0", "nohz=off", "ro"]
    assert host.read("boot/default").endswith(PLAIN_KERNEL)


def test_the_kubelets_state_is_cleared_once_and_only_as_it_starts(host):
    host.write("etc/default/kubelet", 'KUBELET_ARGS="--config-dir /etc/own"')
    succeed(host, "apply", profile())
    assert "cpuManagerPolicy: static" in host.read("etc/own/90-berth-tuning.conf")
    host.reboot()
    host.write("var/lib/kubelet/memory_manager_state", "old")
    changed = profile(numa={"topologyPolicy": "restricted"})
    assert "restart of the kubelet needed" in succeed(host, "apply", changed)
    assert host.read("var/lib/kubelet/memory_manager_state") == "old"
    succeed(host, "apply", changed, "--restart")
    assert host.read("var/lib/kubelet/memory_manager_state") is None
    assert "needed" not in succeed(host, "apply", changed)
    assert [file.name for file in host.root.glob("etc/systemd/system/kubelet.service.d/*")] == ["10-kubeadm.conf"]


def test_a_kubelet_whose_flags_outrank_the_profile_is_not_called_tuned(host):
    host.write("etc/default/kubelet", "KUBELET_ARGS=--cpu-manager-policy=none --kube-reserved-cgroup=/a")
    assert "outrank the profile; remove --cpu-manager-policy from" in host.tune("apply", profile()).stderr
    host.reboot()
    done = host.tune("apply", profile())
    assert done.returncode == 1 and "started with the CPU manager policy none, not static" in done.stderr
    host.write("etc/default/kubelet", "")
    host.reboot()
    succeed(host, "apply", profile())
    assert differing(host, profile()) == []


def test_an_original_that_the_tuned_kernel_refuses_does_not_stop_a_revert(host):
    succeed(host, "apply", profile())
    host.reboot()
    succeed(host, "apply", profile())
    governor = host.root / CPU / "cpufreq/policy0/scaling_governor"
    # Not even root can write to a program that is running.
    shutil.copy(BUSYBOX, governor.with_name("sleep"))
    with subprocess.Popen([governor.with_name("sleep"), "600"]) as program:
        try:
            governor.with_name("sleep").replace(governor)
            assert "reboot needed" in succeed(host, "revert")
        finally:
            program.kill()
    assert host.read(f"{CPU}/cpufreq/policy1/scaling_governor") == "powersave"
    assert "isolcpus" not in host.read("boot/grub/next")


def test_crio_gets_the_per_pod_controls_and_keeps_its_interrupt_bans(host):
    assert "unavailable on containerd" in host.tune("apply", profile()).stderr
    host.install("crio", "")
    host.install("irqbalance", "")
    host.write("etc/sysconfig/irqbalance", "IRQBALANCE_BANNED_CPUS=06")
    assert host.tune("apply", profile()).stderr == ""
    assert "irq-load-balancing.crio.io" in host.read("etc/crio/crio.conf.d/99-berth-tuning.conf")
    assert "BANNED_CPUS=00000000" in host.read("etc/systemd/system/berth-irqbalance-reset.service")
    assert host.read("etc/sysconfig/irqbalance") == "IRQBALANCE_BANNED_CPUS=06"
    assert host.read("proc/irq/24/smp_affinity") == "ff"


def test_nic_queues_follow_the_reserved_cpus(host):
    host.write("run/queues", "32")
    host.install(
        "ethtool",
        'if [ $# = 4 ]; then echo $4 >/run/queues; else echo "Combined: 64\nCombined: $(cat /run/queues)"; fi',
    )
    succeed(host, "apply", profile(net={"userLevelNetworking": True}))
    assert host.read("run/queues") == "2"
    succeed(host, "revert")
    assert host.read("run/queues") == "32"


def test_latency_is_held_against_the_limit(host):
    succeed(host, "apply", profile())
    host.reboot()
    host.install("taskset", 'shift 2; exec "$@"')
    host.install(
        "cyclictest", "printf '000003 000900\\t000100\\n000021 000000\\t000001\\n# Max Latencies: 00003 00021\\n'"
    )
    slow = host.tune("check", profile(), "--latency=cyclictest")
    assert slow.returncode == 1
    assert "limit 20 us" in slow.stdout and "21 us, above the limit" in slow.stdout
    measured = json.loads(succeed(host, "check", profile(), "--latency=cyclictest", "--limit=21", "-o", "json"))
    assert measured["latency"]["histogram"] == [
        {"microseconds": 3, "samples": 1000},
        {"microseconds": 21, "samples": 1},
    ]
    assert "oslat is not installed" in host.tune("check", profile(), "--latency=oslat").stderr


def test_a_kernel_without_nvidias_module_is_refused(host):
    host.write("sys/module/nvidia/version", "580.126.20")
    before = host.snapshot()
    done = host.tune("apply", profile(**REALTIME))
    assert done.returncode == 1 and f"kernel {REALTIME_KERNELS[-1]} has no nvidia module" in done.stderr
    assert host.snapshot() == before
    host.write(f"lib/modules/{REALTIME_KERNELS[-1]}/modules.dep", "updates/dkms/nvidia.ko.xz: kernel/drm.ko")
    assert "reboot needed" in succeed(host, "apply", profile(**REALTIME))


def test_the_nodes_own_reservations_and_thresholds_are_kept(host):
    host.write("etc/default/kubelet", "KUBELET_ARGS=--config=/etc/kubelet.json --config-dir=/etc/own")
    own = {"kubeReserved": {"memory": "1Gi"}, "evictionHard": {"memory.available": "200Mi", "nodefs.available": "5%"}}
    host.write("etc/kubelet.json", json.dumps(own))
    host.write("etc/own/40-nodeadm.conf", "kubeReserved:\n  memory: 8362Mi")
    for _ in range(2):
        succeed(host, "apply", profile(numa={"topologyPolicy": "restricted"}))
        config = yaml.safe_load(host.read("etc/own/90-berth-tuning.conf"))
        assert config["kubeReserved"] == {"memory": "8362Mi"}
        assert own["evictionHard"].items() <= config["evictionHard"].items()
        assert config["reservedMemory"][0]["limits"] == {"memory": f"{8362 + 500 + 200}Mi"}
    host.write("etc/own/40-nodeadm.conf", "kubeReserved:\n\tmemory: 8362Mi")
    assert "40-nodeadm.conf:2" in host.tune("apply", profile()).stderr


def test_the_undo_record_of_the_first_release_restores_the_host(host):
    before = host.snapshot()
    succeed(host, "apply", FULL)
    record = (Path(__file__).parent / "released/tuning.json").read_text()
    host.write(RECORD, record.replace(json.loads(record)["bootID"], json.loads(host.read(RECORD))["bootID"]))
    succeed(host, "revert")
    assert host.snapshot() == before


def test_the_iommu_is_warned_of_on_a_node_with_several_gpus(host):
    assert "PCIe ACS" not in host.tune("apply", profile()).stderr
    GpuHost(host.root, 2)
    done = host.tune("apply", profile())
    assert "PCIe ACS" in done.stderr, done.stdout
