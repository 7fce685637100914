"""The writes that give a pod its devices, and their undoing."""

import pytest

from harness import eventually, path_of, stays
from harness import objects as o
from observations import (
    FINALIZER,
    allow,
    devices,
    forbid,
    gang_with_claims,
    is_free,
    users,
    wait_until_deciding,
    why,
)


@pytest.fixture(autouse=True)
def gpu_class(cluster):
    cluster.create(o.device_class())


def test_a_claim_is_protected_allocated_and_reserved_with_its_config_untouched(cluster, scheduler):
    opaque = {"driver": o.DRIVER, "parameters": {"sharing": None, "list": [{"$patch": "delete", "empty": None}]}}
    claim = o.claim("c", o.request(2), config=[{"opaque": opaque}])
    claim["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.create(*o.gpu_node("n", 2), claim, o.pod("p", claim="c"))
    scheduler.start()

    eventually(cluster.bindings, {"p": "n"})
    stored = cluster.get("ResourceClaim", "c")
    assert sorted(o.allocated_devices(stored)) == ["n/gpu-0", "n/gpu-1"]
    assert stored["metadata"]["finalizers"] == ["example.com/keep", FINALIZER]
    assert users(stored) == ["p"]
    assert stored["status"]["allocation"]["devices"]["config"][0]["opaque"] == opaque


def test_parameters_with_spaces_survive_reserving_and_undoing(cluster, scheduler):
    """The harness's JSON has spaces, which the API server stores as they are and cannot keep through a patch."""
    config = {"opaque": {"driver": o.DRIVER, "parameters": {"mode": "<shared>"}}}
    cluster.create(*o.gpu_node("n", 2), o.claim("taken", config=[config]), o.claim("free", config=[config]))
    cluster.create(o.pod("joins", claim="taken"), o.pod("fussy", claim="taken"), o.pod("fussier", claim="free"))
    taken = cluster.get("ResourceClaim", "taken")
    results = [{"request": "gpu", "driver": o.DRIVER, "pool": "n", "device": "gpu-0"}]
    taken["status"] = {
        "allocation": {"devices": {"results": results, "config": [config | {"source": "FromClaim"}]}},
        "reservedFor": [{"apiGroup": "example.com", "resource": "things", "name": "thing", "uid": "1"}],
    }
    cluster.request("PUT", path_of("ResourceClaim", "taken/status"), taken)
    forbid(cluster, "Pod", "fussy", "binding")
    forbid(cluster, "Pod", "fussier", "binding")
    process = scheduler.start()

    eventually(lambda: all("forbidden by the test" in why(cluster, pod) for pod in ("fussy", "fussier")))
    eventually(cluster.bindings, {"joins": "n"})
    assert process.terminate() == 0
    stored = cluster.get("ResourceClaim", "taken")
    assert users(stored) == ["joins", "thing"]
    assert stored["status"]["reservedFor"][0] == taken["status"]["reservedFor"][0]
    assert is_free(cluster, "free")


def test_claims_from_a_template_pass_a_device_on(cluster, scheduler):
    cluster.start_controller_manager()
    cluster.create(*o.gpu_node("n", 1), o.claim_template("t"), o.pod("a", template="t"))
    scheduler.start()
    eventually(cluster.bindings, {"a": "n"})

    cluster.create(o.pod("b", template="t"))
    eventually(lambda: why(cluster, "b"))
    cluster.finish_pod("a")
    eventually(cluster.bindings, {"a": "n", "b": "n"})


def test_many_pods_share_one_claim(cluster, scheduler):
    pods = [o.pod(f"p{index:02}", claim="shared") for index in range(20)]
    cluster.create(*o.gpu_node("n1", 1), *o.gpu_node("n2", 1), o.claim("shared"), *pods)
    process = scheduler.start()

    eventually(lambda: len(cluster.bindings()), 20)
    (node,) = set(cluster.bindings().values())
    assert devices(cluster, "shared") == [f"{node}/gpu-0"]
    assert users(cluster.get("ResourceClaim", "shared")) == sorted(cluster.bindings())
    assert "did not start" not in process.log()


def test_a_refused_claim_undoes_the_whole_gang(cluster, scheduler):
    cluster.create(*o.gpu_node("n", 2), *gang_with_claims("unlucky", 2))
    forbid(cluster, "ResourceClaim", "unlucky-1", "status")
    process = scheduler.start()

    eventually(lambda: "forbidden by the test" in why(cluster, "unlucky-0"))
    assert process.terminate() == 0
    assert is_free(cluster, "unlucky-0") and is_free(cluster, "unlucky-1")
    assert cluster.bindings() == {}

    allow(cluster, "unlucky-1")
    scheduler.start()
    eventually(lambda: len(cluster.bindings()), 2)


def test_a_refused_binding_frees_that_pods_device_and_is_tried_again(cluster, scheduler):
    cluster.create(*o.gpu_node("n", 2), *gang_with_claims("barred", 2))
    forbid(cluster, "Pod", "barred-1", "binding")
    scheduler.start()

    eventually(lambda: "forbidden by the test" in why(cluster, "barred-1"))
    eventually(lambda: is_free(cluster, "barred-1"))
    assert cluster.bindings() == {"barred-0": "n"}
    assert devices(cluster, "barred-0")

    allow(cluster, "barred-1")
    eventually(lambda: len(cluster.bindings()), 2)


def test_a_stale_allocation_that_blocks_its_pod_is_released(cluster, scheduler):
    cluster.create(*o.gpu_node("old", 1), *o.gpu_node("new", 1), o.claim("c"), o.pod("p", claim="c"))
    cluster.patch("Node", "old", {"spec": {"unschedulable": True}})
    allocation = {
        "devices": {"results": [{"request": "gpu", "driver": o.DRIVER, "pool": "old", "device": "gpu-0"}]},
        "nodeSelector": {
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["old"]}]}]
        },
    }
    cluster.patch("ResourceClaim", "c/status", {"status": {"allocation": allocation}})
    scheduler.start()

    eventually(cluster.bindings, {"p": "new"})
    assert devices(cluster, "c") == ["new/gpu-0"]


