"""MIG layouts, time-slicing and GPUDirect, on the stand-in for NVML. The tests play the kubelet."""

import os
import tempfile
from pathlib import Path

import pytest

from harness import eventually
from harness import objects as o
from harness.agent import gpu_worker, start_agent
from harness.gpu_host import GpuHost, a100
from harness.gpu_node import call_for_claim
from harness.tuned_host import CAN_CHROOT
from test_agent_driver import DRA, claim, details, label, prepare

needs_programs = pytest.mark.skipif(not CAN_CHROOT, reason="needs root and a static busybox, to run a host's programs")

LAYOUT = "nvidia.com/mig.config"


@pytest.fixture(autouse=True)
def root():
    """Short enough for the paths of sockets. It is made first, so that it outlasts the agents."""
    with tempfile.TemporaryDirectory(prefix="host") as folder:
        yield Path(folder)


def labels(cluster, *keys):
    return [cluster.get("Node", "n1")["metadata"]["labels"].get(f"nvidia.com/{key}") for key in keys]


def profiles(host):
    return [sorted(each["profile"] for each in host.state(index)["instances"]) for index in range(len(host.gpus))]


def test_a_label_divides_each_gpu_once_it_is_free_and_again_after_a_reboot(cluster, root):
    host = GpuHost(root, [a100(0, compute=[9, 0]), a100(1, processes=[{"pid": 7, "memoryMiB": 1}])])
    layouts = {"first": [{"devices": [0], "device-filter": "0x20B010DE", "mig-enabled": False}]}
    config = DRA | {"mig": {"strategy": "single", "layouts": layouts}}
    cluster.create(gpu_worker())
    agent = start_agent(cluster, host, **config)
    label(cluster, LAYOUT, "all-3g.20gb")
    eventually(lambda: details(cluster), ["", "it gets a new MIG layout once its pods have ended"])
    assert profiles(host) == [[9, 9], []]
    eventually(lambda: labels(cluster, "mig.config.state"), ["pending"])
    host.change(1, processes=[])
    wanted = ["success", "single", "4", "NVIDIA-A100-SXM4-40GB-MIG-3g.20gb"]
    eventually(lambda: labels(cluster, "mig.config.state", "mig.strategy", "gpu.count", "gpu.product"), wanted)

    agent.terminate()
    host.reboot()
    start_agent(cluster, host, **config)
    eventually(lambda: profiles(host), [[9, 9], [9, 9]])
    part = claim(cluster, "part", "gpu-0-mig-3g20gb-9-4")
    prepare(host, part)
    call_for_claim(host, "NodeUnprepareResources", part)

    label(cluster, LAYOUT, "all-9g.90gb")
    eventually(lambda: labels(cluster, "mig.config.state"), ["failed"])
    eventually(lambda: "has no MIG profile 9g.90gb" in str(cluster.get("Node", "n1")["status"]["conditions"]))
    assert profiles(host) == [[9, 9], [9, 9]]
    label(cluster, LAYOUT, "first")
    eventually(lambda: (host.state(0)["mig"], profiles(host)), (False, [[], [9, 9]]))


@needs_programs
def test_a_claim_sets_the_time_slice_of_a_gpu_that_is_all_its_own(cluster, root):
    def slow(name, device):
        sharing = {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}}
        parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": sharing}
        config = [{"source": "FromClaim", "opaque": {"driver": "gpu.nvidia.com", "parameters": parameters}}]
        results = [{"request": "gpu", "driver": "gpu.nvidia.com", "pool": "n1", "device": device}]
        cluster.create(o.claim(name))
        status = {"allocation": {"devices": {"results": results, "config": config}}}
        return cluster.patch("ResourceClaim", f"{name}/status", {"status": status})

    host = GpuHost(root, 1)
    host.install_program("usr/bin/nvidia-smi")
    cluster.create(gpu_worker())
    start_agent(cluster, host, **DRA)
    whole = slow("whole", "gpu-0")
    prepare(host, whole)
    call_for_claim(host, "NodeUnprepareResources", whole)
    assert host.calls() == [f"nvidia-smi compute-policy -i {host.gpus[0]['uuid']} --set-timeslice {n}" for n in (3, 0)]

    label(cluster, "berth.dev/gpu-replicas", "2")
    wanted = ["2", "time-slicing", "NVIDIA-A100-SXM4-40GB-SHARED"]
    eventually(lambda: labels(cluster, "gpu.replicas", "gpu.sharing-strategy", "gpu.product"), wanted)
    assert all("/dev/nvidia0" in prepare(host, claim(cluster, f"p{n}", f"gpu-0-shared-{n}")) for n in range(2))
    assert b"needs a whole GPU" in call_for_claim(host, "NodePrepareResources", slow("part", "gpu-0-shared-1"))


@needs_programs
def test_gpudirects_modules_are_loaded_where_the_host_has_them(cluster, root):
    host = GpuHost(root, 1)
    host.write("proc/sys/kernel/osrelease", "6.1\n")
    host.write("lib/modules/6.1/modules.dep", "a/nvidia-peermem.ko.xz:\na/nvidia-fs.ko:\n")
    host.write("proc/devices", (root / "proc/devices").read_text().replace("  1 mem", "240 nvidia-fs"))
    for file in ("sys/class/infiniband/mlx5_0", "sys/module/nvidia", "etc/cufile.json", "run/udev/data/b8:0"):
        host.write(file, "")
    host.install_program("sbin/modprobe", '[ "$1" = nvidia_fs ] && : >/sys/module/$1')
    cluster.create(gpu_worker())
    start_agent(cluster, host, **DRA)
    given = prepare(host, claim(cluster, "reader", "gpu-0"))
    assert host.calls() == ["modprobe nvidia_peermem", "modprobe nvidia_fs"]
    assert {"/dev/nvidia-fs0", "/dev/nvidia-fs15", "/etc/cufile.json", "/run/udev/data"} <= given
    assert "/dev/gdrdrv" not in given and os.major((root / "dev/nvidia-fs3").stat().st_rdev) == 240
