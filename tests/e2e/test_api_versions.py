"""Clusters that serve other APIs than the newest, or get them late."""

import copy

import pytest

from harness import ApiError, Scheduler, eventually, path_of, versions
from harness import objects as o
from observations import custom_resource, status, users, wait_until_deciding

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
CONFIG = {"opaque": {"driver": o.DRIVER, "parameters": {"mode": "fast"}}}
PROGRESS = {"phase": STRING, "running": INTEGER, "succeeded": INTEGER, "failed": INTEGER}


def in_version(manifest, version):
    converted = copy.deepcopy(manifest) | {"apiVersion": f"resource.k8s.io/{version}"}
    spec = converted["spec"]
    if version == "v1beta1" and manifest["kind"] == "ResourceSlice":
        spec["devices"] = [{"name": device.pop("name"), "basic": device} for device in spec["devices"]]
    if version == "v1beta1" and manifest["kind"] == "ResourceClaim":
        spec["devices"]["requests"] = [
            {"name": each["name"], **each["exactly"]} for each in spec["devices"]["requests"]
        ]
    return converted


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_a_beta_version_of_dra_is_found_and_written(new_cluster, version):
    cluster = new_cluster(runtime_config={"resource.k8s.io/v1": False, f"resource.k8s.io/{version}": True})
    dra = [
        o.device_class(extendedResourceName=o.PLUGIN_GPU),
        o.resource_slice("n", [o.gpu(0, "A100"), o.gpu(1, "H100")]),
        o.claim("c", o.request(1, f"device.attributes['{o.DRIVER}'].model == 'H100'"), config=[CONFIG]),
    ]
    cluster.create(o.node("n"), *(in_version(each, version) for each in dra), o.pod("p", claim="c"))
    Scheduler(cluster).start()
    eventually(cluster.bindings, {"p": "n"})
    expected = {"p": ["n/gpu-1"]}
    if versions.minor() >= 34:
        cluster.create(o.pod("legacy", gpus=1))
        eventually(cluster.bindings, {"p": "n", "legacy": "n"})
        expected["legacy"] = ["n/gpu-0"]

    claims = cluster.request("GET", path_of("ResourceClaim", api_version=f"resource.k8s.io/{version}"))["items"]
    assert {users(each)[0]: o.allocated_devices(each) for each in claims} == expected


def create_once_served(cluster, path, manifest):
    def attempt():
        try:
            return cluster.request("POST", path, manifest)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    eventually(attempt)


def test_a_bare_cluster_schedules_and_picks_up_other_projects_crds_late(new_cluster):
    cluster = new_cluster(runtime_config={"resource.k8s.io/v1": False}, feature_gates={}, install_crds=False)
    cluster.create(o.node("n", gpus=8), o.pod("plain", gpus=1))
    process = wait_until_deciding(Scheduler(cluster).start())
    eventually(cluster.bindings, {"plain": "n"})

    volcano, coscheduling = "scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1"
    counts = dict.fromkeys(("pending", "inqueue", "running", "unknown", "completed"), INTEGER)
    queue = {"spec": {"weight": INTEGER, "parent": STRING}, "status": {"state": STRING, "allocated": OPEN, **counts}}
    group = {
        "spec": {"minMember": INTEGER, "queue": STRING},
        "status": PROGRESS | {"conditions": {"type": "array", "items": OPEN}},
    }
    cosched = {"spec": {"minMember": INTEGER}, "status": PROGRESS}
    cluster.create(
        custom_resource(volcano, "Queue", queue, scope="Cluster", has_status=True),
        custom_resource(volcano, "PodGroup", group, scope="Namespaced", has_status=False),
        custom_resource(coscheduling, "PodGroup", cosched, scope="Namespaced", has_status=True),
    )
    cosched_path = path_of("PodGroup", api_version=coscheduling)
    create_once_served(cluster, path_of("PodGroup"), o.pod_group("v", 1))
    create_once_served(cluster, cosched_path, o.manifest(coscheduling, "PodGroup", "x", spec={"minMember": 1}))
    cluster.create(o.pod("v-0", group="v"), o.pod("x-0", labels={"scheduling.x-k8s.io/pod-group": "x"}))

    eventually(cluster.bindings, {"plain": "n", "v-0": "n", "x-0": "n"})
    cluster.finish_pod("v-0")
    cluster.finish_pod("x-0")
    eventually(lambda: status(cluster, "PodGroup", "v").get("phase"), "Completed")
    eventually(lambda: cluster.request("GET", f"{cosched_path}/x").get("status", {}).get("phase"), "Finished")
    eventually(lambda: status(cluster, "Queue", "default").get("allocated", {}).get(o.PLUGIN_GPU), "1")

    cluster.delete("CustomResourceDefinition", "podgroups.scheduling.x-k8s.io")
    eventually(lambda: process.log().count("does not serve podgroups.scheduling.x-k8s.io"), 2)
    cluster.create(o.pod("after"))
    eventually(lambda: "after" in cluster.bindings())
