"""The rules between tenants, where they rest on what a real API server does."""

import json
from datetime import datetime

import pytest

from harness import ApiError, eventually, path_of, run_berth, stays
from harness import objects as o
from observations import events, status, wait_until_deciding, why

GPU = o.PLUGIN_GPU
STARTED_UNDER = "berth.dev/started-under"
EVICT_AT = "berth.dev/evict-at"
MONTH = 30 * 86400


@pytest.fixture(autouse=True)
def one_gpu_that_hosts_deserve(cluster):
    cluster.create(o.node("n", gpus=1), o.queue("guests", deserved={GPU: "0"}), o.queue("hosts", deserved={GPU: "1"}))


def metadata(cluster, pod="borrower"):
    return cluster.get("Pod", pod)["metadata"]


def annotations(cluster, pod="borrower"):
    return metadata(cluster, pod).get("annotations", {})


def grace_period(cluster, pod="borrower"):
    """Once the pod is evicted."""
    return metadata(cluster, pod).get("deletionGracePeriodSeconds")


def borrower(grace=77, **spec):
    return o.pod("borrower", queue="guests", gpus=1, labels={"app": "b"}, terminationGracePeriodSeconds=grace, **spec)


def start_borrower(cluster, **spec):
    cluster.create(borrower(**spec))
    eventually(cluster.bindings, {"borrower": "n"})
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.patch("Pod", "borrower/status", {"status": ready})


def forbid_disruption(cluster):
    spec = {"selector": {"matchLabels": {"app": "b"}}, "maxUnavailable": 0}
    cluster.create(o.manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec))
    counts = {"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0}
    cluster.patch("PodDisruptionBudget", "b/status", {"status": {"observedGeneration": 1, **counts}})


def claim_share(cluster):
    cluster.create(o.pod("owner", queue="hosts", gpus=1))


def test_a_borrower_is_warned_and_then_deleted_past_its_budget(cluster, scheduler):
    forbid_disruption(cluster)
    scheduler.start(config={"maxReclaimDelay": "2s"})
    start_borrower(cluster)
    with pytest.raises(ApiError, match="disruption budget"):
        cluster.request(
            "POST", f"{path_of('Pod', 'borrower')}/eviction", o.manifest("policy/v1", "Eviction", "borrower")
        )

    claim_share(cluster)
    due = datetime.fromisoformat(eventually(lambda: annotations(cluster).get(EVICT_AT)))
    eventually(lambda: grace_period(cluster), 2)
    assert (datetime.fromisoformat(metadata(cluster)["deletionTimestamp"]) - due).total_seconds() >= 2
    conditions = {each["type"]: each.get("reason") for each in status(cluster, "Pod", "borrower")["conditions"]}
    assert conditions["DisruptionTarget"] == "PreemptionByScheduler"
    eventually(lambda: [pod for pod, _ in events(cluster, "EvictionDue")], ["borrower"])

    cluster.delete("Pod", "borrower")
    eventually(cluster.bindings, {"owner": "n"})


def test_a_warning_outlives_a_restart_and_ends_with_its_cause(cluster, scheduler):
    forbid_disruption(cluster)
    process = scheduler.start()
    start_borrower(cluster)
    claim_share(cluster)
    due = eventually(lambda: annotations(cluster).get(EVICT_AT))

    process.kill()
    wait_until_deciding(scheduler.start())
    stays(lambda: annotations(cluster).get(EVICT_AT), due, seconds=1.2)
    assert due in why(cluster, "owner")

    cluster.delete("Pod", "owner")
    eventually(lambda: EVICT_AT not in annotations(cluster))
    eventually(lambda: events(cluster, "EvictionCancelled"))
    assert grace_period(cluster) is None


@pytest.mark.parametrize("terminating", [False, True])
def test_a_borrowers_grace_period_is_cut(cluster, scheduler, terminating):
    scheduler.start()
    start_borrower(cluster, grace=MONTH)
    if terminating:
        cluster.request("DELETE", path_of("Pod", "borrower"))
        assert grace_period(cluster) == MONTH
    claim_share(cluster)
    eventually(lambda: grace_period(cluster), 600)


def test_a_pod_is_stamped_as_it_is_bound_and_cannot_shed_that(cluster, scheduler):
    scheduler.start()
    start_borrower(cluster)
    assert annotations(cluster)[STARTED_UNDER] == "2"
    cluster.patch("Pod", "borrower", {"metadata": {"annotations": {STARTED_UNDER: None}}})
    eventually(lambda: annotations(cluster).get(STARTED_UNDER), "2")


def test_an_adopted_pod_keeps_its_protection_until_it_asks_for_more(cluster, scheduler):
    forbid_disruption(cluster)
    start_borrower(cluster, nodeName="n")
    claim_share(cluster)
    scheduler.start(config={"maxReclaimDelay": "1s"})
    eventually(lambda: why(cluster, "owner"))
    stays(lambda: annotations(cluster).keys() & {STARTED_UNDER, EVICT_AT}, set(), seconds=0.7)

    cluster.patch("Pod", "borrower", {"metadata": {"annotations": {"volcano.sh/preemptable": "false"}}})
    eventually(lambda: grace_period(cluster), 1)


def test_why_and_queues_show_a_hold_and_its_owner_takes_it_back(cluster, scheduler):
    def berth(*args):
        done = run_berth(*args, "--kubeconfig", cluster.kubeconfig)
        assert done.returncode == 0, done.stderr
        return done.stdout

    cluster.create(o.pod_group("podless", 1, "guests", minResources={GPU: "1"}))
    scheduler.start()
    eventually(lambda: status(cluster, "PodGroup", "podless").get("phase"), "Inqueue")
    cluster.create(o.pod("guest", queue="guests", gpus=1))
    eventually(lambda: why(cluster, "guest"))

    assert "default/podless has 1, 1 of them for pods that do not exist yet" in berth("why", "pod/guest")
    assert ["default/podless", "guests", GPU, "1"] in [line.split() for line in berth("queues").splitlines()]
    holds = {queue["name"]: queue["holds"] for queue in json.loads(berth("queues", "-o", "json"))["queues"]}
    assert holds["guests"] == [{"holder": "default/podless", "resources": {GPU: "1"}}]

    claim_share(cluster)
    eventually(cluster.bindings, {"owner": "n"})
    eventually(lambda: status(cluster, "PodGroup", "podless").get("phase"), "Pending")
