"""jobs, submit, hold, release, cancel and move, and what the other commands tell someone with one namespace."""

import json
import re
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from harness import BERTH, ApiError, eventually, run_berth, stays
from harness import objects as o
from harness.chart import render
from harness.gang_apis import JOBSET, install_crd, jobset, replicated_job
from harness.jobs import Jobs, job, task
from harness.ray import RAY, install_ray_crds, ray_cluster_spec
from observations import annotation, events, why

GPU = o.PLUGIN_GPU
RBAC = "rbac.authorization.k8s.io"


class Tenant:
    """The user ada, with what Kubernetes and the chart put into the role edit, in the namespace default."""

    def __init__(self, cluster):
        self.flags = ["--kubeconfig", str(cluster.kubeconfig), "--as=ada"]
        cluster.kubectl("create", "--validate=false", "-f", "-", stdin=render("--show-only=templates/user-roles.yaml"))
        for role in ("system:aggregate-to-edit", "system:aggregate-to-view", "berth-edit", "berth-view"):
            reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
            subjects = [{"kind": "User", "name": "ada"}]
            cluster.create(o.manifest(f"{RBAC}/v1", "RoleBinding", role, roleRef=reference, subjects=subjects))
        eventually(lambda: "yes" in cluster.kubectl("auth", "can-i", "list", "usagerecords.berth.dev", "--as=ada"))

    def run(self, command, *words):
        return run_berth(command, *self.flags, *words)

    def __call__(self, command, *words):
        done = self.run(command, *words)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def json(self, command, *words):
        return json.loads(self(command, "-o", "json", *words))

    def refusal(self, command, *words):
        done = self.run(command, *words)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def jobs(self, *fields):
        return {each["name"]: tuple(each.get(field) for field in fields) for each in self.json("jobs")["jobs"]}


@pytest.fixture
def ada(cluster):
    return Tenant(cluster)


def one_gpu(name, **spec):
    return job(name, task(pod={"gpus": 1}), **spec)


def workload(kind, name, queue=None, **spec):
    """A Job or Deployment of one pod with one GPU."""
    pod = o.pod(name, gpus=1, queue=queue, labels={"app": name})
    template = {"metadata": {key: pod["metadata"][key] for key in ("labels", "annotations")}, "spec": pod["spec"]}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        return o.manifest("batch/v1", kind, name, spec={"template": template, **spec})
    return o.manifest("apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": name}}, "template": template})


def running(cluster):
    """The jobs that have a pod on a node."""
    pods = [pod for pod in cluster.items("Pod", "default") if not pod["metadata"].get("deletionTimestamp")]
    return {pod["metadata"]["name"].split("-")[0] for pod in pods if pod["spec"].get("nodeName")}


