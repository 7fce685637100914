"""Volume claims that wait for their first consumer."""

import pytest

from harness import eventually, stays
from harness import objects as o
from observations import events, why

SELECTED_NODE = "volume.kubernetes.io/selected-node"
MOUNTS = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def volume(*nodes, mode="ReadWriteOnce", **spec):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}
    spec |= {
        "capacity": {"storage": "1Gi"},
        "accessModes": [mode],
        "storageClassName": "late",
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return o.manifest("v1", "PersistentVolume", "disk", spec=spec)


def class_and_claim(provisioner, mode="ReadWriteOnce"):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    wanted = {"accessModes": [mode], "storageClassName": "late", "resources": {"requests": {"storage": "1Gi"}}}
    return [
        o.manifest("storage.k8s.io/v1", "StorageClass", "late", **fields),
        o.manifest("v1", "PersistentVolumeClaim", "data", spec=wanted),
    ]


@pytest.fixture
def consumer(cluster):
    """Two nodes, and pod p with an unbound claim of a class with the given provisioner."""

    def create(provisioner):
        cluster.create(o.node("n1"), o.node("n2"), *class_and_claim(provisioner), o.pod("p", volumes=MOUNTS))

    return create


@pytest.fixture
def sharers(cluster):
    """Nodes n1 and n2, and a gang that needs both and shares a claim that is still to be provisioned."""
    storage = class_and_claim("files.example.com", "ReadWriteMany")
    cluster.create(o.node("n1", gpus=1), o.node("n2", gpus=1), *storage, *o.gang("g", 2, gpus=1, volumes=MOUNTS))


def selected_node(cluster):
    return cluster.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)


def start_volume_controller(cluster):
    cluster.start_controller_manager(["persistentvolume-binder-controller"])


def provision(cluster, *nodes, **spec):
    """Does the provisioner's part, with a volume that those nodes can reach."""
    uid = cluster.get("PersistentVolumeClaim", "data")["metadata"]["uid"]
    cluster.create(volume(*nodes, claimRef={"namespace": "default", "name": "data", "uid": uid}, **spec))
    start_volume_controller(cluster)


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
    provision(cluster, node)
    eventually(cluster.bindings, {"p": node})


def test_a_gang_spans_nodes_on_one_volume_that_is_provisioned_once(cluster, scheduler, sharers):
    scheduler.start()
    node = eventually(lambda: selected_node(cluster))
    stays(lambda: (selected_node(cluster), cluster.bindings()), (node, {}), seconds=0.5)

    provision(cluster, "n1", "n2", mode="ReadWriteMany")
    eventually(lambda: sorted(cluster.bindings().values()), ["n1", "n2"])
    assert events(cluster, "FailedScheduling") == []


def test_no_member_is_bound_if_one_cannot_reach_the_new_volume(cluster, scheduler, sharers):
    scheduler.start()
    node = eventually(lambda: selected_node(cluster))
    provision(cluster, node, "n3", mode="ReadWriteMany")
    eventually(lambda: any("cannot reach its volume" in text for _, text in events(cluster, "FailedScheduling")))
    assert cluster.bindings() == {}

    cluster.create(o.node("n3", gpus=1))
    eventually(lambda: sorted(cluster.bindings().values()), [node, "n3"])


def test_separate_pods_on_several_nodes_wait_for_the_same_volume(cluster, scheduler):
    pods = [o.pod(name, gpus=1, volumes=MOUNTS) for name in ("p", "q")]
    storage = class_and_claim("files.example.com", "ReadOnlyMany")
    cluster.create(o.node("n1", gpus=1), o.node("n2", gpus=1), *storage, *pods)
    scheduler.start()
    eventually(lambda: selected_node(cluster))

    provision(cluster, "n1", "n2", mode="ReadOnlyMany")
    eventually(lambda: sorted(cluster.bindings().values()), ["n1", "n2"])
    assert events(cluster, "FailedScheduling") == []
