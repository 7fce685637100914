"""Workloads that are created suspended and name a queue. No KubeRay runs: the tests write what it would."""

import json
import time

from harness import ROOT, eventually, stays
from harness import objects as o
from harness.ray import RAY, install_ray_crds, ray_cluster_spec
from observations import annotation, events, pod_names, status

DRA_GPU = f"deviceclass/{o.DRIVER}"
CONTROLLERS = ("job-controller", "resourceclaim-controller")


def job(name, pods=2, queue="q", metadata=None, spec=None, **each_pod):
    template = {"spec": o.pod(name, restartPolicy="Never", **each_pod)["spec"]}
    named = {"annotations": {o.QUEUE_ANNOTATION: queue}} if queue else {}
    fields = {"suspend": True, "parallelism": pods, "completions": pods, "template": template} | (spec or {})
    return o.manifest("batch/v1", "Job", name, named | (metadata or {}), spec=fields)


def resumed(cluster, kind="Job"):
    return sorted(each["metadata"]["name"] for each in cluster.items(kind) if not each["spec"]["suspend"])


def groups(cluster):
    """By the name of the owner."""
    return {group["metadata"]["ownerReferences"][0]["name"]: group for group in cluster.items("PodGroup")}


def cause(cluster, name):
    conditions = groups(cluster).get(name, {}).get("status", {}).get("conditions", [])
    return conditions[0].get("message", "") if conditions else ""


