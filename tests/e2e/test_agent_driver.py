"""The agent against what real drivers and hosts do, as the stand-in imitates it. The tests play the kubelet."""

import json
import os
import shutil
import stat
import tempfile
import tomllib
from pathlib import Path

import pytest

from harness import eventually, run_berth
from harness import objects as o
from harness.agent import NO_PLUGINS, fetch, gpu_worker, hold, run_agent, series, start_agent
from harness.gpu_host import DRIVER_VERSION, LIBRARY_FOLDER, GpuHost, a100
from harness.gpu_node import GPU_CLASS, call_for_claim, install_programs

RELEASED = Path(__file__).parent / "released"
DRA = {"parts": {"computeDomains": False}, "plugin": {"mode": "dra"}}
CLIENT = "nvidia.com/gpu.deploy.client"


@pytest.fixture(autouse=True)
def root():
    """Short enough for the paths of sockets. It is made first, so that it outlasts the agents."""
    with tempfile.TemporaryDirectory(prefix="host") as folder:
        yield Path(folder)


def listed(cluster):
    annotations = cluster.get("Node", "n1")["metadata"].get("annotations", {})
    return {gpu["name"]: gpu for gpu in json.loads(annotations.get("berth.dev/gpus", '{"gpus": []}'))["gpus"]}


def details(cluster):
    """For each GPU, what is wrong with it."""
    return [gpu["detail"] for gpu in listed(cluster).values()]


def label(cluster, key, value):
    cluster.patch("Node", "n1", {"metadata": {"labels": {key: value}}})


def device(cluster, verb, name):
    assert run_berth("device", verb, "n1", name, f"--kubeconfig={cluster.kubeconfig}").returncode == 0


def claim(cluster, name, device):
    hold(cluster, name, device)
    return cluster.get("ResourceClaim", name)


def prepare(host, claim):
    """Gives all that the claim's containers would get."""
    assert b"berth.dev/claim=" in (reply := call_for_claim(host, "NodePrepareResources", claim)), reply
    return edits_of(host, claim["metadata"]["uid"])


def edits_of(host, uid):
    spec = json.loads((host.root / f"var/run/cdi/berth-gpu-{uid}.json").read_text())
    edits = [spec["containerEdits"], *(each["containerEdits"] for each in spec["devices"])]
    nodes = {node["path"] for each in edits for node in each["deviceNodes"]}
    return nodes | {mount["containerPath"] for mount in edits[0]["mounts"]}


def selftest(host, *flags):
    done = run_agent("selftest", f"--host-root={host.root}", "-o", "json", *flags, env=host.env)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    return {(step["gpu"], step["step"]): (step["verdict"], step["detail"]) for step in report["steps"]}


@pytest.mark.parametrize(
    ("under", "libraries"),
    [
        ("usr/local/nvidia", "lib64"),
        ("usr/local/glibc", "usr/lib"),
        ("", "usr/lib/nvidia/tesla"),
        ("", "opt/cached/lib"),
        ("", "opt/named"),
    ],
)
def test_the_driver_is_found_where_hosts_put_it(root, under, libraries):
    host = GpuHost(root, 1)
    shutil.rmtree(root / "usr")
    host.install_driver(under, libraries)
    host.write("usr/lib/libcuda.so.1", "\x7fELF\x01")
    host.write(
        "etc/ld.so.cache", "glibc-ld.so.cache1.1\0/opt/cached/lib/libcuda.so.1\0/opt/cached/lib/libnvidia-ml.so.1\0"
    )
    config = host.write("agent.yaml", "paths: {driverLibraries: /opt/named}" if "named" in libraries else "{}")
    assert selftest(host, "--quick", f"--config={config}")["gpu-0", "kernel"][0] == "passed"


