"""What the chart's admission policies refuse someone with the role edit, and what they leave alone."""

import pytest

from harness import ApiError, Client, eventually, path_of
from harness import objects as o
from harness.chart import ACCOUNTS_NAMESPACE, render
from harness.jobs import command, job

RBAC = "rbac.authorization.k8s.io"
FINALIZER = "resource.kubernetes.io/delete-protection"
MAY_BE_REMOVED = ("room-freed-for-pods", "below-minimum-since", "minimum-met", "finishing", "admitted-at")
MUST_STAY = ("charged-to", "evict-at", "started-under", "evictions", "backfilled-until")
TENANTS_OWN = ("running-estimate", "movable", "eviction-notice", "checkpointed-at")


def refusal(write, *args):
    """The API server's answer, or "" if the write was applied."""
    try:
        write(*args)
    except ApiError as error:
        return error.body
    return ""


def bind(kind, role, account):
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": "default"}]
    return o.manifest(f"{RBAC}/v1", kind, f"{account}-{role}", roleRef=reference, subjects=subjects)


def grant(cluster, account, **rule):
    cluster.create(o.manifest(f"{RBAC}/v1", "ClusterRole", "granted", rules=[rule]))
    cluster.create(bind("ClusterRoleBinding", "granted", account))


@pytest.fixture
def users(cluster):
    """A tenant, with the roles that Kubernetes aggregates into edit, and berth."""
    templates = [f"--show-only=templates/{name}.yaml" for name in ("tenant-policies", "user-roles")]
    cluster.kubectl("create", "--validate=false", "-f", "-", stdin=render(*templates))
    roles = ("system:aggregate-to-edit", "system:aggregate-to-view", "berth-edit", "berth-view")
    cluster.create(o.manifest("v1", "ServiceAccount", "tenant"), *(bind("RoleBinding", r, "tenant") for r in roles))

    def client(account, namespace):
        token = cluster.request("POST", path_of("ServiceAccount", f"{account}/token", namespace), {"spec": {}})
        return Client(cluster.port, cluster.ca_file, token["status"]["token"])

    tenant, berth = client("tenant", "default"), client("berth-scheduler", ACCOUNTS_NAMESPACE)
    yield tenant, berth
    tenant.disconnect()
    berth.disconnect()


def test_a_command_on_a_queue_needs_the_right_to_change_that_queue(cluster, users):
    tenant, _ = users
    own, other, train = cluster.create(o.queue("own"), o.queue("other"), job("train"))
    closing_other = command("CloseQueue", other)
    eventually(lambda: "needs the right to update that Queue" in refusal(tenant.create, closing_other))
    assert refusal(tenant.create, command("OpenQueue", own))

    (abort,) = tenant.create(command("AbortJob", train))
    retarget = {key: closing_other[key] for key in ("action", "target")}
    assert "needs the right" in refusal(tenant.patch, "Command", abort["metadata"]["name"], retarget)
    (administrators,) = cluster.create(command("OpenQueue", other))
    name = administrators["metadata"]["name"]
    assert "needs the right" in refusal(tenant.patch, "Command", name, {"action": "CloseQueue"})
    tenant.patch("Command", name, {"metadata": {"labels": {"seen": "yes"}}})

    rule = {"apiGroups": ["scheduling.volcano.sh"], "resources": ["queues"], "resourceNames": ["own"]}
    grant(cluster, "tenant", verbs=["patch"], **rule)
    eventually(lambda: refusal(tenant.create, command("CloseQueue", own)), "")
    assert "needs the right" in refusal(tenant.create, closing_other)


def test_only_the_scheduler_writes_its_state(cluster, users):
    tenant, berth = users
    cluster.create(o.pod("it"), o.pod_group("it", 1))

    def annotate(client, kind, key, value):
        return refusal(client.patch, kind, "it", {"metadata": {"annotations": {f"berth.dev/{key}": value}}})

    values = map(str, range(10_000))
    eventually(lambda: "by berth alone" in annotate(tenant, "Pod", "charged-to", next(values)))
    for kind in ("Pod", "PodGroup"):
        for key in MAY_BE_REMOVED + MUST_STAY:
            assert f"berth.dev/{key} is written by berth alone" in annotate(tenant, kind, key, "forged")
            assert annotate(berth, kind, key, "true") == annotate(tenant, kind, key, "true") == ""
            assert annotate(tenant, kind, key, "forged")
            assert bool(annotate(tenant, kind, key, None)) == (key in MUST_STAY), key
        for key in TENANTS_OWN:
            assert annotate(tenant, kind, key, "any") == "", key
        stored = tenant.get(kind, "it")
        tenant.request("PUT", path_of(kind, "it"), stored)
        tenant.create(stored | {"metadata": {"name": "copy", "annotations": stored["metadata"]["annotations"]}})

    admitted = {"status": {"phase": "Inqueue"}}
    assert "by the scheduler alone" in refusal(tenant.patch, "PodGroup", "it", admitted)
    berth.patch("PodGroup", "it", admitted)
    tenant.patch("PodGroup", "it", {"spec": {"minMember": 2}})
    tenant.patch("PodGroup", "it", {"status": None})
    for kind, name in (("Pod", "it/status"), ("VolcanoJob", "any/status"), ("ResourceClaim", "any/status")):
        assert '"code":403' in refusal(tenant.patch, kind, name, {}), kind


def test_a_claim_in_use_keeps_its_finalizer(cluster, users):
    tenant, berth = users
    # Kubernetes 1.32 leaves claims out of the role edit.
    grant(cluster, "tenant", apiGroups=["resource.k8s.io"], resources=["resourceclaims"], verbs=["patch"])
    (pod,) = cluster.create(o.pod("user", claim="c"))
    cluster.create(o.claim("c") | {"metadata": {"name": "c", "finalizers": [FINALIZER]}})
    result = {"request": "gpu", "driver": o.DRIVER, "pool": "n", "device": "gpu-0"}
    user = {"resource": "pods", "name": "user", "uid": pod["metadata"]["uid"]}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [user]}
    cluster.patch("ResourceClaim", "c/status", {"status": status})

    def release(client):
        path = path_of("ResourceClaim", "c") + "?dryRun=All"
        changes = {"metadata": {"finalizers": None}}
        return refusal(client.request, "PATCH", path, changes, "application/merge-patch+json")

    eventually(lambda: "while a pod uses it" in release(tenant))
    assert release(berth) == ""
    cluster.patch("ResourceClaim", "c/status", {"status": {"reservedFor": None}})
    assert release(tenant) == ""


def test_a_tenants_pod_cannot_pass_for_volcano(cluster, users):
    tenant, _ = users
    critical = {"priorityClassName": "system-cluster-critical"}

    def create(client, app, **spec):
        pod = o.pod("p", labels={"app": app}, **spec)
        return refusal(client.request, "POST", path_of("Pod") + "?dryRun=All", pod)

    eventually(lambda: "mark a pod of Volcano" in create(tenant, "volcano-scheduler", **critical))
    # As a ReplicaSet's controller would.
    assert "mark a pod of Volcano" in create(cluster, "volcano-controller", **critical)
    assert create(tenant, "volcano-scheduler") == ""
    tenant.create(o.pod("later", **critical))
    assert refusal(tenant.patch, "Pod", "later", {"metadata": {"labels": {"app": "volcano-scheduler"}}})

    grant(cluster, "volcano", apiGroups=["scheduling.volcano.sh"], resources=["podgroups"], verbs=["update"])
    eventually(lambda: create(cluster, "volcano-scheduler", serviceAccountName="volcano", **critical), "")
