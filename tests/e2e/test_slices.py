"""The ResourceSlices that the agent publishes. tests/e2e/node follows them into containers."""

import json
import shutil
from functools import partial

import pytest

from harness import eventually, path_of, stays
from harness import objects as o
from harness.agent import gpu_worker, start_agent
from harness.domains import CHANNEL_DRIVER, NVIDIA_CLASS, compute_domain
from harness.gpu_host import GpuHost, a100
from harness.gpu_node import GPU_CLASS, call_plugin, install_programs

CORDON = "cordon.berth.dev/gpu-1"


@pytest.fixture
def host(tmp_path_factory):
    # A socket's path must be short.
    made = GpuHost(tmp_path_factory.mktemp("h"), [a100(0), a100(1), a100(2, mig=True)])
    install_programs(made)
    yield made
    shutil.rmtree(made.root)


def register(host, nickname):
    """Plays the kubelet, without whose word nothing is published."""
    (socket,) = eventually(lambda: list(host.root.glob(f"var/lib/kubelet/plugins_registry/berth-{nickname}-*")))
    call_plugin(socket, "pluginregistration.Registration/NotifyRegistrationStatus", b"\x08\x01")


def start(cluster, host):
    cluster.create(gpu_worker())
    start_agent(cluster, host, parts={}, plugin={"memorySlices": True})
    register(host, "gpu")


def slices(cluster, driver=GPU_CLASS, version=None):
    listed = cluster.request("GET", path_of("ResourceSlice", api_version=version))["items"]
    return [each for each in listed if each["spec"]["driver"] == driver]


def devices(cluster, driver=GPU_CLASS, version=None):
    found = [device for each in slices(cluster, driver, version) for device in each["spec"].get("devices", [])]
    return {device["name"]: device.get("basic", device) for device in found}


def test_slices_describe_gpus_and_mig_profiles_and_follow_their_health(cluster, host):
    start(cluster, host)
    eventually(lambda: len(devices(cluster)), 2 + 25)
    whole, part = devices(cluster)["gpu-1"], devices(cluster)["gpu-2-mig-2g10gb-14-2"]
    assert whole["attributes"] == {
        "type": {"string": "gpu"},
        "uuid": {"string": host.gpus[1]["uuid"]},
        "productName": {"string": "NVIDIA A100-SXM4-40GB"},
        "brand": {"string": "Nvidia"},
        "architecture": {"string": "Ampere"},
        "addressingMode": {"string": "HMM"},
        "cudaComputeCapability": {"version": "8.0.0"},
        "cudaDriverVersion": {"version": "13.0.0"},
        "driverVersion": {"version": "580.126.20"},
        "resource.kubernetes.io/pciBusID": {"string": "0000:12:00.0"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:12"},
        "resource.kubernetes.io/numaNode": {"int": 0},
        "berth.dev/nvlinkIsland": {"int": 0},
    }
    policy = {"default": "40Gi", "validRange": {"min": "0", "step": "1Mi"}}
    assert whole["capacity"] == {"memory": {"value": "40Gi", "requestPolicy": policy}}
    (consumed,) = part["consumesCounters"]
    assert {name for name in consumed["counters"] if "slice" in name} == {"memory-slice-2", "memory-slice-3"}
    assert (part["attributes"]["profile"], part["capacity"]["memory"]) == ({"string": "2g.10gb"}, {"value": "9984Mi"})

    def taints():
        return {
            name: [each["key"] for each in device["taints"]]
            for name, device in devices(cluster).items()
            if "taints" in device
        }

    host.raise_xid(0, 79)
    cluster.patch("Node", "n1", {"metadata": {"annotations": {CORDON: "repair"}}})
    eventually(taints, {"gpu-0": ["gpu.nvidia.com/xid"], "gpu-1": ["berth.dev/cordoned"]})
    cluster.delete("ResourceSlice", slices(cluster)[1]["metadata"]["name"])
    eventually(
        lambda: len(slices(cluster)) == 2 and len({each["spec"]["pool"]["generation"] for each in slices(cluster)}), 1
    )

    cluster.create(compute_domain("d", "channel"))
    stays(lambda: slices(cluster, CHANNEL_DRIVER), [])
    register(host, "imex")
    eventually(lambda: list(devices(cluster, CHANNEL_DRIVER)), ["channel-0"])
    (rival, _) = cluster.create(o.resource_slice("n1", [o.gpu(0)], GPU_CLASS), o.device_class(NVIDIA_CLASS))
    eventually(
        lambda: [each["metadata"]["name"] for each in cluster.items("ResourceSlice")], [rival["metadata"]["name"]]
    )


def test_without_the_alpha_features_only_what_exists_and_is_healthy_is_offered(new_cluster, host):
    version = "resource.k8s.io/v1beta1"
    cluster = new_cluster(feature_gates={}, runtime_config={"resource.k8s.io/v1": False, version: True})
    instance = {"id": 3, "profile": 9, "start": 4, "uuid": "MIG-by-hand"}
    (host.folder / "state.json").write_text(json.dumps({host.gpus[2]["uuid"]: {"instances": [instance]}}))
    start(cluster, host)
    offered = partial(devices, cluster, version=version)
    eventually(lambda: set(offered()), {"gpu-0", "gpu-1", "gpu-2-mig-3g20gb-9-4"})
    assert offered()["gpu-0"]["capacity"] == {"memory": {"value": "40Gi"}}
    assert offered()["gpu-2-mig-3g20gb-9-4"]["attributes"]["uuid"] == {"string": "MIG-by-hand"}

    cluster.patch("Node", "n1", {"metadata": {"annotations": {CORDON: "repair"}}})
    eventually(lambda: "gpu-1" not in offered())
    cluster.patch("Node", "n1", {"metadata": {"annotations": {CORDON: None}}})
    eventually(lambda: "gpu-1" in offered())
    assert [each["spec"]["pool"]["generation"] for each in slices(cluster, version=version)] == [3]
