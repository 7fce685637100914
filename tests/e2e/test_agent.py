"""berth-agent's discovery, bring-up and health, on a fake host and a real API server."""

import json
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from harness import eventually, run_berth, stays
from harness import objects as o
from harness.agent import fetch, gpu_worker, hold, run_agent, series, start_agent
from harness.gpu_host import DRIVER_VERSION, LIBRARY_FOLDER, GpuHost, a100, pci_address
from harness.tuned_host import BUSYBOX, CAN_CHROOT
from observations import events, pod_names

CLUSTER_UUID = "01234567-89ab-cdef-0123-456789abcdef"
FABRIC = {"cluster": CLUSTER_UUID, "clique": 7}


@pytest.fixture(autouse=True)
def root():
    """Short enough for the paths of sockets. It is made first, so that it outlasts the agents."""
    with tempfile.TemporaryDirectory(prefix="host") as folder:
        yield Path(folder)


def discover(host, *flags):
    done = run_agent("discover", f"--host-root={host.root}", *flags, env=host.env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def condition(cluster):
    conditions = cluster.get("Node", "n1")["status"]["conditions"]
    return next((each for each in conditions if each["type"] == "berth.dev/GPUsReady"), {})


def await_condition(cluster, reason, words):
    eventually(
        lambda: (condition(cluster).get("reason"), words in condition(cluster).get("message", "")), (reason, True)
    )


def device(cluster, *words):
    return run_berth("device", *words, f"--kubeconfig={cluster.kubeconfig}")


def troubled(cluster):
    """The state of each GPU that is not ready."""
    listed = cluster.get("Node", "n1")["metadata"].get("annotations", {}).get("berth.dev/gpus")
    return listed and {gpu["name"]: gpu["state"] for gpu in json.loads(listed)["gpus"] if gpu["state"] != "ready"}


def test_discover_shows_places_links_and_partitions(root):
    pairs = [a100(index, nvlinks=[pci_address(index ^ 1)] * 4 + [""]) for index in range(4)]
    host = GpuHost(root, [*pairs, a100(4, mig=True, fabric=FABRIC), a100(5), a100(6, lost=True)])
    found = json.loads(discover(host, "-o", "json"))

    assert (found["cpus"]["count"], found["cpus"]["cores"], found["cpus"]["sockets"]) == (8, 4, 2)
    assert [(node["cpus"], node["hugepages"]) for node in found["numaNodes"]] == [
        ("0-1,4-5", {"2Mi": 512}),
        ("2-3,6-7", {"2Mi": 512}),
    ]
    gpus = found["gpus"]
    assert [gpu["nvlinkIsland"] for gpu in gpus] == [0, 0, 2, 2, 4, 4]
    assert [gpu["pci"]["numaNode"] for gpu in gpus] == [0, 0, 0, 0, 1, 1]
    assert (gpus[0]["nvlinks"], gpus[5]["nvlinks"]) == ({gpus[1]["uuid"]: 4}, {gpus[4]["uuid"]: 12})
    assert gpus[4]["clique"] == f"{CLUSTER_UUID}.7" and "3g.20gb" in gpus[4]["mig"]["profiles"]
    assert found["gpuErrors"] == ["GPU 6: the GPU is lost"]
    assert "gpu-5: NVIDIA A100-SXM4-40GB, 40.0 GiB" in discover(host)


def test_discover_says_why_it_found_no_gpu(root):
    host = GpuHost(root, 2)
    for change, words in [
        ({"init": 9}, "has 2 NVIDIA GPUs, but"),
        ({"init": 9}, "kernel module is not loaded"),
        ({"init": 18}, "differ in version"),
        ({"init": 0, "gpus": []}, "has taken no GPU"),
    ]:
        host.machine |= change
        host.save()
        assert words in json.loads(discover(host, "-o", "json"))["noGpuReason"]
    (root / LIBRARY_FOLDER / f"libnvidia-ml.so.{DRIVER_VERSION}").write_text("damaged")
    assert "libnvidia-ml.so" in discover(host).split("No GPU found: ")[1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("parts: {label: false}", "agent.yaml:1: parts.label: unknown key"),
        ("\npaths: {kubelet: var/lib}", "agent.yaml:2: paths.kubelet: must be an absolute path"),
        ("metrics: {sampleEvery: 5}", "metrics.sampleEvery: must be a duration"),
        ("applicationXids: [13, x]", "applicationXids[1]"),
        ("- labels", "must be a map"),
    ],
)
def test_a_bad_configuration_is_refused_by_line(tmp_path, text, words):
    (tmp_path / "agent.yaml").write_text(text)
    done = run_agent("run", f"--config={tmp_path / 'agent.yaml'}")
    assert done.returncode == 1 and words in done.stderr


