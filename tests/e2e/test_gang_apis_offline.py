"""Other projects' gangs and the newest fields of Kubernetes, through `berth plan`, `why`, `simulate` and `import`."""

import json

import pytest

from harness import ROOT, run_berth
from harness import gang_apis as g
from harness import objects as o

EXAMPLES = ROOT / "examples/workloads"


def run(*arguments, objects=()):
    stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    done = run_berth(*arguments, "-f", "-", "-o", "json", stdin=stdin)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def plan(*objects):
    """Where each pod is bound, and the message of each that waits or is evicted."""
    result = run("plan", objects=objects)
    fields = {"bind": "node", "wait": "message", "evict": "message"}
    return [
        {each["pod"].removeprefix("default/"): each[field] for each in result[key]} for key, field in fields.items()
    ]


def complaints(*objects, command=("plan",)):
    return run_berth(*command, "-f", "-", stdin=json.dumps({"items": objects})).stderr


def bound(*objects):
    return plan(*objects)[0]


def with_meta(manifest, labels=None, annotations=None):
    metadata = manifest.setdefault("metadata", {})
    metadata.setdefault("labels", {}).update(labels or {})
    metadata.setdefault("annotations", {}).update(annotations or {})
    return manifest


def racks(**gpus):
    return [o.node(name, gpus=count, labels={"rack": name[0]}) for name, count in gpus.items()]


def batch_job(name, pods, **each_pod):
    spec = {"parallelism": pods, "completions": pods, "template": g.template(**each_pod)}
    return o.manifest("batch/v1", "Job", name, spec=spec)