def test_selftest_gives_a_verdict_for_each_step(root):
    busy = [{"pid": 7, "memoryMiB": 1}]
    changes = [{}, {"cudaError": 802}, {"miscalculates": True}, {"remapFailed": True}, {"processes": busy}]
    host = GpuHost(root, [a100(index, **each) for index, each in enumerate(changes)])
    install_programs(host)
    # The stand-in for the daemon leaves this note.
    control = root / "usr/bin/nvidia-cuda-mps-control"
    control.write_text(control.read_text().replace("/dev/shm/mps-devices", "devices"))
    steps = selftest(host)
    assert {step: verdict for step, (verdict, _) in steps.items() if verdict != "passed"} == {
        ("gpu-1", "kernel"): "failed",
        ("gpu-2", "kernel"): "failed",
        ("gpu-3", "health"): "failed",
        ("gpu-4", "kernel"): "skipped",
    }
    assert [step for gpu, step in steps if gpu == "gpu-0"] == [
        "health",
        "kernel",
        "metrics",
        "bandwidth",
        "memory-limit",
    ]
    assert "nvidia-fabricmanager" in steps["gpu-1", "kernel"][1]

    control.write_text(control.read_text().replace(">>commands", ">/dev/null"))
    assert selftest(host)["gpu-0", "memory-limit"] == ("failed", "a process took more than its limit of 1024 MiB")
    (root / LIBRARY_FOLDER / f"libcuda.so.{DRIVER_VERSION}").write_text("damaged")
    assert selftest(host)["gpu-0", "kernel"][0] == "failed"
    assert not (root / "var").exists()


def test_the_driver_is_left_alone_without_gpu_parts_and_released_on_request(cluster, root):
    host = GpuHost(root, [a100(0, mig=True)])
    cluster.create(gpu_worker())
    off = NO_PLUGINS | dict.fromkeys(["labels", "status", "health", "metrics"], False)
    idle = start_agent(cluster, host, parts=off)
    agent = start_agent(cluster, host, **DRA)
    draining = claim(cluster, "draining", "gpu-0-mig-1g5gb-19-0")
    prepare(host, draining)
    assert (host.is_open(idle.pid), host.is_open(agent.pid)) == (False, True)

    label(cluster, CLIENT, "paused-for-driver-upgrade")
    eventually(lambda: host.is_open(agent.pid), False)
    eventually(lambda: "let go of the driver" in details(cluster)[0])
    agent.terminate()
    agent = start_agent(cluster, host, **DRA)
    call_for_claim(host, "NodeUnprepareResources", draining)
    assert not list(root.glob("var/run/cdi/*")) and not host.is_open(agent.pid)

    label(cluster, CLIENT, "true")
    eventually(lambda: details(cluster), [""])
    label(cluster, CLIENT, "false")
    eventually(lambda: host.is_open(agent.pid), False)
    host.upgrade_driver("590.1.2")
    label(cluster, CLIENT, None)
    eventually(lambda: cluster.get("Node", "n1")["metadata"]["labels"]["nvidia.com/cuda.driver.major"], "590")
    eventually(lambda: details(cluster), [""])


def test_a_hung_gpu_stalls_no_other_and_no_plugin(cluster, root):
    host = GpuHost(root, [a100(0, mig=True), a100(1), a100(2)])
    cluster.create(gpu_worker())
    agent = start_agent(cluster, host, driverTimeout="1s", **DRA)
    other = claim(cluster, "other", "gpu-1")
    stuck = claim(cluster, "stuck", "gpu-0-mig-1g5gb-19-0")
    prepare(host, stuck)
    host.change(0, hung=True)
    host.raise_xid(2, 79)
    eventually(lambda: details(cluster), ["the driver does not answer", "", "fatal Xid 79"])
    assert "/dev/nvidia1" in prepare(host, other)
    call_for_claim(host, "NodeUnprepareResources", stuck)
    assert len(list(root.glob("var/run/cdi/*"))) == 1
    assert fetch(agent, "/healthz") == "ok\n"
    host.change(0, hung=False)
    eventually(lambda: details(cluster)[0], "")
    host.change(0, hung=True)
    eventually(lambda: details(cluster)[0], "the driver does not answer")
    assert agent.terminate() == 0

    start_agent(cluster, host, driverTimeout="1s", **DRA)
    call_for_claim(host, "NodeUnprepareResources", other)
    assert not list(root.glob("var/run/cdi/*"))
    host.change(0, hung=False)
    eventually(lambda: details(cluster), ["", "", "fatal Xid 79"])


