"""The examples that need real nodes, run to their end on CPUs. The last test leaves a node dead."""

import json
import re

import pytest
import yaml

from harness import ROOT, ApiError, eventually, path_of, stays
from harness import objects as o
from harness.frameworks import use_image
from harness.node import shell_pod
from harness.ray import RAY, install_ray_crds, ray_cluster_spec
from observations import events, pod_names, status

EXAMPLES = ROOT / "examples"
PATIENCE = 300


@pytest.fixture
def cluster(nodes):
    yield nodes.cluster
    nodes.cluster.kubectl("delete", "vcjob,jobs.batch,pods", "--all", "--wait=false")
    eventually(lambda: pod_names(nodes.cluster), [], timeout=PATIENCE)


def example(file, **env):
    """Its objects. The last is the workload."""
    objects = json.loads(json.dumps(list(yaml.safe_load_all((EXAMPLES / file).read_text()))))
    spec = objects[-1]["spec"]
    for holder in spec.get("tasks", [spec]):
        use_image(holder["template"]["spec"], env)
    return objects


def apply(cluster, objects):
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def add_code_and_volume(cluster, name, mode, folder, *files):
    """Every node sees the folder, as it would a network volume."""
    cluster.kubectl("create", "configmap", name, *(f"--from-file={EXAMPLES / file}" for file in files))
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": [mode], "hostPath": {"path": str(folder)}}
    cluster.create(o.manifest("v1", "PersistentVolume", name, spec=spec))


def log(cluster, pod):
    try:
        return cluster.request("GET", path_of("Pod", f"{pod}/log"))["text"]
    except ApiError:
        return ""


def await_line(cluster, pod, pattern):
    return eventually(lambda: re.search(pattern, log(cluster, pod), re.M), timeout=PATIENCE)


def await_completion(cluster, job):
    def ending():
        stored = status(cluster, "VolcanoJob", job)
        phase, retries = stored.get("state", {}).get("phase"), stored.get("retryCount", 0)
        return (phase, retries) if phase in ("Completed", "Failed") or retries else None

    assert eventually(ending, timeout=PATIENCE) == ("Completed", 0), status(cluster, "VolcanoJob", job)


def reclaim(cluster, gpus, seconds):
    """A queue that deserves every GPU uses some for a while. Returns once it has them."""
    if not cluster.find("Queue", "owner"):
        cluster.create(o.queue("owner", deserved={o.PLUGIN_GPU: "3"}))
    pods = [shell_pod(f"owner-{i}", f"sleep {seconds}", gpus=1, group=f"owner-{gpus}") for i in range(gpus)]
    cluster.create(o.pod_group(f"owner-{gpus}", gpus, "owner"), *pods)
    # Well within the five minutes of notice.
    eventually(lambda: "owner-0" in cluster.bindings(), timeout=150)


def test_open_mpi_runs_a_rank_on_each_worker(cluster):
    apply(cluster, example("frameworks/mpi.yaml"))
    await_completion(cluster, "pi")
    assert "pi is 3.14159265, from pi-worker-0 pi-worker-1" in log(cluster, "pi-master-0")
    eventually(lambda: pod_names(cluster), ["pi-master-0"])


def test_ray_runs_tasks_on_every_node(cluster):
    apply(cluster, example("frameworks/ray.yaml"))
    await_completion(cluster, "squares")
    assert "the sum is 338350, from squares-head-0 squares-worker-0 squares-worker-1" in log(
        cluster, "squares-driver-0"
    )


def test_a_ray_cluster_is_kept_while_an_actor_lives_and_then_cleaned_up(cluster):
    """No KubeRay runs. The RayCluster owns the example's head, and is given its address."""
    install_ray_crds(cluster)
    (ray,) = cluster.create(o.manifest(RAY, "RayCluster", "idle", spec=ray_cluster_spec()))
    (job,) = example("frameworks/ray.yaml")
    del job["spec"]["tasks"][1:]
    owner = {"apiVersion": RAY, "kind": "RayCluster", "name": "idle", "uid": ray["metadata"]["uid"]}
    job["metadata"]["ownerReferences"] = [owner]
    cluster.create(job)
    head = "squares-head-0"
    await_line(cluster, head, "Ray runtime started")

    def drive(code):
        cluster.kubectl("exec", head, "--", "python", "-c", f"import ray; ray.init('auto', namespace='n'); {code}")

    actor = "ray.remote(type('A', (), {})).options(name='a', lifetime='detached').remote()"
    drive(f"ray.get({actor}.__ray_ready__.remote())")
    cluster.patch("RayCluster", "idle/status", {"status": {"head": {"podIP": status(cluster, "Pod", head)["podIP"]}}})
    cluster.kubectl("annotate", "raycluster", "idle", "berth.dev/cleanup-after-idle=3s")
    stays(lambda: events(cluster, "CleanupScheduled"), [], seconds=15)
    drive("ray.kill(ray.get_actor('a'))")
    eventually(lambda: (cluster.find("RayCluster", "idle"), pod_names(cluster)), (None, []), timeout=120)


def test_the_notice_example_saves_and_resumes(cluster, tmp_path):
    add_code_and_volume(cluster, "train", "ReadWriteOnce", tmp_path, "notice/train.py")
    apply(cluster, example("notice/job.yaml"))
    (first,) = eventually(lambda: pod_names(cluster))
    await_line(cluster, first, "starting at step 0")
    reclaim(cluster, 3, seconds=1)
    saved = json.loads((tmp_path / "state.json").read_text())["step"]
    (second,) = eventually(lambda: [pod for pod in pod_names(cluster) if pod.startswith("train") and pod != first])
    assert int(await_line(cluster, second, r"starting at step (\d+)")[1]) == saved > 0
    cluster.delete("Pod", second, grace_seconds=1)


def test_pytorch_is_reclaimed_loses_a_node_and_ends_as_if_it_never_stopped(nodes, cluster, tmp_path):
    master, worker = "ddp-master-0", "ddp-worker-0"
    add_code_and_volume(cluster, "ddp", "ReadWriteMany", tmp_path, "frameworks/ddp.py", "notice/train.py")
    apply(cluster, example("frameworks/pytorch.yaml", STEPS="600", STEP_SECONDS="0", CHECKPOINT_FILE="/tmp/none"))
    await_completion(cluster, "ddp")
    expected = await_line(cluster, master, "^done, with loss (.*)")[1]
    assert float(expected) < 0.5
    cluster.kubectl("delete", "vcjob", "ddp", "--cascade=foreground")

    apply(cluster, example("frameworks/pytorch.yaml", STEPS="600", STEP_SECONDS="0.05"))
    await_line(cluster, master, "starting at step 0")
    watch = cluster.spawn("master-log", [*cluster.kubectl_command(), "logs", "--follow", master])
    reclaim(cluster, 2, seconds=3)
    on_notice = int(re.findall(r"saved step (\d+) on notice", watch.log())[-1])
    resumed = int(await_line(cluster, master, r"starting at step ([1-9]\d*)")[1])
    assert resumed >= on_notice

    await_line(cluster, master, "saved step")
    before = cluster.bindings()
    nodes.power_off(before[worker])
    await_completion(cluster, "ddp")
    after = cluster.bindings()
    assert after[master] == before[master]
    assert after[worker] != before[worker]
    assert resumed < int(await_line(cluster, master, r"starting at step (\d+)")[1]) < 600
    assert await_line(cluster, master, "^done, with loss (.*)")[1] == expected
    cluster.delete("Node", before[worker])
