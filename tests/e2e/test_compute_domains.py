"""The controller of ComputeDomains. tests/e2e/node has the agent's side."""

from functools import partial

import pytest

from harness import ApiError, eventually, stays
from harness import objects as o
from harness.domains import CHANNEL_DRIVER, NVIDIA_CLASS, compute_domain, join, members_of, status_of


def report_ready(cluster, node):
    ready = {"type": "Ready", "status": "True", "reason": "Prepared", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    device = {"driver": CHANNEL_DRIVER, "pool": node, "device": "channel-0", "conditions": [ready]}
    cluster.patch("ResourceClaim", f"{node}/status", {"status": {"devices": [device]}})


def test_a_domain_gets_its_template_and_lists_the_nodes_of_its_claims(cluster, scheduler):
    domain, *_ = cluster.create(compute_domain("d", "channel", numNodes=2), o.namespace("other"))
    scheduler.start()
    template = eventually(lambda: cluster.find("ResourceClaimTemplate", "channel"))
    assert template["metadata"]["ownerReferences"][0]["uid"] == domain["metadata"]["uid"]
    assert template["spec"]["spec"]["devices"]["config"][0]["opaque"]["parameters"] == {
        "apiVersion": "resource.nvidia.com/v1beta1",
        "kind": "ComputeDomainChannelConfig",
        "domainID": domain["metadata"]["uid"],
        "allocationMode": "Single",
    }
    with pytest.raises(ApiError, match="cannot be changed"):
        cluster.patch("ComputeDomain", "d", {"spec": {"numNodes": 3}})

    members = partial(members_of, cluster, "d")
    join(cluster, template, "stranger", "192.0.2.9", "a.1", namespace="other")
    join(cluster, template, "n2", "192.0.2.2", "a.1")
    report_ready(cluster, "n2")
    eventually(members, {"n2": "Ready"})
    assert status_of(cluster, "d")["status"] == "NotReady"
    join(cluster, template, "n1", "192.0.2.1", "a.1")
    report_ready(cluster, "n1")
    nodes = [
        {"name": "n1", "ipAddress": "192.0.2.1", "cliqueID": "a.1", "index": 1, "status": "Ready"},
        {"name": "n2", "ipAddress": "192.0.2.2", "cliqueID": "a.1", "index": 0, "status": "Ready"},
    ]
    eventually(lambda: status_of(cluster, "d"), {"status": "Ready", "nodes": nodes})

    cluster.delete("ResourceClaim", "n2")
    eventually(lambda: status_of(cluster, "d"), {"status": "NotReady", "nodes": nodes[:1]})
    cluster.delete("ResourceClaimTemplate", "channel")
    eventually(lambda: cluster.find("ResourceClaimTemplate", "channel"))


def test_it_leaves_domains_to_nvidias_driver_and_a_template_to_its_owner(cluster, scheduler):
    cluster.create(o.device_class(NVIDIA_CLASS), compute_domain("d", "channel"), compute_domain("clash", "theirs"))
    (theirs,) = cluster.create(o.claim_template("theirs"))
    berth = scheduler.start()
    eventually(lambda: "leaving ComputeDomains to NVIDIA's driver" in berth.log())
    stays(lambda: cluster.find("ResourceClaimTemplate", "channel") or status_of(cluster, "d"), {})

    cluster.delete("DeviceClass", NVIDIA_CLASS)
    eventually(lambda: status_of(cluster, "d").get("status"), "Ready")
    (event,) = eventually(lambda: cluster.items("Event", fieldSelector="reason=NoClaimTemplate"))
    assert "theirs" in event["message"]
    eventually(lambda: status_of(cluster, "clash").get("status"), "NotReady")
    assert cluster.get("ResourceClaimTemplate", "theirs") == theirs