def test_faults_follow_nvidias_catalogue_and_what_the_gpu_says(cluster, root):
    host = GpuHost(root, [a100(0, mig=True), a100(1), a100(2, remapFailed=True), a100(3, fields={"230": 1})])
    instances = [{"id": n + 1, "profile": 19, "start": n, "uuid": f"MIG-{n}"} for n in range(2)]
    (host.folder / "state.json").write_text(json.dumps({host.gpus[0]["uuid"]: {"instances": instances}}))
    cluster.create(gpu_worker())
    agent = start_agent(cluster, host, metrics={"sampleEvery": "200ms"})
    lasting = ["a memory row could not be remapped", "the driver asks for a reset"]
    eventually(lambda: details(cluster), ["", "", *lasting])
    for code in (8, 11, 32, 63, 69, 92):
        host.raise_xid(0, code)
    host.raise_xid(0, 94, gpu_instance=2)
    host.raise_xid(1, 109)
    eventually(lambda: details(cluster), ["", "fatal Xid 109", *lasting])
    eventually(lambda: sorted(value for _, value in series(agent, "DCGM_FI_DEV_XID_ERRORS", gpu="0")), [92, 94])
    agent.kill()
    host.reboot()
    host.change(3, fields={"230": 0})
    start_agent(cluster, host)
    eventually(lambda: details(cluster), ["", "", lasting[0], ""])


def test_after_a_reboot_mig_mode_is_back_and_names_stay_with_their_gpus(cluster, root):
    host = GpuHost(root, [a100(index, compute=[9, 0]) for index in range(3)])
    (host.folder / "state.json").write_text(json.dumps({host.gpus[0]["uuid"]: {"mig": True}}))
    cluster.create(gpu_worker())
    agent = start_agent(cluster, host, **DRA)
    part, whole = claim(cluster, "part", "gpu-0-mig-2g10gb-14-0"), claim(cluster, "whole", "gpu-1")
    prepare(host, part)
    assert "/dev/nvidia1" in prepare(host, whole)
    device(cluster, "cordon", "gpu-2")
    eventually(lambda: details(cluster), ["", "", "cordoned"])
    agent.terminate()

    host.reboot()
    host.change(1, minor=2)
    host.change(2, minor=1)
    cluster.patch("Node", "n1", {"metadata": {"annotations": {"berth.dev/gpus": None}}})
    start_agent(cluster, host, **DRA)
    eventually(lambda: [each["profile"] for each in host.state(0)["instances"]], [14])
    assert "/dev/nvidia2" in prepare(host, whole)
    eventually(lambda: details(cluster), ["", "", "cordoned"])
    assert listed(cluster)["gpu-2"]["uuid"] == host.gpus[2]["uuid"]


def test_cuda_is_tried_at_bring_up_and_on_uncordoning(cluster, root):
    host = GpuHost(root, [a100(0), a100(1, cudaError=802)])
    cluster.create(gpu_worker())
    start_agent(cluster, host, **DRA)
    eventually(lambda: details(cluster), ["", "cuInit gave CUDA error 802; check nvidia-fabricmanager"])
    device(cluster, "cordon", "gpu-0")
    eventually(lambda: details(cluster)[0], "cordoned")
    host.change(0, miscalculates=True)
    host.change(1, cudaError=0)
    device(cluster, "uncordon", "gpu-0")
    eventually(lambda: details(cluster), ["a kernel computed 389 instead of 385", ""])


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make device nodes")
def test_a_container_gets_graphics_and_a_subdivided_instance_is_not_taken_for_whole(cluster, root):
    host = GpuHost(root, [a100(0), a100(1), a100(2, mig=True)])
    libraries = [f"{LIBRARY_FOLDER}/{name}" for name in ("libnvidia-nvvm70.so.4", "libnvidia-egl-gbm.so.1")]
    files = [*libraries, "etc/OpenCL/vendors/nvidia.icd", "usr/share/nvidia/nvoptix.bin"]
    files += ["usr/share/glvnd/egl_vendor.d/10_nvidia.json"]
    for file in [*files, "usr/share/vulkan/icd.d/nvidia_icd.json", "usr/share/vulkan/icd.d/intel_icd.json"]:
        host.write(file, "")
    (root / "dev/dri").mkdir()
    for index in range(2):
        (root / f"sys/bus/pci/devices/{host.gpus[index]['pci']}/drm/renderD{128 + index}").mkdir(parents=True)
        os.mknod(root / f"dev/dri/renderD{128 + index}", stat.S_IFCHR, os.makedev(226, 128 + index))
    divided = {"id": 1, "profile": 9, "start": 0, "uuid": "MIG-narrow", "narrow": True}
    (host.folder / "state.json").write_text(json.dumps({host.gpus[2]["uuid"]: {"instances": [divided]}}))
    host.gpus[2]["migProfiles"] += [
        host.gpus[2]["migProfiles"][0] | {"id": n, "name": f"1g.{n}gb"} for n in range(40, 51)
    ]
    host.save()
    cluster.create(gpu_worker())
    start_agent(cluster, host, **DRA)

    given = prepare(host, claim(cluster, "draws", "gpu-1"))
    assert {f"/{file}" for file in files} <= given
    assert {path for path in given if "/dri/" in path or "vulkan" in path} == {
        "/dev/dri/renderD129",
        "/etc/vulkan/icd.d/nvidia_icd.json",
    }
    assert os.readlink(root / "dev/char/195:1") == "/dev/nvidia1"
    prepare(host, claim(cluster, "part", "gpu-2-mig-3g20gb-9-0"))
    assert host.state(2)["instances"][0].keys() == divided.keys() - {"narrow"}
    prepare(host, claim(cluster, "newest", "gpu-2-mig-1g50gb-50-6"))


