"""Evictions, and what holds them back: budgets, the configuration file and Volcano's ConfigMap."""

import pytest

from harness import eventually, stays
from harness import objects as o
from observations import annotation, events, pod_names, wait_for_log, wait_until_deciding, why

NO_EVICTION = "actions: enqueue, allocate, backfill\ntiers: [{plugins: [{name: capacity}, {name: binpack}]}]"
CONFIG_MAP = "volcano-scheduler-configmap"


@pytest.fixture
def borrowed(cluster):
    """Pod `borrower` runs on the only GPU, which the queue of the waiting pod `owner` deserves."""
    cluster.create(
        o.node("n", gpus=1),
        o.queue("guests", deserved={o.PLUGIN_GPU: "0"}),
        o.queue("hosts", deserved={o.PLUGIN_GPU: "1"}),
        o.pod("borrower", queue="guests", gpus=1, nodeName="n", labels={"app": "b"}, terminationGracePeriodSeconds=77),
        o.pod("owner", queue="hosts", gpus=1),
    )
    cluster.patch(
        "Pod", "borrower/status", {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    )


def grace_period(cluster):
    """Of the borrower, once it is evicted."""
    return cluster.get("Pod", "borrower")["metadata"].get("deletionGracePeriodSeconds")


def assert_spared(cluster):
    eventually(lambda: why(cluster, "owner"))
    stays(lambda: grace_period(cluster), None, seconds=0.7)


def test_a_victim_gets_its_grace_period_and_is_told_why(cluster, scheduler, borrowed):
    process = scheduler.start()
    eventually(lambda: grace_period(cluster), 77)
    ((victim, message),) = eventually(lambda: events(cluster, "Evict"))
    assert victim == "borrower"
    assert "owner" in message
    assert cluster.bindings() == {"borrower": "n"}

    process.kill()
    cluster.delete("Pod", "borrower")
    cluster.create(o.pod("borrower", queue="guests", gpus=1))
    scheduler.start()
    eventually(cluster.bindings, {"owner": "n"})
    assert pod_names(cluster) == ["borrower", "owner"]


def test_a_disruption_budget_is_honoured_until_it_allows(cluster, scheduler, borrowed):
    spec = {"selector": {"matchLabels": {"app": "b"}}, "maxUnavailable": 1}
    cluster.create(o.manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec))

    def allow(count):
        healthy = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1 - count, "expectedPods": 1}
        cluster.patch("PodDisruptionBudget", "b/status", {"status": healthy | {"disruptionsAllowed": count}})

    allow(0)
    scheduler.start()
    assert_spared(cluster)
    allow(1)
    eventually(lambda: grace_period(cluster), 77)


def test_the_configuration_file_pauses_and_resumes_eviction_live(cluster, scheduler, borrowed, tmp_path):
    config = tmp_path / "berth.yaml"
    config.write_text("eviction: paused\n")
    process = scheduler.start(f"--config={config}")
    assert_spared(cluster)

    config.write_text("evictions: enabled\n")
    wait_for_log(process, f"{config}:1: evictions: unknown key")
    assert_spared(cluster)

    config.write_text("eviction: reportOnly\n")
    eventually(lambda: [victim for victim, _ in events(cluster, "WouldEvict")], ["borrower"])
    assert "would evict pod default/borrower" in process.log()
    assert_spared(cluster)

    config.write_text("eviction: enabled\n")
    eventually(lambda: grace_period(cluster), 77)


def create_config_map(cluster, text):
    metadata = {"namespace": "volcano-system"}
    config_map = o.manifest("v1", "ConfigMap", CONFIG_MAP, metadata, data={"volcano-scheduler.conf": text})
    cluster.create(o.namespace("volcano-system"), config_map)


def edit_config_map(cluster, text):
    cluster.patch("ConfigMap", CONFIG_MAP, {"data": {"volcano-scheduler.conf": text}}, "volcano-system")


def test_volcanos_actions_switch_reclaim_live(cluster, scheduler, borrowed):
    create_config_map(cluster, NO_EVICTION)
    process = scheduler.start()
    assert_spared(cluster)
    assert process.log().count("does not act on these parts of Volcano's ConfigMap: plugin binpack") == 1

    edit_config_map(cluster, NO_EVICTION.replace("backfill", "reclaim"))
    eventually(lambda: grace_period(cluster), 77)


def test_removing_volcano_does_not_switch_eviction_on(cluster, scheduler, borrowed):
    create_config_map(cluster, NO_EVICTION)
    process = scheduler.start()
    eventually(lambda: annotation(cluster, "root", "berth.dev/volcano-policy"))
    edit_config_map(cluster, "actions: [")
    wait_for_log(process, "ConfigMap is broken")
    cluster.delete("ConfigMap", CONFIG_MAP, "volcano-system")
    assert_spared(cluster)

    process.kill()
    process = wait_until_deciding(scheduler.start())
    assert_spared(cluster)

    process.kill()
    scheduler.start(config={"reclaim": "onDemand"})
    eventually(lambda: grace_period(cluster), 77)


def test_a_config_map_that_was_never_good_evicts_nothing(cluster, scheduler, borrowed):
    create_config_map(cluster, "actions: [")
    scheduler.start()
    assert_spared(cluster)
