"""Sharing nodes and devices with kube-scheduler, and with a test that writes as another scheduler would."""

import pytest

from harness import eventually, path_of, stays
from harness import objects as o
from observations import FINALIZER, devices, events, is_free, metric, pod_names, wait_until_deciding, why

OTHER = "default-scheduler"


@pytest.fixture(autouse=True)
def gpu_class(cluster):
    cluster.create(o.device_class())


def give(cluster, name, device="gpu-0", phase=None, **spec):
    """Makes a pod, and a claim of its name that has that device of node n."""
    _, pod = cluster.create(o.claim(name), o.pod(name, claim=name, **spec))
    if phase:
        cluster.patch("Pod", f"{name}/status", {"status": {"phase": phase}})
    cluster.patch("ResourceClaim", name, {"metadata": {"finalizers": [FINALIZER]}})
    results = [{"request": "gpu", "driver": o.DRIVER, "pool": "n", "device": device}]
    user = {"resource": "pods", "name": name, "uid": pod["metadata"]["uid"]}
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [user]}
    cluster.patch("ResourceClaim", f"{name}/status", {"status": status})


def collisions(process, outcome):
    return metric(process, f'berth_device_collisions_total{{outcome="{outcome}"}}')


def test_it_races_kube_scheduler_for_every_device_and_none_stays_in_two_claims(cluster, scheduler):
    cluster.start_controller_manager()
    cluster.start_kube_scheduler()
    process = scheduler.start()
    nodes = [o.gpu_node(f"n{index}", 4) for index in range(6)]
    ours = {f"ours-{index}": o.pod(f"ours-{index}", template="t") for index in range(12)}
    theirs = [o.pod(f"theirs-{index}", template="t", schedulerName=OTHER) for index in range(12)]
    cluster.create(*(node for node, _ in nodes), o.claim_template("t"), *ours.values(), *theirs)
    eventually(
        lambda: all("device" in why(cluster, pod) or "claims" in why(cluster, pod) for pod in pod_names(cluster)),
        timeout=90,
    )
    cluster.create(*(devices for _, devices in nodes))

    def replace_ours_and_count():
        cluster.create(*(ours[name] for name in ours.keys() - set(pod_names(cluster))))
        held = [device for claim in cluster.items("ResourceClaim") for device in o.allocated_devices(claim)]
        return len(cluster.bindings()), len(held), len(set(held))

    eventually(replace_ours_and_count, (24, 24, 24), timeout=120)
    stays(replace_ours_and_count, (24, 24, 24))
    bindings = cluster.bindings()
    for claim in cluster.items("ResourceClaim"):
        for device in o.allocated_devices(claim):
            assert device.startswith(bindings[claim["status"]["reservedFor"][0]["name"]] + "/")
    assert collisions(process, "unrepaired") == 0


def test_kube_schedulers_pods_count_on_a_node(cluster, scheduler):
    cluster.start_kube_scheduler()
    cluster.create(o.node("n", gpus=4), o.priority_class("high", 9), o.pod("theirs", gpus=3, schedulerName=OTHER))
    scheduler.start()
    eventually(cluster.bindings, {"theirs": "n"}, timeout=90)
    cluster.create(o.pod("large", gpus=2, priorityClassName="high"), o.pod("small", gpus=1))
    eventually(lambda: why(cluster, "large"))
    eventually(cluster.bindings, {"theirs": "n", "small": "n"})
    cluster.finish_pod("theirs")
    eventually(cluster.bindings, {"theirs": "n", "small": "n", "large": "n"})


def test_a_claim_whose_pod_has_no_node_gets_another_device(cluster, scheduler):
    cluster.create(*o.gpu_node("n", 2))
    give(cluster, "ours")
    give(cluster, "theirs", schedulerName=OTHER)
    process = scheduler.start()
    eventually(cluster.bindings, {"ours": "n"})
    assert (devices(cluster, "ours"), devices(cluster, "theirs")) == (["n/gpu-1"], ["n/gpu-0"])
    assert (collisions(process, "repaired"), events(cluster, "Evict")) == (1, [])