def test_nvidias_runtime_gives_no_gpu_unasked_while_berth_offers_them(cluster, root):
    host = GpuHost(root, 1)
    key = "accept-nvidia-visible-devices-envvar-when-unprivileged"
    original = f'#{key} = true\r\n{key}=true\r\n[nvidia-container-cli]\r\nroot = "/"'.encode()
    config = host.write("etc/nvidia-container-runtime/config.toml", "")
    config.write_bytes(original)
    cluster.create(gpu_worker())
    start_agent(cluster, host, **DRA)
    eventually(lambda: tomllib.loads(config.read_text()), {key: False, "nvidia-container-cli": {"root": "/"}})
    cluster.create(o.resource_slice("n1", [o.gpu(0)], driver=GPU_CLASS))
    eventually(config.read_bytes, original)


@pytest.mark.parametrize(("gate", "mode"), [(True, "dra"), (False, "devicePlugin")])
def test_the_mode_is_one_in_which_a_plain_gpu_pod_can_run(new_cluster, root, gate, mode):
    cluster = new_cluster(feature_gates={"DRAExtendedResource": gate})
    host = GpuHost(root, 1)
    cluster.create(gpu_worker(), o.device_class(GPU_CLASS, extendedResourceName="nvidia.com/gpu"))
    agent = start_agent(cluster, host, parts={"computeDomains": False})
    eventually(lambda: f"offering GPUs in the mode {mode}" in agent.log())
    eventually(
        lambda: list(root.glob("var/lib/berth/gpu.nvidia.com/checkpoint" if gate else "var/run/cdi/*plugin.json"))
    )


def test_the_checkpoint_and_memory_of_the_first_release_are_acted_on(new_cluster, root):
    """Its claims are not in this cluster, so they are released. The node stays with DRA although the gate is off."""
    cluster = new_cluster(feature_gates={"DRAExtendedResource": False})
    host = GpuHost(root, [a100(0), a100(1, mig=True), a100(2), a100(3)])
    made = {"id": 1, "profile": 14, "start": 0, "uuid": "MIG-made"}
    (host.folder / "state.json").write_text(json.dumps({host.gpus[1]["uuid"]: {"instances": [made]}}))
    checkpoint = host.write("var/lib/berth/gpu.nvidia.com/checkpoint", (RELEASED / "checkpoint").read_text())
    memory = json.loads(host.write("var/lib/berth/node.json", (RELEASED / "node.json").read_text()).read_text())
    host.write("proc/sys/kernel/random/boot_id", memory["bootId"])
    cluster.create(gpu_worker(), o.device_class(GPU_CLASS))
    agent = start_agent(cluster, host, parts={"computeDomains": False})

    eventually(lambda: details(cluster), ["", "", "fatal Xid 48", ""])
    eventually(lambda: '"claims":[]' in checkpoint.read_text())
    assert all(f"releasing the devices of default/{name}" in agent.log() for name in ("part", "whole"))
    assert host.state(1)["instances"] == [] and not checkpoint.with_suffix(".damaged").exists()
    assert "/dev/nvidia0" in prepare(host, claim(cluster, "new", "gpu-0"))
