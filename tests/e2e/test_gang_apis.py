"""JobSet, LeaderWorkerSet and Kueue on a real API server. The tests make the pods that their controllers would."""

import json

import yaml

from harness import ROOT, eventually, run_berth, stays
from harness import gang_apis as g
from harness import objects as o
from observations import events, status, why
from test_admission import job as suspended_job

EXAMPLES = ROOT / "examples/workloads"


def bound(cluster):
    return sorted(cluster.bindings())


def example(file):
    return list(yaml.safe_load_all((EXAMPLES / file).read_text()))


def test_a_suspended_jobset_is_admitted_and_its_launchers_place_is_held(cluster, scheduler):
    g.install_crd(cluster, g.JOBSET, "JobSet")
    cluster.create(o.node("n", gpus=4, resources={"cpu": "2"}), *example("0-queue.yaml"), o.pod("early", gpus=1))
    scheduler.start()
    eventually(lambda: bound(cluster), ["early"])
    cluster.create(*example("jobset.yaml"))
    eventually(lambda: [name for name, _ in events(cluster, "Queued")], ["train"])
    stays(lambda: cluster.get("JobSet", "train")["spec"]["suspend"], True, seconds=0.5)
    answer = run_berth("why", "jobset/train", "-o", "json", "--kubeconfig", cluster.kubeconfig)
    assert json.loads(answer.stdout)["state"] == "Waiting", answer.stderr

    cluster.delete("Pod", "early")
    eventually(lambda: cluster.get("JobSet", "train")["spec"]["suspend"], False)
    train = cluster.get("JobSet", "train")
    cluster.create(g.jobset_pod(train, "workers", 0))
    stays(lambda: bound(cluster), [], seconds=0.3)
    cluster.create(g.jobset_pod(train, "workers", 1))
    eventually(lambda: len(bound(cluster)), 2)
    cluster.create(o.pod("rival", queue="team"))
    eventually(lambda: why(cluster, "rival"))
    cluster.create(g.jobset_pod(train, "launcher"))
    eventually(lambda: bound(cluster), ["train-launcher-0-0", "train-workers-0-0", "train-workers-1-0"])

    # After a restart, a pod of the last attempt makes up for none of the new ones.
    cluster.patch("JobSet", "train/status", {"status": {"restarts": 1}})
    cluster.delete("Pod", "rival")
    for name in ("train-launcher-0-0", "train-workers-0-0"):
        cluster.delete("Pod", name)
    cluster.create(g.jobset_pod(train, "workers", 0, attempt=1))
    eventually(lambda: why(cluster, "train-workers-0-0r"))
    cluster.delete("Pod", "train-workers-1-0")
    cluster.create(g.jobset_pod(train, "workers", 1, attempt=1))
    eventually(lambda: bound(cluster), ["train-workers-0-0r", "train-workers-1-0r"])


def test_a_train_job_keeps_its_gpus_while_its_initializer_runs(cluster, scheduler):
    g.install_crd(cluster, g.JOBSET, "JobSet")
    llm = g.jobset(
        "llm", g.replicated_job("data"), g.replicated_job("node", pods=2, after={"data": "Complete"}, gpus=1)
    )
    for job in llm["spec"]["replicatedJobs"]:
        job["template"]["spec"]["template"]["metadata"] = {"annotations": {o.GROUP_ANNOTATION: "llm"}}
    cluster.create(o.node("n", gpus=2), llm, o.pod_group("llm", 3, minResources={"cpu": "3", o.PLUGIN_GPU: "2"}))
    scheduler.start()
    cluster.create(g.jobset_pod(llm, "data"))
    eventually(lambda: bound(cluster), ["llm-data-0-0"])
    cluster.create(o.pod("rival", gpus=1))
    eventually(lambda: why(cluster, "rival"))
    cluster.finish_pod("llm-data-0-0")
    cluster.create(g.jobset_pod(llm, "node", number=0))
    stays(lambda: bound(cluster), ["llm-data-0-0"], seconds=1.2)
    cluster.create(g.jobset_pod(llm, "node", number=1))
    eventually(lambda: bound(cluster), ["llm-data-0-0", "llm-node-0-0", "llm-node-0-1"])
    for number in "01":
        cluster.finish_pod(f"llm-node-0-{number}")
    eventually(
        lambda: ("rival" in bound(cluster), status(cluster, "PodGroup", "llm").get("phase")), (True, "Completed")
    )