def native_group(name, pods, minimum=None, version="v1beta1", each_pod=None, **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    group = o.manifest(f"scheduling.k8s.io/{version}", "PodGroup", name, spec={"schedulingPolicy": policy, **spec})
    member = {"schedulingGroup": {"podGroupName": name}, **(each_pod or {"gpus": 1})}
    return [group, *(o.pod(f"{name}-{index}", **member) for index in range(pods))]


@pytest.mark.parametrize(
    ("file", "pods"), [("jobset.yaml", 3), ("leaderworkerset.yaml", 4), ("kubernetes-podgroup.yaml", 2)]
)
def test_the_examples_are_planned(file, pods):
    result = run("plan", "-f", EXAMPLES / "0-queue.yaml", "-f", EXAMPLES / file, objects=[o.node("n", gpus=8)])
    assert len(result["bind"]) == pods


def test_a_jobset_starts_whole_and_its_real_pods_replace_those_of_the_plan():
    train = g.jobset("t", g.replicated_job("w", 2, 2, gpus=1))
    assert [len(bound(o.node("n", gpus=gpus), train)) for gpus in (3, 4)] == [0, 4]
    real = [g.jobset_pod(train, "w", 0, 0)]
    assert "only 1 of 4 pods" in plan(o.node("n", gpus=4), *real, train)[1]["t-w-0-0"]
    assert 'JobSet "t" does not exist' in plan(o.node("n", gpus=4), *real)[1]["t-w-0-0"]


def test_jobs_that_follow_one_another_need_not_fit_together():
    steps = g.jobset("t", g.replicated_job("a", gpus=2), g.replicated_job("b", after={"a": "Complete"}, gpus=2))
    assert list(bound(o.node("n", gpus=2), steps)) == ["t-a-0-0"]


def test_a_jobset_that_is_finishing_replaces_a_pod_although_others_are_gone():
    train = g.jobset("t", g.replicated_job("w", 2, 2, gpus=1))
    finishing = train | {"status": {"replicatedJobsStatus": [{"name": "w", "succeeded": 1}]}}
    assert [len(bound(o.node("n", gpus=4), each, g.jobset_pod(train, "w", 1))) for each in (train, finishing)] == [0, 1]


def test_exclusive_groups_each_get_a_rack_that_holds_them():
    serve = g.leader_worker_set("s", 3, 2, {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}, gpus=1)
    placed = bound(*racks(a0=1, b0=1, b1=1, c0=4), serve)
    assert sorted(node[0] for node in placed.values()) == ["b", "b", "c", "c"]
    assert all(placed[f"s-{group}"][0] == placed[f"s-{group}-1"][0] for group in range(2))


def test_why_and_simulate_take_a_jobset_as_one_job():
    sets = [g.jobset(name, g.replicated_job("w", 2, gpus=1), annotations={"berth.dev/duration": "1h"}) for name in "ab"]
    cluster = [o.node("n", gpus=3), *sets]
    assert "1 of 2 pods" in run("why", "jobset/b", objects=cluster)["message"]
    replay = run("simulate", objects=cluster)
    assert (replay["started"], replay["windowSeconds"]) == (2, 7200)


def test_simulate_plays_every_step_of_a_jobset():
    parts = [
        g.replicated_job("a", 2, gpus=1),
        g.replicated_job("b", after={"a": "Complete"}, gpus=2),
        g.replicated_job("c", 2, after={"b": "Complete"}, gpus=1),
    ]
    steps = g.jobset("t", *parts, annotations={"berth.dev/duration": "1h"})
    replay = run("simulate", objects=[o.node("n", gpus=2), steps])
    assert (replay["started"], replay["windowSeconds"]) == (1, 3 * 3600)


def test_plan_says_what_it_cannot_follow():
    node = o.node("n", gpus=1)
    for each in (g.jobset("s", g.replicated_job("a")), batch_job("s", 1)):
        each["spec"]["suspend"] = True
        assert "it is suspended and has no scheduling.volcano.sh/queue-name" in complaints(node, each)
    urgent = native_group("g", 1, 1, priorityClassName="high")
    assert 'PodGroup default/g: spec.priorityClassName: there is no PriorityClass "high"' in complaints(node, *urgent)
    assert not complaints(node, o.priority_class("high", 1), *urgent)
    both = native_group("g", 1, schedulingPolicy={"basic": {}, "gang": {"minCount": 1}})
    assert "spec.schedulingPolicy: must have only one of basic and gang" in complaints(node, *both)
    assert "leaderWorkerTemplate.size: must be at least 1" in complaints(node, g.leader_worker_set("s", 0, 0))
    for label in ("kai.scheduler/queue", "kueue.x-k8s.io/queue-name"):
        labelled = with_meta(batch_job("j", 2), {label: "q"})
        assert complaints(node, labelled).count('says "q", and no Queue answers to that; queue "default" is used') == 1
        assert not complaints(node, o.queue("q"), labelled)


@pytest.mark.parametrize("label", ["max-exec-time-seconds", "job-min-parallelism"])
def test_a_mistyped_number_in_kueues_label_is_named(label):
    job = with_meta(batch_job("j", 1), {"kueue.x-k8s.io/queue-name": "q", f"kueue.x-k8s.io/{label}": "1m"})
    assert (
        f'kueue.x-k8s.io/{label} is "1m", which is not a whole number' in plan(o.node("n"), o.queue("q"), job)[1]["j-0"]
    )


def test_a_queue_that_is_imported_under_another_name_is_told():
    api = "kueue.x-k8s.io/v1beta2"
    queues = [
        o.manifest(api, "ClusterQueue", name, spec={"cohortName": "lab"}) for name in ("lab", "lab-cohort", "root")
    ]
    told = complaints(*queues, command=("import", "kueue"))
    assert "Cohort lab: another Queue has that name, so it becomes Queue lab-cohort-2" in told
    assert "ClusterQueue root: another Queue has that name, so it becomes Queue root-queue" in told


def test_a_mistake_in_a_jobset_names_its_field():
    broken = g.jobset("t", g.replicated_job("a", after={"b": "Ready"}))
    done = run_berth("plan", "-f", "-", stdin=json.dumps(broken))
    assert "JobSet t: spec.replicatedJobs[0].dependsOn[0].name: must name an earlier replicated Job" in done.stderr


def test_a_clique_of_groves_may_have_more_pods_than_its_subgroup():
    policies = [
        {
            "name": name,
            "subGroupSize": size,
            "minSubGroups": 1,
            "matchLabelKeys": ["grove.io/podclique"],
            "labelSelector": {"matchLabels": {"grove.io/podclique": name}},
        }
        for name, size in (("prefill", 2), ("decode", 1))
    ]
    pods = [
        o.pod(f"{name}-{n}", gpus=1, group="g", labels={"grove.io/podclique": name})
        for name in ("decode", "prefill")
        for n in range(3)
    ]
    gang = [o.pod_group("g", 3, subGroupPolicy=policies), *pods]
    assert sorted(bound(o.node("n", gpus=3), *gang)) == ["decode-0", "prefill-0", "prefill-1"]
    assert [len(bound(o.node("n", gpus=gpus), *gang)) for gpus in (2, 6)] == [0, 6]


@pytest.mark.parametrize("version", ["v1alpha2", "v1beta1"])
def test_kubernetes_own_pod_group(version):
    assert [len(bound(o.node("n", gpus=2), *native_group("g", 3, least, version))) for least in (3, None)] == [0, 2]
    together = native_group("g", 2, 2, version, schedulingConstraints={"topology": [{"key": "rack"}]})
    assert sorted(bound(*racks(a0=1, b0=1, b1=1), *together).values()) == ["b0", "b1"]
    assert "within one rack domain" in plan(*racks(a0=1, b0=1), *together)[1]["g-0"]

    urgent = [o.node("n", gpus=2), o.priority_class("high", 10), o.pod("urgent", gpus=1, priorityClassName="high")]
    running = {"gpus": 1, "nodeName": "n"}
    modes = ("Pod", "PodGroup") if version == "v1alpha2" else ({"single": {}}, {"all": {}})
    assert [
        len(plan(*urgent, *native_group("g", 2, 1, version, running, disruptionMode=mode))[2]) for mode in modes
    ] == [1, 2]


def test_the_members_of_a_pod_group_share_its_claim():
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    gang = native_group("g", 2, 2, each_pod={"template": "one"}, resourceClaims=claims)
    result = run("plan", objects=[o.device_class(), o.claim_template("one"), *o.gpu_node("n", 1), *gang])
    assert [each["devices"][0]["claim"] for each in result["bind"]] == ["g-gpu", "g-gpu"]


def test_a_child_of_a_composite_pod_group_waits():
    assert (
        "CompositePodGroup"
        in plan(o.node("n", gpus=1), *native_group("g", 1, 1, parentCompositePodGroupName="p"))[1]["g-0"]
    )


def test_kueues_objects_become_queues_and_its_job_keeps_its_gang_and_queue():
    done = run_berth("import", "kueue", "-f", EXAMPLES / "kueue.yaml", "-o", "json")
    queues = json.loads(done.stdout)["items"]
    specs = {queue["metadata"]["name"]: queue["spec"] for queue in queues}

    def gpus(count):
        return dict.fromkeys([o.PLUGIN_GPU, "gpu/nvidia-h100-80gb-hbm3"], str(count))

    assert specs == {
        "lab": {"weight": 1, "deserved": gpus(8), "capability": gpus(8), "guarantee": {"resource": gpus(1)}},
        "speech": {"parent": "lab", "weight": 1, "deserved": gpus(4), "dequeueStrategy": "fifo"},
        "vision": {
            "parent": "lab",
            "weight": 1,
            "deserved": gpus(4),
            "capability": gpus(6),
            "guarantee": {"resource": gpus(1)},
        },
    }
    assert "ClusterQueue speech: spec.preemption.reclaimWithinCohort" in done.stderr
    assert "vision" not in done.stderr

    job = with_meta(batch_job("j", 4, gpus=2), {"kueue.x-k8s.io/queue-name": "user-queue"})
    placed, waits, _ = plan(o.node("n", gpus=8), *queues, job)
    assert (placed, 'queue "vision"' in waits["j-0"]) == ({}, True)
    # Under a Kueue that still runs, berth has no such queue.
    assert len(bound(o.node("n", gpus=8), job)) == 4


def test_a_cycle_of_cohorts_is_an_error():
    api = "kueue.x-k8s.io/v1beta2"
    objects = [
        o.manifest(api, "Cohort", "a", spec={"parentName": "a"}),
        o.manifest(api, "ClusterQueue", "q", spec={"cohortName": "a"}),
    ]
    done = run_berth("import", "kueue", "-f", "-", stdin=json.dumps({"items": objects}))
    assert (done.returncode, "Cohort a: its parents form a cycle" in done.stderr) == (1, True)


def test_the_topology_and_time_limit_of_kueues_and_kais_jobs_hold():
    kueues = with_meta(
        batch_job("j", 2, gpus=1), {"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/max-exec-time-seconds": "7200"}
    )
    with_meta(kueues["spec"]["template"], annotations={"kueue.x-k8s.io/podset-required-topology": "rack"})
    asks = {"kai.scheduler/batch-min-member": "2", "kai.scheduler/topology-required-placement": "rack"}
    kais = with_meta(batch_job("j", 2, gpus=1), {"kai.scheduler/queue": "q"}, asks)
    for job in (kueues, kais):
        assert sorted(bound(*racks(a0=1, b0=1, b1=1), o.queue("q"), job).values()) == ["b0", "b1"]
        assert not bound(*racks(a0=2), o.queue("q", capability={o.PLUGIN_GPU: "1"}), job)
    hourly = with_meta(o.queue("q"), annotations={"berth.dev/max-run-time": "1h"})
    assert "asks to run for 2h" in plan(*racks(a0=2), hourly, kueues)[1]["j-0"]


def test_kais_pod_group_is_a_gang_and_its_gpu_shares_wait():
    group = o.manifest("scheduling.run.ai/v2alpha2", "PodGroup", "g", spec={"minMember": 2, "queue": "default"})
    labels = {"kai.scheduler/queue": "q"}
    pods = [with_meta(o.pod(f"g-{n}", gpus=1), labels, {"pod-group-name": "g"}) for n in range(2)]
    assert [len(bound(o.node("n", gpus=gpus), group, *pods)) for gpus in (1, 2)] == [0, 2]
    assert (
        "gpu-fraction"
        in plan(o.node("n", gpus=1), with_meta(o.pod("half"), labels, {"gpu-fraction": "0.5"}))[1]["half"]
    )


def test_a_pod_needs_a_node_that_declares_its_features():
    able = o.node("able")
    able["status"]["declaredFeatures"] = ["UserNamespacesHostNetworkSupport"]
    pod = o.pod("p", hostNetwork=True, hostUsers=False)
    assert "without the declared feature UserNamespacesHostNetworkSupport" in plan(o.node("a"), pod)[1]["p"]
    assert bound(o.node("a"), able, pod) == {"p": "able"}


@pytest.mark.parametrize(
    ("spec", "held"),
    [
        (
            {"resources": {"requests": {"cpu": "2"}}},
            {"allocatedResources": {"cpu": "8"}, "resources": {"requests": {"cpu": "8"}}},
        ),
        ({}, {"nodeAllocatableResourceClaimStatuses": [{"resourceClaimName": "c", "resources": {"cpu": "7"}}]}),
        (
            {},
            {
                "nodeAllocatableResourceClaimStatuses": [
                    {"resourceClaimName": "c", "mapping": [{"name": "cpu", "quantity": "7"}]}
                ]
            },
        ),
    ],
)
def test_a_pod_holds_what_its_status_says(spec, held):
    node, pod = o.node("n", resources={"cpu": "8"}), o.pod("running", nodeName="n", **spec)
    assert [len(bound(node, pod | {"status": status}, o.pod("next"))) for status in ({}, held)] == [1, 0]


def test_a_device_that_takes_node_resources_is_not_given_out():
    device = o.gpu(0, nodeAllocatableResources={"cpu": {"mapping": {"deviceMultiplier": "8"}}})
    cluster = [o.node("n"), o.device_class(), o.resource_slice("n", [device]), o.claim_template("one")]
    assert "nodeAllocatableResources" in plan(*cluster, o.pod("p", template="one"))[1]["p"]
