"""berth keeps out of the way of a Volcano scheduler that is running."""

from datetime import UTC, datetime, timedelta

import pytest

from harness import eventually, stays
from harness import objects as o
from observations import status, wait_for_log

NAMESPACE = "volcano-system"


@pytest.fixture(autouse=True)
def work(cluster):
    theirs, ours = o.gang("theirs", 1, schedulerName="volcano"), o.gang("ours", 1)
    cluster.create(o.namespace(NAMESPACE), o.node("n"), o.queue("default"), *theirs, *ours)


def renewed(seconds_ago=0, lasting=3600):
    time = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {"holderIdentity": "volcano-1", "renewTime": time, "leaseDurationSeconds": lasting}


def create_lease(cluster, spec):
    cluster.create(o.manifest("coordination.k8s.io/v1", "Lease", "volcano", {"namespace": NAMESPACE}, spec=spec))


def run_scheduler_pod(cluster, namespace):
    cluster.create(o.pod("vc", namespace=namespace, labels={"app": "volcano-scheduler"}, schedulerName="another"))
    cluster.run_pod("vc", namespace)


def assert_yields(cluster, process):
    wait_for_log(process, "Volcano's scheduler is live")
    eventually(lambda: status(cluster, "PodGroup", "ours").get("phase"))
    stays(cluster.bindings, {"ours-0": "n"})
    assert not cluster.scheduled_condition("theirs-0")
    assert not status(cluster, "PodGroup", "theirs")
    assert not status(cluster, "Queue", "default")


def assert_takes_over(cluster):
    eventually(cluster.bindings, {"ours-0": "n", "theirs-0": "n"})
    eventually(lambda: status(cluster, "PodGroup", "theirs") and status(cluster, "Queue", "default"))


def test_a_fresh_lease_counts_until_it_expires(cluster, scheduler):
    create_lease(cluster, renewed())
    assert_yields(cluster, scheduler.start())
    cluster.patch("Lease", "volcano", {"spec": renewed(lasting=1)}, NAMESPACE)
    assert_takes_over(cluster)


def test_a_running_pod_counts_until_it_is_gone(cluster, scheduler):
    run_scheduler_pod(cluster, NAMESPACE)
    assert_yields(cluster, scheduler.start())
    cluster.delete("Pod", "vc", NAMESPACE)
    assert_takes_over(cluster)


def test_an_old_lease_and_a_tenants_look_alike_do_not_count(cluster, scheduler):
    create_lease(cluster, renewed(seconds_ago=7200))
    run_scheduler_pod(cluster, "default")
    process = scheduler.start()
    assert_takes_over(cluster)
    assert "is live" not in process.log()
