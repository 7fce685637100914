"""An interruption costs a Job or a RayJob no retry. The Job controller is real; the tests write what KubeRay would."""

from harness import eventually, stays
from harness import objects as o
from harness.ray import RAY, install_ray_crds, ray_cluster_spec
from observations import events, pod_names, status
from test_admission import groups, job, pods_of, resumed, running

TRACKING = "batch.kubernetes.io/job-tracking"
INTERRUPTED = "berth.dev/interrupted"


def urgent(name, gpus):
    return o.pod(name, gpus=gpus, queue="q", labels={"job-name": name}, priorityClassName="urgent")


def failures(cluster, name):
    found = status(cluster, "Job", name)
    return found.get("failed", 0) + len(found.get("uncountedTerminatedPods", {}).get("failed", []))


def tracked(cluster):
    return [TRACKING in pod["metadata"].get("finalizers", []) for pod in cluster.items("Pod")]


def set_ready(cluster, node, ready):
    cluster.patch("Node", f"{node}/status", {"status": {"conditions": [{"type": "Ready", "status": ready}]}})


def test_preempted_jobs_run_again_and_their_own_failures_still_count(cluster, scheduler):
    cluster.start_controller_manager(["job-controller"])
    cluster.create(o.node("n", gpus=5), o.queue("q"), o.priority_class("urgent", 100))
    cluster.create(
        job("plain", gpus=1, spec={"backoffLimit": 0}),
        job("indexed", gpus=1, spec={"completionMode": "Indexed", "backoffLimitPerIndex": 0}),
        job("unsuspended", 1, gpus=1, spec={"suspend": False, "backoffLimit": 0}),
    )
    process = scheduler.start()
    everyone = {"plain": 2, "indexed": 2, "unsuspended": 1}
    eventually(lambda: running(cluster), everyone, timeout=90)
    places = {name: group["metadata"]["uid"] for name, group in groups(cluster).items()}

    cluster.create(urgent("top", 5))
    eventually(lambda: running(cluster), {"top": 1})
    process.kill()
    scheduler.start()
    cluster.delete("Pod", "top")
    eventually(lambda: running(cluster), everyone)
    assert [failures(cluster, name) for name in everyone] == [0, 0, 0]
    assert {name: group["metadata"]["uid"] for name, group in groups(cluster).items()} == places

    cluster.finish_pod(pods_of(cluster, "unsuspended")[0], "Failed")
    eventually(lambda: failures(cluster, "unsuspended"), 1)


def test_a_pod_that_was_not_evicted_after_all_is_counted_once(cluster, scheduler):
    cluster.start_controller_manager(["job-controller"])
    cluster.create(o.node("n"), o.queue("q"), job("a", 1, spec={"suspend": False, "completions": 2}))
    process = scheduler.start()
    eventually(lambda: running(cluster), {"a": 1}, timeout=90)
    process.kill()
    (pod,) = pods_of(cluster, "a")
    cluster.patch("Pod", pod, {"metadata": {"finalizers": None, "annotations": {INTERRUPTED: "true"}}})
    cluster.finish_pod(pod)
    scheduler.start(config={"controllers": {"admission": False}})
    eventually(lambda: status(cluster, "Job", "a").get("succeeded"), 1)
    stays(lambda: status(cluster, "Job", "a").get("succeeded"), 1, seconds=1.5)


def test_a_lost_node_costs_no_retry_though_the_peers_crash(cluster, scheduler):
    cluster.start_controller_manager(["job-controller"])
    cluster.create(*(o.node(f"n{i}", gpus=1) for i in range(3)), o.queue("q"))
    cluster.create(job("a", gpus=1, spec={"backoffLimit": 0}))
    scheduler.start()
    eventually(lambda: running(cluster), {"a": 2}, timeout=90)
    (lost, node), (peer, _) = cluster.bindings().items()

    set_ready(cluster, node, "Unknown")
    eventually(lambda: tracked(cluster), [False, False])
    cluster.patch("Node", node, {"spec": {"unschedulable": True}})
    cluster.delete("Pod", lost)
    cluster.finish_pod(peer, "Failed")
    eventually(lambda: running(cluster), {"a": 2})
    assert failures(cluster, "a") == 0