def running(cluster):
    """How many pods of each Job have a node and have not finished."""
    pods = [pod for pod in cluster.items("Pod") if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending"]
    names = [pod["metadata"]["labels"].get("job-name") for pod in pods]
    return {name: names.count(name) for name in names}


def pods_of(cluster, name):
    return [pod["metadata"]["name"] for pod in cluster.items("Pod", labelSelector=f"job-name={name}")]


def test_jobs_take_turns_under_a_ceiling_on_their_claims(cluster, scheduler):
    cluster.start_controller_manager(CONTROLLERS)
    cluster.create(o.device_class(), *o.gpu_node("n"), o.claim_template("one"), o.queue("q", capability={DRA_GPU: "2"}))
    process = scheduler.start()
    cluster.create(job("first", template="one"))
    eventually(lambda: running(cluster), {"first": 2}, timeout=90)
    cluster.create(job("second", template="one"), job("greedy", 3, template="one"), job("lost", template="none"))
    eventually(lambda: all("capability of 2" in cause(cluster, name) for name in ("second", "greedy")))
    eventually(lambda: cause(cluster, "lost"), 'ResourceClaimTemplate "none" does not exist')
    assert (resumed(cluster), len(pod_names(cluster))) == (["first"], 2)
    eventually(lambda: status(cluster, "Queue", "q").get("allocated", {}).get(DRA_GPU), "2")

    process.kill()
    scheduler.start()
    for pod in pods_of(cluster, "first"):
        cluster.finish_pod(pod)
    eventually(lambda: running(cluster), {"second": 2})
    eventually(lambda: sorted(groups(cluster)), ["greedy", "lost", "second"])

    # A suspension by the user stands, gives the quota back and keeps its place.
    place = groups(cluster)["second"]["metadata"]["uid"]
    cluster.patch("Job", "second", {"spec": {"suspend": True}})
    eventually(lambda: [name for name, _ in events(cluster, "LeftAlone")], ["second"])
    cluster.create(job("third", template="one"))
    eventually(lambda: running(cluster), {"third": 2})
    assert resumed(cluster) == ["first", "third"]
    cluster.patch("Job", "second", {"spec": {"suspend": False}})
    eventually(lambda: "capability of 2" in cause(cluster, "second"))
    for pod in pods_of(cluster, "third"):
        cluster.finish_pod(pod)
    eventually(lambda: running(cluster), {"second": 2})
    assert groups(cluster)["second"]["metadata"]["uid"] == place
    eventually(lambda: [name for name, _ in events(cluster, "Admitted")], ["first", "second", "third"])


def test_a_job_reclaims_before_it_has_pods_and_others_objects_are_left_alone(cluster, scheduler):
    owner = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": "s", "uid": "u", "controller": True}
    cluster.create(
        o.node("n", gpus=2),
        o.queue("q", deserved={o.PLUGIN_GPU: "2"}),
        o.queue("guests", deserved={o.PLUGIN_GPU: "0"}),
        o.pod("borrower", queue="guests", gpus=2, nodeName="n"),
        job("kueue", metadata={"labels": {"kueue.x-k8s.io/queue-name": "theirs"}}),
        job("owned", metadata={"ownerReferences": [owner]}),
        job("managed", spec={"managedBy": "example.com/other"}),
        job("queueless", queue=None),
        job("paused", spec={"suspend": False}),
        job("owner", gpus=1),
        job("foreign", spec={"suspend": False}, schedulerName="default-scheduler"),
    )
    cluster.patch("Job", "paused", {"spec": {"suspend": True}})
    scheduler.start()
    eventually(lambda: (resumed(cluster), pod_names(cluster)), (["foreign", "owner"], []))
    causes = {
        "foreign": '"default-scheduler"',
        "kueue": "Kueue",
        "managed": "example.com/other",
        "owned": "JobSet s",
        "paused": "on purpose",
    }
    eventually(lambda: [name for name, _ in events(cluster, "LeftAlone")], list(causes))
    assert all(causes[name] in message for name, message in events(cluster, "LeftAlone"))
    assert (resumed(cluster), list(groups(cluster))) == (["foreign", "owner"], ["owner"])

    cluster.delete("Job", "owner")
    cluster.patch("Job", "owner", {"metadata": {"finalizers": None}})
    eventually(lambda: cluster.items("PodGroup"), [])
    eventually(lambda: [status(cluster, "Queue", name).get("inqueue") for name in ("q", "default")], [0, 0])


def test_waiting_jobs_cause_no_writes_as_the_cluster_changes(cluster, scheduler):
    cluster.create(o.node("n", gpus=2), o.queue("q"), o.pod("busy", gpus=1, nodeName="n"))
    cluster.create(*(job(f"j{index}", gpus=1) for index in range(100)))
    process = scheduler.start()

    def versions():
        return {name: group["metadata"]["resourceVersion"] for name, group in groups(cluster).items()}

    def reported():
        messages = [
            group.get("status", {}).get("conditions", [{}])[0].get("message", "") for group in groups(cluster).values()
        ]
        return sum("in line" in each for each in messages), sum("behind 20" in each for each in messages)

    eventually(reported, (20, 80), timeout=90)
    before = versions()
    process.kill()
    scheduler.start()
    cluster.create(o.pod("last", gpus=1))
    eventually(lambda: "last" in cluster.bindings())
    stays(lambda: sum(before[name] != version for name, version in versions().items()) <= 20, seconds=1.5)
    assert resumed(cluster) == []


def test_with_an_autoscaler_a_pool_grows_from_zero(cluster, scheduler):
    cluster.start_controller_manager(CONTROLLERS)
    cluster.create(o.queue("q", capability={o.PLUGIN_GPU: "2"}), job("a", gpus=1))
    scheduler.start(config={"clusterAutoscaler": True})

    def reasons():
        return [cluster.scheduled_condition(pod).get("reason") for pod in pod_names(cluster)]

    eventually(reasons, ["Unschedulable"] * 2, timeout=90)
    cluster.create(job("b", gpus=1, schedulerName="default-scheduler"))
    eventually(lambda: "capability" in cause(cluster, "b"))
    cluster.create(o.node("n", gpus=8))
    eventually(lambda: running(cluster), {"a": 2})

    # Another scheduler's pods are charged to the queue that admitted them.
    for pod in pods_of(cluster, "a"):
        cluster.finish_pod(pod)
    eventually(lambda: len(pods_of(cluster, "b")), 2)
    for pod in pods_of(cluster, "b"):
        binding = o.manifest("v1", "Binding", pod, target={"name": "n"})
        cluster.request("POST", f"/api/v1/namespaces/default/pods/{pod}/binding", binding)
    eventually(lambda: groups(cluster)["b"]["status"]["phase"], "Running")
    eventually(lambda: status(cluster, "Queue", "q").get("allocated", {}).get(o.PLUGIN_GPU), "2")


def test_ray_jobs_and_clusters_are_admitted_as_kuberay_counts_them(cluster, scheduler):
    install_ray_crds(cluster)
    examples = ROOT / "examples/workloads"
    cluster.create(o.node("n", gpus=8))
    cluster.kubectl("create", "--validate=false", "-f", examples / "0-queue.yaml", "-f", examples / "rayjob.yaml")
    spec = cluster.get("RayJob", "tune")["spec"]["rayClusterSpec"] | {"suspend": True}
    scheduler.start()
    eventually(lambda: resumed(cluster, "RayJob"), ["tune"])
    group = cluster.get("PodGroup", "ray-tune-pg")["spec"]
    assert (group["minMember"], group["minResources"]["cpu"], group["queue"]) == (3, "10500m", "team")

    scaling = json.loads(json.dumps(spec)) | {"enableInTreeAutoscaling": True}
    scaling["workerGroupSpecs"][0] |= {"minReplicas": 1, "numOfHosts": 2, "replicas": 4}
    labels = {"labels": {"volcano.sh/queue-name": "team"}}
    cluster.create(o.manifest(RAY, "RayCluster", "dev", labels, spec=scaling))
    eventually(lambda: "the job needs" in cause(cluster, "dev"))
    assert cluster.get("PodGroup", "ray-dev-pg")["spec"]["minMember"] == 3

    admitted = cluster.get("RayJob", "tune")["spec"]["rayClusterSpec"]
    templates = [admitted["headGroupSpec"]["template"], *[admitted["workerGroupSpecs"][0]["template"]] * 2]
    for index, template in enumerate(templates):
        cluster.create(o.manifest("v1", "Pod", f"tune-{index}", template["metadata"], spec=template["spec"]))
    eventually(lambda: len(cluster.bindings()), 3)
    eventually(lambda: status(cluster, "Queue", "team").get("allocated", {}).get(o.PLUGIN_GPU), "4")
    assert resumed(cluster, "RayCluster") == []

    cluster.patch("RayJob", "tune/status", {"status": {"jobDeploymentStatus": "Complete"}})
    for name in pod_names(cluster):
        cluster.delete("Pod", name)
    eventually(lambda: resumed(cluster, "RayCluster"), ["dev"])


def test_what_was_suspended_before_berth_stays_so_and_what_comes_later_is_admitted(cluster, scheduler):
    install_ray_crds(cluster)
    cluster.patch("Namespace", "default", {"metadata": {"annotations": {o.QUEUE_ANNOTATION: "q"}}})
    spec = {"suspend": True, "shutdownAfterJobFinishes": True, "rayClusterSpec": ray_cluster_spec()}
    cron = {"apiVersion": RAY, "kind": "RayCronJob", "name": "c", "uid": "c", "controller": True}
    named = {"labels": {"volcano.sh/queue-name": "q"}}

    def submit(age):
        made = cluster.create(
            job(f"{age}-job", queue=None),
            o.manifest(RAY, "RayJob", f"{age}-cron", named | {"ownerReferences": [cron]}, spec=spec),
            o.manifest(RAY, "RayJob", f"{age}-touched", named, spec=spec),
        )
        # As KubeRay's Go types write it back.
        empty = {"rayClusterSpec": {"headGroupSpec": {"template": {"metadata": {}}}}}
        touch = {"metadata": {"finalizers": ["ray.io/rayjob-finalizer"]}, "spec": empty}
        assert cluster.patch("RayJob", f"{age}-touched", touch)["metadata"]["generation"] == 2
        return made[-1]["metadata"]

    cluster.create(o.node("n"), o.queue("q"))
    old = submit("old")
    owner = {"apiVersion": RAY, "kind": "RayJob", "name": old["name"], "uid": old["uid"], "controller": True}
    left = o.pod_group("ray-old-touched-pg", 1, "q", minResources={"cpu": "64"})
    left["metadata"]["ownerReferences"] = [owner]
    cluster.create(left)
    process = scheduler.start()
    eventually(lambda: annotation(cluster, "root", "berth.dev/adopted-until"), old["creationTimestamp"])
    eventually(lambda: [name for name, _ in events(cluster, "LeftAlone")], ["old-cron", "old-job", "old-touched"])
    assert "minResources" not in cluster.get("PodGroup", "ray-old-touched-pg")["spec"]

    process.kill()
    eventually(lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()) > old["creationTimestamp"])
    submit("new")
    scheduler.start()
    admitted = ["new-job", "new-cron", "new-touched"]
    eventually(lambda: resumed(cluster) + resumed(cluster, "RayJob"), admitted)
    stays(lambda: resumed(cluster) + resumed(cluster, "RayJob"), admitted, seconds=0.5)
    assert groups(cluster)["new-job"]["spec"]["queue"] == "q"


