"""From the agent's offer to a container that holds its GPU, and back."""

import json
import os
import re
import signal
from functools import partial
from pathlib import Path

import pytest

from harness import eventually, stays
from harness import objects as o
from harness.domains import CLIQUE_LABEL, compute_domain, join, members_of
from harness.gpu_host import FAKE_NVML, a100
from harness.gpu_node import (
    DRIVER_ROOT,
    GPU_CLASS,
    IMEX_NOTES,
    GpuNode,
    call_plugin,
    is_running,
    run_cuda_pod,
    with_libraries,
)
from harness.images import busybox_image
from harness.node import CDI_FOLDER, KUBELET_ROOT, NODE, shell_pod

FABRIC = {"cluster": "11111111-2222-3333-4444-555555555555", "clique": 7}
GPUS = [a100(index, mig=index >= 6, fabric=FABRIC) for index in range(8)]
WHOLE = {f"gpu-{index}" for index in range(6)}
CONTROL_NODES = {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}
DRIVER_FILES = {"/usr/lib64/libcuda.so.1", "/usr/bin/nvidia-smi"}
CHECKPOINT = Path("/var/lib/berth/gpu.nvidia.com/checkpoint")
MPS = Path("/run/berth/mps")
PATIENCE = 120


@pytest.fixture(scope="module")
def gpu_node(node):
    return GpuNode(node, GPUS)


@pytest.fixture
def gpus(gpu_node):
    """Afterwards, checks that the pods gave everything back."""
    yield gpu_node
    try:
        gpu_node.node.delete_pods(*(pod["metadata"]["name"] for pod in gpu_node.cluster.items("Pod")))
        eventually(lambda: list(CDI_FOLDER.glob("berth-gpu-*")) + list(CDI_FOLDER.glob("berth-imex-*")), [])
        assert not CHECKPOINT.exists() or '"claims":[]' in CHECKPOINT.read_text()
        assert not list(MPS.glob("*"))
        assert [gpu_node.host.state(index)["instances"] for index in (6, 7)] == [[], []]
        claims = gpu_node.cluster.items
        eventually(
            lambda: [each for each in claims("ResourceClaim") if o.allocated_devices(each)], [], timeout=PATIENCE
        )
    finally:
        for agent in gpu_node.agents:
            agent.kill()


def attribute(name, value):
    return f"device.attributes['gpu.nvidia.com'].{name} == '{value}'"


def gpu(index, **exactly):
    return o.request(selector=attribute("uuid", GPUS[index]["uuid"]), device_class=GPU_CLASS, **exactly)


def mig(profile):
    on_gpu_6 = f"{attribute('profile', profile)} && {attribute('parentUUID', GPUS[6]['uuid'])}"
    return o.request(selector=on_gpu_6, device_class="mig.nvidia.com")


def exactly_gpus(*indexes):
    nodes = CONTROL_NODES | {f"/dev/nvidia{index}" for index in indexes}
    return {"node": nodes, "env": {"NVIDIA_VISIBLE_DEVICES=void"}, "file": DRIVER_FILES}


def device_statuses(cluster, claim):
    return cluster.get("ResourceClaim", claim)["status"].get("devices", [])


def mps_daemons():
    pids = [int(text) for file in MPS.glob("*/pipes/pid") if (text := file.read_text())]
    return [pid for pid in pids if is_running(pid)]


def allocatable(cluster):
    return cluster.get("Node", NODE)["status"]["allocatable"].get("nvidia.com/gpu")


def failed_preparations(cluster):
    return cluster.items("Event", fieldSelector="reason=FailedPrepareDynamicResources")


def unprepare_through_v1beta1(uid):
    """The kubelet at hand prefers v1. Gives the reply's message."""
    (socket,) = (KUBELET_ROOT / "plugins/berth").glob("berth-gpu-*")
    claim = bytes([0x12, len(uid)]) + uid
    method = "k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodeUnprepareResources"
    return call_plugin(socket, method, bytes([0x0A, len(claim)]) + claim)


