"""What the API server accepts and refuses with berth's CRDs installed."""

import pytest

from harness import ApiError, path_of
from harness import objects as o

GPUS = f"deviceclass/{o.DRIVER}"
GPU_MEMORY = f"memory.{GPUS}"
KEYS = ("capability", "deserved", "guarantee")
NODE_GROUPS = {
    "requiredDuringSchedulingIgnoredDuringExecution": ["a"],
    "preferredDuringSchedulingIgnoredDuringExecution": ["b"],
}


def gpus(**amounts):
    return {o.DRIVER: amounts}


def create_strictly(cluster, kind, spec, **fields):
    """As kubectl does: an unknown field is an error."""
    manifest = o.manifest("scheduling.volcano.sh/v1beta1", kind, "subject", spec=spec, **fields)
    return cluster.request("POST", f"{path_of(kind)}?fieldValidation=Strict", manifest)


def test_a_queue_keeps_every_field(cluster):
    spec = {
        "parent": "does-not-exist-yet",
        "capability": {"cpu": 100, "memory": "1.5Ti", GPUS: "8", GPU_MEMORY: "640Gi"},
        "deserved": {"cpu": "50500m", "example.com/licences": "1e3"},
        "guarantee": {"resource": {"cpu": "10"}},
        "dra": {key: {"nic.example.com": {"count": 2, "capacity": {"bandwidth": "10G"}}} for key in KEYS},
        "weight": 3,
        "priority": 7,
        "reclaimable": False,
        "dequeueStrategy": "fifo",
        "affinity": {"nodeGroupAffinity": NODE_GROUPS, "nodeGroupAntiAffinity": NODE_GROUPS},
        "type": "kube",
        "extendClusters": [{"name": "east", "weight": 1, "capacity": {"cpu": "4"}}],
    }
    status = dict.fromkeys(["pending", "inqueue", "running", "unknown", "completed"], 1) | {
        "state": "Open",
        "allocated": {GPUS: "3"},
        "reservation": {"nodes": ["n1"], "resource": {"cpu": "1"}},
    }
    stored = create_strictly(cluster, "Queue", spec, status=status)
    assert stored["spec"] == spec
    assert "status" not in stored
    assert cluster.patch("Queue", "subject/status", {"status": status})["status"] == status


