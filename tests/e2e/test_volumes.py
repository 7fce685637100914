"""Volume claims that wait for their first consumer."""

import pytest

from harness import eventually, stays
from harness import objects as o
from observations import why

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def volume(node, **spec):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    spec |= {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "late",
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return o.manifest("v1", "PersistentVolume", "disk", spec=spec)


@pytest.fixture
def consumer(cluster):
    """Two nodes, and pod p with an unbound claim of a class with the given provisioner."""

    def create(provisioner):
        storage_class = o.manifest(
            "storage.k8s.io/v1",
            "StorageClass",
            "late",
            provisioner=provisioner,
            volumeBindingMode="WaitForFirstConsumer",
        )
        wanted = {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "late",
            "resources": {"requests": {"storage": "1Gi"}},
        }
        claim = o.manifest("v1", "PersistentVolumeClaim", "data", spec=wanted)
        pod = o.pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
        cluster.create(o.node("n1"), o.node("n2"), storage_class, claim, pod)

    return create


def selected_node(cluster):
    return cluster.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)


def start_volume_controller(cluster):
    cluster.start_controller_manager(["persistentvolume-binder-controller"])


def test_an_existing_volume_is_reserved_and_bound_before_the_pod(cluster, scheduler, consumer):
    consumer("kubernetes.io/no-provisioner")
    cluster.create(volume("n2"))
    cluster.patch("PersistentVolume", "disk/status", {"status": {"phase": "Available"}})
    scheduler.start()
    eventually(lambda: cluster.get("PersistentVolume", "disk")["spec"].get("claimRef", {}).get("name"), "data")
    stays(cluster.bindings, {}, seconds=0.5)

    start_volume_controller(cluster)
    eventually(cluster.bindings, {"p": "n2"})


def test_a_volume_is_provisioned_on_the_chosen_node_even_at_the_second_try(cluster, scheduler, consumer):
    consumer("disks.example.com")
    scheduler.start()
    eventually(lambda: selected_node(cluster))
    cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    eventually(lambda: "gave up" in why(cluster, "p"))

    node = eventually(lambda: selected_node(cluster))
    assert cluster.bindings() == {}
    uid = cluster.get("PersistentVolumeClaim", "data")["metadata"]["uid"]
    cluster.create(volume(node, claimRef={"namespace": "default", "name": "data", "uid": uid}))
    start_volume_controller(cluster)
    eventually(cluster.bindings, {"p": node})