def test_each_container_sees_exactly_its_own_devices(gpus, capsys):
    cluster = gpus.cluster
    agent = gpus.start_agent()
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    gpus.submit("two", gpu(0, name="a"), gpu(3, name="b"))
    gpus.submit("small", gpu(1, capacity={"requests": {"memory": "8Gi"}}))
    gpus.submit("large", gpu(1, capacity={"requests": {"memory": "30Gi"}}))
    gpus.submit("part", mig("2g.10gb"))
    gpus.submit("monitor", gpu(0, adminAccess=True, capacity={"requests": {"memory": "0"}}))

    assert gpus.seen_by("two") == exactly_gpus(0, 3)
    assert gpus.seen_by("monitor") == exactly_gpus(0)
    uuid = GPUS[1]["uuid"]
    for pod, limit in (("small", "8192M"), ("large", "30720M")):
        expected = exactly_gpus(1)
        expected["env"] |= {"CUDA_MPS_PIPE_DIRECTORY=/tmp/nvidia-mps", f"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0={limit}"}
        limits = {f"set_default_device_pinned_mem_limit {uuid} {limit}", "set_default_active_thread_percentage 100"}
        assert gpus.seen_by(pod) == expected | {"mps": {uuid, *limits}}

    capabilities = gpus.seen_by("part")["node"] - exactly_gpus(6)["node"]
    (instance,) = gpus.host.state(6)["instances"]
    minors = dict(line.split() for line in (gpus.host.root / "proc/driver/nvidia-caps/mig-minors").open())
    names = [f"gpu6/gi{instance['id']}/{each}" for each in ("access", "ci0/access")]
    assert capabilities == {f"/dev/nvidia-caps/nvidia-cap{minors[name]}" for name in names}
    (status,) = eventually(lambda: device_statuses(cluster, "part"))
    assert (instance["profile"], status["data"]["uuid"]) == (14, instance["uuid"])
    assert status["conditions"][0]["status"] == "True"

    mebibytes = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{agent.pid}/status").read_text())[1]) / 1024
    with capsys.disabled():
        print(f"\nberth-agent with 8 GPUs and 5 prepared claims: at most {mebibytes:.1f} MiB resident")
    assert mebibytes < 50

    gpus.submit("next", gpu(3))
    eventually(lambda: cluster.scheduled_condition("next").get("status"), "False")
    daemons = mps_daemons()
    gpus.node.delete_pods("two", "small", "large")
    assert gpus.seen_by("next") == exactly_gpus(3)
    assert len(daemons) == 2
    assert not any(map(is_running, daemons))
    assert unprepare_through_v1beta1(b"unknown") == b"\x0a\x0b\x0a\x07unknown\x12\x00"

    gpus.host.change(3, lost=True)
    eventually(lambda: [each["conditions"][0]["reason"] for each in device_statuses(cluster, "next")], ["Unhealthy"])
    eventually(lambda: '"gpu-3","Health":"Unhealthy"' in (KUBELET_ROOT / "dra_health_state").read_text())
    gpus.host.change(3, lost=False)