def test_a_job_is_admitted_by_the_pods_that_would_be_stored(cluster, scheduler):
    heavy = o.manifest("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "4"}})
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "3"}}]}
    cluster.request("POST", "/api/v1/namespaces/default/limitranges", o.manifest("v1", "LimitRange", "l", spec=limits))
    cluster.create(
        heavy,
        o.node("n", resources={"cpu": "4"}),
        o.queue("q"),
        o.priority_class("urgent", 100),
        o.pod("bystander", queue="q", requests={"cpu": "4"}, nodeName="n"),
        job("heavy", 1, runtimeClassName="vm", priorityClassName="urgent"),
        job("bare", containers=[{"name": "main", "image": "i"}], priorityClassName="urgent"),
        job("refused", 1, runtimeClassName="missing", priorityClassName="urgent"),
    )
    scheduler.start()

    def cpus():
        return {name: group["spec"]["minResources"]["cpu"] for name, group in groups(cluster).items()}

    eventually(cpus, {"heavy": "5", "bare": "6"})
    eventually(lambda: cause(cluster, "heavy") and cause(cluster, "bare"))
    assert '"missing" not found' in eventually(lambda: dict(events(cluster, "FailedAdmission")))["refused"]
    assert (resumed(cluster), pod_names(cluster)) == ([], ["bystander"])

    cluster.patch("RuntimeClass", "vm", {"overhead": {"podFixed": {"cpu": "3"}}})
    eventually(lambda: (resumed(cluster), pod_names(cluster)), (["heavy"], []))