def test_the_first_pod_of_each_exclusive_job_goes_where_the_rest_will_fit(cluster, scheduler):
    g.install_crd(cluster, g.JOBSET, "JobSet")
    racks = {"a0": 1, "b0": 1, "b1": 1, "c0": 4}
    cluster.create(*(o.node(name, gpus=gpus, labels={"rack": name[0]}) for name, gpus in racks.items()))
    exclusive = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    slices = g.jobset("s", g.replicated_job("w", 2, 2, gpus=1), annotations=exclusive)
    cluster.create(slices, g.jobset_pod(slices, "w", 0), g.jobset_pod(slices, "w", 1))
    scheduler.start()
    eventually(lambda: sorted(node[0] for node in cluster.bindings().values()), ["b", "c"])
    for index in range(2):
        follower = g.jobset_pod(slices, "w", index, 1)
        follower["spec"]["nodeSelector"] = {"rack": cluster.bindings()[f"s-w-{index}-0"][0]}
        cluster.create(follower)
    eventually(lambda: len(bound(cluster)), 4)


def test_leaders_start_only_with_room_for_their_workers_through_a_crash_and_an_update(cluster, scheduler):
    g.install_crd(cluster, g.LWS, "LeaderWorkerSet")
    (serve,) = example("leaderworkerset.yaml")
    cluster.create(o.node("n", gpus=8), *example("0-queue.yaml"), serve, *(g.group_pod(serve, n, 0) for n in range(3)))
    process = scheduler.start()
    eventually(lambda: "capability of 4" in why(cluster, "serve-2"))
    assert bound(cluster) == ["serve-0", "serve-1"]
    cluster.create(g.group_pod(serve, 0, 1))
    eventually(lambda: "serve-0-1" in bound(cluster))

    process.kill()
    cluster.create(o.pod("rival", gpus=1, queue="team"))
    scheduler.start()
    eventually(lambda: why(cluster, "rival"))
    cluster.create(g.group_pod(serve, 1, 1))
    eventually(lambda: bound(cluster), ["serve-0", "serve-0-1", "serve-1", "serve-1-1"])

    # The old worker has yet to go, and is no worker for the new leader.
    for name in ("rival", "serve-2", "serve-1"):
        cluster.delete("Pod", name, grace_seconds=0)
    cluster.create(g.group_pod(serve, 1, 0, "r2"))
    eventually(lambda: "capability of 4" in why(cluster, "serve-1"))
    cluster.delete("Pod", "serve-1-1")
    eventually(lambda: bound(cluster), ["serve-0", "serve-0-1", "serve-1"])


def test_kueues_queues_are_imported_and_its_jobs_are_admitted_once_it_is_gone(cluster, scheduler):
    api = "kueue.x-k8s.io/v1beta2"
    kinds = {"ResourceFlavor": "Cluster", "ClusterQueue": "Cluster", "LocalQueue": "Namespaced"}
    for kind, scope in kinds.items():
        g.install_crd(cluster, api, kind, scope)
    *kueues, segment = example("kueue.yaml")
    cluster.kubectl("create", "--validate=false", "-f", "-", stdin=yaml.safe_dump_all(kueues))
    imported = run_berth("import", "kueue", "--kubeconfig", cluster.kubeconfig)
    assert imported.stdout == run_berth("import", "kueue", "-f", EXAMPLES / "kueue.yaml").stdout
    cluster.kubectl("create", "-f", "-", stdin=imported.stdout)
    segment["spec"]["suspend"] = True
    cluster.create(o.node("n", gpus=8, labels={"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}), segment)
    scheduler.start()
    stays(lambda: cluster.items("PodGroup"), [], seconds=1.5)

    cluster.delete("CustomResourceDefinition", "clusterqueues.kueue.x-k8s.io")
    eventually(lambda: events(cluster, "Admitted"), [("segment", 'admitted by queue "vision"')], timeout=60)
    assert "activeDeadlineSeconds" not in cluster.get("Job", "segment")["spec"]


def test_a_label_that_cannot_be_followed_is_told_on_the_object(cluster, scheduler):
    timed = suspended_job("timed", metadata={"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "1m"}})
    pods = [o.pod(name, labels={"kai.scheduler/queue": name}) for name in ("q", "typo")]
    cluster.create(o.node("n"), o.queue("q"), timed, *pods)
    scheduler.start()
    cause = 'kueue.x-k8s.io/max-exec-time-seconds is "1m", which is not a whole number of seconds above 0'
    eventually(lambda: events(cluster, "FailedAdmission"), [("timed", cause)])
    eventually(lambda: bound(cluster), ["q", "typo"])
    eventually(lambda: [name for name, _ in events(cluster, "UnknownQueue")], ["typo"])
