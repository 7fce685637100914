"""Placement by the network, NVLink cliques and NUMA. The reports that a node's agent would write are the tests' own."""

import json

from harness import eventually, run_berth
from harness import objects as o
from observations import events, status, wait_for_log, why

CLIQUE = "nvidia.com/gpu.clique"
CHANNEL_CLASS = "compute-domain-default-channel.nvidia.com"
CHANNEL_DRIVER = "compute-domain.nvidia.com"
FUNCTION = "intel.com/sriov"


def hypernode(name, tier, *members, kind="Node"):
    selectors = [{"exactMatch": {"name": each}} if isinstance(each, str) else each for each in members]
    spec = {"tier": tier, "members": [{"type": kind, "selector": each} for each in selectors]}
    return o.manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def close_gang(name, size, **topology):
    _, *members = o.gang(name, size, gpus=8)
    return [o.pod_group(name, size, networkTopology=topology), *members]


def zones(each, *available):
    def zone(index, left):
        resources = [
            {"name": name, "capacity": amount, "allocatable": amount, "available": left.get(name, amount)}
            for name, amount in each.items()
        ]
        return {"name": f"node-{index}", "type": "Node", "resources": resources}

    return [zone(index, left) for index, left in enumerate(available)]


def numa_report(node, each, *available, **fields):
    fields = fields or {"attributes": [{"name": "topologyManagerPolicy", "value": "single-numa-node"}]}
    version = "topology.node.k8s.io/v1alpha2"
    return o.manifest(version, "NodeResourceTopology", node, zones=zones(each, *available), **fields)


def guaranteed(name, limits):
    container = {"name": "main", "image": "example.com/du", "resources": {"limits": {"memory": "1Gi"} | limits}}
    return o.pod(name, containers=[container])


def cliques():
    """Clique x has one node, and y has two."""
    objects = [o.device_class(CHANNEL_CLASS, f"device.driver == '{CHANNEL_DRIVER}'")]
    for name in ("x0", "y0", "y1"):
        objects += [o.node(name, labels={CLIQUE: name[0]}), o.resource_slice(name, [{"name": "c0"}], CHANNEL_DRIVER)]
    return objects


def plan(objects, *flags):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    done = run_berth("plan", "-f", "-", "-o", "json", *flags, stdin=text)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    bound = {each["pod"].removeprefix("default/"): each["node"] for each in result["bind"]}
    return bound, [each["message"] for each in result["wait"]], done.stderr


def test_a_gang_waits_for_one_rack_and_hypernodes_get_their_status(cluster, scheduler):
    cluster.create(
        *(o.node(name, gpus=8, labels={"rack": name[0]}) for name in ("a0", "b0")),
        hypernode("a", 1, {"regexMatch": {"pattern": "^a"}}),
        hypernode("b", 1, {"labelMatch": {"matchLabels": {"rack": "b"}}}),
        hypernode("spine", 2, "a", "b", "spine", kind="HyperNode"),
        *close_gang("g", 2, highestTierAllowed=1),
    )
    scheduler.start()
    eventually(lambda: "only 1 of 2 pods fit" in why(cluster, "g-0"))
    ((name, message),) = eventually(lambda: events(cluster, "InvalidHyperNode"))
    assert (name, "spec.members[2]" in message) == ("spine", True)
    assert status(cluster, "HyperNode", "spine")["conditions"][0]["message"] == message

    cluster.create(o.node("b1", gpus=8, labels={"rack": "b"}))
    eventually(cluster.bindings, {"g-0": "b0", "g-1": "b1"})
    eventually(lambda: status(cluster, "HyperNode", "spine")["nodeCount"], 3)
    cluster.patch("HyperNode", "spine", hypernode("spine", 2, "a", "b", kind="HyperNode"))
    eventually(lambda: status(cluster, "HyperNode", "spine")["conditions"][0]["status"], "True")


def test_a_function_huge_pages_and_two_cores_share_a_numa_node(cluster, scheduler):
    each = {"cpu": "8", "hugepages-1Gi": "4Gi", FUNCTION: "1"}
    asked = {"cpu": "2", "hugepages-1Gi": "2Gi", FUNCTION: "1"}
    cluster.create(
        o.node("n", resources={"hugepages-1Gi": "8Gi", FUNCTION: "2"}),
        numa_report("n", each, {"cpu": "1"}, {}),
        guaranteed("du-0", asked),
        guaranteed("du-1", asked),
    )
    scheduler.start()
    eventually(lambda: "no NUMA node has 2 cpu" in why(cluster, "du-1"))
    eventually(cluster.bindings, {"du-0": "n"})

    taken = {"cpu": "6", "hugepages-1Gi": "2Gi", FUNCTION: "0"}
    cluster.patch("NodeResourceTopology", "n", {"zones": zones(each, {}, taken)})
    eventually(cluster.bindings, {"du-0": "n", "du-1": "n"})