def test_a_job_that_outruns_its_queues_limit_is_not_run_for_ever(cluster, scheduler):
    cluster.start_controller_manager(["job-controller"])
    limited = o.queue("q") | {"metadata": {"name": "q", "annotations": {"berth.dev/max-run-time": "2s"}}}
    cluster.create(o.node("n"), limited, job("a", 1, spec={"backoffLimit": 0}))
    scheduler.start()
    eventually(lambda: failures(cluster, "a"), 1, timeout=90)


def test_kueues_limit_counts_the_runs_of_a_job_and_not_its_wait(cluster, scheduler):
    cluster.start_controller_manager(["job-controller"])
    limited = {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "7"}}
    cluster.create(o.node("n", gpus=1), o.queue("q"), o.priority_class("urgent", 100))
    cluster.create(job("a", 1, metadata=limited, spec={"backoffLimit": 0}, gpus=1))
    process = scheduler.start()

    def ran_for():
        return cluster.get("Job", "a")["metadata"]["annotations"].get("berth.dev/ran-for")

    def failed():
        return [
            each["reason"] for each in status(cluster, "Job", "a").get("conditions", []) if each["type"] == "Failed"
        ]

    eventually(lambda: running(cluster), {"a": 1}, timeout=90)
    stays(ran_for, None, seconds=2)
    cluster.create(urgent("top", 1))
    eventually(lambda: running(cluster), {"top": 1})
    eventually(ran_for)
    process.kill()
    scheduler.start()
    stays(lambda: (ran_for(), failed()), (ran_for(), []), seconds=6)
    cluster.delete("Pod", "top")
    eventually(lambda: running(cluster), {"a": 1})
    eventually(failed, ["DeadlineExceeded"])
    assert ran_for() in ("7s", "8s")
    assert [name for name, _ in events(cluster, "RunTimeExceeded")] == ["a"]


def test_a_ray_job_that_loses_its_head_is_suspended_and_admitted_again(cluster, scheduler):
    install_ray_crds(cluster)
    spec = {"suspend": True, "shutdownAfterJobFinishes": True, "rayClusterSpec": ray_cluster_spec(gpus=1)}
    cluster.create(o.node("n", gpus=1), o.queue("q"), o.priority_class("urgent", 100))
    cluster.create(o.manifest(RAY, "RayJob", "r", {"labels": {"volcano.sh/queue-name": "q"}}, spec=spec))
    process = scheduler.start()

    def report(state, name):
        cluster.patch("RayJob", "r/status", {"status": {"jobDeploymentStatus": state, "rayClusterName": name}})

    def run_on(name):
        eventually(lambda: resumed(cluster, "RayJob"), ["r"])
        report("Running", name)
        head = cluster.get("RayJob", "r")["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]
        owner = {"apiVersion": RAY, "kind": "RayCluster", "name": name, "uid": name, "controller": True}
        metadata = head["metadata"] | {"labels": {"ray.io/node-type": "head"}, "ownerReferences": [owner]}
        cluster.create(o.manifest("v1", "Pod", name, metadata, spec=head["spec"]))
        eventually(lambda: name in cluster.bindings())

    run_on("first")
    place = groups(cluster)["r"]["metadata"]["uid"]
    cluster.create(urgent("top", 1))
    eventually(lambda: pod_names(cluster), ["top"])
    assert resumed(cluster, "RayJob") == []
    process.kill()
    scheduler.start()
    cluster.delete("Pod", "top")
    eventually(lambda: status(cluster, "PodGroup", "ray-r-pg").get("phase"), "Inqueue")
    stays(lambda: resumed(cluster, "RayJob"), [], seconds=0.5)
    cluster.patch("PodGroup", "ray-r-pg", {"spec": {"minMember": 0, "minResources": None}})
    report("Suspended", "")

    run_on("second")
    group = groups(cluster)["r"]
    assert (group["metadata"]["uid"], group["spec"]["minMember"]) == (place, 1)
    disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
    cluster.patch("Pod", "second/status", {"status": {"phase": "Failed", "conditions": [disrupted]}})
    eventually(lambda: [name for name, _ in events(cluster, "Requeued")], ["r", "r"])
    assert resumed(cluster, "RayJob") == []
