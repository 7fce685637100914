"""Mixed fleets and the choice of devices, on a real control plane."""

from harness import eventually, run_berth
from harness import objects as o
from observations import devices, why

NET = "dra.net"
PRODUCT = "nvidia.com/gpu.product"


def wired(name, root, **more):
    attributes = {"resource.kubernetes.io/pcieRoot": {"string": f"pci0000:{root}"}}
    return {"name": name, "attributes": attributes | {key: {"int": value} for key, value in more.items()}}


def test_premium_models_go_only_to_pods_that_name_them(cluster, scheduler):
    h100 = {PRODUCT: "NVIDIA-H100-80GB-HBM3"}
    cluster.create(o.device_class(), o.node("plugin", gpus=2, labels=h100), *o.gpu_node("dra", 2, "NVIDIA H100 NVL"))
    cluster.create(
        o.claim("any"), o.claim("named", o.request(1, f"device.attributes['{o.DRIVER}'].model.contains('H100')"))
    )
    cluster.create(o.pod("any-plugin", gpus=1), o.pod("any-dra", claim="any"))
    cluster.create(o.pod("by-label", gpus=1, nodeSelector=h100), o.pod("by-selector", claim="named"))
    scheduler.start(config={"premiumModels": ["H100"]})

    eventually(lambda: all("premium model" in why(cluster, pod) for pod in ("any-plugin", "any-dra")), True)
    eventually(cluster.bindings, {"by-label": "plugin", "by-selector": "dra"})


def test_a_gang_mixes_loaders_and_trainers_whose_gpus_are_beside_their_nics(cluster, scheduler):
    gpus = [wired(f"gpu-{i}", i, nvlinkIsland=i % 2) for i in range(4)]
    nics = [wired(f"nic-{i}", i) for i in (0, 1, 3)]
    cluster.create(o.device_class(), o.device_class(NET), o.node("gpu"), o.node("plain"))
    cluster.create(o.resource_slice("gpu", gpus), o.resource_slice("gpu", nics, NET))
    cluster.create(o.claim("c", o.request(2), o.request(2, name="nic", device_class=NET)))
    cluster.create(o.pod_group("g", 2), o.pod("loader", group="g"), o.pod("trainer", group="g", claim="c"))
    scheduler.start(config={"acceleratorNodes": "exclusive"})

    eventually(cluster.bindings, {"loader": "plain", "trainer": "gpu"})
    assert sorted(devices(cluster, "c")) == ["gpu/gpu-1", "gpu/gpu-3", "gpu/nic-1", "gpu/nic-3"]


def test_a_bad_policy_or_model_is_named(tmp_path):
    config = tmp_path / "berth.yaml"
    for text, words in {"placement: tight": "pack", "premiumModels: [H100, '-']": "a letter or a digit"}.items():
        config.write_text(text)
        done = run_berth(
            "plan", "-f", "-", "--config", config, stdin='{"apiVersion": "v1", "kind": "List", "items": []}'
        )
        assert done.returncode == 1
        assert text.split(":")[0] in done.stderr
        assert words in done.stderr