def test_claims_outlast_a_killed_agent_a_reboot_and_a_restarted_kubelet(gpus):
    cluster = gpus.cluster
    agent = gpus.start_agent()
    gpus.submit("slice", gpu(2, capacity={"requests": {"memory": "1Gi"}}))
    gpus.submit("instance", mig("3g.20gb"))
    gpus.node.await_phase("Running", "slice", "instance")
    files = set(CDI_FOLDER.glob("berth-gpu-*"))
    offered = gpus.offered()

    # What a reboot takes.
    agent.kill()
    (daemon,) = mps_daemons()
    os.kill(daemon, signal.SIGKILL)
    (gpus.host.folder / "state.json").unlink()
    for file in files:
        file.unlink()
    agent = gpus.start_agent()
    eventually(lambda: set(CDI_FOLDER.glob("berth-gpu-*")), files)
    eventually(lambda: len(gpus.host.state(6)["instances"]), 1)
    eventually(lambda: set(mps_daemons()) - {daemon})
    gpus.node.delete_pods("instance")

    agent.kill()
    CHECKPOINT.write_text(CHECKPOINT.read_text()[:-20])
    gpus.start_agent()
    eventually(lambda: cluster.items("Event", fieldSelector="reason=CheckpointRebuilt"))
    assert [claim["name"] for claim in json.loads(CHECKPOINT.read_text().splitlines()[1])["claims"]] == ["slice"]
    assert CHECKPOINT.with_suffix(".damaged").exists()

    # A kubelet that starts deletes the node's slices.
    slices = {each["metadata"]["uid"] for each in cluster.items("ResourceSlice")}
    gpus.node.restart_kubelet()
    eventually(lambda: slices & {each["metadata"]["uid"] for each in cluster.items("ResourceSlice")}, set())
    eventually(gpus.offered, offered)
    eventually(lambda: gpus.agents[-1].log().count("gpu.nvidia.com: registered"), 2)
    gpus.submit("after", gpu(4))
    assert gpus.seen_by("after") == exactly_gpus(4)
    assert gpus.node.phase("slice") == "Running"


def test_a_rolling_update_fails_no_pod(gpus):
    old = gpus.start_agent()
    gpus.submit("before", gpu(0, capacity={"requests": {"memory": "1Gi"}}))
    gpus.seen_by("before")
    daemons, slices = mps_daemons(), gpus.cluster.items("ResourceSlice")
    failures = failed_preparations(gpus.cluster)

    gpus.submit("starting", gpu(1))
    gpus.start_agent()
    gpus.submit("overlap", gpu(2))
    old.signal(signal.SIGTERM)
    gpus.submit("stopping", gpu(3))
    assert old.wait() == 0
    gpus.submit("alone", gpu(4))
    for index, pod in enumerate(["starting", "overlap", "stopping", "alone"], 1):
        assert gpus.seen_by(pod) == exactly_gpus(index)
    assert failed_preparations(gpus.cluster) == failures
    assert (mps_daemons(), gpus.cluster.items("ResourceSlice")) == (daemons, slices)


def test_the_device_plugin_takes_over_and_hands_back_without_offering_a_gpu_twice(gpus):
    cluster = gpus.cluster
    old = gpus.start_agent()
    gpus.submit("claimer", gpu(0))
    gpus.seen_by("claimer")

    agent = gpus.start_agent("devicePlugin")
    stays(lambda: allocatable(cluster), None)
    old.terminate()
    eventually(lambda: allocatable(cluster), "5")
    assert gpus.offered() == set()
    # Of the pairs that share a host bridge, this one leaves the most of a NUMA node.
    gpus.submit("pair", gpus=2)
    assert gpus.seen_by("pair") == exactly_gpus(4, 5)
    held = json.loads((KUBELET_ROOT / "device-plugins/kubelet_internal_checkpoint").read_text())
    by_numa_node = held["Data"]["PodDeviceEntries"][-1]["DeviceIDs"]
    assert {node: sorted(ids) for node, ids in by_numa_node.items()} == {"1": [GPUS[4]["uuid"], GPUS[5]["uuid"]]}
    gpus.node.delete_pods("claimer")
    eventually(lambda: allocatable(cluster), "6")

    agent.kill()
    eventually(lambda: allocatable(cluster), "0")
    old = gpus.start_agent("devicePlugin")
    agent = gpus.start_agent("devicePlugin")
    old.terminate()
    gpus.host.change(0, lost=True)
    eventually(lambda: allocatable(cluster), "5")
    registrations = agent.log().count("nvidia.com/gpu: registered")
    gpus.node.restart_kubelet()
    eventually(lambda: agent.log().count("nvidia.com/gpu: registered") > registrations)
    gpus.host.change(0, lost=False)
    gpus.host.change(1, lost=True)
    gpus.host.change(2, lost=True)
    eventually(lambda: allocatable(cluster), "4")
    gpus.submit("rest", gpus=2)
    assert gpus.seen_by("rest") == exactly_gpus(0, 3)
    assert gpus.node.phase("pair") == "Running"
    gpus.host.change(1, lost=False)
    gpus.host.change(2, lost=False)

    agent.terminate()
    gpus.start_agent()
    eventually(lambda: gpus.offered() & WHOLE, {"gpu-1", "gpu-2"})
    eventually(lambda: allocatable(cluster), "0")
    gpus.node.delete_pods("pair", "rest")
    eventually(lambda: gpus.offered() & WHOLE, WHOLE)