def test_bring_up_names_each_missing_step_then_labels_the_node(cluster, root):
    host = GpuHost(root, [a100(index, fabric=FABRIC | {"state": 2}) for index in range(2)])
    host.machine["init"] = 9
    host.save()
    host.install_driver("run/nvidia/driver")
    shutil.rmtree(root / "usr")
    host.write("etc/containerd/config.toml", 'imports = [\n  "conf.d/*.toml",\n]\n# enable_cdi = true\n')
    cluster.create(gpu_worker(runtime="containerd://1.6.20"))
    agent = start_agent(cluster, host)
    await_condition(cluster, "DriverMissing", "kernel module is not loaded")
    assert fetch(agent, "/healthz") == "ok\n"

    host.machine["init"] = 0
    host.save()
    await_condition(cluster, "RuntimeLacksCDI", "containerd 1.6.20 cannot use CDI")
    cluster.patch("Node", "n1/status", {"status": {"nodeInfo": {"containerRuntimeVersion": "containerd://1.7.24"}}})
    await_condition(cluster, "RuntimeLacksCDI", "set enable_cdi = true")
    host.write("etc/containerd/conf.d/cdi.toml", "enable_cdi = true\ncdi_spec_dirs = ['/etc/cdi']\n")
    await_condition(cluster, "RuntimeLacksCDI", "does not read /var/run/cdi")
    host.write("etc/containerd/conf.d/cdi.toml", "enable_cdi = true\ncdi_spec_dirs = ['/etc/cdi', '/var/run/cdi/']\n")
    await_condition(cluster, "DevicesInvalid", "not yet registered with the NVLink fabric")
    for index in range(2):
        host.change(index, fabric=FABRIC)
    await_condition(cluster, "Validated", "")

    wanted = {"gpu.product": "NVIDIA-A100-SXM4-40GB", "gpu.count": "2", "gpu.memory": "40960", "gpu.family": "ampere"}
    wanted |= {"gpu.machine": "DGX-A100-test", "cuda.driver-version.major": "580", "gpu.clique": f"{CLUSTER_UUID}.7"}

    def labels():
        return {key: cluster.get("Node", "n1")["metadata"]["labels"].get(f"nvidia.com/{key}") for key in wanted}

    eventually(labels, wanted)
    cluster.patch("Node", "n1", {"metadata": {"labels": {"nvidia.com/gpu.count": None}}})
    eventually(labels, wanted)
    assert agent.terminate() == 0


def test_a_driver_whose_files_have_gone_offers_nothing(cluster, root):
    host = GpuHost(root, 1)
    cluster.create(gpu_worker())
    start_agent(cluster, host)
    eventually(lambda: troubled(cluster), {})
    cuda = root / LIBRARY_FOLDER / f"libcuda.so.{DRIVER_VERSION}"
    cuda.unlink()
    # A new runtime brings the next survey forward.
    cluster.patch("Node", "n1/status", {"status": {"nodeInfo": {"containerRuntimeVersion": "containerd://2.0.0"}}})
    eventually(lambda: troubled(cluster), {"gpu-0": "invalid"})
    assert "if the driver was upgraded" in device(cluster, "list").stdout
    cuda.touch()
    eventually(lambda: troubled(cluster), {})


@pytest.mark.skipif(not CAN_CHROOT, reason="needs root and a static busybox, to run a host's programs")
def test_the_module_that_cuda_needs_is_loaded(cluster, root):
    host = GpuHost(root, 1)
    host.write("proc/devices", "Character devices:\n195 nvidia\n")
    for node in root.glob("dev/nvidia-uvm*"):
        node.unlink()
    host.write("dev/null", "")
    host.write("sbin/modprobe", '#!/sh\necho "509 $1" >>/proc/devices\n').chmod(0o755)
    shutil.copy(BUSYBOX, root / "sh")
    cluster.create(gpu_worker())
    start_agent(cluster, host)
    eventually(lambda: "509 nvidia-uvm" in (root / "proc/devices").read_text())


def test_mig_instances_are_labelled_while_they_exist(cluster, root):
    host = GpuHost(root, [a100(index, mig=True) for index in range(2)])
    instances = {
        gpu["uuid"]: {"instances": [{"id": 1, "profile": 20, "start": 0, "uuid": f"MIG-{index}"}]}
        for index, gpu in enumerate(host.gpus)
    }
    (host.folder / "state.json").write_text(json.dumps(instances))
    cluster.create(gpu_worker())
    start_agent(cluster, host)

    def labels():
        prefix = "nvidia.com/mig-1g.5gb.me."
        shown = cluster.get("Node", "n1")["metadata"]["labels"]
        return {key.removeprefix(prefix): value for key, value in shown.items() if key.startswith(prefix)}

    found = eventually(labels)
    assert (found["count"], found["memory"], found["engines.decoder"]) == ("2", "4864", "1")
    assert found["product"] == "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb.me"
    (host.folder / "state.json").unlink()
    cluster.patch("Node", "n1", {"metadata": {"labels": {"any": "change"}}})
    eventually(labels, {})