def test_a_tenant_sees_their_own_and_nothing_of_others(cluster, scheduler, ada):
    borrower = o.pod("secret-pod", gpus=2, nodeName="n", namespace="secret-ns")
    borrower["metadata"]["annotations"]["volcano.sh/cooldown-time"] = "1h"
    cordoned = o.node("spare", gpus=2, unschedulable=True)
    cordoned["metadata"]["annotations"] = {"berth.dev/reason": "fan noise"}
    cluster.create(o.node("n", gpus=2), cordoned, o.queue("ours", deserved={GPU: "2"}))
    cluster.create(o.queue("secret-team", deserved={GPU: "0"}))
    cluster.create(o.namespace("secret-ns", annotations={o.QUEUE_ANNOTATION: "secret-team"}), borrower)
    cluster.patch("Namespace", "default", {"metadata": {"annotations": {o.QUEUE_ANNOTATION: "ours"}}})
    cluster.create(*(one_gpu(f"j{index:02}") for index in range(22)), one_gpu("thief", queue="secret-team"))
    scheduler.start()
    eventually(lambda: sorted(place or 0 for (place,) in ada.jobs("place").values()), list(range(23)))
    assert ada.jobs("state", "queue", "gpus")["j00"] == ("Waiting", "ours", 1)
    assert ada.jobs("reason")["thief"] == ("RefusedByQueue",)
    (queue,) = ada.json("queues")["queues"]
    assert (queue["name"], queue["deserved"][GPU], queue["waiting"][GPU]) == ("ours", "2", "22")

    hers = ada.json("why", "job/j21")
    theirs = json.loads(run_berth("why", "job/j21", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)
    assert [hers[key] for key in ("reason", "message", "need")] == [
        theirs[key] for key in ("reason", "message", "need")
    ]
    assert hers["need"] == {"resource": GPU, "amount": "1", "inUse": "2", "free": "0", "nodes": 1}
    assert [each["pod"] for each in hers["protected"] + theirs["protected"]] == ["", "secret-ns/secret-pod"]
    text = ada("why", "job/j21")
    assert "a pod of another namespace is in its cool-down until" in text and "spare is cordoned: fan noise" in text
    assert "secret" not in text + json.dumps(hers) + ada("queues", "-o", "wide")
    assert cluster.items("Inquiry") == []
    assert "name one of yours" in ada.refusal("jobs", "-A")
    everyones = run_berth("jobs", "-A", "--state=Starting", "--kubeconfig", cluster.kubeconfig).stdout
    assert everyones.splitlines()[1].split()[:4] == ["secret-ns", "secret-pod", "Pod", "secret-team"]


def test_an_evicted_tenant_is_not_told_for_whom(cluster, scheduler, ada):
    cluster.create(o.node("n", gpus=1), o.queue("ours", deserved={GPU: "0"}), o.namespace("secret-ns"))
    cluster.create(o.queue("secret-team", deserved={GPU: "1"}))
    cluster.create(o.pod("loan", gpus=1, queue="ours", nodeName="n", terminationGracePeriodSeconds=60))
    cluster.create(o.pod("secret-pod", gpus=1, queue="secret-team", namespace="secret-ns"))
    scheduler.start()
    text = eventually(lambda: "Evicted" in (said := ada("why", "pod/loan")) and said)
    assert "a job of another namespace needs" in text and "secret" not in text
    owners = run_berth("why", "pod/secret-pod", "-n", "secret-ns", "--kubeconfig", cluster.kubeconfig).stdout
    assert "Starting soon" in owners and "default/loan (queue ours) is stopping" in owners


def test_every_kind_of_job_is_held_moved_released_and_cancelled(cluster, scheduler, ada):
    cluster.create(o.node("n", gpus=7), o.queue("a"), o.queue("b"), o.priority_class("high", 10))
    cluster.create(o.pod("first", gpus=7, nodeName="n", queue="a"), o.pod("lone", gpus=1, queue="a"))
    cluster.create(one_gpu("volcano", queue="a"), *o.gang("gang", 2, gpus=1, queue="a"))
    cluster.create(workload("Job", "plain", "a"), workload("Job", "admitted", "a", suspend=True))
    cluster.create(workload("Deployment", "serving", "a"))
    cluster.start_controller_manager(
        [f"{each}-controller" for each in ("job", "deployment", "replicaset", "garbage-collector")]
    )
    scheduler.start(config={"reclaim": "off"})
    names = {"lone", "volcano", "gang", "plain", "admitted", "serving"}
    targets = [f"job/{name}" for name in names]
    eventually(lambda: {name for name, (place,) in ada.jobs("place").items() if place}, names)
    assert "is part of podgroup/gang" in ada.refusal("cancel", "pod/gang-0")
    assert "has running pods" in ada.refusal("move", "job/first", "--queue=b")
    assert "does not exist" in ada.refusal("move", "job/lone", "--queue=c")
    assert "no PriorityClass" in ada.refusal("move", "job/lone", "--priority-class=higher")

    ada("hold", *targets)
    ada("move", *targets, "--queue=b")
    ada("cancel", "job/first")
    eventually(lambda: ada.jobs("state", "queue", "place"), dict.fromkeys(names, ("Held", "b", None)))
    stays(lambda: running(cluster), set())
    assert ada.json("why", "job/volcano")["reason"] == "Held"
    ada("release", *targets)
    eventually(lambda: running(cluster), names)
    assert set(ada.jobs("queue").values()) == {("b",)}

    ada("hold", "--stop", "job/volcano", "job/admitted", "job/plain", "job/serving")
    eventually(lambda: running(cluster), {"lone", "gang"})
    assert "cannot stop" in ada.refusal("hold", "--stop", "job/lone")
    ada("release", *targets)
    eventually(lambda: running(cluster), names)
    assert cluster.get("VolcanoJob", "volcano")["status"].get("retryCount", 0) == 0
    ada("cancel", *targets)
    eventually(lambda: (running(cluster), ada.jobs("state")), (set(), {}))


def test_jobs_of_other_projects_are_steered_through_their_groups(cluster, scheduler):
    def berth(*words):
        done = run_berth(*words, "--kubeconfig", cluster.kubeconfig, "-o", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["jobs"]

    def listed(field):
        return {each["kind"]: each[field] for each in berth("jobs")}

    install_ray_crds(cluster)
    install_crd(cluster, JOBSET, "JobSet")
    install_crd(cluster, "kubeflow.org/v1", "PyTorchJob")
    torch = "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs"
    owner = cluster.request("POST", torch, o.manifest("kubeflow.org/v1", "PyTorchJob", "torch"))
    reference = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "torch", "controller": True}
    gang = o.gang("torch", 2, gpus=1, queue="a")
    for each in gang:
        each["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
    named = {o.QUEUE_ANNOTATION: "a"}
    cluster.create(o.queue("a"), o.queue("b"), *gang)
    cluster.create(jobset("set", replicated_job("w", gpus=1), annotations=named, suspend=True))
    ray = {"suspend": True, "rayClusterSpec": ray_cluster_spec()}
    cluster.create(o.manifest(RAY, "RayJob", "tune", {"labels": {"volcano.sh/queue-name": "a"}}, spec=ray))
    scheduler.start()
    kinds, targets = ("PyTorchJob", "JobSet", "RayJob"), ("pytorchjob/torch", "job/set", "rayjob/tune")
    eventually(lambda: listed("state"), dict.fromkeys(kinds, "Waiting"))

    berth("hold", *targets)
    berth("move", *targets, "--queue=b")
    cluster.create(o.node("n", gpus=16))
    eventually(lambda: (listed("state"), listed("queue")), (dict.fromkeys(kinds, "Held"), dict.fromkeys(kinds, "b")))
    stays(lambda: {each.get("status", {}).get("phase", "Pending") for each in cluster.items("PodGroup")}, {"Pending"})
    berth("release", *targets)
    eventually(lambda: running(cluster), {"torch"})
    eventually(
        lambda: [cluster.get(*each)["spec"]["suspend"] for each in (("JobSet", "set"), ("RayJob", "tune"))], [False] * 2
    )
    assert listed("queue") == dict.fromkeys(kinds, "b")
    berth("cancel", *targets)
    eventually(lambda: berth("jobs"), [])
    with pytest.raises(ApiError):
        cluster.request("GET", f"{torch}/torch")


def test_a_priority_class_moves_a_job_up_the_line_and_a_watch_shows_it(cluster, scheduler, ada):
    cluster.create(o.node("n", gpus=1), o.priority_class("high", 10), o.priority_class("top", 20))
    cluster.create(o.pod("first", gpus=1, nodeName="n"), o.pod("a", gpus=1), o.pod("b", gpus=1), one_gpu("c"))
    scheduler.start(config={"preemption": False})
    eventually(lambda: ada.jobs("place"), {"first": (None,), "a": (1,), "b": (2,), "c": (3,)})
    with subprocess.Popen(
        ["timeout", "30", BERTH, "jobs", "-w", *ada.flags], stdout=subprocess.PIPE, text=True
    ) as watch:
        assert [watch.stdout.readline().split()[0] for _ in range(5)] == ["NAME", "first", "a", "b", "c"]
        ada("move", "job/b", "--priority-class=high")
        ada("move", "job/c", "--priority-class=top")
        eventually(lambda: ada.jobs("place"), {"first": (None,), "a": (3,), "b": (2,), "c": (1,)})
        ada("cancel", "job/a")
        assert next(line for line in watch.stdout if "Gone" in line).startswith("a ")
        watch.terminate()


def test_submit_makes_an_ordinary_job_and_estimates_its_start(cluster, scheduler, ada):
    def node(name, product):
        return o.node(name, gpus=8, labels={"nvidia.com/gpu.product": product})

    cluster.create(node("a", "NVIDIA-A100"), node("h1", "NVIDIA-H100-80GB"), node("h2", "NVIDIA-H100-80GB"))
    scheduler.start()
    words = ["--image=example/train", "--nodes=2", "--model=h100", "--time=2h"]
    command = ["sh", "-c", "[ -f a,b ]", "$(HOME) $$", "--gpus", ""]
    printed = ada("submit", "train", *words, "--gpus=4", "--dry-run", "--", *command)
    assert printed.startswith("# Estimated start: now\n") and cluster.items("VolcanoJob") == []
    (container,) = yaml.safe_load(printed)["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert container["command"] == ["sh", "-c", "[ -f a,b ]", "$$(HOME) $$$", "--gpus", ""]

    ada("submit", "train", *words, "--gpus=4", "--", *command)
    jobs = Jobs(cluster)
    jobs.reach("train", "Running", running=2)
    assert sorted(cluster.bindings().values()) == ["h1", "h2"]
    assert ada.jobs("user", "gpus", "state") == {"train": ("ada", 8, "Running")}
    assert ada("submit", "next", *words, "--gpus=8", "--dry-run").startswith("# Estimated start: 20")
    assert "only 0 of 2 pods would fit" in ada("submit", "huge", *words, "--gpus=9", "--dry-run")
    assert "only 3 of 4 pods would fit" in ada("submit", "wide", "--image=i", "--nodes=4", "--dry-run")
    assert ada("submit", "apart", "--image=i", "--nodes=2", "--gpus=5", "--dry-run").startswith("# Estimated start: 20")
    cluster.create(o.queue("brief") | {"metadata": {"name": "brief", "annotations": {"berth.dev/max-run-time": "1h"}}})
    eventually(lambda: "for 1h0m0s at most" in ada.refusal("submit", "long", *words, "--queue=brief"))
    assert "there is a job train already" in ada.refusal("submit", "train", *words)
    assert "there are NVIDIA-A100, NVIDIA-H100-80GB" in ada.refusal("submit", "x", "--image=i", "--model=b200")
    assert "cannot name a job" in ada.refusal("submit", "My_job", "--image=i")

    jobs.set_container("train-worker-0", "Failed", exit_code=1)
    jobs.reach("train", "Failed", retries=1)
    eventually(lambda: "deletionTimestamp" in cluster.get("Pod", "train-master-0")["metadata"])
    assert "deletionTimestamp" not in cluster.get("Pod", "train-worker-0")["metadata"]


def test_submit_makes_a_claim_template_where_gpus_have_no_extended_resource(cluster, scheduler, ada):
    cluster.create(o.device_class(), *o.gpu_node("n", 4))
    cluster.start_controller_manager()
    scheduler.start()
    ada("submit", "train", "--image=i", "--gpus=3", "--model=h100")
    eventually(cluster.bindings, {"train-master-0": "n"})
    assert ada.jobs("gpus") == {"train": (3,)}


def test_an_inquiry_that_cannot_be_read_is_answered_so(cluster, scheduler):
    cluster.create(o.manifest("berth.dev/v1alpha1", "Inquiry", "odd", spec={"proposal": {"pods": "many"}}))
    scheduler.start()
    assert eventually(lambda: cluster.get("Inquiry", "odd").get("status"))["error"].startswith("spec: proposal: pods: ")


def test_an_annotation_alone_holds_a_volcano_job(cluster, scheduler):
    cluster.create(o.node("n", gpus=1), o.pod("first", gpus=1, nodeName="n"), one_gpu("b"))
    scheduler.start()
    jobs = Jobs(cluster)
    eventually(lambda: "not admitted yet" in jobs.message("b"))
    cluster.patch("VolcanoJob", "b", {"metadata": {"annotations": {"berth.dev/hold": "true"}}})
    eventually(lambda: "berth.dev/hold" in cluster.items("PodGroup")[0]["metadata"]["annotations"])
    cluster.delete("Pod", "first")
    cluster.patch("VolcanoJob", "b", {"metadata": {"annotations": {"berth.dev/hold": None}}})
    eventually(lambda: running(cluster), {"b"})


def test_a_quota_on_something_that_no_node_has_is_reported_until_one_has(cluster, scheduler):
    def warnings():
        findings = json.loads(run_berth("doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)["findings"]
        return [each["message"] for each in findings if (each["check"], each["level"]) == ("quotas", "warning")]

    cluster.create(o.node("n", gpus=8), o.queue("a", capability={"amd.com/gpu": "2", GPU: "2", "gpu/all": "4"}))
    cluster.create(o.pod("p", gpus=3, queue="a"))
    scheduler.start()
    warning = "spec.capability names amd.com/gpu, which no node has"
    eventually(lambda: annotation(cluster, "a", "berth.dev/warning"), warning)
    assert warnings() == [f"Queue a: {warning}"]
    eventually(lambda: "capability of 2" in why(cluster, "p"))
    cluster.create(o.node("m", resources={"amd.com/gpu": "1"}))
    eventually(lambda: not annotation(cluster, "a", "berth.dev/warning"))
    assert warnings() == []


def test_a_users_limit_shows_in_estimates_and_in_why(cluster, scheduler, ada):
    queue = o.queue("lim")
    queue["metadata"]["annotations"] = {"berth.dev/max-gpus-per-user": "4"}
    cluster.create(o.node("n", gpus=16), queue)
    scheduler.start()
    words = ["--image=i", "--queue=lim", "--time=1h"]
    eventually(lambda: "start: never" in ada.run("submit", "huge", *words, "--gpus=8", "--dry-run").stdout)
    ada("submit", "first", *words, "--gpus=4")
    Jobs(cluster).reach("first", "Running", running=1)
    assert "estimated start: 20" in ada("submit", "second", *words, "--gpus=1")
    eventually(lambda: "estimatedStart" in ada.json("why", "job/second"), timeout=20)
    text = ada("why", "job/second")
    assert "default/first has 4" in text and "for user ada: 4 in use, 0 left" in text
    assert "once user ada holds less; estimated start 20" in text

    Jobs(cluster).set_container("first-master-0", "Succeeded", exit_code=0)
    eventually(lambda: ada.jobs("state")["first"], ("Finished",))
    stays(lambda: ada.jobs("user")["first"], ("ada",), seconds=1)


def test_a_job_for_another_of_the_schedulers_names_is_steered(cluster, scheduler, ada):
    deployment = workload("Deployment", "dep")
    deployment["spec"]["template"]["spec"]["schedulerName"] = "default-scheduler"
    cluster.create(deployment)
    scheduler.start(config={"schedulerNames": ["berth", "default-scheduler"]})
    assert "held" in ada("hold", "job/dep")
    assert "cancelled" in ada("cancel", "job/dep")
    assert cluster.items("Deployment", "default") == []


def test_why_finds_a_bare_pod_and_names_its_unreadable_annotations(cluster, scheduler, ada):
    pod = o.pod("bare", gpus=1)
    pod["metadata"]["annotations"]["berth.dev/eviction-notice"] = "5"
    cluster.create(o.node("n", gpus=1), pod)
    scheduler.start()
    eventually(cluster.bindings, {"bare": "n"})
    cause = 'berth.dev/eviction-notice: "5" is not a duration such as 90s or 48h, and is ignored'
    answer = ada.json("why", "job/bare")
    assert (answer["subject"], answer["invalidAnnotations"]) == ("pod default/bare", [cause])
    eventually(lambda: events(cluster, "InvalidAnnotation"), [("bare", cause)])


def test_why_gives_the_place_of_a_job_behind_a_ceilings_reservation(cluster, scheduler):
    cluster.create(o.node("n", gpus=16), o.queue("cap", capability={GPU: "4"}), o.pod("old", gpus=2, queue="cap"))
    scheduler.start(config={"reserveAfter": "1s"})
    eventually(cluster.bindings, {"old": "n"})
    cluster.create(job("big", task(pod={"gpus": 4}), queue="cap"))
    stays(cluster.bindings, {"old": "n"}, seconds=2.5)
    cluster.create(one_gpu("small", queue="cap"))

    def answer():
        return json.loads(run_berth("why", "job/small", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)

    eventually(lambda: "reserved for job default/big" in answer()["message"])
    assert (answer()["note"], answer()["line"]["length"]) == ("", 2)


def test_a_job_under_notice_shows_the_place_that_it_has(cluster, scheduler, ada):
    victim = one_gpu("victim")
    victim["metadata"].setdefault("annotations", {})["berth.dev/eviction-notice"] = "5m"
    cluster.create(o.node("n", gpus=1), o.manifest("scheduling.k8s.io/v1", "PriorityClass", "hi", value=9), victim)
    scheduler.start()
    Jobs(cluster).reach("victim", "Running", running=1)
    cluster.create(o.pod("urgent", gpus=1, priorityClassName="hi"), one_gpu("last"))
    eventually(lambda: ada.jobs("reason")["urgent"], ("WaitingForEviction",))
    eventually(lambda: ada.jobs("reason")["last"], ("Unschedulable",))
    places = sorted(place for (place,) in ada.jobs("place").values() if place)
    assert places == [1, 2] and ada.jobs("state")["victim"] == ("Running",)
    assert "when the notice ends" in ada("why", "pod/urgent")


def test_a_finished_job_keeps_its_user_on_the_dashboard(cluster, scheduler):
    def shown(process, name):
        url = eventually(lambda: re.search(r"dashboard on (\S+)", process.log()))[1].rstrip("/")
        with build_opener(ProxyHandler({})).open(f"{url}/data/state?pod=default/{name}") as answer:
            found = json.load(answer).get("job") or {}
        return found.get("kind"), found.get("user"), [pod["state"] for pod in found.get("pods", [])]

    group, member = o.gang("g", 1)
    owner = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": "g", "uid": "u", "controller": True}
    group["metadata"] |= {"annotations": {"berth.dev/user": "bob"}, "ownerReferences": [owner]}
    volcano = one_gpu("v")
    volcano["metadata"]["annotations"] = {"berth.dev/user": "ann"}
    cluster.create(o.node("n", gpus=1), group, member, volcano)
    process = scheduler.start()
    Jobs(cluster).reach("v", "Running", running=1)
    cluster.finish_pod("g-0")
    eventually(lambda: shown(process, "g-0"), ("Trainer", "bob", ["Succeeded"]))
    cluster.delete("PodGroup", "g")
    Jobs(cluster).set_container("v-w-0", "Succeeded", exit_code=0)
    eventually(lambda: cluster.items("PodGroup", "default"), [])
    eventually(lambda: shown(process, "g-0"), ("PodGroup", "bob", ["Succeeded"]))
    eventually(lambda: shown(process, "v-w-0")[1:], ("ann", ["Succeeded"]))
    # A scheduler that starts later has only the pod to go by.
    assert cluster.get("Pod", "v-w-0")["metadata"]["annotations"]["berth.dev/user"] == "ann"