def test_the_device_plugin_waits_for_the_pods_of_a_removed_driver(gpus):
    cluster = gpus.cluster
    removed = gpus.start_agent()
    gpus.submit("theirs", gpu(0))
    gpus.seen_by("theirs")
    # Another program would have left no checkpoint of ours.
    removed.terminate()
    CHECKPOINT.unlink()

    agent = gpus.start_agent("devicePlugin")
    eventually(lambda: allocatable(cluster), "5")
    agent.terminate()
    gpus.start_agent()
    eventually(lambda: CHECKPOINT.exists() and "theirs" in CHECKPOINT.read_text())


def test_a_stock_image_runs_cuda_without_a_cache(gpus):
    """With this machine's own loader and C library, and the stand-in for libcuda."""
    gpus.start_agent()
    files = with_libraries(FAKE_NVML) | {"machine.json": json.dumps(gpus.host.machine).encode()}
    prelude = "ls $TRITON_LIBCUDA_PATH/libcuda.so /usr/local/nvidia/lib64/libcuda.so.1 >/dev/null && BERTH_FAKE_NVML=/"
    assert run_cuda_pod(gpus.node, files, prelude) == "passed: a kernel computed 256 values correctly\n"


def test_an_image_uses_its_own_libcuda_only_if_that_is_newer_than_the_driver(gpus):
    gpus.start_agent()
    script = "cat /usr/local/nvidia/lib/libcuda.so.1 2>/dev/null; cat /etc/ld.so.cache"
    for index, (name, version) in enumerate(
        {"newer": "590.44.01", "older": "575.57.08", "locked": "590.44.01"}.items()
    ):
        files = {f"usr/local/cuda/compat/libcuda.so.{each}": b"compat\n" for each in ("1", version)}
        files |= {"etc/ld.so.cache": b"stale\n", "sbin/ldconfig": b'#!/bin/sh\necho "$*" >/etc/ld.so.cache\n'}
        gpus.node.import_image(busybox_image(f"localhost/{name}:1", ["/bin/sh"], files))
        pod = shell_pod(name, script, claim=name)
        pod["spec"]["containers"][0]["image"] = f"localhost/{name}:1"
        if name == "locked":
            locked = {"runAsUser": 1000, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
            pod["spec"]["containers"][0]["securityContext"] = locked
        gpus.cluster.create(o.claim(name, gpu(index)), pod)
    gpus.node.await_phase("Succeeded", "newer", "older", "locked")
    cached = "-X /usr/local/nvidia/lib /usr/lib64\n"
    assert [gpus.node.logs(name) for name in ("newer", "older", "locked")] == [
        "compat\n" + cached,
        cached,
        "compat\nstale\n",
    ]


def test_a_restarted_mps_daemon_is_held_to_the_limit_and_so_is_its_early_server(gpus):
    gpus.start_agent()
    sharing = {"strategy": "MPS", "mpsConfig": {"multiUser": True, "defaultPinnedDeviceMemoryLimit": "2Gi"}}
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": sharing}
    gpus.cluster.create(o.claim("shared", gpu(0), config=[{"opaque": {"driver": GPU_CLASS, "parameters": parameters}}]))
    gpus.submit("shared", claim="shared")
    gpus.seen_by("shared")
    (folder,) = MPS.glob("*")
    assert (folder / "pipes/flags").read_text() == "-M\n"

    (folder / "servers").write_text("4242\n")
    (folder / "deaf").touch()
    os.kill(mps_daemons()[0], signal.SIGKILL)
    eventually(lambda: "has not taken the memory limit" in str(device_statuses(gpus.cluster, "shared")))
    (folder / "deaf").unlink()
    limit = f"set_device_pinned_mem_limit 4242 {GPUS[0]['uuid']} 2048M"
    eventually(lambda: limit in (folder / "pipes/commands").read_text())


def test_the_device_plugin_offers_the_mig_instances_that_exist(gpus):
    resource = "nvidia.com/mig-3g.20gb"
    state = gpus.host.folder / "state.json"
    instance = {"id": 1, "profile": 9, "start": 4, "uuid": "MIG-by-hand"}
    state.write_text(json.dumps({GPUS[7]["uuid"]: {"instances": [instance]}}))
    gpus.start_agent("devicePlugin")
    pod = shell_pod("by-hand", "ls /dev/nvidia[0-9] /dev/nvidia-caps/* | wc -l")
    pod["spec"]["containers"][0]["resources"]["limits"] = {resource: "1"}
    gpus.cluster.create(pod)
    gpus.node.await_phase("Succeeded", "by-hand")
    assert gpus.node.logs("by-hand").split() == ["3"]
    state.unlink()


@pytest.fixture
def label_node(gpus):
    """Afterwards the pods, the labels, the MIG instances and all that the agent remembers are gone."""
    labels = {}

    def set_label(key, value):
        labels[key] = None
        gpus.cluster.patch("Node", NODE, {"metadata": {"labels": {key: value}}})

    yield set_label
    gpus.node.delete_pods(*(pod["metadata"]["name"] for pod in gpus.cluster.items("Pod")))
    for agent in gpus.agents:
        agent.kill()
    gpus.cluster.patch("Node", NODE, {"metadata": {"labels": labels}})
    (gpus.host.folder / "state.json").unlink(missing_ok=True)
    Path("/var/lib/berth/node.json").unlink()


def test_replicas_and_a_mig_layout_wait_for_the_pod_that_has_the_gpu_whole(gpus, label_node):
    cluster = gpus.cluster
    layout = [{"devices": [0, 1, 2, 3, 4, 5], "mig-enabled": True, "mig-devices": {"7g.40gb": 1}}]
    gpus.start_agent("devicePlugin", mig={"strategy": "single", "layouts": {"six": layout}})
    gpus.submit("whole", gpus=5)
    gpus.seen_by("whole")
    label_node("berth.dev/gpu-replicas", "2")
    eventually(lambda: allocatable(cluster), "2")
    gpus.node.delete_pods("whole")
    eventually(lambda: allocatable(cluster), "12")
    gpus.submit("shares", gpus=7)
    assert gpus.seen_by("shares") == exactly_gpus(*range(6))

    label_node("nvidia.com/mig.config", "six")
    eventually(lambda: cluster.get("Node", NODE)["metadata"]["labels"].get("nvidia.com/mig.config.state"), "pending")
    assert not any(gpus.host.state(index)["instances"] for index in range(6))
    gpus.node.delete_pods("shares")
    eventually(lambda: allocatable(cluster), "6")
    gpus.submit("instance", gpus=1)
    assert sum("nvidia-caps" in node for node in gpus.seen_by("instance")["node"]) == 2


def test_a_failed_gpu_is_reset_after_its_pod_has_gone_and_a_driver_replaced_after_a_drain(gpus, label_node):
    cluster, host = gpus.cluster, gpus.host
    host.install_program(str(DRIVER_ROOT / "usr/bin/nvidia-smi"))
    host.install_program("sbin/install", "echo no such package; exit 1")
    label_node("berth.dev/gpu-replicas", "2")
    gpus.start_agent(installDriver=["/sbin/install"])
    for name in ("bare", "owned"):
        gpus.submit(name, gpu(0))
    assert gpus.seen_by("bare") == gpus.seen_by("owned") == exactly_gpus(0)
    (owner,) = cluster.create(o.manifest("v1", "ConfigMap", "owner"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    cluster.patch("Pod", "owned", {"metadata": {"ownerReferences": [reference | {"controller": True}]}})
    host.raise_xid(0, 48)
    eventually(lambda: cluster.find("Pod", "owned"), None, timeout=PATIENCE)
    assert (gpus.node.phase("bare"), host.calls()) == ("Running", [])
    gpus.node.delete_pods("bare")
    eventually(lambda: '"outcome":"returned"' in str(cluster.get("Node", NODE)["metadata"]["annotations"]))

    gpus.submit("drained", gpu(0))
    gpus.seen_by("drained")
    label_node("berth.dev/driver-version", "599")
    eventually(lambda: host.calls()[1:], ["install 599"], timeout=PATIENCE)
    assert cluster.find("Pod", "drained") is None
    label_node("berth.dev/driver-version", None)
    eventually(lambda: cluster.get("Node", NODE)["spec"].get("unschedulable", False), False)


def test_a_claim_that_cannot_be_honoured_says_why_and_holds_nothing(gpus):
    gpus.start_agent()
    sharing = {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}}
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": sharing}
    config = [{"opaque": {"driver": GPU_CLASS, "parameters": parameters}}]
    gpus.cluster.create(o.claim("long", mig("1g.5gb"), config=config))
    gpus.submit("long", claim="long")
    gpus.submit("nothing", gpu(0, capacity={"requests": {"memory": "0"}}))
    for cause in ("sharing.timeSlicingConfig.interval: needs a whole GPU", "asks for no memory"):
        eventually(lambda cause=cause: cause in str(failed_preparations(gpus.cluster)))
    assert gpus.host.state(6)["instances"] == []


def test_a_compute_domain_gives_its_pod_the_channel_and_the_daemon_its_peers(gpus):
    cluster = gpus.cluster
    gpus.host.write("etc/berth/imex-tls/tls.key", "")
    gpus.start_agent()
    clique = eventually(lambda: cluster.get("Node", NODE)["metadata"]["labels"].get(CLIQUE_LABEL))
    cluster.create(compute_domain("domain", "channel", numNodes=3))
    template = eventually(lambda: cluster.find("ResourceClaimTemplate", "channel"))
    gpus.submit("rank", template="channel")

    members = partial(members_of, cluster, "domain")
    eventually(members, {NODE: "NotReady"})
    join(cluster, template, "far", "192.0.2.3", "another.1")
    stays(lambda: gpus.node.phase("rank"), "Pending")
    join(cluster, template, "near", "192.0.2.2", clique)
    assert gpus.seen_by("rank") == {"node": {"/dev/nvidia-caps-imex-channels/channel0"}}
    assert (IMEX_NOTES / "peers").read_text().split() == [gpus.node.address, "192.0.2.2"]
    eventually(members, {NODE: "Ready", "near": "NotReady", "far": "NotReady"})

    def daemon():
        return int((IMEX_NOTES / "pid").read_text() or 0)

    first = daemon()
    cluster.delete("ResourceClaim", "near")
    eventually(lambda: "near" not in members())
    stays(lambda: is_running(first))
    join(cluster, template, "late", "192.0.2.4", clique)
    eventually(lambda: (IMEX_NOTES / "peers").read_text().split(), [gpus.node.address, "192.0.2.4"])
    assert daemon() == first
    assert (gpus.host.root / "dev/nvidia-caps/nvidia-cap4323").is_char_device()
    assert "IMEX_SERVER_KEY=/etc/berth/imex-tls/tls.key" in (IMEX_NOTES / "config").read_text()
    os.killpg(first, signal.SIGKILL)
    second = eventually(lambda: daemon() != first and daemon())

    gpus.node.delete_pods("rank")
    assert not any(map(is_running, (first, second)))
    for name in ("far", "late"):
        cluster.delete("ResourceClaim", name)
    for name in ("far", "near", "late"):
        cluster.delete("Node", name)
    cluster.delete("ComputeDomain", "domain")
    eventually(lambda: cluster.find("ResourceClaimTemplate", "channel"), None, timeout=PATIENCE)