def test_a_pod_group_keeps_every_field_and_carries_its_own_status(cluster):
    selector = {"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "In", "values": ["d"]}]}
    subgroup = {"name": "shard", "labelSelector": selector, "matchLabelKeys": ["shard"], "subGroupSize": 2}
    spec = {
        "minMember": 4,
        "minTaskMember": {"worker": 3},
        "minResources": {"cpu": 4, "memory": "8Gi", o.PLUGIN_GPU: "4"},
        "queue": "research",
        "priorityClassName": "urgent",
        "networkTopology": {"mode": "soft", "highestTierAllowed": 2},
        "subGroupPolicy": [
            subgroup | {"minSubGroups": 2, "networkTopology": {"mode": "hard", "highestTierName": "rack"}}
        ],
    }
    condition = {"type": "Scheduled", "status": "True", "reason": "r", "message": "m", "transitionID": "1"}
    conditions = [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]
    status = {"phase": "Running", "running": 2, "succeeded": 1, "failed": 1, "conditions": conditions}
    stored = create_strictly(cluster, "PodGroup", spec, status=status)
    assert (stored["spec"], stored["status"]) == (spec, status)


def test_defaults_are_volcanos(cluster):
    assert create_strictly(cluster, "Queue", {})["spec"] == {"weight": 1, "dequeueStrategy": "traverse"}
    assert create_strictly(cluster, "PodGroup", {})["spec"] == {"queue": "default"}


ACCEPTED = {
    "a guarantee without deserved": ("Queue", {"guarantee": {"resource": {"cpu": "1"}}}),
    "a guarantee without the resource level": ("Queue", {"guarantee": {GPUS: "1"}}),
    "a ceiling of zero": ("Queue", {"capability": {"cpu": 0}, "dra": {"capability": gpus(count=0)}}),
    "a queue that is its own parent": ("Queue", {"parent": "subject"}),
    "equal counts in two spellings": ("Queue", {"deserved": {GPUS: "2"}, "dra": {"deserved": gpus(count=2)}}),
    "equal counts, one with a unit": ("Queue", {"capability": {GPUS: "2000m"}, "dra": {"capability": gpus(count=2)}}),
    "equal capacities in two spellings": (
        "Queue",
        {"deserved": {GPU_MEMORY: "1024Mi"}, "dra": {"deserved": gpus(capacity={"memory": "1Gi"})}},
    ),
    "deserved equal to the ceiling": ("Queue", {"capability": {"cpu": 2}, "deserved": {"cpu": "2000m"}}),
    "a finished RayJob's group": ("PodGroup", {"minMember": 0, "minResources": {}}),
    "roles that add up to more than the minimum": ("PodGroup", {"minMember": 1, "minTaskMember": {"a": 1, "b": 1}}),
    "a topology without a tier": ("PodGroup", {"networkTopology": {"mode": "soft"}}),
}

REFUSED = {
    "spec.capability.cpu": ("Queue", {"capability": {"cpu": "plenty"}}),
    "spec.capability.memory": ("Queue", {"capability": {"memory": "1GB"}}),
    "spec.deserved.cpu": ("Queue", {"deserved": {"cpu": -1}}),
    "spec.guarantee.resource.cpu": ("Queue", {"guarantee": {"resource": {"cpu": "-1"}}}),
    "spec.weight": ("Queue", {"weight": 0}),
    "spec.priority": ("Queue", {"priority": -1}),
    "spec.dequeueStrategy": ("Queue", {"dequeueStrategy": "lifo"}),
    f"{o.DRIVER}.count": ("Queue", {"dra": {"capability": gpus(count=-1)}}),
    "capacity.memory": ("Queue", {"dra": {"capability": gpus(capacity={"memory": "much"})}}),
    "than spec.capability": ("Queue", {"capability": {GPUS: 3}, "dra": {"capability": gpus(count=2)}}),
    "than spec.deserved": ("Queue", {"deserved": {GPUS: "1"}, "dra": {"deserved": gpus(count=2)}}),
    "than spec.guarantee": ("Queue", {"guarantee": {"resource": {GPUS: "3"}}, "dra": {"guarantee": gpus(count=2)}}),
    "not exceed spec.capability": ("Queue", {"capability": {"cpu": 1}, "deserved": {"cpu": "1.5"}}),
    "not exceed spec.deserved": ("Queue", {"deserved": {"cpu": 1}, "guarantee": {"resource": {"cpu": 2}}}),
    "that in spec.dra.capability": ("Queue", {"dra": {"capability": gpus(count=1), "guarantee": gpus(count=2)}}),
    "spec.minMember": ("PodGroup", {"minMember": -1}),
    "spec.minTaskMember.worker": ("PodGroup", {"minTaskMember": {"worker": -1}}),
    "spec.minResources.cpu": ("PodGroup", {"minResources": {"cpu": "two"}}),
    "spec.networkTopology.mode": ("PodGroup", {"networkTopology": {"mode": "firm"}}),
    "not both": ("PodGroup", {"networkTopology": {"highestTierAllowed": 1, "highestTierName": "rack"}}),
    "subGroupSize": ("PodGroup", {"subGroupPolicy": [{"name": "a", "subGroupSize": 0}]}),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepts(cluster, case):
    kind, spec = ACCEPTED[case]
    assert spec.items() <= create_strictly(cluster, kind, spec)["spec"].items()


@pytest.mark.parametrize("cause", REFUSED)
def test_refuses_and_names_the_cause(cluster, cause):
    with pytest.raises(ApiError) as refusal:
        create_strictly(cluster, *REFUSED[cause])
    assert refusal.value.status == 422
    assert cause in refusal.value.body


def test_kubectl_knows_the_short_names_and_columns(cluster):
    cluster.create(
        o.queue("research", parent="lab"), o.pod_group("train", 4, "research") | {"status": {"phase": "Inqueue"}}
    )
    assert cluster.kubectl("get", "q", "--no-headers").split()[:2] == ["research", "lab"]
    assert cluster.kubectl("get", "pg", "--no-headers").split()[:3] == ["train", "Inqueue", "4"]


def undescribed_fields(schema, path):
    for name, field in schema.get("properties", {}).items():
        if "description" not in field and name not in ("apiVersion", "kind", "metadata"):
            yield f"{path}.{name}"
        yield from undescribed_fields(field, f"{path}.{name}")
    for element in ("items", "additionalProperties"):
        if element in schema:
            yield from undescribed_fields(schema[element], path)


@pytest.mark.parametrize("plural", ["queues", "podgroups"])
def test_every_field_is_described(cluster, plural):
    (version,) = cluster.get("CustomResourceDefinition", f"{plural}.scheduling.volcano.sh")["spec"]["versions"]
    assert list(undescribed_fields(version["schema"]["openAPIV3Schema"], plural)) == []


def test_a_reservation_needs_a_selector_a_span_and_a_node(cluster):
    def expression(key, operator, **more):
        return {"nodeSelector": {"matchExpressions": [{"key": key, "operator": operator, **more}]}}

    good = {
        "nodeSelector": {"matchLabels": {"rack": "a"}},
        "start": "2030-01-01T10:00:00Z",
        "end": "2030-01-01T11:00:00Z",
    }
    for change, cause in [
        ({"end": good["start"]}, "must be after spec.start"),
        ({"nodes": 0}, "greater than or equal to 1"),
        ({"nodeSelector": {"rack": "a"}}, "needs matchLabels or matchExpressions"),
        ({"nodeSelector": {"matchLabels": {"a b": "c"}}}, "valid label key"),
        ({"nodeSelector": {"matchLabels": {"a": "b c"}}}, "should match"),
        (expression("rack", "NotIn"), "values: .*must be given"),
        (expression("rack", "In", values=[]), "values: .*must be given"),
        (expression("rack", "Exists", values=["a"]), "values: .*must be empty"),
        (expression("rack", "NotIn", values=["a,b"]), "should match"),
        (expression("", "DoesNotExist"), "valid label key"),
    ]:
        with pytest.raises(ApiError, match=cause):
            cluster.create(o.manifest("berth.dev/v1alpha1", "Reservation", "r", spec=good | change))
    cluster.create(o.manifest("berth.dev/v1alpha1", "Reservation", "r", spec=good | {"nodes": 1, "queues": ["q"]}))
    for valid in (expression("a.b/C_d", "NotIn", values=["", "x.Y"]), expression("rack", "Exists", values=[])):
        cluster.patch("Reservation", "r", {"spec": valid})
    status = {"phase": "Active", "nodes": ["n"]}
    assert cluster.patch("Reservation", "r/status", {"status": status})["status"] == status