def test_a_bound_pod_that_has_not_started_is_evicted_and_people_are_told(cluster, scheduler):
    cluster.start_controller_manager()
    cluster.create(*o.gpu_node("n", 2), o.claim("ours"), o.pod("ours", claim="ours"))
    process = scheduler.start()
    eventually(cluster.bindings, {"ours": "n"})
    give(cluster, "theirs", phase="Running", schedulerName=OTHER, nodeName="n")
    eventually(lambda: pod_names(cluster), ["theirs"])

    cause = (
        f"ResourceClaim default/ours was given device {o.DRIVER}/n/gpu-0, which ResourceClaim default/theirs has too"
    )
    message = f"{cause}; its pods have not started, and are evicted"
    eventually(lambda: events(cluster, "DeviceCollision"), [("ours", message), ("theirs", message)])
    eventually(lambda: [(pod, cause in text) for pod, text in events(cluster, "Evict")], [("ours", True)])
    assert f"warning {message}" in process.log()
    assert (collisions(process, "repaired"), collisions(process, "unrepaired")) == (1, 0)

    cluster.create(o.pod("ours", claim="ours"))
    eventually(cluster.bindings, {"ours": "n", "theirs": "n"}, timeout=90)
    assert devices(cluster, "ours") == ["n/gpu-1"]


def test_a_started_pod_gives_way_to_another_schedulers(cluster, scheduler):
    cluster.create(*o.gpu_node("n", 2))
    give(cluster, "ours", phase="Running", nodeName="n")
    give(cluster, "theirs", phase="Running", schedulerName=OTHER, nodeName="n")
    scheduler.start()
    eventually(lambda: pod_names(cluster), ["theirs"])
    eventually(
        lambda: [(pod, text.split(":")[0]) for pod, text in events(cluster, "Evict")], [("ours", "DeviceCollision")]
    )


def test_pods_that_may_not_be_disturbed_are_only_reported(cluster, scheduler):
    cluster.create(*o.gpu_node("n", 2))
    give(cluster, "ours", phase="Running", nodeName="n", priorityClassName="system-cluster-critical")
    give(cluster, "theirs", schedulerName=OTHER)
    claims = cluster.items("ResourceClaim")
    process = wait_until_deciding(scheduler.start())
    eventually(lambda: [name for name, _ in events(cluster, "DeviceCollision")], ["ours", "theirs"])
    cluster.create(o.claim("next"), o.pod("next", claim="next"))
    eventually(cluster.bindings, {"ours": "n", "next": "n"})
    assert devices(cluster, "next") == ["n/gpu-1"]
    assert [each for each in cluster.items("ResourceClaim") if each["metadata"]["name"] != "next"] == claims
    assert (collisions(process, "unrepaired"), process.log().count("may disturb the pods of neither")) == (1, 1)


@pytest.mark.parametrize("taken", ["device", "room"])
def test_a_start_is_undone_if_another_takes_what_it_waits_with(cluster, scheduler, taken):
    gpu = o.gpu(0, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    cluster.create(o.node("n"), o.resource_slice("n", [gpu]), o.claim("ours"), o.pod("ours", claim="ours"))
    process = scheduler.start()
    eventually(lambda: devices(cluster, "ours"))
    if taken == "device":
        give(cluster, "theirs", schedulerName=OTHER, nodeName="n")
    else:
        cluster.create(o.pod("theirs", requests={"cpu": "64"}, schedulerName=OTHER))
        cluster.request(
            "POST", path_of("Pod", "theirs/binding"), o.manifest("v1", "Binding", "theirs", target={"name": "n"})
        )
    eventually(lambda: is_free(cluster, "ours"))
    cause = "default/theirs has too" if taken == "device" else "node n no longer has enough cpu"
    eventually(lambda: any("did not start" in line and cause in line for line in process.log().splitlines()))
    assert cluster.bindings() == {"theirs": "n"}
