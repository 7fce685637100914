"""examples/workloads: what Kubernetes' own controllers make, and what KubeRay, Kubeflow Trainer and Spark write."""

import copy
import json

import pytest

from harness import ROOT, eventually, stays
from harness import objects as o
from observations import status, why

EXAMPLES = ROOT / "examples/workloads"
CONTROLLERS = [f"{name}-controller" for name in ("job", "deployment", "replicaset", "statefulset", "resourceclaim")]


@pytest.fixture(autouse=True)
def _team(cluster, scheduler):
    cluster.create(o.node("plugin", gpus=8), o.device_class(), *o.gpu_node("dra", 8))
    cluster.kubectl("create", "--validate=false", "-f", EXAMPLES / "0-queue.yaml")
    scheduler.start()


def objects_in(cluster, file):
    text = cluster.kubectl("create", "--dry-run=client", "--validate=false", "-o", "json", "-f", EXAMPLES / file)
    return json.loads("[" + text.replace("}\n{", "},{") + "]")


def renamed(objects, old, new):
    return json.loads(json.dumps(objects).replace(old, new))


def running(cluster, prefix):
    return sum(name.startswith(prefix) for name in cluster.bindings())


def reasons(cluster, prefix):
    """Of the pods that wait."""
    waiting = [pod["metadata"]["name"] for pod in cluster.items("Pod", fieldSelector="spec.nodeName=")]
    return [cluster.scheduled_condition(name).get("reason") for name in waiting if name.startswith(prefix)]


def test_kubernetes_workloads_and_a_train_job_take_turns_in_one_queue(cluster):
    cluster.start_controller_manager(CONTROLLERS)
    cluster.create(*objects_in(cluster, "job.yaml"), *objects_in(cluster, "deployment.yaml"))
    eventually(lambda: (running(cluster, "finetune"), running(cluster, "serve")), (2, 4), timeout=90)
    eventually(lambda: reasons(cluster, "serve"), ["QuotaExceeded"])

    # One shard would fit beside one replica, and must not start alone.
    cluster.create(*objects_in(cluster, "statefulset.yaml"))
    eventually(lambda: reasons(cluster, "shards"), ["QuotaExceeded"] * 2)

    def scale(kind, name, replicas):
        cluster.patch(kind, name, {"spec": {"replicas": replicas}})

        def left():
            for pod in cluster.items("Pod"):
                if "deletionTimestamp" in pod["metadata"] and pod["spec"].get("nodeName"):
                    cluster.delete("Pod", pod["metadata"]["name"])
            return running(cluster, name)

        eventually(left, replicas)

    scale("Deployment", "serve", 1)
    stays(lambda: running(cluster, "shards"), 0, seconds=0.5)
    scale("Deployment", "serve", 0)
    eventually(lambda: running(cluster, "shards"), 2)

    cluster.create(*objects_in(cluster, "trainer.yaml"))
    eventually(lambda: reasons(cluster, "llm"), ["QuotaExceeded"] * 2)
    scale("StatefulSet", "shards", 0)
    eventually(lambda: (running(cluster, "llm"), status(cluster, "PodGroup", "llm").get("phase")), (2, "Running"))


def test_a_ray_job_starts_whole_keeps_room_for_its_submitter_and_scales(cluster):
    group, head, worker, submitter = objects_in(cluster, "kuberay.yaml")
    cluster.create(group, head)
    eventually(lambda: reasons(cluster, "rl"), ["GangIncomplete"])
    cluster.create(worker)
    eventually(lambda: running(cluster, "rl"), 2)

    cluster.create(o.pod("other", queue="team", requests={"cpu": "10"}))
    eventually(lambda: reasons(cluster, "other"), ["QuotaExceeded"])
    cluster.create(submitter)
    eventually(lambda: running(cluster, "rl-submitter"))

    for index in "12":
        added = copy.deepcopy(worker)
        added["metadata"]["name"] = f"rl-gpu-worker-{index}"
        added["metadata"]["labels"]["ray.io/worker-group-replica-index"] = index
        cluster.create(added)
    eventually(lambda: (running(cluster, "rl-gpu-worker"), reasons(cluster, "rl")), (2, ["QuotaExceeded"]))

    cluster.finish_pod("rl-submitter")
    for name in ("rl-gpu-worker-2", "rl-gpu-worker-1", "rl-gpu-worker-0", "rl-head"):
        cluster.delete("Pod", name)
    cluster.patch("PodGroup", "ray-rl-pg", {"spec": {"minMember": 0, "minResources": None, "subGroupPolicy": None}})
    eventually(lambda: running(cluster, "other"))


def test_a_spark_driver_starts_only_with_room_for_its_executors(cluster):
    first = objects_in(cluster, "spark.yaml")
    second = renamed(first, "etl", "report")
    cluster.create(*first[:2])
    eventually(lambda: running(cluster, "etl-driver"))
    cluster.create(*second[:2])
    eventually(lambda: "minResources" in why(cluster, "report-driver"))
    cluster.create(*first[2:])
    eventually(lambda: running(cluster, "etl"), 3)
    assert running(cluster, "report") == 0

    for executor in first[2:]:
        cluster.delete("Pod", executor["metadata"]["name"])
    cluster.finish_pod("etl-driver")
    eventually(lambda: running(cluster, "report-driver"))

    # Without a template, Spark's PodGroup has no spec.
    bare, driver = renamed(first[:2], "etl", "bare")
    del bare["spec"]
    cluster.create(bare, driver)
    eventually(lambda: running(cluster, "bare-driver"))