def test_a_node_that_rejects_a_pod_is_not_given_its_replacement(cluster, scheduler):
    cluster.create(o.node("n", gpus=4), o.pod("first", gpus=2))
    scheduler.start()
    eventually(cluster.bindings, {"first": "n"})
    cluster.patch("Pod", "first/status", {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}})
    cluster.create(o.pod("second", gpus=2), o.pod("unlike", gpus=1))
    eventually(lambda: "just rejected" in why(cluster, "second"))
    eventually(cluster.bindings, {"first": "n", "unlike": "n"})


def test_claims_of_one_compute_domain_keep_pods_in_one_clique(cluster, scheduler):
    parameters = {"kind": "ComputeDomainChannelConfig", "domainID": "1234"}
    config = [{"opaque": {"driver": CHANNEL_DRIVER, "parameters": parameters}}]
    names = ["g-0", "g-1"]
    cluster.create(
        *cliques(),
        o.pod_group("g", 2),
        *(o.claim(name, o.request(device_class=CHANNEL_CLASS), config=config) for name in names),
        *(o.pod(name, group="g", claim=name) for name in names),
    )
    scheduler.start()
    eventually(cluster.bindings, {"g-0": "y0", "g-1": "y1"})


def test_a_role_without_the_topology_kinds_still_schedules(cluster, scheduler):
    groups = ["", "apps", "batch", "policy", "batch.volcano.sh", "bus.volcano.sh", "scheduling.volcano.sh"]
    groups += [f"{each}.k8s.io" for each in ("coordination", "resource", "scheduling", "storage")]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    rbac = "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "older"}
    cluster.create(
        o.manifest(f"{rbac}/v1", "ClusterRole", "older", rules=rules),
        o.manifest(f"{rbac}/v1", "ClusterRoleBinding", "older", roleRef=role, subjects=[{"kind": "User", "name": "u"}]),
        o.node("n", gpus=8),
        o.pod("p"),
        *close_gang("g", 1, highestTierAllowed=1),
    )
    process = scheduler.start("--as=u")
    wait_for_log(process, "scheduling without regard to NUMA until berth may list")
    eventually(lambda: "no HyperNodes" in why(cluster, "g-0"))
    eventually(cluster.bindings, {"p": "n"})


def test_plan_reads_tiers_from_the_configuration_and_warns_of_bad_hypernodes(tmp_path):
    config = tmp_path / "berth.yaml"
    config.write_text("networkTiers: [{name: rack, nodeLabel: example.com/rack}]")
    nodes = [o.node(name, gpus=8, labels={"example.com/rack": name[0]}) for name in ("a0", "b0", "b1")]
    bad = hypernode("bad", 3, {"regexMatch": {"pattern": "("}})
    bound, _, warnings = plan([*nodes, bad, *close_gang("g", 2, highestTierName="rack")], f"--config={config}")
    assert bound == {"g-0": "b0", "g-1": "b1"}
    assert "HyperNode bad: spec.members[0] is passed over: missing )" in warnings

    config.write_text("networkTiers:\n  - name: rack\n")
    refused = run_berth("plan", "-f", "-", f"--config={config}", stdin=json.dumps(nodes[0]))
    assert refused.returncode == 1
    assert "networkTiers[0].nodeLabel: is required" in refused.stderr


def test_plan_makes_the_template_of_a_compute_domain():
    spec = {"channel": {"resourceClaimTemplate": {"name": "channel"}}}
    domain = o.manifest("resource.nvidia.com/v1beta1", "ComputeDomain", "d", spec=spec)
    bound, _, _ = plan([*cliques(), domain, *o.gang("g", 2, template="channel")])
    assert bound == {"g-0": "y0", "g-1": "y1"}


def test_plan_aligns_only_guaranteed_cpus_under_the_older_spelling_of_the_policy():
    report = numa_report("n", {"cpu": "8"}, {}, {}, topologyPolicies=["SingleNUMANodePodLevel"])
    pods = [
        guaranteed("whole", {"cpu": "9"}),
        guaranteed("part", {"cpu": "9500m"}),
        o.pod("soft", requests={"cpu": "9"}),
    ]
    bound, (message,), _ = plan([o.node("n"), report, *pods])
    assert bound == {"part": "n", "soft": "n"}
    assert "9 cpu is more than one NUMA node has" in message
