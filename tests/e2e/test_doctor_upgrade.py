"""What `berth doctor` says that the changed defaults would affect."""

from harness import objects as o
from harness.jobs import job
from harness.tuned_host import tuned
from observations import custom_resource
from test_migration import doctor, said

GPU = o.PLUGIN_GPU


def annotated(each, annotations):
    each["metadata"]["annotations"] = each["metadata"].get("annotations", {}) | annotations
    return each


def within(namespace, each):
    each["metadata"]["namespace"] = namespace
    return each


def naming(namespace, queue):
    return o.namespace(namespace, annotations={o.QUEUE_ANNOTATION: queue})


def listed(findings, check):
    return [each["message"].partition(": ")[2] for each in findings if each["check"] == f"upgrade-{check}"]


def test_it_lists_the_namespaces_that_another_namespaces_queue_would_refuse(cluster):
    lab = annotated(o.queue("lab"), {"berth.dev/allowed-namespaces": "guest"})
    cluster.create(lab, o.queue("vision", parent="lab"), o.queue("open"), naming("lab", "lab"), naming("d", "default"))
    cluster.create(*map(o.namespace, ("guest", "by-pod", "by-group", "by-job", "done", "elsewhere")))
    cluster.create(
        *(o.pod("p", queue="vision", namespace=name) for name in ("lab", "guest", "by-pod", "done")),
        within("by-group", o.pod_group("g", 1, "vision")),
        within("by-job", job("j", queue="vision")),
        o.pod("open", queue="open", namespace="elsewhere"),
        o.pod("default", namespace="elsewhere"),
        o.pod("theirs", queue="vision", namespace="elsewhere", schedulerName="default-scheduler"),
        o.queue("default"),
    )
    cluster.create(o.queue("speech", parent="lab"), naming("speech", "speech"), o.pod("p", namespace="speech"))
    cluster.create(naming("admins", "root"))
    cluster.finish_pod("p", namespace="done")
    findings = doctor(cluster)
    assert listed(findings, "queue-access") == ["by-group, by-job, by-pod"]
    assert "queue lab berth.dev/allowed-namespaces=by-group,by-job,by-pod,guest" in said(
        findings, "upgrade-queue-access"
    )


def test_it_lists_the_work_whose_protection_or_charge_changes(cluster):
    def running(name, queue, **spec):
        return o.pod(name, queue=queue, gpus=1, nodeName="n", **spec)

    pinned = {"volcano.sh/preemptable": "false"}
    budget = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "served"}}}
    template = {"spec": o.pod("any", restartPolicy="Never")["spec"]}
    cluster.create(
        o.queue("over", deserved={GPU: "1"}),
        o.queue("within", deserved={GPU: "2"}, capability={GPU: "8"}),
        o.queue("unstated"),
        o.device_class(extendedResourceName=GPU),
        o.manifest("policy/v1", "PodDisruptionBudget", "b", spec=budget),
        annotated(running("pinned", "over"), pinned),
        annotated(running("cooling", "over"), {"volcano.sh/cooldown-time": "1h"}),
        running("served", "over", labels={"app": "served"}),
        running("slow", "over", terminationGracePeriodSeconds=601),
        running("system", "over", priorityClassName="system-cluster-critical"),
        running("plain", "over", terminationGracePeriodSeconds=600),
        annotated(running("safe", "within"), pinned),
        annotated(running("loose", "unstated"), pinned),
        o.claim("c"),
        naming("team", "within"),
        o.pod("theirs", namespace="team", schedulerName="default-scheduler"),
        o.pod_group("empty", 1, minResources={GPU: "8"}),
        o.pod_group("full", 1, minResources={GPU: "8"}),
        o.pod("member", group="full"),
        o.pod("vgpu", containers=[{"name": "a", "image": "a", "resources": {"limits": {"volcano.sh/vgpu-number": 1}}}]),
        *(
            o.manifest("batch/v1", "Job", "held", {"namespace": name}, spec={"suspend": True, "template": template})
            for name in ("team", "default")
        ),
    )
    (claimant,) = cluster.create(o.pod("claimant", queue="within", claim="c", nodeName="n"))
    result = {"request": "gpu", "driver": o.DRIVER, "pool": "n", "device": "gpu-0"}
    user = {"resource": "pods", "name": "claimant", "uid": claimant["metadata"]["uid"]}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [user]}
    cluster.patch("ResourceClaim", "c/status", {"status": status})

    findings = doctor(cluster)
    assert listed(findings, "protection")[0].split(", ") == [
        "default/cooling (queue over; a cool-down)",
        "default/pinned (queue over; not preemptable)",
        "default/served (queue over; a disruption budget)",
        "default/slow (queue over; a long grace period)",
        "default/system (queue over; a system priority class)",
    ]
    assert listed(findings, "no-deserved") == ["default/loose (queue unstated; not preemptable)"]
    assert listed(findings, "ceilings") == [f"within (2 of 8 {GPU} in use)"]
    assert listed(findings, "other-schedulers") == ["1 in team (queue within)"]
    assert listed(findings, "empty-groups") == ["default/empty"]
    assert listed(findings, "vgpu") == ["default/vgpu"]
    assert listed(findings, "suspended-jobs") == ["Job team/held"]