def test_gpus_that_another_plugin_advertises_are_refused(cluster, root):
    host = GpuHost(root, 2)
    theirs = o.gpu(0) | {"attributes": {"id": {"string": host.gpus[1]["uuid"]}}}
    cluster.create(gpu_worker(), o.resource_slice("n1", [theirs], driver="other.example.com"))
    start_agent(cluster, host)
    eventually(lambda: troubled(cluster), {"gpu-1": "foreign"})

    for name in ("device-plugins/nvidia-gpu.sock", "plugins_registry/gpu.nvidia.com-reg.sock"):
        path = root / "var/lib/kubelet" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with socket.socket(socket.AF_UNIX) as plugin:
            plugin.bind(str(path))
            plugin.listen()
            eventually(lambda: troubled(cluster), {"gpu-0": "foreign", "gpu-1": "foreign"})
        eventually(lambda: troubled(cluster), {"gpu-1": "foreign"})
    cluster.delete("ResourceSlice", "n1.other.example.com")
    eventually(lambda: troubled(cluster), {})


def test_a_fatal_xid_or_a_lost_gpu_fails_it_until_it_is_seen_to(cluster, root):
    host = GpuHost(root, 3)
    cluster.create(gpu_worker())
    for index, name in enumerate(["buggy", "unlucky", "stranded"]):
        hold(cluster, name, f"gpu-{index}")
    agent = start_agent(cluster, host, metrics={"sampleEvery": "200ms"})
    eventually(lambda: troubled(cluster), {})

    host.raise_xid(0, 31)
    host.raise_xid(1, 48)
    host.change(2, lost=True)
    eventually(lambda: troubled(cluster), {"gpu-1": "failed", "gpu-2": "failed"})
    eventually(lambda: [name for name, _ in events(cluster, "GPUFailed")], ["n1", "n1", "stranded", "unlucky"])
    assert "fatal Xid 48" in dict(events(cluster, "GPUFailed"))["unlucky"]
    eventually(lambda: [value for _, value in series(agent, "DCGM_FI_DEV_XID_ERRORS")].count(31), 1)
    assert len(pod_names(cluster)) == 3

    agent.kill()
    host.change(2, lost=False)
    start_agent(cluster, host, evictOnFailure=True)
    eventually(lambda: troubled(cluster), {"gpu-1": "failed"})
    eventually(lambda: pod_names(cluster), ["buggy", "stranded"])

    assert "cordon it, repair it" in device(cluster, "uncordon", "n1", "gpu-1").stderr
    assert "it has gpu-0, gpu-1, gpu-2" in device(cluster, "cordon", "n1", "gpu-9").stderr
    assert "there is no node n2" in device(cluster, "cordon", "n2", "gpu-0").stderr
    assert device(cluster, "cordon", "n1", "gpu-1").stdout == "n1/gpu-1 cordoned\n"
    assert device(cluster, "cordon", "n1", host.gpus[0]["uuid"], "--reason=fan noise").returncode == 0
    eventually(lambda: troubled(cluster), {"gpu-0": "cordoned", "gpu-1": "failed"})
    assert "fan noise" in device(cluster, "list").stdout
    assert device(cluster, "uncordon", "n1", "gpu-1").stdout == "n1/gpu-1 uncordoned\n"
    eventually(lambda: troubled(cluster), {"gpu-0": "cordoned"})
    stays(lambda: pod_names(cluster), ["buggy", "stranded"], seconds=0.3)


def test_cordon_keeps_pods_off_another_drivers_device(cluster, scheduler):
    cluster.create(*o.gpu_node("n1", gpus=1), o.device_class(), o.claim("c"))
    assert device(cluster, "cordon", "n1", "gpu-0").stdout == "n1/gpu-0 cordoned\n"
    assert device(cluster, "cordon", "n1", "gpu-0").stdout == "n1/gpu-0 already cordoned\n"
    cluster.create(o.pod("p", claim="c"))
    scheduler.start()
    eventually(lambda: cluster.scheduled_condition("p").get("status"), "False")
    assert device(cluster, "uncordon", "n1", "gpu-0").returncode == 0
    eventually(cluster.bindings, {"p": "n1"})
