"""Workloads that are created suspended and name a queue. No KubeRay runs: the tests write what it would."""

import json

from harness import ROOT, eventually, stays
from harness import objects as o
from harness.ray import RAY, install_ray_crds
from observations import events, pod_names, status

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

    # A suspension by the user stands, and gives the quota back.
    cluster.patch("Job", "second", {"spec": {"suspend": True}})
    eventually(lambda: sorted(groups(cluster)), ["greedy", "lost"])
    cluster.create(job("third", template="one"))
    eventually(lambda: running(cluster), {"third": 2})
    assert resumed(cluster) == ["first", "third"]
    cluster.patch("Job", "second", {"spec": {"suspend": False}})
    eventually(lambda: "capability of 2" in cause(cluster, "second"))
    for pod in pods_of(cluster, "third"):
        cluster.finish_pod(pod)
    eventually(lambda: running(cluster), {"second": 2})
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
    )
    cluster.patch("Job", "paused", {"spec": {"suspend": True}})
    scheduler.start()
    eventually(lambda: (resumed(cluster), pod_names(cluster)), (["owner"], []))
    stays(lambda: (resumed(cluster), list(groups(cluster))), (["owner"], ["owner"]), seconds=0.5)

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
    cluster.create(
        o.manifest(RAY, "RayCluster", "dev", labels, spec=scaling),
        o.manifest(RAY, "RayCluster", "broken", labels, spec=spec | {"workerGroupSpecs": [{"replicas": "two"}]}),
    )
    eventually(lambda: "its pods need" in cause(cluster, "dev"))
    assert cluster.get("PodGroup", "ray-dev-pg")["spec"]["minMember"] == 3
    eventually(lambda: [name for name, _ in events(cluster, "FailedAdmission")], ["broken"])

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