def test_it_lists_the_scrapers_that_lack_a_token(cluster):
    version, own = "monitoring.coreos.com/v1", {"app.kubernetes.io/name": "berth"}
    for kind in ("PodMonitor", "ServiceMonitor"):
        crd = custom_resource(version, kind, {}, scope="Namespaced", has_status=False)
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = True
        cluster.create(crd)
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")
    front = {"selector": own, "clusterIP": "None"}
    cluster.create(o.pod("berth", labels=own), o.manifest("v1", "Service", "front", {"labels": {"a": "b"}}, spec=front))
    secured = {"scheme": "https", "authorization": {"credentials": {"name": "token"}}}
    for kind, name, namespace, labels, spec in (
        ("PodMonitor", "plain", "kube-system", own, {"podMetricsEndpoints": [{}], "namespaceSelector": {"any": True}}),
        ("PodMonitor", "elsewhere", "kube-system", own, {"podMetricsEndpoints": [{}]}),
        ("PodMonitor", "secured", "default", own, {"podMetricsEndpoints": [secured]}),
        ("PodMonitor", "unrelated", "default", {"app": "other"}, {"podMetricsEndpoints": [{}]}),
        ("ServiceMonitor", "tls-only", "default", {"a": "b"}, {"endpoints": [{"scheme": "https"}]}),
    ):
        monitor = o.manifest(version, kind, name, spec=spec | {"selector": {"matchLabels": labels}})
        cluster.request("POST", f"/apis/{version}/namespaces/{namespace}/{kind.lower()}s", monitor)
    assert listed(doctor(cluster), "scrapers") == ["PodMonitor kube-system/plain, ServiceMonitor default/tls-only"]


def test_it_lists_the_work_whose_labels_were_not_read(cluster):
    kueue = {"kueue.x-k8s.io/queue-name": "q"}
    template = {"spec": o.pod("any", restartPolicy="Never")["spec"]}
    cluster.create(
        o.pod("a", labels={"jobset.sigs.k8s.io/jobset-name": "train"}),
        o.pod("b", labels={"leaderworkerset.sigs.k8s.io/name": "serve"}),
        o.pod("c", labels={"kai.scheduler/queue": "q"}),
        o.pod("theirs", labels=kueue | {"jobset.sigs.k8s.io/jobset-name": "other"}, schedulerName="other"),
        o.manifest("batch/v1", "Job", "j", {"labels": kueue}, spec={"template": template}),
    )
    findings = doctor(cluster)
    assert listed(findings, "gangs") == ["Job default/j, JobSet default/train, LeaderWorkerSet default/serve"]
    assert listed(findings, "foreign-labels") == ["Job default/j, pod default/c"]


def test_it_lists_the_nodes_and_pods_that_the_agent_treats_differently(cluster):
    def node(name, state, labels=None, **more):
        return annotated(o.node(name, labels=labels or {}), {"berth.dev/gpus": f'[{{"state":"{state}"}}]'} | more)

    def driver(image):
        return [{"name": "driver", "image": image}]

    layout = {"nvidia.com/mig.config": "all-disabled"}
    seeing = {"name": "a", "image": "a", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    own = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "driver"}
    template = {"metadata": {"labels": own}, "spec": {"containers": driver("new")}}
    cluster.create(
        node("old", "failed", layout | {"nvidia.com/gpu.deploy.client": "false"}),
        node("theirs", "foreign", layout),
        node("new", "failed", layout, **{"berth.dev/gpu-upkeep": "{}"}),
        o.pod("unasked", nodeName="old", containers=[seeing]),
        o.pod("elsewhere", nodeName="theirs", containers=[seeing]),
        o.pod("asks", nodeName="old", containers=[seeing | {"resources": {"limits": {"nvidia.com/gpu": 1}}}]),
        o.pod("driver", nodeName="old", labels=own, containers=driver("old")),
        o.manifest(
            "apps/v1", "DaemonSet", "d", {"labels": own}, spec={"selector": {"matchLabels": own}, "template": template}
        ),
        tuned("counts", p=""),
        tuned("ignored", namespace="default", p=""),
    )
    findings = doctor(cluster)
    assert [listed(findings, check) for check in ("failed-gpus", "driver-client", "driver")] == [["old"]] * 3
    assert listed(findings, "mig-layout") == ["old (all-disabled)"]
    assert listed(findings, "visible-devices") == ["default/unasked"]
    assert listed(findings, "tuned") == ["kube-system/counts"]
