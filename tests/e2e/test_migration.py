"""The tools for moving from Volcano: the doctor, a shadow scheduler and a node pool."""

import json

from harness import eventually, run_berth, stays
from harness import objects as o
from observations import custom_resource, metric, wait_for_log, why


def doctor(cluster, *flags):
    done = run_berth("doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json", *flags)
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == any(each["level"] == "problem" for each in findings)
    return [each for each in findings if each["level"] != "ok"]


def said(findings, check):
    return " ".join(
        f"{each['level']}: {each['message']}. {each['advice']}" for each in findings if each["check"] == check
    )


def workload(kind, namespace, name, app, image="example.com/any"):
    template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", "image": image}]}}
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
    return o.manifest("apps/v1", kind, name, {"namespace": namespace, "labels": {"app": app}}, spec=spec)


def volcano_scheduler_pod():
    return o.pod("vs", namespace="kube-system", labels={"app": "volcano-scheduler"}, nodeName="elsewhere")


def test_the_doctor_finds_nothing_wrong_with_a_ready_cluster(cluster):
    assert doctor(cluster) == []
    assert "ok  Kubernetes v1." in run_berth("doctor", "--kubeconfig", cluster.kubeconfig).stdout


def test_the_doctor_says_what_to_do(new_cluster):
    cluster = new_cluster(install_crds=False, feature_gates={}, runtime_config={})
    fields = {"spec": {"weight": {"type": "integer"}}}
    rule = {"apiGroups": ["batch.volcano.sh"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["jobs"]}
    hook = {"name": "validatejob.volcano.sh", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule]}
    hook["clientConfig"] = {"service": {"namespace": "volcano-system", "name": "volcano-admission-service"}}
    hooks = o.manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "jobs", webhooks=[hook])
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(hooks))
    cluster.create(
        custom_resource("scheduling.volcano.sh/v1beta1", "Queue", fields, scope="Cluster", has_status=True),
        workload("Deployment", "kube-system", "vc", "volcano-controller"),
        workload("DaemonSet", "kube-system", "gpus", "gpus", "example.com/nvidia/k8s-device-plugin:1"),
        volcano_scheduler_pod(),
        o.node("twice", gpus=1),
        o.resource_slice("twice", [o.gpu(0)], driver="gpu.nvidia.com"),
    )
    cluster.run_pod("vs", "kube-system")

    findings = doctor(cluster, "--service-account", "berth/berth")
    assert "problem: Volcano's scheduler is live (pod kube-system/vs)" in said(findings, "volcano-scheduler")
    assert "kubectl -n kube-system scale deployment vc --replicas=0" in said(findings, "volcano-controllers")
    assert "kubectl delete validatingwebhookconfigurations/jobs" in said(findings, "volcano-webhooks")
    assert "problem: the CRD podgroups.scheduling.volcano.sh is missing" in said(findings, "crds")
    assert "spec.dra" in said(findings, "queue-crd")
    assert "DRAConsumableCapacity=true" in said(findings, "feature-gates")
    assert "create pods/binding" in said(findings, "permissions")
    assert "DaemonSet kube-system/gpus" in said(findings, "gpu-plugins")
    assert "both DRA and a device plugin on twice" in said(findings, "gpu-plugins")

    assert "unknown: not checked" in said(doctor(cluster, "--as", "nobody"), "volcano")


def test_a_shadow_decides_beside_volcano_and_writes_nothing(cluster, scheduler):
    cluster.create(o.device_class(), *o.gpu_node("dra"), o.node("a", gpus=2), o.node("b", gpus=8), o.claim("c"))
    cluster.create(volcano_scheduler_pod(), o.priority_class("high", 10), o.pod("low", gpus=8, nodeName="b"))
    cluster.run_pod("vs", "kube-system")
    cluster.create(o.pod("claims", claim="c", schedulerName="volcano"), o.pod("huge", gpus=64))
    cluster.create(o.pod("small", gpus=2), o.pod("urgent", gpus=8, priorityClassName="high"))

    def everything():
        return [cluster.items(kind, "default") for kind in ("Pod", "ResourceClaim", "Event", "Queue", "PodGroup")]

    before = everything()
    process = scheduler.start("--shadow", leader_elect=True)
    wait_for_log(process, "would bind pod default/claims to dra with gpu-")
    wait_for_log(process, "would bind pod default/small to a")
    wait_for_log(process, "would keep pod default/huge waiting")
    wait_for_log(process, "would evict pod default/low: Preempted")
    stays(everything, before)
    assert cluster.find("Lease", "berth", "kube-system") is None

    binding = o.manifest("v1", "Binding", "small", target={"name": "b"})
    cluster.request("POST", "/api/v1/namespaces/default/pods/small/binding", binding)
    wait_for_log(process, "pod default/small was bound to b; berth would have chosen a")
    assert metric(process, 'berth_shadow_comparisons_total{outcome="other_node"}') == 1


def test_a_node_selector_confines_berth_to_a_pool(cluster, scheduler):
    cluster.create(o.node("in", gpus=1, labels={"pool": "berth"}), o.node("out", gpus=8), o.priority_class("high", 10))
    cluster.create(o.pod("outsider", gpus=8, nodeName="out"), o.pod("first", gpus=1, priorityClassName="high"))
    scheduler.start(config={"nodeSelector": {"pool": "berth"}})
    eventually(cluster.bindings, {"outsider": "out", "first": "in"})
    cluster.create(o.pod("second", gpus=1, priorityClassName="high", tolerations=[{"operator": "Exists"}]))
    eventually(lambda: "1 node: outside berth's pool" in why(cluster, "second"))
    assert cluster.bindings() == {"outsider": "out", "first": "in"}

    cluster.patch("Node", "out", {"metadata": {"labels": {"pool": "berth"}}})
    eventually(cluster.bindings, {"first": "in", "second": "out"})