def test_a_class_serves_an_extended_resource(cluster, scheduler):
    cluster.patch("DeviceClass", o.DRIVER, {"spec": {"extendedResourceName": o.PLUGIN_GPU}})
    cluster.create(*o.gpu_node("n", 2), o.pod("legacy", gpus=2))
    forbid(cluster, "Pod", "legacy", "binding")
    scheduler.start()
    eventually(lambda: "forbidden by the test" in why(cluster, "legacy"))
    eventually(lambda: cluster.items("ResourceClaim"), [])

    allow(cluster, "legacy")
    eventually(cluster.bindings, {"legacy": "n"})
    pod, (claim,) = cluster.get("Pod", "legacy"), cluster.items("ResourceClaim")
    assert pod["status"]["extendedResourceClaimStatus"] == {
        "resourceClaimName": claim["metadata"]["name"],
        "requestMappings": [
            {
                "containerName": "main",
                "resourceName": o.PLUGIN_GPU,
                "requestName": claim["spec"]["devices"]["requests"][0]["name"],
            }
        ],
    }
    assert claim["metadata"]["ownerReferences"][0]["uid"] == pod["metadata"]["uid"]
    assert len(o.allocated_devices(claim)) == 2

    # No controller runs here, so berth itself must free the finished pod's devices for one whose init container shares.
    checked = o.pod("checked", gpus=2)
    checked["spec"]["initContainers"] = [{**checked["spec"]["containers"][0], "name": "check"}]
    cluster.create(checked)
    cluster.patch("Pod", "legacy/status", {"status": {"phase": "Succeeded"}})
    eventually(lambda: cluster.bindings().get("checked"), "n")
    mappings = cluster.get("Pod", "checked")["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert {each["containerName"]: each["requestName"] for each in mappings} == dict.fromkeys(
        ("check", "main"), mappings[0]["requestName"]
    )
    eventually(lambda: len(cluster.items("ResourceClaim")), 1)


@pytest.fixture
def attaching(cluster, scheduler):
    """Starts a scheduler, and returns it once pod p waits for its device to be attached."""

    def start(**config):
        gpu = o.gpu(0, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
        cluster.create(o.node("n"), o.resource_slice("n", [gpu]), o.claim("c"), o.pod("p", claim="c"))
        process = scheduler.start(config=config)
        eventually(lambda: devices(cluster, "c"))
        return process

    return start


def report(cluster, condition):
    conditions = [
        {
            "type": condition,
            "status": "True",
            "reason": "Test",
            "message": "",
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        }
    ]
    device = {"driver": o.DRIVER, "pool": "n", "device": "gpu-0", "conditions": conditions}
    cluster.patch("ResourceClaim", "c/status", {"status": {"devices": [device]}})


def test_binding_conditions_hold_a_pod_back_across_a_crash(cluster, scheduler, attaching):
    attaching().kill()
    stamp = cluster.get("ResourceClaim", "c")["status"]["allocation"]["allocationTimestamp"]
    wait_until_deciding(scheduler.start())
    stays(cluster.bindings, {})

    report(cluster, "Attached")
    eventually(cluster.bindings, {"p": "n"})
    assert cluster.get("ResourceClaim", "c")["status"]["allocation"]["allocationTimestamp"] == stamp


def test_a_failure_condition_ends_the_attempt(cluster, attaching):
    attaching()
    report(cluster, "Failed")
    eventually(lambda: "reports Failed" in why(cluster, "p"))
    assert "devices" not in cluster.get("ResourceClaim", "c")["status"]
    assert cluster.bindings() == {}


def test_the_binding_timeout_ends_the_attempt(cluster, attaching):
    attaching(bindingTimeout="1s")
    eventually(lambda: "binding conditions within 1s" in why(cluster, "p"))
    assert cluster.bindings() == {}


def test_sigterm_undoes_a_start_that_waits(cluster, attaching):
    assert attaching().terminate() == 0
    assert is_free(cluster, "c")
